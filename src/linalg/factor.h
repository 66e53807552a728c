// LU, Cholesky and substitution on the thread pool, for matrices as in linalg/lapack.h. LAPACK's
// own threads would change the last bits with their number. Here it is called on blocks of a fixed
// size, on one thread each, so the caller must have entered BLAS.
#ifndef CT_FACTOR_H
#define CT_FACTOR_H

#include "core/status.h"

// Overwrites `a` with its LU factors, and sets `pivots`, which are 1-based as in LAPACK. Returns
// false if the matrix is singular.
bool ct_factor_lu(double *a, int n, int *pivots);
// Overwrites `b` with the solution, from those factors.
void ct_solve_factored(const double *a, const int *pivots, double *b, int n, int columns);
// Reads and writes one triangle. Returns 0, or the order of a minor that is not positive.
int ct_factor_cholesky(double *a, int n, bool upper);
// Overwrites `b` with the solution of a triangular system.
void ct_substitute(const double *a, double *b, int n, int columns, bool upper, bool unit);

#endif
