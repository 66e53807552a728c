// Shapes, strides and memory orders. Dimensions are 0-based in the engine and 1-based in its
// messages. Strides count elements.
#ifndef CT_SHAPE_H
#define CT_SHAPE_H

#include "core/status.h"

enum { CT_MAX_DIMS = 16 };

// R's longest vector. With it, a size in bytes cannot overflow.
#define CT_MAX_NUMEL ((int64_t)1 << 52)

typedef struct {
  int ndim;
  int64_t size[CT_MAX_DIMS];
} ct_shape;

// A memory order: dimensions from the slowest-moving to the fastest.
typedef struct {
  uint8_t dim[CT_MAX_DIMS];
} ct_order;

// Strided positions among the elements of an array, which are numbered in row-major order whatever
// order their memory is in.
typedef struct {
  ct_shape shape;
  int64_t strides[CT_MAX_DIMS];
  int64_t offset;
} ct_window;

// A set of dimensions, one bit each.
typedef uint32_t ct_dims;

// Text by value, for use as an argument: `ct_shape_text(&shape).text`.
typedef struct {
  char text[CT_MAX_DIMS * 18 + 4];
} ct_text;

static inline int64_t ct_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t ct_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t ct_ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

static inline ct_dims ct_dim_bit(int dim) {
  return (ct_dims)1 << dim;
}

static inline ct_dims ct_all_dims(const ct_shape *shape) {
  return ct_dim_bit(shape->ndim) - 1;
}

static inline bool ct_has_dim(ct_dims dims, int dim) {
  return (dims & ct_dim_bit(dim)) != 0;
}

// For shapes that passed ct_shape_check(), as every tensor's has.
static inline int64_t ct_shape_numel(const ct_shape *shape) {
  int64_t numel = 1;
  for (int d = 0; d < shape->ndim; d++)
    numel *= shape->size[d];
  return numel;
}

bool ct_shape_check(const ct_shape *shape);
bool ct_rank_check(int64_t ndim);
bool ct_shape_equal(const ct_shape *a, const ct_shape *b);
// The product of the sizes of `dims`.
int64_t ct_shape_count(const ct_shape *shape, ct_dims dims);
// Grows `shape` to the broadcast of itself and `other`.
bool ct_shape_broadcast(ct_shape *shape, const ct_shape *other);
// The same for shapes of any number of elements.
bool ct_sizes_broadcast(ct_shape *shape, const ct_shape *other);
bool ct_shape_expands_to(const ct_shape *shape, const ct_shape *target);
ct_text ct_shape_text(const ct_shape *shape);
// An argument's name as messages have it, in backticks.
ct_text ct_quoted(const char *name);

// A user's 1-based or negative number as a 0-based one. `name` is the argument's. A tensor without
// dimensions accepts 1 and -1, and a position may be as large as `last`.
bool ct_find_dim(int64_t given, int ndim, const char *name, int *dim);
bool ct_find_position(int64_t given, int64_t size, int64_t last, const char *name,
                      int64_t *position);
// Gives `sizes` as many elements as `shape`, by choosing the one of them that may be -1.
bool ct_complete_sizes(ct_shape *sizes, const ct_shape *shape);

static inline ct_shape ct_shape_with(ct_shape shape, int dim, int64_t size) {
  for (int d = shape.ndim++; d > dim; d--)
    shape.size[d] = shape.size[d - 1];
  shape.size[dim] = size;
  return shape;
}

static inline ct_shape ct_shape_without(ct_shape shape, int dim) {
  for (shape.ndim--; dim < shape.ndim; dim++)
    shape.size[dim] = shape.size[dim + 1];
  return shape;
}

ct_order ct_row_major(void);
ct_order ct_column_major(int ndim);
// Row-major but for two dimensions, which change places.
ct_order ct_swapped(int first, int second);
// The order that `strides` follow. Where they are silent (size 1, stride 0) it is row-major.
ct_order ct_order_of(const ct_shape *shape, const int64_t *strides);
void ct_dense_strides(const ct_shape *shape, ct_order order, int64_t *strides);
// Whether two sets of strides address the same elements.
bool ct_strides_equal(const ct_shape *shape, const int64_t *a, const int64_t *b);
// The strides that read a tensor of `shape` as one of the larger shape `target`.
void ct_broadcast_strides(const ct_shape *shape, const int64_t *strides, const ct_shape *target,
                          int64_t *result);

// All elements of `shape`, in row-major order.
ct_window ct_whole_window(const ct_shape *shape);
// `window` lies over an array of `shape`, which itself has `strides` and `offset`. Gives the window
// over what those address, or false if no strides can express it.
bool ct_compose(const ct_window *window, const ct_shape *shape, const int64_t *strides,
                int64_t offset, ct_window *result);

#endif
