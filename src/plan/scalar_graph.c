// Builds the graph of scalar code. A node that exists already is not made again, and one whose
// arguments are all constants is computed at once, by its kernel.
#include "plan/scalar_graph.h"

#include <stdlib.h>
#include <string.h>

#include "core/bits.h"

typedef uint64_t (*hasher)(const ct_scalar_graph *g, int32_t item);

// Keeps the table at most half full, with room for one more item.
static bool make_room(ct_scalar_graph *g, ct_scalar_table *table, hasher hash_of) {
  if (g->has_failed || 2 * table->count < table->size)
    return !g->has_failed;
  int64_t size = ct_max(4 * table->size, 256);
  int32_t *places = ct_object_alloc((size_t)size * sizeof *places);
  if ((g->has_failed = !places))
    return false;
  memset(places, 0xFF, (size_t)size * sizeof *places);
  for (int64_t i = 0; i < table->size; i++) {
    if (table->at[i] < 0)
      continue;
    uint64_t place = hash_of(g, table->at[i]);
    while (places[place &= (uint64_t)size - 1] >= 0)
      place++;
    places[place] = table->at[i];
  }
  free(table->at);
  table->at = places;
  table->size = size;
  return true;
}

void ct_clear_scalar_graph(ct_scalar_graph *g) {
  free(g->node_table.at);
  free(g->element_table.at);
  g->node_table = g->element_table = (ct_scalar_table){0};
  g->nodes.count = g->arguments.count = g->elements.count = g->checks.count = 0;
}

void ct_free_scalar_graph(ct_scalar_graph *g) {
  ct_clear_scalar_graph(g);
  free(g->nodes.at);
  free(g->arguments.at);
  free(g->elements.at);
  free(g->checks.at);
  free(g->machine_code.at);
}

// Nodes

static uint64_t hash_node(const ct_scalar_graph *g, int32_t number) {
  const ct_scalar_node *node = &g->nodes.at[number];
  uint64_t hash = ct_mix(ct_mix(node->dtype, (uint64_t)node->action), (uint64_t)node->value.i64);
  for (int a = 0, arity = ct_arity_of(g, number); a < arity; a++)
    hash = ct_mix(hash, (uint64_t)ct_arguments_of(g, number)[a]);
  return ct_mix(hash, 0);
}

static bool are_same(const ct_scalar_graph *g, int32_t first, int32_t second) {
  const ct_scalar_node *a = &g->nodes.at[first], *b = &g->nodes.at[second];
  return a->action == b->action && a->dtype == b->dtype && a->value.i64 == b->value.i64 &&
         (a->action < 0 || memcmp(ct_arguments_of(g, first), ct_arguments_of(g, second),
                                  (size_t)ct_arity_of(g, first) * sizeof(int32_t)) == 0);
}

// Adds the node, unless the graph has it.
static int32_t intern(ct_scalar_graph *g, ct_scalar_node node, const int32_t *arguments,
                      int arity) {
  ct_scalar_table *table = &g->node_table;
  int32_t number = (int32_t)g->nodes.count;
  node.arguments = (int32_t)g->arguments.count;
  for (int a = 0; a < arity; a++)
    CT_APPEND(g, g->arguments, arguments[a]);
  CT_APPEND(g, g->nodes, node);
  if (!make_room(g, table, hash_node))
    return 0;
  uint64_t place = hash_node(g, number);
  for (; table->at[place &= (uint64_t)table->size - 1] >= 0; place++) {
    if (are_same(g, table->at[place], number)) {
      g->nodes.count--;
      g->arguments.count -= arity;
      return table->at[place];
    }
  }
  table->count++;
  return table->at[place] = number;
}

int32_t ct_constant_node(ct_scalar_graph *g, ct_dtype dtype, const void *value) {
  ct_scalar_node node = {CT_NODE_CONSTANT, .dtype = (uint8_t)dtype, .value.i64 = 0};
  memcpy(&node.value, value, (size_t)ct_dtype_size(dtype));
  node.is_never_negative_zero =
      dtype == CT_FLOAT32 ? ct_bits_f32(node.value.f32) != 1u << 31 : node.value.i64 != INT64_MIN;
  return intern(g, node, NULL, 0);
}

int32_t ct_number_node(ct_scalar_graph *g, ct_dtype dtype, double number) {
  float narrow = (float)number;
  return ct_constant_node(g, dtype, dtype == CT_FLOAT32 ? (void *)&narrow : &number);
}

static int32_t find_action(ct_scalar_graph *g, ct_scalar_action action) {
  ct_scalars *code = g->code;
  for (int32_t i = 0; i < code->actions.count; i++) {
    if (memcmp(&code->actions.at[i], &action, sizeof action) == 0)
      return i;
  }
  CT_APPEND(g, code->actions, action);
  return (int32_t)code->actions.count - 1;
}

static bool is_constant(const ct_scalar_graph *g, int32_t node) {
  return g->nodes.at[node].action == CT_NODE_CONSTANT;
}

// The constant that `loop` gives, or -1 unless all arguments are constants.
static int32_t fold_constants(ct_scalar_graph *g, ct_loop loop, ct_dtype dtype,
                              const int32_t *arguments, int arity) {
  const void *values[CT_MAX_ARITY] = {NULL};
  for (int a = 0; a < arity; a++) {
    if (!is_constant(g, arguments[a]))
      return -1;
    values[a] = &g->nodes.at[arguments[a]].value;
  }
  ct_value result;
  loop(&result, values, 1);
  return ct_constant_node(g, dtype, &result);
}

static bool is_inline(ct_op op, ct_dtype dtype) {
#define ROW(name) op == CT_OP_##name ||
  return ct_is_float(dtype) && (CT_INLINE_ROWS(ROW) false);
#undef ROW
}

int32_t ct_row_action(ct_scalar_graph *g, ct_op op, ct_dtype dtype) {
  int32_t *known = &g->row_actions[op][dtype];
  if (*known == 0) {
    int kind = is_inline(op, dtype) ? CT_ACTION_INLINE : CT_ACTION_LOOP;
    ct_dtype to = ct_op_is_predicate(op) ? CT_BOOL : dtype;
    *known = 1 + find_action(g, (ct_scalar_action){kind, op, dtype, to, ct_ops[op].arity, 1, 0});
  }
  return *known - 1;
}

static bool is_zero(const ct_scalar_graph *g, int32_t number) {
  const ct_scalar_node *node = &g->nodes.at[number];
  return is_constant(g, number) &&
         (node->dtype == CT_FLOAT32 ? node->value.f32 : node->value.f64) == 0;
}

// Rewrites a float operation as inline operations, or as one of its arguments. Returns -1 if it has
// no such form.
static int32_t rewrite(ct_scalar_graph *g, ct_op op, const int32_t *x, ct_dtype dtype) {
  switch (op) {
  case CT_OP_add_scaled:
    return ct_binary_node(g, CT_OP_add, x[0], ct_binary_node(g, CT_OP_mul, x[1], x[2]));
  case CT_OP_sub_scaled:
    return ct_binary_node(g, CT_OP_sub, x[0], ct_binary_node(g, CT_OP_mul, x[1], x[2]));
  case CT_OP_square: return ct_binary_node(g, CT_OP_mul, x[0], x[0]);
  case CT_OP_reciprocal: return ct_binary_node(g, CT_OP_div, ct_number_node(g, dtype, 1), x[0]);
  case CT_OP_revalued: return x[1];
  case CT_OP_chain_mul:
    return is_zero(g, x[0]) || is_zero(g, x[1]) ? ct_number_node(g, dtype, 0) : -1;
  case CT_OP_chain_div: return is_zero(g, x[0]) ? ct_number_node(g, dtype, 0) : -1;
  case CT_OP_where:
    return is_constant(g, x[0]) ? x[*(const uint8_t *)&g->nodes.at[x[0]].value ? 1 : 2] : -1;
  default: return -1;
  }
}

int32_t ct_apply_node(ct_scalar_graph *g, ct_op op, const int32_t *arguments) {
  if (g->has_failed)
    return 0;
  const int arity = ct_ops[op].arity;
  const ct_dtype from = g->nodes.at[arguments[arity - 1]].dtype;
  const ct_dtype to = ct_op_is_predicate(op) ? CT_BOOL : from;
  int32_t known = fold_constants(g, ct_cpu.loops->operation(op, from), to, arguments, arity);
  if (known >= 0 || (ct_is_float(from) && (known = rewrite(g, op, arguments, from)) >= 0))
    return known;
  ct_scalar_node node = {ct_row_action(g, op, from), .dtype = (uint8_t)to, .value.i64 = 0};
  node.is_never_negative_zero =
      op == CT_OP_add && (g->nodes.at[arguments[0]].is_never_negative_zero ||
                          g->nodes.at[arguments[arity - 1]].is_never_negative_zero);
  return intern(g, node, arguments, arity);
}

int32_t ct_binary_node(ct_scalar_graph *g, ct_op op, int32_t a, int32_t b) {
  return ct_apply_node(g, op, (int32_t[CT_MAX_ARITY]){a, b});
}

int32_t ct_cast_node(ct_scalar_graph *g, int32_t node, ct_dtype dtype) {
  if (g->has_failed || g->nodes.at[node].dtype == dtype)
    return node;
  const ct_dtype from = g->nodes.at[node].dtype;
  int32_t cast = fold_constants(g, ct_cpu.loops->cast(from, dtype), dtype, &node, 1);
  if (cast < 0)
    ct_routine_nodes(g, (ct_scalar_action){CT_ACTION_CAST, 0, from, dtype, 1, 1, 0}, &node, &cast);
  return cast;
}

void ct_routine_nodes(ct_scalar_graph *g, ct_scalar_action action, const int32_t *arguments,
                      int32_t *results) {
  ct_scalar_node node = {find_action(g, action), .dtype = (uint8_t)action.to, .value.i64 = 0};
  const int64_t count_before = g->nodes.count;
  const int32_t first = intern(g, node, arguments, action.arity);
  for (int k = 1; first == count_before && k < action.results; k++)
    CT_APPEND(g, g->nodes, (ct_scalar_node){CT_NODE_PART, first, .dtype = node.dtype});
  for (int k = 0; k < action.results; k++)
    results[k] = g->has_failed ? 0 : first + k;
}

// Elements of slots

// Four neighbours in a slot share a cache line of the table.
static uint64_t hash_position(int32_t slot, int64_t index) {
  return 4 * ct_mix(ct_mix(0, (uint64_t)slot), (uint64_t)index / 4) + (uint64_t)index % 4;
}

static uint64_t hash_element(const ct_scalar_graph *g, int32_t number) {
  return hash_position(g->elements.at[number].slot, g->elements.at[number].index);
}

// A new element has the node -1. NULL for lack of memory.
static ct_scalar_element *find_element(ct_scalar_graph *g, int32_t slot, int64_t index) {
  ct_scalar_table *table = &g->element_table;
  if (!make_room(g, table, hash_element))
    return NULL;
  uint64_t place = hash_position(slot, index);
  for (; table->at[place &= (uint64_t)table->size - 1] >= 0; place++) {
    ct_scalar_element *element = &g->elements.at[table->at[place]];
    if (element->slot == slot && element->index == index)
      return element;
  }
  CT_APPEND(g, g->elements, (ct_scalar_element){slot, -1, index, false});
  return g->has_failed ? NULL : &g->elements.at[table->at[place] = (int32_t)table->count++];
}

int32_t ct_read_element(ct_scalar_graph *g, int32_t slot, int64_t index, ct_dtype dtype) {
  ct_scalar_element *element = find_element(g, slot, index);
  if (element && element->node < 0) {
    element->node = (int32_t)g->nodes.count;
    CT_APPEND(g, g->nodes,
              (ct_scalar_node){CT_NODE_LOAD, slot, (uint8_t)dtype, false, {.i64 = index}});
  }
  return element && !g->has_failed ? element->node : 0;
}

void ct_write_element(ct_scalar_graph *g, int32_t slot, int64_t index, int32_t node) {
  ct_scalar_element *element = find_element(g, slot, index);
  if (element) {
    element->node = node;
    element->is_written = true;
  }
}
