// The entries for elementwise functions and R's operators.
#include "entries/entries.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "bridge/trace.h"
#include "compute/layout.h"
#include "compute/promote.h"
#include "compute/transfer.h"

static const struct {
  const char *symbol;
  ct_op op;
} operators[] = {{"+", CT_OP_add},       {"-", CT_OP_sub},
                 {"*", CT_OP_mul},       {"/", CT_OP_div},
                 {"^", CT_OP_r_pow},     {"%%", CT_OP_remainder},
                 {"==", CT_OP_eq},       {"%/%", CT_OP_r_floor_divide},
                 {"!=", CT_OP_ne},       {"<", CT_OP_lt},
                 {"<=", CT_OP_le},       {">", CT_OP_gt},
                 {">=", CT_OP_ge},       {"&", CT_OP_logical_and},
                 {"|", CT_OP_logical_or}};

enum { OPERATORS = sizeof operators / sizeof *operators };

// An operation has three names: "neg", "neg_" and "neg_strictly".
enum { PLAIN, IN_PLACE, STRICT, FORMS };

// R keeps one copy of each string, so an address identifies it.
static SEXP op_names[FORMS * CT_OP_COUNT], operator_names[OPERATORS];

void ctr_init_elementwise(void) {
  static const char *const endings[FORMS] = {"", "_", "_strictly"};
  for (int i = 0; i < FORMS * CT_OP_COUNT; i++) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", ct_ops[i % CT_OP_COUNT].name, endings[i / CT_OP_COUNT]);
    op_names[i] = PRINTNAME(Rf_install(name));
  }
  for (int i = 0; i < OPERATORS; i++)
    operator_names[i] = PRINTNAME(Rf_install(operators[i].symbol));
}

static int find_name(SEXP name, const SEXP *names, int count) {
  SEXP string = STRING_ELT(name, 0);
  for (int i = 0; i < count; i++) {
    if (names[i] == string)
      return i;
  }
  CTR_FAIL(CT_ERROR_UNSUPPORTED, "`%s` does not work on tensors.", CHAR(string));
}

ct_op ctr_find_row(SEXP name) {
  return (ct_op)find_name(name, op_names, CT_OP_COUNT);
}

static ctr_use use_of(ct_op op) {
  ct_rule rule = ct_ops[op].rule;
  return rule == CT_RULE_FLOAT                             ? CTR_FLOAT
         : rule == CT_RULE_COMPARE || rule == CT_RULE_TEST ? CTR_COMPARE
                                                           : CTR_EXACT;
}

static void read_operands(ct_op op, const SEXP *values, const char *const *args,
                          ct_tensor **operands) {
  int first = ct_op_takes_condition(op);
  if (first)
    operands[0] = ctr_tensor(values[0], args[0]);
  if (first && !ctr_is_tensor(values[0]) && ct_numel(operands[0]) == 1)
    operands[0] = ct_squeeze(operands[0], ct_all_dims(&operands[0]->shape));
  ctr_operands(ct_ops[op].arity - first, values + first, args + first, use_of(op), true,
               operands + first);
  if (!first)
    return;
  // A condition that is an R value moves to the device of the other operands. If the condition is a
  // tensor, the R values among those move to its device instead.
  for (int i = 1; i < 3; i++) {
    bool leads = ctr_is_tensor(values[i]), follows = !ctr_is_tensor(values[0]);
    if (leads && follows)
      operands[0] = ctr_checked(ag_to_device(operands[0], ct_device_of(operands[i])));
    else if (leads)
      ctr_check(ct_check_same_device(ct_device_of(operands[0]), ct_device_of(operands[i])));
    else if (!follows && !operands[i]->is_scalar)
      operands[i] = ctr_checked(ag_to_device(operands[i], ct_device_of(operands[0])));
  }
}

// Whether operand `i` is a bound, such as `max = 1e300`, that finite float32 values never reach.
static bool is_loose_bound(ct_op op, int i, double number) {
  bool is_upper = op == CT_OP_minimum || op == CT_OP_clamp_max || (op == CT_OP_clamp && i == 2);
  return ct_ops[op].rule == CT_RULE_SELECT && is_upper == (number > 0);
}

// A single R number takes the precision of the other operands, in which it may become infinite.
// That is an error, except in a comparison, which is then made in float64.
static void fit_huge_numbers(ct_op op, ct_tensor **operands, const char *const *args) {
  const int first = ct_op_takes_condition(op), count = ct_ops[op].arity;
  const ct_rule rule = ct_ops[op].rule;
  for (int i = first; i < count && rule != CT_RULE_LOGIC; i++) {
    const ct_tensor *x = operands[i];
    double number = x->is_scalar ? ct_load_double(ct_data(x), x->dtype) : 0;
    if (!isfinite(number) || fabs(number) <= FLT_MAX || is_loose_bound(op, i, number))
      continue;
    ct_dtype dtype = ct_real_of(ct_result_type(operands + first, count - first));
    if (!ct_op_is_predicate(op))
      ctr_check(ag_check_narrowing(operands[i], ct_dtypes[dtype].compute, ct_quoted(args[i]).text));
    else if (i < 2 && count > 1 && ct_is_float(operands[1 - i]->dtype))
      operands[1 - i] = ctr_checked(ag_cast(operands[1 - i], CT_FLOAT64));
  }
}

// An R array with one element counts as a scalar, but its dimensions still broadcast. This adds
// them to the result.
static ct_tensor *with_dims_of(ct_tensor *out, const SEXP *values, int count) {
  ct_shape shape = ctr_checked(out)->shape;
  for (int i = 0; i < count; i++) {
    SEXP dim = Rf_isArray(values[i]) ? Rf_getAttrib(values[i], R_DimSymbol) : R_NilValue;
    if (Rf_length(dim) > shape.ndim) {
      ct_shape own = ctr_shape(dim, "dim");
      ctr_check(ct_shape_broadcast(&shape, &own));
    }
  }
  return shape.ndim > out->shape.ndim ? ag_reshape(out, &shape) : out;
}

// .External(C_apply, "name", input = x, other = y): the tags name the operands in messages.
SEXP call_apply(SEXP arguments) {
  int found = find_name(CADR(arguments), op_names, FORMS * CT_OP_COUNT);
  ct_op op = (ct_op)(found % CT_OP_COUNT);
  SEXP values[CT_MAX_ARITY], rest = CDDR(arguments);
  const char *args[CT_MAX_ARITY];
  for (int i = 0; i < CT_MAX_ARITY; i++, rest = CDR(rest)) {
    values[i] = CAR(rest);
    args[i] = TAG(rest) == R_NilValue ? "x" : CHAR(PRINTNAME(TAG(rest)));
  }
  for (int i = 0; i < ct_ops[op].arity; i++) {
    if (ctr_is_sparse(values[i]))
      return ctr_divert_to_sparse(
          "apply", 1 + ct_ops[op].arity,
          (SEXP[]){CADR(arguments), values[0], values[1], values[2], values[3]});
  }
  ctr_trace((SEXP[]){CADR(arguments), values[0], values[1], values[2], values[3]}, 5);
  ct_tensor *operands[CT_MAX_ARITY];
  const int form = found / CT_OP_COUNT;
  if (form == IN_PLACE)
    ctr_check_target(ctr_unwrap(values[0], args[0]));
  read_operands(op, values, args, operands);
  fit_huge_numbers(op, operands, args);
  if (form == STRICT)
    return ctr_wrap(ag_apply_strictly(op, operands));
  if (form == PLAIN)
    return ctr_wrap(with_dims_of(ag_apply(op, operands), values, ct_ops[op].arity));
  ctr_check(ag_apply_in_place(op, operands));
  return values[0];
}

// Whether base R might pair the elements otherwise than broadcasting does; R/recycling.R decides.
static bool may_recycle(const ct_shape *vector, const ct_shape *array, bool are_tensors) {
  return vector->ndim == 1 && vector->size[0] > 1 && array->ndim > 1 &&
         (!are_tensors || ct_shape_equal(array, &(ct_shape){2, {vector->size[0], 1}}));
}

// An integer tensor that is combined with R's doubles becomes the default float, which may round
// it. Usually that loses no more digits than any result does. But a remainder or a difference can
// consist of just the lost digits, so there the conversion is checked.
static void check_integers_kept(ct_op op, ct_tensor *const *operands, const SEXP *values,
                                const char *const *args) {
  for (int i = 0; i < 2; i++) {
    const ct_tensor *other = operands[1 - i];
    bool needs_all_digits = op == CT_OP_remainder || op == CT_OP_r_floor_divide ||
                            ((op == CT_OP_add || op == CT_OP_sub) && !other->is_scalar);
    if (needs_all_digits && !ct_is_inexact(operands[i]->dtype) && ct_is_float(other->dtype) &&
        !ct_is_whole_scalar(other) && !ctr_is_tensor(values[1 - i]))
      ctr_check(ag_check_narrowing(operands[i], ct_default_float(), ct_quoted(args[i]).text));
  }
}

SEXP ctr_apply_operator(SEXP symbol, SEXP left, SEXP right) {
  static const char *const args[] = {"e1", "e2"};
  const SEXP values[] = {left, right};
  ct_op op = operators[find_name(symbol, operator_names, OPERATORS)].op;
  ctr_trace((SEXP[]){symbol, left, right}, 3);
  ct_tensor *operands[CT_MAX_ARITY];
  ctr_operands(2, values, args, use_of(op), true, operands);
  bool are_tensors = ctr_is_tensor(left) && ctr_is_tensor(right);
  if (may_recycle(&operands[0]->shape, &operands[1]->shape, are_tensors) ||
      may_recycle(&operands[1]->shape, &operands[0]->shape, are_tensors)) {
    Rf_eval(PROTECT(Rf_lang3(Rf_install("check_recycling"), left, right)), ctr_namespace);
    UNPROTECT(1);
  }
  fit_huge_numbers(op, operands, args);
  check_integers_kept(op, operands, values, args);
  bool is_plain = ct_ops[op].rule == CT_RULE_COMPARE;
  for (int i = 0; i < 2; i++) {
    is_plain = is_plain && (operands[i]->shape.ndim == 0 || !ctr_is_tensor(values[i]));
    if (ct_ops[op].rule == CT_RULE_LOGIC)
      operands[i] = ag_cast_checked(operands[i], CT_BOOL, i ? "The right side" : "The left side");
  }
  ct_tensor *out = ctr_checked(ag_apply_strictly(op, operands));
  // Only a result of one element gets the dimensions of an R array. Base R too drops those of a 1 x
  // 1 matrix that is combined with a longer vector.
  if (ct_numel(out) == 1)
    out = with_dims_of(out, values, 2);
  return is_plain ? ctr_array(out) : ctr_wrap(out);
}

SEXP call_operator(SEXP symbol, SEXP left, SEXP right) {
  SEXP result = ctr_apply_operator(symbol, left, right);
  if (!ctr_has_names(left) && !ctr_has_names(right))
    return result;
  SEXP call = PROTECT(Rf_lang4(Rf_install("with_operand_names"), PROTECT(result), left, right));
  result = Rf_eval(call, ctr_namespace);
  UNPROTECT(2);
  return result;
}
