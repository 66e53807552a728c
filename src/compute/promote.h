// The dtypes of an elementwise operation.
#ifndef CT_PROMOTE_H
#define CT_PROMOTE_H

#include "core/expr.h"

// PyTorch's promotion. Operands rank as tensors with dimensions, 0-d tensors and scalars, and a
// lower rank counts only if it is of a higher kind (logical, integer, float).
ct_dtype ct_result_type(ct_tensor *const *operands, int count);

// Fills in the dtypes of a call that has its op and operands.
bool ct_choose_dtypes(ct_call *call);

// Whether `x` is a double scalar that holds a whole number.
bool ct_is_whole_scalar(const ct_tensor *x);

#endif
