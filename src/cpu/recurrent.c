// A recurrent layer over all time steps; ops/recurrent.c lists the tensors. Sequences do not depend
// on each other, so they are dealt out in turn to units of work that never wait for each other.
#include <string.h>

#include "core/kernel.h"
#include "core/parallel.h"
#include "core/recurrence.h"
#include "core/scope.h"
#include "cpu/product.h"

// The places in a thread's scratch, each of which holds one state.
enum { GATES, CELL = GATES + 4, SQUASHED, TERM, SLOPE, PLACES };

typedef struct {
  ct_cell cell;
  bool is_reverse;
  ct_tensor *const *x;
  ct_dtype dtype;
  int64_t width, bytes; // of one state
  const int32_t *sizes;
  int64_t *starts, steps; // the first row of each time
  int64_t from, to;       // the steps that are run before the next look for an interrupt
  int64_t units;
  ct_panels weight;
  char *scratch;
} layer;

// The rows of a tensor that belong to one unit, from row `first` on.
static ct_matrix rows_of(const layer *l, int i, int64_t first) {
  ct_matrix rows = ct_matrix_from(ct_matrix_of(l->x[i], 0), first, 0);
  rows.row_stride *= l->units;
  return rows;
}

static char *row_of(const layer *l, int i, int64_t row) {
  return l->x[i] ? rows_of(l, i, row).data : NULL;
}

static char *part_of(const layer *l, char *parts, int64_t k) {
  return parts + k * l->bytes;
}

static void apply(const layer *l, ct_op op, void *out, const void *a, const void *b) {
  ct_active_kernels->ops[op][l->dtype](out, (const void *[]){a, b}, (int)l->width);
}

static ct_op activation_of(ct_cell cell, int gate) {
  if (cell == CT_CELL_RELU)
    return CT_OP_relu;
  return cell == CT_CELL_TANH || gate == 2 ? CT_OP_tanh : CT_OP_sigmoid;
}

// Returns the saved sum that a gate's activation is applied to. A GRU keeps that of its third gate
// in a part of its own, since its third part holds the projected hidden state.
static char *sum_of(const layer *l, char *saved, int gate) {
  return part_of(l, saved, l->cell == CT_CELL_GRU && gate == 2 ? 4 : gate);
}

static void activate(const layer *l, char *room, char *saved, int gate) {
  apply(l, activation_of(l->cell, gate), part_of(l, room, gate), sum_of(l, saved, gate), NULL);
}

// Computes the gates of an LSTM, its new cell state, and the tanh of that.
static void update_cell(const layer *l, char *room, char *saved) {
  char *cell = part_of(l, room, CELL), *term = part_of(l, room, TERM);
  for (int gate = 0; gate < 4; gate++)
    activate(l, room, saved, gate);
  apply(l, CT_OP_mul, cell, part_of(l, room, 0), part_of(l, room, 2));
  apply(l, CT_OP_mul, term, part_of(l, room, 1), part_of(l, saved, 5));
  apply(l, CT_OP_add, cell, cell, term);
  apply(l, CT_OP_tanh, part_of(l, room, SQUASHED), cell, NULL);
}

// Forward

enum { HIDDEN, CELLS, SAVED, FROM_INPUT, SIZES, WEIGHT, FIRST_HIDDEN, FIRST_CELL, BIAS };

// `saved` arrives with the projected hidden state in the parts of the gates.
static void finish_row(const layer *l, char *room, char *saved, int64_t row) {
  char *input = row_of(l, FROM_INPUT, row), *hidden = row_of(l, HIDDEN, row);
  for (int gate = 0; gate < ct_gates_of(l->cell); gate++) {
    char *sum = part_of(l, saved, gate);
    if (l->x[BIAS])
      apply(l, CT_OP_add, sum, sum, part_of(l, row_of(l, BIAS, 0), gate));
    if (sum == sum_of(l, saved, gate))
      apply(l, CT_OP_add, sum, sum, part_of(l, input, gate));
  }
  if (l->cell == CT_CELL_LSTM) {
    update_cell(l, room, saved);
    memcpy(row_of(l, CELLS, row), part_of(l, room, CELL), (size_t)l->bytes);
    apply(l, CT_OP_mul, hidden, part_of(l, room, 3), part_of(l, room, SQUASHED));
  } else if (l->cell == CT_CELL_GRU) {
    char *sum = sum_of(l, saved, 2), *fresh = part_of(l, room, 2);
    activate(l, room, saved, 0);
    activate(l, room, saved, 1);
    apply(l, CT_OP_mul, sum, part_of(l, room, 0), part_of(l, saved, 2));
    apply(l, CT_OP_add, sum, sum, part_of(l, input, 2));
    activate(l, room, saved, 2);
    apply(l, CT_OP_sub, hidden, part_of(l, saved, 3), fresh);
    apply(l, CT_OP_mul, hidden, hidden, part_of(l, room, 1));
    apply(l, CT_OP_add, hidden, hidden, fresh);
  } else {
    apply(l, activation_of(l->cell, 0), hidden, saved, NULL);
  }
}

static void step_forward(const layer *l, char *room, int64_t unit, int64_t t) {
  const int64_t gates = ct_gates_of(l->cell), before = l->is_reverse ? t + 1 : t - 1;
  const int64_t begun = before >= 0 && before < l->steps ? l->sizes[before] : 0;
  const bool saves_all = l->x[SAVED]->shape.size[0] == l->x[HIDDEN]->shape.size[0];
  const int64_t top = saves_all ? l->starts[t] : 0;
  for (int64_t j = unit; j < l->sizes[t]; j += l->units) {
    for (int k = 0; k < (l->cell == CT_CELL_LSTM ? 2 : 1); k++)
      memcpy(part_of(l, row_of(l, SAVED, top + j), gates + k),
             j < begun ? row_of(l, HIDDEN + k, l->starts[before] + j)
                       : row_of(l, FIRST_HIDDEN + k, j),
             (size_t)l->bytes);
  }
  const ct_matrix saved = rows_of(l, SAVED, top + unit);
  const int64_t count = ct_ceil_div(l->sizes[t] - unit, l->units);
  ct_panels_for(l->dtype)->multiply(ct_matrix_from(saved, 0, gates * l->width), l->weight, saved,
                                    (ct_sizes){count, gates * l->width, l->width}, false);
  for (int64_t j = unit; j < l->sizes[t]; j += l->units)
    finish_row(l, room, row_of(l, SAVED, top + j), l->starts[t] + j);
}

// Backward. The results for the gradients of the first states are also working memory: they hold
// the gradients of the states at the time that the pass has reached.

enum {
  OF_INPUT,
  OF_HIDDEN,
  OF_CELL,
  OF_PROJECTED,
  KEPT,
  KEPT_SIZES,
  KEPT_WEIGHT,
  HIDDEN_GRAD,
  CELL_GRAD
};

// Sets the gradient of a gate's sum, where that of the gate is `grad` times `factor`.
static void pass_gate(const layer *l, char *room, char *saved, char *of_sums, int gate,
                      const char *grad, const char *factor) {
  char *out = part_of(l, of_sums, gate), *slope = part_of(l, room, SLOPE);
  const ct_op op = activation_of(l->cell, gate);
  if (op == CT_OP_relu) {
    apply(l, CT_OP_relu, slope, saved, NULL);
    apply(l, CT_OP_sign, slope, slope, NULL);
  } else {
    apply(l, op == CT_OP_tanh ? CT_OP_tanh_slope : CT_OP_sigmoid_slope, slope,
          sum_of(l, saved, gate), NULL);
  }
  if (factor)
    apply(l, CT_OP_chain_mul, slope, slope, factor);
  apply(l, CT_OP_chain_mul, out, grad, slope);
}

static void differentiate_row(const layer *l, char *room, int64_t row, int64_t j) {
  char *saved = row_of(l, KEPT, row), *of_sums = row_of(l, OF_INPUT, row);
  char *hidden = row_of(l, OF_HIDDEN, j), *cell = row_of(l, OF_CELL, j);
  char *term = part_of(l, room, TERM);
  if (l->x[HIDDEN_GRAD])
    apply(l, CT_OP_add, hidden, hidden, row_of(l, HIDDEN_GRAD, row));
  if (l->x[CELL_GRAD])
    apply(l, CT_OP_add, cell, cell, row_of(l, CELL_GRAD, row));
  if (l->cell == CT_CELL_LSTM) {
    update_cell(l, room, saved);
    pass_gate(l, room, saved, of_sums, 3, hidden, part_of(l, room, SQUASHED));
    apply(l, CT_OP_tanh_slope, term, part_of(l, room, CELL), NULL);
    apply(l, CT_OP_chain_mul, term, term, part_of(l, room, 3));
    apply(l, CT_OP_chain_mul, term, term, hidden);
    apply(l, CT_OP_add, cell, cell, term);
    pass_gate(l, room, saved, of_sums, 0, cell, part_of(l, room, 2));
    pass_gate(l, room, saved, of_sums, 1, cell, part_of(l, saved, 5));
    pass_gate(l, room, saved, of_sums, 2, cell, part_of(l, room, 0));
    apply(l, CT_OP_chain_mul, cell, cell, part_of(l, room, 1));
  } else if (l->cell == CT_CELL_GRU) {
    char *projected = row_of(l, OF_PROJECTED, row);
    for (int gate = 0; gate < 3; gate++)
      activate(l, room, saved, gate);
    apply(l, CT_OP_sub, term, part_of(l, saved, 3), part_of(l, room, 2));
    pass_gate(l, room, saved, of_sums, 1, hidden, term);
    // The new value has the share 1 - sigmoid(x), which keeps its digits as sigmoid(-x).
    apply(l, CT_OP_neg, term, sum_of(l, saved, 1), NULL);
    apply(l, CT_OP_sigmoid, term, term, NULL);
    pass_gate(l, room, saved, of_sums, 2, hidden, term);
    pass_gate(l, room, saved, of_sums, 0, part_of(l, of_sums, 2), part_of(l, saved, 2));
    memcpy(projected, of_sums, (size_t)(2 * l->bytes));
    apply(l, CT_OP_chain_mul, part_of(l, projected, 2), part_of(l, of_sums, 2),
          part_of(l, room, 0));
    apply(l, CT_OP_chain_mul, hidden, hidden, part_of(l, room, 1));
  } else {
    pass_gate(l, room, saved, of_sums, 0, hidden, NULL);
  }
}

static void step_backward(const layer *l, char *room, int64_t unit, int64_t t) {
  for (int64_t j = unit; j < l->sizes[t]; j += l->units)
    differentiate_row(l, room, l->starts[t] + j, j);
  const bool is_gru = l->cell == CT_CELL_GRU;
  const int64_t count = ct_ceil_div(l->sizes[t] - unit, l->units);
  ct_panels_for(l->dtype)->multiply(
      rows_of(l, is_gru ? OF_PROJECTED : OF_INPUT, l->starts[t] + unit), l->weight,
      rows_of(l, OF_HIDDEN, unit), (ct_sizes){count, l->width, ct_gates_of(l->cell) * l->width},
      is_gru);
}

// Both

typedef struct {
  layer l;
  void (*step)(const layer *l, char *room, int64_t unit, int64_t t);
  bool descends; // whether the steps go from the last time to the first
} sweep;

static void run_units(const void *data, int64_t begin, int64_t end, int thread) {
  const sweep *s = data;
  const layer *l = &s->l;
  for (int64_t unit = begin; unit < end; unit++) {
    for (int64_t step = l->from; step < l->to; step++) {
      const int64_t t = s->descends ? l->steps - 1 - step : step;
      if (unit < l->sizes[t])
        s->step(l, ct_share_of(l->scratch, thread), unit, t);
    }
  }
}

static bool run_sweep(ct_tensor *const *x, const ct_value *options, bool is_backward) {
  enum { FEWEST_ROWS = 4, STRETCH = 1 << 27 };
  const ct_tensor *weight = x[is_backward ? KEPT_WEIGHT : WEIGHT];
  const ct_tensor *sizes = x[is_backward ? KEPT_SIZES : SIZES];
  const ct_panel_kernels *kernels = ct_panels_for(weight->dtype);
  const int64_t all = weight->shape.size[0], width = weight->shape.size[1];
  const int size = ct_dtype_size(weight->dtype);
  sweep s = {{(ct_cell)options[0].i64, options[1].i64 != 0, x, weight->dtype, width, width * size,
              ct_data(sizes), .steps = ct_numel(sizes)},
             is_backward ? step_backward : step_forward,
             (options[1].i64 != 0) != is_backward};
  layer *l = &s.l;
  const int64_t depth = is_backward ? all : width, breadth = is_backward ? width : all;
  void *panels = ct_scratch(depth * (breadth + kernels->width), (size_t)size);
  if (!panels || !(l->starts = ct_scratch(l->steps, sizeof *l->starts)))
    return false;
  const ct_matrix matrix = ct_matrix_of(weight, 0);
  l->weight =
      ct_pack(kernels, panels, is_backward ? matrix : ct_transposed(matrix), depth, breadth);
  for (int64_t t = 0, rows = 0; t < l->steps; rows += l->sizes[t++])
    l->starts[t] = rows;
  const int64_t step_cost = l->sizes[0] * all * (width / 16 + 16);
  const int64_t together = ct_min(STRETCH / step_cost + 1, l->steps);
  l->units = ct_min(ct_get_threads(), ct_ceil_div(l->sizes[0], FEWEST_ROWS));
  const ct_work work = ct_work_of(l->units, together * step_cost / l->units);
  l->units = work.threads;
  bool going = (l->scratch = ct_thread_scratch(work.threads)) != NULL;
  for (l->from = 0; going && l->from < l->steps; l->from = l->to) {
    l->to = ct_min(l->from + together, l->steps);
    going = ct_parallel((ct_work){l->units, work.unit_cost, work.threads, work.interruptible},
                        run_units, &s) &&
            (l->to == l->steps || ct_keep_going());
  }
  return going;
}

static bool recur(ct_tensor *const *x, const ct_value *options) {
  return run_sweep(x, options, false);
}

static bool recur_back(ct_tensor *const *x, const ct_value *options) {
  for (int i = OF_HIDDEN; i <= OF_CELL && x[i]; i++)
    ct_clear_rows(ct_matrix_of(x[i], 0), x[i]->shape.size[0], x[i]->shape.size[1]);
  return run_sweep(x, options, true);
}

_Static_assert((int)CT_WIDEST_STATE <= (int)CT_BLOCK &&
                   sizeof(double) * PLACES * CT_WIDEST_STATE <= CT_THREAD_SCRATCH,
               "a state must fit one call of a loop");

CT_IMPLEMENT(recur, CPU, recur);
CT_IMPLEMENT(recur_back, CPU, recur_back);
