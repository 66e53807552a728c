// Products of stacks of tiny matrices. A row would not fill a vector, so either a whole matrix is
// multiplied inside one vector, or each lane takes one matrix of the stack.
#include "core/parallel.h"
#include "core/walk.h"
#include "cpu/cache.h"
#include "cpu/cpu.h"
#include "cpu/product.h"

enum { A, B, C, OPERANDS };
// The bytes of scratch for each operand. The lanes of one element are at most four vectors wide.
enum { ROOM = (CT_TINY_MATRIX * CT_TINY_MATRIX + 1) * 256 };

typedef struct {
  const ct_panel_kernels *kernels;
  const ct_tensor *x[OPERANDS];
  ct_walk walk; // over the stack
  ct_sizes sizes;
  int64_t group, groups; // along the walk's first dimension
  bool is_within, streams;
  char *scratch;
} abreast_job;

bool ct_suits_abreast(const ct_tensor *a, const ct_tensor *b, const ct_tensor *out) {
  const int64_t *size = out->shape.size + out->shape.ndim - 2, k = a->shape.size[a->shape.ndim - 1];
  return ct_is_float(out->dtype) && a->dtype == out->dtype && b->dtype == out->dtype &&
         ct_max(ct_max(size[0], size[1]), k) <= CT_TINY_MATRIX &&
         ct_numel(out) >= 16 * size[0] * size[1];
}

// Moves `count` matrices, `apart` elements from each other, to the lanes or back from them. Evenly
// spaced elements move in one copy.
static void move(const ct_panel_kernels *kernels, ct_matrix lanes, ct_matrix x, int64_t rows,
                 int64_t columns, int64_t apart, int64_t count, bool is_back) {
  int64_t runs = rows == 1 || x.row_stride == columns * x.column_stride ? 1 : rows;
  for (int64_t i = 0, length = rows / runs * columns; i < runs; i++) {
    void *own = ct_matrix_from(lanes, i, 0).data, *far = ct_matrix_from(x, i, 0).data;
    if (is_back)
      kernels->copy(far, apart, (ct_matrix){own, 1, kernels->width, x.dtype}, count, length);
    else
      kernels->copy(own, kernels->width, (ct_matrix){far, x.column_stride, apart, x.dtype}, length,
                    count);
  }
}

static void multiply_in_lanes(const abreast_job *job, const ct_matrix x[OPERANDS], int64_t count,
                              char *scratch) {
  const ct_sizes s = job->sizes;
  const int64_t width = job->kernels->width, rows[] = {s.m, s.k, s.m}, columns[] = {s.k, s.n, s.n};
  ct_matrix lanes[OPERANDS];
  for (int i = A; i <= C; i++) {
    bool by_columns =
        i != C && rows[i] > 1 && (columns[i] == 1 || x[i].row_stride < x[i].column_stride);
    int64_t height = by_columns ? columns[i] : rows[i], length = by_columns ? rows[i] : columns[i];
    ct_matrix own = {scratch + (int64_t)i * ROOM, length * width, width, x[i].dtype};
    lanes[i] = by_columns ? ct_transposed(own) : own;
    if (i == C)
      job->kernels->multiply_abreast(lanes[A], lanes[B], own, s);
    move(job->kernels, own, by_columns ? ct_transposed(x[i]) : x[i], height, length,
         job->walk.strides[i][0], count, i == C);
  }
}

static bool fit_vectors(const abreast_job *job) {
  const ct_sizes s = job->sizes;
  return job->kernels->multiply_within &&
         ct_max(ct_max(s.m, s.n) * s.k, s.m * s.n) <= job->kernels->lanes &&
         ct_is_packed(ct_matrix_of(job->x[A], 0), s.m, s.k) &&
         ct_is_packed(ct_matrix_of(job->x[B], 0), s.k, s.n) &&
         job->walk.strides[A][0] == s.m * s.k && job->walk.strides[C][0] == s.m * s.n;
}

static void multiply_groups(const void *data, int64_t begin, int64_t end, int thread) {
  const abreast_job *job = data;
  char *scratch = ct_share_of(job->scratch, thread);
  const int64_t size = ct_dtype_size(job->kernels->dtype), elements = job->sizes.m * job->sizes.n;
  for (int64_t unit = begin; unit < end; unit++) {
    int64_t first = unit % job->groups * job->group,
            count = ct_min(job->group, job->walk.size[0] - first);
    ct_cursor cursor;
    ct_walk_seek(&job->walk, unit / job->groups * job->walk.size[0] + first, &cursor);
    ct_matrix x[OPERANDS];
    for (int i = A; i <= C; i++) {
      x[i] = ct_matrix_of(job->x[i], 0);
      x[i].data = (char *)x[i].data + ct_walk_offset(&job->walk, i, &cursor) * size;
    }
    void *results = x[C].data;
    x[C].data = job->streams ? scratch + (int64_t)OPERANDS * ROOM : results;
    if (job->is_within)
      job->kernels->multiply_within(x[A], x[B], job->walk.strides[B][0], x[C].data, job->sizes,
                                    count);
    else
      multiply_in_lanes(job, x, count, scratch);
    if (job->streams)
      ct_stream(results, x[C].data, (size_t)(count * elements * size));
  }
  ct_stream_end();
}

bool ct_multiply_abreast(const ct_tensor *a, const ct_tensor *b, ct_tensor *out) {
  ct_shape stack = out->shape;
  stack.ndim -= 2;
  abreast_job job = {ct_panels_for(out->dtype),
                     {a, b, out},
                     .sizes = {out->shape.size[stack.ndim], out->shape.size[stack.ndim + 1],
                               a->shape.size[stack.ndim + 1]}};
  ct_walk_init(&job.walk, &stack, ct_order_of(&stack, a->strides), OPERANDS,
               (const int64_t *[]){a->strides, b->strides, out->strides});
  job.is_within = fit_vectors(&job);
  job.streams = job.walk.strides[C][0] == job.sizes.m * job.sizes.n && ct_is_streamed(out, true);
  job.group = job.is_within ? 256 : job.kernels->width;
  job.groups = ct_ceil_div(job.walk.size[0], job.group);
  ct_work work = ct_work_of(ct_shape_numel(&stack) / job.walk.size[0] * job.groups,
                            job.group * job.sizes.m * job.sizes.n * (4 + job.sizes.k));
  job.scratch = ct_thread_scratch(work.threads);
  return job.scratch && ct_parallel(work, multiply_groups, &job);
}
