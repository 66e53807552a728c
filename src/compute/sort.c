#include "compute/sort.h"

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "core/launch.h"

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
  shape.size[last] = device->argselect ? count : shape.size[last];
  ct_tensor *out = ct_empty(device, CT_INT64, &shape, ct_row_major());
  if (!out || (ct_numel(out) > 0 &&
               !(device->argselect ? ct_launcher(device)->argselect(rows, descending, first, out)
                                   : ct_launcher(device)->argsort(rows, descending, out))))
    return NULL;
  return ct_transpose(device->argselect ? out : ct_slice(out, last, first, count, 1), dim, last);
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
  const ct_device *device = ct_device_of(sorted);
  ct_tensor *out = ct_empty(device, CT_INT64, &values->shape, ct_row_major());
  return out && (ct_numel(out) == 0 || ct_launcher(device)->search(sorted, values, right, out))
             ? out
             : NULL;
}
