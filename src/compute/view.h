// Views, and what a write must do about them and about copies.
//
// A view is a window over its base as if that were row-major. Where the window has strides in the
// base's real memory order it uses those; otherwise the base is first put in row-major order.
#ifndef CT_VIEW_H
#define CT_VIEW_H

#include "core/tensor.h"

// Fails unless the window lies within an array of `shape`.
bool ct_check_window(const ct_window *window, const ct_shape *shape);
// `window` lies within `x`, which may be a view itself.
ct_tensor *ct_view_of(ct_tensor *x, const ct_window *window);
// The window of `x` over its base, which is `x` itself unless it is a view.
ct_window ct_window_of(const ct_tensor *x);

// Moves a base and its views to the buffer of `values`, which has its shape and dtype and is dense,
// in the base's order or row-major.
void ct_adopt(ct_tensor *base, const ct_tensor *values);

// Moves the base of `x` to row-major order, which changes nothing that a user can see.
bool ct_make_row_major(ct_tensor *x);

// Fails if two positions of `x` may be one element.
bool ct_check_writable(const ct_tensor *x);
// Gives the base of `x` evaluated memory that no copy shares.
bool ct_unshare(ct_tensor *x);
// The same, in row-major order, at an address that will never change.
bool ct_pin(ct_tensor *x);
// `value`, or a clone of it if it is in the memory of `target`.
ct_tensor *ct_apart_from(const ct_tensor *target, ct_tensor *value);
// Whether `x` is contiguous as users see it. To them, a tensor that is no view is always row-major.
bool ct_is_contiguous(const ct_tensor *x);

#endif
