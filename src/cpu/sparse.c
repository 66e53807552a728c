// The kernels of sparse/product.c. The entries of a row are adjacent, so keys need no row pointers.
// Work is cut by its size alone, or so that each output is summed by one thread in one order.
#include "core/parallel.h"
#include "cpu/kernels.h"

// Entries in a unit of work.
enum { CHUNK = 2048 };
enum { OUT, KEYS, FIRST, DENSE };
enum { ROWS, COLUMNS, IS_TRANSPOSED };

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

static ct_entries entries_of(ct_tensor *const *x, const ct_value *options) {
  return (ct_entries){.keys = ct_data(x[KEYS]),
                      .count = options[COLUMNS].i64 > 0 ? ct_numel(x[KEYS]) : 0,
                      .rows = (uint64_t)options[ROWS].i64,
                      .columns = (uint64_t)options[COLUMNS].i64,
                      .width = x[DENSE]->shape.size[1],
                      .first = ct_data(x[FIRST]),
                      .dense = ct_data(x[DENSE]),
                      .out = ct_data(x[OUT])};
}

static bool run_by_rows(ct_entries entries, ct_sparse_loop loop) {
  ct_work work = ct_work_of(ct_ceil_div(entries.count, CHUNK), CHUNK * (entries.width + 4));
  return ct_parallel(work, run_rows, &(product_job){.entries = entries, .loop = loop});
}

static bool multiply(ct_tensor *const *x, const ct_value *options) {
  const ct_dtype dtype = x[DENSE]->dtype;
  if (!options[IS_TRANSPOSED].i64)
    return run_by_rows(entries_of(x, options), ct_active_kernels->sparse_rows[dtype]);
  const int64_t parts = x[OUT]->shape.size[0];
  product_job job = {entries_of(x, options), ct_active_kernels->sparse_columns[dtype], parts,
                     .part_bytes = ct_numel(x[OUT]) / parts * ct_dtype_size(x[OUT]->dtype)};
  return multiply_transposed(&job);
}

CT_IMPLEMENT(sparse_product, CPU, multiply);

static bool sample(ct_tensor *const *x, const ct_value *options) {
  return run_by_rows(entries_of(x, options), ct_active_kernels->sparse_samples[x[DENSE]->dtype]);
}

CT_IMPLEMENT(sparse_samples, CPU, sample);
