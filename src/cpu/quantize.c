// Rounds weights to 8 or 4 bits, and reads rows back.
#include "cpu/quantize.h"

#include <float.h>
#include <math.h>

enum { LANES = 8 };

CT_INLINE float rounded_to_bfloat(float x) {
  return ct_bfloat_to_float(ct_float_to_bfloat(x));
}

// Sets the signed codes, and returns the sum of squared errors in units of `unit`. Each error
// counts by the size of its weight, since models suffer more when their large weights are cut
// short.
CT_INLINE float encode(const float *values, float scale, int bits, float unit, int32_t *codes) {
  const int32_t highest = (1 << (bits - 1)) - 1;
  const float inverse = 1 / scale, ratio = scale / unit;
  float gaps[CT_BLOCK_COLUMNS], sums[LANES] = {0}, total = 0;
  for (int j = 0; j < CT_BLOCK_COLUMNS; j++) {
    const int32_t code = ct_nearest_code(values[j] * inverse);
    codes[j] = code > highest ? highest : code < -highest - 1 ? -highest - 1 : code;
    gaps[j] = (values[j] * inverse - (float)codes[j]) * ratio * (values[j] * inverse * ratio);
  }
  for (int j = 0; j < CT_BLOCK_COLUMNS; j += LANES) {
    for (int lane = 0; lane < LANES; lane++)
      sums[lane] += gaps[j + lane] * gaps[j + lane];
  }
  for (int lane = 0; lane < LANES; lane++)
    total += sums[lane];
  return total;
}

// The scale takes the weight of largest magnitude to the lowest code, or near it. Of a few such
// scales, the one with the least error is chosen. None is so small that its inverse overflows.
CT_INLINE float choose_scale(const float *values, float top, int bits, int32_t *codes) {
  const float lowest = (float)(1 << (bits - 1)), step = bits == 8 ? 0.7f : 0.2f;
  int is_positive = 0;
  for (int j = 0; j < CT_BLOCK_COLUMNS; j++)
    is_positive |= values[j] == top;
  const float extreme = (is_positive ? -1.0f : 1.0f) * (top > 256 * FLT_MIN ? top : 256 * FLT_MIN);
  float best = 0, least = INFINITY;
  for (int trial = bits == 8 ? 0 : -3; trial < (bits == 8 ? 4 : 6); trial++) {
    const float scale = rounded_to_bfloat(extreme / (lowest - (float)trial * step));
    const float error = encode(values, scale, bits, extreme, codes);
    best = error < least ? scale : best;
    least = error < least ? error : least;
  }
  encode(values, best, bits, extreme, codes);
  return best;
}

CT_INLINE void pack_block(const ct_packing *p, const float *values, uint8_t *scale,
                          uint8_t *bytes) {
  const float top = ct_largest_magnitude(values);
  int32_t codes[CT_BLOCK_COLUMNS] = {0};
  const uint16_t half =
      ct_float_to_bfloat(top <= FLT_MAX ? choose_scale(values, top, p->bits, codes) : NAN);
  scale[0] = (uint8_t)half;
  scale[1] = (uint8_t)(half >> 8);
  for (int j = 0; j < p->bits * CT_GROUP_COLUMNS; j++) {
    bytes[j / CT_GROUP_COLUMNS * CT_GROUP_BYTES + j % CT_GROUP_COLUMNS] =
        (uint8_t)(p->bits == 8 ? codes[j] + 128 : (codes[j] + 8) | (codes[j + 16] + 8) << 4);
  }
}

CT_INLINE void pack_panels(const void *data, int64_t begin, int64_t end) {
  const ct_quantized_job *job = data;
  const ct_packing *p = &job->packing;
  uint8_t *packed = ct_data(job->x[0]);
  float spare[CT_BLOCK_COLUMNS];
  memset(packed + begin * p->panel_bytes, 0, (size_t)((end - begin) * p->panel_bytes));
  for (int64_t i = begin * CT_PANEL_ROWS; i < ct_min(end * CT_PANEL_ROWS, p->rows); i++) {
    const float *row = (const float *)ct_data(job->x[1]) + i * p->columns;
    for (int64_t block = 0; block < p->blocks; block++) {
      pack_block(p, ct_block_values(row, p->columns, block, spare),
                 packed + ct_scale_place(p, i, block), packed + ct_codes_place(p, i, block));
    }
  }
}

CT_VECTORISED_TASK(pack_panels)

static bool quantize(ct_tensor *const *x, const ct_value *options) {
  const ct_quantized_job job = ct_quantized_job_of(x, options);
  const int64_t cost = 16 * job.packing.columns * CT_PANEL_ROWS;
  return ct_parallel(ct_work_of(job.packing.panels, cost), pack_panels_task(), &job);
}

CT_IMPLEMENT(quantize, CPU, quantize);

static void unpack_rows(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const ct_quantized_job *job = data;
  const ct_packing *p = &job->packing;
  const uint8_t *packed = ct_data(job->x[1]);
  for (int64_t i = begin; i < end; i++) {
    // A plan may check positions only after it has used them.
    const int64_t wanted = job->x[2] ? ((const int64_t *)ct_data(job->x[2]))[i] : i;
    const int64_t row = ct_max(ct_min(wanted, p->rows - 1), 0);
    for (int64_t block = 0; block < p->blocks; block++) {
      const float scale = ct_read_scale(packed + ct_scale_place(p, row, block));
      const int64_t first = block * CT_BLOCK_COLUMNS;
      float *out = (float *)ct_data(job->x[0]) + i * p->columns + first;
      int16_t codes[CT_BLOCK_COLUMNS];
      ct_read_codes(packed + ct_codes_place(p, row, block), p->bits, codes);
      for (int64_t j = 0; j < ct_min(CT_BLOCK_COLUMNS, p->columns - first); j++)
        out[j] = scale * (float)codes[j];
    }
  }
}

static bool dequantize(ct_tensor *const *x, const ct_value *options) {
  const ct_quantized_job job = ct_quantized_job_of(x, options);
  const int64_t columns = job.packing.columns;
  return ct_parallel(ct_work_of(ct_numel(x[0]) / columns, 2 * columns), unpack_rows, &job);
}

CT_IMPLEMENT(dequantize, CPU, dequantize);
