#include "core/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool ct_rank_check(int64_t ndim) {
  if (ndim > CT_MAX_DIMS)
    return CT_FAIL(CT_ERROR_SHAPE, "A tensor has at most %d dimensions, not %" PRId64 ".",
                   CT_MAX_DIMS, ndim);
  return true;
}

// Zero sizes are left out of the product, so that the strides of an empty tensor fit as well.
bool ct_shape_check(const ct_shape *shape) {
  double product = 1;
  for (int d = 0; d < shape->ndim; d++) {
    if (shape->size[d] < 0)
      return CT_FAIL(CT_ERROR_SHAPE, "Sizes cannot be negative, as in %s.",
                     ct_shape_text(shape).text);
    product *= (double)ct_max(shape->size[d], 1);
  }
  if (product > (double)CT_MAX_NUMEL)
    return CT_FAIL(CT_ERROR_SHAPE, "Shape %s is too large: a tensor has at most 2^52 elements.",
                   ct_shape_text(shape).text);
  return true;
}

bool ct_shape_equal(const ct_shape *a, const ct_shape *b) {
  if (a->ndim != b->ndim)
    return false;
  for (int d = 0; d < a->ndim; d++) {
    if (a->size[d] != b->size[d])
      return false;
  }
  return true;
}

int64_t ct_shape_count(const ct_shape *shape, ct_dims dims) {
  int64_t count = 1;
  for (int d = 0; d < shape->ndim; d++)
    count *= ct_has_dim(dims, d) ? shape->size[d] : 1;
  return count;
}

static int64_t size_from_end(const ct_shape *shape, int back) {
  return back <= shape->ndim ? shape->size[shape->ndim - back] : 1;
}

bool ct_shape_broadcast(ct_shape *shape, const ct_shape *other) {
  if (other->ndim == 0 || ct_shape_equal(shape, other))
    return true;
  return ct_sizes_broadcast(shape, other) && ct_shape_check(shape);
}

bool ct_sizes_broadcast(ct_shape *shape, const ct_shape *other) {
  ct_shape result = {.ndim = (int)ct_max(shape->ndim, other->ndim)};
  for (int back = 1; back <= result.ndim; back++) {
    int64_t a = size_from_end(shape, back), b = size_from_end(other, back);
    if (a != b && a != 1 && b != 1)
      return CT_FAIL(CT_ERROR_SHAPE,
                     "Shapes %s and %s do not broadcast: sizes %" PRId64 " and %" PRId64
                     " meet.\nLast dimensions are aligned, and each pair of sizes must be equal "
                     "or hold a 1; values are never recycled.",
                     ct_shape_text(shape).text, ct_shape_text(other).text, a, b);
    result.size[result.ndim - back] = a == 1 ? b : a;
  }
  *shape = result;
  return true;
}

bool ct_shape_expands_to(const ct_shape *shape, const ct_shape *target) {
  if (shape->ndim > target->ndim)
    return false;
  for (int back = 1; back <= shape->ndim; back++) {
    int64_t size = size_from_end(shape, back);
    if (size != 1 && size != size_from_end(target, back))
      return false;
  }
  return true;
}

ct_text ct_shape_text(const ct_shape *shape) {
  ct_text result = {"{"};
  size_t used = 1;
  for (int d = 0; d < shape->ndim && used < sizeof result.text - 24; d++)
    used += (size_t)snprintf(result.text + used, 22, d ? ",%" PRId64 : "%" PRId64, shape->size[d]);
  result.text[used] = '}';
  return result;
}

ct_text ct_quoted(const char *name) {
  ct_text result;
  size_t length = (size_t)ct_min((int64_t)strlen(name), sizeof result.text - 3);
  result.text[0] = '`';
  memcpy(result.text + 1, name, length);
  memcpy(result.text + 1 + length, "`", 2);
  return result;
}

bool ct_find_dim(int64_t given, int ndim, const char *name, int *dim) {
  int limit = ndim > 0 ? ndim : 1;
  if (given == 0)
    return CT_FAIL(CT_ERROR_INDEX,
                   "`%s` is 0, but dimensions count from 1, as in R. Use 1 for the first and -1 "
                   "for the last.",
                   name);
  if (given > limit || given < -limit)
    return CT_FAIL(CT_ERROR_INDEX,
                   "`%s` is %" PRId64 ", but must be from 1 to %d or from -%d to -1.", name, given,
                   limit, limit);
  *dim = (int)(given > 0 ? given - 1 : given + limit);
  return true;
}

bool ct_find_position(int64_t given, int64_t size, int64_t last, const char *name,
                      int64_t *position) {
  if (given == 0 || given > last || given < -size)
    return CT_FAIL(CT_ERROR_INDEX,
                   "`%s` is %" PRId64 ", but positions count from 1 to %" PRId64
                   ", or back from -1.",
                   name, given, size);
  *position = given > 0 ? given - 1 : given + size;
  return true;
}

bool ct_complete_sizes(ct_shape *sizes, const ct_shape *shape) {
  int open = -1;
  double bound = 1; // against overflow
  uint64_t known = 1, numel = 1;
  bool is_valid = true;
  for (int d = 0; d < shape->ndim; d++)
    numel *= (uint64_t)shape->size[d];
  for (int d = 0; d < sizes->ndim; d++) {
    if (sizes->size[d] == -1 && open < 0) {
      open = d;
      continue;
    }
    is_valid &= sizes->size[d] >= 0;
    bound *= (double)sizes->size[d];
    known *= (uint64_t)sizes->size[d];
  }
  if (!is_valid || bound > 0x1p63 || (open < 0 ? known != numel : !known || numel % known != 0))
    return CT_FAIL(CT_ERROR_SHAPE, "The %" PRIu64 " elements of shape %s cannot take the shape %s.",
                   numel, ct_shape_text(shape).text, ct_shape_text(sizes).text);
  if (open >= 0)
    sizes->size[open] = (int64_t)(numel / known);
  return true;
}

ct_order ct_row_major(void) {
  return (ct_order){{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
}

ct_order ct_column_major(int ndim) {
  ct_order order = ct_row_major();
  for (int i = 0; i < ndim; i++)
    order.dim[i] = (uint8_t)(ndim - 1 - i);
  return order;
}

ct_order ct_swapped(int first, int second) {
  ct_order order = ct_row_major();
  order.dim[first] = (uint8_t)second;
  order.dim[second] = (uint8_t)first;
  return order;
}

// An insertion sort of the dimensions that move, among the places those dimensions hold.
ct_order ct_order_of(const ct_shape *shape, const int64_t *strides) {
  ct_order order = ct_row_major();
  int places[CT_MAX_DIMS], count = 0;
  for (int d = 0; d < shape->ndim; d++) {
    if (shape->size[d] <= 1 || strides[d] == 0)
      continue;
    int at = count;
    places[count++] = d;
    for (; at > 0 && strides[order.dim[places[at - 1]]] < strides[d]; at--)
      order.dim[places[at]] = order.dim[places[at - 1]];
    order.dim[places[at]] = (uint8_t)d;
  }
  return order;
}

void ct_dense_strides(const ct_shape *shape, ct_order order, int64_t *strides) {
  int64_t stride = 1;
  for (int i = shape->ndim - 1; i >= 0; i--) {
    strides[order.dim[i]] = stride;
    stride *= ct_max(shape->size[order.dim[i]], 1);
  }
}

bool ct_strides_equal(const ct_shape *shape, const int64_t *a, const int64_t *b) {
  for (int d = 0; d < shape->ndim; d++) {
    if (shape->size[d] > 1 && a[d] != b[d])
      return false;
  }
  return true;
}

void ct_broadcast_strides(const ct_shape *shape, const int64_t *strides, const ct_shape *target,
                          int64_t *result) {
  int added = target->ndim - shape->ndim;
  for (int d = 0; d < target->ndim; d++)
    result[d] = d < added || shape->size[d - added] == 1 ? 0 : strides[d - added];
}

ct_window ct_whole_window(const ct_shape *shape) {
  ct_window window = {.shape = *shape};
  ct_dense_strides(shape, ct_row_major(), window.strides);
  return window;
}

// An array's dimensions from the fastest, merged where one stride serves two. A row-major position
// is a number with one digit for each.
typedef struct {
  int count;
  int64_t size[CT_MAX_DIMS], stride[CT_MAX_DIMS];
  int64_t reach[CT_MAX_DIMS]; // the largest digit that a window comes to
} radix;

// What a step of `position` is in the array's strides. The window takes it `times` times.
static int64_t translate(radix *runs, int64_t position, int64_t times) {
  int64_t distance = 0;
  for (int i = 0; i < runs->count && position > 0; i++) {
    int64_t digit = i + 1 < runs->count ? position % runs->size[i] : position;
    position /= runs->size[i];
    runs->reach[i] += digit * times;
    distance += digit * runs->stride[i];
  }
  return distance;
}

// Strides exist if no sum of the window's steps carries from one digit to the next.
bool ct_compose(const ct_window *window, const ct_shape *shape, const int64_t *strides,
                int64_t offset, ct_window *result) {
  *result = *window;
  result->offset = offset;
  int64_t numel = ct_shape_numel(shape);
  if (ct_shape_numel(&window->shape) == 0)
    return true;
  radix runs = {.count = 1, .size = {1}, .stride = {1}};
  for (int d = shape->ndim - 1; d >= 0; d--) {
    int last = runs.count - 1;
    if (shape->size[d] > 1 && strides[d] != runs.size[last] * runs.stride[last]) {
      last += runs.size[last] > 1;
      runs.count = last + 1;
      runs.size[last] = 1;
      runs.stride[last] = strides[d];
    }
    runs.size[last] *= shape->size[d];
  }
  result->offset += translate(&runs, window->offset, 1);
  for (int d = 0; d < window->shape.ndim; d++)
    result->strides[d] =
        translate(&runs, ct_min(window->strides[d], numel), window->shape.size[d] - 1);
  for (int i = 0; i < runs.count; i++) {
    if (runs.reach[i] >= runs.size[i])
      return false;
  }
  return true;
}
