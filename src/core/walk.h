// Moving between strided memory and consecutive blocks. A walk numbers the elements of a shape in
// one order; adjacent dimensions are merged wherever every array that is walked allows it.
#ifndef CT_WALK_H
#define CT_WALK_H

#include "core/program.h"

enum { CT_MAX_ARRAYS = CT_MAX_LOADS + 1 };

// Dimension 0 moves fastest. There is always at least one.
typedef struct {
  int ndim;
  int64_t size[CT_MAX_DIMS];
  int64_t strides[CT_MAX_ARRAYS][CT_MAX_DIMS];
} ct_walk;

// The index, along each dimension of a walk, of one element.
typedef struct {
  int64_t index[CT_MAX_DIMS];
} ct_cursor;

void ct_walk_init(ct_walk *walk, const ct_shape *shape, ct_order order, int arrays,
                  const int64_t *const *strides);

// For a reduction over `dims` of a tensor in `order`: a walk as [outer][length][inner], where
// `length` spans those dimensions and `inner` the kept ones that are faster than all of them.
typedef struct {
  int64_t outer, length, inner;
  ct_order order;
} ct_split;

ct_split ct_split_dims(const ct_shape *shape, ct_order order, ct_dims dims);

void ct_walk_seek(const ct_walk *walk, int64_t position, ct_cursor *cursor);

static inline int64_t ct_walk_offset(const ct_walk *walk, int array, const ct_cursor *cursor) {
  int64_t offset = 0;
  for (int d = 0; d < walk->ndim; d++)
    offset += cursor->index[d] * walk->strides[array][d];
  return offset;
}

// Whether all elements of the array are one element.
bool ct_walk_is_constant(const ct_walk *walk, int array);
// The offset of the `n` elements from `cursor` on if they are consecutive in the array, or -1.
static inline int64_t ct_walk_span(const ct_walk *walk, int array, const ct_cursor *cursor, int n) {
  int64_t extent = 1, within = 0;
  for (int d = 0; d < walk->ndim && walk->strides[array][d] == extent; d++) {
    within += cursor->index[d] * extent;
    extent *= walk->size[d];
    if (within + n <= extent)
      return ct_walk_offset(walk, array, cursor);
  }
  return -1;
}

// Copy `n` elements of `size` bytes. Gathering from NULL gives the offsets, as int64.
void ct_gather(const ct_walk *walk, int array, const ct_cursor *cursor, int n, int size,
               const void *data, void *block);
void ct_scatter(const ct_walk *walk, int array, const ct_cursor *cursor, int n, int size,
                const void *block, void *data);
void ct_repeat(void *block, const void *element, int n, int size);

#endif
