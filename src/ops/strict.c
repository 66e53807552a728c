// R's operators and totals, where those of PyTorch would give a wrong value in silence: integer
// overflow is an error, and so is an NA in a comparison.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "compute/cast.h"
#include "compute/elementwise.h"
#include "compute/missing.h"
#include "compute/range.h"
#include "core/launch.h"
#include "ops/mapping.h"

static bool is_integer(const ct_tensor *x) {
  return ct_dtypes[x->dtype].kind == CT_KIND_INTEGER;
}

static ct_tensor *as_double(ct_tensor *x) {
  return ag_cast(x, CT_FLOAT64);
}

// `estimate` is the same result in float64. An integer that has wrapped is at least 2^bits away
// from it, and one that has not is much nearer.
static bool check_not_wrapped(ct_tensor *result, ct_tensor *estimate) {
  const ct_dtype dtype = result->dtype;
  ct_tensor *gap = ct_unary(CT_OP_abs, ct_binary(CT_OP_sub, estimate, as_double(result)));
  char problem[192];
  snprintf(problem, sizeof problem,
           "which overflows %s.\nConvert first with %s`$double()`, or use `tch_add()` and its "
           "kin, which wrap.",
           ct_dtype_name(dtype), dtype == CT_INT64 ? "" : "`$long()` or ");
  return ct_refuse(estimate, ct_binary(CT_OP_gt, gap, ct_scalar(ct_dtypes[dtype].largest / 2)),
                   CT_ERROR_VALUE, "The result", problem);
}

// Whether bounds show that `result` holds any sum of up to `terms` values of `op`. For a unary one
// `b` is NULL, and CT_OP_COUNT stands for `a` itself. Either way the result is given those bounds.
static bool is_known_to_fit(ct_tensor *result, ct_op op, ct_tensor *a, ct_tensor *b,
                            int64_t terms) {
  ct_range range = {0, 0};
  bool fits = ct_numel(result) == 0;
  for (int may_measure = 0; !fits && may_measure < 2; may_measure++) {
    range = ct_range_of(a, may_measure);
    if (op != CT_OP_COUNT)
      range = ct_range_after(op, range, b ? ct_range_of(b, may_measure) : range);
    if (terms != 1)
      range = ct_range_after(CT_OP_mul, range, (ct_range){0, (double)terms});
    fits = ct_range_is_within(range, ct_range_of_dtype(result->dtype));
  }
  ct_note_range(result, range);
  return fits;
}

// A scalar is not cast, since it takes the precision of the other operand anyway.
static ct_tensor *widen(ct_tensor *x, ct_dtype dtype) {
  return x && x->is_scalar ? x : ct_cast(x, dtype);
}

static ct_tensor *estimate_of(ct_op op, ct_tensor *a, ct_tensor *b) {
  // A remainder needs every digit of its operands, and int64 always holds it.
  if (op == CT_OP_remainder)
    return as_double(ct_binary(op, widen(a, CT_INT64), widen(b, CT_INT64)));
  return ct_binary(op, widen(a, CT_FLOAT64), widen(b, CT_FLOAT64));
}

// The inputs are the result of the operation in the arguments, and then its operands.
static ct_tensor *check_application(ct_invocation *call) {
  static const char problem[] =
      "and a logical tensor has no NA.\nLeave it out with `is.na()` or `na.omit()`, or use "
      "`tch_lt()` and its kin, which treat it as NaN.";
  const ct_op op = *(const ct_op *)call->arguments;
  ct_tensor *result = call->inputs[0], *a = call->inputs[1], *b = call->inputs[2];
  bool passes = is_integer(result) ? is_known_to_fit(result, op, a, b, 1) ||
                                         check_not_wrapped(result, estimate_of(op, a, b))
                                   : ct_check_no_na(a, "The left side", problem) &&
                                         ct_check_no_na(b, "The right side", problem);
  return passes ? ct_scalar_bool(true) : NULL;
}

// A check gives one verdict for the whole batch, which is repeated for each case.
static ct_tensor *batch_check(ct_batch *batch) {
  return ag_repeat_for_cases(ag_batch_by_broadcasting(batch), batch->size);
}

ct_tensor *ag_apply_strictly(ct_op op, ct_tensor *const *operands) {
  static const ct_operation operation = {"strict",
                                         .argument_bytes = sizeof op,
                                         .optional_from = 2,
                                         .flags = CT_TAKES_COMPLEX,
                                         .forward = check_application,
                                         .batch = batch_check};
  ct_tensor *result = ag_apply(op, operands);
  if (!result || ct_numel(result) == 0)
    return result;
  // A graph may run on other values than these.
  bool may_meet_na =
      ct_ops[op].rule == CT_RULE_COMPARE && (ct_graph_recorder || ct_any_may_hold_na(operands, 2));
  ct_tensor *inputs[] = {result, operands[0], ct_ops[op].arity > 1 ? operands[1] : NULL};
  return (may_meet_na || is_integer(result)) && !ct_run(&operation, &op, 3, inputs) ? NULL : result;
}

ct_tensor *ag_matmul_strictly(ct_tensor *a, ct_tensor *b) {
  ct_tensor *result = ag_matmul(a, b);
  return !result || !is_integer(result) ||
                 is_known_to_fit(result, CT_OP_mul, a, b, a->shape.size[a->shape.ndim - 1]) ||
                 check_not_wrapped(result, ag_matmul(as_double(a), as_double(b)))
             ? result
             : NULL;
}

// `total` sums the elements of `x`, all of them or the first few.
static ct_tensor *checked_total(ct_tensor *x, ct_tensor *(*total)(ct_tensor *x)) {
  ct_tensor *result = total(x);
  return !result || !is_integer(result) ||
                 is_known_to_fit(result, CT_OP_COUNT, x, NULL, ct_numel(x)) ||
                 check_not_wrapped(result, total(as_double(x)))
             ? result
             : NULL;
}

static ct_tensor *sum_all(ct_tensor *x) {
  return x ? ag_sum(x, ct_all_dims(&x->shape), false, CT_AUTO) : NULL;
}

static ct_tensor *r_sum(ct_invocation *call) {
  return checked_total(call->inputs[0], sum_all);
}

CT_OPERATION(r_sum, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, x)), .flags = CT_TAKES_COMPLEX,
             .forward = r_sum);

static ct_tensor *sum_along_vector(ct_tensor *x) {
  return ag_cumsum(x, 0);
}

static ct_tensor *r_cumsum(ct_invocation *call) {
  return checked_total(call->inputs[0], sum_along_vector);
}

CT_OPERATION(r_cumsum, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, x)), .flags = CT_TAKES_COMPLEX,
             .forward = r_cumsum);

// Checks an integer product for overflow if it was made elsewhere, as that of a sparse tensor is.
static ct_tensor *unwrapped(ct_invocation *call) {
  return check_not_wrapped(call->inputs[0], call->inputs[1]) ? call->inputs[0] : NULL;
}

CT_OPERATION(unwrapped,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, result), CT_INPUT(TARGET, estimate)),
             .forward = unwrapped);

typedef struct {
  ct_dtype dtype;
  char name[96];
} narrowing;

static ct_tensor *check_narrowing(ct_invocation *call) {
  const narrowing *to = call->arguments;
  return ct_check_narrowing(call->inputs[0], to->dtype, to->name) ? ct_scalar_bool(true) : NULL;
}

bool ag_check_narrowing(ct_tensor *x, ct_dtype dtype, const char *name) {
  static const ct_operation operation = {"narrowing", .argument_bytes = sizeof(narrowing),
                                         .flags = CT_TAKES_COMPLEX, .forward = check_narrowing,
                                         .batch = batch_check};
  narrowing arguments = {dtype, ""};
  strncat(arguments.name, name, sizeof arguments.name - 1);
  return ct_run(&operation, &arguments, 1, &x) != NULL;
}
