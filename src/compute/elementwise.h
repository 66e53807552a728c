// Elementwise operations, with broadcasting and promotion. Results may be pending.
#ifndef CT_ELEMENTWISE_H
#define CT_ELEMENTWISE_H

#include "core/op.h"
#include "core/tensor.h"

// `operands` has as many entries as the operation's arity.
ct_tensor *ct_apply(ct_op op, ct_tensor *const *operands);
// The result, checked to be fit for writing to the first operand.
ct_tensor *ct_in_place_result(ct_op op, ct_tensor *const *operands);

static inline ct_tensor *ct_unary(ct_op op, ct_tensor *x) {
  return ct_apply(op, (ct_tensor *[CT_MAX_ARITY]){x});
}

static inline ct_tensor *ct_binary(ct_op op, ct_tensor *a, ct_tensor *b) {
  return ct_apply(op, (ct_tensor *[CT_MAX_ARITY]){a, b});
}

static inline ct_tensor *ct_where(ct_tensor *condition, ct_tensor *yes, ct_tensor *no) {
  return ct_apply(CT_OP_where, (ct_tensor *[CT_MAX_ARITY]){condition, yes, no});
}

#endif
