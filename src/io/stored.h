// The bytes that stand for a tensor in saveRDS() and its kin. docs/stored-format.md defines them.
#ifndef CT_STORED_H
#define CT_STORED_H

#include "core/tensor.h"

int64_t ct_stored_size(const ct_tensor *x);
// For both writing and reading, the address `bytes` must be a multiple of 8.
bool ct_stored_write(ct_tensor *x, uint8_t *bytes);
// `find_gpu` says where a tensor that was on "cuda:<index>" goes.
ct_tensor *ct_stored_read(const uint8_t *bytes, int64_t size,
                          const ct_device *(*find_gpu)(int index));

#endif
