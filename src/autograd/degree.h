// Whether a Hessian is the same at all values of its variables, as in a linear mixed model.
#ifndef AG_DEGREE_H
#define AG_DEGREE_H

#include "autograd/graph.h"

// Sets `is_quadratic` only if `output` is provably a polynomial in the `inputs` of degree 2 at
// most, apart from terms without a gradient by them. It needs the trace in which `output` was
// computed.
bool ag_is_quadratic(ct_tensor *output, ct_tensor *const *inputs, int count, bool *is_quadratic);

#endif
