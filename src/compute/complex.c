#include "compute/complex.h"

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/promote.h"
#include "compute/transfer.h"

bool ct_refuse_complex(void) {
  return CT_FAIL(CT_ERROR_DTYPE,
                 "This operation has no complex form. Use `Re()`, `Im()` or `Mod()` first.");
}

// Makes `x` its own real part.
static void count_in_reals(ct_tensor *x) {
  x->dtype = ct_real_of(x->dtype);
  x->offset *= 2;
  for (int d = 0; d < x->shape.ndim; d++)
    x->strides[d] *= 2;
}

static bool add_pair_dim(ct_tensor *x) {
  if (x->shape.ndim == CT_MAX_DIMS)
    return CT_FAIL(CT_ERROR_SHAPE, "A complex tensor has at most %d dimensions.", CT_MAX_DIMS - 1);
  count_in_reals(x);
  x->strides[x->shape.ndim] = 1;
  x->shape.size[x->shape.ndim++] = 2;
  return true;
}

bool ct_as_pairs(const ct_tensor *z, ct_tensor *pairs) {
  *pairs = *z;
  return add_pair_dim(pairs);
}

ct_tensor *ct_pairs(const ct_tensor *z) {
  ct_tensor *pairs = ct_snapshot(z);
  return pairs && add_pair_dim(pairs) ? pairs : NULL;
}

static ct_tensor *part_of(const ct_tensor *z, int k) {
  ct_tensor *part = ct_snapshot(z);
  if (part) {
    count_in_reals(part);
    part->offset += k;
  }
  return part;
}

ct_tensor *ct_re(ct_tensor *z) {
  return z && ct_is_complex(z->dtype) ? part_of(z, 0) : z;
}

ct_tensor *ct_im(ct_tensor *z) {
  return z && !ct_is_complex(z->dtype) ? ct_scalar_bool(false) : part_of(z, 1);
}

ct_tensor *ct_conj(ct_tensor *z) {
  if (!z || !ct_is_complex(z->dtype))
    return z;
  return ct_complex(ct_re(z), ct_unary(CT_OP_neg, ct_im(z)), z->dtype);
}

static ct_tensor *new_result(int arity, ct_tensor *const *x, ct_dtype dtype) {
  const ct_device *device = ct_common_device(x, arity);
  ct_shape shape = x[0]->shape;
  if (!device || !ct_shape_broadcast(&shape, &x[arity - 1]->shape))
    return NULL;
  const ct_tensor *leader = ct_shape_equal(&shape, &x[0]->shape) ? x[0] : x[arity - 1];
  return ct_empty(device, dtype, &shape,
                  leader->shape.ndim == shape.ndim ? ct_order_like(leader) : ct_row_major());
}

ct_tensor *ct_complex(ct_tensor *re, ct_tensor *im, ct_dtype dtype) {
  ct_tensor *parts[] = {re, im};
  if (!re || !im)
    return NULL;
  ct_tensor *z =
      new_result(2, parts, dtype == CT_AUTO ? ct_complex_of(ct_result_type(parts, 2)) : dtype);
  return ct_store(part_of(z, 0), re) && ct_store(part_of(z, 1), im) ? z : NULL;
}

// Elementwise operations. The operands have the precision of the result, whose dtype is `dtype`.

#define RE(i) ct_re(x[i])
#define IM(i) ct_im(x[i])
#define IS_REAL(i) (!ct_is_complex(x[i]->dtype))
#define F(name, a) ct_unary(CT_OP_##name, a)
#define G(name, a, b) ct_binary(CT_OP_##name, a, b)

// Computes a complex function with the kernel for complex functions.
static ct_tensor *function_of(ct_op op, ct_tensor *const *x, ct_dtype dtype) {
  ct_tensor *out = new_result(ct_ops[op].arity, x, dtype);
  ct_tensor *all[CT_MOST_LAYER_TENSORS] = {ct_pairs(out)};
  for (int i = 0; all[0] && i < ct_ops[op].arity; i++) {
    ct_tensor *whole = ct_expand(ct_to_device(x[i], ct_device_of(out)), &out->shape);
    if (!(all[i + 1] = ct_pairs(ct_dense(whole, dtype, ct_order_like(out)))))
      return NULL;
  }
  ct_layer layer = {CT_COMPLEX_FUNCTION, .flag = op};
  return all[0] && (ct_numel(out) == 0 || ct_run_layer(&layer, all)) ? out : NULL;
}

// Applies an operation to the real parts and to the imaginary parts separately. A real operand is
// applied to both parts, except in a sum or a difference, where its imaginary part is 0.
static ct_tensor *by_parts(ct_op op, ct_tensor *const *x, ct_dtype dtype) {
  const int arity = ct_ops[op].arity;
  const bool adds = op == CT_OP_add || op == CT_OP_sub;
  ct_tensor *re[CT_MAX_ARITY] = {NULL}, *im[CT_MAX_ARITY] = {NULL}, *pairs[CT_MAX_ARITY] = {NULL};
  bool is_one_pass = true;
  for (int i = 0; i < arity; i++) {
    is_one_pass &= IS_REAL(i) ? x[i]->is_scalar && !adds
                              : ct_shape_equal(&x[i]->shape, &x[IS_REAL(0)]->shape) &&
                                    ct_device_of(x[i]) == ct_device_of(x[IS_REAL(0)]);
  }
  for (int i = 0; i < arity; i++) {
    if (is_one_pass) {
      pairs[i] = IS_REAL(i) ? x[i] : ct_pairs(x[i]);
    } else {
      re[i] = RE(i);
      im[i] = IS_REAL(i) && !adds ? x[i] : IM(i);
    }
  }
  if (!is_one_pass)
    return ct_complex(ct_apply(op, re), ct_apply(op, im), dtype);
  ct_tensor *out = new_result(arity, x, dtype);
  return ct_store(ct_pairs(out), ct_apply(op, pairs)) ? out : NULL;
}

static ct_tensor *are_close(ct_tensor *const *x) {
  ct_tensor *gap = F(abs, G(sub, x[0], x[1])), *limit = G(add, x[3], G(mul, x[2], F(abs, x[1])));
  return G(logical_or, G(eq, x[0], x[1]), G(logical_and, F(isfinite, gap), G(le, gap, limit)));
}

static ct_tensor *evaluate(ct_op op, ct_tensor *const *x, ct_dtype dtype) {
  // clang-format off
  switch (op) {
  case CT_OP_add: case CT_OP_sub: case CT_OP_neg: case CT_OP_round: case CT_OP_r_round:
    return by_parts(op, x, dtype);
  case CT_OP_mul: case CT_OP_chain_mul:
    return (IS_REAL(0) || IS_REAL(1) ? by_parts : function_of)(op, x, dtype);
  case CT_OP_div: case CT_OP_chain_div: return (IS_REAL(1) ? by_parts : function_of)(op, x, dtype);
  case CT_OP_add_scaled: return G(add, x[0], G(mul, x[1], x[2]));
  case CT_OP_sub_scaled: return G(sub, x[0], G(mul, x[1], x[2]));
  case CT_OP_addcmul: return G(add, x[0], G(mul, G(mul, x[3], x[1]), x[2]));
  case CT_OP_addcdiv: return G(add, x[0], G(div, G(mul, x[3], x[1]), x[2]));
  case CT_OP_lerp: return G(add, x[0], G(mul, x[2], G(sub, x[1], x[0])));
  case CT_OP_square: return G(mul, x[0], x[0]);
  case CT_OP_reciprocal: return G(div, ct_scalar(1), x[0]);
  case CT_OP_rsqrt: return F(reciprocal, F(sqrt, x[0]));
  case CT_OP_sigmoid: return F(reciprocal, G(add, ct_scalar(1), F(exp, F(neg, x[0]))));
  case CT_OP_sigmoid_slope: return G(mul, F(sigmoid, x[0]), F(sigmoid, F(neg, x[0])));
  case CT_OP_tanh_slope: return F(square, F(reciprocal, F(cosh, x[0])));
  case CT_OP_abs: return G(hypot, RE(0), IM(0));
  case CT_OP_where:
    return ct_complex(ct_where(x[0], RE(1), RE(2)), ct_where(x[0], IM(1), IM(2)), dtype);

  case CT_OP_eq: return G(logical_and, G(eq, RE(0), RE(1)), G(eq, IM(0), IM(1)));
  case CT_OP_ne: return F(logical_not, G(eq, x[0], x[1]));
  case CT_OP_isfinite: return G(logical_and, F(isfinite, RE(0)), F(isfinite, IM(0)));
  case CT_OP_isnan: case CT_OP_isinf: case CT_OP_r_isnan: case CT_OP_r_isna:
    return G(logical_or, ct_unary(op, RE(0)), ct_unary(op, IM(0)));
  case CT_OP_isclose: return are_close(x);
  case CT_OP_logical_not: return F(logical_not, ct_cast(x[0], CT_BOOL));
  case CT_OP_logical_and: case CT_OP_logical_or: case CT_OP_logical_xor:
    return ct_binary(op, ct_cast(x[0], CT_BOOL), ct_cast(x[1], CT_BOOL));

  case CT_OP_pow: case CT_OP_r_pow: case CT_OP_sqrt: case CT_OP_exp: case CT_OP_expm1:
  case CT_OP_log: case CT_OP_log1p: case CT_OP_log2: case CT_OP_log10: case CT_OP_exp2:
  case CT_OP_sin: case CT_OP_cos: case CT_OP_tan: case CT_OP_asin: case CT_OP_acos:
  case CT_OP_atan: case CT_OP_sinh: case CT_OP_cosh: case CT_OP_tanh: case CT_OP_asinh:
  case CT_OP_acosh: case CT_OP_atanh: return function_of(op, x, dtype);
  default: ct_refuse_complex(); return NULL;
  }
  // clang-format on
}

ct_tensor *ct_complex_apply(ct_op op, ct_tensor *const *operands) {
  int first = ct_op_takes_condition(op), arity = ct_ops[op].arity;
  ct_tensor *x[CT_MAX_ARITY] = {operands[0]};
  if (first && ct_is_complex(operands[0]->dtype) && !ct_refuse_complex())
    return NULL;
  for (int i = first; i < arity; i++) {
    if (!(x[i] = ct_re(operands[i])))
      return NULL;
  }
  ct_dtype dtype = ct_complex_of(ct_result_type(x + first, arity - first));
  for (int i = first; i < arity; i++) {
    // An operation of three or more operands is computed in steps. Two scalars could meet in one
    // step, which would then compute in the default dtype, so they become typed tensors first.
    ct_tensor *given = arity > 2 && !ct_op_is_predicate(op) ? ct_typed(operands[i]) : operands[i];
    if (!given)
      return NULL;
    bool stays = given->is_scalar || (ct_op_is_predicate(op) && !ct_is_inexact(given->dtype));
    x[i] = stays ? given : ct_cast(given, ct_is_complex(given->dtype) ? dtype : ct_real_of(dtype));
    if (!x[i])
      return NULL;
  }
  return evaluate(op, x, dtype);
}
