// Matrices as in cpu/lapack.h that are too small to repay a call to LAPACK. Any thread may run
// these. One that returns false has changed nothing, and leaves the verdict to LAPACK.
#ifndef CT_SMALL_H
#define CT_SMALL_H

#include "core/status.h"

enum { CT_SMALL_ORDER = 16 };

// False unless the reciprocal condition number is sure to reach `tolerance`.
bool ct_small_solve(const double *a, double *b, int n, int columns, double tolerance);
// False if the diagonal has an element without an ordinary reciprocal.
bool ct_small_substitute(const double *a, double *b, int n, int columns, bool upper, bool unit);
// Reads one triangle, and clears the other.
bool ct_small_cholesky(double *a, int n, bool upper);
// With 1-based `pivots`.
void ct_small_lu(double *a, int n, int *pivots);

#endif
