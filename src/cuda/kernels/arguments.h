// What each kernel is given, by value. Both the host's C and the kernels include this. Pointers are
// to device memory, and sizes and positions have 64 bits.
#ifndef CT_CUDA_ARGUMENTS_H
#define CT_CUDA_ARGUMENTS_H

#include <stdint.h>

#include "core/kinds.h"
#include "core/sweep.h"
#include "core/update.h"

enum { CT_CUDA_WARP = 32, CT_CUDA_BLOCK = 256, CT_CUDA_CHUNK = 256 };
enum { CT_CUDA_DIMS = 16, CT_CUDA_ARRAYS = 13, CT_CUDA_STEPS = 64 };

// As core/walk.h has it: dimension 0 moves fastest.
typedef struct {
  int64_t ndim, size[CT_CUDA_DIMS], strides[CT_CUDA_ARRAYS][CT_CUDA_DIMS];
} ct_cuda_walk;

typedef struct {
  ct_cuda_walk walk;
  int64_t count;
  void *data[CT_CUDA_ARRAYS];
  uint64_t constants[CT_CUDA_STEPS];
} ct_cuda_program;

// Over [outer][length][inner]. A team of threads takes every `parts`-th stretch of a line.
typedef struct {
  ct_cuda_program program;
  int64_t outer, length, inner, parts, team;
  double divisor;
  void *values, *partials;
  int64_t *positions;
} ct_cuda_reduce;

// Over [outer][length][inner]; `out` may be `x`. `totals` is [outer][parts][inner].
typedef struct {
  const void *x;
  void *out;
  int64_t outer, length, inner, kind, parts, part_length, team;
  void *totals;
} ct_cuda_scan;

// Keys are those of core/bits.h, with the bits of `flip` flipped.
typedef struct {
  const void *values;
  const uint64_t *old_keys;
  const int64_t *old_positions;
  uint64_t *keys, flip;
  int64_t *positions, rows, length, run;
} ct_cuda_sort;

typedef struct {
  const void *sorted, *values;
  int64_t *out, count, length, values_per_row, right;
} ct_cuda_search;

// The arrays of both walks are the values, the frame and the offsets. For a write, `walk` leads to
// `count` slices, and `slice` through each; `order` sorts them by `targets`.
typedef struct {
  ct_cuda_walk walk, slice;
  void *values, *frame, *chunk_totals;
  const int64_t *offsets;
  int64_t *targets, *order, step, count, slice_count, is_logical;
} ct_cuda_access;

typedef struct {
  const uint8_t *mask;
  int64_t *totals, *out, count, chunks;
} ct_cuda_nonzero;

// Strides are between matrices, rows and columns. `out` is row-major.
typedef struct {
  const void *a, *b;
  void *out;
  int64_t batches, m, n, k, a_strides[3], b_strides[3];
} ct_cuda_product;

typedef struct {
  void *out;
  int64_t count;
  uint64_t key;
  int64_t low;
  uint64_t range;
  int64_t is_normal;
} ct_cuda_random;

typedef struct {
  const void *a, *b, *a_thresholds, *b_thresholds;
  void *out;
  int64_t count, m, n, k;
} ct_cuda_distances;

// A sweep over `from` pixels, to `to` places.
typedef struct {
  ct_sweep sweep;
  int64_t from, to;
} ct_cuda_axis;

// `values` has a row for each of the places [first, first + count), counting through all images.
// For a convolution that is a patch, [group][tap][channel of the group]; for pooling, a pixel.
typedef struct {
  void *image, *values;
  int64_t *positions, channels, group_size, first, count;
  ct_cuda_axis axes[3];
} ct_cuda_windows;

// Row-major scores of `rows` queries from `top` on, in `batches` batches from `first` on. `walk`
// leads to each batch of the mask. `slopes` are the gradients of the weights, or NULL.
typedef struct {
  void *scores, *slopes;
  const void *mask;
  ct_cuda_walk walk;
  int64_t mask_strides[2], first, batches, top, rows, keys, is_causal;
  double scale;
} ct_cuda_scores;

// `values` is [group][length][lanes] with `parts` numbers for each, and `lines` is a row of `n`
// complex numbers for each group and lane.
typedef struct {
  void *values, *lines;
  int64_t line_count, n, length, lanes, parts, is_half;
  double scale;
} ct_cuda_lines;

typedef struct {
  const void *a, *b;
  void *out;
  int64_t count, is_chain;
} ct_cuda_complex_product;

typedef struct {
  void *state[1 + CT_MOMENTS];
  const void *grad;
  int64_t count;
  ct_update update;
} ct_cuda_update;

#endif
