// Order along a dimension, and searches in it.
#include "compute/sort.h"

#include "compute/elementwise.h"
#include "ops/mapping.h"

static ct_tensor *from_one(ct_tensor *positions) {
  return ct_binary(CT_OP_add, positions, ct_scalar_int(1));
}

typedef struct {
  int dim;
  bool descending;
  ct_shape k; // the 0-based start and the length of the part of the order that is wanted
} sorting;

static ct_tensor *sort(ct_invocation *call) {
  const sorting *a = call->arguments;
  ct_tensor *given = call->inputs[0], *x = given->shape.ndim > 0 ? given : ag_unsqueeze(given, 0);
  if (!x)
    return NULL;
  int64_t size = x->shape.size[a->dim];
  ct_shape part = a->k.ndim < 0 ? (ct_shape){2, {0, size}} : a->k;
  if (part.ndim != 2 || part.size[0] + part.size[1] > size)
    return CT_FAIL_NULL(CT_ERROR_INDEX, "`k` is more than the %.0f elements along `dim`.",
                        (double)size);
  ct_tensor *positions = ct_argselect(x, a->dim, a->descending, part.size[0], part.size[1]);
  if (!positions)
    return NULL;
  ct_selection selection = ct_selection_along(ag_note_moving(positions, ag_moves(x)), a->dim);
  ct_tensor *values = ag_take(x, &selection);
  call->results[1] = from_one(positions);
  if (x == given || ct_numel(positions) != 1)
    return values;
  call->results[1] = ag_reshape(call->results[1], &given->shape);
  return ag_reshape(values, &given->shape);
}

CT_OPERATION(sort,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(DIM, sorting, dim),
                                         CT_FIELD(FLAG, sorting, descending),
                                         CT_OPTIONAL(SHAPE, sorting, k)),
             .argument_bytes = sizeof(sorting), .result_names = CT_NAMES("values", "indices"),
             .forward = sort, .batch = ag_batch_along_dims);

typedef struct {
  bool right;
} searching;

static ct_tensor *search(ct_invocation *call) {
  bool right = ((const searching *)call->arguments)->right;
  return from_one(ct_search(call->inputs[0], call->inputs[1], right));
}

CT_OPERATION(search,
             .parameters = CT_PARAMETERS(CT_INPUT(COMPARAND, sorted_sequence),
                                         CT_INPUT(COMPARAND, input),
                                         CT_FIELD(FLAG, searching, right)),
             .argument_bytes = sizeof(searching), .forward = search);
