// Complex tensors. No kernel sees a complex dtype: work on one is work on real tensors over the
// same memory. So a complex tensor is never pending.
#ifndef CT_COMPLEX_H
#define CT_COMPLEX_H

#include "core/op.h"
#include "core/tensor.h"

// Always false, with the error for an operation that has no complex form.
bool ct_refuse_complex(void);

// Sets `pairs` to the real numbers of `z`, along one more dimension of size 2. It holds nothing, so
// it must not be retained.
bool ct_as_pairs(const ct_tensor *z, ct_tensor *pairs);
// The same as a snapshot.
ct_tensor *ct_pairs(const ct_tensor *z);

// These take real tensors too.
ct_tensor *ct_re(ct_tensor *z);
ct_tensor *ct_im(ct_tensor *z);
ct_tensor *ct_conj(ct_tensor *z);
// The parts broadcast. With CT_AUTO, the dtype follows from theirs.
ct_tensor *ct_complex(ct_tensor *re, ct_tensor *im, ct_dtype dtype);

// As ct_apply(), for operands of which one is complex.
ct_tensor *ct_complex_apply(ct_op op, ct_tensor *const *operands);

#endif
