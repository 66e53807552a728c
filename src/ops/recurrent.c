// One recurrent layer in one direction, over sequences that are packed as core/recurrence.h says.
// One product first projects the inputs of all times.
#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/matmul.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "core/recurrence.h"
#include "core/scope.h"
#include "ops/ops.h"

enum { FROM_INPUT, BATCH_SIZES, WEIGHT, FIRST_HIDDEN, FIRST_CELL, BIAS, PROJECTION, INPUTS };
// The operation that R applies has the input itself in the first place, and two more inputs.
enum { INPUT_WEIGHT = INPUTS, INPUT_BIAS };
enum { HIDDEN, CELLS, SAVED };

typedef struct {
  int cell;
  bool is_reverse;
} recurrence;

// The batch sizes come from R's own vector, so they are constants in every graph and tape.
static const int32_t *sizes_of(ct_tensor *const *x) {
  const ct_tensor *sizes = ct_on_host(x[BATCH_SIZES], CT_INT32, ct_row_major());
  return sizes ? ct_data(sizes) : NULL;
}

static bool is_matrix(const ct_tensor *x, int64_t rows, int64_t columns, const ct_tensor *model) {
  return x && x->dtype == model->dtype &&
         ct_shape_equal(&x->shape, &(ct_shape){2, {rows, columns}});
}

// R has checked what a user can get wrong. This keeps the kernels within their memory all the same.
static bool check(ct_tensor *const *x, ct_cell cell) {
  const ct_tensor *input = x[FROM_INPUT];
  const int32_t *sizes = sizes_of(x);
  const int64_t steps = ct_numel(x[BATCH_SIZES]);
  if (!sizes)
    return false;
  int64_t rows = 0;
  bool fits = steps > 0 && input->shape.ndim == 2 && x[WEIGHT]->shape.ndim == 2;
  for (int64_t t = 0; t < steps; rows += sizes[t++])
    fits &= sizes[t] >= 0 && (t == 0 || sizes[t] <= sizes[t - 1]);
  if (fits) {
    const int64_t width = ct_columns_of(input) / ct_gates_of(cell), all = width * ct_gates_of(cell);
    const int64_t outputs = x[PROJECTION] ? ct_columns_of(x[WEIGHT]) : width;
    fits = is_matrix(input, rows, all, input) && is_matrix(x[WEIGHT], all, outputs, input) &&
           is_matrix(x[FIRST_HIDDEN], sizes[0], outputs, input) &&
           (cell == CT_CELL_LSTM ? is_matrix(x[FIRST_CELL], sizes[0], width, input)
                                 : !x[FIRST_CELL]) &&
           (!x[BIAS] || is_matrix(x[BIAS], 1, all, input));
  }
  if (!fits)
    return CT_FAIL(CT_ERROR_SHAPE, "The sequences do not fit their batch sizes or the parameters.");
  for (int i = WEIGHT; i < INPUTS; i++) {
    if (x[i] && !ct_check_same_device(ct_device_of(input), ct_device_of(x[i])))
      return false;
  }
  return true;
}

// Step by step

static ct_tensor *gate_of(ct_tensor *sums, ct_cell cell, int k) {
  const int64_t width = sums ? ct_columns_of(sums) / ct_gates_of(cell) : 0;
  return sums ? ag_narrow(sums, 1, k * width, width) : NULL;
}

static ct_tensor *sigmoid_of(ct_tensor *x) {
  return ag_unary(CT_OP_sigmoid, x);
}

// Replaces the `states` by those after one step.
static void take_step(ct_tensor *const *x, ct_cell cell, ct_tensor *from_input,
                      ct_tensor **states) {
  ct_tensor *from_hidden = ag_linear(states[HIDDEN], x[WEIGHT], NULL);
  from_hidden = x[BIAS] ? ag_add(from_hidden, x[BIAS]) : from_hidden;
  ct_tensor *sums = ag_add(from_input, from_hidden), *hidden;
  if (cell == CT_CELL_LSTM) {
    ct_tensor *added =
        ag_mul(sigmoid_of(gate_of(sums, cell, 0)), ag_unary(CT_OP_tanh, gate_of(sums, cell, 2)));
    states[CELLS] = ag_add(added, ag_mul(sigmoid_of(gate_of(sums, cell, 1)), states[CELLS]));
    hidden = ag_mul(sigmoid_of(gate_of(sums, cell, 3)), ag_unary(CT_OP_tanh, states[CELLS]));
  } else if (cell == CT_CELL_GRU) {
    ct_tensor *passed = ag_mul(sigmoid_of(gate_of(sums, cell, 0)), gate_of(from_hidden, cell, 2));
    ct_tensor *fresh = ag_unary(CT_OP_tanh, ag_add(gate_of(from_input, cell, 2), passed));
    hidden =
        ag_add(fresh, ag_mul(sigmoid_of(gate_of(sums, cell, 1)), ag_sub(states[HIDDEN], fresh)));
  } else {
    hidden = ag_unary(cell == CT_CELL_TANH ? CT_OP_tanh : CT_OP_relu, sums);
  }
  states[HIDDEN] = x[PROJECTION] ? ag_linear(hidden, x[PROJECTION], NULL) : hidden;
}

// The state of the `count` longest sequences. Those that have not begun have their `first` one.
static ct_tensor *resize_state(ct_tensor *state, ct_tensor *first, int64_t count) {
  const int64_t rows = ct_rows_of(state);
  if (count <= rows)
    return count == rows ? state : ag_narrow(state, 0, 0, count);
  ct_tensor *parts[] = {state, ag_narrow(first, 0, rows, count - rows)};
  return ag_cat(parts, 2, 0);
}

static ct_tensor *composed(ct_invocation *call) {
  const recurrence *a = call->arguments;
  ct_tensor *const *x = call->inputs;
  const int32_t *sizes = sizes_of(x);
  const int64_t steps = ct_numel(x[BATCH_SIZES]);
  const int count = a->cell == CT_CELL_LSTM ? 2 : 1;
  ct_tensor **all = sizes ? ct_scratch(count * steps, sizeof(ct_tensor *)) : NULL;
  ct_tensor *states[] = {x[FIRST_HIDDEN], x[FIRST_CELL]};
  for (int64_t step = 0, done = 0; all && step < steps; step++) {
    const int64_t t = a->is_reverse ? steps - 1 - step : step;
    const int64_t start = a->is_reverse ? ct_rows_of(x[FROM_INPUT]) - done - sizes[t] : done;
    const ct_scope scope = ct_scope_open();
    for (int k = 0; k < count; k++)
      states[k] = resize_state(states[k], x[FIRST_HIDDEN + k], sizes[t]);
    take_step(x, (ct_cell)a->cell, ag_narrow(x[FROM_INPUT], 0, start, sizes[t]), states);
    if (!ct_close_keeping(scope, states, count) || (step % 256 == 255 && !ct_keep_going()))
      return NULL;
    for (int k = 0; k < count; k++)
      all[k * steps + t] = states[k];
    done += sizes[t];
  }
  if (!all || (count == 2 && !(call->results[CELLS] = ag_cat(all + steps, (int)steps, 0))))
    return NULL;
  return ag_cat(all, (int)steps, 0);
}

// As one kernel. Both kernels below have two options: the kind of cell, and whether it runs
// backwards in time. A tensor in brackets may be NULL.

// The results are the hidden states, (the cell states) and what is saved for the backward pass. The
// inputs are those of the operation up to the bias. If nothing is to be saved, that result has only
// a row for each sequence, as working memory.
CT_KERNEL(recur, .results = 3, .tensors = 9, .options = 2);
// The results are the gradients of the projected input, of the first hidden state, (of the first
// cell state) and (for a GRU, of the projected hidden states). The inputs are what was saved, the
// batch sizes, the weight, (the gradients of the hidden states) and (those of the cell states).
CT_KERNEL(recur_back, .results = 4, .tensors = 9, .options = 2);

static ct_tensor *new_matrix(const ct_tensor *model, int64_t rows, int64_t columns) {
  return ct_empty(ct_device_of(model), model->dtype, &(ct_shape){2, {rows, columns}},
                  ct_row_major());
}

// Runs a kernel whose results are in `x`, on row-major copies of `inputs`.
static bool run(const ct_kernel *kernel, const recurrence *a, ct_tensor **x,
                ct_tensor *const *inputs) {
  for (int i = 0; i < kernel->tensors - kernel->results; i++) {
    const ct_dtype dtype = inputs[i] && ct_is_float(inputs[i]->dtype) ? x[0]->dtype : CT_INT32;
    if (inputs[i] && !(x[kernel->results + i] = ct_dense(
                           ct_to_device(inputs[i], ct_device_of(x[0])), dtype, ct_row_major())))
      return false;
  }
  return ct_run_kernel(kernel, x, (ct_value[]){{.i64 = a->cell}, {.i64 = a->is_reverse}});
}

static ct_tensor *by_kernel(ct_invocation *call) {
  const recurrence *a = call->arguments;
  ct_tensor *const *inputs = call->inputs, **results = call->results;
  const ct_tensor *first = inputs[FIRST_HIDDEN];
  const int64_t rows = ct_rows_of(inputs[FROM_INPUT]), width = ct_columns_of(first);
  const bool has_cells = a->cell == CT_CELL_LSTM;
  if (!(results[HIDDEN] = new_matrix(first, rows, width)) ||
      !(results[CELLS] = new_matrix(first, has_cells ? rows : 0, width)) ||
      !(results[SAVED] = new_matrix(first, ag_tracks(inputs, INPUTS) ? rows : ct_rows_of(first),
                                    ct_saved_parts_of((ct_cell)a->cell) * width)))
    return NULL;
  ct_tensor *x[CT_MOST_KERNEL_TENSORS] = {results[HIDDEN], has_cells ? results[CELLS] : NULL,
                                          results[SAVED]};
  return run(&ct_recur_kernel, a, x, inputs) ? x[HIDDEN] : NULL;
}

static void kernel_backward(ag_pass *pass) {
  if (ag_is_recording()) {
    ag_differentiate_composed(pass, composed);
    return;
  }
  const recurrence *a = pass->arguments;
  ct_tensor *const *inputs = pass->node->kept, *saved = ag_result(pass->node, SAVED);
  const ct_tensor *first = inputs[FIRST_HIDDEN];
  const int64_t width = ct_columns_of(first), all = ct_gates_of((ct_cell)a->cell) * width;
  ct_tensor *x[CT_MOST_KERNEL_TENSORS] = {NULL};
  if (!saved || !(x[0] = new_matrix(first, ct_rows_of(saved), all)) ||
      !(x[1] = new_matrix(first, ct_rows_of(first), width)) ||
      (a->cell == CT_CELL_LSTM && !(x[2] = new_matrix(first, ct_rows_of(first), width))) ||
      (a->cell == CT_CELL_GRU && !(x[3] = new_matrix(first, ct_rows_of(saved), all))) ||
      !run(&ct_recur_back_kernel, a, x,
           (ct_tensor *[]){saved, inputs[BATCH_SIZES], inputs[WEIGHT], pass->grads[HIDDEN],
                           x[2] ? pass->grads[CELLS] : NULL}))
    return;
  ct_tensor *of_sums = x[3] ? x[3] : x[0];
  if (ag_wants(pass, WEIGHT))
    pass->gradients[WEIGHT] =
        ct_matmul_in(ct_swap_last(of_sums), ct_slice(saved, 1, all, width, 1), NULL, CT_BY_ROWS);
  if (ag_wants(pass, BIAS))
    pass->gradients[BIAS] = ct_sum(of_sums, ct_dim_bit(0), true, CT_AUTO);
  pass->gradients[FROM_INPUT] = x[0];
  pass->gradients[FIRST_HIDDEN] = x[1];
  pass->gradients[FIRST_CELL] = x[2];
}

// The kernel first copies the weight to panels, which one step does not repay. And it gives each
// thread whole sequences, so all of the weight must stay in that thread's cache.
static bool suits_kernel(ct_tensor *const *x) {
  enum { MOST_WEIGHTS = CT_WIDEST_STATE * CT_WIDEST_STATE };
  const ct_dtype dtype = x[FROM_INPUT]->dtype;
  return !x[PROJECTION] && ct_numel(x[BATCH_SIZES]) > 1 && ct_numel(x[FROM_INPUT]) > 0 &&
         ct_numel(x[WEIGHT]) <= MOST_WEIGHTS && (dtype == CT_FLOAT32 || dtype == CT_FLOAT64) &&
         ct_has_kernel(ct_device_of(x[FROM_INPUT]), &ct_recur_kernel);
}

// The second result is the cell states of an LSTM, and has no meaning for the other cells.
static ct_tensor *recur(ct_invocation *call) {
  static const char *const names[] = {"hidden", "cells", "saved", NULL};
  static const ct_operation as_kernel = {"recur",
                                         .argument_bytes = sizeof(recurrence),
                                         .optional_from = FIRST_CELL,
                                         .result_names = names,
                                         .constant_results = 1 << SAVED,
                                         .forward = by_kernel,
                                         .backward = kernel_backward,
                                         .keeps = ag_keep_all};
  const recurrence *a = call->arguments;
  ct_tensor *const *given = call->inputs;
  ct_tensor *x[INPUTS] = {ag_linear(given[FROM_INPUT], given[INPUT_WEIGHT], given[INPUT_BIAS])};
  for (int i = BATCH_SIZES; i < INPUTS; i++)
    x[i] = given[i];
  if (!x[FROM_INPUT] || !check(x, (ct_cell)a->cell))
    return NULL;
  ct_invocation inner = {&as_kernel, a, INPUTS, .inputs = x, .results = call->results};
  ct_tensor *hidden = suits_kernel(x) ? ct_dispatch(&inner) : composed(&inner);
  if (hidden)
    call->results[CELLS] =
        a->cell == CT_CELL_LSTM ? inner.results[CELLS] : ag_narrow(hidden, 0, 0, 0);
  return hidden;
}

CT_OPERATION(recur,
             .parameters = CT_PARAMETERS(
                 CT_INPUT(TARGET, input), CT_INPUT(TENSOR, batch_sizes), CT_INPUT(TARGET, weight),
                 CT_INPUT(TARGET, first_hidden), CT_INPUT(TENSOR, first_cell),
                 CT_INPUT(TENSOR, bias), CT_INPUT(TENSOR, projection),
                 CT_INPUT(TENSOR, input_weight), CT_INPUT(TENSOR, input_bias),
                 CT_ONE_OF(CT_NAMES("tanh", "relu", "gru", "lstm"), recurrence, cell),
                 CT_FIELD(FLAG, recurrence, is_reverse)),
             .argument_bytes = sizeof(recurrence), .optional_from = FIRST_CELL,
             .result_names = CT_NAMES("hidden", "cells"), .forward = recur);
