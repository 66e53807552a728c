// Writes a program's values to a tensor, walking in the order of the tensor's memory.
#include <string.h>

#include "cpu/cache.h"
#include "cpu/cpu.h"
#include "cpu/parallel.h"
#include "cpu/runner.h"
#include "cpu/transpose.h"

// An input in another memory order has each element of a block in a cache line of its own. Tiles
// go through neighbouring rows while those lines are still in cache.
enum { TILE_WIDTH = 1024, TILE_HEIGHT = 64 };
enum { LONG_RUN = 96 };

typedef struct {
  ct_plan plan;
  char *out;
  int size;
  bool in_place, streams;
  int64_t numel;
  // For tiles: the walk as [planes][height][between][width], with tiles over height and width.
  int64_t height, between, width;
  int crossing; // the step that reads across the walk
} map_job;

static void write_block(const map_job *job, ct_runner *runner, int64_t start, int n) {
  const ct_walk *walk = &job->plan.walk;
  ct_cursor cursor;
  ct_walk_seek(walk, start, &cursor);
  int64_t offset = ct_walk_span(walk, 0, &cursor, n);
  void *direct =
      offset >= 0 && !job->in_place && !job->streams ? job->out + offset * job->size : NULL;
  const void *values = ct_run_block(runner, start, n, direct);
  if (offset < 0)
    ct_scatter(walk, 0, &cursor, n, job->size, values, job->out);
  else if (job->streams)
    ct_stream(job->out + offset * job->size, values, (size_t)n * (size_t)job->size);
  else if (values != job->out + offset * job->size)
    memcpy(job->out + offset * job->size, values, (size_t)n * (size_t)job->size);
}

// A block that crossed from one run to the next would have to be gathered, so blocks end where
// long runs do.
static void map_blocks(const void *data, int64_t begin, int64_t end, int thread) {
  const map_job *job = data;
  ct_runner runner;
  ct_runner_init(&runner, &job->plan, thread);
  int64_t run = job->plan.walk.size[0] >= LONG_RUN ? job->plan.walk.size[0] : job->numel;
  int64_t start = begin * CT_BLOCK, stop = ct_min(end * CT_BLOCK, job->numel);
  for (int64_t left = run - start % run; start < stop; left = run) {
    for (left = ct_min(left, stop - start); left > 0;) {
      int64_t n = ct_min(left, CT_BLOCK);
      write_block(job, &runner, start, (int)n);
      start += n;
      left -= n;
    }
  }
  ct_stream_end();
}

// The input that runs across the walk is turned into rows, a cache line of them at a time. Other
// such inputs, and the edges, are gathered element by element.
static void map_tile(const map_job *job, ct_runner *runner, int64_t start, int64_t rows, int n) {
  _Alignas(CT_CACHE_LINE) char turned[(TILE_WIDTH + 16) * CT_CACHE_LINE];
  const ct_walk *walk = &job->plan.walk;
  const ct_step *load = &job->plan.program->steps[job->crossing];
  int array = job->plan.steps[job->crossing].array, size = ct_dtype_size(load->dtype);
  int64_t band = CT_CACHE_LINE / size, pitch = walk->strides[array][0] * size;
  for (int64_t row = 0; row < rows; row++, start += job->between * job->width) {
    bool is_turned = size >= 4 && n % 4 == 0 && row < rows - rows % band;
    if (is_turned && row % band == 0) {
      ct_cursor cursor;
      ct_walk_seek(walk, start, &cursor);
      const char *from = (const char *)load->data + ct_walk_offset(walk, array, &cursor) * size;
      if (size == 4)
        ct_transpose_lines(turned, (TILE_WIDTH + 16) * size, from, pitch, n, 4);
      else
        ct_transpose_lines(turned, (TILE_WIDTH + 16) * size, from, pitch, n, 8);
    }
    runner->supplied = is_turned ? job->crossing : -1;
    runner->values[job->crossing] =
        is_turned ? turned + row % band * (TILE_WIDTH + 16) * size : NULL;
    write_block(job, runner, start, n);
  }
}

static void map_tiles(const void *data, int64_t begin, int64_t end, int thread) {
  const map_job *job = data;
  ct_runner runner;
  ct_runner_init(&runner, &job->plan, thread);
  int64_t across = ct_ceil_div(job->width, TILE_WIDTH);
  int64_t down = ct_ceil_div(job->height, TILE_HEIGHT);
  for (int64_t tile = begin; tile < end; tile++) {
    int64_t column = tile % across * TILE_WIDTH, middle = tile / across % job->between;
    int64_t band = tile / across / job->between, top = band % down * TILE_HEIGHT;
    int64_t line = (band / down * job->height + top) * job->between + middle;
    map_tile(job, &runner, line * job->width + column, ct_min(TILE_HEIGHT, job->height - top),
             (int)ct_min(TILE_WIDTH, job->width - column));
  }
  ct_stream_end();
}

// The number of tiles, or 0 if no input runs across the walk.
static int64_t plan_tiles(map_job *job) {
  const ct_walk *walk = &job->plan.walk;
  for (job->crossing = 0; job->crossing <= job->plan.last && walk->size[0] >= 32; job->crossing++) {
    if (job->plan.program->steps[job->crossing].kind != CT_STEP_LOAD)
      continue;
    int array = job->plan.steps[job->crossing].array;
    job->between = 1;
    for (int d = 1; d < walk->ndim && walk->strides[array][0] > 1; d++) {
      if (walk->strides[array][d] == 1) {
        job->width = walk->size[0];
        job->height = walk->size[d];
        return job->numel / job->width / job->height * ct_ceil_div(job->width, TILE_WIDTH) *
               ct_ceil_div(job->height, TILE_HEIGHT);
      }
      job->between *= walk->size[d];
    }
  }
  return 0;
}

bool ct_cpu_map(const ct_program *program, ct_tensor *out, bool in_place) {
  map_job job;
  job.out = ct_data(out);
  job.size = ct_dtype_size(out->dtype);
  job.in_place = in_place;
  job.numel = ct_numel(out);
  job.streams = !in_place && job.numel * job.size >= CT_STREAM_FROM;
  ct_work work = ct_work_of(ct_ceil_div(job.numel, CT_BLOCK), CT_BLOCK * ct_program_cost(program));
  work.interruptible = !in_place;
  if (!ct_plan_init(&job.plan, program, ct_order_like(out), out->strides, work.threads))
    return false;
  int64_t tiles = work.units > 4 ? plan_tiles(&job) : 0;
  if (tiles == 0)
    return ct_parallel(work, map_blocks, &job);
  work.unit_cost = ct_max(work.unit_cost * work.units / tiles, 1);
  work.units = tiles;
  return ct_parallel(work, map_tiles, &job);
}
