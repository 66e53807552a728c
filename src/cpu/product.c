// A block of `b` stays in L2 while bands of `a` pass over it, and a tile's rows of `a` stay in L1.
// So `a` is read where it lies, unless its rows do not run along memory. Whatever
// is read next is asked for from within the tiles, so that they seldom wait for memory.
#include "cpu/product.h"

#include "core/walk.h"
#include "cpu/cache.h"

// DEEPEST is the bytes in a row of a block of `a`. A block of `b` has LARGE_BLOCK bytes with the
// widest vectors, and SMALL_BLOCK with the others.
enum { DEEPEST = 1536, LARGE_BLOCK = 384 << 10, SMALL_BLOCK = 192 << 10 };
enum { LONGEST_DOT = 4096 };
// If `a` has at most this many rows, `b` is not worth transposing if it runs along k, nor worth
// packing otherwise.
enum { FEW_ROWS = 16 };
// A large `b` that is not packed is read this many rows at a time, since each row is a stream from
// memory.
enum { STREAMS = 16 };
// Asking for memory costs more than it gains for shorter rows of `a`, or for so few elements of it.
enum { SHORTEST_ASKED = 64, LARGEST_UNASKED = 1 << 14 };

// The widening loop reads along memory, so a matrix in the other order is turned afterwards.
static void widen_rows(const ct_panel_kernels *kernels, char *to, int64_t pitch, ct_matrix x,
                       int64_t rows, int64_t columns) {
  enum { SIDE = 16, LENGTH = 128 };
  ct_loop cast = ct_active_kernels->casts[x.dtype][kernels->dtype];
  int64_t size = ct_dtype_size(kernels->dtype);
  for (int64_t i = 0; x.column_stride == 1 && i < rows; i++)
    cast(to + i * pitch * size, (const void *[]){ct_matrix_from(x, i, 0).data}, (int)columns);
  _Alignas(CT_CACHE_LINE) char wide[SIDE * LENGTH * sizeof(double)];
  for (int64_t left = 0; x.column_stride != 1 && left < columns; left += SIDE) {
    for (int64_t top = 0; top < rows; top += LENGTH) {
      int64_t width = ct_min(SIDE, columns - left), height = ct_min(LENGTH, rows - top);
      for (int64_t j = 0; j < width; j++)
        cast(wide + j * LENGTH * size, (const void *[]){ct_matrix_from(x, top, left + j).data},
             (int)height);
      kernels->copy(to + (top * pitch + left) * size, pitch,
                    (ct_matrix){wide, 1, LENGTH, kernels->dtype}, height, width);
    }
  }
}

void ct_copy_rows(const ct_panel_kernels *kernels, void *to, int64_t pitch, ct_matrix x,
                  int64_t rows, int64_t columns) {
  if (x.dtype == kernels->dtype)
    kernels->copy(to, pitch, x, rows, columns);
  else
    widen_rows(kernels, to, pitch, x, rows, columns);
}

ct_panels ct_pack(const ct_panel_kernels *kernels, void *to, ct_matrix b, int64_t k, int64_t n) {
  int64_t width = kernels->width, size = ct_dtype_size(kernels->dtype);
  int64_t together = b.column_stride == 1 ? STREAMS : k;
  for (int64_t top = 0; top < k; top += together) {
    for (int64_t left = 0; left < n; left += width)
      ct_copy_rows(kernels, (char *)to + (left * k + top * width) * size, width,
                   ct_matrix_from(b, top, left), ct_min(together, k - top),
                   ct_min(width, n - left));
  }
  return (ct_panels){to, width, k * width};
}

ct_upcoming ct_upcoming_of(const ct_panel_kernels *kernels, ct_matrix x, int64_t rows,
                           int64_t columns, ct_sizes during) {
  enum { HIGHEST_RATE = 12 };
  const bool by_rows = x.column_stride == 1;
  const int64_t size = ct_dtype_size(x.dtype), runs = by_rows ? rows : columns;
  const int64_t pitch = (by_rows ? x.row_stride : x.column_stride) * size;
  const int64_t skew = (int64_t)(((uintptr_t)x.data | (uintptr_t)pitch) % CT_CACHE_LINE != 0);
  const int64_t lines = ct_ceil_div((by_rows ? columns : rows) * size, CT_CACHE_LINE) + skew;
  const int64_t stretches = during.m * during.n * during.k / CT_STRETCH / kernels->lanes;
  if ((!by_rows && x.row_stride != 1) || runs <= 0 || stretches == 0)
    return (ct_upcoming){0};
  return (ct_upcoming){(uintptr_t)x.data, runs, lines * CT_CACHE_LINE, pitch,
                       .rate = ct_min(ct_ceil_div(runs * lines, stretches), HIGHEST_RATE)};
}

// Returns the size of nearly equal parts of `whole`, each of at most about `most`.
static int64_t even_part(int64_t whole, int64_t most) {
  return whole <= most ? whole : ct_ceil_div(ct_ceil_div(whole, ct_ceil_div(whole, most)), 16) * 16;
}

static bool suits_dots(ct_matrix x, int64_t along, ct_dtype dtype) {
  return along == 1 && (x.dtype == dtype || ct_is_half(x.dtype));
}

ct_method ct_method_for(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes s) {
  const ct_dtype dtype = c.dtype;
  const ct_panel_kernels *kernels = ct_panels_for(dtype);
  int64_t size = ct_dtype_size(dtype), lanes = kernels->lanes;
  ct_method method = {kernels, kernels->multiply_with_chores, CT_PACKING,
                      even_part(s.k, DEEPEST / size), CT_BLOCK};
  if (kernels->multiply_within && s.m >= 64 && s.k * s.n <= lanes && a.dtype == dtype &&
      b.dtype == dtype && a.column_stride == 1 && a.row_stride == s.k && c.row_stride == s.n &&
      ct_is_packed(b, s.k, s.n))
    return (ct_method){kernels, kernels->multiply_with_chores, CT_NARROW, s.k, CT_BLOCK};
  bool has_dots = s.k >= lanes;
  if (has_dots && s.m <= ct_min(FEW_ROWS, s.k / 8 + 1) && suits_dots(b, b.row_stride, dtype) &&
      (s.n > 1 || s.m == 1))
    return (ct_method){kernels, kernels->multiply_with_chores, CT_FEW_ROWS,
                       even_part(s.k, LONGEST_DOT), CT_BLOCK};
  if (has_dots && s.n <= ct_min(lanes / 2, s.k / 16 + 1) && suits_dots(a, a.column_stride, dtype))
    return (ct_method){kernels, kernels->multiply_with_chores, CT_FEW_COLUMNS,
                       even_part(s.k, LONGEST_DOT), CT_BLOCK};
  bool is_close = b.row_stride <= kernels->width || s.k * b.row_stride * size <= 16384;
  if (b.column_stride == 1 && b.dtype == dtype && (is_close || s.m <= FEW_ROWS)) {
    method.way = CT_IN_PLACE;
    if (!is_close && b.row_stride * size >= 1024)
      method.depth = ct_ceil_div(s.k, ct_ceil_div(s.k, STREAMS));
  }
  int64_t fitting = (lanes * size == 64 ? LARGE_BLOCK : SMALL_BLOCK) / size / method.depth;
  method.breadth = ct_min(CT_BLOCK, fitting / kernels->width * kernels->width);
  return method;
}

void ct_apply_finish(ct_finish finish, ct_matrix c, int64_t m, int64_t n) {
  if (!finish.addend.data && !finish.activation)
    return;
  ct_value repeated[CT_BLOCK];
  for (int64_t i = 0; i < m; i++) {
    for (int64_t left = 0; left < n; left += CT_BLOCK) {
      int count = (int)ct_min(CT_BLOCK, n - left);
      void *sums = ct_matrix_from(c, i, left).data;
      const void *in[] = {sums, ct_finish_from(finish, i, left).addend.data};
      if (in[1] && finish.addend.column_stride == 0) {
        ct_repeat(repeated, in[1], count, ct_dtype_size(c.dtype));
        in[1] = repeated;
      }
      if (in[1])
        ct_active_kernels->ops[CT_OP_add][c.dtype](sums, in, count);
      if (finish.activation)
        finish.activation(sums, in, count);
    }
  }
}

// Rows of `a` that run along memory, in the dtype of the kernels.
static ct_matrix packed_rows(const ct_panel_kernels *kernels, ct_matrix a, int64_t m, int64_t k,
                             char *scratch) {
  int64_t pitch = (ct_ceil_div(k, kernels->lanes) | 1) * kernels->lanes;
  ct_copy_rows(kernels, scratch, pitch, a, m, k);
  return (ct_matrix){scratch, pitch, 1, kernels->dtype};
}

static void multiply_by_dots(const ct_method *method, ct_matrix few, ct_matrix many, ct_matrix c,
                             ct_sizes s, char *scratch) {
  for (int64_t p = 0; p < s.k; p += method->depth) {
    int64_t depth = ct_min(method->depth, s.k - p);
    ct_matrix rows = ct_matrix_from(few, 0, p);
    if (few.column_stride != 1 || few.dtype != c.dtype)
      rows = packed_rows(method->kernels, rows, s.m, depth, scratch);
    method->kernels->dots(rows, ct_matrix_from(many, p, 0), c, (ct_sizes){s.m, s.n, depth}, p > 0);
  }
}

ct_piece ct_part_of(const ct_piece *whole, ct_sizes start, ct_sizes sizes) {
  const ct_sizes rest = {whole->sizes.m - start.m, whole->sizes.n - start.n,
                         whole->sizes.k - start.k};
  return (ct_piece){ct_matrix_from(whole->a, start.m, start.k),
                    ct_matrix_from(whole->b, start.k, start.n),
                    ct_matrix_from(whole->c, start.m, start.n),
                    {ct_min(sizes.m, rest.m), ct_min(sizes.n, rest.n), ct_min(sizes.k, rest.k)},
                    whole->adds || start.k > 0,
                    sizes.k < rest.k ? (ct_finish){.activation = NULL}
                                     : ct_finish_from(whole->finish, start.m, start.n)};
}

bool ct_packs_rows(const ct_method *method, ct_matrix a) {
  return a.dtype != method->kernels->dtype || (a.column_stride > 64 && method->depth > STREAMS);
}

// Lists what is read after a band that ends at row `bottom`: the next band, or else the first one
// of the next piece, with its first block of `b` if that is a new one.
static void list_upcoming(const ct_method *method, const ct_piece *piece, int64_t bottom,
                          const ct_piece *next, ct_sizes band, ct_upcoming upcoming[2]) {
  const ct_panel_kernels *kernels = method->kernels;
  if (bottom < piece->sizes.m) {
    upcoming[0] = ct_upcoming_of(kernels, ct_matrix_from(piece->a, bottom, 0),
                                 ct_min(piece->sizes.m - bottom, CT_BAND), band.k, band);
  } else if (next) {
    const int64_t depth = ct_min(next->sizes.k, method->depth);
    upcoming[0] = ct_upcoming_of(kernels, next->a, ct_min(next->sizes.m, CT_BAND), depth, band);
    if (next->b.data != piece->b.data)
      upcoming[1] =
          ct_upcoming_of(kernels, next->b, depth, ct_min(next->sizes.n, method->breadth), band);
  }
}

void ct_multiply_block(const ct_method *method, const ct_piece *piece, const ct_piece *next,
                       bool is_packed, char *scratch) {
  const ct_panel_kernels *kernels = method->kernels;
  const ct_sizes s = piece->sizes;
  const ct_panels panels = method->way != CT_PACKING
                               ? (ct_panels){piece->b.data, piece->b.row_stride, kernels->width}
                           : is_packed ? (ct_panels){scratch, kernels->width, s.k * kernels->width}
                                       : ct_pack(kernels, scratch, piece->b, s.k, s.n);
  ct_finish finish = piece->finish;
  const bool has_bias = finish.addend.row_stride == 0 && finish.addend.column_stride == 1;
  ct_chores chores = {.adds = piece->adds, .bias = has_bias ? finish.addend.data : NULL};
  finish.addend.data = has_bias ? NULL : finish.addend.data;
  const bool packs_rows = ct_packs_rows(method, piece->a);
  const bool asks = s.k >= SHORTEST_ASKED && (next || s.m * s.k > LARGEST_UNASKED);
  const int64_t height =
      asks || packs_rows || finish.addend.data || finish.activation ? CT_BAND : s.m;
  for (int64_t top = 0; top < s.m; top += height) {
    const ct_sizes band = {ct_min(height, s.m - top), s.n, s.k};
    ct_matrix rows = ct_matrix_from(piece->a, top, 0), sums = ct_matrix_from(piece->c, top, 0);
    if (asks)
      list_upcoming(method, piece, top + height, next, band, chores.upcoming);
    if (packs_rows)
      rows = packed_rows(kernels, rows, band.m, s.k, scratch + LARGE_BLOCK);
    method->multiply(rows, panels, sums, band, &chores);
    ct_apply_finish(ct_finish_from(finish, top, 0), sums, band.m, s.n);
  }
}

static void multiply_by_tiles(const ct_method *method, const ct_piece *piece, const ct_piece *next,
                              char *scratch) {
  const ct_sizes s = piece->sizes, sizes = {s.m, method->breadth, method->depth};
  ct_piece block = ct_part_of(piece, (ct_sizes){0}, sizes), following = block;
  for (ct_sizes start = {0}; start.n < s.n; block = following) {
    start.k = start.k + sizes.k < s.k ? start.k + sizes.k : 0;
    start.n += start.k == 0 ? sizes.n : 0;
    if (start.n < s.n)
      following = ct_part_of(piece, start, sizes);
    ct_multiply_block(method, &block, start.n < s.n ? &following : next, false, scratch);
  }
}

static void multiply_narrow(const ct_panel_kernels *kernels, ct_matrix a, ct_matrix b, ct_matrix c,
                            ct_sizes s) {
  int64_t rows = kernels->lanes / ct_max(s.k, s.n), done = s.m - s.m % rows;
  kernels->multiply_within(a, b, 0, c.data, (ct_sizes){rows, s.n, s.k}, s.m / rows);
  kernels->multiply_within(ct_matrix_from(a, done, 0), b, 0, ct_matrix_from(c, done, 0).data,
                           (ct_sizes){1, s.n, s.k}, s.m - done);
}

void ct_multiply(const ct_method *method, const ct_piece *piece, const ct_piece *next,
                 char *scratch) {
  const ct_matrix a = piece->a, b = piece->b, c = piece->c;
  const ct_sizes s = piece->sizes;
  if (method->way == CT_FEW_ROWS)
    multiply_by_dots(method, a, b, c, s, scratch);
  if (method->way == CT_FEW_COLUMNS)
    multiply_by_dots(method, ct_transposed(b), ct_transposed(a), ct_transposed(c),
                     (ct_sizes){s.n, s.m, s.k}, scratch);
  if (method->way == CT_NARROW)
    multiply_narrow(method->kernels, a, b, c, s);
  if (method->way >= CT_FEW_ROWS)
    ct_apply_finish(piece->finish, c, s.m, s.n);
  else if (s.n <= method->breadth && s.k <= method->depth)
    ct_multiply_block(method, piece, next, false, scratch);
  else
    multiply_by_tiles(method, piece, next, scratch);
}
