// The places of the entries of a matrix, row by row (compressed sparse rows without values).
#ifndef CT_LINKS_H
#define CT_LINKS_H

#include "core/tensor.h"

// Row r has the columns from at[starts[r]] up to at[starts[r + 1]]. Both arrays belong to the scope
// in which they were made.
typedef struct {
  int64_t rows, columns;
  int64_t *starts;
  int32_t *at;
} ct_links;

static inline int64_t ct_link_count(const ct_links *links) {
  return links->starts[links->rows];
}

static inline int64_t ct_row_length(const ct_links *links, int64_t row) {
  return links->starts[row + 1] - links->starts[row];
}

// Allocates `count + 1` items that are all zero, and belong to the current scope.
void *ct_zeroed(int64_t count, size_t size);

// Links are made in two rounds, which list the same entries. The first one only counts them.
typedef void (*ct_link_lister)(const void *data, ct_links *links);

static inline void ct_add_link(ct_links *links, int64_t row, int64_t column) {
  if (links->at)
    links->at[links->starts[row + 1]] = (int32_t)column;
  links->starts[row + 1]++;
}

// Each row has its entries in the order in which they were listed.
bool ct_make_links(int64_t rows, int64_t columns, ct_link_lister list, const void *data,
                   ct_links *links);
// Makes links from row-major positions on any device. Positions outside the matrix are ignored.
bool ct_links_of_keys(ct_tensor *keys, int64_t rows, int64_t columns, ct_links *links);
// The rows of the result are ascending. `result` may be `links` itself.
bool ct_transpose_links(const ct_links *links, ct_links *result);
// Makes each row ascending.
bool ct_sort_links(ct_links *links);
// Adds the entries of its transpose to a square matrix. Its rows must be ascending, and stay so.
bool ct_symmetrize_links(ct_links *links);

#endif
