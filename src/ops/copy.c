// The same values in another dtype, on another device or in other memory. All share one rule, since
// the backward pass gives each gradient the shape, dtype and device of its input.
#include "compute/copy.h"

#include <stdio.h>
#include <string.h>

#include "compute/cast.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/launch.h"
#include "ops/mapping.h"

typedef struct {
  ct_dtype dtype;
  const ct_device *device;
} conversion;

typedef struct {
  ct_dtype dtype;
  char name[64];
} checking;

static checking checking_for(ct_dtype dtype, const char *name) {
  checking own = {dtype, ""};
  strncat(own.name, name, sizeof own.name - 1);
  return own;
}

static void pass_on(ag_pass *pass) {
  pass->gradients[0] = pass->grad;
  ag_note_all_used(pass, 0);
}

static ct_tensor *copy_by(const ct_operation *operation, ct_tensor *x, const void *arguments) {
  return ct_run(operation, arguments, 1, &x);
}

static ct_tensor *broadcast(ct_invocation *call) {
  return ct_expand(call->inputs[0], call->arguments);
}

static ct_tensor *batch_copy(ct_batch *batch) {
  if (batch->call.operation->forward != broadcast)
    return ag_batch_as_is(batch);
  const ct_shape *own = batch->arguments;
  if (!ct_rank_check(own->ndim + 1))
    return NULL;
  const ct_shape shape = ct_shape_with(*own, 0, batch->size);
  return ag_expand(ag_aligned(batch, 0, own->ndim), &shape);
}

// clang-format off
#define COPY_BY(function, bytes) {"copy", .argument_bytes = (bytes), .flags = CT_TAKES_COMPLEX, \
  .forward = (function), .backward = pass_on, .sparsity = ag_elementwise_sparsity, .batch = batch_copy}
// clang-format on

static ct_tensor *cast(ct_invocation *call) {
  return ct_cast(call->inputs[0], *(const ct_dtype *)call->arguments);
}

ct_tensor *ag_cast(ct_tensor *x, ct_dtype dtype) {
  static const ct_operation operation = COPY_BY(cast, sizeof dtype);
  return x && x->dtype == dtype ? x : copy_by(&operation, x, &dtype);
}

static ct_tensor *cast_checked(ct_invocation *call) {
  const checking *to = call->arguments;
  return ct_cast_checked(call->inputs[0], to->dtype, to->name);
}

ct_tensor *ag_cast_checked(ct_tensor *x, ct_dtype dtype, const char *name) {
  static const ct_operation operation = COPY_BY(cast_checked, sizeof(checking));
  const checking arguments = checking_for(dtype, name);
  return copy_by(&operation, x, &arguments);
}

static ct_tensor *cast_exactly(ct_invocation *call) {
  const checking *to = call->arguments;
  ct_tensor *x = call->inputs[0], *exact = ct_cast(x, to->dtype);
  char problem[96];
  snprintf(problem, sizeof problem,
           "which a tensor of %s cannot hold. Convert the tensor, or the value.",
           ct_dtype_name(to->dtype));
  return ct_refuse(x, ct_binary(CT_OP_ne, exact, x), CT_ERROR_VALUE, to->name, problem) ? exact
                                                                                        : NULL;
}

ct_tensor *ag_exact(ct_tensor *x, ct_dtype dtype, const char *name) {
  static const ct_operation operation = COPY_BY(cast_exactly, sizeof(checking));
  if (ct_is_inexact(dtype) || (x && (x->dtype == dtype || ct_is_complex(x->dtype))))
    return ag_cast(x, dtype);
  const checking arguments = checking_for(dtype, name);
  return copy_by(&operation, x, &arguments);
}

static ct_tensor *move(ct_invocation *call) {
  return ct_to_device(call->inputs[0], ((const conversion *)call->arguments)->device);
}

ct_tensor *ag_to_device(ct_tensor *x, const ct_device *device) {
  static const ct_operation operation = COPY_BY(move, sizeof(conversion));
  return x && ct_device_of(x) == device ? x
                                        : copy_by(&operation, x, &(conversion){CT_AUTO, device});
}

static ct_tensor *clone(ct_invocation *call) {
  ct_tensor *x = call->inputs[0];
  return ct_clone(x, x->dtype, ct_order_like(x));
}

ct_tensor *ag_clone(ct_tensor *x) {
  static const ct_operation operation = COPY_BY(clone, 0);
  return copy_by(&operation, x, NULL);
}

static ct_tensor *convert(ct_invocation *call) {
  const conversion *to = call->arguments;
  ct_tensor *x = call->inputs[0], *out = ct_empty(to->device, to->dtype, &x->shape, ct_row_major());
  return out && ct_check_range(x, to->dtype, "The tensor") && ct_store(out, x) ? out : NULL;
}

ct_tensor *ag_converted(ct_tensor *x, ct_dtype dtype, const ct_device *device) {
  static const ct_operation operation = COPY_BY(convert, sizeof(conversion));
  return copy_by(&operation, x, &(conversion){dtype, device});
}

static ct_tensor *in_row_major(ct_invocation *call) {
  return ct_dense(call->inputs[0], call->inputs[0]->dtype, ct_row_major());
}

ct_tensor *ag_row_major(ct_tensor *x) {
  static const ct_operation operation = COPY_BY(in_row_major, 0);
  return copy_by(&operation, x, NULL);
}

static ct_tensor *independent(ct_invocation *call) {
  return ct_independent(call->inputs[0]);
}

ct_tensor *ag_independent(ct_tensor *x) {
  static const ct_operation operation = COPY_BY(independent, 0);
  return copy_by(&operation, x, NULL);
}

ct_tensor *ag_expand(ct_tensor *x, const ct_shape *shape) {
  static const ct_operation operation = COPY_BY(broadcast, sizeof *shape);
  return copy_by(&operation, x, shape);
}

// Results without a rule

typedef struct {
  char name[96];
  ct_tensor *x; // for the forward function only
} ruleless;

static ct_tensor *snapshot(ct_invocation *call) {
  return ct_snapshot(((const ruleless *)call->arguments)->x);
}

static void refuse_gradient(ag_pass *pass) {
  ct_set_error(CT_ERROR_GRADIENT,
               "%s has no gradient rule. Use `$detach()` to treat its result as a constant.",
               ((const ruleless *)pass->arguments)->name);
}

ct_tensor *ag_without_rule(ct_tensor *x, const char *name, ct_tensor *const *inputs, int count) {
  static const ct_operation operation = {"no rule", .argument_bytes = sizeof(ruleless),
                                         .flags = CT_TAKES_COMPLEX, .forward = snapshot,
                                         .backward = refuse_gradient};
  if (!ag_tracks(inputs, count))
    return x;
  ct_refuse_graph(); // `x` is no input of the operation
  ruleless arguments = {.x = x};
  snprintf(arguments.name, sizeof arguments.name, "%s", name);
  return ct_run(&operation, &arguments, count, inputs);
}

// For users. The bridge converts the input, and makes every result independent.

static ct_tensor *same(ct_invocation *call) {
  return call->inputs[0];
}

CT_OPERATION(clone, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input)), .flags = CT_TAKES_COMPLEX,
             .forward = same, .batch = ag_batch_as_is);

static ct_tensor *to_tensor(ct_invocation *call) {
  const conversion *to = call->arguments;
  return to->device ? ag_to_device(call->inputs[0], to->device) : call->inputs[0];
}

CT_OPERATION(tensor,
             .parameters = CT_PARAMETERS(CT_FIELD(DEVICE, conversion, device),
                                         CT_FIELD(DTYPE, conversion, dtype),
                                         CT_INPUT(CONVERTED, x)),
             .argument_bytes = sizeof(conversion), .flags = CT_TAKES_COMPLEX, .forward = to_tensor,
             .batch = ag_batch_as_is);

// For a `dtype` argument in which PyTorch lets integers wrap.
static ct_tensor *wrapping_cast(ct_invocation *call) {
  return ag_cast(call->inputs[0], ((const conversion *)call->arguments)->dtype);
}

CT_OPERATION(wrapping_cast,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, x), CT_FIELD(DTYPE, conversion, dtype)),
             .argument_bytes = sizeof(conversion), .flags = CT_TAKES_COMPLEX,
             .forward = wrapping_cast);

static ct_tensor *contiguous(ct_invocation *call) {
  return ag_row_major(call->inputs[0]);
}

CT_OPERATION(contiguous, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input)),
             .flags = CT_TAKES_COMPLEX, .forward = contiguous);

static ct_tensor *evaluate(ct_invocation *call) {
  const ct_device *device = ct_device_of(call->inputs[0]);
  ct_tensor *x = ct_eval(call->inputs[0]);
  return x && (!device->finish || device->finish(device)) ? x : NULL;
}

CT_OPERATION(eval, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, x)),
             .flags = CT_TAKES_COMPLEX | CT_WRITES | CT_UNSEEN, .forward = evaluate);
