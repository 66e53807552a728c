#include "core/walk.h"

#include <string.h>

#include "core/bits.h"

void ct_walk_init(ct_walk *walk, const ct_shape *shape, ct_order order, int arrays,
                  const int64_t *const *strides) {
  int ndim = 0;
  for (int i = shape->ndim - 1; i >= 0; i--) {
    int d = order.dim[i];
    if (shape->size[d] == 1)
      continue;
    bool merges = ndim > 0;
    for (int a = 0; merges && a < arrays; a++)
      merges = strides[a][d] == walk->strides[a][ndim - 1] * walk->size[ndim - 1];
    if (merges) {
      walk->size[ndim - 1] *= shape->size[d];
      continue;
    }
    for (int a = 0; a < arrays; a++)
      walk->strides[a][ndim] = strides[a][d];
    walk->size[ndim++] = shape->size[d];
  }
  if (ndim == 0) {
    for (int a = 0; a < arrays; a++)
      walk->strides[a][0] = 1;
    walk->size[ndim++] = 1;
  }
  walk->ndim = ndim;
}

ct_split ct_split_dims(const ct_shape *shape, ct_order order, ct_dims dims) {
  ct_dims inner = 0;
  for (int i = shape->ndim - 1; i >= 0; i--) {
    int d = order.dim[i];
    if (ct_has_dim(dims, d) && shape->size[d] > 1)
      break;
    inner |= ct_dim_bit(d) & ~dims;
  }
  const ct_dims sets[] = {ct_all_dims(shape) & ~dims & ~inner, dims, inner};
  ct_split split = {ct_shape_count(shape, sets[0]), ct_shape_count(shape, sets[1]),
                    ct_shape_count(shape, sets[2]), ct_row_major()};
  for (int set = 0, placed = 0; set < 3; set++) {
    for (int i = 0; i < shape->ndim; i++) {
      if (ct_has_dim(sets[set], order.dim[i]))
        split.order.dim[placed++] = order.dim[i];
    }
  }
  return split;
}

void ct_walk_seek(const ct_walk *walk, int64_t position, ct_cursor *cursor) {
  for (int d = 0; d < walk->ndim - 1; d++) {
    cursor->index[d] = position % walk->size[d];
    position /= walk->size[d];
  }
  cursor->index[walk->ndim - 1] = position;
}

bool ct_walk_is_constant(const ct_walk *walk, int array) {
  for (int d = 0; d < walk->ndim; d++) {
    if (walk->strides[array][d] != 0)
      return false;
  }
  return true;
}

typedef enum { GATHER, SCATTER, OFFSETS } direction;
enum { SHORT_RUN = 16 };

// `way` and `size` are constants wherever this is inlined, so each copy is one move.
CT_INLINE void transfer_run(direction way, size_t size, char *restrict block, char *restrict data,
                            int64_t offset, int64_t stride, int64_t count) {
  if (way == OFFSETS) {
    for (int64_t i = 0; i < count; i++)
      ((int64_t *)block)[i] = offset + i * stride;
    return;
  }
  data += offset * (int64_t)size;
  if (stride == 1 && count >= 16) {
    memcpy(way == GATHER ? block : data, way == GATHER ? data : block, (size_t)count * size);
  } else if (stride == 0 && way == GATHER) {
    int64_t filled = ct_min(count, 64);
    for (int64_t i = 0; i < filled; i++)
      memcpy(block + i * (int64_t)size, data, size);
    for (; filled < count; filled *= 2)
      memcpy(block + filled * (int64_t)size, block, (size_t)ct_min(filled, count - filled) * size);
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++, block += size, data += stride * (int64_t)size)
      memcpy(way == GATHER ? block : data, way == GATHER ? data : block, size);
  }
}

// `rows` whole runs that are too short to repay a loop each go column by column.
CT_INLINE void transfer_columns(direction way, size_t size, char *restrict block,
                                char *restrict data, const int64_t *strides, int64_t length,
                                int64_t rows) {
  const int64_t by_block = length * (int64_t)size, by_data = strides[1] * (int64_t)size;
  int64_t distinct = way == GATHER && by_data == 0 ? 1 : rows;
  for (int64_t j = 0; j < length; j++) {
    char *near = block + j * (int64_t)size, *far = data + j * strides[0] * (int64_t)size;
#pragma GCC unroll 4
    for (int64_t i = 0; i < distinct; i++, near += by_block, far += by_data)
      memcpy(way == GATHER ? near : far, way == GATHER ? far : near, size);
  }
  for (; distinct < rows; distinct *= 2)
    memcpy(block + distinct * by_block, block,
           (size_t)(ct_min(distinct, rows - distinct) * by_block));
}

CT_INLINE void transfer(direction way, size_t size, const ct_walk *walk, int array,
                        const ct_cursor *start, int64_t n, char *block, char *data) {
  const int64_t *strides = walk->strides[array], length = walk->size[0], stride = strides[0];
  int64_t index[CT_MAX_DIMS], column = start->index[0];
  int64_t row = ct_walk_offset(walk, array, start) - column * stride;
  for (int d = 1; d < walk->ndim; d++)
    index[d] = start->index[d];
  for (;; column = 0) {
    int64_t count = ct_min(n, length - column);
    int64_t rows =
        way != OFFSETS && count == length && length < SHORT_RUN && walk->ndim > 1 && n >= 4 * length
            ? ct_min(n / length, walk->size[1] - index[1])
            : 1;
    if (rows > 1) {
      transfer_columns(way, size, block, data + row * (int64_t)size, strides, length, rows);
      count *= rows;
      index[1] += rows - 1;
      row += (rows - 1) * strides[1];
    } else {
      transfer_run(way, size, block, data, row + column * stride, stride, count);
    }
    block += count * (int64_t)size;
    if ((n -= count) == 0)
      return;
    for (int d = 1; d < walk->ndim; d++) {
      row += strides[d];
      if (++index[d] < walk->size[d])
        break;
      row -= strides[d] * walk->size[d];
      index[d] = 0;
    }
  }
}

CT_INLINE void transfer_sized(direction way, int size, const ct_walk *walk, int array,
                              const ct_cursor *cursor, int n, char *block, char *data) {
  switch (size) {
  case 1: transfer(way, 1, walk, array, cursor, n, block, data); break;
  case 2: transfer(way, 2, walk, array, cursor, n, block, data); break;
  case 4: transfer(way, 4, walk, array, cursor, n, block, data); break;
  default: transfer(way, 8, walk, array, cursor, n, block, data); break;
  }
}

void ct_gather(const ct_walk *walk, int array, const ct_cursor *cursor, int n, int size,
               const void *data, void *block) {
  if (data)
    transfer_sized(GATHER, size, walk, array, cursor, n, block, (char *)data);
  else
    transfer(OFFSETS, 8, walk, array, cursor, n, block, NULL);
}

void ct_scatter(const ct_walk *walk, int array, const ct_cursor *cursor, int n, int size,
                const void *block, void *data) {
  transfer_sized(SCATTER, size, walk, array, cursor, n, (char *)block, data);
}

void ct_repeat(void *block, const void *element, int n, int size) {
  switch (size) {
  case 1: transfer_run(GATHER, 1, block, (char *)element, 0, 0, n); break;
  case 2: transfer_run(GATHER, 2, block, (char *)element, 0, 0, n); break;
  case 4: transfer_run(GATHER, 4, block, (char *)element, 0, 0, n); break;
  default: transfer_run(GATHER, 8, block, (char *)element, 0, 0, n); break;
  }
}
