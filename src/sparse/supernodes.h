// Where the elements of a sparse Cholesky factor lie.
//
// Adjacent columns that have the same rows below the diagonal form a *supernode*, perhaps with the
// help of some stored zeros. Its elements are a row-major matrix: a square with zeros above the
// diagonal, and then its listed rows. A *triangle* is a float64 vector of all those matrices in
// turn. It holds the factor, or any other lower triangle with the same pattern.
//
// Whenever a supernode lists rows i and j, with i > j, the supernode of column j has row i too. So
// what a supernode adds to later columns, or needs from them, always has a place.
#ifndef CT_SUPERNODES_H
#define CT_SUPERNODES_H

#include "core/bits.h"
#include "sparse/elimination.h"

// The most columns of a supernode. Wider ones are cut, which turns the dense algorithms on them
// into blocked ones.
enum { CT_WIDEST = 96 };

// A supernode's elements, columns and rows end where those of the next one start.
typedef struct {
  int64_t offset; // of its elements in a triangle
  int32_t first;  // its first column
  int32_t listed; // where its rows start in `rows`
} ct_supernode;

// The contents of a *structure*, the int64 tensor in which all this is kept.
typedef struct {
  int64_t n, count;
  ct_supernode *at; // one more than `count`
  int32_t *order;   // as in ct_elimination
  int32_t *owners;  // the supernode of each column
  int32_t *rows;    // ascending for each supernode
} ct_supernodes;

static inline ct_supernodes ct_supernodes_in(const ct_tensor *structure) {
  int64_t *words = ct_data(structure), n = words[0], count = words[1];
  ct_supernode *at = (ct_supernode *)(words + 2);
  int32_t *order = (int32_t *)(at + count + 1);
  return (ct_supernodes){n, count, at, order, order + n, order + 2 * n};
}

static inline int64_t ct_triangle_length(const ct_supernodes *s) {
  return s->at[s->count].offset;
}

static inline int64_t ct_width_of(const ct_supernode *node) {
  return node[1].first - node->first;
}

static inline int64_t ct_listed_count(const ct_supernode *node) {
  return node[1].listed - node->listed;
}

// Returns the row of the matrix of `node` that stands for `row` of the factor. The node must have
// that row, at place `from` or later.
CT_INLINE int64_t ct_find_row(const ct_supernodes *s, const ct_supernode *node, int64_t row,
                              int64_t from) {
  if (row < node[1].first)
    return row - node->first;
  const int64_t width = ct_width_of(node);
  const int32_t *rows = s->rows + node->listed;
  int64_t low = ct_max(from - width, 0);
  if (rows[low] == row)
    return width + low;
  // Listed rows differ by at least 1, which gives an upper bound on the place. Where the rows are
  // consecutive, that bound is the place itself.
  const int64_t high = ct_min(low + row - rows[low], ct_listed_count(node) - 1);
  if (rows[high] == row)
    return width + high;
  for (int64_t count = high - low; count > 1; count -= count / 2)
    low += rows[low + count / 2] <= row ? count / 2 : 0;
  return width + low;
}

// The structure of the factor of a matrix. One that would not fit in memory is refused.
ct_tensor *ct_find_supernodes(const ct_links *below, const ct_elimination *tree);
// These return an input in the form that the kernels take, and fail if it has the wrong length.
ct_tensor *ct_read_structure(ct_tensor *given, ct_supernodes *s);
ct_tensor *ct_read_vector(ct_tensor *x, ct_dtype dtype, int64_t length);
// The offset in a triangle of each entry of the matrix, the diagonal too, in row-major order.
bool ct_place_entries(const ct_supernodes *s, const ct_links *below, int64_t *places);
// Labels each element of a triangle with the last supernode of the tree that it belongs to. With
// `of_rows`, each row of the matrix is labelled instead.
ct_tensor *ct_label_trees(const ct_supernodes *s, bool of_rows);

#endif
