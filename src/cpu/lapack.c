#include "cpu/lapack.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "core/scope.h"
#include "core/shape.h"
#include "cpu/factor.h"

// Fortran takes everything by address, and the length of each string at the end.
typedef const int *in;
typedef const char *letter;
extern double dlange_(letter, in, in, const double *, in, double *, size_t);
extern void dgecon_(letter, in, const double *, in, const double *, double *, double *, int *,
                    int *, size_t);
extern void dgeqrf_(in, in, double *, in, double *, double *, in, int *);
extern void dorgqr_(in, in, in, double *, in, const double *, double *, in, int *);
extern void dgesdd_(letter, in, in, double *, in, double *, double *, in, double *, in, double *,
                    in, int *, int *, size_t);
extern void dsyevd_(letter, letter, in, double *, in, double *, double *, in, int *, in, int *,
                    size_t, size_t);

static const int QUERY = -1;

// `needed` is our own bound on `wanted`, which LAPACK computes in integers that can overflow.
static double *work_space(double wanted, double needed, int *size) {
  if (wanted > INT_MAX || needed > INT_MAX)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "The matrix is too large for LAPACK's 32-bit sizes.");
  *size = (int)fmax(wanted, 1);
  return ct_scratch(*size, sizeof(double));
}

static bool converged(int info) {
  return info == 0 || CT_FAIL(CT_ERROR_VALUE, "The decomposition did not converge.");
}

bool ct_lapack_solve(double *a, double *b, int n, int columns, double *rcond) {
  int *pivots = ct_scratch(n, sizeof *pivots), info;
  double *work = ct_scratch(n, 4 * sizeof *work);
  if (!pivots || !work)
    return false;
  double norm = dlange_("1", &n, &n, a, &n, work, 1);
  *rcond = 0;
  if (!ct_factor_lu(a, n, pivots) || !isfinite(norm))
    return true;
  ct_solve_factored(a, pivots, b, n, columns);
  dgecon_("1", &n, a, &n, &norm, rcond, work, pivots, &info, 1);
  return true;
}

bool ct_lapack_qr(double *a, int m, int n, double *q, int columns) {
  int rank = (int)ct_min(m, n), size, info;
  double *scales = ct_scratch(rank, sizeof *scales), wanted[2];
  if (!scales)
    return false;
  dgeqrf_(&m, &n, a, &m, scales, &wanted[0], &QUERY, &info);
  dorgqr_(&m, &columns, &rank, q, &m, scales, &wanted[1], &QUERY, &info);
  double *work = work_space(fmax(wanted[0], wanted[1]), 64.0 * n, &size);
  if (!work)
    return false;
  dgeqrf_(&m, &n, a, &m, scales, work, &size, &info);
  memcpy(q, a, (size_t)m * (size_t)rank * sizeof *q);
  dorgqr_(&m, &columns, &rank, q, &m, scales, work, &size, &info);
  return true;
}

bool ct_lapack_svd(double *a, int m, int n, bool full, double *u, double *values, double *vh) {
  int rank = (int)ct_min(m, n), rows = full ? n : rank, size, info;
  int *integers = ct_scratch(rank, 8 * sizeof *integers);
  if (!integers)
    return false;
  const char *job = full ? "A" : "S";
  double wanted;
  dgesdd_(job, &m, &n, a, &m, values, u, &m, vh, &rows, &wanted, &QUERY, integers, &info, 1);
  double *work = work_space(wanted, 64.0 * fmax(m, n) * full + 5.0 * rank * rank, &size);
  if (!work)
    return false;
  dgesdd_(job, &m, &n, a, &m, values, u, &m, vh, &rows, work, &size, integers, &info, 1);
  return converged(info);
}

bool ct_lapack_eigh(double *a, int n, bool upper, double *values) {
  const char *triangle = upper ? "U" : "L";
  int size, count, info;
  double wanted;
  dsyevd_("V", triangle, &n, a, &n, values, &wanted, &QUERY, &count, &QUERY, &info, 1, 1);
  double *work = work_space(wanted, 2.0 * n * (n + 4.0), &size);
  int *integers = work ? ct_scratch(count, sizeof *integers) : NULL;
  if (!integers)
    return false;
  dsyevd_("V", triangle, &n, a, &n, values, work, &size, integers, &count, &info, 1, 1);
  return converged(info);
}
