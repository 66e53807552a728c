// Sparse linear systems, for R/sparse-algebra.R. The matrix has `values` at `keys`. It is either
// symmetric, and comes with its factor, or a lower triangle with its whole diagonal.
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "ops/mapping.h"
#include "sparse/supernodes.h"

// This gives the solutions, from the right sides, the factor and its structure. The first two
// tensors may have any strides.
CT_KERNEL(sparse_solve, .results = 1, .tensors = 4);
// The same with the values and keys of a triangle. Option: whether its transpose is meant.
CT_KERNEL(sparse_substitute, .results = 1, .tensors = 4, .options = 1);

enum { SIDES, FACTOR, STRUCTURE, VALUES, KEYS, INPUTS };

typedef struct {
  bool is_transposed;
} solving;

static const ct_operation sparse_solve_operation;

static ct_tensor *sparse_solve(ct_invocation *call) {
  ct_tensor *const *in = call->inputs, *b = in[SIDES], *x[4] = {NULL};
  ct_supernodes s = {.n = b->shape.size[0]};
  if (in[FACTOR] && in[STRUCTURE]) {
    if ((x[3] = ct_read_structure(in[STRUCTURE], &s)))
      x[2] = ct_read_vector(in[FACTOR], CT_FLOAT64, ct_triangle_length(&s));
  } else if (in[VALUES] && in[KEYS]) {
    if ((x[3] = ct_read_vector(in[KEYS], CT_INT64, ct_numel(in[KEYS]))))
      x[2] = ct_read_vector(in[VALUES], CT_FLOAT64, ct_numel(in[KEYS]));
  } else {
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "A sparse system needs a factor or a triangle.");
  }
  if (!x[2])
    return NULL;
  if (b->shape.ndim != 2 || b->shape.size[0] != s.n)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "`b` must have %.0f rows, not shape %s.", (double)s.n,
                        ct_shape_text(&b->shape).text);
  const ct_value transposed = {.i64 = ((const solving *)call->arguments)->is_transposed};
  if ((x[1] = ct_on_host(b, CT_FLOAT64, ct_order_like(b))))
    x[0] = ct_empty(&ct_cpu, CT_FLOAT64, &b->shape, ct_order_like(b));
  const ct_kernel *kernel =
      in[FACTOR] && in[STRUCTURE] ? &ct_sparse_solve_kernel : &ct_sparse_substitute_kernel;
  return ct_run_kernel(kernel, x, &transposed) ? x[0] : NULL;
}

// The rule is that of a dense system. The factor only stands for the values, so they get the whole
// gradient, which then also holds for changes that are not symmetric.
static void solve_backward(ag_pass *pass) {
  if (ag_wants(pass, FACTOR)) {
    ct_set_error(CT_ERROR_GRADIENT, "A solution has no gradient for the factor. Detach that.");
    return;
  }
  ct_tensor *const *kept = pass->node->kept;
  ct_tensor *values = kept[VALUES] ? ag_input(pass->node, VALUES) : NULL;
  if (kept[VALUES] && !values)
    return;
  const solving other = {!((const solving *)pass->arguments)->is_transposed};
  ct_tensor *back = pass->gradients[SIDES] =
      ct_run(&sparse_solve_operation, &other, INPUTS,
             (ct_tensor *[]){pass->grad, kept[FACTOR], kept[STRUCTURE], values, kept[KEYS]});
  if (!ag_wants(pass, VALUES))
    return;
  ct_tensor *solution = ag_output(pass->node);
  pass->gradients[VALUES] =
      ag_unary(CT_OP_neg, ag_sampled_product(kept[KEYS], other.is_transposed ? back : solution,
                                             other.is_transposed ? solution : back));
}

static void list_labels(const void *data, ct_links *links) {
  for (int64_t row = 0; row < links->columns; row++)
    ct_add_link(links, ((const int64_t *)ct_data(data))[row], row);
}

// An element depends on its own block of a block diagonal matrix, and on those rows of its own
// right side. A triangle counts as one block.
static ct_tensor *solve_sparsity(ag_flow *flow) {
  ct_tensor *const *kept = flow->node->kept;
  const int64_t n = flow->shape->size[0];
  ct_supernodes s = {.count = 1};
  ct_tensor *labels = !kept[STRUCTURE] ? ct_full(&ct_cpu, &(ct_shape){1, {n}}, ct_row_major(),
                                                 ct_scalar_int(0), CT_INT64)
                      : ct_read_structure(kept[STRUCTURE], &s) ? ct_label_trees(&s, true)
                                                               : NULL;
  ct_links blocks, entries;
  if (!(labels = ct_on_host(labels, CT_INT64, ct_row_major())) ||
      !ct_make_links(s.count, n, list_labels, labels, &blocks))
    return NULL;
  ct_tensor *of_rows = flow->inputs[SIDES];
  if (flow->inputs[VALUES] != flow->none) {
    if (!ct_links_of_keys(kept[KEYS], n, n, &entries))
      return NULL;
    entries.columns = ct_numel(kept[KEYS]);
    for (int64_t k = 0; k < ct_link_count(&entries); k++)
      entries.at[k] = (int32_t)k;
    ct_tensor *own = ag_unite_linked(flow, flow->inputs[VALUES], 0, &entries);
    of_rows = ag_unite(flow, of_rows, ct_unsqueeze(own, 1));
  }
  if (!of_rows || of_rows == flow->none)
    return of_rows ? ag_dense_sparsity(flow) : NULL;
  ct_tensor *of_blocks = ag_unite_linked(flow, of_rows, 0, &blocks);
  ct_tensor *column = ct_unsqueeze(labels, 1);
  if (!of_blocks || !column)
    return NULL;
  const ct_selection rows = {{2, {n, of_blocks->shape.size[1]}},
                             .subscripts = {{.positions = column}, {.step = 1, .along = 1}}};
  return ct_take(of_blocks, &rows);
}

// The right sides of all cases stand side by side in one system.
static ct_tensor *solve_batch(ct_batch *batch) {
  for (int i = FACTOR; i < INPUTS; i++) {
    if (batch->is_batched[i])
      return NULL;
  }
  const ct_shape each = ag_case_shape(batch, SIDES);
  const ct_order swap = {{1, 0, 2}};
  batch->inputs[SIDES] = ag_reshape(ag_permute(batch->inputs[SIDES], swap),
                                    &(ct_shape){2, {each.size[0], batch->size * each.size[1]}});
  ct_tensor *all = ct_run(&sparse_solve_operation, batch->arguments, INPUTS, batch->inputs);
  return ag_permute(ag_reshape(all, &(ct_shape){3, {each.size[0], batch->size, each.size[1]}}),
                    swap);
}

static bool keep_all_but_sides(const ct_invocation *call, int i) {
  (void)call;
  return i != SIDES;
}

CT_OPERATION(sparse_solve,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, b), CT_INPUT(TENSOR, factor),
                                         CT_INPUT(TENSOR, structure), CT_INPUT(TENSOR, values),
                                         CT_INPUT(TENSOR, keys),
                                         CT_FIELD(FLAG, solving, is_transposed)),
             .argument_bytes = sizeof(solving), .optional_from = FACTOR, .forward = sparse_solve,
             .backward = solve_backward, .sparsity = solve_sparsity, .batch = solve_batch,
             .keeps = keep_all_but_sides);
