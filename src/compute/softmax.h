// Normalised exponentials. Integers give the default float.
#ifndef CT_SOFTMAX_H
#define CT_SOFTMAX_H

#include "core/tensor.h"

ct_tensor *ct_logsumexp(ct_tensor *x, ct_dims dims, bool keepdim);
ct_tensor *ct_softmax(ct_tensor *x, int dim, bool take_log);

#endif
