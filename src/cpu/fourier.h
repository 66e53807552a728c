// Fourier transforms. One kernel does them all: it transforms as many lines side by side as a
// vector has lanes, so that no butterfly needs a shuffle.
#ifndef CT_FOURIER_H
#define CT_FOURIER_H

#include "core/layer.h"

// A length with a larger prime factor is left to Bluestein's convolution.
enum { CT_LARGEST_RADIX = 61 };

// Lines of real (`parts` is 1) or complex values (2). Strides count real numbers.
typedef struct {
  char *data;
  int64_t group, lane, step;
  int parts;
} ct_lines;

// Transforms of `n` complex values. For the kinds with a real side, that has 2n values.
typedef struct {
  ct_layer_kind kind;
  ct_lines from, to;
  int64_t groups, lanes, n;
  bool is_inverse;
  double scale;
  int radices[64];   // their product is `n`
  const void *roots; // ct_roots() of the real length
  const void *twist; // NULL, or ct_twist(), by which the results are multiplied
} ct_fourier_pass;

// The bytes of work space for the kernel.
static inline int64_t ct_fourier_work(int64_t n) {
  return (2 * n + 3) * 128;
}

// Tables of complex values of `dtype`, where w is exp(-2 pi i / n). They last as long as the
// current scope, and the latest are kept for the next call.

// The powers of w.
const void *ct_roots(int64_t n, ct_dtype dtype);
// The factors w^(k j) between the two passes of a long transform, for k below `rows`, in two parts:
// for each k a vector of real and one of imaginary parts for the first `lanes` values of j, and
// then for each multiple of `lanes` the values for all k.
const void *ct_twist(int64_t n, int64_t rows, int lanes, ct_dtype dtype);
// w^(j^2 / 2) for j below n, and then `more` values, which `complete` sets when the table is made.
const void *ct_chirp(int64_t n, int64_t more, ct_dtype dtype,
                     bool (*complete)(void *table, int64_t n, ct_dtype dtype));
void ct_forget_fourier_tables(void);

#endif
