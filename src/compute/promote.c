#include "compute/promote.h"

#include <inttypes.h>

static int64_t int_of(const ct_tensor *scalar) {
  return ct_load_int(ct_data(scalar), scalar->dtype);
}

bool ct_is_whole_scalar(const ct_tensor *x) {
  return x->is_scalar && x->dtype == CT_FLOAT64 && ct_is_whole(*(const double *)ct_data(x));
}

// What a scalar would be as a tensor.
static ct_dtype own_dtype(const ct_tensor *x) {
  if (!x->is_scalar || x->dtype == CT_BOOL)
    return x->dtype;
  if (x->dtype == CT_FLOAT64)
    return ct_default_float();
  return ct_int_fits(int_of(x), CT_INT32) ? CT_INT32 : CT_INT64;
}

ct_dtype ct_result_type(ct_tensor *const *operands, int count) {
  ct_dtype ranks[3] = {CT_BOOL, CT_BOOL, CT_BOOL};
  for (int i = 0; i < count; i++) {
    int rank = operands[i]->is_scalar ? 2 : operands[i]->shape.ndim == 0;
    ranks[rank] = ct_promote(ranks[rank], own_dtype(operands[i]));
  }
  ct_dtype dtype = ranks[0];
  for (int rank = 1; rank < 3; rank++) {
    if (ct_dtypes[ranks[rank]].kind > ct_dtypes[dtype].kind)
      dtype = ranks[rank];
  }
  return dtype;
}

// Whether the only floats are whole scalars, beside a tensor. R's `2` is a double.
static bool is_integer_arithmetic(ct_tensor *const *operands, int count) {
  bool has_tensor = false;
  for (int i = 0; i < count; i++) {
    if (ct_is_float(operands[i]->dtype) && !ct_is_whole_scalar(operands[i]))
      return false;
    has_tensor |= !operands[i]->is_scalar;
  }
  return has_tensor;
}

// Integer loops must hold every operand, even one that does not widen the result.
static ct_dtype integer_compute(ct_dtype dtype, ct_tensor *const *operands, int count) {
  for (int i = 0; i < count; i++) {
    const ct_tensor *x = operands[i];
    if (!x->is_scalar)
      dtype = ct_promote(dtype, x->dtype);
    else if (!ct_int_fits(int_of(x), ct_dtypes[dtype].compute))
      dtype = ct_int_fits(int_of(x), CT_INT32) ? CT_INT32 : CT_INT64;
  }
  return ct_dtypes[dtype].compute;
}

// Integers are compared in a float type only if it holds them; int64 is left to the caller.
static ct_dtype comparison_dtype(ct_dtype dtype, ct_tensor *const *operands) {
  if (!ct_is_float(dtype))
    return dtype;
  if (is_integer_arithmetic(operands, 2))
    return CT_BOOL;
  for (int i = 0; i < 2; i++) {
    if (!operands[i]->is_scalar && !ct_is_float(operands[i]->dtype))
      return CT_FLOAT64;
  }
  return dtype;
}

static bool scalars_fit(ct_dtype dtype, ct_tensor *const *operands, int count) {
  for (int i = 0; i < count && !ct_is_float(dtype); i++) {
    if (operands[i]->is_scalar && !ct_int_fits(int_of(operands[i]), dtype))
      return CT_FAIL(CT_ERROR_VALUE,
                     "%" PRId64 " does not fit in %s. Convert the tensor first, as with `$long()`.",
                     int_of(operands[i]), ct_dtype_name(dtype));
  }
  return true;
}

static bool apply_rule(ct_op op, ct_tensor *const *operands, int count, ct_dtype *dtype) {
  ct_rule rule = ct_ops[op].rule;
  bool shifts = op == CT_OP_bitwise_left_shift || op == CT_OP_bitwise_right_shift;
  if ((rule == CT_RULE_EXACT || rule == CT_RULE_BITS) && ct_is_float(*dtype) &&
      is_integer_arithmetic(operands, count))
    *dtype = CT_INT64;
  if (*dtype == CT_BOOL && (rule == CT_RULE_NUMBER || rule == CT_RULE_EXACT || shifts))
    *dtype = CT_INT32;
  switch (rule) {
  case CT_RULE_FLOAT: *dtype = ct_float_of(*dtype); break;
  case CT_RULE_SELECT:
  case CT_RULE_WHERE: return scalars_fit(*dtype, operands, count);
  case CT_RULE_BITS:
    if (ct_is_float(*dtype))
      return CT_FAIL(CT_ERROR_DTYPE,
                     "Bitwise operations need integer or logical values, not %s. Convert with "
                     "`$int()` or `$long()`.",
                     ct_dtype_name(*dtype));
    break;
  case CT_RULE_COMPARE: *dtype = comparison_dtype(*dtype, operands); break;
  case CT_RULE_TEST:
    if (!ct_is_float(*dtype) || is_integer_arithmetic(operands, ct_min(count, 2)))
      *dtype = CT_FLOAT64;
    break;
  default: break;
  }
  return true;
}

bool ct_choose_dtypes(ct_call *call) {
  int first = ct_op_takes_condition(call->op), count = call->arity - first;
  ct_tensor *const *operands = call->operands + first;
  if (first && call->operands[0]->dtype != CT_BOOL)
    return CT_FAIL(CT_ERROR_DTYPE,
                   "`condition` must be logical, not %s. Use a comparison or `$to(\"bool\")`.",
                   ct_dtype_name(call->operands[0]->dtype));
  ct_dtype dtype = ct_result_type(operands, count);
  if (!apply_rule(call->op, operands, count, &dtype))
    return false;
  call->result = ct_op_is_predicate(call->op) ? CT_BOOL : dtype;
  if (ct_ops[call->op].rule == CT_RULE_LOGIC)
    call->compute = dtype = CT_BOOL;
  else if (ct_is_float(dtype))
    call->compute = ct_dtypes[dtype].compute;
  else
    call->compute = integer_compute(dtype, operands, count);
  call->through[0] = CT_BOOL;
  for (int i = 0; i < count; i++) {
    bool is_half = ct_is_half(dtype) && operands[i]->shape.ndim > 0;
    call->through[first + i] = is_half ? dtype : call->compute;
  }
  return true;
}
