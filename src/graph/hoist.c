#include "graph/hoist.h"

#include <stdlib.h>
#include <string.h>

#include "compute/revision.h"
#include "core/expr.h"
#include "ops/ops.h"

// What a value depends on: nothing that varies, tensors from outside, or the graph's input. These
// are levels, and the result of a node has the highest level among its inputs.
typedef enum { NOTHING, OUTSIDE, INPUT } dependence;

static void *copy_list(const void *items, int64_t count, size_t size) {
  void *copy = ct_workspace(count + 1, size);
  return copy && count > 0 ? memcpy(copy, items, (size_t)count * size) : copy;
}

static dependence first_dependence(const ct_graph_value *value) {
  // A value that is written to is never hoisted, because each run must start from a new copy of it.
  if (value->kind == CT_VALUE_INPUT || value->is_written)
    return INPUT;
  if (value->kind != CT_VALUE_CAPTURED || value->tensor->is_scalar)
    return NOTHING;
  const bool varies_on_tape = ct_recorder_now() && !ct_active_recorder->is_fixed(value->tensor);
  return value->varies || varies_on_tape || ag_requires_grad(value->tensor) ? OUTSIDE : NOTHING;
}

static int highest_level(const ct_graph *g, const uint8_t *levels, int64_t first, int count) {
  int level = NOTHING;
  for (const int32_t *link = g->links.at + first; link < g->links.at + first + count; link++)
    level = *link >= 0 && levels[*link] > level ? levels[*link] : level;
  return level;
}

static bool note_parameter(ct_hoisted *hoisted, uint8_t *levels, int32_t value) {
  if (value < 0 || levels[value] != OUTSIDE)
    return true;
  for (int64_t k = 0; k < hoisted->parameters.count; k++) {
    if (hoisted->parameters.at[k] == value)
      return true;
  }
  if (!CT_RESERVE(hoisted->parameters, 1))
    return false;
  hoisted->parameters.at[hoisted->parameters.count++] = value;
  return true;
}

// Divides the nodes between the graph and `before`, which starts as a copy of it. The graph loses
// the nodes that depend only on tensors from outside, and `before` loses those that depend on the
// input.
static bool divide_nodes(ct_hoisted *hoisted, ct_graph *before, uint8_t *levels) {
  ct_graph *g = hoisted->graph;
  for (int64_t place = 0; place < g->nodes.count; place++) {
    ct_graph_node *node = &g->nodes.at[place];
    if (!node->operation)
      continue;
    const int level = (int)ct_max(highest_level(g, levels, node->inputs, node->count),
                                  highest_level(g, levels, node->results, node->result_count));
    for (int k = 0; k < node->result_count; k++) {
      if (g->links.at[node->results + k] >= 0)
        levels[g->links.at[node->results + k]] = (uint8_t)level;
    }
    if (level == OUTSIDE)
      node->operation = NULL;
    if (level == INPUT)
      before->nodes.at[place].operation = NULL;
    for (int i = 0; level == INPUT && i < node->count; i++) {
      if (!note_parameter(hoisted, levels, g->links.at[node->inputs + i]))
        return false;
    }
  }
  return note_parameter(hoisted, levels, g->outputs.at[0]);
}

// The graph lets go of the tensors from outside, whose histories may be large, and keeps its own
// copies of the constants.
static bool drop_captured(ct_graph *g, const uint8_t *levels) {
  for (int64_t v = 0; v < g->values.count; v++) {
    ct_tensor *x = g->values.at[v].tensor, *copy = NULL;
    if (!x || x->is_scalar)
      continue;
    if (levels[v] != OUTSIDE) {
      if ((ct_is_outdated(x) && !ag_restore(x)) || !(copy = ct_eval(ct_snapshot(x))))
        return false;
      g->values.at[v].kind = CT_VALUE_CONSTANT;
    }
    g->values.at[v].tensor = copy ? ct_retain(copy) : NULL;
    ct_release(x);
  }
  return true;
}

ct_tensor *ct_hoist(ct_graph *g, ct_hoisted *hoisted) {
  *hoisted = (ct_hoisted){.graph = g};
  ct_graph before = *g;
  before.nodes.at = copy_list(g->nodes.at, g->nodes.count, sizeof *g->nodes.at);
  before.values.at = copy_list(g->values.at, g->values.count, sizeof *g->values.at);
  uint8_t *levels = ct_workspace(g->values.count, 1);
  for (int64_t v = 0; levels && v < g->values.count; v++)
    levels[v] = (uint8_t)first_dependence(&g->values.at[v]);
  if (!before.nodes.at || !before.values.at || !levels || !divide_nodes(hoisted, &before, levels))
    return NULL;
  const int count = (int)hoisted->parameters.count;
  before.outputs.at = hoisted->parameters.at;
  before.outputs.count = count;
  for (int k = 0; k < count; k++)
    before.values.at[before.outputs.at[k]].last_use = INT32_MAX;
  ct_tensor **parts = ct_workspace(count + 1, sizeof(ct_tensor *));
  if (!parts || !ct_run_graph(&before, (ct_tensor *[]){NULL}, parts))
    return NULL;
  for (int k = 0; k < count; k++) {
    if (ct_is_complex(parts[k]->dtype))
      return CT_FAIL_NULL(CT_ERROR_UNSUPPORTED, "Its function has complex parameters.");
    parts[k] = ag_reshape(ag_cast(parts[k], CT_FLOAT64), &(ct_shape){1, {ct_numel(parts[k])}});
    if (!parts[k])
      return NULL;
  }
  ct_running++;
  const bool is_dropped = drop_captured(g, levels);
  ct_running--;
  if (!is_dropped)
    return NULL;
  return count > 0 ? ag_cat(parts, count, 0)
                   : ct_empty(&ct_cpu, CT_FLOAT64, &(ct_shape){1, {0}}, ct_row_major());
}

void ct_hoisted_free(ct_hoisted *hoisted) {
  ct_graph_free(hoisted->graph);
  free(hoisted->parameters.at);
}

ct_tensor *ct_run_hoisted(const ct_hoisted *hoisted, ct_tensor *input, ct_tensor *vector,
                          int64_t first) {
  ct_graph g = *hoisted->graph;
  if (!input || !vector ||
      !(g.values.at = copy_list(g.values.at, g.values.count, sizeof *g.values.at)))
    return NULL;
  for (int64_t k = 0; k < hoisted->parameters.count; k++) {
    ct_graph_value *value = &g.values.at[hoisted->parameters.at[k]];
    const int64_t count = ct_shape_numel(&value->shape);
    ct_tensor *x = ag_reshape(ag_narrow(vector, 0, first, count), &value->shape);
    // Integer and logical parameters are rounded, so that they keep their values when a caller
    // changes all parameters by a tiny amount, as solvers/jumps.c does.
    x = ag_cast(ct_is_float(value->dtype) ? x : ag_unary(CT_OP_round, x), value->dtype);
    if (!(value->tensor = x))
      return NULL;
    first += count;
  }
  ct_tensor *output;
  return ct_run_graph(&g, &input, &output) ? output : NULL;
}
