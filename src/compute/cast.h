// Conversion between dtypes, and the checks that keep it from changing a value in silence.
#ifndef CT_CAST_H
#define CT_CAST_H

#include "core/tensor.h"

// `x` itself if it has that dtype. Floats are cut towards zero and integers wrap.
ct_tensor *ct_cast(ct_tensor *x, ct_dtype dtype);
// The same, but a number that an integer dtype cannot hold is an error. `name` names `x` in it.
ct_tensor *ct_cast_checked(ct_tensor *x, ct_dtype dtype, const char *name);
// Turns a scalar into a tensor of its own dtype. Without that, an operation on scalars alone would
// compute in a default dtype.
ct_tensor *ct_typed(ct_tensor *x);

// Fails if `dtype` is no float and a value is outside its range or not finite.
bool ct_check_range(ct_tensor *x, ct_dtype dtype, const char *name);
// For a conversion to an inexact `dtype` that the user has not asked for. Fails if that would make
// a finite value infinite, or if float32 would round an integer.
bool ct_check_narrowing(ct_tensor *x, ct_dtype dtype, const char *name);
// Fails with "<name> has <value> at <position>, <problem>" for the first element of `x`, in R's
// order, where the logical `bad` is true.
bool ct_refuse(ct_tensor *x, ct_tensor *bad, ct_status status, const char *name,
               const char *problem);

// Where the int64 `x` is past 2^53, beyond which doubles skip integers.
ct_tensor *ct_is_past_doubles(ct_tensor *x);
// Fails if an int64 `x` has values past 2^53. It is for functions that compare values as doubles.
bool ct_check_as_doubles(ct_tensor *x, const char *name);

// The value of a tensor with one element.
bool ct_item(ct_tensor *x, ct_dtype dtype, void *value);

#endif
