// The tree is found as by Liu (1986), and the counts as by Gilbert, Ng and Peyton (1994).
#include "sparse/elimination.h"

#include <string.h>

#include "compute/transfer.h"

static int32_t *filled_with_none(int64_t n) {
  int32_t *numbers = ct_scratch(n + 1, sizeof *numbers);
  return numbers ? memset(numbers, -1, (size_t)n * sizeof *numbers) : NULL;
}

bool ct_links_below(ct_tensor *keys, int64_t n, ct_links *below) {
  if (n >= INT32_MAX)
    return CT_FAIL(CT_ERROR_SHAPE, "A sparse factor has under 2^31 rows.");
  if (!(keys = ct_on_host(keys, CT_INT64, ct_row_major())))
    return false;
  const int64_t *key = ct_data(keys), count = ct_numel(keys);
  *below = (ct_links){n, n, ct_scratch(ct_min(n, count) + 1, sizeof(int64_t)),
                      ct_scratch(count + 1, sizeof(int32_t))};
  if (!below->starts || !below->at)
    return false;
  int64_t row = 0, k = 0;
  below->starts[0] = 0;
  for (; k < count && row < n; k++) {
    if (key[k] < row * n || key[k] > row * n + row || (k > 0 && key[k] <= key[k - 1]))
      break;
    if (key[k] < row * n + row) {
      below->at[k - row] = (int32_t)(key[k] - row * n);
    } else {
      below->starts[row + 1] = k - row;
      row++;
    }
  }
  return (k == count && row == n) ||
         CT_FAIL(CT_ERROR_INDEX,
                 "The keys must ascend through a lower triangle, with its whole diagonal.");
}

int32_t *ct_ranks_of(const int32_t *order, int64_t n) {
  int32_t *ranks = filled_with_none(n);
  for (int32_t k = 0; ranks && k < n; k++) {
    if (order[k] < 0 || order[k] >= n || ranks[order[k]] >= 0)
      return CT_FAIL_NULL(CT_ERROR_INDEX, "The order must name each row once.");
    ranks[order[k]] = k;
  }
  return ranks;
}

typedef struct {
  const ct_links *below;
  const int32_t *ranks;
  bool by_columns;
} renumbering;

static void list_renumbered(const void *data, ct_links *links) {
  const renumbering *r = data;
  for (int64_t row = 0; row < links->rows; row++) {
    for (int64_t k = r->below->starts[row]; k < r->below->starts[row + 1]; k++) {
      const int64_t a = r->ranks[row], b = r->ranks[r->below->at[k]];
      const int64_t first = r->by_columns ? ct_min(a, b) : ct_max(a, b);
      ct_add_link(links, first, a + b - first);
    }
  }
}

static bool renumber(const ct_links *below, const int32_t *order, bool by_columns,
                     ct_links *result) {
  const renumbering r = {below, ct_ranks_of(order, below->rows), by_columns};
  return r.ranks && ct_make_links(below->rows, below->rows, list_renumbered, &r, result);
}

bool ct_reorder_links(const ct_links *below, const int32_t *order, ct_links *reordered) {
  return renumber(below, order, false, reordered);
}

// Each row becomes the parent of the roots of the trees that hold its entries. The way to a root is
// shortened whenever it is walked.
static int32_t *find_parents(const ct_links *below) {
  int32_t *parents = filled_with_none(below->rows), *shortcuts = filled_with_none(below->rows);
  if (!parents || !shortcuts)
    return NULL;
  for (int32_t row = 0; row < below->rows; row++) {
    for (int64_t k = below->starts[row]; k < below->starts[row + 1]; k++) {
      for (int32_t node = below->at[k], next; node >= 0 && node != row; node = next) {
        next = shortcuts[node];
        shortcuts[node] = row;
        if (next < 0)
          parents[node] = row;
      }
    }
  }
  return parents;
}

// Numbers the nodes so that each comes just after its descendants, and sets `firsts` to the first
// number in each node's subtree. A parent already comes after its children, so two loops can do
// this without a stack.
static bool number_subtrees(const int32_t *order, const int32_t *parents, int32_t n,
                            ct_elimination *tree, int32_t *firsts) {
  int32_t *sizes = ct_scratch(n + 1, sizeof *sizes), *numbers = ct_scratch(n + 1, sizeof *numbers);
  if (!sizes || !numbers)
    return false;
  for (int32_t node = 0; node < n; node++)
    sizes[node] = 1;
  for (int32_t node = 0; node < n; node++) {
    if (parents[node] >= 0)
      sizes[parents[node]] += sizes[node];
  }
  // Once a node has its number, its element of `sizes` is reused for the end of the range of
  // numbers that is left for its children.
  for (int32_t node = n - 1, end_of_roots = n; node >= 0; node--) {
    int32_t *end = parents[node] >= 0 ? &sizes[parents[node]] : &end_of_roots;
    const int32_t number = numbers[node] = *end - 1;
    firsts[number] = *end -= sizes[node];
    sizes[node] = number;
    tree->order[number] = order[node];
    tree->parents[number] = parents[node] >= 0 ? numbers[parents[node]] : -1;
  }
  return true;
}

static int32_t find_root(int32_t *joined, int32_t node) {
  int32_t root = node;
  while (joined[root] >= 0)
    root = joined[root];
  for (int32_t next; node != root; node = next) {
    next = joined[node];
    joined[node] = root;
  }
  return root;
}

// The entries of each row of the factor form a subtree of the elimination tree, and a column's
// count is the number of such subtrees that contain it. Each subtree adds 1 at each of its leaves.
// It subtracts 1 where the paths from two successive leaves meet, and above its root. A column's
// count is then the sum of those numbers over itself and its descendants.
static bool count_entries(const ct_links *columns, const int32_t *firsts, ct_elimination *tree) {
  const int64_t n = columns->rows;
  int32_t *last_leaves = filled_with_none(n), *joined = filled_with_none(n), *counts = tree->counts;
  if (!last_leaves || !joined)
    return false;
  for (int32_t column = 0; column < n; column++)
    counts[column] = firsts[column] == column;
  for (int32_t column = 0; column < n; column++) {
    for (int64_t k = columns->starts[column]; k < columns->starts[column + 1]; k++) {
      int32_t *last = &last_leaves[columns->at[k]];
      if (*last >= firsts[column])
        continue;
      counts[column]++;
      if (*last >= 0)
        counts[find_root(joined, *last)]--;
      *last = column;
    }
    const int32_t parent = joined[column] = tree->parents[column];
    if (parent >= 0)
      counts[parent] += counts[column] - 1;
    tree->entries += counts[column];
    tree->work += (double)counts[column] * counts[column];
  }
  return true;
}

bool ct_eliminate(const ct_links *below, const int32_t *order, ct_elimination *tree) {
  const int32_t n = (int32_t)below->rows;
  *tree = (ct_elimination){filled_with_none(n), filled_with_none(n), filled_with_none(n), 0, 0};
  const ct_scope scope = ct_scope_open();
  int32_t *firsts = filled_with_none(n), *parents;
  ct_links rows, columns;
  const bool is_done = tree->order && tree->parents && tree->counts && firsts &&
                       ct_reorder_links(below, order, &rows) && (parents = find_parents(&rows)) &&
                       number_subtrees(order, parents, n, tree, firsts) && ct_keep_going() &&
                       renumber(below, tree->order, true, &columns) &&
                       count_entries(&columns, firsts, tree);
  ct_scope_close(scope);
  return is_done;
}

// A row of the factor has an entry at each node on the paths up the tree from that row's entries in
// the matrix.
bool ct_list_fill(const ct_links *below, const ct_elimination *tree, int64_t *keys) {
  const int64_t n = below->rows;
  int32_t *ranks = ct_ranks_of(tree->order, n), *last_rows = filled_with_none(n);
  if (!ranks || !last_rows)
    return false;
  for (int32_t row = 0; row < n; row++) {
    last_rows[ranks[row]] = row;
    for (int64_t k = below->starts[row]; k < below->starts[row + 1]; k++) {
      for (int32_t node = ranks[below->at[k]]; last_rows[node] != row; node = tree->parents[node]) {
        last_rows[node] = row;
        *keys++ = row * n + tree->order[node];
      }
    }
    *keys++ = row * n + row;
  }
  return true;
}
