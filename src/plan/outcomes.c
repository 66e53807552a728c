// What a recorded run has left behind: its results, and its changes to the inputs.
#include <stdlib.h>

#include "autograd/graph.h"
#include "plan/plan.h"

typedef struct {
  ct_replay_plan *plan;
  ct_recording *recording;
  int64_t stamp;
  CT_LIST(ct_tensor *) tensors; // one for each outcome
} search;

static bool refuse(search *s, ct_obstacle obstacle) {
  s->recording->recorder.refuse(obstacle);
  return false;
}

// Lists `x` if it is new. Returns its number, or -1 for NULL and for lack of memory.
static int32_t number_of(search *s, ct_tensor *x) {
  if (!x)
    return -1;
  if (ct_stamp_of(x->mark) == s->stamp)
    return ct_number_of(x->mark);
  if (!CT_RESERVE(s->tensors, 1) || !CT_RESERVE(s->plan->outcomes, 1))
    return refuse(s, CT_TOO_LONG) - 1;
  x->mark = ct_mark(s->stamp, (int32_t)s->tensors.count);
  s->tensors.at[s->tensors.count++] = x;
  s->plan->outcomes.at[s->plan->outcomes.count++] =
      (ct_outcome){.values.slot = -1, .base = -1, .grad = -1};
  return ct_number_of(x->mark);
}

static bool keep_values(search *s, const ct_tensor *x, ct_outcome *outcome) {
  if (!ct_find_operand(x, &outcome->values))
    return false;
  s->recording->tape.slots.at[outcome->values.slot].is_kept = true;
  outcome->may_hold_na = ct_may_hold_na(x);
  return true;
}

// A result may have a graph that a backward pass has already used. A second pass through it can
// only give an error, so a replay can give the result such a graph without any saved values.
static bool find_history(search *s, ct_tensor *x, ct_outcome *outcome) {
  if (!ag_requires_grad(x))
    return true;
  ct_node *node = ag_node_of(x);
  if (!node)
    return refuse(s, CT_TOO_LONG);
  outcome->operation = node->operation;
  outcome->history = node->operation ? CT_HISTORY_SPENT : CT_HISTORY_LEAF;
  return !node->operation || ag_has_spent_node(node, s->recording->recorder.first_node) ||
         refuse(s, CT_LEAVES_GRAPH);
}

static bool describe_input(search *s, int number, ct_outcome *outcome) {
  const ct_start *start = &s->recording->starts.at[number];
  ct_tensor *x = start->tensor;
  outcome->offset = start->offset;
  outcome->offset_bytes = start->offset * ct_dtype_size(x->dtype);
  outcome->window_offset = start->window_offset;
  const ct_node *node = x->history.node;
  if ((node ? node->serial : 0) != start->node && !(x->view && !x->history.is_detached)) {
    if (!node || node->operation)
      return refuse(s, CT_LEAVES_GRAPH);
    outcome->history = CT_HISTORY_LEAF;
  }
  if (x->view)
    return true;
  ct_operand now;
  if (!ct_find_operand(x, &now))
    return false;
  ct_slot *slot = &s->recording->tape.slots.at[now.slot];
  if (now.slot == start->slot && slot->writes == 0 && x->offset == start->offset &&
      ct_strides_equal(&x->shape, x->strides, start->strides))
    return true;
  if (slot->kind == CT_SLOT_TEMPORARY)
    slot->input = number;
  return keep_values(s, x, outcome);
}

static bool describe_new(search *s, ct_tensor *x, bool is_seen, ct_outcome *outcome) {
  if (is_seen && !find_history(s, x, outcome))
    return false;
  if (!x->view)
    return keep_values(s, x, outcome);
  if (!CT_RESERVE(s->plan->windows, 1))
    return refuse(s, CT_TOO_LONG);
  outcome->window = s->plan->windows.count;
  s->plan->windows.at[s->plan->windows.count++] = x->view->window;
  outcome->is_detached = x->history.is_detached;
  outcome->is_unrecorded = x->history.is_unrecorded;
  outcome->base = number_of(s, x->view->base);
  return true;
}

// Finds the views among the inputs that may start anywhere in their base in a replay. Such a view
// is only read, nothing else can see its base, and no gradient goes to the base.
static void find_movable(search *s) {
  const ct_recording *r = s->recording;
  ct_outcome *outcomes = s->plan->outcomes.at;
  for (int i = 0; i < r->given && !r->recorder.sees_offsets; i++) {
    const ct_tensor *x = r->starts.at[i].tensor;
    int base = x->view ? ct_number_of(x->view->base->mark) : -1, sharers = 0;
    if (base < r->given || base >= r->starts.count)
      continue;
    for (int64_t k = 0; k < s->plan->outcomes.count; k++)
      sharers += k < r->starts.count ? r->starts.at[k].slot == r->starts.at[i].slot
                                     : outcomes[k].base == base;
    const ct_slot *slot = &r->tape.slots.at[r->starts.at[i].slot];
    outcomes[i].may_move = sharers == 2 && !slot->is_kept && outcomes[base].values.slot < 0 &&
                           (!ag_requires_grad(x) || x->history.is_detached);
  }
}

bool ct_find_outcomes(ct_replay_plan *plan, ct_tensor *const *results, int count) {
  ct_recording *r = ct_the_recording;
  search s = {plan, r, ct_new_stamp(), {0}};
  ct_count_uses(&r->tape);
  for (int64_t i = 0; i < r->starts.count; i++)
    number_of(&s, r->starts.at[i].tensor);
  if (!CT_RESERVE(plan->results, count))
    refuse(&s, CT_TOO_LONG);
  for (int i = 0; i < count && !r->obstacle; i++)
    plan->results.at[plan->results.count++] = number_of(&s, results[i]);
  int64_t seen = s.tensors.count;
  for (int64_t i = 0; i < s.tensors.count && !r->obstacle; i++) {
    ct_tensor *x = s.tensors.at[i];
    ct_outcome outcome = plan->outcomes.at[i];
    // The history of a base cannot be seen through a detached view.
    bool is_seen = i < seen || !x->first_view;
    if (i < r->starts.count ? describe_input(&s, (int)i, &outcome)
                            : describe_new(&s, x, is_seen, &outcome))
      outcome.grad = is_seen ? number_of(&s, x->history.grad) : -1;
    plan->outcomes.at[i] = outcome;
  }
  if (!r->obstacle)
    find_movable(&s);
  free(s.tensors.at);
  return !r->obstacle;
}
