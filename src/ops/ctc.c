// The loss of connectionist temporal classification, for each sequence of a batch.
#include "compute/copy.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "ops/ops.h"

enum { LOG_PROBS, TARGETS, INPUT_LENGTHS, TARGET_LENGTHS, INPUTS };

typedef struct {
  int64_t blank;
} aligning;

// The results are the losses and their gradients. The inputs are log probabilities of shape {time,
// batch, classes}, and in int64 the targets and the two lengths. All are row-major. Targets are a
// matrix with a row for each sequence, or one vector. The option is the blank. The kernel checks
// the lengths and the labels. It computes no gradients if that result has no dimensions.
CT_KERNEL(ctc_loss, .results = 2, .tensors = 6, .options = 1);

static ct_tensor *losses_and_slopes(ct_invocation *call) {
  ct_tensor *const *inputs = call->inputs, *x[2 + INPUTS];
  const ct_tensor *p = inputs[LOG_PROBS];
  const ct_device *device = ct_device_of(p);
  const ct_shape batch = {1, {p->shape.size[1]}}, none = {0};
  if (!(x[0] = ct_empty(device, p->dtype, &batch, ct_row_major())) ||
      !(x[1] = call->results[1] =
            ct_empty(device, p->dtype, ag_tracks(inputs, 1) ? &p->shape : &none, ct_row_major())))
    return NULL;
  for (int i = 0; i < INPUTS; i++) {
    if (!(x[2 + i] = ct_dense(ct_to_device(inputs[i], device), i == LOG_PROBS ? p->dtype : CT_INT64,
                              ct_row_major())))
      return NULL;
  }
  const ct_value blank = {.i64 = ((const aligning *)call->arguments)->blank};
  return ct_run_kernel(&ct_ctc_loss_kernel, x, &blank) ? x[0] : NULL;
}

static void ctc_backward(ag_pass *pass) {
  ct_tensor *slopes = ag_result(pass->node, 1), *input = ag_input(pass->node, LOG_PROBS);
  if (slopes && input)
    slopes = ag_without_rule(slopes, "The gradient of `tch_ctc_loss()`", &input, 1);
  pass->gradients[LOG_PROBS] = ag_chain(ag_unsqueeze(pass->grad, 1), slopes);
}

static ct_tensor *ctc_loss(ct_invocation *call) {
  static const char *const names[] = {"losses", "slopes", NULL};
  static const ct_operation with_slopes = {"ctc_loss",
                                           .argument_bytes = sizeof(aligning),
                                           .result_names = names,
                                           .constant_results = 2,
                                           .forward = losses_and_slopes,
                                           .backward = ctc_backward,
                                           .keeps = ag_keep_all};
  ct_tensor *const *x = call->inputs;
  const ct_shape *shape = &x[LOG_PROBS]->shape, *targets = &x[TARGETS]->shape;
  if (shape->ndim != 3 || ct_numel(x[LOG_PROBS]) == 0)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`log_probs` must have the shape {time, batch, classes} and hold values, "
                        "but has shape %s.",
                        ct_shape_text(shape).text);
  if (ct_numel(x[INPUT_LENGTHS]) != shape->size[1] || ct_numel(x[TARGET_LENGTHS]) != shape->size[1])
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`input_lengths` and `target_lengths` must have one number "
                        "for each sequence, which is the second size of `log_probs`.");
  if (targets->ndim != 1 && (targets->ndim != 2 || targets->size[0] != shape->size[1]))
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`targets` must be a vector, or have a row for each sequence, but has "
                        "shape %s.",
                        ct_shape_text(targets).text);
  const char *const arguments[] = {NULL, "`targets`", "`input_lengths`", "`target_lengths`"};
  ct_tensor *inputs[INPUTS] = {x[LOG_PROBS]};
  for (int i = TARGETS; i < INPUTS; i++)
    inputs[i] = ag_exact(x[i], CT_INT64, arguments[i]);
  return ct_run(&with_slopes, call->arguments, INPUTS, inputs);
}

CT_OPERATION(ctc_loss,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, log_probs), CT_INPUT(UNROUNDED, targets),
                                         CT_INPUT(UNROUNDED, input_lengths),
                                         CT_INPUT(UNROUNDED, target_lengths),
                                         CT_FIELD(COUNT, aligning, blank)),
             .argument_bytes = sizeof(aligning), .wide = 1, .forward = ctc_loss);
