#include "compute/problem.h"

#include <limits.h>
#include <stdio.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/launch.h"
#include "core/scope.h"
#include "linalg/blas.h"
#include "linalg/small.h"

bool ct_check_operand(const ct_tensor *x, const char *name, bool square) {
  if (!x)
    return false;
  if (x->shape.ndim < 2 || (square && ct_rows_of(x) != ct_columns_of(x)))
    return CT_FAIL(CT_ERROR_SHAPE, "%s must be a %smatrix or a stack of them, not shape %s.", name,
                   square ? "square " : "", ct_shape_text(&x->shape).text);
  if (ct_max(ct_rows_of(x), ct_columns_of(x)) > INT_MAX)
    return CT_FAIL(CT_ERROR_SHAPE, "%s is too large for LAPACK's 32-bit sizes.", name);
  return true;
}

static ct_dtype working_dtype(const ct_problem *p) {
  return ct_promote(p->dtype, CT_FLOAT64);
}

static ct_tensor *working_copy(const ct_problem *p, ct_tensor *x, const char *name) {
  ct_shape shape = ct_with_matrix(p->batch, ct_rows_of(x), ct_columns_of(x));
  if (!(x = ct_eval(ct_to_device(x, p->home))))
    return NULL;
  ct_tensor *copy = ct_clone(ct_expand(x, &shape), working_dtype(p), ct_by_columns(shape.ndim));
  if (!copy ||
      (p->home == &ct_cpu &&
       !ct_cpu.has_nonfinite(ct_data(copy), CT_FLOAT64, ct_numel(copy) << ct_is_complex(p->dtype))))
    return copy;
  ct_tensor *bad = ct_unary(CT_OP_logical_not, ct_unary(CT_OP_isfinite, x));
  return ct_refuse(x, bad, CT_ERROR_VALUE, name, "but must be finite.") ? copy : NULL;
}

// A device takes one matrix at a time and waits for it, which small ones do not repay. cuSOLVER's
// SVD iterates with many small launches, so it needs 512 by 512 where the others need 128 by 128.
static const ct_device *home_for(const ct_problem *p) {
  const double steps = (double)p->m * p->n * (double)ct_max(ct_min(p->m, p->n), p->columns);
  const bool is_worth = steps >= (p->is_svd ? 1 << 27 : 1 << 21) && !ct_is_complex(p->dtype);
  return is_worth && p->device->factor && p->device->can_factor() ? p->device : &ct_cpu;
}

bool ct_pose(ct_problem *p, ct_tensor *a, ct_tensor *b, bool square) {
  if (!ct_check_operand(a, "The matrix", square) ||
      (b && !ct_check_operand(b, "The right side", false)))
    return false;
  if (!(p->device = ct_common_device((ct_tensor *[]){a, b}, b ? 2 : 1)))
    return false;
  p->batch = ct_batch_of(a);
  p->m = (int)ct_rows_of(a);
  p->n = (int)ct_columns_of(a);
  p->dtype = b ? ct_promote(a->dtype, b->dtype) : a->dtype;
  p->dtype = ct_is_complex(p->dtype) ? p->dtype : ct_float_of(p->dtype);
  p->columns = b ? ct_columns_of(b) : 0;
  p->home = p->home ? p->home : home_for(p);
  if (b) {
    ct_shape other = ct_batch_of(b);
    if (ct_rows_of(b) != p->m)
      return CT_FAIL(CT_ERROR_SHAPE, "The matrix has %d rows, but the right side has %.0f.", p->m,
                     (double)ct_rows_of(b));
    if (!ct_shape_broadcast(&p->batch, &other) ||
        !(p->out[0] = working_copy(p, b, "The right side")))
      return false;
  }
  return (p->a = working_copy(p, a, "The matrix")) != NULL;
}

// LAPACK is never given an empty matrix, so the factors of one are set to the identity here.
ct_tensor *ct_new_matrices(const ct_problem *p, int64_t rows, int64_t columns) {
  ct_shape shape = ct_with_matrix(p->batch, rows, columns);
  ct_tensor *x = ct_empty(p->home, CT_FLOAT64, &shape, ct_by_columns(shape.ndim));
  return ct_numel(p->a) > 0 || ct_store(x, ct_eye(p->home, rows, columns, CT_BOOL)) ? x : NULL;
}

ct_tensor *ct_new_vectors(const ct_problem *p, int64_t length) {
  const ct_shape shape = ct_shape_with(p->batch, p->batch.ndim, length);
  return ct_empty(p->home, CT_FLOAT64, &shape, ct_row_major());
}

double *ct_part(const ct_problem *p, const ct_tensor *x, int64_t i) {
  if (!x)
    return NULL;
  for (int d = p->batch.ndim; d < x->shape.ndim; d++)
    i *= x->shape.size[d];
  return (double *)ct_data(x) + (i << ct_is_complex(x->dtype));
}

const double *ct_seen(const ct_problem *p, int64_t i) {
  const double *a = ct_part(p, p->a, i);
  if (p->home == &ct_cpu)
    return a;
  const int64_t count = (int64_t)p->m * p->n;
  double *copy = ct_scratch(count, sizeof *copy);
  return copy && ct_launcher(p->home)->download(p->home, copy, a, count * 8) ? copy : NULL;
}

typedef struct {
  const ct_problem *p;
  ct_solver solve;
  bool *is_done;
} small_job;

static void solve_small(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const small_job *job = data;
  for (int64_t i = begin; i < end; i++)
    job->is_done[i] = job->solve(job->p, i);
}

bool ct_each_matrix(const ct_problem *p, ct_solver solve, ct_solver if_small) {
  int64_t count = ct_numel(p->a) > 0 ? ct_shape_numel(&p->batch) : 0;
  int64_t between_looks = 1 + (1 << 20) / ct_max((int64_t)p->m * p->n, 256);
  small_job job = {p, if_small, NULL};
  if (if_small && p->home == &ct_cpu && !ct_is_complex(p->dtype) && count > 0 &&
      p->n <= CT_SMALL_ORDER && (count > 1 || p->columns <= CT_SMALL_ORDER)) {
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

ct_tensor *ct_delivered(const ct_problem *p, ct_tensor *x) {
  ct_dtype dtype = x && ct_is_complex(x->dtype) ? ct_complex_of(p->dtype) : ct_real_of(p->dtype);
  return ct_to_device(ct_cast(x, dtype), p->device);
}

bool ct_deliver(const ct_problem *p, int count, ct_tensor **results) {
  for (int i = 0; i < count; i++) {
    if (!(results[i] = ct_delivered(p, p->out[i])))
      return false;
  }
  return true;
}

ct_text ct_matrix_name(const ct_problem *p, int64_t i) {
  ct_text name = {"The matrix"};
  if (ct_shape_numel(&p->batch) > 1)
    snprintf(name.text, sizeof name.text, "Matrix %.0f of the stack", (double)i + 1);
  return name;
}
