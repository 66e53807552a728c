// Writes a program's values to a tensor, walking in the order of the tensor's memory.
#include <string.h>

#include "core/parallel.h"
#include "cpu/cache.h"
#include "cpu/cpu.h"
#include "cpu/runner.h"

// A tile, which an input in another memory order may need (cpu/band.h), is one block wide.
enum { TILE_HEIGHT = 64, LONG_RUN = 96 };

typedef struct {
  ct_plan plan;
  char *out;
  int size;
  bool streams;
  int64_t numel;
  ct_dtype dtype;
  bool *saw_nonfinite;
} map_job;

static void write_block(const map_job *job, ct_runner *runner, int64_t start, int n) {
  const ct_walk *walk = &job->plan.walk;
  ct_seek_block(runner, start);
  int64_t offset = ct_walk_span(walk, 0, &runner->cursor, n);
  if (offset >= 0 && job->streams && !job->saw_nonfinite) {
    ct_stream_block(runner, start, n, job->out + offset * job->size);
    return;
  }
  void *direct = offset >= 0 && !job->streams ? job->out + offset * job->size : NULL;
  const void *values = ct_run_block(runner, start, n, direct);
  if (job->saw_nonfinite && ct_has_nonfinite(values, job->dtype, n))
    __atomic_store_n(job->saw_nonfinite, true, __ATOMIC_RELAXED);
  if (offset < 0)
    ct_scatter(walk, 0, &runner->cursor, n, job->size, values, job->out);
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
  ct_runner_init(&runner, &job->plan, thread, end * CT_BLOCK);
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

static void map_tiles(const void *data, int64_t begin, int64_t end, int thread) {
  const map_job *job = data;
  const ct_crossing c = job->plan.crossing;
  ct_runner runner;
  ct_runner_init(&runner, &job->plan, thread, job->numel);
  int64_t across = ct_ceil_div(c.width, CT_BLOCK), down = ct_ceil_div(c.height, TILE_HEIGHT);
  for (int64_t tile = begin; tile < end; tile++) {
    int64_t column = tile % across * CT_BLOCK, middle = tile / across % c.between;
    int64_t band = tile / across / c.between, top = band % down * TILE_HEIGHT;
    for (int64_t row = top; row < ct_min(top + TILE_HEIGHT, c.height); row++) {
      int64_t line = (band / down * c.height + row) * c.between + middle;
      write_block(job, &runner, line * c.width + column, (int)ct_min(CT_BLOCK, c.width - column));
    }
  }
  ct_stream_end();
}

bool ct_cpu_map(const ct_program *program, ct_tensor *out, bool in_place) {
  map_job job;
  job.out = ct_data(out);
  job.size = ct_dtype_size(out->dtype);
  job.numel = ct_numel(out);
  job.dtype = out->dtype;
  job.saw_nonfinite = ct_buffer_of(out)->saw_nonfinite;
  job.streams = !in_place && ct_is_streamed(out, ct_program_cost(program) < 4);
  ct_work work = ct_work_of(ct_ceil_div(job.numel, CT_BLOCK), CT_BLOCK * ct_program_cost(program));
  work.interruptible = !in_place;
  const int results[] = {program->length - 1, program->length - 1};
  if (!ct_plan_init(&job.plan, program, results, ct_order_like(out), out->strides, work.threads))
    return false;
  const ct_crossing *c = &job.plan.crossing;
  if (!c->needs_tiles)
    return ct_parallel(work, map_blocks, &job);
  int64_t tiles = job.numel / c->width / c->height * ct_ceil_div(c->width, CT_BLOCK) *
                  ct_ceil_div(c->height, TILE_HEIGHT);
  work.unit_cost = ct_max(work.unit_cost * work.units / tiles, 1);
  work.units = tiles;
  return ct_parallel(work, map_tiles, &job);
}
