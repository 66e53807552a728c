// The routines of BLAS and LAPACK that decompositions call.
#ifndef CT_FORTRAN_H
#define CT_FORTRAN_H

#include <stddef.h>

// Fortran takes everything by address, and the length of each string at the end.
typedef const int *in;
typedef const char *letter;
typedef const double *reals;
extern void dgetrf_(in, in, double *, in, int *, int *);
extern void dlaswp_(in, double *, in, in, in, in, in);
extern void dpotrf_(letter, in, double *, in, int *, size_t);
extern void dtrsm_(letter, letter, letter, letter, in, in, reals, reals, in, double *, in, size_t,
                   size_t, size_t, size_t);
extern void dgemm_(letter, letter, in, in, in, reals, reals, in, reals, in, reals, double *, in,
                   size_t, size_t);
extern void dsyrk_(letter, letter, in, in, reals, reals, in, reals, double *, in, size_t, size_t);
extern double dlange_(letter, in, in, reals, in, double *, size_t);
extern void dgecon_(letter, in, reals, in, reals, double *, double *, int *, int *, size_t);
extern void dgeqrf_(in, in, double *, in, double *, double *, in, int *);
extern void dorgqr_(in, in, in, double *, in, reals, double *, in, int *);
extern void dgesdd_(letter, in, in, double *, in, double *, double *, in, double *, in, double *,
                    in, int *, int *, size_t);
extern void dsyevd_(letter, letter, in, double *, in, double *, double *, in, int *, in, int *,
                    size_t, size_t);
extern void dsyevr_(letter, letter, letter, in, double *, in, reals, reals, in, in, reals, int *,
                    double *, double *, in, int *, double *, in, int *, in, int *, size_t, size_t,
                    size_t);
extern void dgeev_(letter, letter, in, double *, in, double *, double *, double *, in, double *, in,
                   double *, in, int *, size_t, size_t);
extern double zlange_(letter, in, in, reals, in, double *, size_t);
extern void zgesv_(in, in, double *, in, int *, double *, in, int *);
extern void zgecon_(letter, in, reals, in, reals, double *, double *, double *, int *, size_t);
extern void ztrtrs_(letter, letter, letter, in, in, reals, in, double *, in, int *, size_t, size_t,
                    size_t);
extern void zheev_(letter, letter, in, double *, in, double *, double *, in, double *, int *,
                   size_t, size_t);
extern void zgeev_(letter, letter, in, double *, in, double *, double *, in, double *, in, double *,
                   in, double *, int *, size_t, size_t);

#endif
