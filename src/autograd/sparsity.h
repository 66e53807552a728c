// Which elements of a result can depend on which variables: the pattern of a Jacobian.
//
// Sets of variables flow forward through the history of the result. Each node gets an int32 tensor
// on the CPU, with a set (sparse/sets.h) for each of its elements, by the `sparsity` rule of its
// operation. Without a rule, every element depends on all elements of the inputs.
#ifndef AG_SPARSITY_H
#define AG_SPARSITY_H

#include "autograd/graph.h"
#include "sparse/sets.h"

// Tracing
//
// A pattern is to hold at other values of the variables too. So a rule may use a subscript, or the
// zeros of a factor, only if those are fixed. While a function is *traced*, the dispatcher notes
// which tensors without a history *move*, because they were computed from one that has a history.
// Each node remembers which of its inputs were fixed. That cannot be noted in the arguments of an
// operation, because a graph reuses those in other traces than the one in which it was recorded.

// The number of the trace that is running, or 0.
extern int64_t ag_trace;

// `x` may be NULL in both.

static inline bool ag_moves(const ct_tensor *x) {
  return ag_trace && x && (ct_buffer_of(x)->moves_in == ag_trace || ag_requires_grad(x));
}

static inline ct_tensor *ag_note_moving(ct_tensor *x, bool moves) {
  if (ag_trace && x && moves)
    ct_buffer_of(x)->moves_in = ag_trace;
  return x;
}

typedef struct {
  // The rows are the elements of the output, and the columns those of all inputs, each in row-major
  // order.
  ct_links links;
  bool calls_host; // a backward pass would run a hook or a rule of the host's
  double work;     // about how many elements a backward pass would read
} ag_pattern;

bool ag_find_pattern(ct_tensor *output, ct_tensor *const *inputs, int count, ag_pattern *pattern);

// Shows the sets of each node to an observer, from the oldest node on. The observer returns false
// if it fails.
typedef bool (*ag_observer)(const ct_node *node, ct_tensor *sets, ag_flow *flow, void *data);
bool ag_follow_sets(ct_tensor *output, ct_tensor *const *inputs, int count, ag_observer observe,
                    void *data);

// What a descriptor's sparsity rule is given. The rule returns sets that broadcast to `shape`.
struct ag_flow {
  const ct_node *node;
  const void *arguments;
  const ct_shape *shape; // of the result in question, if there are several
  ct_tensor **inputs;    // the inputs' sets; at least one is not `none`; a rule may write to them
  ct_tensor *none;       // the empty set, without dimensions
  ct_sets *sets;
  ct_tensor *numbers; // for ag_number_elements()
};

// Rules are built from the functions below (autograd/sparsity_rules.c). All of them accept `none`.

// Unites the sets of `a` and `b` element by element, with broadcasting.
ct_tensor *ag_unite(ag_flow *flow, ct_tensor *a, ct_tensor *b);
// Unites the sets of `x` over `dims`, which are left with a size of 1.
ct_tensor *ag_unite_over(ag_flow *flow, ct_tensor *x, ct_dims dims);
// Unites the sets of `x` over its last two dimensions.
ct_tensor *ag_unite_matrices(ag_flow *flow, ct_tensor *x);
// Slice r along `dim` of the result unites the slices of `x` that row r of `links` lists.
ct_tensor *ag_unite_linked(ag_flow *flow, ct_tensor *x, int dim, const ct_links *links);
// The row-major position of each element of an array.
ct_tensor *ag_number_elements(ag_flow *flow, const ct_shape *shape);
// `x`, broadcast to `shape`, with `values` added to its sets at the row-major `places`. With
// `replaces`, those sets are emptied first.
ct_tensor *ag_unite_at(ag_flow *flow, ct_tensor *x, const ct_shape *shape, ct_tensor *places,
                       ct_tensor *values, bool replaces);

// Common rules.

ct_tensor *ag_dense_sparsity(ag_flow *flow);
ct_tensor *ag_elementwise_sparsity(ag_flow *flow);
// For a reduction whose arguments start with its ct_dims.
ct_tensor *ag_reduction_sparsity(ag_flow *flow);
// These two are for operations whose arguments start with a dimension, as an int. In the first, an
// element depends on its whole line along that dimension. In the second, it depends on that line up
// to itself.
ct_tensor *ag_line_sparsity(ag_flow *flow);
ct_tensor *ag_scan_sparsity(ag_flow *flow);
// For a function of each matrix in a stack.
ct_tensor *ag_matrix_sparsity(ag_flow *flow);

#endif
