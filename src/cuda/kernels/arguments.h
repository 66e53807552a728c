// What each kernel is given, by value. Both the host's C and the kernels include this. Pointers are
// to device memory, and sizes and positions have 64 bits.
#ifndef CT_CUDA_ARGUMENTS_H
#define CT_CUDA_ARGUMENTS_H

#include <stdint.h>

#include "core/kinds.h"
#include "core/sweep.h"
#include "core/update.h"

enum { CT_CUDA_WARP = 32, CT_CUDA_BLOCK = 256, CT_CUDA_CHUNK = 256 };
enum { CT_CUDA_ARGUMENT_BYTES = 4096 };
enum { CT_CUDA_DIMS = 16, CT_CUDA_ARRAYS = 13, CT_CUDA_STEPS = 64 };

// As core/walk.h has it: dimension 0 moves fastest.
typedef struct {
  int64_t ndim, size[CT_CUDA_DIMS], strides[CT_CUDA_ARRAYS][CT_CUDA_DIMS];
} ct_cuda_walk;

// `has_runs` says that the arrays with a stride of 1 can be accessed a run at a time.
typedef struct {
  ct_cuda_walk walk;
  int64_t count, has_runs;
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

// Over [outer][length][inner], which has `count` lines. A `team` of threads takes each: a power of
// two up to a warp, or a whole block. The kernels say what the other fields are to them.
typedef struct {
  const void *x, *grad, *weight, *bias;
  void *out, *partials, *totals[2];
  int64_t count, length, inner, team, flag, parts, band;
  double root_of_eps;
} ct_cuda_lines;

// A label that is not one of `classes` classes. Those are 0 while there is none.
typedef struct {
  double label;
  int64_t classes;
} ct_cuda_complaint;

// `count` is the number of rows that are not ignored. It is NULL unless the loss is their mean.
typedef struct {
  ct_cuda_lines rows;
  const void *labels;
  int64_t *count, ignored;
  ct_cuda_complaint *complaint;
} ct_cuda_class_loss;

enum { CT_CUDA_DIGITS = 256, CT_CUDA_SORT_TILE = 2048 };

// Keys are those of core/bits.h, with the bits of `flip` flipped. A pass sorts by the byte that
// starts at bit `shift`. The first pass has no old keys, and the last leaves no new ones. `counts`
// is [row][digit][tile].
typedef struct {
  const void *values, *old_keys;
  const int64_t *old_positions;
  void *keys;
  uint64_t flip;
  int64_t *positions, *counts, rows, length, tiles, shift;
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
  int64_t *positions, channels, group_size, first, count, counts_padding;
  double divisor;
  ct_cuda_axis axes[3];
} ct_cuda_windows;

// The stacks of matrices that attention reads and writes. Its results are the output, or the
// gradients of the first three.
enum {
  CT_CUDA_QUERY,
  CT_CUDA_KEY,
  CT_CUDA_VALUE,
  CT_CUDA_MASK,
  CT_CUDA_TOTALS,
  CT_CUDA_GRAD,
  CT_CUDA_MEANS,
  CT_CUDA_RESULTS,
  CT_CUDA_STACKS = CT_CUDA_RESULTS + 3
};

enum { CT_CUDA_TILE_ROWS = 64, CT_CUDA_TILE_THREADS = CT_CUDA_TILE_ROWS / 16 * CT_CUDA_WARP };

// `walk` leads to each matrix of a stack, and `strides` are between its rows and its columns.
typedef struct {
  ct_cuda_walk walk;
  void *data[CT_CUDA_STACKS];
  const uint64_t *seed;
  int64_t strides[CT_CUDA_STACKS][2];
  int64_t batches, queries, keys, width, value_width, slices, is_causal;
  double scale, dropout_p, dropout_factor;
} ct_cuda_attention;

// The rows of the input that a block multiplies by quantised weights at a time.
enum { CT_CUDA_BAND = 32 };

// `out` has `count` rows. `x` is rounded to `codes` and `scales`, by blocks of columns.
typedef struct {
  const uint8_t *packed;
  const float *x, *bias;
  const int64_t *positions;
  int8_t *codes;
  float *scales, *out;
  int64_t count, rows, columns, blocks, scale_bytes, panel_bytes;
} ct_cuda_quantized;

// `values` is [group][length][lanes] with `parts` numbers for each, and `lines` is a row of `n`
// complex numbers for each group and lane.
typedef struct {
  void *values, *lines;
  int64_t line_count, n, length, lanes, parts, is_half;
  double scale;
} ct_cuda_signals;

typedef struct {
  const void *a, *b;
  void *out;
  int64_t count, is_chain;
} ct_cuda_complex_product;

typedef struct {
  void *state[1 + CT_MOMENTS];
  const void *grad;
  int64_t count, first_chunk;
  ct_update update;
} ct_cuda_update;

enum { CT_CUDA_UPDATE_CHUNK = 4096, CT_CUDA_MOST_UPDATES = 28 };

typedef struct {
  int64_t count, chunks;
  ct_cuda_update steps[CT_CUDA_MOST_UPDATES];
} ct_cuda_updates;

#endif
