// One column-major float64 matrix at a time through LAPACK, which R supplies. Every size is at
// least 1 and every value finite. Inputs are overwritten. Work space belongs to the current scope.
#ifndef CT_LAPACK_H
#define CT_LAPACK_H

#include "core/status.h"

// Leaves the solution in `b`, and the reciprocal condition number, 0 if singular, in `rcond`.
bool ct_lapack_solve(double *a, double *b, int n, int columns, double *rcond);
// Leaves R in the upper triangle of `a`. `q` gets `columns` columns.
bool ct_lapack_qr(double *a, int m, int n, double *q, int columns);
bool ct_lapack_svd(double *a, int m, int n, bool full, double *u, double *values, double *vh);
// Reads one triangle, and leaves the vectors in `a`.
bool ct_lapack_eigh(double *a, int n, bool upper, double *values);

#endif
