// The kernels of ops/sparse_solve.c.
#include "core/kernel.h"
#include "core/parallel.h"
#include "cpu/supernode.h"

// With a factor. The rows of `x` are in the order of the factor, and it has `count` columns.

// Plain loops suit one column of `x`, or of the factor.
CT_INLINE void forward_by_loops(const ct_walker *w, const double *factor, double *x, int64_t width,
                                int64_t count) {
  const double *row = factor + w->node->offset;
  double *own = x + w->node->first * count;
  for (int64_t i = 0; i < width + w->listed; i++, row += width) {
    double *target = i < width ? own + i * count : x + w->rows[i - width] * count;
    const double scale = i < width ? 1 / row[i] : 1;
    for (int64_t c = 0; c < count; c++) {
      // Two sums, so that each addition does not wait for the last.
      double sums[2] = {target[c], 0};
      int64_t j = 0;
      for (; j + 1 < ct_min(i, width); j += 2) {
        sums[0] -= row[j] * own[j * count + c];
        sums[1] += row[j + 1] * own[(j + 1) * count + c];
      }
      if (j < ct_min(i, width))
        sums[0] -= row[j] * own[j * count + c];
      target[c] = (sums[0] - sums[1]) * scale;
    }
  }
}

CT_INLINE void backward_by_loops(const ct_walker *w, const double *factor, double *x, int64_t width,
                                 int64_t count) {
  double *own = x + w->node->first * count;
  for (int64_t i = width + w->listed - 1; i >= 0; i--) {
    const double *row = factor + w->node->offset + i * width;
    double *source = i < width ? own + i * count : x + w->rows[i - width] * count;
    const double scale = i < width ? 1 / row[i] : 1;
    for (int64_t c = 0; c < count; c++) {
      const double solved = source[c] *= scale;
      for (int64_t j = 0; j < ct_min(i, width); j++)
        own[j * count + c] -= row[j] * solved;
    }
  }
}

static void step_by_products(const ct_walker *w, int thread, const double *factor, bool backwards,
                             double *x, int64_t count) {
  const ct_matrix own = ct_rows_at(x + w->node->first * count, count);
  const ct_matrix tile = ct_rows_at(ct_tile_of(w, thread, 0), count);
  if (!backwards)
    ct_divide_by_square(w, thread, factor, false, own, count);
  for (int64_t top = 0; top < w->listed; top += CT_WIDEST) {
    const int64_t height = ct_min(CT_WIDEST, w->listed - top);
    const ct_matrix band = ct_matrix_from(ct_below_in(w, factor), top, 0);
    if (!backwards)
      ct_add_product(w, thread, 0, band, own, tile, (ct_sizes){height, count, w->width});
    for (int64_t i = 0; i < height; i++) {
      double *far = x + w->rows[top + i] * count, *near = ct_element(tile, i, 0);
      if (backwards)
        memcpy(near, far, (size_t)count * sizeof *far);
      for (int64_t c = 0; !backwards && c < count; c++)
        far[c] -= near[c];
    }
    if (backwards)
      ct_add_product(w, thread, -1, ct_transposed(band), tile, own,
                     (ct_sizes){w->width, count, height});
  }
  if (backwards)
    ct_divide_by_square(w, thread, factor, true, own, count);
}

CT_INLINE void sweep(ct_walker w, int thread, const double *factor, bool backwards, double *x,
                     int64_t count) {
  for (int64_t k = 0; k < w.all.count; k++) {
    ct_move_to(&w, backwards ? w.all.count - 1 - k : k);
    if (w.width == 1)
      (backwards ? backward_by_loops : forward_by_loops)(&w, factor, x, 1, count);
    else if (count == 1)
      (backwards ? backward_by_loops : forward_by_loops)(&w, factor, x, w.width, 1);
    else
      step_by_products(&w, thread, factor, backwards, x, count);
  }
}

// A unit of work is up to this many right sides.
enum { SIDES = 32 };

typedef struct {
  ct_walker w;
  const double *factor;
  ct_matrix sides, out;
  int64_t columns;
  double *room; // for each thread's right sides
} solve_job;

CT_INLINE void solve_some(const solve_job *job, int thread, int64_t left, int64_t count) {
  const ct_supernodes *s = &job->w.all;
  double *x = job->room + thread * s->n * SIDES;
  for (int64_t i = 0; i < s->n; i++) {
    for (int64_t c = 0; c < count; c++)
      x[i * count + c] = *ct_element(job->sides, s->order[i], left + c);
  }
  sweep(job->w, thread, job->factor, false, x, count);
  sweep(job->w, thread, job->factor, true, x, count);
  for (int64_t i = 0; i < s->n; i++) {
    for (int64_t c = 0; c < count; c++)
      *ct_element(job->out, s->order[i], left + c) = x[i * count + c];
  }
}

static void solve_sides(const void *data, int64_t begin, int64_t end, int thread) {
  const solve_job *job = data;
  for (int64_t left = begin * SIDES; left < end * SIDES; left += SIDES) {
    if (job->columns == 1)
      solve_some(job, thread, left, 1);
    else
      solve_some(job, thread, left, ct_min(SIDES, job->columns - left));
  }
}

static bool solve(ct_tensor *const *x, const ct_value *options) {
  (void)options;
  solve_job job = {.factor = ct_data(x[2]),
                   .sides = ct_matrix_of(x[1], 0),
                   .out = ct_matrix_of(x[0], 0),
                   .columns = x[0]->shape.size[1]};
  const ct_work work = ct_work_of(ct_ceil_div(job.columns, SIDES), ct_numel(x[2]) * SIDES / 2);
  return ct_start_walker(&job.w, x[3]) &&
         (job.room = ct_scratch(job.w.all.n * ct_min(job.columns, SIDES) * work.threads,
                                sizeof(double))) &&
         ct_parallel(work, solve_sides, &job);
}

CT_IMPLEMENT(sparse_solve, CPU, solve);

// With a lower triangle, whose rows each end at the diagonal. Other keys are passed over.

typedef struct {
  ct_tensor *const *x;
  bool is_transposed;
} triangle_job;

static void substitute_sides(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const triangle_job *job = data;
  const ct_matrix sides = ct_matrix_of(job->x[1], 0), out = ct_matrix_of(job->x[0], 0);
  const double *values = ct_data(job->x[2]);
  const int64_t *keys = ct_data(job->x[3]), count = ct_numel(job->x[3]);
  const int64_t n = job->x[0]->shape.size[0];
  for (int64_t side = begin; side < end; side++) {
    for (int64_t i = 0; i < n; i++)
      *ct_element(out, i, side) = *ct_element(sides, i, side);
    for (int64_t step = 0, row = 0; step < count; step++) {
      const int64_t k = job->is_transposed ? count - 1 - step : step;
      if (keys[k] < row * n || keys[k] > row * n + row)
        row = ct_min(ct_max(keys[k] / n, 0), n - 1);
      const int64_t column = keys[k] - row * n;
      if (column == row)
        *ct_element(out, row, side) /= values[k];
      else if (column >= 0 && column < row)
        *ct_element(out, job->is_transposed ? column : row, side) -=
            values[k] * *ct_element(out, job->is_transposed ? row : column, side);
    }
  }
}

static bool substitute(ct_tensor *const *x, const ct_value *options) {
  return ct_parallel(ct_work_of(x[0]->shape.size[1], 4 * ct_numel(x[2])), substitute_sides,
                     &(triangle_job){x, options[0].i64});
}

CT_IMPLEMENT(sparse_substitute, CPU, substitute);
