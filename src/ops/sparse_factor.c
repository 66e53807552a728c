// The numeric steps of R/sparse-factor.R, on the triangles of sparse/supernodes.h.
//
// If A = L L', a change dL makes the change spread(L, dL) = lower(L dL' + dL L') in A. That linear
// map, its transpose and their inverses all keep to the pattern of L, and their gradients are each
// other. So the factor has derivatives of any order, and each costs a few factorisations.
#include "compute/kernel.h"
#include "ops/mapping.h"
#include "sparse/supernodes.h"

// Each kernel takes its result and then the inputs of its operation, all dense. The first gives the
// factor, from the values of a lower triangle, their places, and the structure.
CT_KERNEL(sparse_factor, .results = 1, .tensors = 4);
// This gives a triangle, from the operand, L and the structure. The options are the fields of
// `slope`.
CT_KERNEL(factor_slope, .results = 1, .tensors = 4, .options = 2);
// This gives entries of the inverse, from the factor, their places and the structure.
CT_KERNEL(sparse_inverse, .results = 1, .tensors = 4);

enum { STRUCTURE = 2 };

static ct_tensor *launch(const ct_kernel *kernel, const ct_shape *shape, ct_tensor *first,
                         ct_tensor *second, ct_tensor *structure, const ct_value *options) {
  if (!first || !second)
    return NULL;
  ct_tensor *x[] = {ct_empty(&ct_cpu, CT_FLOAT64, shape, ct_row_major()), first, second, structure};
  return ct_run_kernel(kernel, x, options) ? x[0] : NULL;
}

static ct_tensor *take_at(ct_tensor *x, ct_tensor *places) {
  if (!x || !places)
    return NULL;
  const ct_selection selection = ct_selection_along(places, 0);
  return ag_take(x, &selection);
}

// Sparsity. An element depends on all those of its tree of supernodes, which is a block of a block
// diagonal matrix.

// For each of `wanted` labels, the union of the `sets` that are `given` that label.
static ct_tensor *unite_by_label(ag_flow *flow, ct_tensor *sets, ct_tensor *given,
                                 ct_tensor *wanted, int64_t labels) {
  if (sets == flow->none)
    return sets;
  ct_tensor *united = ag_unite_at(flow, flow->none, &(ct_shape){1, {labels}}, given, sets, false);
  if (!united || !wanted)
    return NULL;
  const ct_selection selection = ct_selection_along(wanted, 0);
  return ct_take(united, &selection);
}

// Slopes

typedef struct {
  bool is_transposed, is_inverse;
} slope;

static const ct_operation factor_slope_operation;

static ct_tensor *apply_slope(const ag_pass *pass, slope how, ct_tensor *operand, ct_tensor *x) {
  return ct_run(&factor_slope_operation, &how, 3,
                (ct_tensor *[]){operand, x, pass->node->kept[STRUCTURE]});
}

static ct_tensor *factor_slope(ct_invocation *call) {
  const slope *how = call->arguments;
  ct_supernodes s;
  ct_tensor *structure = ct_read_structure(call->inputs[STRUCTURE], &s);
  if (!structure)
    return NULL;
  const int64_t length = ct_triangle_length(&s);
  return launch(&ct_factor_slope_kernel, &(ct_shape){1, {length}},
                ct_read_vector(call->inputs[0], CT_FLOAT64, length),
                ct_read_vector(call->inputs[1], CT_FLOAT64, length), structure,
                (ct_value[]){{.i64 = how->is_transposed}, {.i64 = how->is_inverse}});
}

// Each map is a side of the form <S, spread(X, Y)>, whose gradient for X is collect(Y, S).
static void slope_backward(ag_pass *pass) {
  const slope *how = pass->arguments;
  ct_tensor *back = NULL;
  if (ag_wants(pass, 0) || how->is_inverse)
    back = pass->gradients[0] = apply_slope(pass, (slope){!how->is_transposed, how->is_inverse},
                                            pass->grad, ag_input(pass->node, 1));
  if (!ag_wants(pass, 1))
    return;
  ct_tensor *given = how->is_inverse ? ag_output(pass->node) : ag_input(pass->node, 0);
  ct_tensor *dual = how->is_inverse ? ag_unary(CT_OP_neg, back) : pass->grad;
  pass->gradients[1] = apply_slope(pass, (slope){true, false}, how->is_transposed ? given : dual,
                                   how->is_transposed ? dual : given);
}

static ct_tensor *slope_sparsity(ag_flow *flow) {
  ct_supernodes s;
  if (!ct_read_structure(flow->node->kept[STRUCTURE], &s))
    return NULL;
  ct_tensor *labels = ct_label_trees(&s, false);
  return unite_by_label(flow, ag_unite(flow, flow->inputs[0], flow->inputs[1]), labels, labels,
                        s.count);
}

static const ct_operation factor_slope_operation = {"factor_slope",
                                                    .argument_bytes = sizeof(slope),
                                                    .forward = factor_slope,
                                                    .backward = slope_backward,
                                                    .sparsity = slope_sparsity,
                                                    .keeps = ag_keep_all};

// The factor

static ct_tensor *sparse_factor(ct_invocation *call) {
  ct_supernodes s;
  ct_tensor *structure = ct_read_structure(call->inputs[STRUCTURE], &s);
  const int64_t count = ct_numel(call->inputs[1]);
  return structure ? launch(&ct_sparse_factor_kernel, &(ct_shape){1, {ct_triangle_length(&s)}},
                            ct_read_vector(call->inputs[0], CT_FLOAT64, count),
                            ct_read_vector(call->inputs[1], CT_INT64, count), structure, NULL)
                   : NULL;
}

static void factor_backward(ag_pass *pass) {
  pass->gradients[0] =
      take_at(apply_slope(pass, (slope){true, true}, pass->grad, ag_output(pass->node)),
              pass->node->kept[1]);
}

static ct_tensor *factor_sparsity(ag_flow *flow) {
  ct_supernodes s;
  ct_tensor *labels =
      ct_read_structure(flow->node->kept[STRUCTURE], &s) ? ct_label_trees(&s, false) : NULL;
  if (!labels)
    return NULL;
  const ct_selection places = ct_selection_along(flow->node->kept[1], 0);
  return unite_by_label(flow, flow->inputs[0], ct_take(labels, &places), labels, s.count);
}

static bool keep_all_but_first(const ct_invocation *call, int i) {
  (void)call;
  return i != 0;
}

CT_OPERATION(sparse_factor,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, values), CT_INPUT(TARGET, places),
                                         CT_INPUT(TARGET, structure)),
             .forward = sparse_factor, .backward = factor_backward, .sparsity = factor_sparsity,
             .keeps = keep_all_but_first);

// Entries of the inverse

static ct_tensor *sparse_inverse(ct_invocation *call) {
  ct_supernodes s;
  ct_tensor *structure = ct_read_structure(call->inputs[STRUCTURE], &s);
  const int64_t count = ct_numel(call->inputs[1]);
  if (ag_tracks(call->inputs, 1))
    return CT_FAIL_NULL(CT_ERROR_GRADIENT,
                        "The inverse has no gradient for the factor. Detach that.");
  return structure ? launch(&ct_sparse_inverse_kernel, &(ct_shape){1, {count}},
                            ct_read_vector(call->inputs[0], CT_FLOAT64, ct_triangle_length(&s)),
                            ct_read_vector(call->inputs[1], CT_INT64, count), structure, NULL)
                   : NULL;
}

CT_OPERATION(sparse_inverse,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, factor), CT_INPUT(TARGET, places),
                                         CT_INPUT(TARGET, structure)),
             .forward = sparse_inverse);
