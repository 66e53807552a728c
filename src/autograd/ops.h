// The operations of src/ops, recorded. Each ag_f() does what ct_f() does, and its file has its
// rule.
#ifndef AG_OPS_H
#define AG_OPS_H

#include "autograd/graph.h"
#include "core/device.h"
#include "ops/index.h"
#include "sparse/sparse.h"

// elementwise.c

ct_tensor *ag_apply(ct_op op, ct_tensor *const *operands);
bool ag_apply_in_place(ct_op op, ct_tensor *const *operands);

static inline ct_tensor *ag_unary(ct_op op, ct_tensor *x) {
  return ag_apply(op, (ct_tensor *[CT_MAX_ARITY]){x});
}

static inline ct_tensor *ag_binary(ct_op op, ct_tensor *a, ct_tensor *b) {
  return ag_apply(op, (ct_tensor *[CT_MAX_ARITY]){a, b});
}

static inline ct_tensor *ag_where(ct_tensor *condition, ct_tensor *yes, ct_tensor *no) {
  return ag_apply(CT_OP_where, (ct_tensor *[CT_MAX_ARITY]){condition, yes, no});
}

static inline ct_tensor *ag_add(ct_tensor *a, ct_tensor *b) {
  return ag_binary(CT_OP_add, a, b);
}

static inline ct_tensor *ag_sub(ct_tensor *a, ct_tensor *b) {
  return ag_binary(CT_OP_sub, a, b);
}

// The product and the quotient of the chain rule. A factor of zero gives zero even beside NaN or
// infinity, so that a value which is not used cannot spoil a gradient.
static inline ct_tensor *ag_mul(ct_tensor *a, ct_tensor *b) {
  return ag_binary(CT_OP_chain_mul, a, b);
}

static inline ct_tensor *ag_div(ct_tensor *a, ct_tensor *b) {
  return ag_binary(CT_OP_chain_div, a, b);
}

static inline ct_tensor *ag_times(ct_tensor *x, double factor) {
  return ag_binary(CT_OP_mul, x, ct_scalar(factor));
}

// `x` where the mask is true, else 0.
static inline ct_tensor *ag_only(ct_tensor *mask, ct_tensor *x) {
  return ag_where(mask, x, ct_scalar_bool(false));
}

// a / b, but 0 where b is, in every derivative too.
ct_tensor *ag_div_or_zero(ct_tensor *a, ct_tensor *b);

// layout.c

// Gives `copy`, which has the values of `x` in any dtype, their history.
ct_tensor *ag_record_copy(ct_tensor *copy, ct_tensor *x);
ct_tensor *ag_cast(ct_tensor *x, ct_dtype dtype);
ct_tensor *ag_to_device(ct_tensor *x, const ct_device *device);
ct_tensor *ag_clone(ct_tensor *x);
ct_tensor *ag_independent(ct_tensor *x);

// Gives `out`, which has the elements under a window over `x`, their history.
ct_tensor *ag_record_window(ct_tensor *out, ct_tensor *x, const ct_window *window);
ct_tensor *ag_strided(ct_tensor *x, const ct_window *window);
ct_tensor *ag_view_of(ct_tensor *x, const ct_window *window);
// A view of all elements, with no history.
ct_tensor *ag_detach(ct_tensor *x);
// A view over the base of `x`.
ct_tensor *ag_as_strided(ct_tensor *x, const ct_window *window);

ct_tensor *ag_reshape(ct_tensor *x, const ct_shape *shape);
ct_tensor *ag_permute(ct_tensor *x, ct_order order);
ct_tensor *ag_swap_last(ct_tensor *x);
ct_tensor *ag_unsqueeze(ct_tensor *x, int dim);
ct_tensor *ag_expand(ct_tensor *x, const ct_shape *shape);
ct_tensor *ag_narrow(ct_tensor *x, int dim, int64_t start, int64_t length);
// With the elements in R's column-major order.
ct_tensor *ag_reshape_columns(ct_tensor *x, const ct_shape *shape);
// A vector of the elements in that order, repeated as far as `length`. `x` is not empty.
ct_tensor *ag_recycle(ct_tensor *x, int64_t length);
ct_tensor *ag_cat(ct_tensor *const *parts, int64_t count, int dim);
// Zeros of that shape and dtype, which take no memory and go with any device.
ct_tensor *ag_zeros(const ct_shape *shape, ct_dtype dtype);

// write.c

bool ag_assign(ct_tensor *target, ct_tensor *value, bool temporary);
// For rules: `x` with `value` written or added under a window that does not overlap itself. It
// writes to `x` itself if nothing but the scope holds it.
ct_tensor *ag_pasted(ct_tensor *x, const ct_window *window, ct_tensor *value, bool accumulate);
// Gives `out`, which is `x` with `values` at the selection, their history.
ct_tensor *ag_record_put(ct_tensor *out, ct_tensor *x, const ct_selection *selection,
                         ct_tensor *values, bool accumulate);
bool ag_put(ct_tensor *x, const ct_selection *selection, ct_tensor *values, bool accumulate);
ct_tensor *ag_take(ct_tensor *x, const ct_selection *selection);

// reduce.c

ct_tensor *ag_sum(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype);
ct_tensor *ag_mean(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype);
ct_tensor *ag_prod(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype);
ct_tensor *ag_extreme(ct_reduce_kind kind, ct_tensor *x, ct_dims dims, bool keepdim);
ct_tensor *ag_find_extreme(ct_reduce_kind kind, ct_tensor *x, int dim, bool keepdim,
                           ct_tensor **positions);
ct_tensor *ag_variance(ct_tensor *x, ct_dims dims, bool keepdim, double correction, bool root);
ct_tensor *ag_norm(ct_tensor *x, double p, ct_dims dims, bool keepdim);
ct_tensor *ag_logsumexp(ct_tensor *x, ct_dims dims, bool keepdim);
ct_tensor *ag_softmax(ct_tensor *x, int dim, bool take_log);

// scan.c

ct_tensor *ag_scan(ct_reduce_kind kind, ct_tensor *x, int dim);
// Whether some have overflowed or underflowed, so that a factor cannot be divided out again.
bool ag_has_lost_factors(ct_tensor *products, bool *has_lost);
// For each element, the product of the others along `dim`, without dividing.
ct_tensor *ag_product_of_others(ct_tensor *x, int dim);

// matmul.c

ct_tensor *ag_matmul(ct_tensor *a, ct_tensor *b);
// R's `%*%`: a vector is a row or a column, whichever fits, and the result is a matrix.
ct_tensor *ag_matrix_product(ct_tensor *a, ct_tensor *b);
ct_tensor *ag_distances(ct_tensor *a, ct_tensor *b);

// sparse.c

ct_tensor *ag_sparse_product(ct_pattern pattern, ct_tensor *values, bool transposed,
                             ct_tensor *dense);
// One value for each of the coalesced keys, from one for each of the given keys.
ct_tensor *ag_coalesced_values(const ct_coalesced *c, ct_tensor *values);

// linalg.c

ct_tensor *ag_solve(ct_tensor *a, ct_tensor *b, double tolerance);
ct_tensor *ag_solve_triangular(ct_tensor *a, ct_tensor *b, bool upper, bool unit);
ct_tensor *ag_cholesky(ct_tensor *a, bool upper);
bool ag_determinant(ct_tensor *a, ct_tensor *results[3]);
bool ag_qr(ct_tensor *a, bool complete, ct_tensor *results[2]);
bool ag_svd(ct_tensor *a, bool full, ct_tensor *results[3]);
bool ag_eigh(ct_tensor *a, bool upper, ct_tensor *results[2]);
bool ag_pinv(ct_tensor *a, double absolute, double relative, ct_tensor *results[3]);

#endif
