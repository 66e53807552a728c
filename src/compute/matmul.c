#include "compute/matmul.h"

#include <inttypes.h>

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/launch.h"

// Returns an operand evaluated, and converted or copied as far as the device needs. If the matrices
// of a stack are interleaved, each element is in a cache line of its own, so only tiny matrices are
// left that way.
static ct_tensor *operand_for(ct_tensor *x, ct_dtype dtype, const ct_shape *batch, bool is_tiny) {
  int64_t rows = ct_rows_of(x), columns = ct_columns_of(x);
  int64_t down = x->strides[x->shape.ndim - 2], across = x->strides[x->shape.ndim - 1];
  bool by_rows = (across == 1 || columns == 1) && (down >= columns || rows == 1);
  bool by_columns = (down == 1 || rows == 1) && (across >= rows || columns == 1);
  bool is_free = ct_device_of(x)->multiplies_freely && ct_is_float(x->dtype);
  bool is_widened = (by_rows || by_columns) && 2 * ct_dtype_size(x->dtype) == ct_dtype_size(dtype);
  if (is_free && (x->dtype == dtype ? is_tiny || x->shape.ndim == 2 : is_widened && !is_tiny))
    x = ct_eval(x);
  else
    x = by_rows || by_columns ? ct_eval(ct_cast(x, dtype)) : ct_clone(x, dtype, ct_row_major());
  ct_shape shape = ct_with_matrix(*batch, rows, columns);
  return batch->ndim > 0 ? ct_expand(x, &shape) : x;
}

// `addend` is NULL, or a dense row or column for a device that takes an epilogue.
static ct_tensor *multiply(ct_tensor *a, ct_tensor *b, ct_tensor *addend, const ct_shape *batch,
                           ct_dtype dtype) {
  if (!a || !b)
    return NULL;
  int64_t m = ct_rows_of(a), k = ct_columns_of(a), n = ct_columns_of(b);
  ct_shape shape = ct_with_matrix(*batch, m, n);
  ct_tensor *out = ct_empty(ct_device_of(a), dtype, &shape, ct_row_major());
  if (!out || ct_numel(out) == 0 || k == 0)
    return ct_store(out, addend ? addend : ct_scalar_int(0)) ? out : NULL;
  bool is_tiny = ct_max(ct_max(m, n), k) <= CT_TINY_MATRIX;
  a = operand_for(a, dtype, batch, is_tiny);
  b = operand_for(b, dtype, batch, is_tiny);
  ct_epilogue epilogue = {ct_expand(addend, &shape), CT_OP_COUNT};
  return a && b && (!addend || epilogue.addend) &&
                 ct_launcher(ct_device_of(out))->matmul(a, b, addend ? &epilogue : NULL, out)
             ? out
             : NULL;
}

ct_matrix_order ct_matrix_order_of(const ct_tensor *x) {
  if (x->shape.ndim != 2 || ct_rows_of(x) < 2 || ct_columns_of(x) < 2)
    return CT_ANY_ORDER;
  return x->strides[0] < x->strides[1] ? CT_BY_COLUMNS : CT_BY_ROWS;
}

// Chooses the fastest way for operands of at least two dimensions. `row` is NULL, or is added to
// the product with one matrix `b`.
static ct_tensor *product(ct_tensor *a, ct_tensor *b, ct_tensor *row, const ct_shape *batch,
                          ct_dtype dtype, ct_matrix_order order) {
  int64_t m = ct_rows_of(a), k = ct_columns_of(a), n = ct_columns_of(b);
  if (m == 1 && n == 1 && !row) {
    dtype = ct_dtypes[dtype].compute;
    ct_tensor *terms = ct_binary(CT_OP_mul, ct_cast(a, dtype), ct_swap_last(ct_cast(b, dtype)));
    return ct_sum(terms, ct_dim_bit(batch->ndim + 1), true, dtype);
  }
  if (batch->ndim > 0 && b->shape.ndim == 2) {
    ct_shape stacked = {2, {ct_shape_numel(batch) * m, k}}, shape = ct_with_matrix(*batch, m, n);
    return ct_reshape(multiply(ct_reshape(a, &stacked), b, row, &(ct_shape){0}, dtype), &shape);
  }
  // A matrix that multiplies a stack of narrow ones would be packed again for each of them. The
  // transposed product stacks them instead.
  if (batch->ndim > 0 && a->shape.ndim == 2 && 4 * n <= m) {
    ct_tensor *left = ct_swap_last(b), *right = ct_swap_last(a);
    return left && right ? ct_swap_last(product(left, right, NULL, batch, dtype, order)) : NULL;
  }
  // The product of R's column-major matrices is column-major too.
  if (batch->ndim > 0 || (order == CT_ANY_ORDER ? ct_matrix_order_of(a) : order) != CT_BY_COLUMNS)
    return multiply(a, b, row, batch, dtype);
  ct_tensor *column = ct_swap_last(row);
  return column || !row
             ? ct_swap_last(multiply(ct_swap_last(b), ct_swap_last(a), column, batch, dtype))
             : NULL;
}

static ct_shape as_matrix(const ct_shape *shape, bool as_row) {
  int64_t n = shape->ndim > 0 ? shape->size[0] : 1;
  return shape->ndim >= 2 ? *shape : (ct_shape){2, {as_row ? 1 : n, as_row ? n : 1}};
}

bool ct_product_shapes(ct_shape *a, ct_shape *b, bool as_in_r) {
  ct_shape left = as_matrix(a, !as_in_r || b->ndim < 2 || b->size[0] != 1);
  int64_t columns = left.size[left.ndim - 1];
  ct_shape right = as_matrix(b, as_in_r && columns == 1);
  if (columns != right.size[right.ndim - 2])
    return CT_FAIL(CT_ERROR_SHAPE,
                   "Shapes %s and %s cannot be multiplied: the first has %" PRId64
                   " columns and the second has %" PRId64 " rows.",
                   ct_shape_text(a).text, ct_shape_text(b).text, columns,
                   right.size[right.ndim - 2]);
  *a = left;
  *b = right;
  return true;
}

bool ct_takes_bias(const ct_tensor *a, const ct_tensor *b, const ct_tensor *bias) {
  ct_dtype dtype = ct_promote(a->dtype, b->dtype);
  return (ct_device_of(a)->multiplies_freely || ct_takes_half(ct_device_of(a), dtype)) &&
         ct_device_of(b) == ct_device_of(a) && ct_device_of(bias) == ct_device_of(a) &&
         ct_is_float(dtype) && ct_promote(dtype, bias->dtype) == dtype && b->shape.ndim == 2 &&
         bias->shape.ndim == 1 && bias->shape.size[0] == ct_columns_of(b);
}

// Adds up the products of the real and imaginary parts. A real operand has only one part.
static ct_tensor *complex_product(ct_tensor *const x[2], ct_matrix_order order) {
  ct_dtype dtype = ct_promote(x[0]->dtype, x[1]->dtype);
  ct_tensor *parts[2][2] = {{NULL}}, *totals[2] = {NULL, NULL};
  for (int i = 0; i < 2; i++) {
    for (int k = 0; k <= ct_is_complex(x[i]->dtype); k++)
      parts[i][k] = ct_dense(k ? ct_im(x[i]) : ct_re(x[i]), ct_real_of(dtype), ct_order_like(x[i]));
  }
  for (int j = 0; j <= ct_is_complex(x[0]->dtype); j++) {
    for (int k = 0; k <= ct_is_complex(x[1]->dtype); k++) {
      ct_tensor *term = ct_matmul_in(parts[0][j], parts[1][k], NULL, order),
                **total = &totals[j ^ k];
      if (!(*total = *total ? ct_binary(k ? CT_OP_sub : CT_OP_add, *total, term) : term))
        return NULL;
    }
  }
  return ct_complex(totals[0], totals[1], dtype);
}

ct_tensor *ct_matmul_in(ct_tensor *a, ct_tensor *b, ct_tensor *bias, ct_matrix_order order) {
  ct_tensor *operands[] = {a, b};
  const ct_device *device = ct_gather_on_device(operands, 2);
  if (!device)
    return NULL;
  a = operands[0];
  b = operands[1];
  if (ct_is_complex(a->dtype) || ct_is_complex(b->dtype))
    return complex_product(operands, order);
  if (a->shape.ndim == 0 || b->shape.ndim == 0)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "A matrix product needs operands with dimensions, not shapes %s and %s. "
                        "Use `*` to scale.",
                        ct_shape_text(&a->shape).text, ct_shape_text(&b->shape).text);
  ct_tensor *left = a->shape.ndim == 1 ? ct_unsqueeze(a, 0) : a;
  ct_tensor *right = b->shape.ndim == 1 ? ct_unsqueeze(b, 1) : b;
  if (!left || !right)
    return NULL;
  ct_shape shapes[] = {a->shape, b->shape};
  if (!ct_product_shapes(&shapes[0], &shapes[1], false))
    return NULL;
  ct_shape batch = ct_batch_of(left), other = ct_batch_of(right);
  if (!ct_shape_broadcast(&batch, &other))
    return NULL;
  ct_dtype dtype = ct_promote(a->dtype, b->dtype);
  dtype = dtype == CT_BOOL ? CT_INT32 : dtype;
  ct_dtype compute = ct_takes_half(device, dtype) ? dtype : ct_dtypes[dtype].compute;
  ct_tensor *row = bias ? ct_dense(ct_unsqueeze(bias, 0), compute, ct_row_major()) : NULL;
  if (bias && !row)
    return NULL;
  ct_tensor *out = ct_cast(product(left, right, row, &batch, compute, order), dtype);
  ct_dims added =
      (left != a ? ct_dim_bit(batch.ndim) : 0) | (right != b ? ct_dim_bit(batch.ndim + 1) : 0);
  return added ? ct_squeeze(out, added) : out;
}
