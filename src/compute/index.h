// Reading and writing chosen elements. Every kind of subscript, gather and scatter is a selection.
#ifndef CT_INDEX_H
#define CT_INDEX_H

#include "core/tensor.h"

// Where the elements of a selection lie along one dimension of a tensor.
typedef struct {
  // int64, 0-based and in range, and broadcast to the selection. If NULL, the position is `start`
  // plus `step` for each step along dimension `along` of the selection; or just `start`.
  ct_tensor *positions;
  int64_t start, step;
  int along;
} ct_subscript;

typedef struct {
  ct_shape shape;
  // There is one subscript, whose positions count all elements in column-major order.
  bool is_linear;
  ct_subscript subscripts[CT_MAX_DIMS];
} ct_selection;

ct_tensor *ct_take(ct_tensor *x, const ct_selection *selection);
// Call this before a take that the user has asked for. In R's column-major arrays, each element of
// a row is in a cache line of its own. Once taking such rows has cost as much as a copy would, `x`
// moves to row-major order.
bool ct_prepare_for_rows(ct_tensor *x, const ct_selection *selection);
// In place. `values` broadcasts to the selection, and is converted as by ct_cast().
bool ct_put(ct_tensor *x, const ct_selection *selection, ct_tensor *values, bool accumulate);
// The same without first moving `x` away from others who hold its buffer, for compute/revision.h.
bool ct_put_in_shared(ct_tensor *x, const ct_selection *selection, ct_tensor *values);

// What gather and scatter select in a tensor of the rank of `positions`.
ct_selection ct_selection_along(ct_tensor *positions, int dim);
// A user's 1-based positions among `size`, checked, as 0-based int64. `name` is for messages.
ct_tensor *ct_positions(ct_tensor *index, int64_t size, const char *name);
// The usual case of that, in one pass: whole numbers from 1 to `size` in host memory, which are a
// vector or are dense in `order`. False for anything else. `*out` is NULL if memory has run out.
bool ct_convert_positions(ct_tensor *index, int64_t size, ct_order order, ct_tensor **out);
// Fails for a uint8 tensor that is not logical, since it could mean positions or a mask.
bool ct_check_not_bytes(const ct_tensor *index, const char *name);
// The 0-based positions of the nonzero elements of a vector.
ct_tensor *ct_nonzero(ct_tensor *x);

#endif
