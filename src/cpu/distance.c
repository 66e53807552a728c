// The last step of Euclidean distances, row by row.
#include "cpu/cpu.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"

typedef struct {
  const ct_tensor *a, *b, *const *thresholds;
  ct_tensor *out;
  int64_t m, n, k;
} distance_job;

static char *element(const ct_tensor *x, int64_t position) {
  return (char *)ct_data(x) + position * ct_dtype_size(x->dtype);
}

static void finish_rows(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const distance_job *job = data;
  for (int64_t row = begin; row < end; row++) {
    int64_t first = row / job->m * job->n;
    ct_active_kernels->distance_rows[job->out->dtype](
        element(job->out, row * job->n), element(job->a, row * job->k),
        element(job->b, first * job->k), element(job->thresholds[0], row),
        element(job->thresholds[1], first), job->n, job->k);
  }
}

bool ct_cpu_distances(const ct_tensor *a, const ct_tensor *b, const ct_tensor *const thresholds[2],
                      ct_tensor *out) {
  int last = out->shape.ndim - 1;
  distance_job job = {
      a, b, thresholds, out, out->shape.size[last - 1], out->shape.size[last], a->shape.size[last]};
  return ct_parallel(ct_work_of(ct_numel(out) / job.n, 4 * job.n), finish_rows, &job);
}
