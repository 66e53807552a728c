// Orders of elimination that are quick to find. R/sparse-factor.R chooses among them.
#include "sparse/elimination.h"

// Lists the rows that can be reached from `start` and have the same mark, the nearest first, and
// raises their marks. Returns how many there are.
static int64_t search_from(const ct_links *graph, int32_t start, uint8_t *marks, int32_t *queue) {
  const uint8_t open = marks[start]++;
  int64_t count = 1;
  queue[0] = start;
  for (int64_t done = 0; done < count; done++) {
    for (int64_t k = graph->starts[queue[done]]; k < graph->starts[queue[done] + 1]; k++) {
      if (marks[graph->at[k]] == open)
        marks[queue[count++] = graph->at[k]]++;
    }
  }
  return count;
}

bool ct_simple_order(const ct_links *below, int64_t dense, bool searches, int32_t *order) {
  enum { NEW, SEEN, PLACED };
  ct_links graph = *below;
  uint8_t *marks = ct_scratch(graph.rows + 1, 1);
  if (!marks || !ct_symmetrize_links(&graph))
    return false;
  int64_t last = graph.rows, placed = 0;
  for (int32_t row = (int32_t)graph.rows - 1; row >= 0; row--) {
    marks[row] = ct_row_length(&graph, row) > dense ? PLACED : NEW;
    if (marks[row] == PLACED)
      order[--last] = row;
  }
  for (int32_t row = 0; row < graph.rows; row++) {
    if (marks[row] == NEW && !searches)
      order[placed++] = row;
    if (marks[row] != NEW || !searches)
      continue;
    // The first search finds a row at a far end of the graph. The second starts there, so that its
    // levels are narrow.
    int32_t *part = order + placed;
    const int64_t count = search_from(&graph, row, marks, part);
    placed += search_from(&graph, part[count - 1], marks, part);
    for (int64_t k = 0; k < count / 2; k++) {
      const int32_t other = part[count - 1 - k];
      part[count - 1 - k] = part[k];
      part[k] = other;
    }
  }
  return true;
}

void ct_choose_sides(const ct_links *below, uint8_t *sides) {
  for (int64_t row = 0; row < below->rows; row++) {
    int64_t on_second = 0;
    for (int64_t k = below->starts[row]; k < below->starts[row + 1]; k++)
      on_second += sides[below->at[k]];
    sides[row] = 2 * on_second < ct_row_length(below, row);
  }
}
