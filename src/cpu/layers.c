// Whole layers in one pass. core/device.h says what each computes.
#include "cpu/cpu.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"

typedef struct {
  ct_tensor *const *x;
  ct_tensor *out;
  int64_t length;
  double number;
  bool is_causal;
} layer_job;

static void normalize_rows(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const layer_job *job = data;
  int64_t bytes = job->length * ct_dtype_size(job->out->dtype);
  const void *weight = job->x[1] ? ct_data(job->x[1]) : NULL;
  const void *bias = job->x[2] ? ct_data(job->x[2]) : NULL;
  for (int64_t row = begin; row < end; row++)
    ct_active_kernels->normalize_row[job->out->dtype]((char *)ct_data(job->out) + row * bytes,
                                                      (char *)ct_data(job->x[0]) + row * bytes,
                                                      weight, bias, job->length, job->number);
}

bool ct_cpu_normalize(ct_tensor *const x[3], int64_t length, double eps, ct_tensor *out) {
  return ct_parallel(ct_work_of(ct_numel(out) / length, 4 * length), normalize_rows,
                     &(layer_job){x, out, length, eps, false});
}

static void attend_batches(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const layer_job *job = data;
  int last = job->out->shape.ndim - 1;
  const int64_t *keys = job->x[1]->shape.size, *out = job->out->shape.size;
  const int64_t sizes[] = {out[last - 1], keys[last - 1], keys[last], out[last]};
  for (int64_t batch = begin; batch < end; batch++) {
    ct_matrix x[4];
    for (int i = 0; i < 4; i++)
      x[i] = ct_matrix_of(i < 3 ? job->x[i] : job->out, batch);
    ct_active_kernels->attend[job->out->dtype](x, sizes, job->number, job->is_causal);
  }
}

bool ct_cpu_attend(ct_tensor *const x[3], double scale, bool is_causal, ct_tensor *out) {
  const int64_t *matrix = out->shape.size + out->shape.ndim - 2;
  return ct_parallel(ct_work_of(ct_numel(out) / (matrix[0] * matrix[1]), CT_SMALL_ATTENTION),
                     attend_batches, &(layer_job){x, out, 0, scale, is_causal});
}

bool ct_cpu_cross_entropy(const ct_tensor *x, const ct_tensor *labels, int64_t ignored,
                          bool takes_mean, ct_tensor *out) {
  ct_value logits[CT_SMALL_LOGITS], logs[CT_SMALL_LOGITS];
  int64_t rows = x->shape.size[0], classes = x->shape.size[1], size = ct_dtype_size(x->dtype);
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < classes; j++) {
      int64_t from = i * x->strides[0] + j * x->strides[1];
      if (x->dtype == CT_FLOAT32)
        ((float *)logits)[i * classes + j] = ((const float *)ct_data(x))[from];
      else
        logits[i * classes + j].f64 = ((const double *)ct_data(x))[from];
    }
  }
  ct_active_kernels->softmax_rows[x->dtype](logs, logits, rows, classes, true);
  double total = 0, count = 0;
  for (int64_t i = 0, step = labels->strides[0] * ct_dtype_size(labels->dtype); i < rows; i++) {
    double label = ct_load_double((const char *)ct_data(labels) + i * step, labels->dtype);
    if (label == (double)ignored)
      continue;
    if (!(label >= 1 && label <= (double)classes && ct_is_whole(label)))
      return false;
    total -= ct_load_double((char *)logs + (i * classes + (int64_t)label - 1) * size, x->dtype);
    count++;
  }
  if (x->dtype == CT_FLOAT32)
    *(float *)ct_data(out) =
        ct_convert(&total, CT_FLOAT64, CT_FLOAT32).f32 / (takes_mean ? (float)count : 1);
  else
    *(double *)ct_data(out) = total / (takes_mean ? count : 1);
  return true;
}
