// From the values of a sparse matrix with a symmetric pattern to those that its factor takes.
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "core/expr.h"
#include "ops/mapping.h"
#include "sparse/supernodes.h"

// This gives the mean of each entry and its mirror image. Its inputs are the values, and the
// positions, from 1, of the lower triangle and of its mirror image.
CT_KERNEL(symmetric_part, .results = 1, .tensors = 4);
// This copies the values, and fails if one differs from its mirror image. The last tensor has the
// positions of those images, from 1.
CT_KERNEL(stay_symmetric, .results = 1, .tensors = 3);

// The lower triangle of the symmetric part. Subscripts would give the same, but a plan would not
// see that a determinant and a solution share them, and would make the factor twice.
static ct_tensor *symmetric_part(ct_invocation *call) {
  ct_tensor *const *in = call->inputs;
  const int64_t count = ct_numel(in[1]);
  ct_tensor *x[] = {ct_empty(&ct_cpu, CT_FLOAT64, &(ct_shape){1, {count}}, ct_row_major()),
                    ct_read_vector(in[0], CT_FLOAT64, ct_numel(in[0])),
                    ct_read_vector(in[1], CT_INT64, count), ct_read_vector(in[2], CT_INT64, count)};
  return x[1] && x[2] && x[3] && ct_run_kernel(&ct_symmetric_part_kernel, x, NULL) ? x[0] : NULL;
}

static bool select_triangle(const ct_node *node, int i, ct_selection *selection) {
  ct_tensor *positions = ct_eval(ct_binary(CT_OP_sub, node->kept[i], ct_scalar_int(1)));
  if (positions)
    *selection = ct_selection_along(positions, 0);
  return positions != NULL;
}

static void part_backward(ag_pass *pass) {
  ct_tensor *half = ag_mul(pass->grad, ct_scalar(0.5));
  ct_tensor *total =
      ct_full(&ct_cpu, &pass->node->edges[0]->shape, ct_row_major(), ct_scalar_int(0), CT_FLOAT64);
  ct_selection triangle;
  for (int i = 1; i <= 2; i++) {
    if (!total || !select_triangle(pass->node, i, &triangle) ||
        !ag_put(total, &triangle, half, true))
      return;
  }
  pass->gradients[0] = total;
}

static ct_tensor *part_sparsity(ag_flow *flow) {
  ct_selection lower, upper;
  if (!select_triangle(flow->node, 1, &lower) || !select_triangle(flow->node, 2, &upper))
    return NULL;
  return ag_unite(flow, ct_take(flow->inputs[0], &lower), ct_take(flow->inputs[0], &upper));
}

static bool keep_positions(const ct_invocation *call, int i) {
  (void)call;
  return i > 0;
}

CT_OPERATION(symmetric_part,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, values), CT_INPUT(TARGET, lower),
                                         CT_INPUT(TARGET, upper)),
             .forward = symmetric_part, .backward = part_backward, .sparsity = part_sparsity,
             .keeps = keep_positions);

// The determinant of a symmetric matrix comes from the factor of its symmetric part. That has the
// right gradient, but higher derivatives only along changes that are symmetric too. Each such
// change passes through this operation, as the gradient of a gradient, and any other is refused.

typedef struct {
  int64_t order; // 0 for the values and 1 for their gradient, which need no check
} derivative;

static const ct_operation stay_symmetric_operation;

static ct_tensor *stay_symmetric(ct_invocation *call) {
  if (((const derivative *)call->arguments)->order < 2)
    return ct_snapshot(call->inputs[0]);
  const int64_t count = ct_numel(call->inputs[1]);
  ct_tensor *x[] = {ct_empty(&ct_cpu, CT_FLOAT64, &(ct_shape){1, {count}}, ct_row_major()),
                    ct_read_vector(call->inputs[0], CT_FLOAT64, count),
                    ct_read_vector(call->inputs[1], CT_INT64, count)};
  return x[1] && x[2] && ct_run_kernel(&ct_stay_symmetric_kernel, x, NULL) ? x[0] : NULL;
}

static void symmetric_backward(ag_pass *pass) {
  const derivative next = {((const derivative *)pass->arguments)->order + 1};
  pass->gradients[0] =
      ct_run(&stay_symmetric_operation, &next, 2, (ct_tensor *[]){pass->grad, pass->node->kept[1]});
}

CT_OPERATION(stay_symmetric,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, values), CT_INPUT(TARGET, mirrors),
                                         CT_FIELD(COUNT, derivative, order)),
             .argument_bytes = sizeof(derivative), .forward = stay_symmetric,
             .backward = symmetric_backward, .sparsity = ag_elementwise_sparsity,
             .keeps = keep_positions);
