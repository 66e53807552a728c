// Products with dense matrices. cpu/sparse.c has the kernels.
#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "core/expr.h"
#include "sparse/sparse.h"

// A transposed product has a private copy of its result for each part of the entries. Starting a
// part costs as much as PART_OVERHEAD entries. There are at most MAX_PARTS copies, with at most
// PRIVATE_ELEMENTS elements together.
enum { PART_OVERHEAD = 2048, MAX_PARTS = 16, PRIVATE_ELEMENTS = 1 << 22 };

// The tensors, all row-major, are a stack of zero matrices whose sum becomes the product, the keys,
// the values and the dense matrix. The options are the rows and columns of the sparse matrix, and
// whether it is transposed. A transposed product of floats is summed in float64. Only a transposed
// product can have more than one matrix in the stack.
CT_KERNEL(sparse_product, .results = 1, .tensors = 4, .options = 3, .reads_results = true);
// The tensors, all row-major, are zeros that become the samples, the keys, and the left and right
// matrices. The options are the rows and columns of the sparse matrix.
CT_KERNEL(sparse_samples, .results = 1, .tensors = 4, .options = 2, .reads_results = true);

static bool run_sparse_kernel(const ct_kernel *kernel, ct_tensor *out, ct_pattern pattern,
                              ct_tensor *first, ct_tensor *dense, ct_dtype dtype, bool transposed) {
  ct_tensor *x[] = {out, ct_dense(pattern.keys, CT_INT64, ct_row_major()),
                    ct_dense(first, dtype, ct_row_major()), ct_dense(dense, dtype, ct_row_major())};
  const ct_value options[] = {{.i64 = pattern.rows}, {.i64 = pattern.columns}, {.i64 = transposed}};
  return x[1] && x[2] && x[3] && ct_run_kernel(kernel, x, options);
}

ct_tensor *ct_sparse_product(ct_pattern pattern, ct_tensor *values, bool transposed,
                             ct_tensor *dense) {
  if (!values || !dense)
    return NULL;
  ct_dtype dtype = ct_promote(values->dtype, dense->dtype);
  dtype = dtype == CT_BOOL ? CT_INT32 : dtype;
  ct_dtype compute = ct_dtypes[dtype].compute;
  ct_dtype totals = transposed && ct_is_float(dtype) ? CT_FLOAT64 : compute;
  ct_shape shape = {3, {1, transposed ? pattern.columns : pattern.rows, dense->shape.size[1]}};
  if (!ct_shape_check(&shape))
    return NULL;
  int64_t numel = ct_shape_numel(&shape);
  if (transposed && numel > 0)
    shape.size[0] = ct_max(
        1, ct_min(ct_min(ct_numel(values) / (pattern.columns + PART_OVERHEAD) / 8, MAX_PARTS),
                  PRIVATE_ELEMENTS / numel));
  ct_tensor *out = ct_full(&ct_cpu, &shape, ct_row_major(), ct_scalar_int(0), totals);
  if (!run_sparse_kernel(&ct_sparse_product_kernel, out, pattern, values, dense, compute,
                         transposed))
    return NULL;
  out = shape.size[0] > 1 ? ct_sum(out, 1, false, totals) : ct_squeeze(out, 1);
  return ct_eval(ct_cast(out, dtype));
}

ct_tensor *ct_sampled_product(ct_pattern pattern, ct_tensor *left, ct_tensor *right) {
  if (!left || !right)
    return NULL;
  ct_dtype dtype = ct_promote(left->dtype, right->dtype), compute = ct_dtypes[dtype].compute;
  ct_tensor *out =
      ct_full(&ct_cpu, &pattern.keys->shape, ct_row_major(), ct_scalar_int(0), compute);
  return run_sparse_kernel(&ct_sparse_samples_kernel, out, pattern, left, right, compute, false)
             ? ct_cast(out, dtype)
             : NULL;
}
