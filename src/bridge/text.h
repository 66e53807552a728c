// Character vectors as int8 tensors: each string's UTF-8 bytes along one more, last dimension,
// padded with zeros.
#ifndef CTR_TEXT_H
#define CTR_TEXT_H

#include "bridge/guard.h"

// Column-major for the dimensions of the R array, so that string i is the i-th run of bytes.
static inline ct_order ctr_string_order(int ndim) {
  ct_order order = ct_column_major(ndim - 1);
  order.dim[ndim - 1] = (uint8_t)(ndim - 1);
  return order;
}

ct_tensor *ctr_encode_text(SEXP x, ct_shape shape, const char *arg);

#endif
