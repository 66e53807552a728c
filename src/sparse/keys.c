// Making keys, and putting them in order.
#include <math.h>
#include <string.h>

#include "compute/copy.h"
#include "compute/layout.h"
#include "compute/sort.h"
#include "core/expr.h"
#include "core/launch.h"
#include "core/scope.h"
#include "sparse/sparse.h"

// STRETCH entries are read between two looks for an interrupt. A bucket has about BUCKET entries,
// so that it can be sorted in cache.
enum { STRETCH = 1 << 22, BUCKET = 1 << 14, MAX_BUCKETS = 1024 };

static ct_tensor *new_vector(const ct_tensor *beside, int64_t count) {
  return ct_empty(ct_device_of(beside), CT_INT64, &(ct_shape){1, {count}}, ct_row_major());
}

static bool refuse_index(double index, int64_t entry, int dim, int64_t size) {
  // R's integer NA is the lowest int32.
  if (isnan(index) || index == INT32_MIN)
    return CT_FAIL(CT_ERROR_INDEX, "`indices` has NA at [%d, %.0f].", dim + 1, (double)entry + 1);
  return CT_FAIL(CT_ERROR_INDEX,
                 "`indices` has %.15g at [%d, %.0f], but that row must hold whole numbers from 1 "
                 "to %.0f.",
                 index, dim + 1, (double)entry + 1, (double)size);
}

// Checks one row of `indices`, and finds its largest index. Unless `keys` is NULL, each key is
// multiplied by `size` and gets its index from this row added.
static bool read_row(const ct_tensor *indices, int dim, int64_t size, int64_t *keys,
                     int64_t *largest) {
  int64_t bytes = ct_dtype_size(indices->dtype);
  const char *at = (char *)ct_data(indices) + dim * indices->strides[0] * bytes;
  *largest = 0;
  for (int64_t i = 0; i < indices->shape.size[1]; i++, at += indices->strides[1] * bytes) {
    double index = ct_load_double(at, indices->dtype);
    if (!(index >= 1 && index <= (double)size && ct_is_whole(index)))
      return refuse_index(index, i, dim, size);
    if (i % STRETCH == STRETCH - 1 && !ct_keep_going())
      return false;
    *largest = ct_max(*largest, (int64_t)index);
    if (keys)
      keys[i] = keys[i] * size + (int64_t)index - 1;
  }
  return true;
}

ct_tensor *ct_sparse_keys(ct_tensor *indices, ct_shape *shape) {
  ct_tensor *keys = ct_eval(indices) ? new_vector(indices, indices->shape.size[1]) : NULL;
  double count = 1;
  int64_t largest;
  if (!keys || !ct_store(keys, ct_scalar_int(0)))
    return NULL;
  for (int d = 0; d < shape->ndim; d++) {
    if (shape->size[d] < 0 && !read_row(indices, d, CT_MAX_NUMEL, NULL, &shape->size[d]))
      return NULL;
    if ((count *= fmax((double)shape->size[d], 1)) > 0x1p62)
      return CT_FAIL_NULL(CT_ERROR_SHAPE, "A sparse tensor has at most 2^62 elements.");
    if (!read_row(indices, d, shape->size[d], ct_data(keys), &largest))
      return NULL;
  }
  return keys;
}

static bool sort_bucket(const ct_coalesced *c, int64_t start, int64_t count) {
  ct_tensor *order = ct_argsort(ct_slice(c->keys, 0, start, count, 1), 0, false);
  int64_t *spare = order ? ct_scratch(count, sizeof *spare) : NULL;
  for (int k = 0; spare && k < 2; k++) {
    int64_t *items = (int64_t *)ct_data(k ? c->order : c->keys) + start;
    for (int64_t i = 0; i < count; i++)
      spare[i] = items[((const int64_t *)ct_data(order))[i]];
    memcpy(items, spare, (size_t)count * sizeof *spare);
  }
  return spare && ct_keep_going();
}

// The keys are first put into buckets by their leading bits, so that the sort needs work space for
// only one bucket.
static bool sort_keys(const int64_t *keys, int64_t count, const ct_coalesced *c) {
  uint64_t largest = 0, buckets = (uint64_t)ct_min(count / BUCKET + 2, MAX_BUCKETS);
  int64_t ends[MAX_BUCKETS + 1] = {0}, *sorted = ct_data(c->keys), *order = ct_data(c->order);
  int shift = 0;
  for (int64_t i = 0; i < count; i++)
    largest |= (uint64_t)keys[i];
  while (largest >> shift >= buckets)
    shift++;
  for (int64_t i = 0; i < count; i++)
    ends[((uint64_t)keys[i] >> shift) + 1]++;
  for (uint64_t b = 1; b < buckets; b++)
    ends[b] += ends[b - 1];
  for (int64_t i = 0; i < count; i++) {
    int64_t place = ends[(uint64_t)keys[i] >> shift]++;
    sorted[place] = keys[i];
    order[place] = i;
  }
  bool going = true;
  ct_unrecorded++;
  for (int64_t b = 0, start = 0; going && start < count; start = ends[b++]) {
    ct_scope scope = ct_scope_open();
    going = ends[b] - start < 2 || sort_bucket(c, start, ends[b] - start);
    ct_scope_close(scope);
  }
  ct_unrecorded--;
  return going;
}

static bool merge_repeats(ct_coalesced *c, int64_t count) {
  const int64_t *sorted = ct_data(c->keys);
  int64_t distinct = count;
  for (int64_t i = 1; i < count; i++)
    distinct -= sorted[i] == sorted[i - 1];
  if (distinct == count)
    return true;
  // If the keys were sorted here, they are already a copy, which may be overwritten.
  ct_tensor *kept = c->order ? c->keys : new_vector(c->keys, distinct);
  if (!kept || !(c->slots = new_vector(kept, count)))
    return false;
  int64_t *keys = ct_data(kept), *slots = ct_data(c->slots);
  for (int64_t i = 0, slot = -1; i < count; i++) {
    slots[i] = slot += slot < 0 || sorted[i] != keys[slot];
    keys[slot] = sorted[i];
  }
  return (c->keys = ct_slice(kept, 0, 0, distinct, 1)) != NULL;
}

bool ct_coalesce(ct_tensor *keys, ct_coalesced *result) {
  if (ct_varies(keys))
    ct_refuse_replay(CT_SHAPE_FROM_VALUES);
  *result = (ct_coalesced){.keys = keys = ct_dense(keys, CT_INT64, ct_row_major())};
  if (!keys)
    return false;
  const int64_t *given = ct_data(keys);
  int64_t count = ct_numel(keys), in_order = 1;
  while (in_order < count && given[in_order - 1] <= given[in_order])
    in_order++;
  if (in_order < count &&
      !((result->keys = new_vector(keys, count)) && (result->order = new_vector(keys, count)) &&
        sort_keys(given, count, result)))
    return false;
  return merge_repeats(result, count);
}

bool ct_are_same_keys(ct_tensor *a, ct_tensor *b) {
  if (!ct_shape_equal(&a->shape, &b->shape) || ct_device_of(a) != &ct_cpu ||
      ct_device_of(b) != &ct_cpu)
    return false;
  ct_running++;
  ct_unrecorded++;
  a = ct_dense(a, CT_INT64, ct_row_major());
  b = ct_dense(b, CT_INT64, ct_row_major());
  ct_unrecorded--;
  ct_running--;
  return a && b &&
         (ct_numel(a) == 0 || ct_data(a) == ct_data(b) ||
          memcmp(ct_data(a), ct_data(b), (size_t)ct_numel(a) * sizeof(int64_t)) == 0);
}
