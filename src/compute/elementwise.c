#include "compute/elementwise.h"

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/promote.h"
#include "compute/transfer.h"

// The operand that is largest decides the result's memory order.
static const ct_tensor *leading_operand(const ct_call *call) {
  const ct_tensor *leader = call->operands[0];
  for (int i = 1; i < call->arity; i++) {
    if (leader->is_scalar || ct_numel(call->operands[i]) > ct_numel(leader))
      leader = call->operands[i];
  }
  return leader;
}

static ct_order order_following(const ct_tensor *leader, const ct_shape *shape) {
  if (leader->shape.ndim < 2)
    return ct_row_major();
  int64_t strides[CT_MAX_DIMS];
  ct_broadcast_strides(&leader->shape, leader->strides, shape, strides);
  return ct_order_of(shape, strides);
}

// Refuses the operands that have no integer result: a divisor of 0, and a negative exponent.
static bool check_integer_operands(const ct_call *call) {
  ct_tensor *b = call->operands[1];
  switch (call->op) {
  case CT_OP_trunc_divide:
  case CT_OP_floor_divide:
  case CT_OP_r_floor_divide:
  case CT_OP_remainder:
  case CT_OP_fmod:
    return ct_refuse(b, ct_unary(CT_OP_logical_not, b), CT_ERROR_VALUE, "The divisor",
                     "and integer division by zero has no result. Convert with `$double()`.");
  case CT_OP_pow:
  case CT_OP_r_pow:
    return ct_refuse(b, ct_binary(CT_OP_lt, b, ct_scalar_int(0)), CT_ERROR_VALUE, "The exponent",
                     "and a negative power is no integer. Convert with `$double()`.");
  default: return true;
  }
}

// Common powers have loops of their own, many times faster than pow().
static void simplify_power(ct_call *call) {
  const ct_tensor *b = call->operands[1];
  double exponent = ct_load_double(ct_data(b), b->dtype);
  ct_op op = exponent == 2 ? CT_OP_square : exponent == 3 ? CT_OP_cube : call->op;
  if (ct_is_float(call->compute) && exponent == 0.5)
    op = CT_OP_sqrt;
  if (call->op == CT_OP_pow && (exponent == -1 || exponent == -0.5))
    op = exponent == -1 ? CT_OP_reciprocal : CT_OP_rsqrt;
  call->op = op;
  call->arity = ct_ops[op].arity;
}

// Rounding an int64 to float64 keeps its order against any float that it does not then equal.
// Such a tie is decided by what the rounding lost. `at` is the place of the int64 operand.
static ct_tensor *compare_int64(const ct_call *call, int at) {
  ct_tensor *whole = call->operands[at], *rounded = ct_cast(whole, CT_FLOAT64);
  ct_tensor *gap = ct_binary(CT_OP_sub, rounded, ct_cast(call->operands[1 - at], CT_FLOAT64));
  ct_tensor *lost = ct_cast(ct_binary(CT_OP_sub, whole, ct_cast(rounded, CT_INT64)), CT_FLOAT64);
  ct_tensor *sides[CT_MAX_ARITY] = {NULL};
  sides[at] = ct_where(ct_unary(CT_OP_logical_not, gap), lost, gap);
  sides[1 - at] = ct_scalar(0);
  return ct_apply(call->op, sides);
}

// The place of an int64 tensor that is compared with a float which could tie with it, or -1.
static int inexact_operand(const ct_call *call) {
  for (int i = 0; i < 2 && ct_ops[call->op].rule == CT_RULE_COMPARE; i++) {
    const ct_tensor *x = call->operands[i], *other = call->operands[1 - i];
    if (x->dtype == CT_INT64 && !x->is_scalar && ct_is_float(call->compute) &&
        (!other->is_scalar || ct_load_double(ct_data(other), other->dtype) == 0x1p63))
      return i;
  }
  return -1;
}

static bool prepare(ct_call *call, ct_op op, ct_tensor *const *operands, ct_shape *shape) {
  if (op == CT_OP_bitwise_not && operands[0] && operands[0]->dtype == CT_BOOL)
    op = CT_OP_logical_not;
  *call = (ct_call){.kind = CT_STEP_APPLY, .op = op, .arity = ct_ops[op].arity};
  for (int i = 0; i == 0 || i < call->arity; i++) {
    call->operands[i] = operands[i];
    if (!operands[i])
      return false;
  }
  *shape = operands[0]->shape;
  for (int i = 1; i < call->arity; i++) {
    if (!ct_shape_broadcast(shape, &operands[i]->shape))
      return false;
  }
  if (!ct_choose_dtypes(call))
    return false;
  if (!ct_is_float(call->compute) && ct_shape_numel(shape) > 0 && !check_integer_operands(call))
    return false;
  if ((op == CT_OP_pow || op == CT_OP_r_pow) && call->operands[1]->is_scalar)
    simplify_power(call);
  return true;
}

static ct_tensor *defer(const ct_call *call, const ct_shape *shape) {
  const int inexact = inexact_operand(call);
  if (inexact >= 0)
    return compare_int64(call, inexact);
  const ct_device *device = ct_common_device(call->operands, call->arity);
  return device ? ct_defer(call, device, shape, order_following(leading_operand(call), shape))
                : NULL;
}

static bool has_complex(ct_op op, ct_tensor *const *operands) {
  bool found = false;
  for (int i = 0; i < ct_ops[op].arity; i++) {
    if (!operands[i])
      return false;
    found |= ct_is_complex(operands[i]->dtype);
  }
  return found;
}

ct_tensor *ct_apply(ct_op op, ct_tensor *const *operands) {
  if (has_complex(op, operands))
    return ct_complex_apply(op, operands);
  ct_call call;
  ct_shape shape;
  return prepare(&call, op, operands, &shape) ? defer(&call, &shape) : NULL;
}

static bool fits_in_place(const ct_tensor *target, const ct_shape *shape, ct_dtype dtype) {
  if (!ct_shape_equal(shape, &target->shape))
    return CT_FAIL(CT_ERROR_SHAPE,
                   "The result has shape %s and cannot be written in place to shape %s. Use the "
                   "form without `_`.",
                   ct_shape_text(shape).text, ct_shape_text(&target->shape).text);
  if (ct_dtypes[dtype].kind > ct_dtypes[target->dtype].kind)
    return CT_FAIL(CT_ERROR_DTYPE,
                   "The result is %s and cannot be written in place to a tensor of %s. Use the "
                   "form without `_`, or convert first.",
                   ct_dtype_name(dtype), ct_dtype_name(target->dtype));
  return true;
}

ct_tensor *ct_in_place_result(ct_op op, ct_tensor *const *operands) {
  ct_tensor *target = operands[0], *adjusted[CT_MAX_ARITY] = {target};
  if (!target)
    return NULL;
  if (has_complex(op, operands)) {
    ct_tensor *result = ct_complex_apply(op, operands);
    return result && fits_in_place(target, &result->shape, result->dtype) ? result : NULL;
  }
  for (int i = 1; i < ct_ops[op].arity; i++) {
    ct_tensor *x = operands[i];
    bool as_integer = x && !ct_is_float(target->dtype) && ct_is_whole_scalar(x);
    adjusted[i] = as_integer ? ct_scalar_int(ct_load_int(ct_data(x), x->dtype)) : x;
  }
  ct_call call;
  ct_shape shape;
  return prepare(&call, op, adjusted, &shape) && fits_in_place(target, &shape, call.result)
             ? defer(&call, &shape)
             : NULL;
}
