// Lists of views that together cover a tensor.
#include <inttypes.h>
#include <limits.h>

#include "compute/checks.h"
#include "ops/ops.h"

typedef struct {
  ct_wholes split_size_or_sections;
  int64_t chunks;
  int dim;
} splitting;

// `count` parts along `dim`, with those `sizes` or, if that is NULL, of `size` as far as it goes.
static ct_tensor *cut(ct_invocation *call, int64_t count, const int64_t *sizes, int64_t size,
                      bool drops_dim) {
  ct_tensor *x = call->inputs[0];
  int dim = ((const splitting *)call->arguments)->dim;
  if (count > INT_MAX)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "%" PRId64 " parts are too many for a list.", count);
  enum { BYTES_PER_PART = 1024 };
  if (!ct_memory_check(count * BYTES_PER_PART) ||
      !(call->results = ct_workspace(count + 1, sizeof(ct_tensor *))))
    return NULL;
  ct_window window = ct_whole_window(&x->shape);
  int64_t stride = window.strides[dim], done = 0;
  for (int d = dim; drops_dim && d + 1 < x->shape.ndim; d++)
    window.strides[d] = window.strides[d + 1];
  if (drops_dim)
    window.shape = ct_shape_without(window.shape, dim);
  for (call->result_count = 0; call->result_count < count; call->result_count++) {
    int64_t length = sizes ? sizes[call->result_count] : ct_min(size, x->shape.size[dim] - done);
    if (!drops_dim)
      window.shape.size[dim] = length;
    window.offset = done * stride;
    if (!(call->results[call->result_count] = ag_view_of(x, &window)))
      return NULL;
    done += length;
  }
  return x;
}

static bool find_total(const ct_invocation *call, int64_t *total) {
  const ct_shape *shape = &call->inputs[0]->shape;
  *total = shape->ndim > 0 ? shape->size[((const splitting *)call->arguments)->dim] : 0;
  return ct_check_has_dims(shape, "input");
}

static ct_tensor *split(ct_invocation *call) {
  ct_wholes sizes = ((const splitting *)call->arguments)->split_size_or_sections;
  int64_t total, sum = 0;
  if (!find_total(call, &total))
    return NULL;
  if (sizes.count == 1 && sizes.at[0] > 0)
    return cut(call, ct_max(ct_ceil_div(total, sizes.at[0]), 1), NULL, sizes.at[0], false);
  for (int64_t i = 0; i < sizes.count && sum <= total; i++)
    sum += sizes.at[i] < 0 ? total + 1 : sizes.at[i];
  if (sum != total)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "The sizes of the parts must add up to %" PRId64 ".",
                        total);
  return cut(call, sizes.count, sizes.at, 0, false);
}

static ct_tensor *chunk(ct_invocation *call) {
  int64_t total, chunks = ((const splitting *)call->arguments)->chunks;
  if (!find_total(call, &total))
    return NULL;
  if (chunks < 1 || chunks > INT_MAX)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT,
                        "`chunks` must be a whole number from 1 to %d, not %" PRId64 ".", INT_MAX,
                        chunks);
  int64_t size = ct_ceil_div(total, chunks);
  return cut(call, total > 0 ? ct_ceil_div(total, size) : chunks, NULL, size, false);
}

static ct_tensor *unbind(ct_invocation *call) {
  int64_t total;
  return find_total(call, &total) ? cut(call, total, NULL, 1, true) : NULL;
}

#define PARTS(id, ...)                                                                       \
  CT_OPERATION(id, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), __VA_ARGS__),        \
               .argument_bytes = sizeof(splitting), .flags = CT_GIVES_VIEWS | CT_GIVES_LIST, \
               .forward = (id))

PARTS(split, CT_FIELD(WHOLES, splitting, split_size_or_sections), CT_FIELD(DIM, splitting, dim));
PARTS(chunk, CT_FIELD(WHOLE, splitting, chunks), CT_FIELD(DIM, splitting, dim));
PARTS(unbind, CT_FIELD(DIM, splitting, dim));
