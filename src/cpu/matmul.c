// Batched matrix products: each result is cut into tiles, and each tile is one single-threaded
// product. BLAS packs its operands once per tile, so tiles are as few as will occupy the machine.
// Their number follows its cores, not the thread setting, which therefore cannot change a result.
#include "core/system.h"
#include "cpu/blas.h"
#include "cpu/cpu.h"
#include "cpu/parallel.h"

// In multiply-adds: where BLAS starts to beat a plain loop, and the smallest and largest tile. The
// largest bounds the wait for an interrupt.
#define BLAS_FROM 512.0
#define SMALLEST_TILE 4e5
#define LARGEST_TILE 3e10
// Tile edges are multiples of this, which BLAS kernels' register blocks divide.
enum { EDGE = 16 };

typedef struct {
  const ct_tensor *a, *b, *out;
  ct_product product;
  bool uses_blas;
  int64_t m, n, k;
  int64_t tile_rows, tile_columns, down, across;
} matmul_job;

static void multiply_tiles(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const matmul_job *job = data;
  for (int64_t tile = begin; tile < end; tile++) {
    int64_t batch = tile / (job->down * job->across);
    int64_t row = tile / job->across % job->down * job->tile_rows;
    int64_t column = tile % job->across * job->tile_columns;
    job->product(ct_matrix_of(job->a, batch, row, 0), ct_matrix_of(job->b, batch, 0, column),
                 ct_matrix_of(job->out, batch, row, column), ct_min(job->tile_rows, job->m - row),
                 ct_min(job->tile_columns, job->n - column), job->k);
  }
}

// A product with a vector is bound by memory, and a plain loop is slow: both count for more.
static double tile_work(const matmul_job *job) {
  double work = (double)job->tile_rows * (double)job->tile_columns * (double)job->k;
  return job->uses_blas && ct_min(job->m, job->n) > 1 ? work : 8 * work;
}

static void cut_tiles(matmul_job *job, int64_t batches) {
  job->tile_rows = job->m;
  job->tile_columns = job->n;
  job->down = job->across = 1;
  for (;;) {
    int64_t *longer = job->tile_rows >= job->tile_columns ? &job->tile_rows : &job->tile_columns;
    bool idle_cores = batches * job->down * job->across < ct_system_cores();
    if (*longer < 2 * EDGE || tile_work(job) < (idle_cores ? 2 * SMALLEST_TILE : LARGEST_TILE))
      return;
    *longer = ct_ceil_div(*longer, 2 * EDGE) * EDGE;
    job->down = ct_ceil_div(job->m, job->tile_rows);
    job->across = ct_ceil_div(job->n, job->tile_columns);
  }
}

static bool suits_blas(const matmul_job *job) {
  return ct_blas_product(job->out->dtype) &&
         (double)job->m * (double)job->n * (double)job->k > BLAS_FROM &&
         ct_blas_accepts(ct_matrix_of(job->a, 0, 0, 0), job->m, job->k) &&
         ct_blas_accepts(ct_matrix_of(job->b, 0, 0, 0), job->k, job->n) &&
         ct_blas_accepts(ct_matrix_of(job->out, 0, 0, 0), job->m, job->n);
}

bool ct_cpu_matmul(const ct_tensor *a, const ct_tensor *b, ct_tensor *out) {
  int last = out->shape.ndim - 1;
  matmul_job job = {.a = a,
                    .b = b,
                    .out = out,
                    .m = out->shape.size[last - 1],
                    .n = out->shape.size[last],
                    .k = a->shape.size[last]};
  job.uses_blas = suits_blas(&job);
  job.product =
      job.uses_blas ? ct_blas_product(out->dtype) : ct_active_kernels->products[out->dtype];
  int64_t batches = ct_numel(out) / (job.m * job.n);
  cut_tiles(&job, batches);
  double cost = tile_work(&job) / 8;
  ct_work work =
      ct_work_of(batches * job.down * job.across, (int64_t)(cost < 1e15 ? cost : 1e15) + 16);
  if (!job.uses_blas)
    return ct_parallel(work, multiply_tiles, &job);
  work.threads = (int)ct_min(work.threads, ct_blas_callers());
  int saved = ct_blas_enter();
  bool finished = ct_parallel(work, multiply_tiles, &job);
  ct_blas_leave(saved);
  return finished;
}
