// R's `[` and `[<-`: subscripts become a selection. Evenly spaced positions become a range however
// they were written, so they need no index.
#include <math.h>
#include <stdio.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/launch.h"
#include "ops/ops.h"

// What one subscript chooses, 0-based: `positions`, or if that is NULL a range. A `count` of -1
// stands for failure.
typedef struct {
  int64_t count, start, step;
  ct_tensor *positions;
} choice;

static const choice failure = {.count = -1};

// What it chooses from. `dim` is 0 for a lone subscript, which counts all elements.
typedef struct {
  int64_t size, dim;
  bool assigning;
  const ct_device *device;
} extent;

static choice out_of_range(double position, extent from) {
  char place[48] = "the tensor has";
  if (from.dim > 0)
    snprintf(place, sizeof place, "dimension %d has", (int)from.dim);
  if (!isfinite(position))
    ct_set_error(CT_ERROR_INDEX, "A tensor cannot be indexed by NA, NaN or Inf.");
  else
    ct_set_error(CT_ERROR_INDEX, "Subscript %.0f is out of range: %s %.0f element%s.%s", position,
                 place, (double)from.size, from.size == 1 ? "" : "s",
                 from.assigning && position > 0 ? " A tensor cannot grow; use `c()` or `tch_cat()`."
                                                : "");
  return failure;
}

static ct_tensor *new_positions(int64_t length) {
  return ct_empty(&ct_cpu, CT_INT64, &(ct_shape){1, {length}}, ct_row_major());
}

// Turns evenly spaced positions into a range. Positions are not looked at if they are on a GPU, or
// may differ when a tape is replayed.
static choice choose_positions(ct_tensor *positions) {
  if (positions && ct_numel(positions) > 0 &&
      (ct_varies(positions) || (ct_device_of(positions) != &ct_cpu && ct_numel(positions) > 1)))
    return (choice){.count = ct_numel(positions), .positions = positions};
  if (!(positions = ct_on_host(positions, CT_INT64, ct_row_major())))
    return failure;
  const int64_t *at = ct_data(positions), count = ct_numel(positions);
  int64_t step = count > 1 ? at[1] - at[0] : 1;
  for (int64_t i = 1; i < count; i++) {
    if (step <= 0 || at[i] - at[i - 1] != step)
      return (choice){.count = count, .positions = positions};
  }
  return (choice){count, count > 0 ? at[0] : 0, step, NULL};
}

static choice choose_by_mask(ct_tensor *mask, extent from) {
  int64_t length = ct_numel(mask), last = -1;
  if (length > from.size && (from.dim > 0 || from.assigning)) {
    ct_set_error(CT_ERROR_INDEX,
                 "A logical subscript of length %.0f is too long for %.0f elements.",
                 (double)length, (double)from.size);
    return failure;
  }
  bool is_short = length > 0 && length < from.size;
  ct_tensor *found = ag_nonzero(is_short ? ag_recycle(mask, from.size) : ct_flatten_columns(mask));
  if (!found || (length > from.size && ct_numel(found) > 0 &&
                 !ct_item(ct_slice(found, 0, ct_numel(found) - 1, 1, 1), CT_INT64, &last)))
    return failure;
  return last >= from.size ? out_of_range((double)last + 1, from) : choose_positions(found);
}

static choice choose_all_but(const double *numbers, int64_t length, extent from) {
  ct_tensor *positions = new_positions(from.size);
  if (!positions)
    return failure;
  int64_t *at = ct_data(positions), count = 0;
  for (int64_t i = 0; i < from.size; i++)
    at[i] = i;
  for (int64_t i = 0; i < length; i++) {
    if (numbers[i] <= -1 && -numbers[i] < (double)from.size + 1)
      at[(int64_t)-numbers[i] - 1] = -1;
  }
  for (int64_t i = 0; i < from.size; i++) {
    if (at[i] >= 0)
      at[count++] = i;
  }
  positions->shape.size[0] = count;
  return choose_positions(positions);
}

static choice choose_by_numbers(const double *numbers, int64_t length, extent from) {
  int64_t included = 0, excluded = 0;
  for (int64_t i = 0; i < length; i++) {
    if (!(numbers[i] < (double)from.size + 1 && numbers[i] > -INFINITY))
      return out_of_range(trunc(numbers[i]), from);
    included += numbers[i] >= 1;
    excluded += numbers[i] <= -1;
  }
  if (included > 0 && excluded > 0) {
    ct_set_error(CT_ERROR_INDEX, "A subscript cannot mix positive and negative numbers.");
    return failure;
  }
  if (length == 1 && included == 1)
    return (choice){1, (int64_t)numbers[0] - 1, 1, NULL};
  if (length == 1 && excluded == 1 && (int64_t)fmax(numbers[0], -2) == -1 && from.size > 1)
    return (choice){from.size - 1, 1, 1, NULL};
  if (excluded > 0)
    return choose_all_but(numbers, length, from);
  ct_tensor *positions = new_positions(included);
  for (int64_t i = 0, *next = positions ? ct_data(positions) : NULL; next && i < length; i++) {
    if (numbers[i] >= 1)
      *next++ = (int64_t)numbers[i] - 1;
  }
  return choose_positions(positions);
}

// Takes a matrix with the coordinates of one element in each row. As in R, a row is read from the
// left, and chooses nothing once it meets a zero.
static choice choose_by_coordinates(const double *numbers, int64_t rows, const ct_shape *shape,
                                    bool assigning) {
  ct_tensor *positions = new_positions(rows);
  if (!positions)
    return failure;
  positions->shape.size[0] = 0;
  for (int64_t row = 0; row < rows; row++) {
    int64_t position = 0, stride = 1;
    int d = 0;
    for (; d < shape->ndim && trunc(numbers[d * rows + row]) != 0; stride *= shape->size[d++]) {
      double number = trunc(numbers[d * rows + row]);
      if (!(number >= 1 && number <= (double)shape->size[d]))
        return out_of_range(number, (extent){shape->size[d], d + 1, assigning, NULL});
      position += ((int64_t)number - 1) * stride;
    }
    if (d == shape->ndim)
      ((int64_t *)ct_data(positions))[positions->shape.size[0]++] = position;
  }
  return choose_positions(positions);
}

// Whether any is not a position from 1 to `size`, so that R's other rules apply.
static bool has_special(ct_tensor *index, int64_t size, bool *found) {
  index = ct_is_float(index->dtype) ? ct_cast(index, CT_FLOAT64) : index;
  ct_tensor *is_plain = ct_binary(CT_OP_logical_and, ct_binary(CT_OP_ge, index, ct_scalar_int(1)),
                                  ct_binary(CT_OP_lt, index, ct_scalar_int(size + 1)));
  return ct_any_true(ct_unary(CT_OP_logical_not, is_plain), found);
}

static choice choose_by_index(ct_tensor *index, extent from, const ct_shape *shape) {
  if (!index)
    return (choice){from.size, 0, 1, NULL};
  if (index->is_scalar)
    return choose_by_numbers(ct_data(index), 1, from);
  bool is_on_host = ct_device_of(index) == &ct_cpu, is_special = true;
  if (!ct_check_not_bytes(index, "A subscript") ||
      (!is_on_host && !ct_check_same_device(from.device, ct_device_of(index))))
    return failure;
  if (index->dtype == CT_BOOL)
    return choose_by_mask(index, from);
  bool has_coordinates = from.dim == 0 && shape->ndim > 1 && index->shape.ndim == 2 &&
                         index->shape.size[1] == shape->ndim;
  if ((!is_on_host || ct_varies(index)) && !has_coordinates &&
      !has_special(index, from.size, &is_special))
    return failure;
  if (!is_special)
    return choose_positions(
        ct_binary(CT_OP_sub, ct_cast(ct_flatten_columns(index), CT_INT64), ct_scalar_int(1)));
  if (ct_varies(index))
    ct_refuse_replay(CT_SHAPE_FROM_VALUES);
  const ct_order order = ct_column_major(index->shape.ndim);
  ct_tensor *positions;
  if (!has_coordinates && ct_convert_positions(index, from.size, order, &positions))
    return choose_positions(ct_flatten_columns(positions));
  if (!(index = ct_on_host(index, CT_FLOAT64, order)))
    return failure;
  if (has_coordinates)
    return choose_by_coordinates(ct_data(index), index->shape.size[0], shape, from.assigning);
  return choose_by_numbers(ct_data(index), ct_numel(index), from);
}

static ct_tensor *positions_of(choice chosen, const ct_device *device) {
  if (chosen.positions || chosen.count < 0)
    return chosen.positions;
  ct_tensor *terms[CT_MAX_ARITY] = {ct_scalar_int(chosen.start), ct_count_to(device, chosen.count),
                                    ct_scalar_int(chosen.step)};
  return ct_apply(CT_OP_add_scaled, terms);
}

// In a sparsity trace, positions that move stay a tensor even if they happen to be evenly spaced,
// since a range could not carry that note.
static choice choose_from(ct_tensor *index, extent from, const ct_shape *shape) {
  choice chosen = choose_by_index(index, from, shape);
  if (!ag_moves(index) || index->dtype == CT_BOOL || chosen.count <= 0)
    return chosen;
  ct_tensor *positions = ag_note_moving(ct_eval(positions_of(chosen, from.device)), true);
  return positions ? (choice){.count = chosen.count, .positions = positions} : failure;
}

// The 0-based positions that a subscript chooses along a dimension, for sparse tensors.
static ct_tensor *chosen_along(ct_invocation *call) {
  extent from = *(const extent *)call->arguments;
  from.device = &ct_cpu;
  return positions_of(choose_from(call->inputs[0], from, &(ct_shape){0}), &ct_cpu);
}

CT_OPERATION(chosen,
             .parameters = CT_PARAMETERS(CT_INPUT(SUBSCRIPTS, subscript),
                                         CT_FIELD(COUNT, extent, size),
                                         CT_FIELD(COUNT, extent, dim)),
             .argument_bytes = sizeof(extent), .flags = CT_SHAPED_BY_VALUES,
             .forward = chosen_along);

static bool select_linear(ct_selection *selection, const ct_tensor *x, choice chosen, bool drop) {
  const ct_shape *shape = &x->shape;
  selection->shape = (ct_shape){!drop || chosen.count != 1, {chosen.count}};
  selection->is_linear = (chosen.count > 1 || chosen.positions) && shape->ndim > 1;
  if (chosen.count == 1 && chosen.positions)
    return (selection->subscripts[0].positions = ct_squeeze(chosen.positions, 1)) != NULL;
  for (int d = 0; d < shape->ndim && chosen.count == 1; d++) {
    selection->subscripts[d].start = chosen.start % shape->size[d];
    chosen.start /= shape->size[d];
  }
  if (chosen.count < 2)
    return chosen.count >= 0;
  if (selection->is_linear && !(chosen.positions = positions_of(chosen, ct_device_of(x))))
    return false;
  selection->subscripts[0] = chosen.positions ? (ct_subscript){.positions = chosen.positions}
                                              : (ct_subscript){NULL, chosen.start, chosen.step, 0};
  return true;
}

static bool select_block(ct_selection *selection, int ndim, const choice *choices, bool drop) {
  ct_shape *shape = &selection->shape;
  for (int d = 0; d < ndim; d++) {
    bool stays = !drop || choices[d].count != 1;
    selection->subscripts[d] = (ct_subscript){choices[d].positions, choices[d].start,
                                              stays ? choices[d].step : 0, shape->ndim};
    if (choices[d].count == 1 && choices[d].positions &&
        !(selection->subscripts[d].positions = ct_squeeze(choices[d].positions, 1)))
      return false;
    if (stays)
      shape->size[shape->ndim++] = choices[d].count;
  }
  for (ct_subscript *subscript = selection->subscripts; ndim-- > 0; subscript++) {
    for (int d = subscript->along + 1;
         subscript->positions && subscript->positions->shape.ndim > 0 && d < shape->ndim; d++) {
      if (!(subscript->positions = ct_unsqueeze(subscript->positions, 1)))
        return false;
    }
  }
  return ct_shape_check(shape);
}

// The subscripts are the inputs from `first` on.
static bool select_by(ct_selection *selection, const ct_invocation *call, int first, bool drop) {
  const ct_tensor *x = call->inputs[0];
  ct_tensor *const *subscripts = call->inputs + first;
  int count = call->count - first;
  bool is_all = count == 0 || (count == 1 && !subscripts[0]);
  extent from = {ct_numel(x), 0, first > 1, ct_device_of(x)};
  *selection = (ct_selection){0};
  if (count == 1 && !is_all)
    return select_linear(selection, x, choose_from(subscripts[0], from, &x->shape), drop);
  if (count != x->shape.ndim && !is_all)
    return CT_FAIL(CT_ERROR_INDEX,
                   "There are %d subscripts for a tensor of shape %s. Give one for each dimension, "
                   "or one in all.",
                   count, ct_shape_text(&x->shape).text);
  choice choices[CT_MAX_DIMS];
  for (int d = 0; d < x->shape.ndim; d++) {
    from.size = x->shape.size[d];
    from.dim = d + 1;
    if ((choices[d] = choose_from(is_all ? NULL : subscripts[d], from, &x->shape)).count < 0)
      return false;
  }
  return select_block(selection, x->shape.ndim, choices, drop && !is_all);
}

// Positions belong to a dimension, so a tensor without any gets one.
static ct_tensor *fit_tensor(ct_tensor *x, const ct_selection *selection) {
  bool needs_one = x->shape.ndim == 0 && selection->subscripts[0].positions;
  return needs_one ? ag_reshape(x, &(ct_shape){1, {1}}) : x;
}

typedef struct {
  bool drop;
} subsetting;

static ct_tensor *subset(ct_invocation *call) {
  ct_selection selection;
  return select_by(&selection, call, 1, ((const subsetting *)call->arguments)->drop)
             ? ag_take(fit_tensor(call->inputs[0], &selection), &selection)
             : NULL;
}

CT_OPERATION(subset,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, x), CT_INPUT(SUBSCRIPTS, subscript),
                                         CT_FIELD(FLAG, subsetting, drop)),
             .argument_bytes = sizeof(subsetting), .optional_from = 1,
             .flags = CT_TAKES_COMPLEX | CT_GIVES_SUBSCRIPT, .forward = subset, .moved = 1);

// R fills the selection in column-major order, and starts the value again as often as needed.
static ct_tensor *fit_value(ct_tensor *value, const ct_shape *shape, bool is_strict) {
  int64_t length = ct_numel(value), count = ct_shape_numel(shape);
  if (length == 1)
    return value->shape.ndim == 0 ? value : ag_reshape(value, &(ct_shape){0});
  if (length == 0 || (count % length != 0 && is_strict))
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "The %.0f elements to replace are not a multiple of the %.0f in `value`.",
                        (double)count, (double)length);
  if (count % length != 0 &&
      !ct_warn("number of items to replace is not a multiple of replacement length"))
    return NULL;
  return ag_reshape_columns(length == count ? value : ag_recycle(value, count), shape);
}

// Whether one value is assigned under a mask of the tensor's own shape. That needs no count of the
// true elements, so it can be replayed.
static bool fills_by_mask(const ct_invocation *call) {
  const ct_tensor *x = call->inputs[0], *value = call->inputs[1];
  const ct_tensor *mask = call->count == 3 ? call->inputs[2] : NULL;
  return mask && value && mask->dtype == CT_BOOL && ct_numel(value) == 1 && ct_numel(x) > 0 &&
         ct_shape_equal(&mask->shape, &x->shape) && ct_device_of(mask) == ct_device_of(x) &&
         (ct_is_float(x->dtype) || value->dtype == x->dtype);
}

static ct_tensor *subassign(ct_invocation *call) {
  ct_tensor *x = call->inputs[0], *value = call->inputs[1];
  if (ag_requires_grad(x) && ag_is_leaf(x))
    return CT_FAIL_NULL(
        CT_ERROR_GRADIENT,
        "`[<-` would make a new tensor of this leaf that requires grad, and an optimizer would "
        "lose track of it.\nUse `$index_put_()` inside `with_no_grad()`, or assign to a "
        "`$clone()`.");
  if (value && !ct_check_narrowing(value, x->dtype, "`value`"))
    return NULL;
  if (fills_by_mask(call))
    return ag_where(call->inputs[2], ag_cast(fit_value(value, &x->shape, true), x->dtype), x);
  ct_selection selection;
  if (!select_by(&selection, call, 2, true))
    return NULL;
  if (ct_shape_numel(&selection.shape) == 0)
    return x;
  if (!value)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "`value` must be a tensor or hold numbers, not NULL.");
  value = ag_exact(value, x->dtype, "`value`");
  if (!value || !(value = fit_value(value, &selection.shape, call->count > 3)))
    return NULL;
  ct_tensor *revised = ag_revise(fit_tensor(x, &selection), &selection, value);
  return revised && revised->shape.ndim > x->shape.ndim ? ag_reshape(revised, &x->shape) : revised;
}

CT_OPERATION(subassign,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, x), CT_INPUT(VALUES, value),
                                         CT_INPUT(SUBSCRIPTS, subscript)),
             .optional_from = 1, .flags = CT_TAKES_COMPLEX, .forward = subassign, .moved = 3);
