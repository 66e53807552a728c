// Products with dense matrices. The entries of a row are adjacent, so keys need no row pointers.
// Work is cut by its size alone, or so that each output is summed by one thread in one order.
#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "core/expr.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "sparse/sparse.h"

// Entries in a unit of work; the most private copies of a result, and their elements together.
enum { CHUNK = 2048, MAX_PARTS = 16, PRIVATE_ELEMENTS = 1 << 22 };

typedef struct {
  ct_entries entries;
  ct_sparse_loop loop;
  int64_t parts, first, last; // of a transposed product; it takes entries [first, last)
  int64_t ranges, part_bytes;
} product_job;

// The first entry from `at` on that starts a row.
static int64_t row_start(const ct_entries *e, int64_t at) {
  if (at == 0 || at >= e->count)
    return ct_min(at, e->count);
  uint64_t row = e->keys[at - 1] / e->columns;
  for (int64_t count = e->count - at; count > 0; count /= 2)
    at += e->keys[at + count / 2] / e->columns <= row ? count - count / 2 : 0;
  return at;
}

static void run_rows(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const product_job *job = data;
  job->loop(&job->entries, row_start(&job->entries, begin * CHUNK),
            row_start(&job->entries, end * CHUNK));
}

// A unit is a part of the entries with a result of its own, or a range of the one result's rows.
static void run_columns(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const product_job *job = data;
  int64_t share = ct_ceil_div(job->last - job->first, job->parts);
  for (int64_t unit = begin; unit < end; unit++) {
    ct_entries e = job->entries;
    int64_t part = unit % job->parts, range = unit / job->parts, first = job->first + part * share;
    e.out = (char *)e.out + part * job->part_bytes;
    e.column_count = (uint64_t)ct_ceil_div((int64_t)e.columns, job->ranges);
    e.first_column = (uint64_t)range * e.column_count;
    job->loop(&e, ct_min(first, job->last), ct_min(first + share, job->last));
  }
}

static bool multiply_transposed(product_job *job) {
  const ct_entries *e = &job->entries;
  // Each range goes through all the keys, which only wide rows repay.
  job->ranges = job->parts == 1 && e->width >= 8 ? ct_min(ct_get_threads(), e->width / 4) : 1;
  int64_t stretch = (1 << 28) / (e->width + 8) + 1, units = job->parts * job->ranges;
  for (job->first = 0; job->first < e->count; job->first = job->last) {
    job->last = ct_min(job->first + stretch, e->count);
    ct_work work = ct_work_of(units, (job->last - job->first) * (e->width + 4) / units);
    if (!ct_parallel(work, run_columns, job) || !ct_keep_going())
      return false;
  }
  return true;
}

static bool describe(product_job *job, ct_pattern pattern, ct_tensor *first, ct_tensor *dense,
                     ct_dtype dtype, ct_tensor *out) {
  ct_tensor *keys = ct_dense(pattern.keys, CT_INT64, ct_row_major());
  if (!keys || !out || !(first = ct_dense(first, dtype, ct_row_major())) ||
      !(dense = ct_dense(dense, dtype, ct_row_major())))
    return false;
  job->entries = (ct_entries){.keys = ct_data(keys),
                              .count = pattern.columns > 0 ? ct_numel(keys) : 0,
                              .rows = (uint64_t)pattern.rows,
                              .columns = (uint64_t)pattern.columns,
                              .width = dense->shape.size[1],
                              .first = ct_data(first),
                              .dense = ct_data(dense),
                              .out = ct_data(out)};
  return true;
}

static bool run_by_rows(const product_job *job) {
  const ct_entries *e = &job->entries;
  return ct_parallel(ct_work_of(ct_ceil_div(e->count, CHUNK), CHUNK * (e->width + 4)), run_rows,
                     job);
}

ct_tensor *ct_sparse_product(ct_pattern pattern, ct_tensor *values, bool transposed,
                             ct_tensor *dense) {
  if (!values || !dense)
    return NULL;
  ct_dtype dtype = ct_promote(values->dtype, dense->dtype);
  dtype = dtype == CT_BOOL ? CT_INT32 : dtype;
  ct_dtype compute = ct_dtypes[dtype].compute;
  ct_dtype totals = transposed && ct_is_float(dtype) ? CT_FLOAT64 : compute;
  ct_shape shape = {3, {1, transposed ? pattern.columns : pattern.rows, dense->shape.size[1]}};
  if (!ct_shape_check(&shape))
    return NULL;
  int64_t numel = ct_shape_numel(&shape);
  if (transposed && numel > 0)
    shape.size[0] =
        ct_max(1, ct_min(ct_min(ct_numel(values) / (pattern.columns + CHUNK) / 8, MAX_PARTS),
                         PRIVATE_ELEMENTS / numel));
  product_job job = {.loop = (transposed ? ct_active_kernels->sparse_columns
                                         : ct_active_kernels->sparse_rows)[compute],
                     .parts = shape.size[0],
                     .part_bytes = numel * ct_dtype_size(totals)};
  ct_tensor *out = ct_full(&ct_cpu, &shape, ct_row_major(), ct_scalar_int(0), totals);
  if (!describe(&job, pattern, values, dense, compute, out) ||
      !(transposed ? multiply_transposed(&job) : run_by_rows(&job)))
    return NULL;
  out = job.parts > 1 ? ct_sum(out, 1, false, totals) : ct_squeeze(out, 1);
  return ct_eval(ct_cast(out, dtype));
}

ct_tensor *ct_sampled_product(ct_pattern pattern, ct_tensor *left, ct_tensor *right) {
  if (!left || !right)
    return NULL;
  ct_dtype dtype = ct_promote(left->dtype, right->dtype), compute = ct_dtypes[dtype].compute;
  product_job job = {.loop = ct_active_kernels->sparse_samples[compute]};
  ct_tensor *out =
      ct_full(&ct_cpu, &pattern.keys->shape, ct_row_major(), ct_scalar_int(0), compute);
  return describe(&job, pattern, left, right, compute, out) && run_by_rows(&job)
             ? ct_cast(out, dtype)
             : NULL;
}
