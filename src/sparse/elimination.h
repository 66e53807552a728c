// What Gaussian elimination does to the pattern of a symmetric matrix, in time that is almost
// linear in its entries, however many the factor has. All arrays belong to the current scope.
#ifndef CT_ELIMINATION_H
#define CT_ELIMINATION_H

#include "sparse/links.h"

// elimination.c

// The entries left of the diagonal, from the ascending row-major `keys` of a lower triangle.
bool ct_links_below(ct_tensor *keys, int64_t n, ct_links *below);
// Gives the entries left of the diagonal after row and column `order[k]` have become number k.
bool ct_reorder_links(const ct_links *below, const int32_t *order, ct_links *reordered);
// The inverse of a permutation. It fails if `order` is not a permutation.
int32_t *ct_ranks_of(const int32_t *order, int64_t n);

// The elimination tree. The parent of a column is the first row below the diagonal at which the
// factor has an entry, or -1. The columns are numbered so that each subtree is a range.
typedef struct {
  int32_t *order; // the row and column of the matrix that each column of the factor stands for
  int32_t *parents;
  int32_t *counts;      // of the entries in each column of the factor, with the diagonal
  double entries, work; // the sums of the counts, and of their squares
} ct_elimination;

// Finds the tree for an `order`. The tree's own order may differ from that, but gives a factor with
// the same entries.
bool ct_eliminate(const ct_links *below, const int32_t *order, ct_elimination *tree);
// Lists the row-major positions of the entries of the factor, row by row. `tree` must come from
// ct_eliminate() with the rows in their given order.
bool ct_list_fill(const ct_links *below, const ct_elimination *tree, int64_t *keys);

// orders.c

// An order that costs little to find. Rows with more than `dense` entries come last. The others
// stay as they are, or with `searches` are in the reverse order of a breadth-first search, which
// suits trees and bands.
bool ct_simple_order(const ct_links *below, int64_t dense, bool searches, int32_t *order);
// Gives each row one of two sides, so that at least half of the entries join different sides.
void ct_choose_sides(const ct_links *below, uint8_t *sides);

#endif
