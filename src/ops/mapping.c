#include "ops/mapping.h"

#include <string.h>

ct_tensor *ag_repeat_for_cases(ct_tensor *x, int64_t size) {
  if (!x || !ct_rank_check(x->shape.ndim + 1))
    return NULL;
  const ct_shape shape = ct_shape_with(x->shape, 0, size);
  return ag_expand(x, &shape);
}

ct_tensor *ag_case_of(ct_tensor *x, int64_t number) {
  const ct_shape shape = ct_shape_without(x->shape, 0);
  ct_window window = ct_whole_window(&shape);
  window.offset = number * ct_shape_numel(&shape);
  return ag_view_of(x, &window);
}

ct_shape ag_case_shape(const ct_batch *batch, int i) {
  const ct_shape shape = batch->inputs[i]->shape;
  return batch->is_batched[i] ? ct_shape_without(shape, 0) : shape;
}

ct_tensor *ag_aligned(const ct_batch *batch, int i, int ndim) {
  ct_tensor *x = batch->inputs[i];
  while (batch->is_batched[i] && x && x->shape.ndim <= ndim)
    x = ag_unsqueeze(x, 1);
  return x;
}

ct_tensor *ag_for_all_cases(const ct_batch *batch, int i) {
  return batch->is_batched[i] ? batch->inputs[i]
                              : ag_repeat_for_cases(batch->inputs[i], batch->size);
}

bool ag_batch_window(const ct_tensor *x, ct_window *window) {
  const int ndim = window->shape.ndim;
  if (!ct_rank_check(ndim + 1))
    return false;
  memmove(window->strides + 1, window->strides, (size_t)ndim * sizeof *window->strides);
  window->strides[0] = ct_numel(x) / x->shape.size[0];
  window->shape = ct_shape_with(window->shape, 0, x->shape.size[0]);
  return true;
}

ct_tensor *ag_batch_as_is(ct_batch *batch) {
  for (int i = 1; i < batch->call.count; i++) {
    if (batch->is_batched[i])
      return NULL;
  }
  return ct_dispatch(&batch->call);
}

// Whether batching input `i` could change the dtype of the result. A tensor without dimensions
// takes the precision of one that has some, and a batch of such tensors would not.
static bool would_promote(const ct_batch *batch, int i) {
  const ct_tensor *x = batch->inputs[i];
  for (int k = 0; batch->is_batched[i] && x->shape.ndim == 1 && k < batch->call.count; k++) {
    const ct_tensor *other = batch->inputs[k];
    if (other && !other->is_scalar && other->dtype != x->dtype &&
        ct_dtypes[other->dtype].kind == ct_dtypes[x->dtype].kind)
      return true;
  }
  return false;
}

ct_tensor *ag_batch_by_broadcasting(ct_batch *batch) {
  int ndim = 0;
  for (int i = 0; i < batch->call.count; i++) {
    if (batch->inputs[i] && would_promote(batch, i))
      return NULL;
    ndim = batch->inputs[i] ? (int)ct_max(ndim, ag_case_shape(batch, i).ndim) : ndim;
  }
  for (int i = 0; i < batch->call.count; i++) {
    if (batch->inputs[i] && !(batch->inputs[i] = ag_aligned(batch, i, ndim)))
      return NULL;
  }
  return ct_dispatch(&batch->call);
}

// Shifts the dimensions among the arguments by one. Two cases run one by one instead: an input
// without dimensions, which still accepts dimension 0, and an absent `dim`, which has a meaning of
// its own.
ct_tensor *ag_batch_along_dims(ct_batch *batch) {
  const ct_parameter *parameters = batch->call.operation->parameters;
  for (const ct_parameter *parameter = parameters; parameter->name; parameter++) {
    void *field = (char *)batch->arguments + parameter->offset;
    if (parameter->kind == CT_DIMS)
      *(ct_dims *)field <<= 1;
    if (parameter->kind == CT_DIM && ++*(int *)field == 0)
      return NULL;
  }
  return batch->inputs[0]->shape.ndim > 1 ? ag_batch_as_is(batch) : NULL;
}

ct_tensor *ag_batch_matrices(ct_batch *batch) {
  for (int i = 0; i < batch->call.count; i++) {
    if (batch->inputs[i] && ag_case_shape(batch, i).ndim < 2)
      return NULL;
  }
  return ag_batch_by_broadcasting(batch);
}
