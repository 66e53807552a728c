// R's `[` and `[<-`: subscripts become a selection. Evenly spaced positions become a range however
// they were written, so they need no index.
#include "bridge.h"

#include <math.h>
#include <stdio.h>

#include "core/device.h"
#include "ops/cast.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/factory.h"
#include "ops/index.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/transfer.h"

// What one subscript chooses, 0-based: `positions`, or if that is NULL a range.
typedef struct {
  int64_t count, start, step;
  ct_tensor *positions;
} choice;

// What it chooses from. `dim` is 0 for a lone subscript, which counts all elements.
typedef struct {
  int64_t size;
  int dim;
  bool assigning;
  const ct_device *device;
} extent;

CTR_NORETURN static void out_of_range(double position, extent from) {
  char place[48] = "the tensor has";
  if (from.dim > 0)
    snprintf(place, sizeof place, "dimension %d has", from.dim);
  if (!isfinite(position))
    CTR_FAIL(CT_ERROR_INDEX, "A tensor cannot be indexed by NA, NaN or Inf.");
  CTR_FAIL(CT_ERROR_INDEX, "Subscript %.0f is out of range: %s %.0f element%s.%s", position, place,
           (double)from.size, from.size == 1 ? "" : "s",
           from.assigning && position > 0 ? " A tensor cannot grow; use `c()` or `tch_cat()`."
                                          : "");
}

static ct_tensor *new_vector(int64_t length, ct_dtype dtype) {
  return ctr_checked(ct_empty(&ct_cpu, dtype, &(ct_shape){1, {length}}, ct_row_major()));
}

// Several positions on a GPU stay there, unseen.
static choice choose_positions(ct_tensor *positions) {
  if (ct_device_of(ctr_checked(positions)) != &ct_cpu && ct_numel(positions) > 1)
    return (choice){.count = ct_numel(positions), .positions = positions};
  positions = ctr_checked(ct_on_host(positions, CT_INT64, ct_row_major()));
  const int64_t *at = ct_data(positions), count = ct_numel(positions);
  int64_t step = count > 1 ? at[1] - at[0] : 1;
  for (int64_t i = 1; i < count; i++) {
    if (step <= 0 || at[i] - at[i - 1] != step)
      return (choice){.count = count, .positions = positions};
  }
  return (choice){count, count > 0 ? at[0] : 0, step, NULL};
}

static choice choose_by_mask(ct_tensor *mask, extent from) {
  int64_t length = ct_numel(mask);
  if (length > from.size && (from.dim > 0 || from.assigning))
    CTR_FAIL(CT_ERROR_INDEX, "A logical subscript of length %.0f is too long for %.0f elements.",
             (double)length, (double)from.size);
  bool is_short = length > 0 && length < from.size;
  ct_tensor *found =
      ctr_checked(ct_nonzero(is_short ? ag_recycle(mask, from.size) : ct_flatten_columns(mask)));
  int64_t last = -1;
  if (length > from.size && ct_numel(found) > 0)
    ctr_check(ct_item(ct_slice(found, 0, ct_numel(found) - 1, 1, 1), CT_INT64, &last));
  if (last >= from.size)
    out_of_range((double)last + 1, from);
  return choose_positions(found);
}

static choice choose_by_numbers(const double *numbers, int64_t length, extent from) {
  int64_t included = 0, excluded = 0;
  for (int64_t i = 0; i < length; i++) {
    if (!(numbers[i] < (double)from.size + 1 && numbers[i] > -INFINITY))
      out_of_range(trunc(numbers[i]), from);
    included += numbers[i] >= 1;
    excluded += numbers[i] <= -1;
  }
  if (included > 0 && excluded > 0)
    CTR_FAIL(CT_ERROR_INDEX, "A subscript cannot mix positive and negative numbers.");
  if (excluded > 0) {
    ct_tensor *mask = ctr_checked(ct_full(&ct_cpu, &(ct_shape){1, {from.size}}, ct_row_major(),
                                          ct_scalar_bool(true), CT_BOOL));
    for (int64_t i = 0; i < length; i++) {
      if (numbers[i] <= -1 && -numbers[i] < (double)from.size + 1)
        ((uint8_t *)ct_data(mask))[(int64_t)-numbers[i] - 1] = 0;
    }
    return choose_by_mask(mask, from);
  }
  ct_tensor *positions = new_vector(included, CT_INT64);
  for (int64_t i = 0, *next = ct_data(positions); i < length; i++) {
    if (numbers[i] >= 1)
      *next++ = (int64_t)numbers[i] - 1;
  }
  return choose_positions(positions);
}

// A row is read from the left, and one that meets a zero chooses nothing.
static choice choose_by_coordinates(const double *numbers, int64_t rows, const ct_shape *shape,
                                    bool assigning) {
  ct_tensor *positions = new_vector(rows, CT_INT64);
  positions->shape.size[0] = 0;
  for (int64_t row = 0; row < rows; row++) {
    int64_t position = 0, stride = 1;
    int d = 0;
    for (; d < shape->ndim && trunc(numbers[d * rows + row]) != 0; stride *= shape->size[d++]) {
      double number = trunc(numbers[d * rows + row]);
      if (!(number >= 1 && number <= (double)shape->size[d]))
        out_of_range(number, (extent){shape->size[d], d + 1, assigning, NULL});
      position += ((int64_t)number - 1) * stride;
    }
    if (d == shape->ndim)
      ((int64_t *)ct_data(positions))[positions->shape.size[0]++] = position;
  }
  return choose_positions(positions);
}

// Whether all are integers from 1 to `size`, so that none of R's other rules applies.
static bool are_plain_positions(ct_tensor *index, int64_t size) {
  bool has_other = ct_is_float(index->dtype);
  ctr_check(has_other ||
            ct_any_true(ct_binary(CT_OP_logical_or, ct_binary(CT_OP_lt, index, ct_scalar_int(1)),
                                  ct_binary(CT_OP_gt, index, ct_scalar_int(size))),
                        &has_other));
  return !has_other;
}

// A symbol stands for an empty subscript.
static choice choose_from(SEXP subscript, extent from, const ct_shape *shape) {
  if (TYPEOF(subscript) == SYMSXP || subscript == R_NilValue)
    return (choice){subscript == R_NilValue ? 0 : from.size, 0, 1, NULL};
  bool is_number = TYPEOF(subscript) == REALSXP || TYPEOF(subscript) == INTSXP;
  if (is_number && XLENGTH(subscript) == 1 && !Rf_isObject(subscript))
    return choose_by_numbers(&(double){Rf_asReal(subscript)}, 1, from);
  ct_tensor *index = ctr_index(subscript, "subscript");
  ctr_check(ct_check_not_bytes(index, "A subscript"));
  bool is_on_host = ct_device_of(index) == &ct_cpu;
  ctr_check(is_on_host || ct_check_same_device(from.device, ct_device_of(index)));
  if (index->dtype == CT_BOOL)
    return choose_by_mask(index, from);
  bool has_coordinates = from.dim == 0 && shape->ndim > 1 && index->shape.ndim == 2 &&
                         index->shape.size[1] == shape->ndim;
  if (!is_on_host && !has_coordinates && are_plain_positions(index, from.size))
    return choose_positions(
        ct_binary(CT_OP_sub, ct_cast(ct_flatten_columns(index), CT_INT64), ct_scalar_int(1)));
  index = ctr_checked(ct_on_host(index, CT_FLOAT64, ct_column_major(index->shape.ndim)));
  if (has_coordinates)
    return choose_by_coordinates(ct_data(index), index->shape.size[0], shape, from.assigning);
  return choose_by_numbers(ct_data(index), ct_numel(index), from);
}

static ct_tensor *listed(choice chosen, const ct_device *device) {
  if (chosen.positions)
    return chosen.positions;
  ct_tensor *terms[CT_MAX_ARITY] = {ct_scalar_int(chosen.start), ct_count_to(device, chosen.count),
                                    ct_scalar_int(chosen.step)};
  return ctr_checked(ct_apply(CT_OP_add_scaled, terms));
}

// The 0-based positions that a subscript chooses along dimension `dim`.
SEXP call_chosen(SEXP subscript, SEXP size, SEXP dim) {
  extent from = {ctr_count(size, "size"), (int)ctr_count(dim, "dim"), false, &ct_cpu};
  return ctr_wrap(listed(choose_from(subscript, from, &(ct_shape){0}), &ct_cpu));
}

static void select_linear(ct_selection *selection, const ct_tensor *x, choice chosen, bool drop) {
  const ct_shape *shape = &x->shape;
  selection->shape = (ct_shape){!drop || chosen.count != 1, {chosen.count}};
  selection->is_linear = chosen.count > 1 && shape->ndim > 1;
  for (int d = 0; d < shape->ndim && chosen.count == 1; d++) {
    selection->subscripts[d].start = chosen.start % shape->size[d];
    chosen.start /= shape->size[d];
  }
  if (chosen.count < 2)
    return;
  if (selection->is_linear)
    chosen.positions = listed(chosen, ct_device_of(x));
  selection->subscripts[0] = chosen.positions ? (ct_subscript){.positions = chosen.positions}
                                              : (ct_subscript){NULL, chosen.start, chosen.step, 0};
}

static void select_block(ct_selection *selection, int ndim, const choice *choices, bool drop) {
  ct_shape *shape = &selection->shape;
  for (int d = 0; d < ndim; d++) {
    bool stays = !drop || choices[d].count != 1;
    selection->subscripts[d] = (ct_subscript){choices[d].positions, choices[d].start,
                                              stays ? choices[d].step : 0, shape->ndim};
    if (stays)
      shape->size[shape->ndim++] = choices[d].count;
  }
  for (ct_subscript *subscript = selection->subscripts; ndim-- > 0; subscript++) {
    for (int d = subscript->along + 1; subscript->positions && d < shape->ndim; d++)
      subscript->positions = ctr_checked(ct_unsqueeze(subscript->positions, 1));
  }
}

static void select_by(ct_selection *selection, const ct_tensor *x, SEXP subscripts, bool drop,
                      bool assigning) {
  const ct_shape *shape = &x->shape;
  *selection = (ct_selection){0};
  int count = Rf_length(subscripts);
  choice choices[CT_MAX_DIMS];
  if (count == 0 || (count == 1 && TYPEOF(VECTOR_ELT(subscripts, 0)) == SYMSXP)) {
    for (int d = 0; d < shape->ndim; d++)
      choices[d] = (choice){shape->size[d], 0, 1, NULL};
    select_block(selection, shape->ndim, choices, false);
  } else if (count == 1) {
    extent from = {ct_shape_numel(shape), 0, assigning, ct_device_of(x)};
    select_linear(selection, x, choose_from(VECTOR_ELT(subscripts, 0), from, shape), drop);
  } else if (count == shape->ndim) {
    for (int d = 0; d < count; d++)
      choices[d] = choose_from(VECTOR_ELT(subscripts, d),
                               (extent){shape->size[d], d + 1, assigning, ct_device_of(x)}, shape);
    select_block(selection, count, choices, drop);
  } else {
    CTR_FAIL(CT_ERROR_INDEX,
             "There are %d subscripts for a tensor of shape %s. Give one for each dimension, or "
             "one in all.",
             count, ct_shape_text(shape).text);
  }
  ctr_check(ct_shape_check(&selection->shape));
}

SEXP call_subset(SEXP input, SEXP subscripts, SEXP drop) {
  ct_tensor *x = ctr_unwrap(input, "x");
  ct_selection selection;
  select_by(&selection, x, subscripts, ctr_flag(drop, "drop"), false);
  return ctr_wrap(ag_take(x, &selection));
}

// R fills the selection in column-major order, and starts the value again as often as needed.
static ct_tensor *fit_value(ct_tensor *value, const ct_shape *shape, bool is_strict) {
  int64_t length = ct_numel(value), count = ct_shape_numel(shape);
  if (length == 1)
    return ag_reshape(value, &(ct_shape){0});
  if (length == 0 || (count % length != 0 && is_strict))
    CTR_FAIL(CT_ERROR_SHAPE,
             "The %.0f elements to replace are not a multiple of the %.0f in `value`.",
             (double)count, (double)length);
  if (count % length != 0)
    Rf_warningcall(R_NilValue,
                   "number of items to replace is not a multiple of replacement length");
  return ag_reshape_columns(length == count ? value : ag_recycle(value, count), shape);
}

SEXP call_subassign(SEXP input, SEXP subscripts, SEXP value) {
  ct_tensor *x = ctr_unwrap(input, "x");
  if (ag_requires_grad(x) && ag_is_leaf(x))
    CTR_FAIL(
        CT_ERROR_GRADIENT,
        "`[<-` would make a new tensor of this leaf that requires grad, and an optimizer would "
        "lose track of it.\nUse `$index_put_()` inside `with_no_grad()`, or assign to a "
        "`$clone()`.");
  ct_selection selection;
  select_by(&selection, x, subscripts, true, true);
  if (ct_shape_numel(&selection.shape) == 0)
    return ctr_wrap(x);
  ct_tensor *values = ctr_checked(
      fit_value(ctr_values_for(value, x, "value"), &selection.shape, Rf_length(subscripts) > 1));
  return ctr_wrap_revised(input, x, &selection, values);
}
