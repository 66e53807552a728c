// An optimizer's step for one parameter.
#include "compute/optim.h"

#include "compute/view.h"
#include "ops/ops.h"

static ct_tensor *optimize(ct_invocation *call) {
  ct_tensor *const *x = call->inputs;
  return ct_optimize(call->arguments, x[0], x[1], x + 2) ? x[0] : NULL;
}

bool ag_optimize(const ct_update *update, ct_tensor *parameter, ct_tensor *grad,
                 ct_tensor *const moments[CT_MOMENTS]) {
  static const ct_operation operation = {"optimize", .argument_bytes = sizeof *update,
                                         .optional_from = 2, .flags = CT_WRITES,
                                         .forward = optimize};
  return ct_run(&operation, update, 2 + CT_MOMENTS,
                (ct_tensor *[]){parameter, grad, moments[0], moments[1], moments[2]});
}

static ct_tensor *unshare(ct_invocation *call) {
  return ct_unshare(call->inputs[0]) ? call->inputs[0] : NULL;
}

bool ag_prepare_step(ct_tensor *parameter) {
  static const ct_operation operation = {"optimize", .flags = CT_WRITES, .forward = unshare};
  return ct_run(&operation, NULL, 1, &parameter) != NULL;
}

// A saved tensor comes back row-major. If parameters are so from the start, sums over them keep
// their order, and training resumes to the same bits.
static ct_tensor *make_row_major(ct_invocation *call) {
  return ct_make_row_major(call->inputs[0]) ? call->inputs[0] : NULL;
}

CT_OPERATION(make_row_major, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, params)),
             .flags = CT_WRITES, .forward = make_row_major);
