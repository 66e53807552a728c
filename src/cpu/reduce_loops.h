// The folds and sweeps for the type T; cpu/kernels.h says what they do. A fold spreads a row over
// a fixed number of lanes, so that every instruction set adds in the same order.

#if IS_FLOAT
#define FIELD real
#define WIDE double
#define ARITHMETIC double
#define IS_NAN(x) ((x) != (x))
#else
#define FIELD whole
#define WIDE int64_t
#define ARITHMETIC uint64_t
#define IS_NAN(x) false
#endif

// How many bytes ahead of its reads a fold asks for memory.
#define AHEAD 4096

#define PLUS(total, x) ((total) + (x))
#define TIMES(total, x) ((total) * (x))
// Of numbers, which is one instruction; and of values that may be NaN.
#define HIGHER(best, x) ((x) > (best) ? (x) : (best))
#define LOWER(best, x) ((x) < (best) ? (x) : (best))
#define LARGER(best, x) (((x) > (best)) | IS_NAN(x) ? (x) : (best))
#define SMALLER(best, x) (((x) < (best)) | IS_NAN(x) ? (x) : (best))

// Defines row_<name>(x, n), which reduces n > 0 values.
#define ROW(name, Lane, lanes, combine)                                                           \
  CT_INLINE Lane TYPED(row_##name)(const T *x, int64_t n) {                                       \
    Lane result = (Lane)x[0];                                                                     \
    int64_t i = 1;                                                                                \
    if (n >= 2 * (lanes)) {                                                                       \
      Lane lane[lanes];                                                                           \
      for (int j = 0; j < (lanes); j++)                                                           \
        lane[j] = (Lane)x[j];                                                                     \
      for (i = (lanes); i + 4 * (lanes) <= n; i += 4 * (lanes)) {                                 \
        const T *a = x + i, *b = a + (lanes), *c = b + (lanes), *d = c + (lanes);                 \
        ct_prefetch(a, AHEAD, 4 * sizeof(T) * (lanes));                                           \
        for (int j = 0; j < (lanes); j++) {                                                       \
          Lane first = combine((Lane)a[j], (Lane)b[j]), second = combine((Lane)c[j], (Lane)d[j]); \
          Lane both = combine(first, second);                                                     \
          lane[j] = combine(lane[j], both);                                                       \
        }                                                                                         \
      }                                                                                           \
      for (; i + (lanes) <= n; i += (lanes)) {                                                    \
        for (int j = 0; j < (lanes); j++)                                                         \
          lane[j] = combine(lane[j], (Lane)x[i + j]);                                             \
      }                                                                                           \
      for (int j = 0; j < (lanes) / 2; j++)                                                       \
        lane[j] = combine(lane[j], lane[j + (lanes) / 2]);                                        \
      for (int j = 0; j < (lanes) / 4; j++)                                                       \
        lane[j] = combine(lane[j], lane[j + (lanes) / 4]);                                        \
      result = lane[0];                                                                           \
      for (int j = 1; j < (lanes) / 4; j++)                                                       \
        result = combine(result, lane[j]);                                                        \
    }                                                                                             \
    for (; i < n; i++)                                                                            \
      result = combine(result, (Lane)x[i]);                                                       \
    return result;                                                                                \
  }

ROW(sum, ARITHMETIC, 32, PLUS)
ROW(prod, ARITHMETIC, 16, TIMES)
ROW(highest, T, 32, HIGHER)
ROW(lowest, T, 32, LOWER)

// The first NaN of a row, if it has one.
CT_INLINE T TYPED(nan_or)(T otherwise, const T *x, int64_t n) {
  int found = 0;
  for (int64_t i = 0; i < n; i++)
    found |= IS_NAN(x[i]);
  while (found && !IS_NAN(*x))
    x++;
  return found ? *x : otherwise;
}

CT_INLINE T TYPED(row_max)(const T *x, int64_t n) {
  return TYPED(nan_or)(TYPED(row_highest)(x, n), x, n);
}

CT_INLINE T TYPED(row_min)(const T *x, int64_t n) {
  return TYPED(nan_or)(TYPED(row_lowest)(x, n), x, n);
}

#define REDUCER(name, Total, combine)                                                       \
  static void TYPED(fold_##name)(ct_accumulator *restrict acc, int64_t * where, ct_rows x,  \
                                 int64_t first) {                                           \
    (void)where, (void)first;                                                               \
    for (int64_t r = 0; r < x.rows; r++) {                                                  \
      Total row = (Total)TYPED(row_##name)((const T *)x.data + r * x.stride, x.n);          \
      acc[r].FIELD = (WIDE)combine((Total)acc[r].FIELD, row);                               \
    }                                                                                       \
  }                                                                                         \
  static void TYPED(sweep_##name)(ct_accumulator *restrict acc, int64_t * where, ct_rows x, \
                                  int64_t first) {                                          \
    (void)where, (void)first;                                                               \
    int64_t r = 0;                                                                          \
    for (; r + 4 <= x.rows; r += 4) {                                                       \
      const T *a = (const T *)x.data + r * x.stride, *b = a + x.stride, *c = b + x.stride,  \
              *d = c + x.stride;                                                            \
      for (int64_t j = 0; j < x.n; j++) {                                                   \
        Total total = combine((Total)acc[j].FIELD, (Total)a[j]);                            \
        total = combine(total, (Total)b[j]);                                                \
        total = combine(total, (Total)c[j]);                                                \
        acc[j].FIELD = (WIDE)combine(total, (Total)d[j]);                                   \
      }                                                                                     \
    }                                                                                       \
    for (; r < x.rows; r++) {                                                               \
      const T *row = (const T *)x.data + r * x.stride;                                      \
      for (int64_t j = 0; j < x.n; j++)                                                     \
        acc[j].FIELD = (WIDE)combine((Total)acc[j].FIELD, (Total)row[j]);                   \
    }                                                                                       \
  }

REDUCER(sum, ARITHMETIC, PLUS)
REDUCER(prod, ARITHMETIC, TIMES)
REDUCER(max, WIDE, LARGER)
REDUCER(min, WIDE, SMALLER)

#define BEATS(x, compare, best, where) \
  (((x)compare(best)) | (IS_NAN(x) & !IS_NAN(best)) | ((where) < 0))

#define FINDER(name, compare)                                                               \
  static void TYPED(fold_arg##name)(ct_accumulator *restrict acc, int64_t *restrict where,  \
                                    ct_rows x, int64_t first) {                             \
    for (int64_t r = 0; r < x.rows; r++) {                                                  \
      const T *row = (const T *)x.data + r * x.stride;                                      \
      T best = TYPED(row_##name)(row, x.n);                                                 \
      if (!BEATS((WIDE)best, compare, acc[r].FIELD, where[r]))                              \
        continue;                                                                           \
      int at = CT_BLOCK;                                                                    \
      for (int j = 0; j < (int)x.n; j++) {                                                  \
        int candidate = (row[j] == best) | IS_NAN(row[j]) ? j : CT_BLOCK;                   \
        at = candidate < at ? candidate : at;                                               \
      }                                                                                     \
      acc[r].FIELD = row[at];                                                               \
      where[r] = first + at;                                                                \
    }                                                                                       \
  }                                                                                         \
  static void TYPED(sweep_arg##name)(ct_accumulator *restrict acc, int64_t *restrict where, \
                                     ct_rows x, int64_t first) {                            \
    for (int64_t r = 0; r < x.rows; r++, first++) {                                         \
      const T *row = (const T *)x.data + r * x.stride;                                      \
      for (int64_t j = 0; j < x.n; j++) {                                                   \
        WIDE value = row[j], best = acc[j].FIELD;                                           \
        int64_t at = where[j];                                                              \
        bool beats = BEATS(value, compare, best, at);                                       \
        acc[j].FIELD = beats ? value : best;                                                \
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
#undef AHEAD
#undef PLUS
#undef TIMES
#undef HIGHER
#undef LOWER
#undef ROW
#undef LARGER
#undef SMALLER
#undef REDUCER
#undef BEATS
#undef FINDER
