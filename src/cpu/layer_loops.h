// Whole layers, for the float type T. core/device.h says what each computes.

// As in the composed form, sums are float64.
static void TYPED(normalize_row)(void *restrict out, const void *row, const void *weight,
                                 const void *bias, int64_t n, double eps) {
  enum { WIDTH = 16 };
  const T *x = row, *factors = weight, *terms = bias;
  T *y = out;
  ct_accumulator total = {0};
  for (int64_t at = 0; at < n; at += CT_BLOCK)
    TYPED(fold_sum)(&total, NULL, (ct_rows){x + at, 1, ct_min(CT_BLOCK, n - at), 0}, 0);
  double mean = total.real / (double)n, squares = 0;
  int64_t whole = n - n % WIDTH;
  if (whole > 0) {
    double lanes[WIDTH] = {0};
    for (int64_t i = 0; i < whole; i += WIDTH) {
      for (int k = 0; k < WIDTH; k++)
        lanes[k] += (x[i + k] - mean) * (x[i + k] - mean);
    }
    for (int k = 0; k < WIDTH; k++)
      squares += lanes[k];
  }
  for (int64_t i = whole; i < n; i++)
    squares += (x[i] - mean) * (x[i] - mean);
  T centre = (T)mean, scale = 1 / LIBM(sqrt)((T)(squares / (double)n) + (T)eps);
  for (int64_t i = 0; i < n; i++)
    y[i] = (x[i] - centre) * scale;
  for (int64_t i = 0; factors && i < n; i++)
    y[i] *= factors[i];
  for (int64_t i = 0; terms && i < n; i++)
    y[i] += terms[i];
}

static void TYPED(product)(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes);

static void TYPED(attend)(const ct_matrix x[4], const int64_t sizes[4], double scale,
                          bool is_causal) {
  T scores[CT_SMALL_ATTENTION], weights[CT_SMALL_ATTENTION];
  int64_t m = sizes[0], n = sizes[1];
  TYPED(product)
  (x[0], ct_transposed(x[1]), (ct_matrix){scores, n, 1, x->dtype}, (ct_sizes){m, n, sizes[2]});
  for (int64_t i = 0; i < m; i++) {
    for (int64_t j = 0; j < n; j++)
      scores[i * n + j] = is_causal && j > i ? -INFINITY : scores[i * n + j] * (T)scale;
  }
  TYPED(softmax_rows)(weights, scores, m, n, false);
  for (int64_t i = 0; i < m; i++) {
    int64_t unseen = 0;
    while (unseen < n && scores[i * n + unseen] == -INFINITY)
      unseen++;
    if (unseen == n)
      memset(weights + i * n, 0, (size_t)n * sizeof(T));
  }
  TYPED(product)((ct_matrix){weights, n, 1, x->dtype}, x[2], x[3], (ct_sizes){m, sizes[3], n});
}
