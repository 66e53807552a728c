// The sparse products of cpu/kernels.h, for the type T. The time goes into fetching rows of the
// dense matrix, so those of later entries are asked for early.

// Where the row of entry `at` ends.
CT_INLINE int64_t TYPED(row_end)(const ct_entries *e, int64_t at, int64_t end, uint64_t start) {
  while (at < end && e->keys[at] - start < e->columns)
    at++;
  return at;
}

// Runs the statement for each row that has entries: those from `at` to `next`, with keys from
// `start`.
#define EACH_ROW(e, at, end)                                      \
  for (uint64_t row, start, next; at < end; at = (int64_t)next)   \
    if (row = e->keys[at] / e->columns, start = row * e->columns, \
        next = (uint64_t)TYPED(row_end)(e, at, end, start), row < e->rows)

// Prefetches the dense row of a later entry. Near the end of a row it guesses that the next row
// follows, and a wrong guess costs nothing.
CT_INLINE void TYPED(fetch_ahead)(const ct_entries *e, const T *matrix, int64_t at, uint64_t start,
                                  int64_t bytes) {
  enum { AHEAD = 12 };
  uint64_t column = e->keys[ct_min(at + AHEAD, e->count - 1)] - start;
  column -= column >= e->columns ? e->columns : 0;
  ct_prefetch(matrix, (int64_t)(column * (uint64_t)e->width * sizeof(T) % ((uint64_t)1 << 60)),
              bytes);
}

#if IS_FLOAT
#define TOTAL double
#define SUM double
#else
#define TOTAL T
#define SUM U
#endif

// `n` is a constant wherever these are inlined, so that the totals stay in registers.
CT_INLINE void TYPED(sum_run)(const ct_entries *e, int64_t at, int64_t end, uint64_t start,
                              const T *dense, T *out, int n) {
  const T *values = e->first;
  const int64_t width = e->width;
  U totals[256 / sizeof(U)];
  for (int j = 0; j < n; j++)
    totals[j] = 0;
  for (; at < end; at++) {
    const T *from = dense + (int64_t)(e->keys[at] - start) * width;
    if (n > 1)
      TYPED(fetch_ahead)(e, dense, at, start, n * (int64_t)sizeof(T));
#pragma GCC unroll 8
    for (int j = 0; j < n; j++)
      totals[j] += (U)values[at] * (U)from[j];
  }
  for (int j = 0; j < n; j++)
    out[j] = (T)totals[j];
}

// A long sum of floats would drift, so its runs are added in float64.
CT_INLINE void TYPED(sum_strip)(const ct_entries *e, int64_t at, int64_t end, uint64_t start,
                                const T *dense, T *out, int n) {
  enum { RUN = 128 };
  SUM totals[256 / sizeof(U)];
  for (int j = 0; j < n; j++)
    totals[j] = 0;
  for (int64_t from = at; from < end; from += RUN) {
    TYPED(sum_run)(e, from, ct_min(from + RUN, end), start, dense, out, n);
    for (int j = 0; j < n && end - at > RUN; j++)
      out[j] = (T)(totals[j] += (SUM)out[j]);
  }
}

static void TYPED(sparse_rows)(const ct_entries *e, int64_t at, int64_t end) {
  enum { WIDEST = 256 / sizeof(U) };
  EACH_ROW(e, at, end) {
    T *out = (T *)e->out + (int64_t)row * e->width;
    int64_t left = 0;
#define STRIPS(n)                             \
  for (; e->width - left >= (n); left += (n)) \
    TYPED(sum_strip)(e, at, (int64_t)next, start, (const T *)e->dense + left, out + left, n);
    if (IS_FLOAT) {
      STRIPS(WIDEST)
      STRIPS(WIDEST / 2)
    }
    STRIPS(WIDEST / 4)
    STRIPS(4)
    STRIPS(1)
#undef STRIPS
  }
}

static void TYPED(sparse_columns)(const ct_entries *given, int64_t at, int64_t end) {
  const ct_entries own = *given, *e = &own;
  EACH_ROW(e, at, end) {
    const T *restrict from = (const T *)e->dense + (int64_t)row * e->width;
    for (; at < (int64_t)next; at++) {
      uint64_t column = e->keys[at] - start;
      if (column - e->first_column >= e->column_count)
        continue;
      TOTAL *restrict out = (TOTAL *)e->out + (int64_t)column * e->width;
      SUM value = (SUM)((const T *)e->first)[at];
      if (e->width == 1) {
        *out = (TOTAL)((SUM)*out + value * (SUM)*from);
        continue;
      }
      for (int64_t j = 0; j < e->width; j++)
        out[j] = (TOTAL)((SUM)out[j] + value * (SUM)from[j]);
    }
  }
}

#if IS_FLOAT
static void TYPED(sparse_samples)(const ct_entries *e, int64_t at, int64_t end) {
  EACH_ROW(e, at, end) {
    const T *left = (const T *)e->first + (int64_t)row * e->width, *right = e->dense;
    for (; at < (int64_t)next && e->width > 0; at++) {
      TYPED(fetch_ahead)(e, right, at, start, ct_min(e->width * (int64_t)sizeof(T), 256));
      ((T *)e->out)[at] =
          (T)TYPED(sum_products)(left, right + (int64_t)(e->keys[at] - start) * e->width, e->width);
    }
  }
}
#endif

#undef EACH_ROW
#undef TOTAL
#undef SUM
