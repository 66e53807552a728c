// The steps that the kernels of a sparse Cholesky factor take for one supernode, on the triangles
// of sparse/supernodes.h. Its *trailing block* is the square over its listed rows, whose elements
// lie in later supernodes. Work is cut by its size alone, so no result depends on the threads.
#ifndef CT_SUPERNODE_H
#define CT_SUPERNODE_H

#include "core/bits.h"
#include "core/matrix.h"
#include "sparse/supernodes.h"

// A pass over all supernodes, and the one that it has come to.
typedef struct {
  ct_supernodes all;
  char *scratch; // of ct_thread_scratch()
  const ct_supernode *node;
  const int32_t *rows;
  int64_t width, listed;
  int64_t work; // since the last look for an interrupt
} ct_walker;

bool ct_start_walker(ct_walker *w, const ct_tensor *structure);

CT_INLINE void ct_move_to(ct_walker *w, int64_t number) {
  w->node = w->all.at + number;
  w->rows = w->all.rows + w->node->listed;
  w->width = ct_width_of(w->node);
  w->listed = ct_listed_count(w->node);
}

// The same, but false if the user has interrupted.
CT_INLINE bool ct_walk_to(ct_walker *w, int64_t number) {
  enum { BETWEEN_LOOKS = 1 << 27 };
  ct_move_to(w, number);
  if ((w->work += w->width * w->listed * w->listed + 16) < BETWEEN_LOOKS)
    return true;
  w->work = 0;
  return ct_keep_going();
}

static inline ct_matrix ct_rows_at(const double *data, int64_t pitch) {
  return (ct_matrix){(double *)data, pitch, 1, CT_FLOAT64};
}

// The square of the supernode in a triangle, and the rows below that.

static inline ct_matrix ct_square_in(const ct_walker *w, const double *triangle) {
  return ct_rows_at(triangle + w->node->offset, w->width);
}

static inline ct_matrix ct_below_in(const ct_walker *w, const double *triangle) {
  return ct_rows_at(triangle + w->node->offset + w->width * w->width, w->width);
}

static inline double *ct_element(ct_matrix x, int64_t row, int64_t column) {
  return (double *)x.data + row * x.row_stride + column * x.column_stride;
}

// A thread's scratch has tiles of CT_WIDEST squared elements. The functions below leave the first
// two to their caller.
double *ct_tile_of(const ct_walker *w, int thread, int number);

// Dense matrices, on one thread. Only the m of a product may exceed CT_WIDEST.

// c += sign a b, where the sign is 1 or -1; or c = a b, where it is 0. c has adjacent columns.
void ct_add_product(const ct_walker *w, int thread, int sign, ct_matrix a, ct_matrix b, ct_matrix c,
                    ct_sizes sizes);
// Overwrites `x`, which has `count` columns, with the solution of L X = x, or of L' X = x. L is the
// square of `factor`.
void ct_divide_by_square(const ct_walker *w, int thread, const double *factor, bool transposed,
                         ct_matrix x, int64_t count);

// On all threads.

// The same for the transpose of the rows below the square of `triangle`.
void ct_divide_below(const ct_walker *w, const double *factor, bool transposed, double *triangle);
// Adds sign X Y' to the trailing block of `out`, where X and Y are the rows below in `x` and `y`.
void ct_update_trailing(const ct_walker *w, int sign, const double *x, const double *y,
                        double *out);
// Adds sign (S + S') X to the rows below in `out`, where S is the trailing block of `s`.
void ct_multiply_trailing(const ct_walker *w, int sign, const double *s, const double *x,
                          double *out);

// The end of the listed rows from `start` on, and before `limit`, that are columns of `owner`.
CT_INLINE int64_t ct_end_of_run(const ct_walker *w, const ct_supernode *owner, int64_t start,
                                int64_t limit) {
  int64_t end = start + 1;
  while (end < limit && w->rows[end] < owner[1].first)
    end++;
  return end;
}

// The offset in a triangle of the first element of the trailing block.
CT_INLINE int64_t ct_first_trailing(const ct_walker *w) {
  const ct_supernode *owner = w->all.at + w->all.owners[w->rows[0]];
  return owner->offset + (w->rows[0] - owner->first) * (ct_width_of(owner) + 1);
}

// For a supernode of one column: runs `...` for each element of the lower triangle of its trailing
// block, with `i` and `j` as its row and column there, and `place` as its offset in a triangle.
#define CT_FOR_TRAILING(w, i, j, place, ...)                                             \
  for (int64_t start_ = 0, end_; start_ < (w)->listed; start_ = end_) {                  \
    const ct_supernode *owner_ = (w)->all.at + (w)->all.owners[(w)->rows[start_]];       \
    end_ = ct_end_of_run(w, owner_, start_, (w)->listed);                                \
    for (int64_t i = start_, row_ = -1; i < (w)->listed; i++) {                          \
      row_ = ct_find_row(&(w)->all, owner_, (w)->rows[i], row_ + 1);                     \
      const int64_t base_ = owner_->offset + row_ * ct_width_of(owner_) - owner_->first; \
      for (int64_t j = start_, last_ = ct_min(end_ - 1, i); j <= last_; j++) {           \
        const int64_t place = base_ + (w)->rows[j];                                      \
        __VA_ARGS__;                                                                     \
      }                                                                                  \
    }                                                                                    \
  }

#endif
