// The decomposition of one matrix by a device. Matrices are float64, column-major, finite and not
// empty, and `a`, which is m by n, is overwritten.
#ifndef CT_FACTORING_H
#define CT_FACTORING_H

#include <stdbool.h>

typedef enum {
  CT_FACTOR_LU,         // L and U in `a`
  CT_FACTOR_SOLVE,      // the same; out[0] has `columns` right sides, and gets the solutions
  CT_FACTOR_SUBSTITUTE, // those of one triangle, which has a diagonal of ones if `flag` is set
  CT_FACTOR_CHOLESKY,   // in one triangle of `a`
  CT_FACTOR_QR,         // R in the upper triangle of `a`, and `columns` columns of Q in out[0]
  CT_FACTOR_SVD,        // for m >= n: (U), the values, (V'); `flag` asks for a square U
  CT_FACTOR_EIGH        // of one triangle: the values; and unless out[1] is NULL, vectors in `a`
} ct_factoring_kind;

typedef struct {
  ct_factoring_kind kind;
  int m, n, columns;
  bool upper, flag;
  double *a, *out[3];
  int *pivots; // NULL, or host memory for those of L and U, from 1
  int flaw;    // LAPACK's `info`: above 0 for a pivot that will not do, or for no convergence
} ct_factoring;

#endif
