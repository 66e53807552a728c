// Second derivatives at corners, such as that of abs() at 0.
//
// At a corner a rule gives the mean of the slopes on all sides. That is right for the gradient of a
// smooth function which is written with corners, such as max(x, 0) + log1p(exp(-abs(x))). It is
// wrong for the Hessian, which multiplies two slopes of one corner and needs both from one side.
//
// A backward pass over a gradient supplies that side. What it carries back to the gradient of an
// input is that input's tangent: how the input moves along the direction that seeded the pass. So a
// recorded rule adds zeros to its gradients, whose only job is to receive the tangents. They pass
// on how much further the result moves than the mean slope says, which is the operation's `excess`,
// and leave the tangents for the operation's own node, which that pass reaches later.
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "ops/ops.h"

enum { GRAD, RESULT };

bool ag_follows_corners = true;

// Zeros of the shape that the gradient of input `i` has before it is summed, or one zero.
static ct_tensor *zeros_for(const ct_node *node, int i, const ct_tensor *gradient) {
  ct_shape shape = gradient ? gradient->shape : (ct_shape){0};
  if (gradient && !ct_shape_broadcast(&shape, &node->edges[i]->shape))
    return NULL;
  ct_dtype dtype = gradient ? gradient->dtype : ag_gradient_dtype(node);
  return ct_snapshot(ag_to_device(ag_zeros(&shape, dtype), node->device));
}

static void corner_backward(ag_pass *pass) {
  ct_node *node = pass->node->edges[RESULT];
  ct_tensor *received[AG_MOST_TANGENTS] = {NULL}, *tangents[AG_MOST_TANGENTS];
  for (int i = 0; i < node->count; i++) {
    received[i] = pass->grads[i];
    if (!(tangents[i] = received[i] ? received[i] : zeros_for(node, i, NULL)))
      return;
  }
  pass->gradients[GRAD] = (*(const ag_excess *)pass->arguments)(node, tangents);
  pass->gradients[RESULT] = ag_zeros(&node->shape, node->dtype);
  if (ag_wants(pass, RESULT))
    ag_leave_tangents(pass, RESULT, received);
}

// The zeros for an element of an input depend on the elements of the result that it goes into. That
// also keeps the variables of one corner out of each other's seeds, where their tangents would mix.
static ct_tensor *corner_sparsity(ag_flow *flow) {
  const ct_node *node = flow->node->edges[RESULT];
  if (ag_is_elementwise(node->operation))
    return ag_elementwise_sparsity(flow);
  if (node->operation->sparsity != ag_reduction_sparsity)
    return ag_dense_sparsity(flow);
  return ag_kept(node, *(const ct_dims *)node->arguments, ag_elementwise_sparsity(flow));
}

static bool add_receivers(ag_pass *pass, ag_excess excess) {
  static const ct_operation operation = {"corner", .argument_bytes = sizeof excess,
                                         .backward = corner_backward, .sparsity = corner_sparsity};
  ct_node *node = pass->node;
  ct_tensor *inputs[] = {pass->grad, ag_placeholder(node)}, *zeros[AG_MOST_TANGENTS];
  for (int i = 0; i < node->count; i++) {
    if (!(zeros[i] = zeros_for(node, i, pass->gradients[i])))
      return false;
  }
  if (!inputs[RESULT] ||
      !ag_record(&(ct_invocation){&operation, &excess, 2, inputs, .result_count = node->count,
                                  .results = zeros}))
    return false;
  for (int i = 0; i < node->count; i++) {
    if (pass->gradients[i] && !(pass->gradients[i] = ag_add(pass->gradients[i], zeros[i])))
      return false;
  }
  return true;
}

typedef struct {
  ct_node *node;
  ag_excess excess;
} corner_arguments;

// The gradients of the excess at the tangents, which are the inputs after the seed. This is one
// operation, because a graph could not tell that the values which it keeps depend on the seed.
static ct_tensor *side_slopes(ct_invocation *call) {
  const corner_arguments *at = call->arguments;
  const int count = call->result_count = call->count - 1;
  ct_tensor *tangents[AG_MOST_TANGENTS];
  for (int i = 0; i < count; i++) {
    if (!(tangents[i] = ct_snapshot(call->inputs[1 + i])) ||
        !ag_set_requires_grad(tangents[i], true))
      return NULL;
  }
  const bool was_recording = ag_set_recording(true);
  ct_tensor *out = at->excess(at->node, tangents);
  ag_set_recording(was_recording);
  return out && ag_backward(&(ag_request){1, &out, call->inputs, count, tangents, call->results,
                                          true, was_recording, NULL})
             ? out
             : NULL;
}

static bool add_side_slopes(ag_pass *pass, ag_excess excess) {
  static const ct_operation operation = {"side slopes", .argument_bytes = sizeof(corner_arguments),
                                         .flags = CT_GIVES_LIST | CT_TAKES_COMPLEX,
                                         .forward = side_slopes};
  const int count = pass->node->count;
  ct_tensor *inputs[1 + AG_MOST_TANGENTS] = {pass->grad};
  for (int i = 0; i < count; i++)
    inputs[1 + i] =
        pass->tangents[i] ? pass->tangents[i] : zeros_for(pass->node, i, pass->gradients[i]);
  ct_invocation call = {&operation, &(corner_arguments){pass->node, excess}, 1 + count,
                        .inputs = inputs};
  if (!ct_dispatch(&call))
    return false;
  for (int i = 0; i < count; i++) {
    if (pass->gradients[i] && !(pass->gradients[i] = ag_add(pass->gradients[i], call.results[i])))
      return false;
  }
  return true;
}

void ag_turn_corners(ag_pass *pass, ag_excess excess) {
  bool succeeded = true, has_tangents = false;
  for (int i = 0; i < pass->node->count; i++) {
    succeeded &= !ag_wants(pass, i) || pass->gradients[i];
    has_tangents |= pass->tangents[i] != NULL;
  }
  succeeded = succeeded && (!has_tangents || add_side_slopes(pass, excess)) &&
              (!ag_follows_corners || !ag_tracks(&pass->grad, 1) || add_receivers(pass, excess));
  for (int i = 0; !succeeded && i < pass->node->count; i++)
    pass->gradients[i] = NULL;
}

ct_tensor *ag_with_tip(ct_tensor *gradient, ct_tensor *grad, ct_tensor *y, ct_tensor *x) {
  if (!ag_is_recording())
    return gradient;
  ct_tensor *move = ag_only(ct_binary(CT_OP_eq, y, ct_scalar(0)), ag_sub(x, ct_snapshot(x)));
  return ag_add(gradient, ag_chain(grad, ag_unary(CT_OP_sqrt, move)));
}
