// Puts the nodes of a graph into groups, by list scheduling, and gives each value its cell.
//
// A node is ready when its arguments are done. Ready nodes wait in one queue for each action, and a
// whole queue becomes a group. Calls wait until no inline node is ready, and then the queue with
// the longest path still ahead of it goes first. So the calls that nothing waits for, such as the
// densities of a time series, pile up and become one call of a vector loop.
#include <stdlib.h>
#include <string.h>

#include "plan/scalar_graph.h"

// CALL_COST is what a call adds to the length of a path, counted in inline nodes. Fewer nodes than
// FEWEST_EMITTED do not repay a call of machine code.
enum { CALL_COST = 16, FEWEST_EMITTED = 4 };

typedef struct {
  int32_t first, last; // linked through `next`; `first` is -1 if it is empty
  int32_t height;      // the greatest among its nodes
} queue;

typedef struct {
  ct_scalar_graph *graph;
  ct_scalar_layout layout;
  // For each node: its readers, from readers[first_reader[node]] on; how many of its arguments are
  // not done; and the cost of the longest path from it to a result.
  int32_t *first_reader, *readers, *waiting, *height, *next;
  queue *queues;
  int32_t *active, active_count; // the actions whose queues are not empty
  int32_t *order, done;          // the nodes so far
} schedule;

int32_t ct_new_cell(ct_scalar_layout *layout, int size, int count) {
  int32_t cell = (int32_t)ct_ceil_div(layout->bytes, size) * size;
  layout->bytes = cell + size * count;
  return cell;
}

int32_t ct_constant_cell(ct_scalar_graph *g, ct_value value) {
  CT_APPEND(g, g->code->constants, value);
  g->has_failed |= g->code->constants.count > INT32_MAX / 16;
  return g->has_failed ? 0 : -(int32_t)(g->code->constants.count * (int64_t)sizeof value);
}

static bool is_inline(const ct_scalar_graph *g, int32_t action) {
  return g->code->actions.at[action].kind == CT_ACTION_INLINE;
}

// The order

static void link_readers(schedule *s) {
  const ct_scalar_graph *g = s->graph;
  const int32_t count = (int32_t)g->nodes.count;
  int32_t *uses = s->layout.uses;
  for (int32_t at = count - 1; at >= 0; at--) {
    const ct_scalar_node *node = &g->nodes.at[at];
    if (node->action == CT_NODE_PART)
      s->height[node->arguments] = (int32_t)ct_max(s->height[node->arguments], s->height[at]);
    if (node->action < 0)
      continue;
    s->height[at] += is_inline(g, node->action) ? 1 : CALL_COST;
    for (int a = 0; a < ct_arity_of(g, at); a++) {
      int32_t argument = ct_arguments_of(g, at)[a];
      s->height[argument] = (int32_t)ct_max(s->height[argument], s->height[at]);
      uses[argument]++;
    }
  }
  for (int32_t at = 0, end = 0; at <= count; at++)
    s->first_reader[at] = end += uses[at];
  for (int32_t at = count - 1; at >= 0; at--) {
    s->waiting[at] = ct_arity_of(g, at);
    for (int a = 0; a < s->waiting[at]; a++)
      s->readers[--s->first_reader[ct_arguments_of(g, at)[a]]] = at;
  }
}

static void enqueue(schedule *s, int32_t node) {
  const int32_t action = s->graph->nodes.at[node].action;
  queue *q = &s->queues[action];
  if (q->first < 0) {
    *q = (queue){node, node, 0};
    s->active[s->active_count++] = action;
  }
  s->next[q->last] = node;
  s->next[q->last = node] = -1;
  q->height = (int32_t)ct_max(q->height, s->height[node]);
}

// The `count` nodes from `node` on are done.
static void release_readers(schedule *s, int32_t node, int count) {
  for (int32_t i = s->first_reader[node]; i < s->first_reader[node + count]; i++) {
    if (--s->waiting[s->readers[i]] == 0)
      enqueue(s, s->readers[i]);
  }
}

// Takes the most urgent action of inline nodes, or of calls, from the active ones. -1 if none is.
static int32_t choose_action(schedule *s, bool wants_inline) {
  int32_t best = -1;
  for (int32_t i = 0; i < s->active_count; i++) {
    if (is_inline(s->graph, s->active[i]) == wants_inline &&
        (best < 0 || s->queues[s->active[i]].height > s->queues[s->active[best]].height))
      best = i;
  }
  if (best < 0)
    return -1;
  const int32_t action = s->active[best];
  s->active[best] = s->active[--s->active_count];
  return action;
}

// Moves a queue to the order. An inline group runs node by node, so it also takes the nodes that
// become ready on the way.
static void take_queue(schedule *s, int32_t action) {
  queue *q = &s->queues[action];
  const int32_t start = s->done, results = s->graph->code->actions.at[action].results;
  const bool grows = is_inline(s->graph, action);
  for (int32_t node = q->first; node >= 0; node = s->next[node]) {
    s->order[s->done++] = node;
    if (grows)
      release_readers(s, node, 1);
  }
  q->first = -1;
  for (int32_t i = start; !grows && i < s->done; i++)
    release_readers(s, s->order[i], results);
}

// The groups

static void add_group(ct_scalar_graph *g, ct_group_kind kind, int64_t first, int64_t count) {
  if (count > 0)
    CT_APPEND(g, g->code->groups,
              (ct_scalar_group){(uint8_t)kind, .count = (int32_t)count, .first = (int32_t)first});
}

static ct_group_kind group_kind_of(const ct_scalar_action *action) {
  if (action->kind != CT_ACTION_INLINE)
    return action->kind <= CT_ACTION_CAST ? CT_GROUP_LOOP : CT_GROUP_ROUTINE;
  switch (action->option) {
#define ROW(name)    \
  case CT_OP_##name: \
    return action->from == CT_FLOAT64 ? CT_GROUP_##name##_f64 : CT_GROUP_##name##_f32;
    CT_INLINE_ROWS(ROW)
#undef ROW
  default: return CT_GROUP_END;
  }
}

static int size_of(const ct_scalar_graph *g, int32_t node) {
  return ct_dtype_size(g->nodes.at[node].dtype);
}

// Lists the cells of argument `a` of a loop. If they are consecutive, it lists the first and
// returns true.
static bool list_loop_argument(schedule *s, const int32_t *nodes, int count, int a) {
  ct_scalar_graph *g = s->graph;
  const int32_t *cell = s->layout.cell, first = ct_arguments_of(g, nodes[0])[a];
  bool are_consecutive = true;
  for (int k = 1; k < count; k++)
    are_consecutive &= cell[ct_arguments_of(g, nodes[k])[a]] == cell[first] + k * size_of(g, first);
  for (int k = 0; k < (are_consecutive ? 1 : count); k++)
    CT_APPEND(g, g->code->cells, cell[ct_arguments_of(g, nodes[k])[a]]);
  return are_consecutive;
}

// Adds one group for the nodes, which all have the same action.
static void add_node_group(schedule *s, const int32_t *nodes, int count) {
  ct_scalar_graph *g = s->graph;
  const ct_scalar_action *action = ct_action_of(g, nodes[0]);
  const int size = size_of(g, nodes[0]);
  ct_scalar_group group = {(uint8_t)group_kind_of(action),
                           0,
                           g->nodes.at[nodes[0]].action,
                           count,
                           ct_new_cell(&s->layout, size, count * action->results),
                           (int32_t)g->code->cells.count};
  for (int k = 0; k < count * action->results; k++)
    s->layout.cell[nodes[k / action->results] + k % action->results] = group.out + k * size;
  for (int a = 0; group.kind == CT_GROUP_LOOP && a < action->arity; a++)
    group.consecutive |= (uint8_t)(list_loop_argument(s, nodes, count, a) << a);
  for (int k = 0; group.kind != CT_GROUP_LOOP && k < count; k++) {
    for (int a = 0; a < action->arity; a++)
      CT_APPEND(g, g->code->cells, s->layout.cell[ct_arguments_of(g, nodes[k])[a]]);
  }
  CT_APPEND(g, g->code->groups, group);
}

// Groups the nodes of the order from `start` on.
static void add_node_groups(schedule *s, int32_t start) {
  const ct_scalar_node *nodes = s->graph->nodes.at;
  for (int32_t end = start; start < s->done; start = end) {
    while (end < s->done && end - start < CT_WIDEST_GROUP &&
           nodes[s->order[end]].action == nodes[s->order[start]].action)
      end++;
    add_node_group(s, s->order + start, end - start);
  }
}

// A radix sort, with room for as many numbers in `spare`.
static void sort_numbers(int32_t *numbers, int32_t count, int32_t *spare) {
  for (int shift = 0; shift < 32; shift += 8) {
    int32_t starts[257] = {0}, *from = shift % 16 ? spare : numbers,
            *to = shift % 16 ? numbers : spare;
    for (int32_t i = 0; i < count; i++)
      starts[(from[i] >> shift & 255) + 1]++;
    for (int digit = 0; digit < 256; digit++)
      starts[digit + 1] += starts[digit];
    for (int32_t i = 0; i < count; i++)
      to[starts[from[i] >> shift & 255]++] = from[i];
  }
}

// Machine code takes the nodes in the order of the tape, in which most values are read at once and
// so never leave their registers.
static void add_inline_nodes(schedule *s, int32_t start) {
  ct_scalar_graph *g = s->graph;
  const int32_t count = s->done - start;
  if (!g->may_emit || count < FEWEST_EMITTED) {
    add_node_groups(s, start);
    return;
  }
  sort_numbers(s->order + start, count, s->order + s->done);
  add_group(g, CT_GROUP_MACHINE, g->machine_code.count, 1);
  ct_emit_machine_code(g, &s->layout, s->order + start, count);
}

// Adds an element to the transfers from number `first` on.
static void add_transfer(schedule *s, int64_t first, int32_t slot, int64_t index, int32_t node) {
  ct_scalars *code = s->graph->code;
  const int size = size_of(s->graph, node);
  const ct_scalar_transfer own = {slot, s->layout.cell[node], index * size, size};
  ct_scalar_transfer *last =
      code->transfers.count > first ? &code->transfers.at[code->transfers.count - 1] : NULL;
  if (last && last->slot == slot && last->cell + last->bytes == own.cell &&
      last->offset + last->bytes == own.offset)
    last->bytes += size;
  else
    CT_APPEND(s->graph, code->transfers, own);
}

// All elements are read before any is written, so slots may share memory as they do on the tape.
static void add_imports(schedule *s) {
  ct_scalar_graph *g = s->graph;
  const int64_t first = g->code->transfers.count;
  for (int32_t at = 0; at < g->nodes.count; at++) {
    const ct_scalar_node *node = &g->nodes.at[at];
    s->layout.cell[at] = node->action == CT_NODE_CONSTANT ? ct_constant_cell(g, node->value)
                         : node->action == CT_NODE_LOAD ? ct_new_cell(&s->layout, size_of(g, at), 1)
                                                        : CT_NO_CELL;
    if (node->action == CT_NODE_LOAD)
      add_transfer(s, first, node->arguments, node->value.i64, at);
    if (s->layout.cell[at] != CT_NO_CELL)
      release_readers(s, at, 1);
  }
  add_group(g, CT_GROUP_IMPORT, first, g->code->transfers.count - first);
}

static void add_checks_and_exports(schedule *s) {
  ct_scalar_graph *g = s->graph;
  add_group(g, CT_GROUP_CHECK, g->code->cells.count, g->checks.count);
  for (int64_t i = 0; i < g->checks.count; i++) {
    CT_APPEND(g, g->code->cells, s->layout.cell[g->checks.at[i].node]);
    CT_APPEND(g, g->code->cells, g->checks.at[i].expected);
  }
  const int64_t first = g->code->transfers.count;
  for (int64_t i = 0; i < g->elements.count; i++) {
    const ct_scalar_element *element = &g->elements.at[i];
    if (element->is_written)
      add_transfer(s, first, element->slot, element->index, element->node);
  }
  add_group(g, CT_GROUP_EXPORT, first, g->code->transfers.count - first);
  add_group(g, CT_GROUP_END, 0, 1);
}

static void add_groups(schedule *s) {
  ct_scalar_graph *g = s->graph;
  link_readers(s);
  for (int64_t i = 0; i < g->checks.count; i++)
    s->layout.uses[g->checks.at[i].node]++;
  for (int64_t i = 0; i < g->elements.count; i++)
    s->layout.uses[g->elements.at[i].node] += g->elements.at[i].is_written;
  add_imports(s);
  while (s->active_count > 0 && !g->has_failed) {
    int32_t start = s->done, action;
    while ((action = choose_action(s, true)) >= 0)
      take_queue(s, action);
    add_inline_nodes(s, start);
    start = s->done;
    if ((action = choose_action(s, false)) >= 0)
      take_queue(s, action);
    add_node_groups(s, start);
  }
  add_checks_and_exports(s);
}

int64_t ct_schedule_scalars(ct_scalar_graph *g) {
  schedule s = {.graph = g};
  int32_t **per_node[] = {&s.layout.cell,  &s.layout.uses, &s.layout.next_use,
                          &s.first_reader, &s.waiting,     &s.height,
                          &s.next};
  const size_t arrays = sizeof per_node / sizeof *per_node, nodes = (size_t)g->nodes.count + 1;
  const size_t actions = (size_t)g->code->actions.count;
  const size_t bytes =
      ((arrays + 2) * nodes + (size_t)g->arguments.count + actions) * sizeof(int32_t) +
      actions * sizeof(queue);
  int32_t *memory = g->has_failed ? NULL : ct_object_alloc(bytes);
  if ((g->has_failed = !memory))
    return 0;
  memset(memory, 0, bytes);
  for (size_t i = 0; i < arrays; i++)
    *per_node[i] = memory + i * nodes;
  s.order = memory + arrays * nodes; // twice as long, for sorting
  s.readers = s.order + 2 * nodes;
  s.active = s.readers + g->arguments.count;
  s.queues = memset(s.active + actions, 0xFF, actions * sizeof(queue));
  add_groups(&s);
  free(s.layout.free_cells.at);
  free(memory);
  return s.layout.bytes;
}
