#include "compute/checks.h"

bool ct_check_ndim(const ct_shape *shape, int ndim, const char *name) {
  return shape->ndim == ndim ||
         CT_FAIL(CT_ERROR_SHAPE, "`%s` must have %d dimension%s, not shape %s.", name, ndim,
                 ndim == 1 ? "" : "s", ct_shape_text(shape).text);
}

bool ct_check_has_dims(const ct_shape *shape, const char *name) {
  return shape->ndim > 0 ||
         CT_FAIL(CT_ERROR_SHAPE, "`%s` is 0-d, and must have a dimension.", name);
}

bool ct_check_matrices(const ct_shape *shape, const char *name) {
  return shape->ndim >= 2 ||
         CT_FAIL(CT_ERROR_SHAPE, "`%s` must be a matrix or a stack, not shape %s.", name,
                 ct_shape_text(shape).text);
}

bool ct_check_shape(const ct_shape *shape, const ct_shape *wanted, const char *name,
                    const char *other) {
  return ct_shape_equal(shape, wanted) ||
         CT_FAIL(CT_ERROR_SHAPE, "`%s` has shape %s and must have %s, to go with `%s`.", name,
                 ct_shape_text(shape).text, ct_shape_text(wanted).text, other);
}

bool ct_check_expands(const ct_shape *shape, const ct_shape *target) {
  if (!ct_shape_check(target))
    return false;
  return ct_shape_expands_to(shape, target) ||
         CT_FAIL(CT_ERROR_SHAPE,
                 "Shape %s does not broadcast to %s: last dimensions are aligned, and only a size "
                 "of 1 can grow.",
                 ct_shape_text(shape).text, ct_shape_text(target).text);
}

bool ct_check_permutation(const ct_shape *dims, int ndim, const char *name, ct_order *order) {
  *order = ct_row_major();
  for (int d = 0; d < dims->ndim; d++)
    order->dim[d] = (uint8_t)dims->size[d];
  return dims->ndim == ndim ||
         CT_FAIL(CT_ERROR_INDEX, "`%s` must name all %d dimensions.", name, ndim);
}

bool ct_check_normalized(const ct_shape *shape, const ct_shape *normalized, ct_dims *dims) {
  int first = shape->ndim - normalized->ndim;
  bool fits = first >= 0 && normalized->ndim > 0;
  for (int d = 0; fits && d < normalized->ndim; d++)
    fits = normalized->size[d] == shape->size[first + d];
  if (!fits)
    return CT_FAIL(CT_ERROR_SHAPE, "`normalized_shape` must be the end of %s.",
                   ct_shape_text(shape).text);
  *dims = ct_all_dims(shape) >> first << first;
  return true;
}
