// Quick looks at adjacent elements. They read whole words and compare nothing, so they keep up with
// a copy.
#include "cpu/cpu.h"
#include "cpu/kernels.h"

// A word with the lowest bit of each element set.
static uint64_t lowest_bits(int size) {
  return UINT64_MAX / (UINT64_MAX >> (64 - 8 * size));
}

// The OR of the elements in a word.
static uint64_t fold_word(uint64_t word, int size) {
  for (int bits = 32; bits >= 8 * size; bits /= 2)
    word = (word | word >> bits) & (UINT64_MAX >> (64 - bits));
  return word;
}

// Adding 1 to an exponent of all ones carries into the sign bit.
bool ct_has_nonfinite(const void *elements, ct_dtype dtype, int64_t count) {
  const int size = ct_dtype_size(dtype);
  const uint64_t signs = lowest_bits(size) << (8 * size - 1);
  const uint64_t ones = lowest_bits(size) << (ct_dtypes[dtype].digits - 1);
  return (ct_active_kernels->gather_sums(elements, count * size, ~signs, ones) & signs) != 0;
}

// The highest bit that differs from the one below it says how many bits a number needs.
ct_range ct_bounds_of(const void *elements, ct_dtype dtype, int64_t count) {
  const int size = ct_dtype_size(dtype);
  uint64_t set;
  uint64_t changes =
      fold_word(ct_active_kernels->gather_changes(elements, count * size, &set), size);
  bool has_top_bit = fold_word(set, size) >> (8 * size - 1);
  if (has_top_bit && ct_dtypes[dtype].min == 0)
    return (ct_range){0, (double)ct_dtypes[dtype].max};
  double limit = (double)((uint64_t)1 << (63 - __builtin_clzll(changes | 1)));
  return (ct_range){has_top_bit ? -limit : 0, limit - 1};
}
