#include "cpu/supernode.h"

#include "core/parallel.h"
#include "cpu/product.h"

enum { TILE = CT_WIDEST };
// The tiles of a thread's scratch that this file uses.
enum { PACKED = 2, PRODUCT, TURNED, GATHERED };

bool ct_start_walker(ct_walker *w, const ct_tensor *structure) {
  *w = (ct_walker){ct_supernodes_in(structure), .scratch = ct_thread_scratch(ct_get_threads())};
  return w->scratch != NULL;
}

double *ct_tile_of(const ct_walker *w, int thread, int number) {
  return (double *)ct_share_of(w->scratch, thread) + (int64_t)number * TILE * TILE;
}

static ct_panels panels_of(const ct_walker *w, int thread, ct_matrix b, int64_t k, int64_t n) {
  const ct_panel_kernels *kernels = ct_panels_for(CT_FLOAT64);
  return b.column_stride == 1 ? (ct_panels){b.data, b.row_stride, kernels->width}
                              : ct_pack(kernels, ct_tile_of(w, thread, PACKED), b, k, n);
}

static void subtract(double *restrict from, const double *restrict x, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    from[i] -= x[i];
}

void ct_add_product(const ct_walker *w, int thread, int sign, ct_matrix a, ct_matrix b, ct_matrix c,
                    ct_sizes sizes) {
  const ct_panels panels = panels_of(w, thread, b, sizes.k, sizes.n);
  const ct_matrix product = ct_rows_at(ct_tile_of(w, thread, PRODUCT), sizes.n);
  for (int64_t top = 0; top < sizes.m; top += TILE) {
    const ct_sizes part = {ct_min(TILE, sizes.m - top), sizes.n, sizes.k};
    ct_panels_for(CT_FLOAT64)
        ->multiply(ct_matrix_from(a, top, 0), panels,
                   sign < 0 ? product : ct_matrix_from(c, top, 0), part, sign > 0);
    for (int64_t i = 0; sign < 0 && i < part.m; i++)
      subtract(ct_element(c, top + i, 0), ct_element(product, i, 0), sizes.n);
  }
}

// Substitution, where a few rows at a time get what they need of the solved ones from a product.
static void substitute(const ct_walker *w, int thread, ct_matrix square, bool backwards,
                       ct_matrix x, int64_t count) {
  for (int64_t done = 0; done < w->width; done += CT_TILE_ROWS) {
    const int64_t height = ct_min(CT_TILE_ROWS, w->width - done);
    const int64_t top = backwards ? w->width - done - height : done;
    const int64_t solved = backwards ? top + height : 0;
    if (done > 0)
      ct_add_product(w, thread, -1, ct_matrix_from(square, top, solved),
                     ct_matrix_from(x, solved, 0), ct_matrix_from(x, top, 0),
                     (ct_sizes){height, count, done});
    for (int64_t step = 0; step < height; step++) {
      const int64_t i = backwards ? top + height - 1 - step : top + step;
      double *restrict row = ct_element(x, i, 0);
      for (int64_t k = backwards ? i + 1 : top, end = k + step; k < end; k++) {
        const double *restrict other = ct_element(x, k, 0), factor = *ct_element(square, i, k);
        for (int64_t j = 0; j < count; j++)
          row[j] -= factor * other[j];
      }
      const double reciprocal = 1 / *ct_element(square, i, i);
      for (int64_t j = 0; j < count; j++)
        row[j] *= reciprocal;
    }
  }
}

void ct_divide_by_square(const ct_walker *w, int thread, const double *factor, bool transposed,
                         ct_matrix x, int64_t count) {
  const ct_matrix lower = ct_square_in(w, factor),
                  square = transposed ? ct_transposed(lower) : lower;
  if (x.column_stride == 1) {
    substitute(w, thread, square, transposed, x, count);
    return;
  }
  const ct_panel_kernels *kernels = ct_panels_for(CT_FLOAT64);
  const ct_matrix turned = ct_rows_at(ct_tile_of(w, thread, TURNED), (count + 7) / 8 * 8);
  kernels->copy(turned.data, turned.row_stride, x, w->width, count);
  substitute(w, thread, square, transposed, turned, count);
  kernels->copy(x.data, x.column_stride, ct_transposed(turned), count, w->width);
}

// A unit of work is a band of up to TILE listed rows.
typedef struct band_job {
  void (*run)(const struct band_job *job, int thread, int64_t top, int64_t height);
  const ct_walker *w;
  const double *x, *y;
  double *out;
  int sign;
  bool transposed, is_alone;
} band_job;

static void run_bands(const void *data, int64_t begin, int64_t end, int thread) {
  const band_job *job = data;
  for (int64_t top = begin * TILE; top < end * TILE; top += TILE)
    job->run(job, thread, top, ct_min(TILE, job->w->listed - top));
}

// A band takes about `reach` multiply-adds for each of its elements.
static ct_work work_of_bands(const ct_walker *w, int64_t reach) {
  ct_work work = ct_work_of(ct_ceil_div(w->listed, TILE), TILE * (w->width + 8) * reach / 8);
  work.interruptible = false;
  return work;
}

static void each_band(const band_job *job, int64_t reach) {
  ct_parallel(work_of_bands(job->w, reach), run_bands, job);
}

static void divide_band(const band_job *job, int thread, int64_t top, int64_t height) {
  const ct_matrix band = ct_matrix_from(ct_below_in(job->w, job->out), top, 0);
  ct_divide_by_square(job->w, thread, job->x, job->transposed, ct_transposed(band), height);
}

void ct_divide_below(const ct_walker *w, const double *factor, bool transposed, double *triangle) {
  each_band(&(band_job){divide_band, w, factor, .out = triangle, .transposed = transposed},
            w->width);
}

// Moves the part of the trailing block from (`top`, `left`) between a triangle and a tile, but for
// what is above the diagonal. With a sign of 0 the tile is filled, and otherwise added that often.
CT_INLINE void exchange(const ct_walker *w, int sign, double *triangle, ct_matrix tile, int64_t top,
                        int64_t height, int64_t left, int64_t breadth) {
  const int32_t *rows = w->rows;
  for (int64_t start = left, end = left; start < left + breadth; start = end) {
    const ct_supernode *owner = w->all.at + w->all.owners[rows[start]];
    end = ct_end_of_run(w, owner, start, left + breadth);
    const int32_t *columns = rows + start;
    const int64_t first = ct_max(top, start), width = ct_width_of(owner);
    const bool is_range = rows[end - 1] - columns[0] == end - 1 - start;
    // The searches come first, so that they do not hold up the reads of memory.
    int64_t offsets[TILE];
    for (int64_t i = first, row = -1; i < top + height; i++) {
      row = ct_find_row(&w->all, owner, rows[i], row + 1);
      offsets[i - top] = owner->offset + row * width - owner->first;
      __builtin_prefetch(triangle + offsets[i - top] + columns[0]);
    }
    for (int64_t i = first; i < top + height; i++) {
      const int64_t count = ct_min(end, i + 1) - start, offset = offsets[i - top];
      double *restrict near = ct_element(tile, i - top, start - left);
      if (is_range && sign) {
        for (int64_t j = 0; j < count; j++)
          triangle[offset + columns[0] + j] += sign * near[j];
      } else if (is_range && count >= 16) {
        memcpy(near, triangle + offset + columns[0], (size_t)count * sizeof *near);
      } else if (sign) {
        for (int64_t j = 0; j < count; j++)
          triangle[offset + columns[j]] += sign * near[j];
      } else {
        for (int64_t j = 0; j < count; j++)
          near[j] = triangle[offset + columns[j]];
      }
    }
  }
}

// Here the band stands for columns of the trailing block.
static void update_band(const band_job *job, int thread, int64_t left, int64_t breadth) {
  const ct_walker *w = job->w;
  const ct_matrix columns = ct_transposed(ct_matrix_from(ct_below_in(w, job->y), left, 0));
  const ct_panels panels = panels_of(w, thread, columns, w->width, breadth);
  const ct_matrix tile = ct_rows_at(ct_tile_of(w, thread, PRODUCT), (breadth + 7) / 8 * 8);
  for (int64_t top = left; top < w->listed; top += TILE / 2) {
    const int64_t height = ct_min(TILE / 2, w->listed - top);
    const int64_t needed = ct_min(breadth, top + height - left);
    ct_panels_for(CT_FLOAT64)
        ->multiply(ct_matrix_from(ct_below_in(w, job->x), top, 0), panels, tile,
                   (ct_sizes){height, needed, w->width}, false);
    exchange(w, job->sign < 0 ? -1 : 1, job->out, tile, top, height, left, needed);
  }
}

void ct_update_trailing(const ct_walker *w, int sign, const double *x, const double *y,
                        double *out) {
  each_band(&(band_job){update_band, w, x, y, out, .sign = sign}, w->listed / 2);
}

// A tile below the diagonal is needed by its own band, and its transpose by another. If there is
// only one thread, it gathers the tile once for both, which adds the same terms in the same order.
static void multiply_band(const band_job *job, int thread, int64_t top, int64_t height) {
  const ct_walker *w = job->w;
  const ct_matrix tile = ct_rows_at(ct_tile_of(w, thread, GATHERED), TILE);
  const ct_matrix x = ct_below_in(w, job->y), out = ct_below_in(w, job->out);
  for (int64_t left = 0; left < (job->is_alone ? top + height : w->listed); left += TILE) {
    const int64_t breadth = ct_min(TILE, w->listed - left);
    const bool is_above = left > top;
    exchange(w, 0, (double *)job->x, tile, ct_max(top, left), is_above ? breadth : height,
             ct_min(top, left), is_above ? height : breadth);
    for (int64_t i = 0; left == top && i < height; i++) {
      *ct_element(tile, i, i) *= 2;
      for (int64_t j = 0; j < i; j++)
        *ct_element(tile, j, i) = *ct_element(tile, i, j);
    }
    ct_add_product(w, thread, job->sign, is_above ? ct_transposed(tile) : tile,
                   ct_matrix_from(x, left, 0), ct_matrix_from(out, top, 0),
                   (ct_sizes){height, w->width, breadth});
    if (job->is_alone && left < top)
      ct_add_product(w, thread, job->sign, ct_transposed(tile), ct_matrix_from(x, top, 0),
                     ct_matrix_from(out, left, 0), (ct_sizes){breadth, w->width, height});
  }
}

void ct_multiply_trailing(const ct_walker *w, int sign, const double *s, const double *x,
                          double *out) {
  const bool is_alone = work_of_bands(w, w->listed).threads == 1;
  each_band(&(band_job){multiply_band, w, s, x, out, .sign = sign, .is_alone = is_alone},
            w->listed);
}
