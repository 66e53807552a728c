// A stable merge sort. Blocks sort short runs, and then each pass merges pairs of runs: every
// element finds its place by a binary search in the other run.
#include "cuda/gpu.h"

bool ct_gpu_sort_memory(ct_gpu *gpu, ct_dtype dtype, ct_cuda_sort s) {
  int64_t count = s.rows * s.length, *positions[2] = {s.positions, NULL};
  uint64_t *keys[2] = {NULL, NULL};
  int passes = 0;
  s.run = ct_min(s.length, CT_CUDA_BLOCK);
  while (s.run << passes < s.length)
    passes++;
  if (passes > 0 && (!(positions[1] = ct_gpu_scratch(gpu, count, CT_INT64)) ||
                     !(keys[0] = ct_gpu_scratch(gpu, count, CT_INT64)) ||
                     !(keys[1] = ct_gpu_scratch(gpu, count, CT_INT64))))
    return false;
  s.positions = positions[passes % 2];
  s.keys = keys[passes % 2];
  int64_t blocks = ct_ceil_div(s.rows * ct_ceil_div(s.length, s.run), CT_CUDA_BLOCK / s.run);
  bool going = ct_gpu_run(gpu, "sort", dtype, "sort_runs", blocks * CT_CUDA_BLOCK, &s);
  for (; going && passes > 0; s.run *= 2) {
    s.old_positions = s.positions;
    s.old_keys = s.keys;
    s.positions = positions[--passes % 2];
    s.keys = keys[passes % 2];
    going = ct_gpu_run(gpu, "sort", dtype, "merge_runs", count, &s);
  }
  return going;
}

static int64_t row_length(const ct_tensor *x) {
  return x->shape.size[x->shape.ndim - 1];
}

static bool argsort(ct_tensor *const *tensors, const ct_value *options) {
  const ct_tensor *out = tensors[0], *x = tensors[1];
  const bool descending = options[0].i64;
  ct_cuda_sort s = {.values = ct_data(x),
                    .positions = ct_data(out),
                    .rows = ct_numel(x) / row_length(x),
                    .length = row_length(x),
                    .flip = descending ? UINT64_MAX : 0};
  return ct_gpu_sort_memory(ct_gpu_of(x), x->dtype, s);
}

CT_IMPLEMENT(argsort, CUDA, argsort);

static bool search(ct_tensor *const *x, const ct_value *options) {
  const ct_tensor *out = x[0], *sorted = x[1], *values = x[2];
  const bool right = options[0].i64;
  ct_cuda_search s = {ct_data(sorted),
                      ct_data(values),
                      ct_data(out),
                      ct_numel(out),
                      row_length(sorted),
                      sorted->shape.ndim > 1 ? row_length(values) : ct_numel(out),
                      right};
  return ct_gpu_run(ct_gpu_of(out), "sort", sorted->dtype, "search", s.count, &s);
}

CT_IMPLEMENT(search, CUDA, search);
