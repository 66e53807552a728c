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

#define PLUS(total, x) ((total) + (x))
#define TIMES(total, x) ((total) * (x))
#define LARGER(best, x) (((x) > (best)) | IS_NAN(x) ? (x) : (best))
#define SMALLER(best, x) (((x) < (best)) | IS_NAN(x) ? (x) : (best))

// Defines row_<name>(x, n), which reduces n > 0 values, and the fold and sweep built on `combine`.
#define REDUCER(name, Lane, Total, lanes, combine)                                              \
  CT_INLINE Lane TYPED(row_##name)(const T *x, int64_t n) {                                     \
    Lane result = (Lane)x[0];                                                                   \
    int64_t i = 1;                                                                              \
    if (n >= 2 * (lanes)) {                                                                     \
      Lane lane[lanes];                                                                         \
      for (int j = 0; j < (lanes); j++)                                                         \
        lane[j] = (Lane)x[j];                                                                   \
      for (i = (lanes); i + (lanes) <= n; i += (lanes)) {                                       \
        for (int j = 0; j < (lanes); j++)                                                       \
          lane[j] = combine(lane[j], (Lane)x[i + j]);                                           \
      }                                                                                         \
      for (int j = 0; j < (lanes) / 2; j++)                                                     \
        lane[j] = combine(lane[j], lane[j + (lanes) / 2]);                                      \
      for (int j = 0; j < (lanes) / 4; j++)                                                     \
        lane[j] = combine(lane[j], lane[j + (lanes) / 4]);                                      \
      result = lane[0];                                                                         \
      for (int j = 1; j < (lanes) / 4; j++)                                                     \
        result = combine(result, lane[j]);                                                      \
    }                                                                                           \
    for (; i < n; i++)                                                                          \
      result = combine(result, (Lane)x[i]);                                                     \
    return result;                                                                              \
  }                                                                                             \
  static void TYPED(fold_##name)(ct_accumulator *restrict acc, int64_t * where, const void *x,  \
                                 int64_t rows, int64_t n, int64_t first) {                      \
    (void)where, (void)first;                                                                   \
    for (int64_t r = 0; r < rows; r++) {                                                        \
      Total row = (Total)TYPED(row_##name)((const T *)x + r * n, n);                            \
      acc[r].FIELD = (WIDE)combine((Total)acc[r].FIELD, row);                                   \
    }                                                                                           \
  }                                                                                             \
  static void TYPED(sweep_##name)(ct_accumulator *restrict acc, int64_t * where, const void *x, \
                                  int64_t rows, int64_t n, int64_t first) {                     \
    (void)where, (void)first;                                                                   \
    for (const T *row = x; rows > 0; rows--, row += n) {                                        \
      for (int64_t j = 0; j < n; j++)                                                           \
        acc[j].FIELD = (WIDE)combine((Total)acc[j].FIELD, (Total)row[j]);                       \
    }                                                                                           \
  }

REDUCER(sum, ARITHMETIC, ARITHMETIC, 32, PLUS)
REDUCER(prod, ARITHMETIC, ARITHMETIC, 16, TIMES)
REDUCER(max, T, WIDE, 32, LARGER)
REDUCER(min, T, WIDE, 32, SMALLER)

#define BEATS(x, compare, best, where) \
  (((x)compare(best)) | (IS_NAN(x) & !IS_NAN(best)) | ((where) < 0))

#define FINDER(name, compare)                                                                 \
  static void TYPED(fold_arg##name)(ct_accumulator *restrict acc, int64_t *restrict where,    \
                                    const void *x, int64_t rows, int64_t n, int64_t first) {  \
    for (int64_t r = 0; r < rows; r++) {                                                      \
      const T *row = (const T *)x + r * n;                                                    \
      T best = TYPED(row_##name)(row, n);                                                     \
      if (!BEATS((WIDE)best, compare, acc[r].FIELD, where[r]))                                \
        continue;                                                                             \
      int at = CT_BLOCK;                                                                      \
      for (int j = 0; j < (int)n; j++) {                                                      \
        int candidate = (row[j] == best) | IS_NAN(row[j]) ? j : CT_BLOCK;                     \
        at = candidate < at ? candidate : at;                                                 \
      }                                                                                       \
      acc[r].FIELD = row[at];                                                                 \
      where[r] = first + at;                                                                  \
    }                                                                                         \
  }                                                                                           \
  static void TYPED(sweep_arg##name)(ct_accumulator *restrict acc, int64_t *restrict where,   \
                                     const void *x, int64_t rows, int64_t n, int64_t first) { \
    for (const T *row = x; rows > 0; rows--, row += n, first++) {                             \
      for (int64_t j = 0; j < n; j++) {                                                       \
        WIDE value = row[j], best = acc[j].FIELD;                                             \
        int64_t at = where[j];                                                                \
        bool beats = BEATS(value, compare, best, at);                                         \
        acc[j].FIELD = beats ? value : best;                                                  \
        where[j] = beats ? first : at;                                                        \
      }                                                                                       \
    }                                                                                         \
  }

FINDER(max, >)
FINDER(min, <)

#undef FIELD
#undef WIDE
#undef ARITHMETIC
#undef IS_NAN
#undef PLUS
#undef TIMES
#undef LARGER
#undef SMALLER
#undef REDUCER
#undef BEATS
#undef FINDER
