// Running totals over [outer][length][stride], a strip of columns at a time. Floats accumulate in
// float64, and a NaN stays.
#include "core/bits.h"
#include "core/parallel.h"
#include "cpu/cpu.h"

enum { STRIP = 256, LONG_ROW = 4096 };

typedef struct {
  const void *x;
  void *out;
  int64_t length, stride;
  ct_reduce_kind kind;
} scan_job;

CT_INLINE double real_step(ct_reduce_kind kind, double total, double x) {
  switch (kind) {
  case CT_REDUCE_SUM: return total + x;
  case CT_REDUCE_PROD: return total * x;
  case CT_REDUCE_MAX: return total >= x || total != total ? total : x;
  default: return total <= x || total != total ? total : x;
  }
}

CT_INLINE int64_t whole_step(ct_reduce_kind kind, int64_t total, int64_t x) {
  switch (kind) {
  case CT_REDUCE_SUM: return (int64_t)((uint64_t)total + (uint64_t)x);
  case CT_REDUCE_PROD: return (int64_t)((uint64_t)total * (uint64_t)x);
  case CT_REDUCE_MAX: return ct_max(total, x);
  default: return ct_min(total, x);
  }
}

// An addition waits for the one before it, so a long float32 row adds four values to its total at
// once. Sums of positive values still never fall. Returns the total of the first `*done`.
static double sum_in_fours(const float *x, float *restrict out, int64_t length, int64_t *done) {
  double total = x[0];
  int64_t i = 1;
  for (; i + 4 <= length; i += 4) {
    double one = x[i], two = one + x[i + 1], three = two + x[i + 2], four = three + x[i + 3];
    out[i] = (float)(total + one);
    out[i + 1] = (float)(total + two);
    out[i + 2] = (float)(total + three);
    out[i + 3] = (float)(total += four);
  }
  *done = i;
  return total;
}

// Sums get a loop of their own, with no choice inside.
#define SCAN(name, T, Total, step)                                                              \
  CT_INLINE void name##_strip(ct_reduce_kind kind, const T *x, T *restrict out, int64_t length, \
                              int64_t stride, int64_t width) {                                  \
    Total totals[STRIP], total = x[0];                                                          \
    for (int64_t j = 0; j < width; j++)                                                         \
      totals[j] = out[j] = x[j];                                                                \
    int64_t done = 1;                                                                           \
    if (sizeof(T) == 4 && kind == CT_REDUCE_SUM && stride == 1 && length >= LONG_ROW)           \
      total = (Total)sum_in_fours((const float *)x, (float *)out, length, &done);               \
    for (int64_t i = done; stride == 1 && i < length; i++)                                      \
      out[i] = (T)(total = step(kind, total, x[i]));                                            \
    for (int64_t i = 1; stride > 1 && i < length; i++) {                                        \
      for (int64_t j = 0, at = i * stride; j < width; j++, at++)                                \
        out[at] = (T)(totals[j] = step(kind, totals[j], x[at]));                                \
    }                                                                                           \
  }                                                                                             \
  static void name(const void *data, int64_t begin, int64_t end, int thread) {                  \
    (void)thread;                                                                               \
    const scan_job job = *(const scan_job *)data;                                               \
    int64_t strips = ct_ceil_div(job.stride, STRIP);                                            \
    for (int64_t unit = begin; unit < end; unit++) {                                            \
      int64_t left = unit % strips * STRIP, width = ct_min(STRIP, job.stride - left);           \
      int64_t first = unit / strips * job.length * job.stride + left;                           \
      const T *x = (const T *)job.x + first;                                                    \
      if (job.kind == CT_REDUCE_SUM)                                                            \
        name##_strip(CT_REDUCE_SUM, x, (T *)job.out + first, job.length, job.stride, width);    \
      else                                                                                      \
        name##_strip(job.kind, x, (T *)job.out + first, job.length, job.stride, width);         \
    }                                                                                           \
  }

SCAN(scan_f32, float, double, real_step)
SCAN(scan_f64, double, double, real_step)
SCAN(scan_i64, int64_t, int64_t, whole_step)

bool ct_cpu_scan(const ct_tensor *x, int64_t length, int64_t stride, ct_reduce_kind kind,
                 ct_tensor *out) {
  scan_job job = {ct_data(x), ct_data(out), length, stride, kind};
  int64_t units = ct_numel(x) / length / stride * ct_ceil_div(stride, STRIP);
  ct_task task = x->dtype == CT_FLOAT32 ? scan_f32 : x->dtype == CT_FLOAT64 ? scan_f64 : scan_i64;
  return ct_parallel(ct_work_of(units, 3 * length * ct_min(stride, STRIP)), task, &job);
}
