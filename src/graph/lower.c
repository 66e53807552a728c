#include "graph/lower.h"

#include <stdlib.h>
#include <string.h>

#include "autograd/walk.h"
#include "core/expr.h"
#include "ops/ops.h"
#include "plan/plan.h"

// The plan of a gradient computes the graph's values a second time. If those have more than
// LARGEST_MEAN_SIZE elements on average, that costs more than the plans save.
enum { LARGEST_MEAN_SIZE = 16384, MOST_OUTPUTS = 8, MOST_NAMES = 256 };

// A plan that is made at most once. It stays NULL if the attempt to make it has failed.
typedef struct {
  ct_replay_plan *plan;
  bool is_tried;
} attempt;

typedef struct {
  const char *name;     // of the operation that makes it, or NULL if it does not require grad
  bool *reaches;        // whether it depends on each input that requires grad
  attempt gradients[2]; // indexed by the `is_all_used` of the backward pass
} output;

struct ct_lowered {
  int64_t refs, runs;
  ct_graph *graph;
  attempt values;
  output outputs[MOST_OUTPUTS];
};

// The arguments of the node of an output.
typedef struct {
  ct_lowered *lowered;
  int output;
} origin;

// Whether plans can stand in for the graph. They cannot if an output is a view, has a view, is an
// input or is another output. Such an output must stay bound to that other tensor, and the result
// of a plan would not.
static bool suits_plans(const ct_graph *g) {
  int64_t elements = 0;
  for (int64_t v = 0; v < g->values.count; v++)
    elements += ct_min(ct_shape_numel(&g->values.at[v].shape), INT32_MAX);
  for (int64_t k = 0; k < g->outputs.count; k++) {
    for (int64_t v = 0; v < g->values.count; v++) {
      if ((g->values.at[v].base == g->outputs.at[k]) != (v == g->outputs.at[k]))
        return false;
    }
    for (int64_t other = 0; other < k; other++) {
      if (g->outputs.at[other] == g->outputs.at[k])
        return false;
    }
    if (g->values.at[g->outputs.at[k]].kind != CT_VALUE_RESULT)
      return false;
  }
  return g->outputs.count <= MOST_OUTPUTS && elements <= LARGEST_MEAN_SIZE * g->values.count;
}

ct_lowered *ct_lower(ct_graph *graph) {
  bool changes_input = false;
  for (int i = 0; i < graph->input_count; i++)
    changes_input |= graph->values.at[i].is_written;
  ct_lowered *lowered = changes_input ? NULL : ct_object_alloc(sizeof *lowered);
  if (lowered)
    *lowered = (ct_lowered){.refs = 1, .graph = graph, .values.is_tried = !suits_plans(graph)};
  else
    ct_graph_free(graph);
  return lowered;
}

// Attempt -1 is that for the values. Those for the gradients follow, two for each output.
static attempt *attempt_at(const ct_lowered *lowered, int k) {
  return (attempt *)(k < 0 ? &lowered->values : &lowered->outputs[k / 2].gradients[k % 2]);
}

void ct_release_lowered(ct_lowered *lowered) {
  if (--lowered->refs > 0)
    return;
  for (int k = -1; k < 2 * MOST_OUTPUTS; k++) {
    if (attempt_at(lowered, k)->plan)
      ct_plan_free(attempt_at(lowered, k)->plan);
  }
  for (int k = 0; k < MOST_OUTPUTS; k++)
    free(lowered->outputs[k].reaches);
  ct_graph_free(lowered->graph);
  free(lowered);
}

int ct_lowered_outputs(const ct_lowered *lowered) {
  return (int)lowered->graph->outputs.count;
}

void ct_lowered_figures(const ct_lowered *lowered, int64_t figures[3]) {
  figures[0] = lowered->runs;
  figures[1] = figures[2] = 0;
  for (int k = -1; k < 2 * MOST_OUTPUTS; k++) {
    const ct_replay_plan *plan = attempt_at(lowered, k)->plan;
    figures[1] += plan ? plan->steps : 0;
    figures[2] += plan ? plan->bytes : 0;
  }
  if (!lowered->values.plan)
    figures[1] = lowered->graph->nodes.count;
}

// Plans

// Work on tensors without history, which gives `count` results.
typedef struct job {
  bool (*run)(const struct job *job, ct_tensor *const *given, ct_tensor **results);
  ct_lowered *lowered;
  ct_tensor *const *inputs; // of the graph
  const ag_pass *pass;
  int count;
} job;

static ct_replay_plan *make_plan(const job *work, ct_tensor *const *given, const ct_inputs *inputs,
                                 ct_tensor **results) {
  if (!ct_start_recording(inputs))
    return NULL;
  const ct_scope scope = ct_scope_open();
  bool succeeded = work->run(work, given, results);
  ct_running++;
  for (int k = 0; succeeded && k < work->count; k++)
    succeeded = (results[k] = ct_eval(ct_snapshot(results[k]))) != NULL;
  ct_running--;
  ct_replay_plan *plan = succeeded ? ct_make_plan(results, work->count) : NULL;
  ct_end_recording();
  ct_scope_close(scope);
  return plan;
}

// Does the work by its plan, which is made at the first call. Returns false, perhaps with no error,
// if there is no plan that holds for the `count` tensors in `given`.
static bool run_by_plan(attempt *own, const job *work, ct_tensor *const *given, int count,
                        ct_tensor **results) {
  ct_inputs inputs;
  if (ct_is_taping || ct_graph_recorder || (own->is_tried && !own->plan) ||
      !ct_gather_inputs(given, count, &inputs))
    return false;
  if (!own->is_tried) {
    own->is_tried = true;
    own->plan = make_plan(work, given, &inputs, results);
  }
  return own->plan && ct_plan_fits(own->plan, &inputs) &&
         ct_replay(own->plan, &inputs, NULL, results);
}

static ct_tensor **new_list(int count) {
  return ct_workspace(count + 1, sizeof(ct_tensor *));
}

// The gradient

// Runs the graph on `variables`, which stand for its inputs. `found` gets the gradients of the
// node's output by those variables that it depends on, in order.
static bool differentiate(const ag_pass *pass, ct_tensor *const *variables, ct_tensor *seed,
                          bool create_graph, ct_tensor **found) {
  const origin *own = pass->arguments;
  const ct_graph *g = own->lowered->graph;
  ct_tensor *outputs[MOST_OUTPUTS], **reached = new_list(g->input_count);
  int count = 0;
  for (int i = 0; reached && i < g->input_count; i++) {
    if (pass->node->edges[i])
      reached[count++] = variables[i];
  }
  return reached && ct_run_graph(g, variables, outputs) &&
         ag_backward(&(ag_request){1, &outputs[own->output], &seed, count, reached, found,
                                   create_graph, create_graph, &pass->is_all_used});
}

// `given` has the inputs of the graph, and then the seed.
static bool find_gradients(const job *work, ct_tensor *const *given, ct_tensor **results) {
  const ct_node *node = work->pass->node;
  ct_tensor **leaves = new_list(node->count);
  for (int i = 0; leaves && i < node->count; i++) {
    if (!(leaves[i] = ct_snapshot(given[i])) ||
        !ag_set_requires_grad(leaves[i], node->edges[i] != NULL))
      return false;
  }
  return leaves && differentiate(work->pass, leaves, given[node->count], false, results);
}

static void lowered_backward(ag_pass *pass) {
  const origin *own = pass->arguments;
  ct_node *node = pass->node;
  job work = {find_gradients, own->lowered, NULL, pass, 0};
  ct_tensor **given = new_list(node->count + 1), **found = new_list(node->count);
  for (int i = 0; given && i < node->count; i++) {
    work.count += node->edges[i] != NULL;
    // One tensor may be several inputs, so each gets a node of its own.
    given[i] = !ag_is_recording() ? node->kept[i]
                                  : ag_reshape(ag_cast(ag_input(node, i), node->kept[i]->dtype),
                                               &node->kept[i]->shape);
    if (!given[i])
      return;
  }
  if (!given || !found)
    return;
  attempt *plan = &own->lowered->outputs[own->output].gradients[pass->is_all_used];
  const bool succeeded = ag_is_recording()
                             ? differentiate(pass, given, pass->grad, true, found)
                             : (given[node->count] = ag_row_major(pass->grad)) &&
                                   (run_by_plan(plan, &work, given, node->count + 1, found) ||
                                    (ct_keep_going() && find_gradients(&work, given, found)));
  for (int i = 0, k = 0; succeeded && i < node->count; i++)
    pass->gradients[i] = node->edges[i] ? found[k++] : NULL;
}

static void release_origin(void *arguments) {
  ct_release_lowered(((origin *)arguments)->lowered);
}

// Returns a descriptor for the node of an output, with the name that this node would have without a
// plan. The descriptors are static, because each must last as long as its nodes.
static const ct_operation *operation_named(const char *name) {
  static ct_operation named[MOST_NAMES];
  ct_operation *own = named;
  while (own->name && own->name != name && own < named + MOST_NAMES - 1)
    own++;
  *own = (ct_operation){name,
                        .argument_bytes = sizeof(origin),
                        .flags = CT_TAKES_COMPLEX,
                        .backward = lowered_backward,
                        .keeps = ag_keep_inputs,
                        .release = release_origin};
  return own;
}

// The values

typedef struct {
  ct_tensor *const *leaves;
  int count;
  bool *reaches, keeps_values;
} history_search;

static bool note_node(const ct_node *node, void *data) {
  history_search *search = data;
  search->keeps_values |= node->kept_count > 0;
  for (int i = 0; !node->operation && i < search->count; i++)
    search->reaches[i] |= node->owner == search->leaves[i];
  return true;
}

// Notes which operation makes the output `y`, and which of the `leaves` it depends on. Returns
// false if the node of a plan cannot replace its history. For example, a history that keeps no
// values allows a second backward pass, and the node of a plan does not.
static bool describe_output(output *own, ct_tensor *y, ct_tensor *const *leaves, int count) {
  if (!ag_requires_grad(y))
    return true;
  if (ag_is_leaf(y) || !(own->reaches = ct_object_alloc((size_t)count + 1)))
    return false;
  memset(own->reaches, 0, (size_t)count);
  history_search search = {leaves, count, own->reaches, false};
  ag_walk(y->history.node, note_node, &search);
  own->name = y->history.node->operation->name;
  return search.keeps_values && memchr(own->reaches, true, (size_t)count);
}

static bool find_values(const job *work, ct_tensor *const *given, ct_tensor **results) {
  const ct_graph *g = work->lowered->graph;
  ct_tensor **leaves = new_list(g->input_count);
  for (int i = 0; leaves && i < g->input_count; i++) {
    if (!(leaves[i] = ct_snapshot(given[i])) ||
        !ag_set_requires_grad(leaves[i], ag_requires_grad(work->inputs[i])))
      return false;
  }
  bool succeeded = leaves && ct_run_graph(g, leaves, results);
  for (int k = 0; succeeded && k < work->count; k++)
    succeeded = describe_output(&work->lowered->outputs[k], results[k], leaves, g->input_count);
  return succeeded;
}

static bool give_history(ct_lowered *lowered, int k, ct_tensor *const *inputs,
                         ct_tensor *const *snapshots, ct_tensor **y) {
  const output *own = &lowered->outputs[k];
  const int count = lowered->graph->input_count;
  ct_tensor **sources = new_list(count);
  for (int i = 0; sources && i < count; i++)
    sources[i] = own->reaches[i] ? inputs[i] : snapshots[i];
  ct_running++;
  const bool is_recorded =
      sources && ag_record(&(ct_invocation){operation_named(own->name), &(origin){lowered, k},
                                            count, sources, .result_count = 1, .results = y});
  ct_running--;
  lowered->refs += is_recorded;
  return is_recorded;
}

bool ct_run_lowered(ct_lowered *lowered, ct_tensor *const *inputs, ct_tensor **outputs) {
  const ct_graph *g = lowered->graph;
  const job work = {find_values, lowered, inputs, NULL, (int)g->outputs.count};
  ct_tensor **snapshots = new_list(g->input_count);
  for (int i = 0; snapshots && i < g->input_count; i++) {
    if (!(snapshots[i] = ct_snapshot(inputs[i])))
      return false;
  }
  const bool is_planned = snapshots && ag_is_recording() &&
                          run_by_plan(&lowered->values, &work, snapshots, g->input_count, outputs);
  bool succeeded = is_planned || (ct_keep_going() && ct_run_graph(g, inputs, outputs));
  for (int k = 0; succeeded && is_planned && k < work.count; k++)
    succeeded =
        !lowered->outputs[k].name || give_history(lowered, k, inputs, snapshots, outputs + k);
  lowered->runs += succeeded;
  return succeeded;
}
