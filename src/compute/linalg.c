#include "compute/linalg.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/index.h"
#include "compute/layout.h"
#include "compute/matmul.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "core/bits.h"
#include "core/device.h"
#include "core/expr.h"
#include "core/scope.h"
#include "cpu/blas.h"
#include "cpu/factor.h"
#include "cpu/lapack.h"
#include "cpu/small.h"

// One call's work: `a` is a float64 or complex128 copy of the input, with m by n column-major
// matrices.
typedef struct {
  ct_shape batch;
  int m, n;
  int64_t columns; // of the right side
  ct_dtype dtype;  // of the results
  const ct_device *device;
  ct_tensor *a, *out[3];
  bool upper, flag;
  double tolerance;
} problem;

static ct_order matrix_order(int ndim) {
  return ct_swapped(ndim - 2, ndim - 1);
}

static bool check_operand(const ct_tensor *x, const char *name, bool square) {
  if (!x)
    return false;
  if (x->shape.ndim < 2 || (square && ct_rows_of(x) != ct_columns_of(x)))
    return CT_FAIL(CT_ERROR_SHAPE, "%s must be a %smatrix or a stack of them, not shape %s.", name,
                   square ? "square " : "", ct_shape_text(&x->shape).text);
  if (ct_max(ct_rows_of(x), ct_columns_of(x)) > INT_MAX)
    return CT_FAIL(CT_ERROR_SHAPE, "%s is too large for LAPACK's 32-bit sizes.", name);
  return true;
}

// An exponent of all ones carries into the sign bit. In integers, so that the loop vectorises.
static bool all_finite(const double *values, int64_t count) {
  const uint64_t lowest = (uint64_t)1 << 52;
  uint64_t carries = 0;
  for (int64_t i = 0; i < count; i++)
    carries |= (ct_bits_f64(values[i]) & 0x7FF * lowest) + lowest;
  return carries >> 63 == 0;
}

static ct_dtype working_dtype(const problem *p) {
  return ct_promote(p->dtype, CT_FLOAT64);
}

static ct_tensor *working_copy(const problem *p, ct_tensor *x, const char *name) {
  ct_shape shape = ct_with_matrix(p->batch, ct_rows_of(x), ct_columns_of(x));
  if (!(x = ct_eval(ct_to_device(x, &ct_cpu))))
    return NULL;
  ct_tensor *copy = ct_clone(ct_expand(x, &shape), working_dtype(p), matrix_order(shape.ndim));
  if (copy && !all_finite(ct_data(copy), ct_numel(copy) << ct_is_complex(p->dtype))) {
    ct_refuse(x, ct_unary(CT_OP_logical_not, ct_unary(CT_OP_isfinite, x)), CT_ERROR_VALUE, name,
              "but must be finite.");
    return NULL;
  }
  return copy;
}

// `b` may be NULL. If not, its copy is the first result.
static bool pose(problem *p, ct_tensor *a, ct_tensor *b, bool square) {
  if (!check_operand(a, "The matrix", square) || (b && !check_operand(b, "The right side", false)))
    return false;
  if (!(p->device = ct_common_device((ct_tensor *[]){a, b}, b ? 2 : 1)))
    return false;
  p->batch = ct_batch_of(a);
  p->m = (int)ct_rows_of(a);
  p->n = (int)ct_columns_of(a);
  p->dtype = b ? ct_promote(a->dtype, b->dtype) : a->dtype;
  p->dtype = ct_is_complex(p->dtype) ? p->dtype : ct_float_of(p->dtype);
  if (b) {
    ct_shape other = ct_batch_of(b);
    p->columns = ct_columns_of(b);
    if (ct_rows_of(b) != p->m)
      return CT_FAIL(CT_ERROR_SHAPE, "The matrix has %d rows, but the right side has %.0f.", p->m,
                     (double)ct_rows_of(b));
    if (!ct_shape_broadcast(&p->batch, &other) ||
        !(p->out[0] = working_copy(p, b, "The right side")))
      return false;
  }
  return (p->a = working_copy(p, a, "The matrix")) != NULL;
}

// The identity is the answer for a factor of an empty matrix, which LAPACK is never given.
static ct_tensor *new_matrices(const problem *p, int64_t rows, int64_t columns) {
  ct_shape shape = ct_with_matrix(p->batch, rows, columns);
  ct_tensor *x = ct_empty(&ct_cpu, CT_FLOAT64, &shape, matrix_order(shape.ndim));
  return ct_numel(p->a) > 0 || ct_store(x, ct_eye(&ct_cpu, rows, columns, CT_BOOL)) ? x : NULL;
}

static ct_tensor *new_vectors(const problem *p, int64_t length) {
  ct_shape shape = p->batch;
  shape.size[shape.ndim++] = length;
  return ct_empty(&ct_cpu, CT_FLOAT64, &shape, ct_row_major());
}

static double *part(const problem *p, const ct_tensor *x, int64_t i) {
  if (!x)
    return NULL;
  for (int d = p->batch.ndim; d < x->shape.ndim; d++)
    i *= x->shape.size[d];
  return (double *)ct_data(x) + (i << ct_is_complex(x->dtype));
}

typedef bool (*solver)(const problem *p, int64_t i);

typedef struct {
  const problem *p;
  solver solve;
  bool *is_done;
} small_job;

static void solve_small(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const small_job *job = data;
  for (int64_t i = begin; i < end; i++)
    job->is_done[i] = job->solve(job->p, i);
}

// A stack of small matrices goes to `if_small` first, on all threads, if that is not NULL.
static bool each_matrix(const problem *p, solver solve, solver if_small) {
  int64_t count = ct_numel(p->a) > 0 ? ct_shape_numel(&p->batch) : 0;
  int64_t between_looks = 1 + (1 << 20) / ct_max((int64_t)p->m * p->n, 256);
  small_job job = {p, if_small, NULL};
  if (if_small && !ct_is_complex(p->dtype) && count > 1 && p->n <= CT_SMALL_ORDER) {
    ct_work work = ct_work_of(count, 100 + 2 * (p->n + p->columns) * p->n * p->n);
    if (!(job.is_done = ct_scratch(count, sizeof(bool))) || !ct_parallel(work, solve_small, &job))
      return false;
  }
  for (int64_t i = 0; i < count; i++) {
    if (job.is_done && job.is_done[i])
      continue;
    ct_scope scope = ct_scope_open();
    int saved = ct_blas_enter();
    bool solved = solve(p, i);
    ct_blas_leave(saved);
    ct_scope_close(scope);
    if (!solved || ((i + 1) % between_looks == 0 && !ct_keep_going()))
      return false;
  }
  return true;
}

static ct_tensor *delivered(const problem *p, ct_tensor *x) {
  ct_dtype dtype = x && ct_is_complex(x->dtype) ? ct_complex_of(p->dtype) : ct_real_of(p->dtype);
  return ct_to_device(ct_cast(x, dtype), p->device);
}

static bool deliver(const problem *p, int count, ct_tensor **results) {
  for (int i = 0; i < count; i++) {
    if (!(results[i] = delivered(p, p->out[i])))
      return false;
  }
  return true;
}

static ct_text matrix_name(const problem *p, int64_t i) {
  ct_text name = {"The matrix"};
  if (ct_shape_numel(&p->batch) > 1)
    snprintf(name.text, sizeof name.text, "Matrix %.0f of the stack", (double)i + 1);
  return name;
}

static bool solve_one(const problem *p, int64_t i) {
  double rcond;
  if (ct_numel(p->out[0]) == 0)
    return true;
  if (!(ct_is_complex(p->dtype) ? ct_lapack_complex_solve : ct_lapack_solve)(
          part(p, p->a, i), part(p, p->out[0], i), p->n, (int)p->columns, &rcond))
    return false;
  if (rcond > 0 && rcond >= p->tolerance)
    return true;
  return CT_FAIL(CT_ERROR_VALUE,
                 "%s is singular: its reciprocal condition number is %.3g. `tch_lstsq()` and "
                 "`tch_pinv()` accept that.",
                 matrix_name(p, i).text, rcond);
}

static bool solve_small_one(const problem *p, int64_t i) {
  return ct_small_solve(part(p, p->a, i), part(p, p->out[0], i), p->n, (int)p->columns,
                        p->tolerance);
}

ct_tensor *ct_solve(ct_tensor *a, ct_tensor *b, double tolerance) {
  problem p = {.tolerance = tolerance};
  return b && pose(&p, a, b, true) && each_matrix(&p, solve_one, solve_small_one)
             ? delivered(&p, p.out[0])
             : NULL;
}

static bool substitute_one(const problem *p, int64_t i) {
  const double *a = part(p, p->a, i);
  const bool is_complex = ct_is_complex(p->dtype);
  for (int64_t j = 0; j < p->n && !p->flag; j++) {
    const double *pivot = a + ((j * p->n + j) << is_complex);
    if (pivot[0] == 0 && pivot[is_complex] == 0)
      return CT_FAIL(CT_ERROR_VALUE, "%s is singular: element %.0f of its diagonal is 0.",
                     matrix_name(p, i).text, (double)j + 1);
  }
  (is_complex ? ct_lapack_complex_substitute : ct_substitute)(a, part(p, p->out[0], i), p->n,
                                                              (int)p->columns, p->upper, p->flag);
  return true;
}

static bool substitute_small_one(const problem *p, int64_t i) {
  return ct_small_substitute(part(p, p->a, i), part(p, p->out[0], i), p->n, (int)p->columns,
                             p->upper, p->flag);
}

// What is not read may hold anything.
static ct_tensor *triangle(ct_tensor *a, bool upper, bool strictly) {
  if (!check_operand(a, "The matrix", false))
    return NULL;
  ct_tensor *mask = ct_triangle(ct_device_of(a), ct_rows_of(a), ct_columns_of(a), upper,
                                upper ? strictly : -strictly);
  return ct_where(mask, a, ct_scalar_bool(false));
}

ct_tensor *ct_solve_triangular(ct_tensor *a, ct_tensor *b, bool upper, bool unit) {
  problem p = {.upper = upper, .flag = unit};
  bool solved = b && pose(&p, triangle(a, upper, unit), b, true) &&
                each_matrix(&p, substitute_one, substitute_small_one);
  return solved ? delivered(&p, p.out[0]) : NULL;
}

// The other triangle is cleared in the copy itself, which saves a pass over large matrices.
static bool cholesky_one(const problem *p, int64_t i) {
  double *a = part(p, p->a, i);
  int minor = ct_factor_cholesky(a, p->n, p->upper);
  if (minor != 0)
    return CT_FAIL(CT_ERROR_VALUE,
                   "%s is not positive definite: its leading minor of order %d is not positive.",
                   matrix_name(p, i).text, minor);
  for (int64_t j = 0; j < p->n; j++) {
    for (int64_t k = p->upper ? j + 1 : 0; k < (p->upper ? p->n : j); k++)
      a[j * p->n + k] = 0;
  }
  return true;
}

static bool cholesky_small_one(const problem *p, int64_t i) {
  return ct_small_cholesky(part(p, p->a, i), p->n, p->upper);
}

// Masking costs a pass, so it is left until a value that is not finite has been met.
static bool pose_symmetric(problem *p, ct_tensor *a) {
  return pose(p, a, NULL, true) || (a && ct_last_status() == CT_ERROR_VALUE &&
                                    pose(p, triangle(a, p->upper, false), NULL, true));
}

ct_tensor *ct_cholesky(ct_tensor *a, bool upper) {
  problem p = {.upper = upper};
  return pose_symmetric(&p, a) && each_matrix(&p, cholesky_one, cholesky_small_one)
             ? delivered(&p, p.a)
             : NULL;
}

// From the factors. The product keeps its exponent apart, so that it overflows only if the result
// does.
static void store_determinant(const problem *p, int64_t i, const int *pivots) {
  const double *lu = part(p, p->a, i);
  double fraction = 1, logarithm = 0;
  int exponent = 0;
  for (int64_t k = 0; k < p->n; k++) {
    double pivot = lu[k * p->n + k];
    int gained;
    fraction = frexp(fraction * (pivots[k] == k + 1 ? pivot : -pivot), &gained);
    exponent += gained;
    logarithm += log(fabs(pivot));
  }
  *part(p, p->out[0], i) = ldexp(fraction, exponent) + 0.0;
  *part(p, p->out[1], i) = (fraction > 0) - (fraction < 0);
  *part(p, p->out[2], i) = logarithm;
}

static bool determinant_one(const problem *p, int64_t i) {
  int *pivots = ct_scratch(p->n, sizeof *pivots);
  if (!pivots)
    return false;
  ct_factor_lu(part(p, p->a, i), p->n, pivots);
  store_determinant(p, i, pivots);
  return true;
}

static bool determinant_small_one(const problem *p, int64_t i) {
  int pivots[CT_SMALL_ORDER];
  ct_small_lu(part(p, p->a, i), p->n, pivots);
  store_determinant(p, i, pivots);
  return true;
}

bool ct_determinant(ct_tensor *a, ct_tensor *results[3]) {
  problem p = {0};
  if (!pose(&p, a, NULL, true))
    return false;
  for (int k = 0; k < 3; k++) {
    if (!(p.out[k] = ct_full(&ct_cpu, &p.batch, ct_row_major(), ct_scalar(k < 2), CT_FLOAT64)))
      return false;
  }
  return each_matrix(&p, determinant_one, determinant_small_one) && deliver(&p, 3, results);
}

static bool qr_one(const problem *p, int64_t i) {
  return ct_lapack_qr(part(p, p->a, i), p->m, p->n, part(p, p->out[0], i),
                      (int)ct_columns_of(p->out[0]));
}

bool ct_qr(ct_tensor *a, bool complete, ct_tensor *results[2]) {
  problem p = {0};
  if (!pose(&p, a, NULL, false))
    return false;
  int64_t inner = complete ? p.m : ct_min(p.m, p.n);
  if (!(p.out[0] = new_matrices(&p, p.m, inner)) || !each_matrix(&p, qr_one, NULL))
    return false;
  p.out[1] = triangle(ct_slice(p.a, p.batch.ndim, 0, inner, 1), true, false);
  return deliver(&p, 2, results);
}

static bool svd_one(const problem *p, int64_t i) {
  return ct_lapack_svd(part(p, p->a, i), p->m, p->n, p->flag, part(p, p->out[0], i),
                       part(p, p->out[1], i), part(p, p->out[2], i));
}

static bool decompose(problem *p, ct_tensor *a) {
  if (!pose(p, a, NULL, false))
    return false;
  int64_t rank = ct_min(p->m, p->n);
  return (p->out[0] = new_matrices(p, p->m, p->flag ? p->m : rank)) &&
         (p->out[1] = new_vectors(p, rank)) &&
         (p->out[2] = new_matrices(p, p->flag ? p->n : rank, p->n)) &&
         each_matrix(p, svd_one, NULL);
}

bool ct_svd(ct_tensor *a, bool full, ct_tensor *results[3]) {
  problem p = {.flag = full};
  return decompose(&p, a) && deliver(&p, 3, results);
}

static bool eigh_one(const problem *p, int64_t i) {
  return (ct_is_complex(p->dtype) ? ct_lapack_complex_eigh : ct_lapack_eigh)(
      part(p, p->a, i), p->n, p->upper, p->out[1] != NULL, part(p, p->out[0], i));
}

bool ct_eigh(ct_tensor *a, bool upper, ct_tensor *results[2]) {
  problem p = {.upper = upper};
  if (!pose_symmetric(&p, a))
    return false;
  p.out[1] = p.a;
  return (p.out[0] = new_vectors(&p, p.n)) && each_matrix(&p, eigh_one, NULL) &&
         deliver(&p, 2, results);
}

static bool eig_one(const problem *p, int64_t i) {
  return (ct_is_complex(p->dtype) ? ct_lapack_complex_eig : ct_lapack_eig)(
      part(p, p->a, i), p->n, part(p, p->out[0], i), part(p, p->out[1], i));
}

static bool pose_general(problem *p, ct_tensor *a) {
  if (!pose(p, a, NULL, true))
    return false;
  ct_shape shape = ct_shape_with(p->batch, p->batch.ndim, p->n);
  return (p->out[0] = ct_empty(&ct_cpu, CT_COMPLEX128, &shape, ct_row_major())) != NULL;
}

bool ct_eig(ct_tensor *a, ct_tensor *results[2]) {
  problem p = {0};
  return pose_general(&p, a) &&
         (p.out[1] = ct_empty(&ct_cpu, CT_COMPLEX128, &a->shape, matrix_order(a->shape.ndim))) &&
         each_matrix(&p, eig_one, NULL) && deliver(&p, 2, results);
}

ct_tensor *ct_spectrum(ct_spectrum_kind kind, ct_tensor *a) {
  problem p = {.upper = kind == CT_OF_UPPER};
  bool is_done;
  if (kind == CT_SINGULAR)
    is_done = (!ct_is_complex(a->dtype) || ct_refuse_complex()) && pose(&p, a, NULL, false) &&
              (p.out[1] = new_vectors(&p, ct_min(p.m, p.n))) && each_matrix(&p, svd_one, NULL);
  else if (kind == CT_OF_ANY)
    is_done = pose_general(&p, a) && each_matrix(&p, eig_one, NULL);
  else
    is_done = pose_symmetric(&p, a) && (p.out[0] = new_vectors(&p, p.n)) &&
              each_matrix(&p, eigh_one, NULL);
  return is_done ? delivered(&p, p.out[kind == CT_SINGULAR]) : NULL;
}

static bool lu_one(const problem *p, int64_t i) {
  ct_lapack_lu(part(p, p->a, i), p->m, p->n, (int *)ct_data(p->out[1]) + i * ct_min(p->m, p->n));
  return true;
}

bool ct_lu(ct_tensor *a, ct_tensor *results[2]) {
  problem p = {0};
  if (!pose(&p, a, NULL, false))
    return false;
  ct_shape shape = ct_shape_with(p.batch, p.batch.ndim, ct_min(p.m, p.n));
  return (p.out[1] = ct_empty(&ct_cpu, CT_INT32, &shape, ct_row_major())) &&
         each_matrix(&p, lu_one, NULL) && (results[0] = delivered(&p, p.a)) &&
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
  problem p = {0};
  if (!decompose(&p, a))
    return false;
  int last = p.batch.ndim;
  ct_tensor *values = p.out[1], *largest = ct_slice(values, last, 0, ct_min(p.m, p.n) > 0, 1);
  ct_tensor *limit = ct_binary(CT_OP_maximum, ct_binary(CT_OP_mul, largest, ct_scalar(relative)),
                               ct_scalar(absolute));
  ct_tensor *counts = ct_binary(CT_OP_gt, values, limit);
  ct_tensor *inverses = ct_where(counts, ct_unary(CT_OP_reciprocal, values), ct_scalar(0));
  p.out[0] = ct_matmul(ct_binary(CT_OP_mul, ct_swap_last(p.out[2]), ct_unsqueeze(inverses, last)),
                       ct_swap_last(p.out[0]));
  results[2] = ct_to_device(ct_sum(counts, ct_dim_bit(last), false, CT_AUTO), p.device);
  return results[2] && deliver(&p, 2, results);
}
