// Scores become weights in place, and the gradients of weights become those of scores. A warp takes
// the row of one query.

CT_INLINE T over_warp(int64_t kind, T own) {
  double total = widened(own);
  for (int gap = CT_CUDA_WARP / 2; gap > 0; gap /= 2)
    total = accumulate(kind, total, __shfl_xor_sync(ALL_LANES, total, gap));
  return narrowed<T>(total);
}

CT_INLINE T exponential(T x) {
  return is_same<T, float> ? (T)ct_exp_f32((float)x) : (T)ct_exp_f64(x);
}

#define EACH_KEY(j) for (int64_t j = threadIdx.x % CT_CUDA_WARP; j < keys; j += CT_CUDA_WARP)

KERNEL(weigh, ct_cuda_scores, s) {
  EACH_TOGETHER(thread, s.batches * s.rows * CT_CUDA_WARP) {
    const int64_t row = thread / CT_CUDA_WARP, query = s.top + row % s.rows;
    const int64_t keys = row < s.batches * s.rows ? s.keys : 0;
    int64_t mask_start = 0;
    if (s.mask)
      locate<1>(s.walk, s.first + row / s.rows, &mask_start);
    mask_start += query * s.mask_strides[0];
    T *scores = (T *)s.scores + row * keys, top = -INFINITY, total = 0, mean = 0;
    EACH_KEY(j) {
      T score = s.is_causal && j > query ? (T)-INFINITY : scores[j] * (T)s.scale;
      score += s.mask ? ((const T *)s.mask)[mask_start + j * s.mask_strides[1]] : 0;
      top = accumulate(CT_REDUCE_MAX, top, scores[j] = score);
    }
    top = over_warp(CT_REDUCE_MAX, top);
    // A query that may see no key gets zeros.
    EACH_KEY(j) total += scores[j] = top == -INFINITY ? 0 : exponential(scores[j] - top);
    total = over_warp(CT_REDUCE_SUM, total);
    EACH_KEY(j) scores[j] = total == 0 ? 0 : scores[j] / total;
    if (!s.slopes)
      continue;
    T *slopes = (T *)s.slopes + row * keys;
    EACH_KEY(j) mean += scores[j] == 0 ? 0 : scores[j] * slopes[j];
    mean = over_warp(CT_REDUCE_SUM, mean);
    EACH_KEY(j) slopes[j] = scores[j] == 0 ? 0 : scores[j] * (slopes[j] - mean) * (T)s.scale;
  }
}
