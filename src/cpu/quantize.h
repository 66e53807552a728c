// What the kernels for weights in 8 and 4 bits share. ops/quantize.c describes those.
#ifndef CT_CPU_QUANTIZE_H
#define CT_CPU_QUANTIZE_H

#include <string.h>

#include "core/bits.h"
#include "core/quantized.h"
#include "cpu/tasks.h"

typedef struct {
  ct_tensor *const *x;
  ct_packing packing;
} ct_quantized_job;

static inline ct_quantized_job ct_quantized_job_of(ct_tensor *const *x, const ct_value *options) {
  return (ct_quantized_job){x, ct_packing_of(options[0].i64, options[1].i64, (int)options[2].i64)};
}

// The values of a block of `row`. If it is cut short, they are in `spare`, with zeros after them.
CT_INLINE const float *ct_block_values(const float *row, int64_t columns, int64_t block,
                                       float spare[CT_BLOCK_COLUMNS]) {
  const int64_t first = block * CT_BLOCK_COLUMNS;
  if (first + CT_BLOCK_COLUMNS <= columns)
    return row + first;
  memset(spare, 0, CT_BLOCK_COLUMNS * sizeof(float));
  memcpy(spare, row + first, (size_t)(columns - first) * sizeof(float));
  return spare;
}

// Magnitudes are compared by their bits, which vectorises and puts a NaN above all numbers.
CT_INLINE float ct_largest_magnitude(const float *values) {
  int32_t top = 0;
  for (int j = 0; j < CT_BLOCK_COLUMNS; j++) {
    const int32_t magnitude = (int32_t)(ct_bits_f32(values[j]) & 0x7FFFFFFFu);
    top = magnitude > top ? magnitude : top;
  }
  return ct_from_bits_f32((uint32_t)top);
}

// The integer nearest to a small `x`, which this sum leaves in its low bits.
CT_INLINE int32_t ct_nearest_code(float x) {
  return (int32_t)(ct_bits_f32(x + 0x1.8p23f) & 0x7FFFFFu) - 0x400000;
}

CT_INLINE float ct_read_scale(const uint8_t *at) {
  return ct_from_bits_f32((uint32_t)at[0] << 16 | (uint32_t)at[1] << 24);
}

// The signed codes of one row in a block, in order, from the place of the first.
CT_INLINE void ct_read_codes(const uint8_t *at, int bits, int16_t codes[CT_BLOCK_COLUMNS]) {
  uint8_t bytes[CT_BLOCK_COLUMNS] = {0};
  for (int64_t group = 0; group < bits; group++)
    memcpy(bytes + group * CT_GROUP_COLUMNS, at + group * CT_GROUP_BYTES, CT_GROUP_COLUMNS);
  for (int j = 0; j < 16; j++) {
    codes[j] = (int16_t)(bits == 8 ? bytes[j] - 128 : (bytes[j] & 15) - 8);
    codes[j + 16] = (int16_t)(bits == 8 ? bytes[j + 16] - 128 : (bytes[j] >> 4) - 8);
  }
}

#endif
