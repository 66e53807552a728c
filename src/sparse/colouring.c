// Colours are given greedily, to the longest rows first. A row *claims* its colour in each column
// where its entry is to be read, and no later row with an entry in that column may take that
// colour.
//
// In a symmetric matrix, a row claims only the columns of itself and of later rows. So nothing is
// claimed in the column of a dense row, and the many rows that meet there can share a colour. The
// result is a star colouring, and takes two colours for an arrowhead of any size.
#include "sparse/colouring.h"

#include <string.h>

#include "core/device.h"

enum { STEPS_BETWEEN_LOOKS = 1 << 24 };

static void *zeroed(int64_t count, size_t size) {
  void *items = ct_scratch(count + 1, size);
  return items ? memset(items, 0, (size_t)(count + 1) * size) : NULL;
}

static void list_by_shortfall(const void *data, ct_links *links) {
  const ct_links *matrix = data;
  for (int64_t row = 0; row < matrix->rows; row++)
    ct_add_link(links, matrix->columns - ct_row_length(matrix, row), row);
}

// The rows from the longest to the shortest.
static const int32_t *order_by_length(const ct_links *matrix) {
  ct_links buckets;
  return ct_make_links(matrix->columns + 1, matrix->rows, list_by_shortfall, matrix, &buckets)
             ? buckets.at
             : NULL;
}

typedef struct {
  const ct_links *matrix, *transpose;
  const int32_t *order; // the rows to colour
  int64_t count;
  const int32_t *ranks;   // if it is symmetric, the place of each row in that order
  const int32_t *skipped; // if not NULL, nonzero for the columns in which nothing is read
} task;

static bool is_read(const task *t, int32_t row, int32_t column) {
  return t->ranks ? t->ranks[row] <= t->ranks[column] : !t->skipped || !t->skipped[column];
}

// Sets `colours`, from 1, and returns their count; or -1. A row from which nothing is read keeps 0.
static int32_t colour_rows(const task *t, int32_t *colours) {
  const ct_links *matrix = t->matrix;
  int32_t *claims = ct_scratch(ct_link_count(matrix) + 1, sizeof *claims), used = 0;
  int32_t *claim_counts = zeroed(matrix->columns, sizeof *claim_counts);
  int64_t *barred_at = zeroed(t->count + 1, sizeof *barred_at), steps = 0;
  if (!claims || !claim_counts || !barred_at)
    return -1;
  for (int64_t turn = 1; turn <= t->count; turn++) {
    const int32_t row = t->order[turn - 1], *first = matrix->at + matrix->starts[row],
                  *end = matrix->at + matrix->starts[row + 1];
    int32_t barred = 0, colour = 1;
    for (const int32_t *column = first; column < end && barred < used; column++) {
      const int32_t *claimed = claims + t->transpose->starts[*column];
      for (int32_t k = 0; k < claim_counts[*column]; k++, steps++) {
        barred += barred_at[claimed[k]] != turn;
        barred_at[claimed[k]] = turn;
      }
    }
    while (barred_at[colour] == turn)
      colour++;
    for (const int32_t *column = first; column < end; column++) {
      if (is_read(t, row, *column))
        claims[t->transpose->starts[*column] + claim_counts[*column]++] = colours[row] = colour;
    }
    used = (int32_t)ct_max(used, colours[row]);
    if (steps > STEPS_BETWEEN_LOOKS && !ct_keep_going())
      return -1;
    steps %= STEPS_BETWEEN_LOOKS + 1;
  }
  return used;
}

// How many of the columns, in that order, are best left to forward passes; or -1. The longest row
// among those columns, and the longest of the other columns, are lower bounds on the two counts of
// passes. A forward pass is taken to cost two backward ones, and so is preparing for them.
static int64_t count_dense_columns(const ct_links *transpose, const int32_t *order) {
  int32_t *lengths = zeroed(transpose->columns, sizeof *lengths);
  if (!lengths)
    return -1;
  int64_t best = 0, best_cost = INT64_MAX, longest = 0;
  for (int64_t taken = 0; taken <= transpose->rows; taken++) {
    int64_t next = taken < transpose->rows ? ct_row_length(transpose, order[taken]) : 0;
    int64_t cost = next + (taken > 0 ? 2 * longest + 2 : 0);
    if (cost < best_cost) {
      best = taken;
      best_cost = cost;
    }
    for (int64_t k = 0; k < next; k++)
      longest = ct_max(longest, ++lengths[transpose->at[transpose->starts[order[taken]] + k]]);
  }
  return best;
}

static ct_tensor *new_vector(int64_t length, ct_dtype dtype) {
  ct_tensor *x = ct_empty(&ct_cpu, dtype, &(ct_shape){1, {length}}, ct_row_major());
  if (x && length > 0)
    memset(ct_data(x), 0, (size_t)(length * ct_dtype_size(dtype)));
  return x;
}

// The pass that gives an entry, and the entry's 0-based place in the result of that pass.
static int32_t find_pass(const task *t, const ct_colouring *c, int32_t row, int32_t column,
                         int32_t *place) {
  const int32_t *rows = ct_data(c->row_passes), *columns = ct_data(c->column_passes);
  const bool is_in_row = is_read(t, row, column);
  *place = is_in_row ? column : row;
  return is_in_row ? rows[row] : t->ranks ? rows[column] : columns[column];
}

static bool list_reads(const task *t, int64_t passes, ct_colouring *c) {
  const ct_links *matrix = t->matrix;
  const int64_t entries = ct_link_count(matrix);
  int64_t *next = zeroed(passes + 1, sizeof *next);
  if (!next || !(c->keys = new_vector(entries, CT_INT64)) ||
      !(c->places = new_vector(entries, CT_INT32)) ||
      !(c->sources = new_vector(entries, CT_INT64)) ||
      !(c->counts = new_vector(passes, CT_FLOAT64)))
    return false;
  int64_t *keys = ct_data(c->keys), *sources = ct_data(c->sources);
  int32_t *places = ct_data(c->places), place;
  double *counts = ct_data(c->counts);
  for (int32_t row = 0; row < matrix->rows; row++) {
    for (int64_t k = matrix->starts[row]; k < matrix->starts[row + 1]; k++)
      counts[find_pass(t, c, row, matrix->at[k], &place) - 1]++;
  }
  for (int64_t pass = 1; pass < passes; pass++)
    next[pass + 1] = next[pass] + (int64_t)counts[pass - 1];
  for (int32_t row = 0; row < matrix->rows; row++) {
    for (int64_t k = matrix->starts[row]; k < matrix->starts[row + 1]; k++) {
      keys[k] = row * matrix->columns + matrix->at[k];
      sources[k] = ++next[find_pass(t, c, row, matrix->at[k], &place)];
      places[sources[k] - 1] = place + 1;
    }
  }
  return true;
}

// Returns the count of their colours, or -1.
static int32_t colour_dense_columns(const ct_links *matrix, const ct_links *transpose,
                                    int32_t *colours) {
  const int32_t *order = order_by_length(transpose);
  int64_t count = order ? count_dense_columns(transpose, order) : -1;
  return count < 0 ? -1 : colour_rows(&(task){transpose, matrix, order, .count = count}, colours);
}

bool ct_colour(const ct_links *pattern, ct_colouring_kind kind, ct_colouring *c) {
  ct_links matrix = *pattern;
  if (kind == CT_COLOUR_SYMMETRIC && !ct_symmetrize_links(&matrix))
    return false;
  ct_links transpose = matrix;
  task t = {&matrix, &transpose, order_by_length(&matrix), .count = matrix.rows};
  if (!t.order || (kind != CT_COLOUR_SYMMETRIC && !ct_transpose_links(&matrix, &transpose)) ||
      !(c->row_passes = new_vector(matrix.rows, CT_INT32)) ||
      !(c->column_passes = new_vector(matrix.columns, CT_INT32)))
    return false;
  int32_t *columns = ct_data(c->column_passes), forward = 0;
  if (kind == CT_COLOUR_SYMMETRIC) {
    int32_t *ranks = zeroed(matrix.rows, sizeof *ranks);
    if (!(t.ranks = ranks))
      return false;
    for (int32_t turn = 0; turn < matrix.rows; turn++)
      ranks[t.order[turn]] = turn;
  } else if (kind == CT_COLOUR_BOTH) {
    forward = colour_dense_columns(&matrix, &transpose, columns);
    t.skipped = columns;
  }
  if (forward < 0 || (c->backward_passes = colour_rows(&t, ct_data(c->row_passes))) < 0)
    return false;
  for (int64_t column = 0; column < matrix.columns; column++)
    columns[column] += columns[column] ? (int32_t)c->backward_passes : 0;
  return list_reads(&t, c->backward_passes + forward, c);
}
