// Softmax along rows of the float type T.

// Rows go through exp() a block at a time: a part of a long row, or many short rows together.
static void TYPED(softmax)(void *restrict out, const void *x, int64_t rows, int64_t n,
                           bool take_log) {
  T shifted[CT_BLOCK], powers[CT_BLOCK], largest[CT_BLOCK];
  double totals[CT_BLOCK];
  int64_t together = ct_max(CT_BLOCK / n, 1);
  for (int64_t first = 0; first < rows; first += together) {
    int64_t count = ct_min(together, rows - first);
    const T *from = (const T *)x + first * n;
    T *to = (T *)out + first * n;
    for (int64_t r = 0; r < count; r++) {
      largest[r] = TYPED(row_max)(from + r * n, n);
      totals[r] = 0;
    }
    for (int64_t start = 0; start < n; start += CT_BLOCK) {
      int64_t width = ct_min(CT_BLOCK, n - start);
      for (int64_t r = 0; r < count; r++) {
        for (int64_t j = 0; j < width; j++)
          shifted[r * n + j] = from[r * n + start + j] - largest[r];
      }
      T *kept = take_log ? powers : to + start;
      TYPED(loop_exp)(kept, (const void *[]){shifted}, (int)(count * width));
      for (int64_t r = 0; r < count; r++)
        totals[r] += TYPED(row_sum)(kept + r * n, width);
    }
    for (int64_t r = 0; r < count; r++, from += n, to += n) {
      T top = largest[r], term = (T)(take_log ? log(totals[r]) : 1 / totals[r]);
      for (int64_t j = 0; j < n; j++)
        to[j] = take_log ? (from[j] - top) - term : to[j] * term;
    }
  }
}
