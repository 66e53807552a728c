// Matrices inside tensors, as kernels take them.
#ifndef CT_MATRIX_H
#define CT_MATRIX_H

#include <string.h>

#include "core/tensor.h"

typedef struct {
  void *data;
  int64_t row_stride, column_stride;
  ct_dtype dtype;
} ct_matrix;

// The part that starts at `row` and `column`.
static inline ct_matrix ct_matrix_from(ct_matrix x, int64_t row, int64_t column) {
  x.data =
      (char *)x.data + (row * x.row_stride + column * x.column_stride) * ct_dtype_size(x.dtype);
  return x;
}

static inline ct_matrix ct_transposed(ct_matrix x) {
  return (ct_matrix){x.data, x.column_stride, x.row_stride, x.dtype};
}

// Matrix number `batch` of a stack. The stride along a size of 1 is 1.
static inline ct_matrix ct_matrix_of(const ct_tensor *x, int64_t batch) {
  int last = x->shape.ndim - 1;
  int64_t offset = 0;
  for (int d = last - 2; d >= 0 && batch > 0; d--) {
    offset += batch % x->shape.size[d] * x->strides[d];
    batch /= x->shape.size[d];
  }
  return (ct_matrix){(char *)ct_data(x) + offset * ct_dtype_size(x->dtype),
                     x->shape.size[last - 1] > 1 ? x->strides[last - 1] : 1,
                     x->shape.size[last] > 1 ? x->strides[last] : 1, x->dtype};
}

// For adjacent columns.
static inline void ct_clear_rows(ct_matrix x, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; i++)
    memset(ct_matrix_from(x, i, 0).data, 0, (size_t)(columns * ct_dtype_size(x.dtype)));
}

// Whether the elements fill a range of memory, by rows or by columns.
static inline bool ct_is_packed(ct_matrix x, int64_t rows, int64_t columns) {
  return (x.column_stride == 1 && (x.row_stride == columns || rows == 1)) ||
         (x.row_stride == 1 && (x.column_stride == rows || columns == 1));
}

// For c = a b: `a` is m by k, and `b` is k by n.
typedef struct {
  int64_t m, n, k;
} ct_sizes;

// c = a b. The columns of c are adjacent.
typedef void (*ct_product)(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes);

#endif
