// Softmax for the float type T; cpu/kernels.h says what the two loops do.

// exp() goes in pieces, between which the memory that comes next is asked for.
CT_INLINE void TYPED(exp_ahead)(T *restrict out, const T *x, int64_t n, const T *next_input,
                                const T *next_output) {
  enum { PIECE = 128 };
  for (int64_t at = 0; at < n; at += PIECE) {
    ct_prefetch(next_input, at * (int64_t)sizeof(T), PIECE * sizeof(T));
    ct_prefetch(next_output, at * (int64_t)sizeof(T), PIECE * sizeof(T));
    TYPED(loop_exp)(out + at, (const void *[]){x + at}, (int)ct_min(PIECE, n - at));
  }
}

// Rows go through exp() a block at a time: a part of a long row, or many short rows together.
static void TYPED(softmax_rows)(void *restrict out, const void *x, int64_t rows, int64_t n,
                                bool take_log) {
  T shifted[CT_BLOCK], powers[CT_BLOCK], largest[CT_BLOCK];
  double totals[CT_BLOCK];
  int64_t together = ct_max(CT_BLOCK / n, 1);
  for (int64_t first = 0; first < rows; first += together) {
    int64_t count = ct_min(together, rows - first), next = first + count < rows ? count * n : 0;
    const T *from = (const T *)x + first * n;
    T *to = (T *)out + first * n;
    for (int64_t r = 0; r < count; r++) {
      largest[r] = TYPED(row_highest)(from + r * n, NULL, n);
      totals[r] = 0;
    }
    for (int64_t start = 0; start < n; start += CT_BLOCK) {
      int64_t width = ct_min(CT_BLOCK, n - start);
      for (int64_t r = 0; r < count; r++) {
        for (int64_t j = 0; j < width; j++)
          shifted[r * n + j] = from[r * n + start + j] - largest[r];
      }
      T *kept = take_log ? powers : to + start;
      TYPED(exp_ahead)(kept, shifted, count * width, from + next + start, to + next + start);
      for (int64_t r = 0; r < count; r++)
        totals[r] += TYPED(row_sum)(kept + r * n, NULL, width);
    }
    for (int64_t r = 0; r < count; r++, from += n, to += n) {
      T top = largest[r], term = (T)(take_log ? log(totals[r]) : 1 / totals[r]);
      if (take_log) {
        for (int64_t j = 0; j < n; j++)
          to[j] = (from[j] - top) - term;
      } else {
        for (int64_t j = 0; j < n; j++)
          to[j] *= term;
      }
    }
  }
}

static void TYPED(softmax_columns)(void *restrict out, const void *x, int64_t rows, int64_t n,
                                   int64_t stride, bool take_log) {
  enum { ROWS_AHEAD = 8 };
  T shifted[CT_BLOCK], powers[CT_BLOCK], largest[CT_BLOCK], terms[CT_BLOCK];
  double totals[CT_BLOCK];
  for (int64_t j = 0; j < n; j++) {
    largest[j] = -INFINITY;
    totals[j] = 0;
  }
  for (int64_t r = 0; r < rows; r++) {
    const T *from = (const T *)x + r * stride;
    ct_prefetch(from, ROWS_AHEAD * stride * (int64_t)sizeof(T), n * (int64_t)sizeof(T));
    for (int64_t j = 0; j < n; j++)
      largest[j] = from[j] > largest[j] ? from[j] : largest[j];
  }
  for (int64_t r = 0; r < rows; r++) {
    const T *from = (const T *)x + r * stride;
    T *to = (T *)out + r * stride, *kept = take_log ? powers : to;
    int64_t next = r + ROWS_AHEAD < rows ? ROWS_AHEAD * stride : 0;
    for (int64_t j = 0; j < n; j++)
      shifted[j] = from[j] - largest[j];
    TYPED(exp_ahead)(kept, shifted, n, from + next, to + next);
    for (int64_t j = 0; j < n; j++)
      totals[j] += kept[j];
  }
  for (int64_t j = 0; j < n; j++)
    terms[j] = (T)(take_log ? FN(log1p)((T)(totals[j] - 1)) : 1 / totals[j]);
  for (int64_t r = rows - 1; r >= 0; r--) {
    const T *from = (const T *)x + r * stride;
    T *to = (T *)out + r * stride;
    ct_prefetch(take_log ? from : to, -ROWS_AHEAD * stride * (int64_t)sizeof(T),
                n * (int64_t)sizeof(T));
    if (take_log) {
      for (int64_t j = 0; j < n; j++)
        to[j] = (from[j] - largest[j]) - terms[j];
    } else {
      for (int64_t j = 0; j < n; j++)
        to[j] *= terms[j];
    }
  }
}
