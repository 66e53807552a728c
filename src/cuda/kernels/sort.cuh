// Sorting and searching rows of T.

CT_INLINE uint64_t key_of(T x) {
  if constexpr (is_same<T, float>)
    return ct_key_f32(x);
  else if constexpr (is_same<T, double>)
    return ct_key_f64((double)x);
  else
    return ct_key_i64((int64_t)x);
}

// How many of `count` sorted things come before one, of which `is_before` knows.
template <typename Test> CT_INLINE int64_t count_before(int64_t count, Test is_before) {
  int64_t low = 0;
  while (count > 0) {
    int64_t half = count / 2;
    low += is_before(low + half) ? count - half : 0;
    count = half;
  }
  return low;
}

// A block holds as many whole runs as fit. Each thread counts the keys of its run before its own.
KERNEL(sort_runs, ct_cuda_sort, s) {
  __shared__ uint64_t keys[CT_CUDA_BLOCK];
  const int own = threadIdx.x % (int)s.run, slot = threadIdx.x / (int)s.run;
  const int64_t per_row = (s.length + s.run - 1) / s.run, per_block = CT_CUDA_BLOCK / s.run;
  for (int64_t block = blockIdx.x; block * per_block < s.rows * per_row; block += gridDim.x) {
    int64_t run = block * per_block + slot, row = run / per_row, start = run % per_row * s.run;
    int count = (int)smaller(s.run, s.length - start);
    bool is_active = slot < per_block && row < s.rows && own < count;
    int64_t first = row * s.length + start;
    uint64_t key = is_active ? key_of(((const T *)s.values)[first + own]) ^ s.flip : 0;
    keys[threadIdx.x] = key;
    __syncthreads();
    int rank = 0;
    for (int i = 0; is_active && i < count; i++) {
      uint64_t other = keys[threadIdx.x - own + i];
      rank += other < key || (other == key && i < own);
    }
    __syncthreads();
    if (is_active)
      s.positions[first + rank] = start + own;
    if (is_active && s.keys)
      s.keys[first + rank] = key;
  }
}

// Of equal keys, those of the left run come first.
KERNEL(merge_runs, ct_cuda_sort, s) {
  EACH(i, s.rows * s.length) {
    int64_t at = i % s.length, own = at & (s.run - 1), other = (at - own) ^ s.run;
    const uint64_t key = s.old_keys[i], *others = s.old_keys + (i - at) + other;
    bool is_left = other > at;
    int64_t before = count_before(smaller(s.run, s.length - other), [=](int64_t k) {
      return is_left ? others[k] < key : others[k] <= key;
    });
    int64_t to = i - (is_left ? 0 : s.run) + before;
    s.keys[to] = key;
    s.positions[to] = s.old_positions[i];
  }
}

KERNEL(search, ct_cuda_search, s) {
  const bool right = s.right;
  EACH(i, s.count) {
    const T *row = (const T *)s.sorted + i / s.values_per_row * s.length;
    uint64_t key = key_of(((const T *)s.values)[i]);
    s.out[i] = count_before(
        s.length, [=](int64_t k) { return right ? key_of(row[k]) <= key : key_of(row[k]) < key; });
  }
}
