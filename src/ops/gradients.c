// What the host does with histories, as operations, so that a graph can repeat it.
#include "compute/cast.h"
#include "compute/elementwise.h"
#include "ops/mapping.h"

// The inputs are the outputs to differentiate, their seeds or NULLs, and then the variables.
typedef struct {
  int outputs;
  bool retain_graph, create_graph;
} differentiating;

static ct_tensor *gradients(ct_invocation *call) {
  const differentiating *a = call->arguments;
  ct_tensor *const *seeds = call->inputs + a->outputs, *const *variables = seeds + a->outputs;
  call->result_count = call->count - 2 * a->outputs;
  call->results = ct_workspace(call->result_count + 1, sizeof(ct_tensor *));
  return call->results && ag_backward(&(ag_request){a->outputs, call->inputs, seeds,
                                                    call->result_count, variables, call->results,
                                                    a->retain_graph, a->create_graph, NULL})
             ? ct_scalar_bool(true)
             : NULL;
}

// The cases do not depend on each other, and each has its own copy of the variables. So one
// backward pass gives all their gradients.
static ct_tensor *batch_gradients(ct_batch *batch) {
  const int outputs = ((const differentiating *)batch->arguments)->outputs;
  for (int i = 0; i < outputs; i++) {
    ct_tensor *output = ag_for_all_cases(batch, i), **seed = &batch->inputs[outputs + i];
    if (!(batch->inputs[i] = output))
      return NULL;
    *seed = *seed ? ag_reshape(ag_for_all_cases(batch, outputs + i), &output->shape)
                  : ag_expand(ag_cast(ct_scalar(1), output->dtype), &output->shape);
    if (!*seed)
      return NULL;
  }
  return ct_dispatch(&batch->call);
}

const ct_operation ag_gradients_operation = {"gradients",
                                             .argument_bytes = sizeof(differentiating),
                                             .optional_from = CT_ALL_OPTIONAL,
                                             .flags = CT_TAKES_COMPLEX | CT_GIVES_LIST |
                                                      CT_DIFFERENTIATES,
                                             .forward = gradients,
                                             .batch = batch_gradients};

bool ag_gradients(const ag_request *request) {
  const int outputs = request->count, count = 2 * outputs + request->input_count;
  ct_tensor **inputs = ct_workspace(count + 1, sizeof(ct_tensor *));
  for (int i = 0; inputs && i < count; i++) {
    inputs[i] = i < outputs       ? request->outputs[i]
                : i < 2 * outputs ? request->seeds[i - outputs]
                                  : request->inputs[i - 2 * outputs];
  }
  const differentiating arguments = {outputs, request->retain_graph, request->create_graph};
  ct_invocation call = {&ag_gradients_operation, &arguments, count, .inputs = inputs};
  if (!inputs || !ct_dispatch(&call))
    return false;
  for (int k = 0; k < request->input_count; k++)
    request->results[k] = call.results[k];
  return true;
}

static ct_tensor *set_requires_grad(ct_invocation *call) {
  return ag_set_requires_grad(call->inputs[0], *(const bool *)call->arguments) ? call->inputs[0]
                                                                               : NULL;
}

bool ag_require_grad(ct_tensor *x, bool wanted) {
  static const ct_operation operation = {"requires_grad_", .argument_bytes = sizeof wanted,
                                         .flags = CT_TAKES_COMPLEX | CT_WRITES | CT_WRITES_HISTORY,
                                         .forward = set_requires_grad, .batch = ag_batch_as_is};
  return wanted == ag_requires_grad(x) || ct_run(&operation, &wanted, 1, &x);
}
