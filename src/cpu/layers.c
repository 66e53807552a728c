// The layers that work row by row. core/layer.h and core/device.h say what each computes.
#include <string.h>

#include "core/parallel.h"
#include "cpu/cache.h"
#include "cpu/cpu.h"
#include "cpu/kernels.h"

typedef struct {
  const ct_layer *layer;
  ct_tensor *const *x;
  int64_t rows, length;
} row_job;

static char *row_of(const row_job *job, int i, int64_t row) {
  return job->x[i]
             ? (char *)ct_data(job->x[i]) + row * job->length * ct_dtype_size(job->x[i]->dtype)
             : NULL;
}

// A row is read in several passes, during which the processor would not fetch later rows by itself.
static void prefetch_row(const row_job *job, int i, int64_t row) {
  enum { AHEAD = 2048, LONGEST = 4096 };
  const int64_t bytes = job->length * ct_dtype_size(job->x[i]->dtype);
  ct_prefetch(row_of(job, i, row), ct_max(bytes, AHEAD), ct_min(bytes, LONGEST));
}

static void normalize_rows(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const row_job *job = data;
  for (int64_t row = begin; row < end; row++) {
    prefetch_row(job, 1, row);
    prefetch_row(job, 0, row);
    ct_active_kernels->normalize_row[job->x[0]->dtype](
        (void *[]){row_of(job, 0, row), row_of(job, 1, row), row_of(job, 2, 0), row_of(job, 3, 0)},
        job->length, job->layer->number, job->layer->flag);
  }
}

static void normalize_parts_back(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const row_job *job = data;
  for (int64_t row = begin * CT_ROWS_PER_PART; row < ct_min(end * CT_ROWS_PER_PART, job->rows);
       row++) {
    void *x[] = {row_of(job, 0, row),
                 row_of(job, 1, row / CT_ROWS_PER_PART),
                 row_of(job, 2, row / CT_ROWS_PER_PART),
                 row_of(job, 3, row),
                 row_of(job, 4, 0),
                 row_of(job, 5, row)};
    prefetch_row(job, 5, row);
    prefetch_row(job, 3, row);
    prefetch_row(job, 0, row);
    for (int i = 1; i <= 2 && row % CT_ROWS_PER_PART == 0; i++)
      if (x[i])
        memset(x[i], 0, (size_t)(job->length * ct_dtype_size(job->x[0]->dtype)));
    ct_active_kernels->normalize_back[job->x[0]->dtype](x, job->length, job->layer->number,
                                                        job->layer->flag);
  }
}

static void softmax_rows_back(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const row_job *job = data;
  ct_active_kernels->softmax_back[job->x[0]->dtype](
      (void *[]){row_of(job, 0, begin), row_of(job, 1, begin), row_of(job, 2, begin)}, end - begin,
      job->length, job->layer->flag);
}

// A unit is a row of pixels.
static void pool_rows(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const row_job *job = data;
  const int64_t *from = job->x[2]->shape.size + 2, *to = job->x[0]->shape.size + 2;
  const ct_dtype dtype = job->x[0]->dtype;
  const ct_sweep *sweeps = job->layer->sweeps;
  for (int64_t row = begin; row < end; row++) {
    const ct_span deep = ct_window_at(sweeps[0], row / to[1] % to[0], from[0], to[0]);
    const ct_span down = ct_window_at(sweeps[1], row % to[1], from[1], to[1]);
    const int64_t image = row / to[1] / to[0] * from[0] * from[1] * from[2];
    for (int64_t column = 0; column < to[2]; column++) {
      const ct_span across = ct_window_at(sweeps[2], column, from[2], to[2]);
      char *best = row_of(job, 0, row * to[2] + column);
      int64_t *where = (int64_t *)row_of(job, 1, row * to[2] + column);
      const int64_t corner = (deep.first * from[1] + down.first) * from[2] + across.first;
      memcpy(best, row_of(job, 2, image + corner), (size_t)(job->length * ct_dtype_size(dtype)));
      for (int64_t i = 0; where && i < job->length; i++)
        where[i] = corner;
      for (int64_t d = deep.first; d < deep.end; d += deep.step) {
        for (int64_t h = down.first; h < down.end; h += down.step) {
          for (int64_t w = across.first, line = (d * from[1] + h) * from[2]; w < across.end;
               w += across.step) {
            if (line + w != corner)
              ct_active_kernels->keep_larger[dtype](best, where, row_of(job, 2, image + line + w),
                                                    job->length, line + w);
          }
        }
      }
    }
  }
}

bool ct_cpu_layer(const ct_layer *layer, ct_tensor *const *x) {
  if (layer->kind == CT_COMPLEX_FUNCTION) // its tensors may have only one dimension
    return ct_cpu_complex_function(layer, x);
  if (layer->kind == CT_SOFTMAX_BACK) {
    row_job job = {layer, x, ct_numel(x[0]) / layer->groups, layer->groups};
    return ct_parallel(ct_work_of(job.rows, 4 * job.length + 32), softmax_rows_back, &job);
  }
  const ct_tensor *input = x[ct_layer_results(layer)];
  row_job job = {layer, x, input->shape.size[0], input->shape.size[1]};
  ct_work work = ct_work_of(job.rows, 6 * job.length + 32);
  switch ((ct_layer_kind)layer->kind) {
  case CT_CONVOLVE:
  case CT_CONVOLVE_BACK: return ct_cpu_convolve(layer, x);
  case CT_CONVOLVE_WEIGHT: return ct_cpu_convolve_weight(layer, x);
  case CT_MAX_POOL:
    job.rows = ct_numel(x[0]) / job.length / x[0]->shape.size[4];
    return ct_parallel(ct_work_of(job.rows, 4 * ct_numel(input) / job.rows), pool_rows, &job);
  case CT_MAX_POOL_BACK:
  case CT_MEAN_POOL:
  case CT_MEAN_POOL_BACK: return ct_cpu_gather_windows(layer, x);
  case CT_NORMALIZE: return ct_parallel(work, normalize_rows, &job);
  case CT_NORMALIZE_BACK:
    return ct_parallel(ct_work_of(x[1]->shape.size[0], work.unit_cost * 2 * CT_ROWS_PER_PART),
                       normalize_parts_back, &job);
  case CT_ATTEND:
  case CT_ATTEND_BACK: return ct_cpu_attend_in_tiles(layer, x);
  default: return ct_cpu_fourier(layer, x);
  }
}
