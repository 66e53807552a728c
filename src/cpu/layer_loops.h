// Whole layers, for the float type T. cpu/kernels.h says what each computes.

// Defines name(), the float64 sum over i < n of `term`, which may use x, y and centre.
#define ROW_SUM(name, term)                                                                        \
  CT_INLINE double TYPED(name)(const T *x, const T *y, double centre, int64_t n) {                 \
    enum { WIDTH = 16 };                                                                           \
    double lanes[WIDTH] = {0}, total = 0;                                                          \
    int64_t at = 0;                                                                                \
    for (; at + WIDTH <= n; at += WIDTH) {                                                         \
      _Pragma("GCC unroll 2") for (int64_t k = 0, i = at; k < WIDTH; k++, i++) lanes[k] += (term); \
    }                                                                                              \
    for (int k = 0; k < WIDTH / 2; k++)                                                            \
      lanes[k] += lanes[k + WIDTH / 2];                                                            \
    for (int64_t i = at; i < n; i++)                                                               \
      total += (term);                                                                             \
    (void)y, (void)centre;                                                                         \
    return total + (((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +                              \
                    ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7])));                              \
  }

ROW_SUM(plain_sum, x[i])
ROW_SUM(spread_sum, (x[i] - centre) * (x[i] - centre))
ROW_SUM(product_sum, x[i] * y[i])
ROW_SUM(chain_sum, CT_CHAIN_MUL(x[i], y[i]))
#undef ROW_SUM

// Rows go a block at a time: a part of a long row, or many short rows together. ops/softmax.c says
// why the gradient of a probability near 1 is taken from the others.
static void TYPED(softmax_back)(void *const *x, int64_t rows, int64_t n, bool is_log) {
  const T high = (T)(is_log ? log(0.75) : 0.75);
  const int64_t together = ct_max(CT_BLOCK / n, 1), width = ct_min(CT_BLOCK, n);
  T totals[CT_BLOCK], powers[CT_BLOCK];
  for (int64_t first = 0; first < rows; first += together) {
    const int64_t size = ct_min(together, rows - first) * n;
    T *restrict out = (T *)x[0] + first * n;
    const T *y = (const T *)x[1] + first * n, *grad = (const T *)x[2] + first * n;
    for (int64_t at = 0; at < size; at += n) {
      const T total = (T)(is_log ? TYPED(plain_sum)(grad + at, NULL, 0, n)
                                 : TYPED(chain_sum)(grad + at, y + at, 0, n));
      for (int64_t i = 0; i < width; i++)
        totals[at + i] = total;
    }
    int has_top = 0;
    for (int64_t at = 0; at < size; at += CT_BLOCK) {
      const int count = (int)ct_min(CT_BLOCK, size - at);
      if (is_log)
        TYPED(loop_exp)(powers, (const void *[]){y + at}, count);
      for (int i = 0; is_log && i < count; i++)
        out[at + i] = grad[at + i] - CT_CHAIN_MUL(powers[i], totals[i]);
      for (int i = 0; !is_log && i < count; i++)
        out[at + i] = CT_CHAIN_MUL(y[at + i], grad[at + i] - totals[i]);
      for (int i = 0; i < count; i++)
        has_top |= y[at + i] > high;
    }
    for (int64_t at = 0; has_top && at < size; at += n) {
      int top = 0;
      for (int i = 0; i < (int)n; i++)
        top |= y[at + i] > high ? i + 1 : 0;
      if (top > 0) {
        out[at + top - 1] = 0;
        out[at + top - 1] = (T)-TYPED(plain_sum)(out + at, NULL, 0, n);
      }
    }
  }
}

// Writes the standardised row, and returns what it was multiplied by.
CT_INLINE T TYPED(standardize)(T *restrict y, const T *x, int64_t n, double eps, bool centres) {
  double mean = centres ? TYPED(plain_sum)(x, NULL, 0, n) / (double)n : 0;
  T centre = (T)mean, scale = (T)(1 / sqrt(TYPED(spread_sum)(x, NULL, mean, n) / (double)n + eps));
  for (int64_t i = 0; i < n; i++)
    y[i] = (x[i] - centre) * scale;
  return scale;
}

static void TYPED(normalize_row)(void *const *x, int64_t n, double eps, bool centres) {
  T *restrict y = x[0];
  const T *factors = x[2], *terms = x[3];
  TYPED(standardize)(y, x[1], n, eps, centres);
  for (int64_t i = 0; factors && i < n; i++)
    y[i] *= factors[i];
  for (int64_t i = 0; terms && i < n; i++)
    y[i] += terms[i];
}

// A row whose gradient is all zeros gives zeros, whatever its values.
static void TYPED(normalize_back)(void *const *x, int64_t n, double eps, bool centres) {
  T *restrict y = x[0], *restrict for_weight = x[1], *restrict for_bias = x[2], weighted[CT_BLOCK];
  const T *factors = x[4], *grad = x[5];
  int is_used = 0;
  for (int64_t i = 0; i < n; i++)
    is_used |= grad[i] != 0;
  if (!is_used) {
    memset(y, 0, (size_t)n * sizeof(T));
    return;
  }
  const T scale = TYPED(standardize)(y, x[3], n, eps, centres);
  double totals[2] = {0};
  for (int64_t at = 0; at < n; at += CT_BLOCK) {
    const int64_t count = ct_min(CT_BLOCK, n - at);
    for (int64_t k = 0, i = at; k < count; k++, i++) {
      weighted[k] = factors ? grad[i] * factors[i] : grad[i];
      for_weight[i] += grad[i] * y[i];
      for_bias[i] += grad[i];
    }
    totals[0] += centres ? TYPED(plain_sum)(weighted, NULL, 0, count) : 0;
    totals[1] += TYPED(product_sum)(weighted, y + at, 0, count);
  }
  const T mean = (T)(totals[0] / (double)n), slope = (T)(totals[1] / (double)n);
  for (int64_t i = 0; i < n; i++)
    y[i] = (((factors ? grad[i] * factors[i] : grad[i]) - mean) - y[i] * slope) * scale;
}

// The last NaN wins, and otherwise the first of equal values.
static void TYPED(keep_larger)(void *best, int64_t *restrict where, const void *values, int64_t n,
                               int64_t position) {
  T *restrict held = best;
  const T *x = values;
  for (int64_t i = 0; where && i < n; i++) {
    int64_t before = where[i];
    where[i] = ((x[i] > held[i]) | (x[i] != x[i])) ? position : before;
  }
  for (int64_t i = 0; i < n; i++) {
    T value = x[i], before = held[i];
    held[i] = ((value > before) | (value != value)) ? value : before;
  }
}
