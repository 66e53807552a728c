// The symbolic step of the sparse Cholesky factor.
#include "sparse/supernodes.h"

#include <string.h>

#include "compute/transfer.h"
#include "core/memory.h"

// Whether a supernode with so many `entries` would store few enough zeros. A narrow one may have a
// larger share of zeros, since its overhead costs more time than they do.
static bool may_store(int64_t width, int64_t listed, int64_t entries) {
  const int64_t stored = width * (width + 1) / 2 + width * listed;
  return (stored - entries) * (width <= 8 ? 2 : width <= 16 ? 3 : width <= 48 ? 6 : 16) <= stored;
}

// The end of the supernode that starts at `first`. It grows by runs of columns that have the same
// rows, as long as each is the parent of the one before.
static int32_t end_of_supernode(const ct_elimination *tree, int32_t n, int32_t first) {
  const int32_t limit = (int32_t)ct_min(n, (int64_t)first + CT_WIDEST), *counts = tree->counts;
  int32_t end = first;
  int64_t entries = 0;
  for (int32_t next = first; next < limit; next++) {
    entries += counts[next];
    const bool is_joined = next + 1 < limit && tree->parents[next] == next + 1;
    if (is_joined && counts[next + 1] == counts[next] - 1)
      continue;
    if (!may_store(next + 1 - first, counts[next] - 1, entries))
      break;
    end = next + 1;
    if (!is_joined)
      break;
  }
  return end;
}

// Whether these columns have enough entries to repay the product kernels. Columns with few entries
// are quicker one by one, in plain loops.
static bool repays_products(const ct_elimination *tree, int32_t first, int32_t end) {
  enum { FOR_A_SUPERNODE = 300, FOR_A_COLUMN = 30 };
  double work = 0;
  for (int32_t column = first; column < end; column++)
    work += (double)tree->counts[column] * tree->counts[column] - FOR_A_COLUMN;
  return work > FOR_A_SUPERNODE;
}

// Sets the first column of each supernode, and returns their number.
static int64_t group_columns(const ct_elimination *tree, int32_t n, int32_t *firsts) {
  int64_t count = 0;
  for (int32_t first = 0, end; first < n; first = end) {
    end = end_of_supernode(tree, n, first);
    const int32_t step = repays_products(tree, first, end) ? end - first : 1;
    for (int32_t column = first; column < end; column += step)
      firsts[count++] = column;
  }
  firsts[count] = n;
  return count;
}

static int64_t structure_length(int64_t n, int64_t count, int64_t listed) {
  return 2 + 2 * (count + 1) + n + (listed + 1) / 2;
}

// There must be room for three triangles: the factor, and two more for its gradient.
static bool check_room(int64_t n, double elements, int64_t listed) {
  const double bytes = elements * sizeof(double);
  if (bytes < 0x1p60 && listed < INT32_MAX && ct_memory_check(3 * (int64_t)bytes))
    return true;
  return CT_FAIL(
      CT_ERROR_MEMORY,
      "The Cholesky factor of this sparse matrix of %.0f rows would have %.3g entries "
      "and take %.1f GB, and three times that with its gradient, which does not fit in "
      "memory.\nUse a smaller matrix, or one whose rows are linked to fewer distant ones.",
      (double)n, elements, bytes / 1e9);
}

// A row of the factor has entries in each supernode on the paths up the tree from that row's
// entries in the matrix.
static bool list_rows(const ct_links *below, const ct_elimination *tree, const ct_supernodes *s) {
  ct_links rows;
  int32_t *ends = ct_scratch(s->count + 1, sizeof *ends);
  if (!ends || !ct_reorder_links(below, tree->order, &rows))
    return false;
  for (int64_t k = 0; k < s->count; k++)
    ends[k] = s->at[k].listed;
  for (int32_t row = 0; row < s->n; row++) {
    for (int64_t k = rows.starts[row]; k < rows.starts[row + 1]; k++) {
      for (int32_t node = s->owners[rows.at[k]];
           node != s->owners[row] &&
           (ends[node] == s->at[node].listed || s->rows[ends[node] - 1] != row);
           node = s->owners[tree->parents[s->at[node + 1].first - 1]])
        s->rows[ends[node]++] = row;
    }
  }
  return true;
}

ct_tensor *ct_find_supernodes(const ct_links *below, const ct_elimination *tree) {
  const int64_t n = below->rows;
  int32_t *firsts = ct_scratch(n + 1, sizeof *firsts);
  if (!firsts)
    return NULL;
  const int64_t count = group_columns(tree, (int32_t)n, firsts);
  int64_t listed = 0;
  double elements = 0;
  for (int64_t k = 0; k < count; k++) {
    const int64_t width = firsts[k + 1] - firsts[k], rows = tree->counts[firsts[k + 1] - 1] - 1;
    listed += rows;
    elements += (double)(width * (width + rows));
  }
  const ct_shape shape = {1, {structure_length(n, count, listed)}};
  ct_tensor *structure =
      check_room(n, elements, listed) ? ct_empty(&ct_cpu, CT_INT64, &shape, ct_row_major()) : NULL;
  if (!structure)
    return NULL;
  int64_t *words = ct_data(structure);
  words[0] = n;
  words[1] = count;
  words[shape.size[0] - 1] = 0;
  const ct_supernodes s = ct_supernodes_in(structure);
  memcpy(s.order, tree->order, (size_t)n * sizeof *s.order);
  s.at[0] = (ct_supernode){0};
  for (int32_t k = 0; k < count; k++) {
    const int32_t width = firsts[k + 1] - firsts[k], rows = tree->counts[firsts[k + 1] - 1] - 1;
    s.at[k + 1] = (ct_supernode){s.at[k].offset + (int64_t)width * (width + rows), firsts[k + 1],
                                 s.at[k].listed + rows};
    for (int32_t column = firsts[k]; column < firsts[k + 1]; column++)
      s.owners[column] = k;
  }
  return list_rows(below, tree, &s) ? structure : NULL;
}

static bool check_structure(const ct_tensor *structure) {
  const int64_t *words = ct_data(structure), length = ct_numel(structure);
  const bool has_nodes = length >= 4 && words[0] >= words[1] && words[0] < length &&
                         words[1] >= 0 && structure_length(words[0], words[1], 0) <= length;
  return (has_nodes &&
          structure_length(words[0], words[1], ct_supernodes_in(structure).at[words[1]].listed) ==
              length) ||
         CT_FAIL(CT_ERROR_FILE, "The structure of this sparse factor is damaged.");
}

ct_tensor *ct_read_structure(ct_tensor *given, ct_supernodes *s) {
  ct_tensor *structure = ct_on_host(given, CT_INT64, ct_row_major());
  if (!structure || !check_structure(structure))
    return NULL;
  *s = ct_supernodes_in(structure);
  return structure;
}

ct_tensor *ct_read_vector(ct_tensor *x, ct_dtype dtype, int64_t length) {
  if (x->shape.ndim == 1 && ct_numel(x) == length)
    return ct_on_host(x, dtype, ct_row_major());
  return CT_FAIL_NULL(CT_ERROR_SHAPE, "This sparse factor takes %.0f values, not shape %s.",
                      (double)length, ct_shape_text(&x->shape).text);
}

bool ct_place_entries(const ct_supernodes *s, const ct_links *below, int64_t *places) {
  const int32_t *ranks = ct_ranks_of(s->order, s->n);
  for (int64_t row = 0; ranks && row < s->n; row++) {
    for (int64_t k = below->starts[row]; k <= below->starts[row + 1]; k++) {
      const int64_t a = ranks[row], b = k < below->starts[row + 1] ? ranks[below->at[k]] : a;
      const ct_supernode *node = &s->at[s->owners[ct_min(a, b)]];
      *places++ = node->offset + ct_find_row(s, node, ct_max(a, b), 0) * ct_width_of(node) +
                  ct_min(a, b) - node->first;
    }
  }
  return ranks != NULL;
}

ct_tensor *ct_label_trees(const ct_supernodes *s, bool of_rows) {
  const ct_shape shape = {1, {of_rows ? s->n : ct_triangle_length(s)}};
  ct_tensor *labels = ct_empty(&ct_cpu, CT_INT64, &shape, ct_row_major());
  if (!labels)
    return NULL;
  int64_t *label = ct_data(labels);
  for (int64_t k = s->count - 1, root = k; k >= 0; k--) {
    const ct_supernode *node = s->at + k;
    root = ct_listed_count(node) == 0 ? k : root;
    for (int64_t i = node->first; of_rows && i < node[1].first; i++)
      label[s->order[i]] = root;
    for (int64_t i = node->offset; !of_rows && i < node[1].offset; i++)
      label[i] = root;
  }
  return labels;
}
