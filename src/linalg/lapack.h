// One column-major float64 matrix at a time through LAPACK, which R supplies. Every size is at
// least 1 and every value finite. Inputs are overwritten. Work space belongs to the current scope.
// Vectors that are NULL are not computed.
#ifndef CT_LAPACK_H
#define CT_LAPACK_H

#include "core/status.h"

// Fails unless an iteration's `info` is 0.
bool ct_converged(int info);
// The first gives the 1-norm of a matrix. The second estimates the reciprocal condition number from
// that norm and the LU factors.
double ct_lapack_norm(const double *a, int n, bool is_complex);
bool ct_lapack_condition(const double *lu, int n, bool is_complex, double norm, double *rcond);
// Leaves the factors in `a` and the solution in `b`. False, with no error, if a pivot is 0.
bool ct_lapack_solve(double *a, double *b, int n, int columns, int *pivots);
// Leaves R in the upper triangle of `a`. `q` gets `columns` columns.
bool ct_lapack_qr(double *a, int m, int n, double *q, int columns);
bool ct_lapack_svd(double *a, int m, int n, bool full, double *u, double *values, double *vh);
// Reads one triangle, and leaves the vectors in `a`.
bool ct_lapack_eigh(double *a, int n, bool upper, bool has_vectors, double *values);
// Finds eigenvectors from the lower triangle by the routine that R's eigen() calls. That gives them
// other signs than ct_lapack_eigh() does.
bool ct_lapack_r_eigenvectors(double *a, int n, double *vectors);
// `values` and `vectors` are complex.
bool ct_lapack_eig(double *a, int n, double *values, double *vectors);
void ct_lapack_lu(double *a, int m, int n, int *pivots);

// The same for complex matrices, whose elements are pairs.
bool ct_lapack_complex_solve(double *a, double *b, int n, int columns, int *pivots);
void ct_lapack_complex_substitute(const double *a, double *b, int n, int columns, bool upper,
                                  bool unit);
bool ct_lapack_complex_eigh(double *a, int n, bool upper, bool has_vectors, double *values);
bool ct_lapack_complex_eig(double *a, int n, double *values, double *vectors);

#endif
