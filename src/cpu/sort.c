// Sorting and searching. Values become unsigned keys in the same order, which a radix sort orders
// from the lowest digit up. That is stable, and takes linear time on any input.
#include <string.h>

#include "core/scope.h"
#include "cpu/cache.h"
#include "cpu/cpu.h"
#include "cpu/parallel.h"

// Short rows do not repay the tables of a radix sort, nor medium ones those of wide digits.
enum { LONGEST_INSERTION = 64, WIDE_FROM = 4096, WIDE_BITS = 11, NARROW_BITS = 8 };

CT_INLINE uint64_t key_of(const void *values, int64_t i, ct_dtype dtype) {
  switch (dtype) {
  case CT_FLOAT32: return ct_key_f32(((const float *)values)[i]);
  case CT_FLOAT64: return ct_key_f64(((const double *)values)[i]);
  case CT_INT64: return ct_key_i64(((const int64_t *)values)[i]);
  case CT_INT32: return ((const uint32_t *)values)[i] ^ 0x80000000u;
  default: return ((const uint8_t *)values)[i];
  }
}

// An item is one word, with a key of up to 32 bits above its position, or two: a key and a
// position. `words` is a constant wherever these are inlined.

CT_INLINE void move_item(uint64_t *to, const uint64_t *from, int words) {
  memcpy(to, from, (size_t)words * sizeof *to);
}

CT_INLINE void insertion_sort(uint64_t *items, int64_t n, int words) {
  for (uint64_t moving[2], *next = items + words; next < items + n * words; next += words) {
    uint64_t *at = next;
    move_item(moving, next, words);
    for (; at > items && at[-words] > moving[0]; at -= words)
      move_item(at, at - words, words);
    move_item(at, moving, words);
  }
}

// Returns whichever of the two arrays holds the result. `varying` has the bits in which keys
// differ.
CT_INLINE uint64_t *radix_sort(uint64_t *items, uint64_t *spare, int64_t n, uint64_t varying,
                               int words) {
  int bits = n >= WIDE_FROM ? WIDE_BITS : NARROW_BITS;
  uint64_t mask = ((uint64_t)1 << bits) - 1;
  int64_t next[1 << WIDE_BITS];
  for (int shift = words == 1 ? 32 : 0; shift < 64; shift += bits) {
    if ((varying >> shift & mask) == 0)
      continue;
    memset(next, 0, (mask + 1) * sizeof *next);
    for (int64_t i = 0; i < n; i++)
      next[items[i * words] >> shift & mask]++;
    for (int64_t digit = 0, start = 0; digit <= (int64_t)mask; digit++) {
      int64_t count = next[digit];
      next[digit] = start;
      start += count * words;
    }
    for (const uint64_t *item = items; item < items + n * words; item += words) {
      int64_t *place = &next[*item >> shift & mask];
      ct_prefetch(spare + *place, CT_CACHE_LINE, 1);
      move_item(spare + *place, item, words);
      *place += words;
    }
    uint64_t *sorted = spare;
    spare = items;
    items = sorted;
  }
  return items;
}

typedef struct {
  const void *values;
  ct_dtype dtype;
  int64_t n, *out;
  uint64_t flip;
  int words;
  uint64_t *work; // 2 n items for each thread
} sort_job;

CT_INLINE void sort_row(const sort_job *job, int64_t first, uint64_t *items, int words) {
  const int64_t n = job->n;
  uint64_t varying = 0;
  for (int64_t i = 0; i < n; i++) {
    uint64_t key = key_of(job->values, first + i, job->dtype) ^ job->flip;
    items[i * words + words - 1] = (uint64_t)i;
    items[i * words] = words == 1 ? key << 32 | (uint64_t)i : key;
    varying |= items[i * words] ^ items[0];
  }
  if (n <= LONGEST_INSERTION)
    insertion_sort(items, n, words);
  else
    items = radix_sort(items, items + n * words, n, varying, words);
  for (int64_t i = 0; i < n; i++)
    job->out[first + i] = (int64_t)(words == 1 ? items[i] & UINT32_MAX : items[2 * i + 1]);
}

static void sort_rows(const void *data, int64_t begin, int64_t end, int thread) {
  const sort_job job = *(const sort_job *)data;
  uint64_t *items = job.work + 2 * job.n * job.words * thread;
  for (int64_t row = begin; row < end; row++) {
    if (job.words == 1)
      sort_row(&job, row * job.n, items, 1);
    else
      sort_row(&job, row * job.n, items, 2);
  }
}

static int64_t row_length(const ct_tensor *x) {
  return x->shape.size[x->shape.ndim - 1];
}

bool ct_cpu_argsort(const ct_tensor *x, bool descending, ct_tensor *out) {
  int64_t n = row_length(x);
  ct_work work = ct_work_of(ct_numel(x) / n, 32 * n);
  int words = ct_dtype_size(x->dtype) <= 4 && n <= UINT32_MAX ? 1 : 2;
  uint64_t *items = ct_scratch(2 * n * words * work.threads, sizeof *items);
  sort_job job = {ct_data(x), x->dtype, n, ct_data(out), descending ? UINT64_MAX : 0, words, items};
  return items && ct_parallel(work, sort_rows, &job);
}

typedef struct {
  const ct_tensor *sorted, *values;
  bool right;
  int64_t *out;
} search_job;

static void search_values(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const search_job *job = data;
  ct_dtype dtype = job->sorted->dtype;
  const void *sorted = ct_data(job->sorted);
  for (int64_t i = begin; i < end; i++) {
    uint64_t key = key_of(ct_data(job->values), i, dtype);
    int64_t count = row_length(job->sorted);
    int64_t first = job->sorted->shape.ndim > 1 ? i / row_length(job->values) * count : 0;
    int64_t low = first;
    while (count > 0) {
      int64_t half = count / 2;
      uint64_t middle = key_of(sorted, low + half, dtype);
      bool is_before = job->right ? middle <= key : middle < key;
      low += is_before ? count - half : 0;
      count = half;
    }
    job->out[i] = low - first;
  }
}

bool ct_cpu_search(const ct_tensor *sorted, const ct_tensor *values, bool right, ct_tensor *out) {
  search_job job = {sorted, values, right, ct_data(out)};
  return ct_parallel(ct_work_of(ct_numel(out), 64), search_values, &job);
}
