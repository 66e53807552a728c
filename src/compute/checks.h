// Checks of shapes that several operations share. They fail by the argument's `name`.
#ifndef CT_CHECKS_H
#define CT_CHECKS_H

#include "core/tensor.h"

bool ct_check_ndim(const ct_shape *shape, int ndim, const char *name);
bool ct_check_has_dims(const ct_shape *shape, const char *name);
bool ct_check_matrices(const ct_shape *shape, const char *name);
// `other` names the argument that asks for the `wanted` shape.
bool ct_check_shape(const ct_shape *shape, const ct_shape *wanted, const char *name,
                    const char *other);
bool ct_check_expands(const ct_shape *shape, const ct_shape *target);
// Fails unless the distinct `dims` are all `ndim` dimensions, and gives them as an order.
bool ct_check_permutation(const ct_shape *dims, int ndim, const char *name, ct_order *order);
// Fails unless `shape` ends with the `normalized` one, whose dimensions it gives.
bool ct_check_normalized(const ct_shape *shape, const ct_shape *normalized, ct_dims *dims);

#endif
