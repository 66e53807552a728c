// Sorting and searching. Values become unsigned keys in the same order, which a radix sort orders
// from the lowest digit up. That is stable, and takes linear time on any input.
#include <math.h>
#include <string.h>

#include "core/parallel.h"
#include "core/scope.h"
#include "cpu/cache.h"
#include "cpu/cpu.h"

// Short rows do not repay the tables of a radix sort, nor medium ones those of wide digits.
enum { LONGEST_INSERTION = 64, WIDE_FROM = 4096, WIDE_BITS = 11, NARROW_BITS = 8 };
// From this length on, a part of the order is found without sorting the rest.
enum { SELECT_FROM = 512, PIECE = 64 };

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
  int64_t n, first, count, *out; // of each row's order, `count` places from `first` are wanted
  uint64_t flip;
  int words;
  uint64_t *work; // 2 n items for each thread
} sort_job;

CT_INLINE uint64_t flipped_key(const sort_job *job, int64_t at, ct_dtype dtype, int words) {
  return (key_of(job->values, at, dtype) ^ job->flip) << (words == 1 ? 32 : 0);
}

CT_INLINE void set_item(uint64_t *item, uint64_t key, int64_t position, int words) {
  item[words - 1] = (uint64_t)position;
  item[0] = words == 1 ? key | (uint64_t)position : key;
}

CT_INLINE uint64_t *sort_items(uint64_t *items, int64_t n, int words) {
  uint64_t varying = 0;
  for (int64_t i = 0; i < n; i++)
    varying |= items[i * words] ^ items[0];
  if (n > LONGEST_INSERTION)
    return radix_sort(items, items + n * words, n, varying, words);
  insertion_sort(items, n, words);
  return items;
}

// For one-word items. Where few are wanted most pieces have none, and this loop vectorises.
CT_INLINE bool has_key_to(const sort_job *job, int64_t start, int64_t n, uint64_t highest,
                          ct_dtype dtype) {
  uint32_t found = 0;
  for (int64_t i = start; i < start + n; i++)
    found |= ((uint32_t)key_of(job->values, i, dtype) ^ (uint32_t)job->flip) <=
             (uint32_t)(highest >> 32);
  return found != 0;
}

// Makes items of the keys between two bounds, and counts the keys below them.
CT_INLINE int64_t collect(const sort_job *job, int64_t start, const uint64_t bounds[2],
                          uint64_t *items, int64_t *below, ct_dtype dtype, int words) {
  const uint64_t low = bounds[0], span = bounds[1] - low;
  int64_t count = 0, lower = 0;
  for (int64_t left = 0; left < job->n; left += PIECE) {
    int64_t right = ct_min(left + PIECE, job->n);
    if (words == 1 && low == 0 && span < UINT64_MAX &&
        !has_key_to(job, start + left, right - left, span, dtype))
      continue;
    for (int64_t i = left; i < right; i++) {
      uint64_t key = flipped_key(job, start + i, dtype, words);
      set_item(items + count * words, key, i, words);
      count += key - low <= span;
      lower += key < low;
    }
  }
  *below = lower;
  return count;
}

// Keys that very likely enclose the wanted places, from the order of a sample.
CT_INLINE void guess_bounds(const sort_job *job, int64_t start, uint64_t *items, uint64_t bounds[2],
                            int words) {
  int64_t sampled = ct_min(job->n / 16, 4096), step = job->n / sampled;
  // The samples are unevenly spaced, since data can have a period.
  for (int64_t i = 0; i < sampled; i++)
    set_item(items + i * words,
             flipped_key(job, start + i * step + i * 37 % step, job->dtype, words), 0, words);
  items = sort_items(items, sampled, words);
  for (int side = 0; side < 2; side++) {
    double share = (double)(job->first + side * job->count) / (double)job->n;
    double margin = 4 + 4 * sqrt(share * (1 - share) * (double)sampled);
    int64_t place = (int64_t)floor(share * (double)sampled + (side ? margin : -margin));
    if (place >= 0 && place < sampled)
      bounds[side] = items[place * words];
  }
}

CT_INLINE void sort_row(const sort_job *job, int64_t row, uint64_t *items, int words) {
  uint64_t bounds[2] = {0, UINT64_MAX};
  int64_t start = row * job->n, count, below;
  if (job->n >= SELECT_FROM && job->count < job->n / 2)
    guess_bounds(job, start, items, bounds, words);
  for (;; bounds[0] = 0, bounds[1] = UINT64_MAX) {
    const ct_dtype usual = words == 1 ? CT_FLOAT32 : CT_FLOAT64;
    count = job->dtype == usual ? collect(job, start, bounds, items, &below, usual, words)
                                : collect(job, start, bounds, items, &below, job->dtype, words);
    if (below <= job->first && job->first + job->count <= below + count)
      break;
  }
  items = sort_items(items, count, words) + (job->first - below) * words;
  for (int64_t i = 0, *out = job->out + row * job->count; i < job->count; i++)
    out[i] = (int64_t)(words == 1 ? items[i] & UINT32_MAX : items[2 * i + 1]);
}

static void sort_rows(const void *data, int64_t begin, int64_t end, int thread) {
  const sort_job job = *(const sort_job *)data;
  uint64_t *items = job.work + 2 * job.n * job.words * thread;
  for (int64_t row = begin; row < end; row++) {
    if (job.words == 1)
      sort_row(&job, row, items, 1);
    else
      sort_row(&job, row, items, 2);
  }
}

static int64_t row_length(const ct_tensor *x) {
  return x->shape.size[x->shape.ndim - 1];
}

static bool argselect(ct_tensor *const *tensors, const ct_value *options) {
  const ct_tensor *out = tensors[0], *x = tensors[1];
  const int64_t descending = options[0].i64, first = options[1].i64;
  int64_t n = row_length(x);
  ct_work work = ct_work_of(ct_numel(x) / n, 32 * n);
  int words = ct_dtype_size(x->dtype) <= 4 && n <= UINT32_MAX ? 1 : 2;
  uint64_t *items = ct_scratch(2 * n * words * work.threads, sizeof *items);
  sort_job job = {
      ct_data(x), x->dtype, n, first, row_length(out), ct_data(out), descending ? UINT64_MAX : 0,
      words,      items};
  return items && ct_parallel(work, sort_rows, &job);
}

CT_IMPLEMENT(argselect, CPU, argselect);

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

static bool search(ct_tensor *const *x, const ct_value *options) {
  search_job job = {x[1], x[2], options[0].i64, ct_data(x[0])};
  return ct_parallel(ct_work_of(ct_numel(x[0]), 64), search_values, &job);
}

CT_IMPLEMENT(search, CPU, search);
