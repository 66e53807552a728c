// The folds and sweeps for the type T; cpu/kernels.h says what they do. A fold spreads a row over
// a fixed number of lanes, so that every instruction set adds in the same order.

#if IS_FLOAT
#define FIELD real
#define WIDE double
#define ARITHMETIC double
#define IS_NAN(x) ((x) != (x))
#define ZERO (-0.0)
#else
#define FIELD whole
#define WIDE int64_t
#define ARITHMETIC uint64_t
#define IS_NAN(x) false
#define ZERO 0
#endif

// How many columns a sweep does before it asks for the same ones of its next rows.
#define PIECE 64
// How many bytes ahead a sum asks for memory.
#define AHEAD 8192

#define PLUS(total, x) ((total) + (x))
#define TIMES(total, x) ((total) * (x))
// HIGHER and LOWER are for numbers, and take one instruction. LARGER and SMALLER are for values
// that may be NaN.
#define HIGHER(best, x) ((x) > (best) ? (x) : (best))
#define LOWER(best, x) ((x) < (best) ? (x) : (best))
#define LARGER(best, x) ((((x) > (best)) | IS_NAN(x)) ? (x) : (best))
#define SMALLER(best, x) ((((x) < (best)) | IS_NAN(x)) ? (x) : (best))

// What is reduced: stored values, or the last steps of a program, which then need no pass of their
// own. Each is rounded to T, as it would be there.
#define STORED(i) x[i]
#define PRODUCT(i) (T)(x[i] * y[i])
#define SQUARED_GAP(i) (T)((T)(x[i] - y[i]) * (T)(x[i] - y[i]))

// Defines row_<name>(x, y, n), which reduces n > 0 terms. `neutral` changes no result, and `widens`
// says that it is a sum of stored float32 values. Widening takes so many instructions that a
// processor would look too few lines ahead by itself, so only that sum asks for memory. All read
// strictly in order, on which the processor's own prefetching depends.
#define ROW(name, Lane, lanes, combine, term, neutral, widens)                         \
  CT_INLINE Lane TYPED(row_##name)(const T *x, const T *y, int64_t n) {                \
    (void)y;                                                                           \
    Lane result = (Lane)term(0);                                                       \
    int64_t i = 1;                                                                     \
    if (n >= 2 * (lanes)) {                                                            \
      Lane lane[lanes];                                                                \
      for (int j = 0; j < (lanes); j++)                                                \
        lane[j] = (Lane)(neutral);                                                     \
      for (i = 0; i + (lanes) <= n; i += (lanes)) {                                    \
        ct_prefetch(x + i, AHEAD, (widens) ? (lanes) * sizeof(T) : 0);                 \
        if ((widens) && add_widened((void *)lane, (const void *)(x + i), 1, 0, lanes)) \
          continue;                                                                    \
        for (int j = 0; j < (lanes); j++)                                              \
          lane[j] = combine(lane[j], (Lane)term(i + j));                               \
      }                                                                                \
      for (int j = 0; j < (lanes) / 2; j++)                                            \
        lane[j] = combine(lane[j], lane[j + (lanes) / 2]);                             \
      for (int j = 0; j < (lanes) / 4; j++)                                            \
        lane[j] = combine(lane[j], lane[j + (lanes) / 4]);                             \
      result = lane[0];                                                                \
      for (int j = 1; j < (lanes) / 4; j++)                                            \
        result = combine(result, lane[j]);                                             \
    }                                                                                  \
    for (; i < n; i++)                                                                 \
      result = combine(result, (Lane)term(i));                                         \
    return result;                                                                     \
  }

ROW(sum, ARITHMETIC, 32, PLUS, STORED, ZERO, IS_FLOAT && sizeof(T) == 4)
ROW(prod, ARITHMETIC, 16, TIMES, STORED, 1, false)
ROW(highest, T, 32, HIGHER, STORED, x[0], false)
ROW(lowest, T, 32, LOWER, STORED, x[0], false)

#if IS_FLOAT
#define PAIR_SUM(name, term)                                                 \
  ROW(name, double, 32, PLUS, term, ZERO, false)                             \
  static double TYPED(sum_##name)(const void *x, const void *y, int64_t n) { \
    return TYPED(row_##name)(x, y, n);                                       \
  }
PAIR_SUM(products, PRODUCT)
PAIR_SUM(squared_gaps, SQUARED_GAP)
#undef PAIR_SUM
#endif

// The first NaN of a row, if it has one.
CT_INLINE T TYPED(nan_or)(T otherwise, const T *x, int64_t n) {
  int found = 0;
  for (int64_t i = 0; i < n; i++)
    found |= IS_NAN(x[i]);
  while (found && !IS_NAN(*x))
    x++;
  return found ? *x : otherwise;
}

CT_INLINE T TYPED(row_max)(const T *x, const T *y, int64_t n) {
  return TYPED(nan_or)(TYPED(row_highest)(x, y, n), x, n);
}

CT_INLINE T TYPED(row_min)(const T *x, const T *y, int64_t n) {
  return TYPED(nan_or)(TYPED(row_lowest)(x, y, n), x, n);
}

// A short cut for columns [left, end) of four rows: without a NaN, an extreme needs neither a wider
// type nor a fixed order. False if it does not apply.
#define SHORT_CUT(name, of_numbers)                                                     \
  CT_INLINE bool TYPED(swept_##name)(WIDE *restrict totals, const T *a, int64_t stride, \
                                     int64_t left, int64_t end) {                       \
    const T *b = a + stride, *c = b + stride, *d = c + stride;                          \
    T four[PIECE];                                                                      \
    int has_nan = 0;                                                                    \
    for (int64_t j = left; j < end; j++) {                                              \
      T va = a[j], vb = b[j], vc = c[j], vd = d[j];                                     \
      T upper = of_numbers(va, vb), lower = of_numbers(vc, vd);                         \
      has_nan |= IS_NAN(va + vb + (vc + vd));                                           \
      four[j - left] = of_numbers(upper, lower);                                        \
    }                                                                                   \
    for (int64_t j = left; !has_nan && j < end; j++) {                                  \
      WIDE total = totals[j], value = four[j - left];                                   \
      totals[j] = of_numbers(total, value);                                             \
    }                                                                                   \
    return !has_nan;                                                                    \
  }

SHORT_CUT(max, HIGHER)
SHORT_CUT(min, LOWER)

#define FOLD(name, Total, combine)                                                          \
  static void TYPED(fold_##name)(ct_accumulator *restrict acc, int64_t * where,             \
                                 const ct_rows *restrict x, int64_t first) {                \
    (void)where, (void)first;                                                               \
    for (int64_t r = 0; r < x->rows; r++) {                                                 \
      Total row = (Total)TYPED(row_##name)((const T *)x->data + r * x->stride, NULL, x->n); \
      acc[r].FIELD = (WIDE)combine((Total)acc[r].FIELD, row);                               \
    }                                                                                       \
  }

FOLD(sum, ARITHMETIC, PLUS)
FOLD(prod, ARITHMETIC, TIMES)
FOLD(max, WIDE, LARGER)
FOLD(min, WIDE, SMALLER)

// A sweep reads its accumulators as a plain array, since GCC does not vectorise over unions. It
// takes four rows at a time, and first offers each piece of them to `short_cut`.
#define SWEEP(name, Total, combine, short_cut)                                              \
  static void TYPED(sweep_##name)(ct_accumulator *restrict acc, int64_t * where,            \
                                  const ct_rows *restrict x, int64_t first) {               \
    (void)where, (void)first;                                                               \
    WIDE *restrict totals = &acc->FIELD;                                                    \
    for (int64_t r = 0; r < x->rows; r += 4) {                                              \
      const T *a = (const T *)x->data + r * x->stride;                                      \
      const int64_t rows = ct_min(4, x->rows - r);                                          \
      for (int64_t left = 0; left < x->n; left += PIECE) {                                  \
        const int64_t end = ct_min(left + PIECE, x->n);                                     \
        for (int ahead = 4; ahead < 8 && rows == 4 && x->n >= PIECE; ahead++)               \
          ct_prefetch(a + left, ahead * x->stride * (int64_t)sizeof(T), PIECE * sizeof(T)); \
        if (rows == 4 && short_cut(totals, a, x->stride, left, end))                        \
          continue;                                                                         \
        for (int64_t k = 0; k < rows; k++) {                                                \
          for (int64_t j = left; j < end; j++)                                              \
            totals[j] = (WIDE)combine((Total)totals[j], (Total)a[k * x->stride + j]);       \
        }                                                                                   \
      }                                                                                     \
    }                                                                                       \
  }

#define NO_SHORT_CUT(...) false
SWEEP(prod, ARITHMETIC, TIMES, NO_SHORT_CUT)
SWEEP(max, WIDE, LARGER, TYPED(swept_max))
SWEEP(min, WIDE, SMALLER, TYPED(swept_min))

// Adds `rows` rows to `width` totals. `width` is a constant.
CT_INLINE void TYPED(add_columns)(WIDE *restrict totals, const T *x, int64_t rows, int64_t stride,
                                  int width) {
  if (IS_FLOAT && sizeof(T) == 4 &&
      add_widened((void *)totals, (const void *)x, rows, stride, width))
    return;
  for (; rows >= 4; rows -= 4, x += 4 * stride) {
    for (int j = 0; j < width; j++)
      totals[j] = (WIDE)((ARITHMETIC)totals[j] + (ARITHMETIC)x[j] + (ARITHMETIC)x[stride + j] +
                         (ARITHMETIC)x[2 * stride + j] + (ARITHMETIC)x[3 * stride + j]);
  }
  for (; rows > 0; rows--, x += stride) {
    for (int j = 0; j < width; j++)
      totals[j] = (WIDE)((ARITHMETIC)totals[j] + (ARITHMETIC)x[j]);
  }
}

// Sums the columns of one band of rows, in each matrix of a stack. Memory is asked for `ahead`
// bytes further on, unless that is 0.
CT_INLINE void TYPED(add_stack)(WIDE *totals, const T *x, int64_t rows, const ct_rows *each,
                                int64_t ahead, int width) {
  const int64_t stride = each->stride, apart = each->apart, pitch = each->pitch;
  for (int64_t k = each->more; k >= 0; k--, totals += pitch, x += apart) {
    for (int64_t r = 0; width == 32 && ahead > 0 && r < rows; r++)
      ct_prefetch(x + r * stride, ahead, 32 * sizeof(T));
    TYPED(add_columns)(totals, x, rows, stride, width);
  }
}

// Each wide row of a band is a stream from memory, and a processor follows only a few streams. So
// bands of wide rows are lower.
static void TYPED(sweep_sum)(ct_accumulator *restrict acc, int64_t *where,
                             const ct_rows *restrict x, int64_t first) {
  (void)where, (void)first;
  WIDE *totals = &acc->FIELD;
  const int64_t n = x->n, band = n < 128 ? 16 : 8, size = sizeof(T);
  // Long rows ask for what lies further along each of them, and short ones for a later band.
  const int64_t usual =
      n * size >= AHEAD / 2 ? AHEAD / band : ct_max(band * x->stride * size, AHEAD);
  for (int64_t top = 0; top < x->rows; top += band) {
    const T *a = (const T *)x->data + top * x->stride;
    const int64_t rows = ct_min(band, x->rows - top);
    const int64_t ahead = rows == 1 ? 0 : usual;
    int64_t j = 0;
    for (; j + 32 <= n; j += 32)
      TYPED(add_stack)(totals + j, a + j, rows, x, ahead, 32);
    for (; j + 8 <= n; j += 8)
      TYPED(add_stack)(totals + j, a + j, rows, x, ahead, 8);
    for (; j + 4 <= n; j += 4)
      TYPED(add_stack)(totals + j, a + j, rows, x, ahead, 4);
    for (; j < n; j++)
      TYPED(add_stack)(totals + j, a + j, rows, x, ahead, 1);
  }
}

#define BEATS(x, compare, best, where) \
  (((x)compare(best)) | (IS_NAN(x) & !IS_NAN(best)) | ((where) < 0))

// Short rows are taken side by side, a vector of them at a time. They have no earlier part.
// The code is long, so bytes and int64, which are rarely searched, go without it.
#define SHORT_FINDER(name, compare)                                                                \
  CT_INLINE void TYPED(short_arg##name)(ct_accumulator *restrict acc, int64_t *restrict where,     \
                                        const ct_rows *restrict x) {                               \
    enum { SIDE = 64 };                                                                            \
    for (int64_t top = 0; top < x->rows; top += SIDE) {                                            \
      const T *rows = (const T *)x->data + top * x->stride;                                        \
      int count = (int)ct_min(SIDE, x->rows - top);                                                \
      T best[SIDE], next[SIDE];                                                                    \
      int at[SIDE];                                                                                \
      for (int r = 0; r < count; r++) {                                                            \
        best[r] = rows[r * x->stride];                                                             \
        at[r] = 0;                                                                                 \
      }                                                                                            \
      for (int j = 1; j < (int)x->n; j++) {                                                        \
        _Pragma("GCC unroll 4") for (int r = 0; r < count; r++) next[r] = rows[r * x->stride + j]; \
        for (int r = 0; r < count; r++) {                                                          \
          T value = next[r], held = best[r];                                                       \
          int place = at[r];                                                                       \
          bool beats = BEATS(value, compare, held, 0);                                             \
          best[r] = beats ? value : held;                                                          \
          at[r] = beats ? j : place;                                                               \
        }                                                                                          \
      }                                                                                            \
      for (int r = 0; r < count; r++) {                                                            \
        acc[top + r].FIELD = best[r];                                                              \
        where[top + r] = at[r];                                                                    \
      }                                                                                            \
    }                                                                                              \
  }

#define FINDER(name, compare)                                                               \
  SHORT_FINDER(name, compare)                                                               \
  static void TYPED(fold_arg##name)(ct_accumulator *restrict acc, int64_t *restrict where,  \
                                    const ct_rows *restrict x, int64_t first) {             \
    if ((IS_FLOAT || sizeof(T) == 4) && x->n <= 32 && x->rows > 1) {                        \
      TYPED(short_arg##name)(acc, where, x);                                                \
      return;                                                                               \
    }                                                                                       \
    for (int64_t r = 0; r < x->rows; r++) {                                                 \
      const T *row = (const T *)x->data + r * x->stride;                                    \
      T best = TYPED(row_##name)(row, NULL, x->n);                                          \
      if (!BEATS((WIDE)best, compare, acc[r].FIELD, where[r]))                              \
        continue;                                                                           \
      int at = CT_BLOCK;                                                                    \
      for (int j = 0; j < (int)x->n; j++) {                                                 \
        int candidate = ((row[j] == best) | IS_NAN(row[j])) ? j : CT_BLOCK;                 \
        at = candidate < at ? candidate : at;                                               \
      }                                                                                     \
      acc[r].FIELD = row[at];                                                               \
      where[r] = first + at;                                                                \
    }                                                                                       \
  }                                                                                         \
  static void TYPED(sweep_arg##name)(ct_accumulator *restrict acc, int64_t *restrict where, \
                                     const ct_rows *restrict x, int64_t first) {            \
    WIDE *restrict totals = &acc->FIELD;                                                    \
    for (int64_t r = 0; r < x->rows; r++, first++) {                                        \
      const T *row = (const T *)x->data + r * x->stride;                                    \
      for (int64_t j = 0; j < x->n; j++) {                                                  \
        WIDE value = row[j], best = totals[j];                                              \
        int64_t at = where[j];                                                              \
        bool beats = BEATS(value, compare, best, at);                                       \
        totals[j] = beats ? value : best;                                                   \
        where[j] = beats ? first : at;                                                      \
      }                                                                                     \
    }                                                                                       \
  }

FINDER(max, >)
FINDER(min, <)

#undef FIELD
#undef WIDE
#undef ARITHMETIC
#undef IS_NAN
#undef ZERO
#undef PIECE
#undef AHEAD
#undef PLUS
#undef TIMES
#undef HIGHER
#undef LOWER
#undef STORED
#undef PRODUCT
#undef SQUARED_GAP
#undef ROW
#undef LARGER
#undef SMALLER
#undef SHORT_CUT
#undef FOLD
#undef SWEEP
#undef NO_SHORT_CUT
#undef BEATS
#undef SHORT_FINDER
#undef FINDER
