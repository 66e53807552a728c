// Arithmetic on the sampler's vectors of `n` doubles.
#ifndef CT_VECTORS_H
#define CT_VECTORS_H

#include <string.h>

#include "core/memory.h"

// There are several partial sums, so that the compiler may use vector instructions. The loops over
// them are unrolled, so that they stay in registers.
static inline double ct_dot_vectors(const double *x, const double *y, int64_t n) {
  enum { LANES = 8 };
  double lanes[LANES] = {0}, total = 0;
  int64_t i = 0;
  for (; i + LANES <= n; i += LANES) {
#pragma GCC unroll 8
    for (int j = 0; j < LANES; j++)
      lanes[j] += x[i + j] * y[i + j];
  }
  for (; i < n; i++)
    total += x[i] * y[i];
#pragma GCC unroll 4
  for (int j = 0; j < LANES / 2; j++)
    total += lanes[j] + lanes[j + LANES / 2];
  return total;
}

static inline void ct_add_multiple(double *restrict to, double factor, const double *restrict x,
                                   int64_t n) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < n; i++)
    to[i] += factor * x[i];
}

static inline void ct_copy_vector(double *to, const double *from, int64_t n) {
  memcpy(to, from, (size_t)n * sizeof *to);
}

static inline void ct_clear_vector(double *x, int64_t n) {
  memset(x, 0, (size_t)n * sizeof *x);
}

// The caller frees the result with free().
static inline double *ct_new_vector(int64_t n) {
  return ct_object_alloc((size_t)n * sizeof(double));
}

// Gives out the next `n` doubles of a larger vector.
static inline double *ct_take_vector(double **rest, int64_t n) {
  *rest += n;
  return *rest - n;
}

#endif
