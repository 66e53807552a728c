// Functions for matrices, laid out as in linalg/lapack.h, that are too small to repay a call to
// LAPACK. Any thread may run them. A function that returns false has changed nothing, and LAPACK
// must then decide whether there is an answer. Plain calls and scalar code both use them, and so
// give the same bits.
#ifndef CT_SMALL_H
#define CT_SMALL_H

#include "core/status.h"

enum { CT_SMALL_ORDER = 16 };

// False unless the reciprocal condition number reaches `tolerance`.
bool ct_small_solve(const double *a, double *b, int n, int columns, double tolerance);
// False if the diagonal has an element without an ordinary reciprocal.
bool ct_small_substitute(const double *a, double *b, int n, int columns, bool upper, bool unit);
// Reads one triangle, and clears the other.
bool ct_small_cholesky(double *a, int n, bool upper);
// These set `values` to the determinant, its sign and the logarithm of its absolute value. The
// first takes the factors L and U of a matrix of any size, with 1-based `pivots`. The second takes
// a small matrix, and overwrites it.
void ct_determinant_of(const double *lu, int n, const int *pivots, double values[3]);
void ct_small_determinant(double *a, int n, double values[3]);

#endif
