// Drops the checks that others imply, and the nodes that nothing needs.
//
// Gradient rules check that no operand is NaN. Arithmetic hands a NaN on, so in a recurrence the
// check of the last value stands for those of all the values before it.
//
// Every sum and every matrix product starts from 0, and the chain rule multiplies by 1. Such a step
// changes no value, except that it turns -0 into 0. So one pass from the results backwards finds
// the nodes at which the sign of a zero can reach a result, and at all others the step is dropped.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "plan/scalar_graph.h"

// Checks

// What holds for a node in a run that passes its checks. A float IS_NUMBER if its NaN would fail
// the check of a later node.
enum { IS_FALSE = 1, IS_TRUE = 2, IS_NUMBER = 4 };

// The row of core/op_table.h that a node applies, or CT_OP_COUNT.
static ct_op row_of(const ct_scalar_graph *g, int32_t node) {
  const bool has_row =
      g->nodes.at[node].action >= 0 && ct_action_of(g, node)->kind <= CT_ACTION_LOOP;
  return has_row ? (ct_op)ct_action_of(g, node)->option : CT_OP_COUNT;
}

static bool hands_on_nan(ct_op op) {
  return op == CT_OP_add || op == CT_OP_sub || op == CT_OP_mul || op == CT_OP_div ||
         op == CT_OP_neg;
}

// `facts` starts as zeros. `nan_tests` gets, for each float, the `isnan` of it that must be false.
static void prune_checks(ct_scalar_graph *g, uint8_t *facts, int32_t *nan_tests) {
  memset(nan_tests, 0xFF, (size_t)g->nodes.count * sizeof *nan_tests);
  for (int64_t i = 0; i < g->checks.count; i++)
    facts[g->checks.at[i].node] = g->checks.at[i].expected ? IS_TRUE : IS_FALSE;
  g->checks.count = 0;
  for (int32_t at = (int32_t)g->nodes.count - 1; at >= 0; at--) {
    const ct_op op = row_of(g, at);
    uint8_t of_arguments = 0;
    if (nan_tests[at] >= 0 && !facts[at])
      CT_APPEND(g, g->checks, (ct_scalar_check){nan_tests[at], false});
    if (nan_tests[at] >= 0 || facts[at] == IS_NUMBER)
      of_arguments = hands_on_nan(op) ? IS_NUMBER : 0;
    else if (op == CT_OP_isnan && facts[at] == IS_FALSE)
      nan_tests[*ct_arguments_of(g, at)] = at;
    else if (op == (facts[at] == IS_TRUE ? CT_OP_logical_and : CT_OP_logical_or))
      of_arguments = facts[at];
    else if (facts[at])
      CT_APPEND(g, g->checks, (ct_scalar_check){at, facts[at] == IS_TRUE});
    for (int a = 0; of_arguments && a < ct_arity_of(g, at); a++)
      facts[ct_arguments_of(g, at)[a]] = of_arguments;
  }
}

// Nodes

// How much of a node's value the results depend on.
enum { NOTHING, ALL_BUT_ZERO_SIGN, EVERYTHING };

// NaN for a node that is no constant.
static double constant_of(const ct_scalar_graph *g, int32_t number) {
  const ct_scalar_node *node = &g->nodes.at[number];
  if (node->action != CT_NODE_CONSTANT)
    return NAN;
  return node->dtype == CT_FLOAT32 ? node->value.f32 : node->value.f64;
}

// The argument that an inline node equals up to the sign of a zero, or -1.
static int32_t equal_argument(const ct_scalar_graph *g, ct_op op, const int32_t *x) {
  const bool is_sum = op == CT_OP_add, is_product = op == CT_OP_mul || op == CT_OP_chain_mul;
  const double neutral = is_sum || op == CT_OP_sub ? 0 : 1;
  if ((is_sum || is_product) && constant_of(g, x[0]) == neutral)
    return x[1];
  const bool has_neutral = is_sum || is_product || op == CT_OP_sub || op == CT_OP_div;
  return has_neutral && constant_of(g, x[1]) == neutral ? x[0] : -1;
}

// Returns how much of argument `a` matters, given that `need` says how much of the node's value
// does.
static uint8_t need_of_argument(const ct_scalar_graph *g, int32_t node, int a, uint8_t need) {
  const ct_op op = row_of(g, node);
  const int32_t *x = ct_arguments_of(g, node);
  if (ct_action_of(g, node)->kind != CT_ACTION_INLINE)
    return op != CT_OP_COUNT && ct_op_is_predicate(op) ? ALL_BUT_ZERO_SIGN : EVERYTHING;
  switch (op) {
  case CT_OP_abs:
  case CT_OP_chain_mul: return ALL_BUT_ZERO_SIGN;
  case CT_OP_div: return a == 1 ? EVERYTHING : need;
  case CT_OP_chain_div: return a == 1 ? EVERYTHING : ALL_BUT_ZERO_SIGN;
  case CT_OP_add: {
    // A sum is -0 only if both terms are. So if one term is never -0, the sign of a zero in the
    // other does not matter.
    const bool first_decides = g->nodes.at[x[0]].is_never_negative_zero;
    const bool other_decides =
        a == 1 ? first_decides : !first_decides && g->nodes.at[x[1]].is_never_negative_zero;
    return other_decides ? ALL_BUT_ZERO_SIGN : need;
  }
  default: return need;
  }
}

// The chain rule's product guards against 0 times infinity. The guard is not needed if one factor
// is a finite constant other than 0.
static void drop_guard(ct_scalar_graph *g, int32_t number) {
  const int32_t *x = ct_arguments_of(g, number);
  ct_scalar_node *node = &g->nodes.at[number];
  if (isnormal(constant_of(g, x[0])) || isnormal(constant_of(g, x[1])))
    node->action = ct_row_action(g, CT_OP_mul, node->dtype);
}

static void raise_need(uint8_t *need, uint8_t level) {
  *need = *need > level ? *need : level;
}

// Sets `replacement` for each node that an argument can stand for.
static void find_needs(ct_scalar_graph *g, uint8_t *needs, int32_t *replacement) {
  for (int32_t at = (int32_t)g->nodes.count - 1; at >= 0 && !g->has_failed; at--) {
    const ct_scalar_node *node = &g->nodes.at[at];
    replacement[at] = -1;
    if (node->action == CT_NODE_PART)
      raise_need(&needs[node->arguments], needs[at]);
    if (node->action < 0)
      continue;
    const ct_scalar_action action = *ct_action_of(g, at);
    const int32_t *x = ct_arguments_of(g, at);
    const ct_op op = (ct_op)action.option;
    const bool is_inline = action.kind == CT_ACTION_INLINE;
    // A factoring can fail, which the plain call would report.
    if (action.kind >= CT_ACTION_SOLVE)
      needs[at] = EVERYTHING;
    if (is_inline && needs[at] == ALL_BUT_ZERO_SIGN) {
      if ((replacement[at] = equal_argument(g, op, x)) >= 0) {
        raise_need(&needs[replacement[at]], ALL_BUT_ZERO_SIGN);
        continue;
      }
      if (op == CT_OP_chain_mul)
        drop_guard(g, at);
    }
    for (int a = 0; needs[at] != NOTHING && a < action.arity; a++)
      raise_need(&needs[x[a]], need_of_argument(g, at, a, needs[at]));
  }
}

void ct_simplify_scalar_graph(ct_scalar_graph *g) {
  const size_t count = (size_t)g->nodes.count;
  int32_t *replacement = g->has_failed ? NULL : ct_object_alloc(count * (sizeof(int32_t) + 1) + 1);
  if ((g->has_failed = !replacement))
    return;
  prune_checks(g, memset(replacement + count, 0, count), replacement);
  uint8_t *needs = memset(replacement + count, NOTHING, count);
  for (int64_t i = 0; i < g->checks.count; i++)
    needs[g->checks.at[i].node] = EVERYTHING;
  for (int64_t i = 0; i < g->elements.count; i++) {
    if (g->elements.at[i].is_written)
      needs[g->elements.at[i].node] = EVERYTHING;
  }
  find_needs(g, needs, replacement);
  for (int32_t at = 0; at < g->nodes.count && !g->has_failed; at++) {
    if (replacement[at] >= 0 && replacement[replacement[at]] >= 0)
      replacement[at] = replacement[replacement[at]];
    if (needs[at] == NOTHING || replacement[at] >= 0)
      g->nodes.at[at].action = CT_NODE_UNUSED;
    for (int a = 0, arity = ct_arity_of(g, at); a < arity; a++) {
      int32_t *argument = &ct_arguments_of(g, at)[a];
      *argument = replacement[*argument] >= 0 ? replacement[*argument] : *argument;
    }
  }
  free(replacement);
}
