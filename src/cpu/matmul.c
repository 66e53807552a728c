// Stacks of matrix products on the thread pool. Each result is cut into tiles, and a small one with
// a long k is also cut along k, into parts that depend on the shape alone. Threads share
// tall tiles a band at a time, so that none waits long for a slower one.
#include "core/parallel.h"
#include "core/scope.h"
#include "core/system.h"
#include "cpu/cache.h"
#include "cpu/cpu.h"
#include "cpu/pairs.h"
#include "cpu/product.h"
#include "linalg/blas.h"

// These count multiply-adds. From BLAS_FROM on, OpenBLAS beats the portable kernel. The other two
// bound the size of a tile, and so the largest bounds the wait for an interrupt.
#define BLAS_FROM 1e6
#define SMALLEST_TILE 3e5
#define LARGEST_TILE 1e10
enum { TALLEST_TILE = 2040, MOST_PARTS = 32, LARGEST_PARTED = 1 << 14, SHORTEST_PART = 2048 };
// A round has TILES_IN_ROUND tiles for each thread. Rounds are used only if one block of a tile has
// at least SMALLEST_ROUND multiply-adds.
enum { TILES_IN_ROUND = 4, SMALLEST_ROUND = 1 << 22 };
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

// Tiles are numbered along the rows, then down the columns, and then through the stack or the
// parts.
static ct_piece tile_at(const matmul_job *job, int64_t number) {
  const int64_t layer = number / job->across / job->down, batch = job->parts > 1 ? 0 : layer;
  const ct_piece whole = {
      matrix_of(job, job->a, batch), matrix_of(job, job->b, batch),
      job->parts > 1 ? partial(job, layer) : matrix_of(job, job->out, batch), job->sizes,
      .finish = job->parts > 1 ? (ct_finish){.activation = NULL} : finish_of(job, batch)};
  const ct_sizes start = {number / job->across % job->down * job->tile.m,
                          number % job->across * job->tile.n,
                          job->parts > 1 ? layer * job->tile.k : 0};
  ct_piece tile = ct_part_of(&whole, start, job->tile);
  tile.adds = false;
  return tile;
}

static void multiply_tile(const matmul_job *job, ct_piece tile, const ct_piece *next,
                          char *scratch) {
  const ct_matrix c = tile.c;
  const ct_sizes s = tile.sizes;
  const int64_t size = ct_dtype_size(c.dtype), rows = c.row_stride == s.n ? 1 : s.m;
  const bool streams = job->streams && s.m * s.n * size <= LARGEST_STREAMED;
  if (streams)
    tile.c = (ct_matrix){scratch + CT_PRODUCT_SCRATCH, s.n, 1, c.dtype};
  ct_multiply(&job->method, &tile, next, scratch);
  for (int64_t i = 0; streams && i < rows; i++)
    ct_stream(ct_matrix_from(c, i, 0).data, ct_matrix_from(tile.c, i, 0).data,
              (size_t)(s.m / rows * s.n * size));
}

static void multiply_tiles(const void *data, int64_t begin, int64_t end, int thread) {
  const matmul_job *job = data;
  ct_piece tile = tile_at(job, begin), next = tile;
  for (int64_t unit = begin + 1; unit <= end; unit++, tile = next) {
    if (unit < end)
      next = tile_at(job, unit);
    if (job->whole) {
      job->whole(tile.a, tile.b, tile.c, tile.sizes);
      ct_apply_finish(tile.finish, tile.c, tile.sizes.m, tile.sizes.n);
    } else {
      multiply_tile(job, tile, unit < end ? &next : NULL, ct_share_of(job->scratch, thread));
    }
  }
  ct_stream_end();
}

// A round takes some tiles through one block along k. Its units are their bands.
typedef struct {
  const matmul_job *job;
  int64_t first_tile, tiles, bands, first_step;
} matmul_round;

// The tile whose block of `b` a thread has in its scratch, or -1.
static int64_t *packed_tile_of(const matmul_job *job, int thread) {
  return (int64_t *)(ct_share_of(job->scratch, thread) + CT_PRODUCT_SCRATCH);
}

// False if there are no such bands, as the last tiles may be lower or shallower than the others.
static bool find_bands(const matmul_round *round, int64_t unit, int64_t count, ct_piece *bands) {
  const matmul_job *job = round->job;
  if (unit >= round->tiles * round->bands)
    return false;
  const ct_piece tile = tile_at(job, round->first_tile + unit / round->bands);
  const ct_sizes start = {unit % round->bands * CT_BAND, 0, round->first_step};
  if (start.m >= tile.sizes.m || start.k >= tile.sizes.k)
    return false;
  *bands = ct_part_of(&tile, start, (ct_sizes){count * CT_BAND, tile.sizes.n, job->method.depth});
  return true;
}

static void multiply_bands(const void *data, int64_t begin, int64_t end, int thread) {
  const matmul_round *round = data;
  int64_t *packed_tile = packed_tile_of(round->job, thread);
  for (int64_t unit = begin, count; unit < end; unit += count) {
    count = ct_min(end - unit, round->bands - unit % round->bands);
    ct_piece bands, next;
    if (!find_bands(round, unit, count, &bands))
      continue;
    ct_multiply_block(
        &round->job->method, &bands, find_bands(round, unit + count, 1, &next) ? &next : NULL,
        *packed_tile == unit / round->bands, ct_share_of(round->job->scratch, thread));
    *packed_tile = unit / round->bands;
  }
}

// The host may use the scratch while it looks for an interrupt, so it looks only between rounds.
static bool run_rounds(const matmul_job *job, ct_work tiles) {
  const int64_t together = TILES_IN_ROUND * (int64_t)tiles.threads;
  matmul_round round = {job, .bands = ct_ceil_div(job->tile.m, CT_BAND)};
  const int64_t steps = ct_ceil_div(job->tile.k, job->method.depth);
  for (; round.first_tile < tiles.units; round.first_tile += together) {
    round.tiles = ct_min(together, tiles.units - round.first_tile);
    for (int64_t step = 0; step < steps; step++) {
      if ((step > 0 || round.first_tile > 0) && !ct_keep_going())
        return false;
      for (int thread = 0; thread < tiles.threads; thread++)
        *packed_tile_of(job, thread) = -1;
      round.first_step = step * job->method.depth;
      ct_parallel((ct_work){round.tiles * round.bands, tiles.unit_cost / steps / round.bands + 1,
                            tiles.threads, false},
                  multiply_bands, &round);
    }
  }
  return true;
}

// Whether a tile is packed, and has enough bands in each block to repay a second thread's packing.
static bool suits_rounds(const matmul_job *job, ct_work tiles) {
  const ct_sizes block = {job->tile.m, job->tile.n, job->method.depth};
  return !job->whole && job->method.way == CT_PACKING && !job->streams && tiles.threads > 1 &&
         tiles.units < 64 * (int64_t)tiles.threads && block.m >= 4 * (int64_t)CT_BAND &&
         block.n <= job->method.breadth && block.m * block.n * block.k >= SMALLEST_ROUND;
}

static void add_parts(const matmul_job *job) {
  int64_t m = job->sizes.m, n = job->sizes.n;
  ct_matrix total = partial(job, 0), c = matrix_of(job, job->out, 0);
  for (int64_t part = 1; part < job->parts; part++)
    ct_apply_finish((ct_finish){partial(job, part), NULL}, total, 1, m * n);
  ct_copy_rows(job->method.kernels, c.data, c.row_stride, total, m, n);
  ct_apply_finish(finish_of(job, 0), c, m, n);
}

// Estimates the work of a product, in multiply-adds of a large float32 one. Moving the matrices
// counts too, since thin products are bound by memory.
static double work_of(const matmul_job *job, ct_sizes s) {
  double m = (double)s.m, n = (double)s.n, k = (double)s.k;
  double weight = ct_is_float(job->out->dtype) ? ct_dtype_size(job->out->dtype) / 4.0 : 8;
  return weight * (m * n * k + 8 * (m * k + k * n + m * n));
}

// Each tile packs its own columns of `b`, so tiles side by side repeat no packing, unless the rows
// of `a` are packed too. Columns are therefore cut first.
static void cut_tiles(matmul_job *job, int64_t layers, int threads) {
  enum { EDGE = 16, SHORT_ROW = 1024 };
  const ct_sizes s = job->sizes;
  int64_t across = job->whole ? 1 : ct_ceil_div(s.n, job->method.breadth);
  const bool favours_columns =
      job->whole || !ct_packs_rows(&job->method, matrix_of(job, job->a, 0));
  for (int64_t down = ct_ceil_div(s.m, TALLEST_TILE);;) {
    job->tile.m = ct_ceil_div(s.m, down * CT_TILE_ROWS) * CT_TILE_ROWS;
    job->tile.n = across == 1 ? s.n : ct_ceil_div(s.n, across * EDGE) * EDGE;
    job->tile.m = ct_min(job->tile.m, s.m);
    int64_t units = layers * down * across;
    bool is_uneven = units % threads != 0 && units < 8 * (int64_t)threads;
    if (work_of(job, job->tile) < (is_uneven ? 2 * SMALLEST_TILE : LARGEST_TILE))
      break;
    // Processors read ahead, so threads that write short parts of one row take each other's lines.
    const bool is_short =
        job->tile.n * ct_dtype_size(job->out->dtype) <= SHORT_ROW && job->tile.m >= 2 * CT_BAND;
    if (!is_short && job->tile.n >= 2 * EDGE &&
        (favours_columns && job->tile.n >= 8 * EDGE ? 4 : 1) * job->tile.n >= job->tile.m)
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
  ct_pairs pairs;
  if (!ct_find_pairs(a, b, &pairs))
    return false;
  if (pairs.multiply) {
    a = &pairs.a;
    b = &pairs.b;
    s.k = a->shape.size[last];
  }
  matmul_job job = {a, b, epilogue ? epilogue->addend : NULL, out, .sizes = s};
  if (epilogue && epilogue->activation != CT_OP_COUNT)
    job.activation = ct_active_kernels->ops[epilogue->activation][out->dtype];
  if (s.n == 1 && out->strides[last - 1] == 1)
    job = (matmul_job){b, a, job.addend, out, job.activation, true, .sizes = {1, s.m, s.k}};
  job.streams = s.k <= SHALLOW && ct_is_streamed(out, true);
  bool uses_blas = !pairs.multiply && suits_blas(&job);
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
  if (pairs.multiply)
    job.method.multiply = pairs.multiply;
  // The sums of OpenBLAS depend on the tiles, so those must not follow the thread setting.
  cut_tiles(&job, batches * job.parts, uses_blas ? ct_system_cores() : ct_get_threads());
  double cost = work_of(&job, job.tile) / 8;
  ct_work work = ct_work_of(batches * job.parts * job.down * job.across,
                            (int64_t)(cost < 1e15 ? cost : 1e15) + 64);
  if (uses_blas)
    return ct_parallel_in_blas(work, multiply_tiles, &job);
  if (!(job.scratch = ct_thread_scratch(work.threads)) ||
      !(suits_rounds(&job, work) ? run_rounds(&job, work)
                                 : ct_parallel(work, multiply_tiles, &job)))
    return false;
  if (job.parts > 1)
    add_parts(&job);
  return true;
}
