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

enum { STEPS_BETWEEN_LOOKS = 1 << 24, SHORT_ROW = 32 };

// The rows from the longest to the shortest, by a counting sort.
static const int32_t *order_by_length(const ct_links *matrix) {
  int64_t longest = 0;
  for (int64_t row = 0; row < matrix->rows; row++)
    longest = ct_max(longest, ct_row_length(matrix, row));
  int32_t *next = ct_zeroed(longest + 1, sizeof *next);
  int32_t *order = next ? ct_scratch(matrix->rows + 1, sizeof *order) : NULL;
  if (!order)
    return NULL;
  for (int64_t row = 0; row < matrix->rows; row++)
    next[longest - ct_row_length(matrix, row) + 1]++;
  for (int64_t shortfall = 1; shortfall <= longest; shortfall++)
    next[shortfall] += next[shortfall - 1];
  for (int32_t row = 0; row < matrix->rows; row++)
    order[next[longest - ct_row_length(matrix, row)]++] = row;
  return order;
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

// Gives each row a colour from 1 on, and returns the number of colours, or -1 on failure. A row
// from which nothing is read keeps the colour 0.
static int32_t colour_rows(const task given, int32_t *colours) {
  const task *t = &given;
  const int64_t *starts = t->matrix->starts, *claim_starts = t->transpose->starts;
  const int32_t *at = t->matrix->at;
  const ct_scope scope = ct_scope_open();
  int32_t *claims = ct_scratch(ct_link_count(t->matrix) + 1, sizeof *claims);
  int32_t *claim_counts = ct_zeroed(t->matrix->columns, sizeof *claim_counts);
  // The last turn at which each colour was barred. Only the elements up to the first unused colour
  // are initialised.
  int32_t *barred_at = ct_scratch(t->count + 2, sizeof *barred_at);
  int32_t used = claims && claim_counts && barred_at ? 0 : -1;
  for (int64_t turn = 1, steps = 0; used >= 0 && turn <= t->count; turn++) {
    const int32_t row = t->order[turn - 1], *first = at + starts[row], *end = at + starts[row + 1];
    int32_t barred = 0, colour = 1;
    barred_at[used + 1] = 0;
    // In a long row, the column with the most claims is looked at first. In a dense block that one
    // bars every colour, and the other columns can be skipped.
    const int32_t *fullest = first;
    for (const int32_t *column = first; end - first > SHORT_ROW && column < end; column++)
      fullest = claim_counts[*column] > claim_counts[*fullest] ? column : fullest;
    for (const int32_t *next = first; next < end && barred < used; next++) {
      const int32_t column = next == first ? *fullest : next == fullest ? *first : *next;
      const int32_t *claimed = claims + claim_starts[column], count = claim_counts[column];
      for (int32_t k = 0; k < count; k++) {
        barred += barred_at[claimed[k]] != turn;
        barred_at[claimed[k]] = (int32_t)turn;
      }
      steps += count;
    }
    while (barred_at[colour] == turn)
      colour++;
    for (const int32_t *column = first; column < end; column++) {
      if (is_read(t, row, *column))
        claims[claim_starts[*column] + claim_counts[*column]++] = colours[row] = colour;
    }
    used = (int32_t)ct_max(used, colours[row]);
    if (steps > STEPS_BETWEEN_LOOKS) {
      steps = 0;
      used = ct_keep_going() ? used : -1;
    }
  }
  ct_scope_close(scope);
  return used;
}

// Returns how many columns from the start of `order` are best left to forward passes, or -1 on
// failure. There must be at least as many forward passes as any row has entries in those columns,
// and as many backward passes as the longest other column has entries. A forward pass is taken to
// cost as much as two backward ones, and so is the preparation for forward passes.
static int64_t count_dense_columns(const ct_links *transpose, const int32_t *order) {
  int32_t *lengths = ct_zeroed(transpose->columns, sizeof *lengths);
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
  return ct_empty(&ct_cpu, dtype, &(ct_shape){1, {length}}, ct_row_major());
}

static ct_tensor *new_passes(int64_t length) {
  ct_tensor *x = new_vector(length, CT_INT32);
  if (x && length > 0)
    memset(ct_data(x), 0, (size_t)length * sizeof(int32_t));
  return x;
}

static int64_t count_lower(const ct_links *matrix) {
  int64_t count = 0;
  for (int64_t row = 0, k = 0; row < matrix->rows; row++) {
    for (; k < matrix->starts[row + 1]; k++)
      count += matrix->at[k] <= row;
  }
  return count;
}

static bool list_reads(const task given, bool is_lower, ct_colouring *c) {
  const task *t = &given;
  const ct_links matrix = *t->matrix;
  const int64_t count = is_lower ? count_lower(&matrix) : ct_link_count(&matrix);
  if (!(c->keys = new_vector(count, CT_INT64)) || !(c->places = new_vector(count, CT_INT64)))
    return false;
  int64_t *keys = ct_data(c->keys), *places = ct_data(c->places);
  const int32_t *rows = ct_data(c->row_passes), *columns = ct_data(c->column_passes);
  const int64_t forward_start = c->backward_passes * matrix.columns;
  for (int32_t row = 0; row < matrix.rows; row++) {
    for (int64_t k = matrix.starts[row], end = matrix.starts[row + 1]; k < end; k++) {
      const int32_t column = matrix.at[k];
      if (is_lower && column > row)
        break;
      *keys++ = row * matrix.columns + column;
      if (is_read(t, row, column))
        *places++ = (rows[row] - 1) * matrix.columns + column + 1;
      else if (t->ranks)
        *places++ = (rows[column] - 1) * matrix.columns + row + 1;
      else
        *places++ = forward_start + (columns[column] - 1) * matrix.rows + row + 1;
    }
  }
  return true;
}

// Colours the columns that are left to forward passes. Returns the number of their colours, or -1
// on failure.
static int32_t colour_dense_columns(const ct_links *matrix, const ct_links *transpose,
                                    int32_t *colours) {
  const int32_t *order = order_by_length(transpose);
  int64_t count = order ? count_dense_columns(transpose, order) : -1;
  return count < 0 ? -1 : colour_rows((task){transpose, matrix, order, .count = count}, colours);
}

bool ct_colour(const ct_links *pattern, ct_colouring_kind kind, ct_colouring *c) {
  const bool is_symmetric = kind == CT_COLOUR_SYMMETRIC || kind == CT_COLOUR_LOWER;
  ct_links matrix = *pattern;
  if (is_symmetric && !ct_symmetrize_links(&matrix))
    return false;
  ct_links transpose = matrix;
  task t = {&matrix, &transpose, order_by_length(&matrix), .count = matrix.rows};
  if (!t.order || (!is_symmetric && !ct_transpose_links(&matrix, &transpose)) ||
      !(c->row_passes = new_passes(matrix.rows)) ||
      !(c->column_passes = new_passes(matrix.columns)))
    return false;
  int32_t *columns = ct_data(c->column_passes), forward = 0;
  if (is_symmetric) {
    int32_t *ranks = ct_scratch(matrix.rows + 1, sizeof *ranks);
    if (!(t.ranks = ranks))
      return false;
    for (int32_t turn = 0; turn < matrix.rows; turn++)
      ranks[t.order[turn]] = turn;
  } else if (kind == CT_COLOUR_BOTH) {
    forward = colour_dense_columns(&matrix, &transpose, columns);
    t.skipped = columns;
  }
  c->forward_passes = forward;
  return forward >= 0 && (c->backward_passes = colour_rows(t, ct_data(c->row_passes))) >= 0 &&
         list_reads(t, kind == CT_COLOUR_LOWER, c);
}
