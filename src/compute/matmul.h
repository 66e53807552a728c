// Matrix products. Logicals count as int32, and half floats accumulate in float32.
#ifndef CT_MATMUL_H
#define CT_MATMUL_H

#include "core/tensor.h"

typedef enum { CT_ANY_ORDER, CT_BY_ROWS, CT_BY_COLUMNS } ct_matrix_order;

ct_matrix_order ct_matrix_order_of(const ct_tensor *x);

// Gives operands of fewer than two dimensions two, and checks that they can be multiplied. In
// PyTorch's way, the first becomes a row and the second a column; in R's, whichever fits.
bool ct_product_shapes(ct_shape *a, ct_shape *b, bool as_in_r);

// PyTorch's matmul: vectors lose their dimension, and batches broadcast. `order` is the memory
// order that is wanted for a result that is one matrix. `bias` is NULL, or a vector that
// ct_takes_bias() accepts, which is added to each row.
ct_tensor *ct_matmul_in(ct_tensor *a, ct_tensor *b, ct_tensor *bias, ct_matrix_order order);
bool ct_takes_bias(const ct_tensor *a, const ct_tensor *b, const ct_tensor *bias);

static inline ct_tensor *ct_matmul(ct_tensor *a, ct_tensor *b) {
  return ct_matmul_in(a, b, NULL, CT_ANY_ORDER);
}

#endif
