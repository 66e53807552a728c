// Rules for solves and decompositions. A' is the transpose, and G the gradient of the result.
//
// Each result of a decomposition has a node of its own, which keeps all of them. Those have no
// history, so for a higher derivative the rule decomposes again, as it does for half floats.
#include "ops/linalg.h"

#include <float.h>

#include "autograd/batch.h"
#include "autograd/ops.h"
#include "ops/elementwise.h"
#include "ops/factory.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/reduce.h"

#define T ag_swap_last
#define MM ag_matmul

typedef struct {
  bool upper, flag;
  int result; // which one this node made
} options;

static ct_tensor *record(ct_tensor *out, const char *name, ag_rule rule, ct_tensor *a, ct_tensor *b,
                         options data) {
  return ag_record(out, (ag_op){name, rule, 2, (ct_tensor *[]){a, b}, 1 | AG_OUTPUT, .data = &data,
                                .bytes = sizeof data});
}

static options options_of(const ct_node *node) {
  return *(const options *)node->data;
}

static ct_tensor *triangle(ct_tensor *x, bool upper, int64_t offset) {
  return x ? ag_only(ct_triangle(ct_device_of(x), ct_rows_of(x), ct_columns_of(x), upper, offset),
                     x)
           : NULL;
}

// A vector for each matrix, as a row that scales columns.
static ct_tensor *as_row(ct_tensor *x) {
  return x ? ag_unsqueeze(x, x->shape.ndim - 1) : NULL;
}

// A number for each matrix.
static ct_tensor *as_factor(ct_tensor *x) {
  return x ? as_row(ag_unsqueeze(x, x->shape.ndim)) : NULL;
}

static ct_tensor *identity_for(const ct_tensor *a) {
  return a ? ct_eye(ct_device_of(a), ct_columns_of(a), ct_columns_of(a), CT_BOOL) : NULL;
}

// Solves

// Right sides that share a matrix become columns of one, so that it is factored once. What is
// going to be refused stays as it is, so that the message is about the user's tensor.
static bool find_folding(const ct_tensor *a, ct_tensor *b, ag_folding *folding) {
  folding->dims = 0;
  if (!a || !b || a->shape.ndim < 2 || b->shape.ndim <= 2)
    return a && b;
  ct_shape batch = ct_batch_of(a), other = ct_batch_of(b);
  bool is_refused = false;
  if (!ct_shape_broadcast(&batch, &other) ||
      !ct_any_true(ct_unary(CT_OP_logical_not, ct_unary(CT_OP_isfinite, b)), &is_refused))
    return false;
  if (!is_refused)
    *folding = ag_folding_for(&a->shape, batch);
  return true;
}

static ct_tensor *solve_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *for_b = ag_solve(T(ag_input(node, 0)), grad, 0);
  return i == 1 ? for_b : ag_unary(CT_OP_neg, MM(for_b, T(ag_output(node))));
}

ct_tensor *ag_solve(ct_tensor *a, ct_tensor *b, double tolerance) {
  ag_folding folding;
  ct_tensor *sides = find_folding(a, b, &folding) ? ag_fold(b, &folding, false) : NULL;
  ct_tensor *x = record(ct_solve(a, sides, tolerance), "solve", solve_rule, a, sides, (options){0});
  return x ? ag_unfold(x, &folding, false, ct_columns_of(b)) : NULL;
}

static ct_tensor *triangular_rule(ct_node *node, ct_tensor *grad, int i) {
  options o = options_of(node);
  ct_tensor *for_b = ag_solve_triangular(T(ag_input(node, 0)), grad, !o.upper, o.flag);
  if (i == 1)
    return for_b;
  return triangle(ag_unary(CT_OP_neg, MM(for_b, T(ag_output(node)))), o.upper,
                  o.upper ? o.flag : -o.flag);
}

ct_tensor *ag_solve_triangular(ct_tensor *a, ct_tensor *b, bool upper, bool unit) {
  ag_folding folding;
  ct_tensor *sides = find_folding(a, b, &folding) ? ag_fold(b, &folding, false) : NULL;
  ct_tensor *x = record(ct_solve_triangular(a, sides, upper, unit), "solve_triangular",
                        triangular_rule, a, sides, (options){upper, unit, 0});
  return x ? ag_unfold(x, &folding, false, ct_columns_of(b)) : NULL;
}

// The symmetric matrix that has the lower triangle of `x`.
static ct_tensor *mirrored(ct_tensor *x) {
  return ag_add(triangle(x, false, 0), T(triangle(x, false, -1)));
}

// inv(L') mirrored(L' G) inv(L) / 2, which is symmetric, as the input is taken to be.
static ct_tensor *cholesky_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)i;
  bool upper = options_of(node).upper;
  ct_tensor *u = upper ? ag_output(node) : T(ag_output(node));
  ct_tensor *inner = ag_times(mirrored(MM(u, triangle(upper ? T(grad) : grad, false, 0))), 0.5);
  return ag_solve_triangular(u, T(ag_solve_triangular(u, inner, true, false)), true, false);
}

ct_tensor *ag_cholesky(ct_tensor *a, bool upper) {
  return record(ct_cholesky(a, upper), "cholesky", cholesky_rule, a, NULL,
                (options){upper, false, 0});
}

// Determinants

// det(A) inv(A)', from the singular values, so that it exists for a singular matrix.
static ct_tensor *cofactors(ct_tensor *a) {
  ct_tensor *usv[3], *orientation[3];
  if (!ag_svd(a, false, usv) || !ct_determinant(ct_matmul(usv[0], usv[2]), orientation))
    return NULL;
  ct_tensor *others = ag_product_of_others(usv[1], usv[1]->shape.ndim - 1);
  return ag_mul(as_factor(orientation[1]), MM(ag_mul(usv[0], as_row(others)), usv[2]));
}

static ct_tensor *det_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *a = ag_input(node, i), *inverse = ag_solve(T(a), identity_for(a), DBL_EPSILON);
  if (!inverse && ct_last_status() == CT_ERROR_VALUE)
    return ag_mul(as_factor(grad), cofactors(a));
  return ag_mul(as_factor(ag_mul(grad, ag_output(node))), inverse);
}

static ct_tensor *logdet_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *a = ag_input(node, i), *inverse = ag_solve(T(a), identity_for(a), 0);
  if (!inverse && ct_last_status() == CT_ERROR_VALUE)
    return CT_FAIL_NULL(CT_ERROR_GRADIENT,
                        "The log determinant, which `det()` goes through too, has no gradient at a "
                        "singular matrix. `tch_det()` has one.");
  return ag_mul(as_factor(grad), inverse);
}

bool ag_determinant(ct_tensor *a, ct_tensor *results[3]) {
  return ct_determinant(a, results) && record(results[0], "det", det_rule, a, NULL, (options){0}) &&
         record(results[2], "slogdet", logdet_rule, a, NULL, (options){0});
}

// Decompositions

static bool record_all(ct_tensor **results, int count, const char *name, ag_rule rule, ct_tensor *a,
                       options data) {
  for (data.result = 0; data.result < count; data.result++) {
    if (!ag_record(results[data.result],
                   (ag_op){name, rule, 1, &a, AG_INPUTS, &data, sizeof data, count, results, NULL}))
      return false;
  }
  return true;
}

// `decompose` has the form of ag_qr().
static bool recall(ct_node *node, bool (*decompose)(ct_tensor *, bool, ct_tensor **), int count,
                   ct_tensor **results) {
  for (int k = 0; k < count; k++)
    results[k] = ag_extra(node, k);
  bool will_do = !ag_is_recording() && node->dtype == ag_gradient_dtype(node);
  return will_do || decompose(ag_input(node, 0), options_of(node).flag, results);
}

// The first `count` rows or columns. The others of a complete basis are arbitrary, so a gradient
// that reaches them is an error.
static ct_tensor *defined_part(const ct_node *node, ct_tensor *grad, int dim, int64_t count) {
  bool is_reached;
  if (!grad ||
      !ct_any_true(ag_narrow(grad, dim, count, grad->shape.size[dim] - count), &is_reached))
    return NULL;
  if (is_reached)
    return CT_FAIL_NULL(CT_ERROR_GRADIENT,
                        "`%s` has no gradient for the vectors that only complete a basis. Ask for "
                        "the reduced factors.",
                        node->name);
  return ag_narrow(grad, dim, 0, count);
}

static ct_tensor *zeros_like(const ct_tensor *x) {
  return ag_to_device(ag_zeros(&x->shape, x->dtype), ct_device_of(x));
}

// With A = [X Y] and R = [U V], where X and U have k = min(m, n) columns.
static ct_tensor *qr_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *qr[2], *a = ag_input(node, i);
  if (!a || !recall(node, ag_qr, 2, qr))
    return NULL;
  int down = a->shape.ndim - 2, across = down + 1;
  int64_t k = ct_min(ct_rows_of(a), ct_columns_of(a)), rest = ct_columns_of(a) - k;
  ct_tensor *q = ag_narrow(qr[0], across, 0, k), *r = ag_narrow(qr[1], down, 0, k);
  if (!q || !r)
    return NULL;
  bool is_q = options_of(node).result == 0;
  ct_tensor *for_q = is_q ? defined_part(node, grad, across, k) : zeros_like(q);
  ct_tensor *for_r = is_q ? zeros_like(r) : triangle(ag_narrow(grad, down, 0, k), true, 0);
  ct_tensor *u = ag_narrow(r, across, 0, k), *for_v = ag_narrow(for_r, across, k, rest);
  for_q = ag_add(for_q, MM(ag_narrow(a, across, k, rest), T(for_v)));
  ct_tensor *inner = mirrored(ag_sub(MM(u, T(ag_narrow(for_r, across, 0, k))), MM(T(for_q), q)));
  ct_tensor *for_x = T(ag_solve_triangular(u, T(ag_add(for_q, MM(q, inner))), true, false));
  return ag_cat((ct_tensor *[]){for_x, MM(q, for_v)}, 2, across);
}

bool ag_qr(ct_tensor *a, bool complete, ct_tensor *results[2]) {
  return ct_qr(a, complete, results) &&
         record_all(results, 2, "qr", qr_rule, a, (options){.flag = complete});
}

// (B'G - G'B)[j, k] / (values[k] - values[j]): how the basis B turns. Where two values are equal,
// 0 / 0 stays NaN: its limit is not 0 in a second derivative.
static ct_tensor *turning(ct_tensor *basis, ct_tensor *grad, ct_tensor *values) {
  ct_tensor *inner = MM(T(basis), grad), *gaps = ag_sub(as_row(values), T(as_row(values)));
  return ag_binary(CT_OP_div, ag_sub(inner, T(inner)), ag_add(gaps, identity_for(gaps)));
}

// The gradient for U, in U S V'. That for V is its mirror image.
static ct_tensor *left_vectors_rule(ct_tensor *u, ct_tensor *s, ct_tensor *vh, ct_tensor *grad) {
  if (!u)
    return NULL;
  ct_tensor *total = MM(u, ag_mul(turning(u, grad, ag_unary(CT_OP_square, s)), as_row(s)));
  if (ct_rows_of(u) > ct_columns_of(u))
    total = ag_add(total, ag_div(ag_sub(grad, MM(u, MM(T(u), grad))), as_row(s)));
  return MM(total, vh);
}

static ct_tensor *svd_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *usv[3];
  if (!recall(node, ag_svd, 3, usv))
    return NULL;
  int down = node->edges[i]->shape.ndim - 2, across = down + 1;
  int64_t k = usv[1]->shape.size[down];
  ct_tensor *u = ag_narrow(usv[0], across, 0, k), *s = usv[1], *vh = ag_narrow(usv[2], down, 0, k);
  switch (options_of(node).result) {
  case 0: return left_vectors_rule(u, s, vh, defined_part(node, grad, across, k));
  case 1: return MM(ag_mul(u, as_row(grad)), vh);
  default: return T(left_vectors_rule(T(vh), s, T(u), T(defined_part(node, grad, down, k))));
  }
}

bool ag_svd(ct_tensor *a, bool full, ct_tensor *results[3]) {
  return ct_svd(a, full, results) &&
         record_all(results, 3, "svd", svd_rule, a, (options){.flag = full});
}

static ct_tensor *eigh_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)i;
  ct_tensor *pair[2];
  if (!recall(node, ag_eigh, 2, pair))
    return NULL;
  ct_tensor *v = pair[1];
  if (options_of(node).result == 0)
    return MM(ag_mul(v, as_row(grad)), T(v));
  return MM(MM(v, ag_times(turning(v, grad, pair[0]), 0.5)), T(v));
}

bool ag_eigh(ct_tensor *a, bool upper, ct_tensor *results[2]) {
  return ct_eigh(a, upper, results) &&
         record_all(results, 2, "eigh", eigh_rule, a, (options){.flag = upper});
}

// At constant rank, with P the result: -P'GP' + (I - AP) G'PP' + P'PG' (I - PA).
static ct_tensor *pinv_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *a = ag_input(node, i), *p = ag_output(node);
  if (!a)
    return NULL;
  // The formula holds for the transposes too, and a tall A keeps every product small.
  bool is_wide = ct_rows_of(a) < ct_columns_of(a);
  if (is_wide) {
    a = T(a);
    p = T(p);
    grad = T(grad);
  }
  ct_tensor *left = MM(T(grad), MM(p, T(p))), *right = MM(T(p), MM(p, T(grad)));
  ct_tensor *total = ag_add(ag_sub(left, MM(a, MM(p, left))), ag_sub(right, MM(right, MM(p, a))));
  total = ag_sub(total, MM(T(p), MM(grad, T(p))));
  return is_wide ? T(total) : total;
}

bool ag_pinv(ct_tensor *a, double absolute, double relative, ct_tensor *results[3]) {
  return ct_pinv(a, absolute, relative, results) &&
         record(results[0], "pinv", pinv_rule, a, NULL, (options){0}) &&
         ag_record_no_rule(results[1], "`singular_values` of `tch_lstsq()`", &a, 1);
}
