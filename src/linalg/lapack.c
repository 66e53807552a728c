#include "linalg/lapack.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "core/scope.h"
#include "core/shape.h"
#include "linalg/factor.h"
#include "linalg/fortran.h"

static const int QUERY = -1;

// Allocates the work space that LAPACK has asked for. LAPACK computes `wanted` in integers that can
// overflow, so `needed` is our own bound on it, which is checked too.
static double *work_space(double wanted, double needed, int *size) {
  if (wanted > INT_MAX || needed > INT_MAX)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "The matrix is too large for LAPACK's 32-bit sizes.");
  *size = (int)fmax(wanted, 1);
  return ct_scratch(*size, sizeof(double));
}

bool ct_converged(int info) {
  return info == 0 || CT_FAIL(CT_ERROR_VALUE, "The decomposition did not converge.");
}

double ct_lapack_norm(const double *a, int n, bool is_complex) {
  return (is_complex ? zlange_ : dlange_)("1", &n, &n, a, &n, NULL, 1);
}

bool ct_lapack_solve(double *a, double *b, int n, int columns, int *pivots) {
  const bool is_regular = ct_factor_lu(a, n, pivots);
  if (is_regular)
    ct_solve_factored(a, pivots, b, n, columns);
  return is_regular;
}

bool ct_lapack_condition(const double *lu, int n, bool is_complex, double norm, double *rcond) {
  double *work = ct_scratch(n, 6 * sizeof *work);
  if (!work)
    return false;
  void *more = work + 4 * (int64_t)n;
  int info;
  if (is_complex)
    zgecon_("1", &n, lu, &n, &norm, rcond, work, more, &info, 1);
  else
    dgecon_("1", &n, lu, &n, &norm, rcond, work, more, &info, 1);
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
  const char *job = !u ? "N" : full ? "A" : "S";
  double wanted;
  dgesdd_(job, &m, &n, a, &m, values, u, &m, vh, &rows, &wanted, &QUERY, integers, &info, 1);
  double *work =
      work_space(wanted, 64.0 * fmax(m, n) * full + rank * (u ? 5.0 * rank : 200), &size);
  if (!work)
    return false;
  dgesdd_(job, &m, &n, a, &m, values, u, &m, vh, &rows, work, &size, integers, &info, 1);
  return ct_converged(info);
}

bool ct_lapack_eigh(double *a, int n, bool upper, bool has_vectors, double *values) {
  const char *job = has_vectors ? "V" : "N", *triangle = upper ? "U" : "L";
  int size, count, info;
  double wanted;
  dsyevd_(job, triangle, &n, a, &n, values, &wanted, &QUERY, &count, &QUERY, &info, 1, 1);
  double *work = work_space(wanted, n * (has_vectors ? 2 * (n + 4.0) : 200), &size);
  int *integers = work ? ct_scratch(count, sizeof *integers) : NULL;
  if (!integers)
    return false;
  dsyevd_(job, triangle, &n, a, &n, values, work, &size, integers, &count, &info, 1, 1);
  return ct_converged(info);
}

bool ct_lapack_r_eigenvectors(double *a, int n, double *vectors) {
  double *values = ct_scratch(n, sizeof *values), wanted;
  int *supports = values ? ct_scratch(n, 2 * sizeof *supports) : NULL, found, size, count, info;
  if (!supports)
    return false;
  const double zero = 0;
  dsyevr_("V", "A", "L", &n, a, &n, &zero, &zero, &n, &n, &zero, &found, values, vectors, &n,
          supports, &wanted, &QUERY, &count, &QUERY, &info, 1, 1, 1);
  double *work = work_space(wanted, 200.0 * n, &size);
  int *integers = work ? ct_scratch(count, sizeof *integers) : NULL;
  if (!integers)
    return false;
  dsyevr_("V", "A", "L", &n, a, &n, &zero, &zero, &n, &n, &zero, &found, values, vectors, &n,
          supports, work, &size, integers, &count, &info, 1, 1, 1);
  return ct_converged(info);
}

// LAPACK keeps a pair of conjugate vectors as two real columns.
bool ct_lapack_eig(double *a, int n, double *values, double *vectors) {
  double *re = ct_scratch((int64_t)n * (n + 2), sizeof *re), wanted;
  if (!re)
    return false;
  const char *job = vectors ? "V" : "N";
  double *im = re + n, *packed = im + n;
  int size, info;
  dgeev_("N", job, &n, a, &n, re, im, packed, &n, packed, &n, &wanted, &QUERY, &info, 1, 1);
  double *work = work_space(wanted, 200.0 * n, &size);
  if (!work)
    return false;
  dgeev_("N", job, &n, a, &n, re, im, packed, &n, packed, &n, work, &size, &info, 1, 1);
  for (int64_t j = 0; info == 0 && j < n; j++) {
    const double *column = packed + (j - (im[j] < 0)) * n;
    *values++ = re[j];
    *values++ = im[j];
    for (int64_t i = 0; vectors && i < n; i++) {
      *vectors++ = column[i];
      *vectors++ = im[j] == 0 ? 0 : im[j] > 0 ? column[n + i] : -column[n + i];
    }
  }
  return ct_converged(info);
}

void ct_lapack_lu(double *a, int m, int n, int *pivots) {
  int info;
  dgetrf_(&m, &n, a, &m, pivots, &info);
}

bool ct_lapack_complex_solve(double *a, double *b, int n, int columns, int *pivots) {
  int info;
  zgesv_(&n, &columns, a, &n, pivots, b, &n, &info);
  return info == 0;
}

void ct_lapack_complex_substitute(const double *a, double *b, int n, int columns, bool upper,
                                  bool unit) {
  int info;
  ztrtrs_(upper ? "U" : "L", "N", unit ? "U" : "N", &n, &columns, a, &n, b, &n, &info, 1, 1, 1);
}

// Allocates room for `size` complex values, which is enough for LAPACK's blocked algorithms,
// followed by room for 3n real ones.
static double *complex_work_space(int n, int *size) {
  double *work = work_space(135.0 * n, 0, size);
  *size = 66 * (work ? n : 0);
  return work;
}

bool ct_lapack_complex_eigh(double *a, int n, bool upper, bool has_vectors, double *values) {
  int size, info;
  double *work = complex_work_space(n, &size);
  if (work)
    zheev_(has_vectors ? "V" : "N", upper ? "U" : "L", &n, a, &n, values, work, &size,
           work + 2 * (int64_t)size, &info, 1, 1);
  return work && ct_converged(info);
}

bool ct_lapack_complex_eig(double *a, int n, double *values, double *vectors) {
  int size, info;
  double *work = complex_work_space(n, &size);
  if (work)
    zgeev_("N", vectors ? "V" : "N", &n, a, &n, values, vectors, &n, vectors, &n, work, &size,
           work + 2 * (int64_t)size, &info, 1, 1);
  return work && ct_converged(info);
}
