#include "solvers/callback.h"

#include <stdlib.h>
#include <string.h>

#include "compute/transfer.h"
#include "ops/ops.h"

// A gradient rule may decide by values, as that of a product does where a factor is 0. So a derived
// callback may need some more plans than there are branches.
enum { CALLS_BETWEEN_LOOKS = 4096, MOST_FURTHER_PLANS = 64, LARGEST_BATCHED = 256 };

// Ownership

static void free_callback(void *object);

static void drop_derived(ct_callback *f) {
  if (f->batch_plan)
    ct_plan_free(f->batch_plan);
  f->batch_plan = NULL;
  for (int k = 0; k < CT_DERIVATIONS; k++) {
    if (f->derived[k])
      free_callback(f->derived[k]);
    f->derived[k] = NULL;
  }
}

static void free_callback(void *object) {
  ct_callback *f = object;
  drop_derived(f);
  for (int64_t b = 0; b < f->plans.count; b++)
    ct_plan_free(f->plans.at[b]);
  for (int64_t b = 0; b < f->branches.count; b++) {
    ct_hoisted_free(&f->branches.at[b].body);
    free(f->branches.at[b].sample);
  }
  free(f->plans.at);
  free(f->branches.at);
  free(f);
}

ct_tensor *ct_new_callback(int64_t arguments, int64_t held, int64_t outputs) {
  const ct_shape shape = {1, {sizeof(void *)}};
  ct_tensor *handle = ct_unallocated(&ct_cpu, CT_UINT8, &shape, ct_row_major());
  ct_callback *f = handle ? ct_object_alloc(sizeof *f) : NULL;
  if (!f)
    return NULL;
  *f = (ct_callback){f, f, .arguments = arguments, held, arguments, outputs};
  ct_buffer_of(handle)->data = f;
  ct_buffer_of(handle)->lender = (ct_lender){free_callback, f};
  return handle;
}

ct_callback *ct_callback_of(const ct_tensor *handle) {
  const ct_buffer *buffer = ct_buffer_of(handle);
  ct_callback *f =
      buffer->device == &ct_cpu && buffer->bytes == sizeof(void *) ? buffer->data : NULL;
  return f && f->self == f ? f : CT_FAIL_NULL(CT_ERROR_ARGUMENT, "This is no solver's function.");
}

// A branch of a callback, as operations

static ct_tensor *as_vector(ct_tensor *x) {
  return x ? ag_reshape(x, &(ct_shape){1, {ct_numel(x)}}) : NULL;
}

// The gradient by `x` of the sum of `y` times `weights`, with its own history.
static ct_tensor *differentiate(ct_tensor *y, ct_tensor *weights, ct_tensor *x) {
  const bool is_all_used = false;
  ct_tensor *gradient = NULL;
  const ag_request request = {1, &y, &weights, 1, &x, &gradient, true, true, &is_all_used};
  if (!y || !weights || !x ||
      (ag_requires_grad(y) && !(ct_graph_recorder ? ag_gradients : ag_backward)(&request)))
    return NULL;
  return gradient ? gradient : ag_zeros(&x->shape, CT_FLOAT64);
}

static ct_tensor *as_variable(ct_tensor *x) {
  x = ag_clone(x);
  return x && ag_require_grad(x, true) ? x : NULL;
}

static ct_tensor *join(ct_tensor *a, ct_tensor *b) {
  return a && b ? ag_cat((ct_tensor *[]){a, b}, 2, 0) : NULL;
}

static ct_tensor *compute_outputs(const ct_callback *f, const ct_branch *branch, ct_tensor *held,
                                  ct_tensor *free_inputs) {
  if (!free_inputs)
    return NULL;
  if (!f->parent) {
    ct_tensor *arguments = join(held, ag_narrow(free_inputs, 0, 0, f->arguments - f->held));
    return as_vector(
        ct_run_hoisted(&branch->body, arguments, free_inputs, branch->first - f->held));
  }
  const int64_t count = f->parent->inputs - f->held;
  ct_tensor *x = ag_clone(ag_narrow(free_inputs, 0, 0, count));
  ct_tensor *rest = ag_narrow(free_inputs, 0, count, f->inputs - f->parent->inputs);
  ct_tensor *y = compute_outputs(f->parent, branch, held, x);
  if (!y || f->derivation == CT_GRADIENT)
    return differentiate(y, rest, x);
  // For a tangent, the gradient of `y` is taken with weights of 1. That is linear in the weights,
  // and its derivative by them along the direction `rest` is the slope that is wanted.
  ct_tensor *weights = as_variable(ag_expand(ct_scalar(1), &y->shape));
  return join(y, differentiate(differentiate(y, weights, x), rest, weights));
}

typedef struct {
  const ct_callback *f;
  const ct_branch *branch;
  int64_t batch_size; // or 0
} planned_branch;

static ct_tensor *run_branch(const void *data, ct_tensor *input) {
  const planned_branch *own = data;
  const int64_t held = own->f->held;
  const int64_t trace = ag_trace;
  const bool was_recording = ag_set_recording(true), followed_corners = ag_follows_corners;
  ag_trace = 0;
  ag_follows_corners = false;
  ct_tensor *free_inputs = ag_narrow(input, 0, held, own->f->inputs - held);
  ct_tensor *y = compute_outputs(own->f, own->branch, ag_narrow(input, 0, 0, held),
                                 own->f->parent ? as_variable(free_inputs) : free_inputs);
  ag_follows_corners = followed_corners;
  ag_trace = trace;
  ag_set_recording(was_recording);
  return y;
}

// One case of the batch is recorded as a graph, which then runs on all cases.
static ct_tensor *run_batch(const void *data, ct_tensor *input) {
  const planned_branch *own = data;
  const int64_t size = own->batch_size, count = own->f->inputs - 1;
  ct_tensor *rest = ag_expand(ag_narrow(input, 0, size, count), &(ct_shape){2, {size, count}});
  ct_tensor *arguments = ag_unsqueeze(ag_narrow(input, 0, 0, size), 1);
  ct_tensor *batch = arguments && rest ? ag_cat((ct_tensor *[]){arguments, rest}, 2, 1) : NULL;
  ct_tensor *first = ag_clone(ag_narrow(input, 0, size - 1, 1 + count)), *outputs = NULL;
  if (!batch || !first)
    return NULL;
  void *outer = ct_set_graphs_aside(NULL);
  if (ct_start_graph(&first, 1, false)) {
    ct_tensor *y = run_branch(own, first);
    ct_graph *graph = ct_end_graph(y ? &y : NULL, 1);
    if (graph && !ct_run_batched(graph, &batch, &outputs, true))
      outputs = NULL;
    if (graph)
      ct_graph_free(graph);
  }
  ct_set_graphs_aside(outer);
  return as_vector(outputs);
}

// Plans

// Making the plan overwrites the marks on the buffers of the graph's constants. A tape that is
// being recorded may have set those marks, so they are put back afterwards.
static ct_replay_plan *make_plan(planned_branch own, const double *sample) {
  const ct_graph *g = own.branch->body.graph;
  int64_t *marks = ct_workspace(g->values.count, sizeof *marks);
  if (!marks)
    return NULL;
  for (int64_t v = 0; v < g->values.count; v++)
    marks[v] = g->values.at[v].tensor ? ct_buffer_of(g->values.at[v].tensor)->mark : 0;
  ct_replay_plan *plan =
      own.batch_size > 0
          ? ct_plan_apart(run_batch, &own, sample, own.f->inputs + own.batch_size - 1)
          : ct_plan_apart(run_branch, &own, sample, own.f->inputs);
  for (int64_t v = 0; v < g->values.count; v++) {
    if (g->values.at[v].tensor)
      ct_buffer_of(g->values.at[v].tensor)->mark = marks[v];
  }
  return plan;
}

static bool plan_at(ct_callback *f, const ct_branch *branch, const double *sample) {
  ct_replay_plan *plan =
      CT_RESERVE(f->plans, 1) ? make_plan((planned_branch){f, branch, 0}, sample) : NULL;
  if (plan)
    f->plans.at[f->plans.count++] = plan;
  return plan != NULL;
}

// Returns an input for `f` that starts with the branch's sample, and is filled up with ones. For a
// batch, `more` copies of the first argument come before it.
static double *fill_sample(const ct_callback *f, const ct_branch *branch, int64_t more) {
  double *sample = ct_doubles(more + f->inputs);
  if (sample) {
    ct_fill_doubles(sample, branch->sample[0], more);
    ct_fill_doubles(sample + more, 1, f->inputs);
    ct_copy_doubles(sample + more, branch->sample, branch->sample_length);
  }
  return sample;
}

static bool plan_branch(ct_callback *f, const ct_branch *branch) {
  const double *sample = fill_sample(f, branch, 0);
  return sample && plan_at(f, branch, sample);
}

static bool take_sample(ct_branch *branch, ct_tensor *arguments, ct_tensor *parameters) {
  ct_running++;
  ct_unrecorded++;
  arguments = ct_on_host(arguments, CT_FLOAT64, ct_row_major());
  parameters = ct_on_host(parameters, CT_FLOAT64, ct_row_major());
  ct_unrecorded--;
  ct_running--;
  if (!arguments || !parameters)
    return false;
  branch->sample_length = branch->first + ct_numel(parameters);
  if (!(branch->sample = ct_object_alloc((size_t)branch->sample_length * sizeof(double))))
    return false;
  ct_fill_doubles(branch->sample, 0, branch->first);
  ct_copy_doubles(branch->sample, ct_data(arguments), ct_numel(arguments));
  ct_copy_doubles(branch->sample + branch->first, ct_data(parameters), ct_numel(parameters));
  return true;
}

// A new branch adds its parameters at the end of the input, so the plans of earlier branches still
// find theirs in the same places.
ct_tensor *ct_add_branch(ct_callback *f, ct_graph *graph, ct_tensor *arguments) {
  ct_branch branch = {.first = f->inputs};
  ct_tensor *parameters = ct_hoist(graph, &branch.body);
  drop_derived(f);
  if (parameters && take_sample(&branch, arguments, parameters) && CT_RESERVE(f->branches, 1)) {
    f->inputs = branch.sample_length;
    if (plan_branch(f, &branch)) {
      f->branches.at[f->branches.count++] = branch;
      return parameters;
    }
  }
  f->inputs = branch.first;
  ct_hoisted_free(&branch.body);
  free(branch.sample);
  return NULL;
}

ct_callback *ct_derive(ct_callback *f, ct_derivation derivation) {
  if (!f || f->derived[derivation])
    return f ? f->derived[derivation] : NULL;
  if (ct_engine_is_shared)
    return CT_FAIL_NULL(CT_ERROR_UNSUPPORTED, "A solver's derivative has not been recorded.");
  const int64_t count = f->inputs - f->held;
  const bool is_gradient = derivation == CT_GRADIENT;
  ct_callback *derived = ct_object_alloc(sizeof *derived);
  if (!derived)
    return NULL;
  *derived = (ct_callback){.root = f->root,
                           .parent = f,
                           .derivation = derivation,
                           .arguments = f->arguments,
                           .held = f->held,
                           .inputs = f->inputs + (is_gradient ? f->outputs : count),
                           .outputs = is_gradient ? count : 2 * f->outputs};
  for (int64_t b = 0; b < f->root->branches.count; b++) {
    if (!plan_branch(derived, &f->root->branches.at[b])) {
      free_callback(derived);
      return NULL;
    }
  }
  return f->derived[derivation] = derived;
}

// Calls

static int64_t most_plans(const ct_callback *f) {
  return f->root->branches.count + (f->parent ? MOST_FURTHER_PLANS : 0);
}

bool ct_start_calls(ct_caller *caller, ct_callback *f, ct_miss *miss) {
  if (!f)
    return false;
  *caller = (ct_caller){f, ct_doubles(f->inputs),
                        ct_workspace(most_plans(f) + 1, sizeof(ct_plan_runner)), .miss = miss};
  if (caller->runners)
    memset(caller->runners, 0, (size_t)most_plans(f) * sizeof *caller->runners);
  return caller->input && caller->runners;
}

static bool suits_batches(const ct_callback *f) {
  const ct_graph *g = f->root->branches.at[0].body.graph;
  bool suits = f->root->branches.count == 1 && f->inputs <= LARGEST_BATCHED;
  for (int64_t v = 0; v < g->values.count; v++)
    suits &= ct_shape_numel(&g->values.at[v].shape) <= LARGEST_BATCHED;
  return suits;
}

bool ct_start_batches(ct_plan_runner *runner, ct_callback *f, int64_t size) {
  if (!f->has_tried_batches && !ct_engine_is_shared && suits_batches(f)) {
    const double *sample = fill_sample(f, f->root->branches.at, size - 1);
    if (!sample)
      return false;
    f->has_tried_batches = true;
    f->batch_plan = make_plan((planned_branch){f, f->root->branches.at, size}, sample);
  }
  runner->plan = NULL;
  return !f->batch_plan || ct_start_runner(runner, f->batch_plan);
}

static bool add_further_plan(const ct_caller *caller) {
  ct_callback *f = caller->f;
  const int64_t count =
      ct_engine_is_shared || f->plans.count == most_plans(f) ? 0 : f->root->branches.count;
  for (int64_t b = 0; b < count; b++) {
    if (plan_at(f, &f->root->branches.at[b], caller->input))
      return true;
  }
  return false;
}

// Branches were found in the order of the solver's progress, so the neighbours of the last one are
// tried first.
bool ct_call(ct_caller *caller, double *output) {
  const ct_callback *f = caller->f;
  const int64_t count = f->plans.count;
  if (++caller->calls % CALLS_BETWEEN_LOOKS == 0 && !ct_keep_going())
    return false;
  for (int64_t k = 0; k < count; k++) {
    const int64_t b =
        k == 0 ? caller->last : (caller->last + count + (k % 2 ? (k + 1) / 2 : -k / 2)) % count;
    ct_plan_runner *runner = &caller->runners[b];
    if (!runner->plan && !ct_start_runner(runner, f->plans.at[b]))
      return false;
    if (ct_run_vector(runner, caller->input, output)) {
      caller->last = b;
      return true;
    }
  }
  if (add_further_plan(caller)) {
    caller->last = count;
    return ct_call(caller, output);
  }
  if (!ct_keep_going())
    return false;
  caller->miss->has_happened = true;
  ct_copy_doubles(caller->miss->arguments, caller->input, f->arguments);
  return CT_FAIL(CT_ERROR_GRADIENT,
                 "The derivative of a solver's function takes a branch that its value has not.\n"
                 "Use `ifelse()` in place of `if` there.");
}

bool ct_excuse_miss(const ct_caller *caller) {
  const bool was_miss = caller->miss->has_happened;
  caller->miss->has_happened = false;
  return was_miss;
}
