#include "compute/sort.h"

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/transfer.h"

// Finds the stable order of each row, in which NaN is the largest value. The tensors are the int64
// positions, and the row-major input of a compute dtype. The option says whether the order
// descends.
CT_KERNEL(argsort, .results = 1, .tensors = 2, .options = 1);
// The part of that order that starts at the second option and is as long as the result's rows. A
// device needs only one of these two.
CT_KERNEL(argselect, .results = 1, .tensors = 2, .options = 2);
// The tensors are row-major: the int64 counts, the sorted rows, and the values. The last two are
// both float64 or both int64. A count says how many elements of its row lie below a value or, with
// the option, not above it. One row may serve all values.
CT_KERNEL(search, .results = 1, .tensors = 3, .options = 1);

ct_tensor *ct_argselect(ct_tensor *x, int dim, bool descending, int64_t first, int64_t count) {
  if (!x)
    return NULL;
  int last = x->shape.ndim - 1;
  const ct_device *device = ct_device_of(x);
  ct_tensor *rows =
      ct_dense(ct_transpose(x, dim, last), ct_dtypes[x->dtype].compute, ct_row_major());
  if (!rows)
    return NULL;
  ct_shape shape = rows->shape;
  const bool selects = ct_has_kernel(device, &ct_argselect_kernel);
  shape.size[last] = selects ? count : shape.size[last];
  ct_tensor *out = ct_empty(device, CT_INT64, &shape, ct_row_major());
  if (!ct_run_kernel(selects ? &ct_argselect_kernel : &ct_argsort_kernel,
                     (ct_tensor *[]){out, rows}, (ct_value[]){{.i64 = descending}, {.i64 = first}}))
    return NULL;
  return ct_transpose(selects ? out : ct_slice(out, last, first, count, 1), dim, last);
}

ct_tensor *ct_argsort(ct_tensor *x, int dim, bool descending) {
  return x ? ct_argselect(x, dim, descending, 0, x->shape.size[dim]) : NULL;
}

ct_tensor *ct_search(ct_tensor *sorted, ct_tensor *values, bool right) {
  if (!sorted || !values || !ct_check_same_device(ct_device_of(sorted), ct_device_of(values)))
    return NULL;
  ct_shape rows = sorted->shape, wanted = values->shape;
  rows.ndim--;
  wanted.ndim--;
  if (rows.ndim < 0 || (rows.ndim > 0 && !ct_shape_equal(&rows, &wanted)))
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`sorted_sequence` must be a vector, or differ from `input` only in its "
                        "last size. They have shapes %s and %s.",
                        ct_shape_text(&sorted->shape).text, ct_shape_text(&values->shape).text);
  ct_dtype dtype = ct_is_float(ct_promote(sorted->dtype, values->dtype)) ? CT_FLOAT64 : CT_INT64;
  if (dtype == CT_FLOAT64 && (!ct_check_as_doubles(sorted, "`sorted_sequence`") ||
                              !ct_check_as_doubles(values, "`input`")))
    return NULL;
  sorted = ct_dense(sorted, dtype, ct_row_major());
  values = ct_dense(values, dtype, ct_row_major());
  if (!sorted || !values)
    return NULL;
  ct_tensor *out = ct_empty(ct_device_of(sorted), CT_INT64, &values->shape, ct_row_major());
  ct_tensor *operands[] = {out, sorted, values};
  return ct_run_kernel(&ct_search_kernel, operands, &(ct_value){.i64 = right}) ? out : NULL;
}
