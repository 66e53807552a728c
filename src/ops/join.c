// Tensors joined along a dimension, and repeated.
#include <inttypes.h>

#include "compute/checks.h"
#include "compute/layout.h"
#include "ops/mapping.h"

typedef struct {
  int dim;
} concatenation;

// If the result is recorded, its arguments also say where each part starts.
typedef struct {
  int dim;
  int64_t starts[];
} placement;

static ct_tensor *concatenate(ct_invocation *call) {
  int dim = ((const concatenation *)call->arguments)->dim;
  ct_tensor *out = ct_cat(call->inputs, call->count, dim);
  if (!out || !ag_tracks(call->inputs, call->count))
    return out;
  call->extra_bytes = (size_t)call->count * sizeof(int64_t);
  placement *a = ct_workspace(1, sizeof *a + call->extra_bytes);
  if (!(call->arguments = a))
    return NULL;
  a->dim = dim;
  for (int64_t i = 0, start = 0; i < call->count; start += call->inputs[i++]->shape.size[dim])
    a->starts[i] = start;
  return out;
}

static void cat_backward(ag_pass *pass) {
  const placement *a = pass->arguments;
  for (int i = 0; i < pass->node->count; i++) {
    ag_note_all_used(pass, i);
    if (ag_wants(pass, i) &&
        !(pass->gradients[i] = ag_narrow(pass->grad, a->dim, a->starts[i],
                                         pass->node->edges[i]->shape.size[a->dim])))
      return;
  }
}

static ct_tensor *batch_cat(ct_batch *batch) {
  for (int i = 0; i < batch->call.count; i++)
    batch->inputs[i] = ag_for_all_cases(batch, i);
  return ag_cat(batch->inputs, batch->call.count,
                ((const concatenation *)batch->arguments)->dim + 1);
}

static ct_tensor *cat_sparsity(ag_flow *flow) {
  const placement *a = flow->arguments;
  const int count = flow->node->count;
  for (int i = 0; i < count; i++) {
    ct_shape part = *flow->shape;
    part.size[a->dim] = (i + 1 < count ? a->starts[i + 1] : part.size[a->dim]) - a->starts[i];
    if (!(flow->inputs[i] = ct_expand(flow->inputs[i], &part)))
      return NULL;
  }
  return ct_cat(flow->inputs, count, a->dim);
}

ct_tensor *ag_cat(ct_tensor *const *parts, int count, int dim) {
  static const ct_operation operation = {"cat",
                                         .argument_bytes = sizeof(placement),
                                         .flags = CT_TAKES_COMPLEX,
                                         .forward = concatenate,
                                         .backward = cat_backward,
                                         .sparsity = cat_sparsity,
                                         .batch = batch_cat};
  return ct_run(&operation, &(placement){dim}, count, parts);
}

typedef struct {
  int64_t dim;
} joining;

static bool is_void(const ct_tensor *x) {
  return x->shape.ndim == 1 && x->shape.size[0] == 0;
}

// As in PyTorch, an empty vector joins with any shape.
static ct_tensor *cat(ct_invocation *call) {
  int first = 0, dim;
  while (first < call->count - 1 && is_void(call->inputs[first]))
    first++;
  ct_shape empty = call->inputs[first]->shape;
  if (empty.ndim == 0)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "0-d tensors have no dimension to join along. Use `tch_stack()`.");
  ct_tensor **parts = ct_workspace(call->count, sizeof(ct_tensor *));
  if (!parts || !ct_find_dim(((const joining *)call->arguments)->dim, empty.ndim, "dim", &dim))
    return NULL;
  empty.size[dim] = 0;
  const ct_device *device = ct_device_of(call->inputs[first]);
  for (int i = 0; i < call->count; i++) {
    ct_tensor *x = call->inputs[i];
    parts[i] = is_void(x) ? ag_to_device(ag_reshape(x, &empty), device) : x;
  }
  return ag_cat(parts, call->count, dim);
}

CT_OPERATION(cat,
             .parameters = CT_PARAMETERS(CT_INPUT(OPERANDS, tensors),
                                         CT_FIELD(WHOLE, joining, dim)),
             .argument_bytes = sizeof(joining), .flags = CT_TAKES_COMPLEX, .forward = cat);

static ct_tensor *stack(ct_invocation *call) {
  int dim = ((const concatenation *)call->arguments)->dim;
  const ct_shape *shape = &call->inputs[0]->shape;
  ct_tensor **parts = ct_workspace(call->count, sizeof(ct_tensor *));
  for (int i = 0; parts && i < call->count; i++) {
    if (!ct_shape_equal(&call->inputs[i]->shape, shape))
      return CT_FAIL_NULL(CT_ERROR_SHAPE, "`tensors` must have one shape, not both %s and %s.",
                          ct_shape_text(shape).text, ct_shape_text(&call->inputs[i]->shape).text);
    parts[i] = ag_unsqueeze(call->inputs[i], dim);
  }
  return parts ? ag_cat(parts, call->count, dim) : NULL;
}

CT_OPERATION(stack,
             .parameters = CT_PARAMETERS(CT_INPUT(OPERANDS, tensors),
                                         CT_FIELD(NEW_DIM, concatenation, dim)),
             .argument_bytes = sizeof(concatenation), .flags = CT_TAKES_COMPLEX, .forward = stack);

typedef struct {
  ct_wholes repeats;
  int dim;
} repeating;

static ct_tensor *repeat_all(ct_tensor *x, int dim, int64_t times) {
  if (!ct_rank_check(x->shape.ndim + 1))
    return NULL;
  ct_shape stretched = ct_shape_with(x->shape, dim + 1, times), shape = x->shape;
  if (!(x = ag_expand(ag_unsqueeze(x, dim + 1), &stretched)))
    return NULL;
  shape.size[dim] *= times;
  return ag_reshape(x, &shape);
}

static ct_tensor *repeat_interleave(ct_invocation *call) {
  const repeating *a = call->arguments;
  ct_tensor *x = call->inputs[0];
  if (a->dim < 0)
    x = ag_reshape(x, &(ct_shape){1, {ct_numel(x)}});
  if (!x || !ct_check_has_dims(&x->shape, "input"))
    return NULL;
  int dim = (int)ct_max(a->dim, 0);
  int64_t total = 0, size = x->shape.size[dim];
  bool is_valid = a->repeats.count == 1 || a->repeats.count == size;
  for (int64_t i = 0; i < a->repeats.count; i++) {
    is_valid &= a->repeats.at[i] >= 0;
    total = ct_min(total + ct_max(a->repeats.at[i], 0), CT_MAX_NUMEL + 1);
  }
  if (!is_valid)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT,
                        "`repeats` must be 1 or %" PRId64 " counts, none negative.", size);
  if (a->repeats.count == 1)
    return repeat_all(x, dim, total);
  ct_tensor *positions = ct_empty(&ct_cpu, CT_INT64, &(ct_shape){1, {total}}, ct_row_major());
  for (int64_t i = 0, *next = positions ? ct_data(positions) : NULL; next && i < size; i++) {
    for (int64_t left = a->repeats.at[i]; left > 0; left--)
      *next++ = i;
  }
  return ag_slices(x, dim, positions);
}

CT_OPERATION(repeat_interleave,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input),
                                         CT_FIELD(WHOLES, repeating, repeats),
                                         CT_OPTIONAL(DIM, repeating, dim)),
             .argument_bytes = sizeof(repeating), .flags = CT_TAKES_COMPLEX,
             .forward = repeat_interleave);
