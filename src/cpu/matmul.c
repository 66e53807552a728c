// Stacks of matrix products on the thread pool. Each result is cut into tiles, and a small one with
// a long k is also cut along k, into parts that depend on the shape alone.
#include "core/parallel.h"
#include "core/scope.h"
#include "core/system.h"
#include "cpu/cache.h"
#include "cpu/cpu.h"
#include "cpu/product.h"
#include "linalg/blas.h"

// In multiply-adds: where OpenBLAS beats the portable kernel, and the smallest and largest tile.
// The largest bounds the wait for an interrupt.
#define BLAS_FROM 1e6
#define SMALLEST_TILE 3e5
#define LARGEST_TILE 1e10
enum { TALLEST_TILE = 2040, MOST_PARTS = 32, LARGEST_PARTED = 1 << 14, SHORTEST_PART = 2048 };
// Up to this k a product is bound by memory, and tiles up to these bytes may be streamed.
enum { SHALLOW = 16, LARGEST_STREAMED = 128 << 10 };

typedef struct {
  const ct_tensor *a, *b, *addend, *out;
  ct_loop activation;
  bool is_transposed; // the work is b' a'
  bool streams;
  ct_sizes sizes, tile;
  int64_t down, across, parts;
  ct_product whole; // for a tile, if the method is not ours
  ct_method method;
  char *scratch, *partials;
} matmul_job;

static ct_matrix matrix_of(const matmul_job *job, const ct_tensor *x, int64_t batch) {
  ct_matrix matrix = ct_matrix_of(x, batch);
  return job->is_transposed ? ct_transposed(matrix) : matrix;
}

static ct_finish finish_of(const matmul_job *job, int64_t batch) {
  return (ct_finish){job->addend ? matrix_of(job, job->addend, batch) : (ct_matrix){0},
                     job->activation};
}

static ct_matrix partial(const matmul_job *job, int64_t part) {
  ct_matrix all = {job->partials, job->sizes.n, 1, job->out->dtype};
  return ct_matrix_from(all, part * job->sizes.m, 0);
}

static void multiply_tile(const matmul_job *job, ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes s,
                          ct_finish finish, char *scratch) {
  int64_t size = ct_dtype_size(c.dtype), rows = c.row_stride == s.n ? 1 : s.m;
  bool streams = job->streams && s.m * s.n * size <= LARGEST_STREAMED;
  ct_matrix near = {scratch + CT_PRODUCT_SCRATCH, s.n, 1, c.dtype};
  ct_multiply(&job->method, a, b, streams ? near : c, s, finish, scratch);
  for (int64_t i = 0; streams && i < rows; i++)
    ct_stream(ct_matrix_from(c, i, 0).data, ct_matrix_from(near, i, 0).data,
              (size_t)(s.m / rows * s.n * size));
}

static void multiply_tiles(const void *data, int64_t begin, int64_t end, int thread) {
  const matmul_job *job = data;
  for (int64_t unit = begin; unit < end; unit++) {
    int64_t top = unit / job->across % job->down * job->tile.m;
    int64_t left = unit % job->across * job->tile.n, layer = unit / job->across / job->down;
    int64_t batch = job->parts > 1 ? 0 : layer, first = job->parts > 1 ? layer * job->tile.k : 0;
    ct_sizes sizes = {ct_min(job->tile.m, job->sizes.m - top),
                      ct_min(job->tile.n, job->sizes.n - left),
                      ct_min(job->tile.k, job->sizes.k - first)};
    ct_matrix a = ct_matrix_from(matrix_of(job, job->a, batch), top, first);
    ct_matrix b = ct_matrix_from(matrix_of(job, job->b, batch), first, left);
    ct_matrix c = job->parts > 1 ? partial(job, layer) : matrix_of(job, job->out, batch);
    ct_finish finish = job->parts > 1 ? (ct_finish){0} : finish_of(job, batch);
    c = ct_matrix_from(c, top, left);
    finish = ct_finish_from(finish, top, left);
    if (job->whole) {
      job->whole(a, b, c, sizes);
      ct_apply_finish(finish, c, sizes.m, sizes.n);
    } else {
      multiply_tile(job, a, b, c, sizes, finish, ct_share_of(job->scratch, thread));
    }
  }
  ct_stream_end();
}

static void add_parts(const matmul_job *job) {
  int64_t m = job->sizes.m, n = job->sizes.n;
  ct_matrix total = partial(job, 0), c = matrix_of(job, job->out, 0);
  for (int64_t part = 1; part < job->parts; part++)
    ct_apply_finish((ct_finish){partial(job, part), NULL}, total, 1, m * n);
  ct_copy_rows(job->method.kernels, c.data, c.row_stride, total, m, n);
  ct_apply_finish(finish_of(job, 0), c, m, n);
}

// In multiply-adds of a large float32 product. Thin ones are bound by memory.
static double work_of(const matmul_job *job, ct_sizes s) {
  double m = (double)s.m, n = (double)s.n, k = (double)s.k;
  double weight = ct_is_float(job->out->dtype) ? ct_dtype_size(job->out->dtype) / 4.0 : 8;
  return weight * (m * n * k + 8 * (m * k + k * n + m * n));
}

// Tiles side by side share no packing, so columns are cut first.
static void cut_tiles(matmul_job *job, int64_t layers, int threads) {
  enum { EDGE = 16 };
  const ct_sizes s = job->sizes;
  int64_t across = job->whole ? 1 : ct_ceil_div(s.n, job->method.breadth);
  for (int64_t down = ct_ceil_div(s.m, TALLEST_TILE);;) {
    job->tile.m = ct_ceil_div(s.m, down * CT_TILE_ROWS) * CT_TILE_ROWS;
    job->tile.n = across == 1 ? s.n : ct_ceil_div(s.n, across * EDGE) * EDGE;
    job->tile.m = ct_min(job->tile.m, s.m);
    int64_t units = layers * down * across;
    bool is_uneven = units % threads != 0 && units < 8 * (int64_t)threads;
    if (work_of(job, job->tile) < (is_uneven ? 2 * SMALLEST_TILE : LARGEST_TILE))
      break;
    if (job->tile.n >= 2 * EDGE && (job->tile.n >= 8 * EDGE ? 4 : 1) * job->tile.n >= job->tile.m)
      across++;
    else if (job->tile.m >= 2 * CT_TILE_ROWS)
      down++;
    else
      break;
  }
  job->down = ct_ceil_div(s.m, job->tile.m);
  job->across = ct_ceil_div(s.n, job->tile.n);
}

static bool cut_parts(matmul_job *job, int64_t batches) {
  const ct_sizes s = job->sizes;
  int64_t shortest = ct_max(SHORTEST_PART, 8 * ct_max(s.m, s.n));
  bool is_parted =
      batches == 1 && !job->whole && s.m * s.n <= LARGEST_PARTED && s.k >= 2 * shortest;
  job->parts = 1;
  job->tile.k = s.k;
  if (!is_parted)
    return true;
  job->tile.k = ct_ceil_div(s.k, ct_min(s.k / shortest / 2 * 2, MOST_PARTS) * 16) * 16;
  job->parts = ct_ceil_div(s.k, job->tile.k);
  job->partials = ct_workspace(job->parts * s.m * s.n, (size_t)ct_dtype_size(job->out->dtype));
  return job->partials != NULL;
}

// OpenBLAS has kernels for the processors that get only our portable one.
static bool suits_blas(const matmul_job *job) {
  const ct_sizes s = job->sizes;
  ct_matrix a = matrix_of(job, job->a, 0), b = matrix_of(job, job->b, 0);
  return ct_active_kernels == &ct_kernels_baseline && ct_blas_product(job->out->dtype) &&
         a.dtype == job->out->dtype && b.dtype == job->out->dtype &&
         ct_min(ct_min(s.m, s.n), s.k) >= 32 && work_of(job, s) > BLAS_FROM &&
         ct_blas_accepts(a, s.m, s.k) && ct_blas_accepts(b, s.k, s.n) &&
         ct_blas_accepts(matrix_of(job, job->out, 0), s.m, s.n);
}

bool ct_cpu_matmul(const ct_tensor *a, const ct_tensor *b, const ct_epilogue *epilogue,
                   ct_tensor *out) {
  int last = out->shape.ndim - 1;
  ct_sizes s = {out->shape.size[last - 1], out->shape.size[last], a->shape.size[last]};
  int64_t batches = ct_numel(out) / (s.m * s.n);
  if (!epilogue && ct_suits_abreast(a, b, out))
    return ct_multiply_abreast(a, b, out);
  matmul_job job = {a, b, epilogue ? epilogue->addend : NULL, out, .sizes = s};
  if (epilogue && epilogue->activation != CT_OP_COUNT)
    job.activation = ct_active_kernels->ops[epilogue->activation][out->dtype];
  if (s.n == 1 && out->strides[last - 1] == 1)
    job = (matmul_job){b, a, job.addend, out, job.activation, true, .sizes = {1, s.m, s.k}};
  job.streams = s.k <= SHALLOW && ct_is_streamed(out, true);
  bool uses_blas = suits_blas(&job);
  job.whole = uses_blas ? ct_blas_product(out->dtype) : NULL;
  bool is_tiny = ct_max(ct_max(s.m, s.n), s.k) <= CT_TINY_MATRIX && a->dtype == out->dtype &&
                 b->dtype == out->dtype;
  if (is_tiny || !ct_is_float(out->dtype))
    job.whole = ct_active_kernels->products[out->dtype];
  if (!cut_parts(&job, batches))
    return false;
  if (!job.whole)
    job.method =
        ct_method_for(matrix_of(&job, job.a, 0), matrix_of(&job, job.b, 0), matrix_of(&job, out, 0),
                      (ct_sizes){job.sizes.m, job.sizes.n, job.tile.k});
  // The sums of OpenBLAS depend on the tiles, so those must not follow the thread setting.
  cut_tiles(&job, batches * job.parts, uses_blas ? ct_system_cores() : ct_get_threads());
  double cost = work_of(&job, job.tile) / 8;
  ct_work work = ct_work_of(batches * job.parts * job.down * job.across,
                            (int64_t)(cost < 1e15 ? cost : 1e15) + 64);
  if (uses_blas)
    return ct_parallel_in_blas(work, multiply_tiles, &job);
  if (!(job.scratch = ct_thread_scratch(work.threads)) || !ct_parallel(work, multiply_tiles, &job))
    return false;
  if (job.parts > 1)
    add_parts(&job);
  return true;
}
