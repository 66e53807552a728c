// The numeric steps of R/sparse-factor.R, on the triangles of sparse/supernodes.h.
//
// If A = L L', a change dL makes the change spread(L, dL) = lower(L dL' + dL L') in A. That linear
// map, its transpose and their inverses all keep to the pattern of L, and their gradients are each
// other. So the factor has derivatives of any order, and each costs a few factorisations.
#include "compute/copy.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "ops/mapping.h"
#include "sparse/supernodes.h"

// Each takes its result and then the inputs of its operation. All are dense, but the right sides.
// The factor; the values of a lower triangle, their places, and the structure.
CT_KERNEL(sparse_factor, .results = 1, .tensors = 4);
// A triangle; the operand, L and the structure. Options: the fields of `slope`.
CT_KERNEL(factor_slope, .results = 1, .tensors = 4, .options = 2);
// The solutions; the right sides, the factor and the structure.
CT_KERNEL(sparse_solve, .results = 1, .tensors = 4);

enum { STRUCTURE = 2 };

static ct_tensor *on_host(ct_tensor *x, ct_dtype dtype) {
  return ct_on_host(x, dtype, ct_row_major());
}

static ct_tensor *read_structure(ct_tensor *given, ct_supernodes *s) {
  ct_tensor *structure = on_host(given, CT_INT64);
  if (!structure || !ct_check_structure(structure))
    return NULL;
  *s = ct_supernodes_in(structure);
  return structure;
}

static ct_tensor *vector_of(ct_tensor *x, ct_dtype dtype, int64_t length) {
  if (x->shape.ndim == 1 && ct_numel(x) == length)
    return on_host(x, dtype);
  return CT_FAIL_NULL(CT_ERROR_SHAPE, "This sparse factor takes %.0f values, not shape %s.",
                      (double)length, ct_shape_text(&x->shape).text);
}

static ct_tensor *launch(const ct_kernel *kernel, const ct_shape *shape, ct_tensor *first,
                         ct_tensor *second, ct_tensor *structure, const ct_value *options) {
  if (!first || !second)
    return NULL;
  ct_tensor *x[] = {ct_empty(&ct_cpu, CT_FLOAT64, shape, ct_order_like(first)), first, second,
                    structure};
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

// The last supernode of the tree of each element of a triangle, or with `of_rows`, of each row.
static ct_tensor *label_trees(const ct_supernodes *s, bool of_rows) {
  const ct_shape shape = {1, {of_rows ? s->n : ct_triangle_length(s)}};
  ct_tensor *labels = ct_empty(&ct_cpu, CT_INT64, &shape, ct_row_major());
  if (!labels)
    return NULL;
  int64_t *label = ct_data(labels);
  for (int64_t k = s->count - 1, root = k; k >= 0; k--) {
    const ct_supernode *node = s->at + k;
    root = ct_listed_count(node) == 0 ? k : root;
    for (int64_t i = node->first; of_rows && i < node[1].first; i++)
      label[s->order[i]] = root;
    for (int64_t i = node->offset; !of_rows && i < node[1].offset; i++)
      label[i] = root;
  }
  return labels;
}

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
  ct_tensor *structure = read_structure(call->inputs[STRUCTURE], &s);
  if (!structure)
    return NULL;
  const int64_t length = ct_triangle_length(&s);
  return launch(&ct_factor_slope_kernel, &(ct_shape){1, {length}},
                vector_of(call->inputs[0], CT_FLOAT64, length),
                vector_of(call->inputs[1], CT_FLOAT64, length), structure,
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
  if (!read_structure(flow->node->kept[STRUCTURE], &s))
    return NULL;
  ct_tensor *labels = label_trees(&s, false);
  return unite_by_label(flow, ag_unite(flow, flow->inputs[0], flow->inputs[1]), labels, labels,
                        s.count);
}

CT_OPERATION(factor_slope,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, operand), CT_INPUT(TARGET, factor),
                                         CT_INPUT(TARGET, structure),
                                         CT_FIELD(FLAG, slope, is_transposed),
                                         CT_FIELD(FLAG, slope, is_inverse)),
             .argument_bytes = sizeof(slope), .forward = factor_slope, .backward = slope_backward,
             .sparsity = slope_sparsity, .keeps = ag_keep_all);

// The factor

static ct_tensor *sparse_factor(ct_invocation *call) {
  ct_supernodes s;
  ct_tensor *structure = read_structure(call->inputs[STRUCTURE], &s);
  const int64_t count = ct_numel(call->inputs[1]);
  return structure ? launch(&ct_sparse_factor_kernel, &(ct_shape){1, {ct_triangle_length(&s)}},
                            vector_of(call->inputs[0], CT_FLOAT64, count),
                            vector_of(call->inputs[1], CT_INT64, count), structure, NULL)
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
      read_structure(flow->node->kept[STRUCTURE], &s) ? label_trees(&s, false) : NULL;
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

// Solving

static const ct_operation sparse_solve_operation;

static ct_tensor *sparse_solve(ct_invocation *call) {
  ct_supernodes s;
  ct_tensor *structure = read_structure(call->inputs[STRUCTURE], &s), *b = call->inputs[0];
  if (!structure)
    return NULL;
  if (b->shape.ndim != 2 || b->shape.size[0] != s.n)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "`b` must have %.0f rows, not shape %s.", (double)s.n,
                        ct_shape_text(&b->shape).text);
  return launch(&ct_sparse_solve_kernel, &b->shape, ct_on_host(b, CT_FLOAT64, ct_order_like(b)),
                vector_of(call->inputs[1], CT_FLOAT64, ct_triangle_length(&s)), structure, NULL);
}

static void solve_backward(ag_pass *pass) {
  if (ag_wants(pass, 1)) {
    ct_set_error(CT_ERROR_GRADIENT, "A solution has no gradient for the factor. Detach that.");
    return;
  }
  ct_tensor *const *kept = pass->node->kept;
  pass->gradients[0] =
      ct_run(&sparse_solve_operation, NULL, 3, (ct_tensor *[]){pass->grad, kept[1], kept[2]});
}

CT_OPERATION(sparse_solve,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, b), CT_INPUT(TARGET, factor),
                                         CT_INPUT(TARGET, structure)),
             .forward = sparse_solve, .backward = solve_backward, .keeps = keep_all_but_first);
