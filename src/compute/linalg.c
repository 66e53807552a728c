#include "compute/linalg.h"

#include <math.h>

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/index.h"
#include "compute/layout.h"
#include "compute/matmul.h"
#include "compute/problem.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "core/launch.h"
#include "core/scope.h"
#include "linalg/factor.h"
#include "linalg/lapack.h"
#include "linalg/small.h"

static bool is_on_gpu(const ct_problem *p) {
  return p->home != &ct_cpu;
}

// Has the device factor matrix `i`. core/factoring.h says what `pivots` and `flaw` get.
static bool factor_remotely(const ct_problem *p, int64_t i, ct_factoring_kind kind, int *pivots,
                            int *flaw) {
  ct_factoring f = {
      kind, p->m, p->n, (int)p->columns, p->upper, p->flag, ct_part(p, p->a, i), .pivots = pivots};
  for (int k = 0; kind != CT_FACTOR_LU && k < 3; k++)
    f.out[k] = ct_part(p, p->out[k], i);
  const bool is_done = ct_launcher(p->home)->factor(p->home, &f);
  if (flaw)
    *flaw = f.flaw;
  return is_done && (flaw || kind == CT_FACTOR_LU || ct_converged(f.flaw));
}

static bool solve_one(const ct_problem *p, int64_t i) {
  if (ct_numel(p->out[0]) == 0)
    return true;
  const bool is_complex = ct_is_complex(p->dtype);
  const double *a = ct_seen(p, i);
  int *pivots = a ? ct_scratch(p->n, sizeof *pivots) : NULL, flaw;
  if (!pivots)
    return false;
  double norm = ct_lapack_norm(a, p->n, is_complex), rcond = 0;
  if (!is_on_gpu(p))
    flaw = !(is_complex ? ct_lapack_complex_solve : ct_lapack_solve)(
        ct_part(p, p->a, i), ct_part(p, p->out[0], i), p->n, (int)p->columns, pivots);
  else if (!factor_remotely(p, i, CT_FACTOR_SOLVE, NULL, &flaw) || !(a = ct_seen(p, i)))
    return false;
  if (!flaw && isfinite(norm) && !ct_lapack_condition(a, p->n, is_complex, norm, &rcond))
    return false;
  if (rcond > 0 && rcond >= p->tolerance)
    return true;
  return CT_FAIL(CT_ERROR_VALUE,
                 "%s is singular: its reciprocal condition number is %.3g. `tch_lstsq()` and "
                 "`tch_pinv()` accept that.",
                 ct_matrix_name(p, i).text, rcond);
}

static bool solve_small_one(const ct_problem *p, int64_t i) {
  return ct_small_solve(ct_part(p, p->a, i), ct_part(p, p->out[0], i), p->n, (int)p->columns,
                        p->tolerance);
}

ct_tensor *ct_solve(ct_tensor *a, ct_tensor *b, double tolerance) {
  ct_problem p = {.tolerance = tolerance};
  return b && ct_pose(&p, a, b, true) && ct_each_matrix(&p, solve_one, solve_small_one)
             ? ct_delivered(&p, p.out[0])
             : NULL;
}

static bool substitute_one(const ct_problem *p, int64_t i) {
  const double *a = ct_seen(p, i);
  const bool is_complex = ct_is_complex(p->dtype);
  if (!a)
    return false;
  for (int64_t j = 0; j < p->n && !p->flag; j++) {
    const double *pivot = a + ((j * p->n + j) << is_complex);
    if (pivot[0] == 0 && pivot[is_complex] == 0)
      return CT_FAIL(CT_ERROR_VALUE, "%s is singular: element %.0f of its diagonal is 0.",
                     ct_matrix_name(p, i).text, (double)j + 1);
  }
  if (is_on_gpu(p))
    return p->columns == 0 || factor_remotely(p, i, CT_FACTOR_SUBSTITUTE, NULL, NULL);
  (is_complex ? ct_lapack_complex_substitute : ct_substitute)(a, ct_part(p, p->out[0], i), p->n,
                                                              (int)p->columns, p->upper, p->flag);
  return true;
}

static bool substitute_small_one(const ct_problem *p, int64_t i) {
  return ct_small_substitute(ct_part(p, p->a, i), ct_part(p, p->out[0], i), p->n, (int)p->columns,
                             p->upper, p->flag);
}

// Returns one triangle of `a`, with zeros elsewhere. The other triangle may hold anything, even
// NaN.
static ct_tensor *triangle(ct_tensor *a, bool upper, bool strictly) {
  if (!ct_check_operand(a, "The matrix", false))
    return NULL;
  ct_tensor *mask = ct_triangle(ct_device_of(a), ct_rows_of(a), ct_columns_of(a), upper,
                                upper ? strictly : -strictly);
  return ct_where(mask, a, ct_scalar_bool(false));
}

ct_tensor *ct_solve_triangular(ct_tensor *a, ct_tensor *b, bool upper, bool unit) {
  ct_problem p = {.upper = upper, .flag = unit};
  bool solved = b && ct_pose(&p, triangle(a, upper, unit), b, true) &&
                ct_each_matrix(&p, substitute_one, substitute_small_one);
  return solved ? ct_delivered(&p, p.out[0]) : NULL;
}

// The host clears the other triangle in the copy itself, which saves a pass over large matrices.
static bool cholesky_one(const ct_problem *p, int64_t i) {
  double *a = ct_part(p, p->a, i);
  int minor;
  if (!is_on_gpu(p))
    minor = ct_factor_cholesky(a, p->n, p->upper);
  else if (!factor_remotely(p, i, CT_FACTOR_CHOLESKY, NULL, &minor))
    return false;
  if (minor != 0)
    return CT_FAIL(CT_ERROR_VALUE,
                   "%s is not positive definite: its leading minor of order %d is not positive.",
                   ct_matrix_name(p, i).text, minor);
  for (int64_t j = 0; !is_on_gpu(p) && j < p->n; j++) {
    for (int64_t k = p->upper ? j + 1 : 0; k < (p->upper ? p->n : j); k++)
      a[j * p->n + k] = 0;
  }
  return true;
}

static bool cholesky_small_one(const ct_problem *p, int64_t i) {
  return ct_small_cholesky(ct_part(p, p->a, i), p->n, p->upper);
}

// Only one triangle is read, but masking the other costs a pass. So that is done only after a value
// that is not finite has been met.
static bool pose_symmetric(ct_problem *p, ct_tensor *a) {
  return ct_pose(p, a, NULL, true) || (a && ct_last_status() == CT_ERROR_VALUE &&
                                       ct_pose(p, triangle(a, p->upper, false), NULL, true));
}

ct_tensor *ct_cholesky(ct_tensor *a, bool upper) {
  ct_problem p = {.upper = upper};
  return pose_symmetric(&p, a) && ct_each_matrix(&p, cholesky_one, cholesky_small_one)
             ? ct_delivered(&p, is_on_gpu(&p) ? triangle(p.a, upper, false) : p.a)
             : NULL;
}

static void store_determinant(const ct_problem *p, int64_t i, const double values[3]) {
  for (int k = 0; k < 3; k++)
    *ct_part(p, p->out[k], i) = values[k];
}

static bool determinant_one(const ct_problem *p, int64_t i) {
  int *pivots = ct_scratch(p->n, sizeof *pivots);
  if (!pivots)
    return false;
  if (!is_on_gpu(p))
    ct_factor_lu(ct_part(p, p->a, i), p->n, pivots);
  else if (!factor_remotely(p, i, CT_FACTOR_LU, pivots, NULL))
    return false;
  const double *lu = ct_seen(p, i);
  if (!lu)
    return false;
  double values[3];
  ct_determinant_of(lu, p->n, pivots, values);
  store_determinant(p, i, values);
  return true;
}

static bool determinant_small_one(const ct_problem *p, int64_t i) {
  double values[3];
  ct_small_determinant(ct_part(p, p->a, i), p->n, values);
  store_determinant(p, i, values);
  return true;
}

bool ct_determinant(ct_tensor *a, ct_tensor *results[3]) {
  ct_problem p = {0};
  if (!ct_pose(&p, a, NULL, true))
    return false;
  for (int k = 0; k < 3; k++) {
    if (!(p.out[k] = ct_full(&ct_cpu, &p.batch, ct_row_major(), ct_scalar(k < 2), CT_FLOAT64)))
      return false;
  }
  return ct_each_matrix(&p, determinant_one, determinant_small_one) && ct_deliver(&p, 3, results);
}

static bool qr_one(const ct_problem *p, int64_t i) {
  if (is_on_gpu(p))
    return factor_remotely(p, i, CT_FACTOR_QR, NULL, NULL);
  return ct_lapack_qr(ct_part(p, p->a, i), p->m, p->n, ct_part(p, p->out[0], i), (int)p->columns);
}

bool ct_qr(ct_tensor *a, bool complete, ct_tensor *results[2]) {
  ct_problem p = {0};
  if (!ct_pose(&p, a, NULL, false))
    return false;
  const int64_t inner = p.columns = complete ? p.m : ct_min(p.m, p.n);
  if (!(p.out[0] = ct_new_matrices(&p, p.m, inner)) || !ct_each_matrix(&p, qr_one, NULL))
    return false;
  p.out[1] = triangle(ct_slice(p.a, p.batch.ndim, 0, inner, 1), true, false);
  return ct_deliver(&p, 2, results);
}

static bool svd_one(const ct_problem *p, int64_t i) {
  if (is_on_gpu(p))
    return factor_remotely(p, i, CT_FACTOR_SVD, NULL, NULL);
  return ct_lapack_svd(ct_part(p, p->a, i), p->m, p->n, p->flag, ct_part(p, p->out[0], i),
                       ct_part(p, p->out[1], i), ct_part(p, p->out[2], i));
}

static bool decompose(ct_problem *p, ct_tensor *a, bool has_vectors) {
  p->is_svd = true;
  if (!ct_pose(p, a, NULL, false))
    return false;
  const int rank = (int)ct_min(p->m, p->n);
  const bool is_turned = is_on_gpu(p) && p->m < p->n;
  if (is_turned) {
    p->m = p->n;
    p->n = rank;
    p->a = ct_clone(ct_swap_last(p->a), CT_FLOAT64, ct_by_columns(a->shape.ndim));
  }
  if (!p->a || !(p->out[1] = ct_new_vectors(p, rank)) ||
      (has_vectors && (!(p->out[0] = ct_new_matrices(p, p->m, p->flag ? p->m : rank)) ||
                       !(p->out[2] = ct_new_matrices(p, p->flag ? p->n : rank, p->n)))) ||
      !ct_each_matrix(p, svd_one, NULL))
    return false;
  if (!is_turned || !has_vectors)
    return true;
  ct_tensor *u = p->out[0];
  return (p->out[0] = ct_swap_last(p->out[2])) && (p->out[2] = ct_swap_last(u));
}

bool ct_svd(ct_tensor *a, bool full, ct_tensor *results[3]) {
  ct_problem p = {.flag = full};
  return decompose(&p, a, true) && ct_deliver(&p, 3, results);
}

static bool eigh_one(const ct_problem *p, int64_t i) {
  if (is_on_gpu(p))
    return factor_remotely(p, i, CT_FACTOR_EIGH, NULL, NULL);
  return (ct_is_complex(p->dtype) ? ct_lapack_complex_eigh : ct_lapack_eigh)(
      ct_part(p, p->a, i), p->n, p->upper, p->out[1] != NULL, ct_part(p, p->out[0], i));
}

static bool r_eigenvectors_one(const ct_problem *p, int64_t i) {
  return ct_lapack_r_eigenvectors(ct_part(p, p->a, i), p->n, ct_part(p, p->out[0], i));
}

ct_tensor *ct_r_eigenvectors(ct_tensor *a) {
  ct_problem p = {.home = &ct_cpu};
  bool is_solved = pose_symmetric(&p, a) && (p.out[0] = ct_new_matrices(&p, p.n, p.n)) &&
                   ct_each_matrix(&p, r_eigenvectors_one, NULL);
  return is_solved ? ct_delivered(&p, p.out[0]) : NULL;
}

bool ct_eigh(ct_tensor *a, bool upper, ct_tensor *results[2]) {
  ct_problem p = {.upper = upper};
  if (!pose_symmetric(&p, a))
    return false;
  p.out[1] = p.a;
  return (p.out[0] = ct_new_vectors(&p, p.n)) && ct_each_matrix(&p, eigh_one, NULL) &&
         ct_deliver(&p, 2, results);
}

static bool eig_one(const ct_problem *p, int64_t i) {
  return (ct_is_complex(p->dtype) ? ct_lapack_complex_eig : ct_lapack_eig)(
      ct_part(p, p->a, i), p->n, ct_part(p, p->out[0], i), ct_part(p, p->out[1], i));
}

static bool pose_general(ct_problem *p, ct_tensor *a) {
  p->home = &ct_cpu;
  if (!ct_pose(p, a, NULL, true))
    return false;
  ct_shape shape = ct_shape_with(p->batch, p->batch.ndim, p->n);
  return (p->out[0] = ct_empty(&ct_cpu, CT_COMPLEX128, &shape, ct_row_major())) != NULL;
}

bool ct_eig(ct_tensor *a, ct_tensor *results[2]) {
  ct_problem p = {0};
  return pose_general(&p, a) &&
         (p.out[1] = ct_empty(&ct_cpu, CT_COMPLEX128, &a->shape, ct_by_columns(a->shape.ndim))) &&
         ct_each_matrix(&p, eig_one, NULL) && ct_deliver(&p, 2, results);
}

ct_tensor *ct_spectrum(ct_spectrum_kind kind, ct_tensor *a) {
  ct_problem p = {.upper = kind == CT_OF_UPPER};
  bool is_done;
  if (kind == CT_SINGULAR)
    is_done = (!ct_is_complex(a->dtype) || ct_refuse_complex()) && decompose(&p, a, false);
  else if (kind == CT_OF_ANY)
    is_done = pose_general(&p, a) && ct_each_matrix(&p, eig_one, NULL);
  else
    is_done = pose_symmetric(&p, a) && (p.out[0] = ct_new_vectors(&p, p.n)) &&
              ct_each_matrix(&p, eigh_one, NULL);
  return is_done ? ct_delivered(&p, p.out[kind == CT_SINGULAR]) : NULL;
}

static bool lu_one(const ct_problem *p, int64_t i) {
  int *pivots = (int *)ct_data(p->out[1]) + i * ct_min(p->m, p->n);
  if (is_on_gpu(p))
    return factor_remotely(p, i, CT_FACTOR_LU, pivots, NULL);
  ct_lapack_lu(ct_part(p, p->a, i), p->m, p->n, pivots);
  return true;
}

bool ct_lu(ct_tensor *a, ct_tensor *results[2]) {
  ct_problem p = {0};
  if (!ct_pose(&p, a, NULL, false))
    return false;
  ct_shape shape = ct_shape_with(p.batch, p.batch.ndim, ct_min(p.m, p.n));
  return (p.out[1] = ct_empty(&ct_cpu, CT_INT32, &shape, ct_row_major())) &&
         ct_each_matrix(&p, lu_one, NULL) && (results[0] = ct_delivered(&p, p.a)) &&
         (results[1] = ct_to_device(p.out[1], p.device));
}

ct_tensor *ct_row_order(ct_tensor *pivots, int64_t rows) {
  const ct_device *device = ct_device_of(pivots);
  int last = pivots->shape.ndim - 1;
  int64_t count = pivots->shape.size[last];
  ct_shape shape = pivots->shape;
  shape.size[last] = rows;
  ct_tensor *swaps = ct_on_host(ct_positions(pivots, rows, "`pivots`"), CT_INT64, ct_row_major());
  ct_tensor *order = ct_full(&ct_cpu, &shape, ct_row_major(), ct_count_to(&ct_cpu, rows), CT_INT64);
  for (int64_t i = 0; swaps && order && i < ct_numel(swaps); i++) {
    int64_t *own = (int64_t *)ct_data(order) + i / count * rows, held = own[i % count];
    int64_t other = ((const int64_t *)ct_data(swaps))[i];
    own[i % count] = own[other];
    own[other] = held;
  }
  return swaps ? ct_to_device(order, device) : NULL;
}

bool ct_pinv(ct_tensor *a, double absolute, double relative, ct_tensor *results[3]) {
  ct_problem p = {0};
  if (!decompose(&p, a, true))
    return false;
  int last = p.batch.ndim;
  ct_tensor *values = p.out[1], *largest = ct_slice(values, last, 0, ct_min(p.m, p.n) > 0, 1);
  if (!ct_refuse(largest, ct_unary(CT_OP_isinf, largest), CT_ERROR_VALUE,
                 "The list of singular values", "past the largest double. Scale the matrix down."))
    return false;
  ct_tensor *limit = ct_binary(CT_OP_maximum, ct_binary(CT_OP_mul, largest, ct_scalar(relative)),
                               ct_scalar(absolute));
  ct_tensor *counts = ct_binary(CT_OP_gt, values, limit);
  ct_tensor *inverses = ct_where(counts, ct_unary(CT_OP_reciprocal, values), ct_scalar(0));
  p.out[0] = ct_matmul(ct_binary(CT_OP_mul, ct_swap_last(p.out[2]), ct_unsqueeze(inverses, last)),
                       ct_swap_last(p.out[0]));
  results[2] = ct_to_device(ct_sum(counts, ct_dim_bit(last), false, CT_AUTO), p.device);
  return results[2] && ct_deliver(&p, 2, results);
}
