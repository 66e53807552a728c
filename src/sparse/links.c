#include "sparse/links.h"

#include <string.h>

#include "compute/transfer.h"

void *ct_zeroed(int64_t count, size_t size) {
  void *items = ct_scratch(count + 1, size);
  return items ? memset(items, 0, (size_t)(count + 1) * size) : NULL;
}

bool ct_make_links(int64_t rows, int64_t columns, ct_link_lister list, const void *data,
                   ct_links *links) {
  if (ct_max(rows, columns) > INT32_MAX)
    return CT_FAIL(CT_ERROR_SHAPE, "A sparse derivative takes tensors of under 2^31 elements.");
  ct_links made = {rows, columns, ct_zeroed(rows, sizeof(int64_t)), NULL};
  if (!made.starts)
    return false;
  list(data, &made);
  // Each row's count is replaced by the place where the row starts. The second round advances that
  // with each entry, until it is the start of the next row.
  int64_t total = 0;
  for (int64_t row = 0; row < rows; row++) {
    int64_t count = made.starts[row + 1];
    made.starts[row + 1] = total;
    total += count;
  }
  if (!(made.at = ct_scratch(total + 1, sizeof(int32_t))))
    return false;
  list(data, &made);
  *links = made;
  return true;
}

static void list_keys(const void *data, ct_links *links) {
  const int64_t *keys = ct_data(data), count = ct_numel(data);
  ct_links made = *links;
  // A key is mostly in the same row as the one before it, and then no division is needed.
  for (int64_t k = 0, row = 0, first = 0; k < count && made.columns > 0; k++) {
    if (keys[k] < 0)
      continue;
    if (keys[k] < first || keys[k] - first >= made.columns) {
      row = keys[k] / made.columns;
      first = row * made.columns;
    }
    if (row < made.rows)
      ct_add_link(&made, row, keys[k] - first);
  }
}

bool ct_links_of_keys(ct_tensor *keys, int64_t rows, int64_t columns, ct_links *links) {
  keys = ct_on_host(keys, CT_INT64, ct_row_major());
  return keys && ct_make_links(rows, columns, list_keys, keys, links);
}

static void list_transposed(const void *data, ct_links *links) {
  const ct_links given = *(const ct_links *)data;
  ct_links made = *links;
  for (int64_t row = 0, k = 0; row < given.rows; row++) {
    for (const int64_t end = given.starts[row + 1]; k < end; k++)
      ct_add_link(&made, given.at[k], row);
  }
}

bool ct_transpose_links(const ct_links *links, ct_links *result) {
  return ct_make_links(links->columns, links->rows, list_transposed, links, result);
}

bool ct_sort_links(ct_links *links) {
  enum { SHORT_ROW = 32 };
  int32_t *at = links->at;
  for (int64_t row = 0; row < links->rows; row++) {
    const int64_t first = links->starts[row], end = links->starts[row + 1];
    for (int64_t k = first + 1; k < end; k++) {
      const int32_t column = at[k];
      if (at[k - 1] <= column)
        continue;
      if (end - first > SHORT_ROW)
        return ct_transpose_links(links, links) && ct_transpose_links(links, links);
      int64_t place = k;
      for (; place > first && at[place - 1] > column; place--)
        at[place] = at[place - 1];
      at[place] = column;
    }
  }
  return true;
}

// If the entries of a symmetric matrix are read row by row, the mirror image of each is the first
// entry of its own row that has not been matched yet. `met` counts the matched entries of each row,
// and must start as zeros.
static bool is_symmetric(const ct_links *links, int32_t *met) {
  const int64_t *starts = links->starts;
  const int32_t *at = links->at;
  for (int64_t row = 0, k = 0; row < links->rows; row++) {
    for (; k < starts[row + 1]; k++) {
      const int64_t mirror = starts[at[k]] + met[at[k]]++;
      if (mirror >= starts[at[k] + 1] || at[mirror] != row)
        return false;
    }
  }
  return true;
}

// `data` is two matrices with ascending rows.
static void list_merged(const void *data, ct_links *links) {
  const ct_links *a = data, *b = a + 1;
  for (int64_t row = 0; row < a->rows; row++) {
    int64_t i = a->starts[row], j = b->starts[row];
    while (i < a->starts[row + 1] || j < b->starts[row + 1]) {
      int64_t first = i < a->starts[row + 1] ? a->at[i] : INT64_MAX;
      int64_t second = j < b->starts[row + 1] ? b->at[j] : INT64_MAX;
      ct_add_link(links, row, ct_min(first, second));
      i += first <= second;
      j += second <= first;
    }
  }
}

bool ct_symmetrize_links(ct_links *links) {
  const ct_scope scope = ct_scope_open();
  int32_t *met = ct_zeroed(links->rows, sizeof *met);
  const bool is_done = met && is_symmetric(links, met);
  ct_scope_close(scope);
  ct_links both[2] = {*links};
  return is_done || (met && ct_transpose_links(links, &both[1]) &&
                     ct_make_links(links->rows, links->columns, list_merged, both, links));
}
