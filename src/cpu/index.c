// Indexed reads and writes. An access is walked in runs along its fastest dimension.
#include <string.h>

#include "core/parallel.h"
#include "core/walk.h"
#include "cpu/cache.h"
#include "cpu/cpu.h"
#include "cpu/kernels.h"

// The arrays of the walk. VALUES is what is read into, or written from.
enum { VALUES, FRAME, OFFSETS, ARRAYS };
// Indexed memory is asked for this many single elements ahead. Rows are asked for this many bytes
// ahead, which covers the wait for main memory and leaves most of L1 alone.
enum { AHEAD = 24, AHEAD_BYTES = 8192 };

typedef enum { TAKE, PUT, ADD } action;

typedef struct {
  ct_walk walk;
  char *values, *frame;
  const int64_t *offsets;
  int64_t step, numel;
  ct_dtype dtype;
  bool accumulate, streams;
  bool is_far; // the indexed memory is too large for the cache
} index_job;

// `size` and `way` are constants wherever this is inlined. `dtype` matters to ADD alone.
CT_INLINE void move(action way, size_t size, ct_dtype dtype, char *element, char *value) {
  if (way != ADD)
    memcpy(way == TAKE ? value : element, way == TAKE ? element : value, size);
  else if (size == 8 && dtype == CT_FLOAT64)
    *(double *)element += *(double *)value;
  else if (size == 8)
    *(uint64_t *)element += *(uint64_t *)value;
  else if (size == 4 && dtype == CT_FLOAT32)
    *(float *)element += *(float *)value;
  else if (size == 4)
    *(uint32_t *)element += *(uint32_t *)value;
  else if (size == 2)
    *(uint16_t *)element += *(uint16_t *)value;
  else
    *element = (char)(dtype == CT_BOOL ? *element | *value : *element + *value);
}

CT_INLINE void move_run(action way, int64_t size, ct_dtype dtype, const index_job *job,
                        const int64_t *at, int64_t count) {
  char *values = job->values + at[VALUES] * size, *frame = job->frame + at[FRAME] * size;
  const int64_t *offsets = job->offsets + at[OFFSETS], step = job->step * size;
  const int64_t by_value = job->walk.strides[VALUES][0] * size;
  const int64_t by_frame = job->walk.strides[FRAME][0] * size;
  const int64_t by_offset = job->walk.strides[OFFSETS][0];
  if (way != ADD && by_offset == 0 && by_frame == size && by_value == size) {
    if (way == TAKE && job->streams && count * size >= 256)
      ct_stream(values, frame + *offsets * step, (size_t)(count * size));
    else
      move(way, (size_t)(count * size), dtype, frame + *offsets * step, values);
    return;
  }
  if (way == ADD && size == 4 && dtype == CT_FLOAT32 && by_offset == 0 && by_frame == size &&
      by_value == size) {
    float *restrict totals = (float *)(frame + *offsets * step);
    for (int64_t i = 0; i < count; i++)
      totals[i] += ((const float *)values)[i];
    return;
  }
  // A vector that is subscripted by a vector, as the effects of groups are.
  if (size == 8 && !job->is_far && by_frame == 0 && by_offset == 1 && by_value == size &&
      step == size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
      move(way, 8, dtype, frame + offsets[i] * 8, values + i * 8);
    return;
  }
  const int64_t fetched = job->is_far && by_offset != 0 ? count - AHEAD : 0;
  for (int64_t i = 0; i < count; i++, frame += by_frame, offsets += by_offset, values += by_value) {
    if (i < fetched)
      ct_prefetch(frame, offsets[AHEAD * by_offset] * step, 1);
    move(way, (size_t)size, dtype, frame + *offsets * step, values);
  }
}

CT_INLINE void move_sized(action way, int64_t size, const index_job *job, const int64_t *at,
                          int64_t count) {
  if (way == ADD && job->dtype == CT_FLOAT32)
    move_run(way, 4, CT_FLOAT32, job, at, count);
  else if (way == ADD && job->dtype == CT_FLOAT64)
    move_run(way, 8, CT_FLOAT64, job, at, count);
  else if (size == 8)
    move_run(way, 8, CT_INT64, job, at, count);
  else if (size == 4)
    move_run(way, 4, CT_INT32, job, at, count);
  else if (size == 2)
    move_run(way, 2, CT_INT16, job, at, count);
  else
    move_run(way, 1, job->dtype, job, at, count);
}

// A row may start anywhere in a cache line, so its last byte is asked for too.
CT_INLINE void prefetch_row(const char *row, int64_t bytes) {
  bytes = ct_min(bytes, AHEAD_BYTES);
  for (int64_t at = 0; at < bytes; at += CT_CACHE_LINE)
    ct_prefetch(row, at, 1);
  ct_prefetch(row, bytes - 1, 1);
}

static int64_t rows_ahead(int64_t bytes) {
  return AHEAD_BYTES / (bytes + CT_CACHE_LINE / 2) + 1;
}

// Reads `rows` whole rows along the walk's second dimension, each of which is one copy.
static void take_rows(const index_job *job, const int64_t *at, int64_t rows) {
  const int64_t size = ct_dtype_size(job->dtype), bytes = job->walk.size[0] * size;
  const int64_t by_value = job->walk.strides[VALUES][1] * size, step = job->step * size;
  const int64_t by_frame = job->walk.strides[FRAME][1] * size;
  const int64_t by_offset = job->walk.strides[OFFSETS][1], *offsets = job->offsets + at[OFFSETS];
  const int64_t ahead = job->is_far ? rows_ahead(bytes) : 0;
  const bool streams = job->streams && (bytes >= 256 || bytes % 16 == 0);
  const char *frame = job->frame + at[FRAME] * size;
  char *values = job->values + at[VALUES] * size;
  for (int64_t i = 0, asked = ahead > 0 ? 0 : rows; i < rows; i++, values += by_value) {
    for (; asked < rows && asked <= i + ahead; asked++)
      prefetch_row(frame + asked * by_frame + offsets[asked * by_offset] * step, bytes);
    const char *row = frame + i * by_frame + offsets[i * by_offset] * step;
    if (streams)
      ct_stream(values, row, (size_t)bytes);
    else
      memcpy(values, row, (size_t)bytes);
  }
}

CT_INLINE void move_range(action way, const index_job *job, int64_t begin, int64_t end) {
  const int64_t size = ct_dtype_size(job->dtype);
  const ct_walk *walk = &job->walk;
  bool has_rows = walk->ndim > 1 && walk->strides[OFFSETS][0] == 0 && walk->strides[FRAME][0] == 1;
  const int64_t ahead = rows_ahead(walk->size[0] * size);
  ct_cursor cursor;
  ct_walk_seek(walk, begin, &cursor);
  while (begin < end) {
    int64_t at[ARRAYS], count = ct_min(end - begin, walk->size[0] - cursor.index[0]);
    for (int array = 0; array < ARRAYS; array++)
      at[array] = ct_walk_offset(walk, array, &cursor);
    const int64_t rows =
        way == TAKE && has_rows && walk->strides[VALUES][0] == 1 && count == walk->size[0]
            ? ct_min((end - begin) / count, walk->size[1] - cursor.index[1])
            : 0;
    if (has_rows && rows == 0 && cursor.index[1] + ahead < walk->size[1]) {
      int64_t later = job->offsets[at[OFFSETS] + ahead * walk->strides[OFFSETS][1]];
      prefetch_row(job->frame + (at[FRAME] + later * job->step) * size, count * size);
    }
    if (rows > 0) {
      take_rows(job, at, rows);
      count *= rows;
      cursor.index[1] += rows - 1;
    } else {
      move_sized(way, size, job, at, count);
    }
    begin += count;
    cursor.index[0] = 0;
    for (int d = 1; d < walk->ndim && ++cursor.index[d] == walk->size[d]; d++)
      cursor.index[d] = 0;
  }
}

static void take_blocks(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const index_job *job = data;
  move_range(TAKE, job, begin * CT_BLOCK, ct_min(end * CT_BLOCK, job->numel));
  ct_stream_end();
}

static void plan(index_job *job, const ct_access *access, const ct_tensor *values) {
  const int64_t *strides[] = {values->strides, access->frame->strides, access->offsets->strides};
  ct_walk_init(&job->walk, &values->shape, access->order, ARRAYS, strides);
  job->values = ct_data(values);
  job->frame = ct_data(access->frame);
  job->offsets = ct_data(access->offsets);
  job->step = access->step;
  job->numel = ct_numel(values);
  job->dtype = values->dtype;
  job->is_far = ct_buffer_of(access->frame)->bytes > 1 << 18;
}

bool ct_cpu_take(const ct_access *access, ct_tensor *out) {
  index_job job;
  plan(&job, access, out);
  job.streams = ct_is_streamed(out, true);
  return ct_parallel(ct_work_of(ct_ceil_div(job.numel, CT_BLOCK), 2 * CT_BLOCK), take_blocks, &job);
}

static void put_slices(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const index_job *job = data;
  int64_t slice = job->numel / job->walk.size[job->walk.ndim - 1];
  if (job->accumulate)
    move_range(ADD, job, begin * slice, end * slice);
  else
    move_range(PUT, job, begin * slice, end * slice);
}

// Two positions may be one element, unless they differ along a dimension that the frame runs along.
// So only such slices go to different threads.
bool ct_cpu_put(const ct_access *access, const ct_tensor *values, bool accumulate) {
  index_job job;
  plan(&job, access, values);
  job.accumulate = accumulate;
  int slowest = job.walk.ndim - 1;
  int64_t slices = job.walk.size[slowest];
  ct_work work = ct_work_of(slices, 2 * job.numel / slices);
  work.interruptible = false;
  work.threads = job.walk.strides[FRAME][slowest] == 0 ? 1 : work.threads;
  return ct_parallel(work, put_slices, &job);
}

// Every position is written and only a true one is kept, so nothing depends on a branch.
bool ct_cpu_nonzero(const ct_tensor *mask, ct_tensor *out) {
  const uint8_t *truths = ct_data(mask);
  int64_t *positions = ct_data(out);
  for (int64_t i = 0, found = 0, count = ct_numel(out); found < count; i++) {
    positions[found] = i;
    found += truths[i];
  }
  return true;
}
