// What the files of scalar code share: the graph of one stretch of launches, and the code that is
// made from it. plan/scalars.h has the overview.
#ifndef CT_SCALAR_GRAPH_H
#define CT_SCALAR_GRAPH_H

#include "core/loops.h"
#include "linalg/small.h"
#include "ops/described.h"
#include "plan/scalars.h"

// The rows of core/op_table.h that cost less than a call of their loop, for floats.
// clang-format off
#define CT_INLINE_ROWS(ROW) \
  ROW(add) ROW(sub) ROW(mul) ROW(div) ROW(neg) ROW(abs) ROW(sqrt) ROW(chain_mul) ROW(chain_div) ROW(where)
// clang-format on

enum {
  CT_MOST_ELEMENTS = CT_SMALL_ORDER * CT_SMALL_ORDER, // in an operand of scalar code
  CT_WIDEST_GROUP = 256                               // of calls of a loop
};

typedef enum {
  CT_ACTION_INLINE, // row `option` of core/op_table.h, which is among CT_INLINE_ROWS
  CT_ACTION_LOOP,   // any other row, by its kernel
  CT_ACTION_CAST,
  // The others are routines, which take a whole vector or matrices.
  CT_ACTION_FOLD,        // the accumulator of the reduction `option`, along a row
  CT_ACTION_SWEEP,       // the same down a column, which may take another order
  CT_ACTION_SOFTMAX_ROW, // `option` asks for logarithms
  CT_ACTION_SOFTMAX_COLUMN,
  CT_ACTION_PRODUCT,      // of two matrices by rows, with `option` terms in each sum
  CT_ACTION_DISTRIBUTION, // the one that `option` stands for in ops/described.h
  CT_ACTION_SOLVE,        // a matrix by columns, right sides, and the tolerance
  CT_ACTION_SUBSTITUTE,   // the same without a tolerance; `option` is CT_UPPER | CT_UNIT
  CT_ACTION_CHOLESKY,     // `option` may be CT_UPPER
  CT_ACTION_DETERMINANT   // gives the three values of ct_determinant_of()
} ct_action_kind;

enum { CT_UPPER = 1, CT_UNIT = 2 };

// What a node does. Nodes with the same action can be in one group.
typedef struct ct_scalar_action {
  int32_t kind, option;
  int32_t from, to; // the dtypes of its last argument and of its results
  int32_t arity, results, rows;
} ct_scalar_action;

// In place of an action's number. A routine's first result is its own node, and each further one is
// a PART that follows it.
enum { CT_NODE_CONSTANT = -1, CT_NODE_LOAD = -2, CT_NODE_PART = -3, CT_NODE_UNUSED = -4 };

typedef struct {
  int32_t action;
  int32_t
      arguments; // their place in the graph's list; for a LOAD, the slot; for a PART, the routine
  uint8_t dtype;
  bool is_never_negative_zero;
  ct_value value; // of a constant; for a LOAD, the number of the element
} ct_scalar_node;

// An element of a slot, with the node that it holds now.
typedef struct {
  int32_t slot, node;
  int64_t index;
  bool is_written;
} ct_scalar_element;

typedef struct {
  int32_t node, expected;
} ct_scalar_check;

// Open addressing over the numbers of a list's items. -1 is a free place.
typedef struct {
  int32_t *at;
  int64_t size, count;
} ct_scalar_table;

// A node comes after its arguments. If memory runs out, `has_failed` is set and the functions that
// give a node give node 0, so that callers need not check each step.
typedef struct {
  ct_scalars *code;
  CT_LIST(ct_scalar_node) nodes;
  CT_LIST(int32_t) arguments;
  CT_LIST(ct_scalar_element) elements;
  CT_LIST(ct_scalar_check) checks;
  ct_scalar_table node_table, element_table;
  int32_t row_actions[CT_OP_COUNT][CT_DTYPE_COUNT]; // one more than the action's number, or 0
  CT_LIST(uint8_t) machine_code;                    // of all stretches so far
  int32_t pattern_cells[2][3]; // of the bit patterns that machine code uses, or 0
  bool may_emit, has_failed;
} ct_scalar_graph;

// Appends an item to a list, or marks the graph as failed.
#define CT_APPEND(graph, list, ...)                                      \
  ((list).count < INT32_MAX && CT_RESERVE(list, 1)                       \
       ? (void)((list).at[(list).count] = (__VA_ARGS__), (list).count++) \
       : (void)((graph)->has_failed = true))

// The code. A *cell* is where a value lies in the workspace, in bytes from an origin. Constants lie
// before the origin.

// Consecutive bytes that move between a slot and the workspace.
typedef struct ct_scalar_transfer {
  int32_t slot, cell;
  int64_t offset, bytes;
} ct_scalar_transfer;

// clang-format off
typedef enum {
#define ROW(name) CT_GROUP_##name##_f32, CT_GROUP_##name##_f64,
  CT_INLINE_ROWS(ROW)
#undef ROW
  CT_GROUP_LOOP,
  CT_GROUP_ROUTINE,
  CT_GROUP_CHECK,   // `cells` has pairs of a cell and its expected byte
  CT_GROUP_MACHINE, // calls the function that starts at byte `first` of the machine code
  CT_GROUP_IMPORT,  // `count` transfers from number `first` on
  CT_GROUP_EXPORT,
  CT_GROUP_END
} ct_group_kind;
// clang-format on

// `count` nodes, whose results are consecutive from the cell `out`. The cells of their arguments
// start at `first` in `cells`, node by node. A LOOP has them argument by argument, and only the
// first cell of an argument whose bit in `consecutive` is set.
typedef struct ct_scalar_group {
  uint8_t kind, consecutive;
  int32_t action, count, out, first;
} ct_scalar_group;

// plan/scalar_graph.c

// Empties the graph for the next stretch.
void ct_clear_scalar_graph(ct_scalar_graph *g);
void ct_free_scalar_graph(ct_scalar_graph *g);
int32_t ct_row_action(ct_scalar_graph *g, ct_op op, ct_dtype dtype);
int32_t ct_constant_node(ct_scalar_graph *g, ct_dtype dtype, const void *value);
// `number` as a float32 or a float64.
int32_t ct_number_node(ct_scalar_graph *g, ct_dtype dtype, double number);
int32_t ct_apply_node(ct_scalar_graph *g, ct_op op, const int32_t *arguments);
int32_t ct_binary_node(ct_scalar_graph *g, ct_op op, int32_t a, int32_t b);
int32_t ct_cast_node(ct_scalar_graph *g, int32_t node, ct_dtype dtype);
void ct_routine_nodes(ct_scalar_graph *g, ct_scalar_action action, const int32_t *arguments,
                      int32_t *results);
int32_t ct_read_element(ct_scalar_graph *g, int32_t slot, int64_t index, ct_dtype dtype);
void ct_write_element(ct_scalar_graph *g, int32_t slot, int64_t index, int32_t node);

static inline int32_t *ct_arguments_of(const ct_scalar_graph *g, int32_t node) {
  return g->arguments.at + g->nodes.at[node].arguments;
}

static inline const ct_scalar_action *ct_action_of(const ct_scalar_graph *g, int32_t node) {
  return &g->code->actions.at[g->nodes.at[node].action];
}

static inline int ct_arity_of(const ct_scalar_graph *g, int32_t node) {
  return g->nodes.at[node].action >= 0 ? ct_action_of(g, node)->arity : 0;
}

// plan/scalar_simplify.c. Marks as UNUSED what no check and no written element needs.
void ct_simplify_scalar_graph(ct_scalar_graph *g);

// plan/scalar_cost.c

// From this many terms on, the kernel of a sum does not add them in order.
enum { CT_SHORTEST_IN_LANES = 64 };

// These two are for a launch of a whole operation.
bool ct_describe_factoring(const ct_tape *tape, const ct_launch *launch, ag_factoring *how);
int32_t ct_describe_distribution(const ct_tape *tape, const ct_launch *launch);

static inline bool ct_is_constant(const ct_tape *tape, const ct_operand *operand) {
  return tape->slots.at[operand->slot].kind == CT_SLOT_CONSTANT;
}

static inline ct_dtype ct_launch_dtype(const ct_tape *tape, const ct_launch *launch) {
  return tape->steps.at[launch->steps + launch->step_count - 1].dtype;
}

// The last size is at place 1. The operand has at most CT_MOST_ELEMENTS elements.
static inline int ct_size_from_end(const ct_tape *tape, const ct_operand *operand, int place) {
  return (int)ct_sizes_of(tape, operand)[operand->ndim - place];
}

// plan/scalar_lower.c

// For a launch that has a cost.
void ct_lower_launch(ct_scalar_graph *g, const ct_tape *tape, const ct_launch *launch);

// plan/scalar_schedule.c

enum { CT_NO_CELL = INT32_MIN };

// Where the nodes of a graph have their values.
typedef struct {
  int32_t *cell, *uses;        // for each node; `uses` counts checks and exports too
  int32_t *next_use;           // room for plan/scalar_x86.c
  int32_t bytes;               // from the origin on
  CT_LIST(int32_t) free_cells; // of eight bytes each
} ct_scalar_layout;

// Appends the groups of a simplified graph to the code. Returns the bytes of their cells.
int64_t ct_schedule_scalars(ct_scalar_graph *g);
int32_t ct_new_cell(ct_scalar_layout *layout, int size, int count);
int32_t ct_constant_cell(ct_scalar_graph *g, ct_value value);

// plan/scalar_x86.c

bool ct_has_machine_code(void);
// Appends a function that computes these inline nodes, in this order.
void ct_emit_machine_code(ct_scalar_graph *g, ct_scalar_layout *layout, const int32_t *nodes,
                          int32_t count);
// Gives the code its own executable copy. False if the system refuses.
bool ct_install_machine_code(const ct_scalar_graph *g);
void ct_free_machine_code(ct_scalars *code);

#endif
