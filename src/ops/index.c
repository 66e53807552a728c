// PyTorch's gathers and scatters, by tensors of 1-based positions.
#include "compute/checks.h"
#include "compute/layout.h"
#include "ops/mapping.h"

typedef struct {
  int64_t size;
  const char *name;
} bounds;

static ct_tensor *check_positions(ct_invocation *call) {
  const bounds *a = call->arguments;
  return ct_positions(call->inputs[0], a->size, a->name ? a->name : "`index`");
}

CT_OPERATION(positions,
             .parameters = CT_PARAMETERS(CT_INPUT(INDEX, index), CT_FIELD(COUNT, bounds, size)),
             .argument_bytes = sizeof(bounds), .flags = CT_ON_HOST, .forward = check_positions,
             .batch = ag_batch_as_is);

ct_tensor *ag_positions(ct_tensor *index, int64_t size, const char *name) {
  return ct_run(&positions_operation, &(bounds){size, name}, 1, &index);
}

// 0-based, in row-major order.
static ct_tensor *nonzero(ct_invocation *call) {
  ct_tensor *x = call->inputs[0];
  return ct_nonzero(ct_reshape(x, &(ct_shape){1, {ct_numel(x)}}));
}

CT_OPERATION(nonzero, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input)),
             .flags = CT_TAKES_COMPLEX | CT_SHAPED_BY_VALUES, .forward = nonzero);

ct_tensor *ag_nonzero(ct_tensor *x) {
  return ct_run(&nonzero_operation, NULL, 1, &x);
}

ct_tensor *ag_slices(ct_tensor *x, int dim, ct_tensor *positions) {
  if (!x || !positions)
    return NULL;
  ct_selection selection = {.shape = x->shape};
  selection.shape.size[dim] = ct_numel(positions);
  for (int d = 0; d < x->shape.ndim; d++) {
    selection.subscripts[d] = (ct_subscript){.step = d != dim, .along = d};
    if (d > dim)
      positions = ct_unsqueeze(positions, positions ? positions->shape.ndim : 0);
  }
  selection.subscripts[dim].positions = positions;
  return positions ? ag_take(x, &selection) : NULL;
}

typedef struct {
  int dim;
} slicing;

static ct_tensor *index_select(ct_invocation *call) {
  int dim = ((const slicing *)call->arguments)->dim;
  ct_tensor *given = call->inputs[0], *index = call->inputs[1];
  ct_tensor *x = given->shape.ndim > 0 ? given : ag_unsqueeze(given, 0);
  if (index->shape.ndim > 1)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "`index` must be a vector, not a tensor of shape %s.",
                        ct_shape_text(&index->shape).text);
  ct_tensor *slices = x ? ag_slices(x, dim, ag_positions(index, x->shape.size[dim], "`index`")) : x;
  return x != given && ct_numel(index) == 1 ? ag_reshape(slices, &given->shape) : slices;
}

CT_OPERATION(index_select,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(DIM, slicing, dim),
                                         CT_INPUT(INDEX, index)),
             .argument_bytes = sizeof(slicing), .flags = CT_TAKES_COMPLEX, .forward = index_select,
             .moved = 1);

typedef struct {
  ct_shape size;
  bool accumulate;
} scattering;

// From input `first` on there is NULL or 1-based positions for each dimension. A dimension with
// NULL runs along the dimension of `size` that is as far from the end.
static bool select_by(ct_selection *selection, const ct_invocation *call, int first) {
  const ct_shape *shape = &call->inputs[0]->shape;
  *selection = (ct_selection){.shape = ((const scattering *)call->arguments)->size};
  for (int d = 0; d < shape->ndim; d++) {
    ct_tensor *index = first + d < call->count ? call->inputs[first + d] : NULL;
    int along = d + selection->shape.ndim - shape->ndim;
    if (index) {
      selection->subscripts[d].positions = ag_positions(index, shape->size[d], "`index`");
      if (!ct_expand(selection->subscripts[d].positions, &selection->shape))
        return false;
    } else if (along >= 0 && selection->shape.size[along] <= shape->size[d]) {
      selection->subscripts[d] = (ct_subscript){.step = 1, .along = along};
    } else {
      return CT_FAIL(CT_ERROR_SHAPE,
                     "`index`, of shape %s, reaches past dimension %d of `input`, of shape %s.",
                     ct_shape_text(&selection->shape).text, d + 1, ct_shape_text(shape).text);
    }
  }
  return true;
}

static ct_tensor *take(ct_invocation *call) {
  ct_selection selection;
  return select_by(&selection, call, 1) ? ag_take(call->inputs[0], &selection) : NULL;
}

CT_OPERATION(take,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_INPUT(INDICES, index),
                                         CT_FIELD(SHAPE, scattering, size)),
             .argument_bytes = sizeof(scattering), .optional_from = 1, .flags = CT_TAKES_COMPLEX,
             .forward = take);

static ct_tensor *put(ct_invocation *call) {
  ct_selection selection;
  bool accumulate = ((const scattering *)call->arguments)->accumulate;
  return select_by(&selection, call, 2) &&
                 ag_put(call->inputs[0], &selection, call->inputs[1], accumulate)
             ? call->inputs[0]
             : NULL;
}

CT_OPERATION(put,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, input), CT_INPUT(TARGET, values),
                                         CT_INPUT(INDICES, index),
                                         CT_FIELD(SHAPE, scattering, size),
                                         CT_FIELD(FLAG, scattering, accumulate)),
             .argument_bytes = sizeof(scattering), .optional_from = 2,
             .flags = CT_TAKES_COMPLEX | CT_WRITES, .forward = put);
