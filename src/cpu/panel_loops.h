// The kernels of cpu/panels.h for the vectors of cpu/vector.h. Undefines SIZE.
#include "cpu/vector.h"

#include "cpu/lane_loops.h"

#define MULTIPLY_ADD OWN(mul_add)
#include "cpu/tile_loops.h"

#define DOT_ROWS VECTORS
#define DOT_COLUMNS (LANES < 4 ? LANES : 4)

static void OWN(multiply)(ct_matrix a, ct_panels b, ct_matrix c, ct_sizes sizes, bool adds) {
  OWN(multiply_with_chores)(a, b, c, sizes, &(ct_chores){.adds = adds});
}

// Dot products

// Elements [p, p + count) of a column. `dtype` is a half float, or CT_AUTO for T.
CT_INLINE vec OWN(load_column)(const char *column, int64_t p, int count, ct_dtype dtype) {
  const uint16_t *halves = (const uint16_t *)column + p;
  if (dtype == CT_AUTO)
    return count == LANES ? OWN(load)((const T *)column + p)
                          : OWN(load_part)((const T *)column + p, count);
  if (count == LANES)
    return OWN(load_halves)(halves, dtype);
  uint16_t padded[LANES] = {0};
  for (int i = 0; i < count; i++)
    padded[i] = halves[i];
  return OWN(load_halves)(padded, dtype);
}

CT_INLINE void OWN(dot_step)(vec sums[DOT_ROWS][DOT_COLUMNS], const T *a, int64_t down,
                             const char *const *columns, int64_t p, int count, int rows,
                             ct_dtype dtype) {
  vec others[DOT_COLUMNS];
  UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) {
    others[j] = OWN(load_column)(columns[j], p, count, dtype);
  }
  UNROLLED for (int i = 0; i < rows; i++) {
    vec own = OWN(load_column)((const char *)(a + i * down), p, count, CT_AUTO);
    UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) {
      sums[i][j] = OWN(mul_add)(own, others[j], sums[i][j]);
    }
  }
}

// The total of each vector's lanes.
CT_INLINE void OWN(totals)(vec sums[DOT_COLUMNS], T totals[LANES]) {
  UNROLLED for (int half = DOT_COLUMNS / 2; half > 0; half /= 2) {
    UNROLLED for (int j = 0; j < half; j++) {
      sums[j] = ZIPPED_LOW(sums[j], sums[j + half]) + ZIPPED_HIGH(sums[j], sums[j + half]);
    }
  }
  OWN(store)(totals, sums[0]);
  UNROLLED for (int half = LANES / 2; half >= DOT_COLUMNS; half /= 2) {
    UNROLLED for (int j = 0; j < half; j++) totals[j] += totals[j + half];
  }
}

// `rows` and `dtype` are constants. Of the columns, the first `wanted` are stored. At element p,
// column j asks for the memory `ahead[0] + j * ahead[1] + p * ahead[2]` bytes past the first
// column.
CT_INLINE void OWN(dot_tile)(const T *a, int64_t down, const char *const *columns,
                             const int64_t ahead[3], ct_matrix c, int wanted, int64_t k, bool adds,
                             int rows, ct_dtype dtype) {
  vec sums[DOT_ROWS][DOT_COLUMNS];
  UNROLLED for (int i = 0; i < rows; i++) {
    UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) sums[i][j] = (vec){0};
  }
  int64_t p = 0;
  for (; p + LANES <= k; p += LANES) {
    UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) {
      ct_prefetch(columns[0], ahead[0] + j * ahead[1] + p * ahead[2], 1);
    }
    OWN(dot_step)(sums, a, down, columns, p, LANES, rows, dtype);
  }
  if (p < k)
    OWN(dot_step)(sums, a, down, columns, p, (int)(k % LANES), rows, dtype);
  UNROLLED for (int i = 0; i < rows; i++) {
    T totals[LANES], *to = (T *)c.data + i * c.row_stride;
    OWN(totals)(sums[i], totals);
    for (int j = 0; j < wanted; j++, to += c.column_stride) {
      bool is_na =
          dtype != CT_AUTO && totals[j] != totals[j] && has_na((const uint16_t *)columns[j], k);
      *to = is_na ? (T)ct_from_bits_f32(CT_NA_F32) : adds ? *to + totals[j] : totals[j];
    }
  }
}

CT_INLINE void OWN(dots_of)(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes, bool adds,
                            ct_dtype dtype) {
  const int64_t size = dtype == CT_AUTO ? SIZE : 2, apart = b.column_stride * size;
  // Short columns are asked for a page or so ahead, and long ones further along themselves. Short
  // ones that adjoin are asked for in the order of memory, which delivers them a fifth faster.
  const bool is_long = apart > 8192, is_in_order = !is_long && b.column_stride == sizes.k;
  const int64_t ahead[] = {is_long ? 1024 : ct_ceil_div(2048, apart + 1) * DOT_COLUMNS * apart,
                           is_in_order ? LANES * size : apart,
                           is_in_order ? DOT_COLUMNS * size : size};
  for (int64_t left = 0; left < sizes.n; left += DOT_COLUMNS) {
    const int wanted = (int)ct_min(DOT_COLUMNS, sizes.n - left);
    const char *columns[DOT_COLUMNS];
    UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) {
      columns[j] = (const char *)b.data + (left + ct_min(j, wanted - 1)) * apart;
    }
    for (int64_t top = 0, rows; top < sizes.m; top += rows) {
      const T *own = (const T *)a.data + top * a.row_stride;
      ct_matrix to = {(T *)c.data + top * c.row_stride + left * c.column_stride, c.row_stride,
                      c.column_stride, c.dtype};
      rows = sizes.m - top >= DOT_ROWS ? DOT_ROWS : ct_min(sizes.m - top, 2);
      UNROLLED for (int r = 1; r <= DOT_ROWS; r *= 2) {
        if (r == rows)
          OWN(dot_tile)(own, a.row_stride, columns, ahead, to, wanted, sizes.k, adds, r, dtype);
      }
    }
  }
}

static void OWN(dots)(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes, bool adds) {
  if (SIZE == 4 && b.dtype == CT_FLOAT16)
    OWN(dots_of)(a, b, c, sizes, adds, CT_FLOAT16);
  else if (SIZE == 4 && b.dtype == CT_BFLOAT16)
    OWN(dots_of)(a, b, c, sizes, adds, CT_BFLOAT16);
  else
    OWN(dots_of)(a, b, c, sizes, adds, CT_AUTO);
}

// Tiny products round each term, as the plain loop does, so a stack gives what its matrices do.

static void OWN(multiply_abreast)(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes) {
  for (int64_t i = 0; i < sizes.m; i++) {
    for (int64_t j = 0; j < sizes.n; j++) {
      const T *x = (const T *)a.data + i * a.row_stride,
              *y = (const T *)b.data + j * b.column_stride;
      T *to = (T *)c.data + i * c.row_stride + j * c.column_stride;
      vec sums[VECTORS] = {{0}};
      for (int64_t p = 0; p < sizes.k; p++, x += a.column_stride, y += b.row_stride) {
        UNROLLED for (int v = 0; v < VECTORS; v++) {
          sums[v] += OWN(load)(x + v * LANES) * OWN(load)(y + v * LANES);
        }
      }
      UNROLLED for (int v = 0; v < VECTORS; v++) OWN(store)(to + v * LANES, sums[v]);
    }
  }
}

// Products inside one vector

static void OWN(multiply_within)(ct_matrix a, ct_matrix b, int64_t b_step, void *c, ct_sizes s,
                                 int64_t count) {
  const int in_a = (int)(s.m * s.k), in_b = (int)(s.k * s.n), in_c = (int)(s.m * s.n);
  OWN(integers) from_a[LANES], from_b[LANES];
  for (int p = 0; p < s.k; p++) {
    for (int lane = 0, i = 0, j = 0; lane < LANES;
         lane++, j = j + 1 < s.n ? j + 1 : 0, i += j == 0) {
      from_a[p][lane] = lane < in_c ? (INTEGER)(i * a.row_stride + p * a.column_stride) : 0;
      from_b[p][lane] = (INTEGER)(p * b.row_stride + j * b.column_stride);
    }
  }
  const T *x = a.data, *y = b.data;
  for (T *to = c; count > 0; count--, x += in_a, y += b_step, to += in_c) {
    vec left = OWN(load_part)(x, in_a), right = OWN(load_part)(y, in_b), sums = {0};
    for (int p = 0; p < s.k; p++)
      sums += OWN(picked)(left, from_a[p]) * OWN(picked)(right, from_b[p]);
    if (count * in_c >= LANES)
      OWN(store)(to, sums);
    else
      OWN(store_part)(to, sums, in_c);
  }
}

// Copies

// Transposes up to LANES by LANES elements, whose columns are `apart` elements from each other in
// `from`.
CT_INLINE void OWN(turn_square)(T *to, int64_t pitch, const T *from, int64_t apart, int rows,
                                int columns) {
  vec x[LANES], y[LANES];
  UNROLLED for (int j = 0; j < LANES; j++) {
    const T *column = from + ct_min(j, columns - 1) * apart;
    ct_prefetch(column, LANES * apart * SIZE, 1);
    x[j] = rows == LANES ? OWN(load)(column) : OWN(load_part)(column, rows);
  }
  // Each square of BLOCK by BLOCK is turned where it lies, and then those squares change places.
  UNROLLED for (int round = 1; round < BLOCK; round *= 2) {
    UNROLLED for (int j = 0; j < LANES; j += 2) {
      const int first = j / BLOCK * BLOCK + j % BLOCK / 2;
      y[j] = ZIPPED_IN_BLOCKS(x[first], x[first + BLOCK / 2], 0);
      y[j + 1] = ZIPPED_IN_BLOCKS(x[first], x[first + BLOCK / 2], 1);
    }
    UNROLLED for (int j = 0; j < LANES; j++) x[j] = y[j];
  }
  UNROLLED for (int round = BLOCK; round < LANES; round *= 2) {
    UNROLLED for (int j = 0; j < LANES / 2; j++) {
      const int first = j / BLOCK * 2 * BLOCK + j % BLOCK;
      y[j] = EVERY_OTHER_BLOCK(x[first], x[first + BLOCK], 0);
      y[j + LANES / 2] = EVERY_OTHER_BLOCK(x[first], x[first + BLOCK], 1);
    }
    UNROLLED for (int j = 0; j < LANES; j++) x[j] = y[j];
  }
  UNROLLED for (int i = 0; i < LANES; i++, to += pitch) {
    if (i < rows && columns == LANES)
      OWN(store)(to, x[i]);
    else if (i < rows)
      OWN(store_part)(to, x[i], columns);
  }
}

static void OWN(turn)(T *to, int64_t pitch, const T *from, int64_t apart, int64_t rows,
                      int64_t columns) {
  for (int64_t left = 0; left < columns; left += LANES, to += LANES, from += LANES * apart) {
    int64_t top = 0;
    for (; top + LANES <= rows && left + LANES <= columns; top += LANES)
      OWN(turn_square)(to + top * pitch, pitch, from + top, apart, LANES, LANES);
    for (; top < rows; top += LANES) {
      int height = (int)ct_min(LANES, rows - top), width = (int)ct_min(LANES, columns - left);
      OWN(turn_square)(to + top * pitch, pitch, from + top, apart, height, width);
    }
  }
}

static void OWN(copy)(void *out, int64_t pitch, ct_matrix x, int64_t rows, int64_t columns) {
  T *to = out;
  const T *from = x.data;
  if (x.column_stride != 1 && x.row_stride == 1 && rows > 1) {
    OWN(turn)(to, pitch, from, x.column_stride, rows, columns);
    return;
  }
  for (int64_t i = 0; i < rows; i++, to += pitch, from += x.row_stride) {
    int64_t j = 0;
    if (x.column_stride == 1 && columns == WIDTH)
      ct_prefetch(from, 2 * WIDTH * SIZE, WIDTH * SIZE);
    for (; x.column_stride == 1 && j + LANES <= columns; j += LANES)
      OWN(store)(to + j, OWN(load)(from + j));
    if (x.column_stride == 1 && j < columns)
      OWN(store_part)(to + j, OWN(load_part)(from + j, (int)(columns - j)), (int)(columns - j));
    for (; x.column_stride != 1 && j < columns; j++)
      memcpy(to + j, from + j * x.column_stride, SIZE);
  }
}

#include "cpu/fourier_loops.h"

static const ct_panel_kernels OWN(kernels) = {SIZE == 4 ? CT_FLOAT32 : CT_FLOAT64,
                                              LANES,
                                              WIDTH,
                                              OWN(multiply),
                                              OWN(multiply_with_chores),
                                              OWN(dots),
                                              OWN(multiply_abreast),
                                              PICKS_LANES ? OWN(multiply_within) : NULL,
                                              OWN(copy),
                                              OWN(shift_scores),
                                              OWN(scale_lanes),
                                              OWN(total_lanes),
                                              OWN(score_slopes),
                                              OWN(add_products),
                                              OWN(fourier)};

#undef SIZE
