// Shortcuts for the commonest steps of a lifted loop. A form lets R's own function decide the shape
// and names of its result, by a call on stand-ins that takes tens of microseconds. For *simple*
// operands the engine's rules are the same as R's, so that call is not needed. Each entry gives
// NULL for any other operands, and the form then does the work.
#include "entries/entries.h"

#include <string.h>

#include "bridge/dots.h"
#include "bridge/operate.h"
#include "bridge/trace.h"

// A float64 tensor or R's numbers, with no attribute but dimensions or the names of a vector.
typedef struct {
  ct_tensor *tensor; // NULL for R's numbers
  ct_shape shape;
  int64_t count;
  SEXP names;
} simple_operand;

static bool has_word(SEXP words, int k, const char *word) {
  return strcmp(CHAR(STRING_ELT(words, k)), word) == 0;
}

// Returns the names in a tensor's `labels`, which R/names.R describes. The result is NULL unless
// the labels hold nothing but names.
static SEXP names_among(SEXP labels) {
  SEXP tags = Rf_getAttrib(labels, R_NamesSymbol);
  const bool are_names = TYPEOF(labels) == VECSXP && Rf_length(tags) == 2 &&
                         has_word(tags, 1, "names") && Rf_asInteger(VECTOR_ELT(labels, 0)) == 1 &&
                         TYPEOF(VECTOR_ELT(labels, 1)) == STRSXP;
  return are_names ? VECTOR_ELT(labels, 1) : NULL;
}

static bool read_simple(SEXP x, simple_operand *out) {
  if ((out->tensor = ctr_try_unwrap(x))) {
    SEXP labels = Rf_getAttrib(x, ctr_names_symbol);
    out->shape = out->tensor->shape;
    out->count = ct_numel(out->tensor);
    out->names = labels == R_NilValue ? R_NilValue : names_among(labels);
    return out->tensor->dtype == CT_FLOAT64 && R_getAttribCount(x) == 2 + (labels != R_NilValue) &&
           (labels == R_NilValue ||
            (out->names && out->shape.ndim < 2 && XLENGTH(out->names) == out->count));
  }
  if (TYPEOF(x) != REALSXP && TYPEOF(x) != INTSXP)
    return false;
  SEXP dim = Rf_getAttrib(x, R_DimSymbol);
  const bool is_matrix = Rf_length(dim) == 2;
  out->count = XLENGTH(x);
  out->shape =
      is_matrix ? (ct_shape){2, {INTEGER(dim)[0], INTEGER(dim)[1]}} : (ct_shape){1, {out->count}};
  out->names = dim == R_NilValue ? Rf_getAttrib(x, R_NamesSymbol) : R_NilValue;
  return R_getAttribCount(x) == (is_matrix || out->names != R_NilValue);
}

static bool is_single(const simple_operand *x) {
  return x->shape.ndim < 2 && x->count == 1;
}

static SEXP with_names(SEXP x, SEXP names) {
  if (names == R_NilValue)
    return x;
  PROTECT(x);
  SEXP labels = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"version", "names", ""}));
  SET_VECTOR_ELT(labels, 0, Rf_ScalarInteger(1));
  SET_VECTOR_ELT(labels, 1, names);
  Rf_setAttrib(x, ctr_names_symbol, labels);
  UNPROTECT(2);
  return x;
}

// A result takes the names of the first operand that has some and is as long as it.
static SEXP names_of_result(const simple_operand *a, const simple_operand *b) {
  if (a->shape.ndim > 1 || b->shape.ndim > 1)
    return R_NilValue;
  const int64_t count = is_single(a) ? b->count : a->count;
  return a->names != R_NilValue && a->count == count ? a->names
         : b->count == count                         ? b->names
                                                     : R_NilValue;
}

static bool read_pair(SEXP left, SEXP right, simple_operand *a, simple_operand *b) {
  return read_simple(left, a) && read_simple(right, b) && (a->tensor || b->tensor) &&
         (is_single(a) || is_single(b) || ct_shape_equal(&a->shape, &b->shape));
}

// Applies an arithmetic operator.
SEXP call_combine_simply(SEXP symbol, SEXP left, SEXP right) {
  simple_operand a, b;
  if (!read_pair(left, right, &a, &b))
    return R_NilValue;
  return with_names(ctr_apply_operator(symbol, left, right), names_of_result(&a, &b));
}

// Applies the function of one argument that is the `row` of core/op_table.h.
SEXP call_map_simply(SEXP row, SEXP x) {
  simple_operand a;
  if (!read_simple(x, &a) || !a.tensor)
    return R_NilValue;
  ctr_trace(&row, 1);
  return with_names(ctr_wrap(ag_unary(ctr_find_row(row), a.tensor)), a.names);
}

// Compares two single numbers, and returns an R logical. The result is NULL if either is NaN.
SEXP call_compare_simply(SEXP row, SEXP left, SEXP right) {
  simple_operand a, b;
  if (!read_pair(left, right, &a, &b) || !is_single(&a) || !is_single(&b))
    return R_NilValue;
  SEXP values[] = {left, right};
  ct_tensor *operands[CT_MAX_ARITY];
  ctr_trace((SEXP[]){row, left, right}, 3);
  ctr_operands(2, values, (const char *[]){"e1", "e2"}, CTR_COMPARE, true, operands);
  // Each logical value that is read from a tensor here becomes a check in a plan.
  for (int i = 0; i < 2; i++) {
    if (ctr_is_tensor(values[i])
            ? LOGICAL(ctr_vector(ctr_checked(ag_unary(CT_OP_isnan, operands[i]))))[0]
            : ISNAN(Rf_asReal(values[i])))
      return R_NilValue;
  }
  SEXP truth = PROTECT(ctr_vector(ctr_checked(ag_apply(ctr_find_row(row), operands))));
  Rf_setAttrib(truth, R_NamesSymbol, names_of_result(&a, &b));
  UNPROTECT(1);
  return truth;
}

static bool is_flag(SEXP x) {
  return TYPEOF(x) == LGLSXP && XLENGTH(x) == 1 && R_getAttribCount(x) == 0 &&
         LOGICAL_ELT(x, 0) != NA_LOGICAL;
}

// Returns a simple value as one R double if it is a single R number, and otherwise as a tensor
// without names.
static SEXP operand_of(SEXP value, const simple_operand *x) {
  if (x->tensor)
    return x->names == R_NilValue ? value : ctr_object_for(ctr_pointer_of(value));
  if (x->count == 1)
    return Rf_ScalarReal(Rf_asReal(value));
  ctr_trace(&value, 1);
  return ctr_wrap(ctr_tensor_as(value, CT_FLOAT64, "x"));
}

// What recycled() makes of the `arguments` of a function such as dnorm(), if they need no recycling
// and its result has no names. `first` is the name of its first parameter.
SEXP call_recycle_simply(SEXP arguments, SEXP first) {
  enum { MOST = 8 };
  const int count = Rf_length(arguments);
  SEXP tags = Rf_getAttrib(arguments, R_NamesSymbol);
  simple_operand x[MOST] = {{0}}, *longest = x;
  for (int k = 0; k < count; k++) {
    SEXP value = VECTOR_ELT(arguments, k);
    if (k == MOST || (k > 0 && tags != R_NilValue && STRING_ELT(tags, k) == STRING_ELT(first, 0)))
      return R_NilValue;
    if (k > 1 && is_flag(value))
      continue;
    if (!read_simple(value, &x[k]) || x[k].count == 0 ||
        (x[k].count == 1 && x[k].shape.ndim > !x[k].tensor) ||
        (x[k].tensor && ct_device_of(x[k].tensor) != &ct_cpu) ||
        (x[k].count > 1 && longest->count > 1 && !ct_shape_equal(&x[k].shape, &longest->shape)))
      return R_NilValue;
    longest = x[k].count > longest->count ? &x[k] : longest;
  }
  // R takes the result's names from the first of the longest arguments. If the arguments have tags,
  // any of the longest may be the first in R's order.
  const bool leads = longest == x && (tags == R_NilValue || STRING_ELT(tags, 0) == R_BlankString);
  for (int k = 0; k < (leads ? 1 : count); k++) {
    if (x[k].count == longest->count && x[k].names != R_NilValue)
      return R_NilValue;
  }
  SEXP operands = PROTECT(Rf_shallow_duplicate(arguments));
  for (int k = 0; k < count; k++) {
    if (x[k].count > 0)
      SET_VECTOR_ELT(operands, k, operand_of(VECTOR_ELT(arguments, k), &x[k]));
  }
  UNPROTECT(1);
  return operands;
}

// c() of a list of `values` that have no names or dimensions.
SEXP call_join_simply(SEXP values) {
  const int count = Rf_length(values);
  bool is_simple = count > 1 && R_getAttribCount(values) == 0;
  simple_operand x;
  for (int k = 0; is_simple && k < count; k++) {
    is_simple = read_simple(VECTOR_ELT(values, k), &x) && x.names == R_NilValue && x.count > 0 &&
                x.shape.ndim < 2 && (!x.tensor || ct_device_of(x.tensor) == &ct_cpu);
  }
  if (!is_simple)
    return R_NilValue;
  ct_tensor **parts = ct_workspace(count, sizeof(ct_tensor *));
  if (!parts)
    ctr_raise();
  ctr_trace(&values, 1);
  for (int k = 0; k < count; k++) {
    ct_tensor *part = ctr_try_unwrap(VECTOR_ELT(values, k));
    part = part ? part : ctr_tensor_as(VECTOR_ELT(values, k), CT_FLOAT64, "x");
    parts[k] = ctr_checked(part->shape.ndim > 0 ? part : ag_reshape(part, &(ct_shape){1, {1}}));
  }
  return ctr_wrap(ag_cat(parts, count, 0));
}

// Subscripts

static bool are_positions(SEXP index, int64_t size) {
  if ((TYPEOF(index) != REALSXP && TYPEOF(index) != INTSXP) || R_getAttribCount(index) > 0)
    return false;
  const R_xlen_t count = XLENGTH(index);
  for (R_xlen_t i = 0; i < count; i++) {
    const double position = TYPEOF(index) == REALSXP ? REAL_ELT(index, i) : INTEGER_ELT(index, i);
    if (!(position >= 1 && position <= (double)size))
      return false;
  }
  return count > 0;
}

// No subscript matches the name "" or NA.
static SEXP positions_of(SEXP wanted, SEXP names) {
  for (R_xlen_t i = 0; i < XLENGTH(wanted); i++) {
    if (STRING_ELT(wanted, i) == NA_STRING || STRING_ELT(wanted, i) == R_BlankString)
      return R_NilValue;
  }
  return Rf_match(names, wanted, 0);
}

// Returns the dots of `frame` from place `first` on as a list of subscripts for the engine, and
// sets `count` to the number of elements that they choose. The result is NULL unless each subscript
// is empty, or has only positions or names of elements of `x`.
static SEXP list_subscripts(const simple_operand *x, SEXP frame, int first, int64_t *count) {
  const ctr_dots given = ctr_dots_of(frame);
  const int rank = given.count - first;
  if (!x->tensor || rank == 0 || (rank > 1 && rank != x->shape.ndim) || ctr_has_named_dots(frame))
    return R_NilValue;
  SEXP subscripts = PROTECT(Rf_allocVector(VECSXP, rank));
  *count = 1;
  for (int k = 0; *count > 0 && k < rank; k++) {
    const int64_t size = rank == 1 ? x->count : x->shape.size[k];
    if (rank > 1 && ctr_is_empty_dot(&given, first + k)) {
      SET_VECTOR_ELT(subscripts, k, R_DotsSymbol);
      *count *= size;
      continue;
    }
    SEXP index = SET_VECTOR_ELT(subscripts, k, ctr_dot_at(&given, first + k));
    if (TYPEOF(index) == STRSXP && x->names != R_NilValue && R_getAttribCount(index) == 0)
      index = SET_VECTOR_ELT(subscripts, k, positions_of(index, x->names));
    const bool fits = are_positions(index, size) && XLENGTH(index) <= INT32_MAX / *count;
    *count = fits ? *count * XLENGTH(index) : 0;
  }
  UNPROTECT(1);
  return *count > 0 ? subscripts : R_NilValue;
}

static SEXP operate(const char *name, SEXP a, SEXP b, SEXP c) {
  SEXP arguments = PROTECT(Rf_list5(R_NilValue, PROTECT(Rf_mkString(name)), a, b, c));
  SEXP result = ctr_operate(arguments);
  UNPROTECT(2);
  return result;
}

typedef struct {
  SEXP frame;
  bool is_one;
} subscript_call;

static SEXP take_subscript(void *data) {
  const subscript_call *wanted = data;
  SEXP x = ctr_dot_at(&(ctr_dots){wanted->frame, R_NilValue, 1}, 0);
  simple_operand from;
  int64_t count = 0;
  SEXP subscripts =
      read_simple(x, &from) ? list_subscripts(&from, wanted->frame, 1, &count) : R_NilValue;
  if (subscripts == R_NilValue || (wanted->is_one && (count > 1 || from.shape.ndim > 1)))
    return R_NilValue;
  PROTECT(subscripts);
  const bool has_names = from.names != R_NilValue && !wanted->is_one;
  SEXP names = PROTECT(has_names ? Rf_allocVector(STRSXP, count) : R_NilValue);
  SEXP positions = PROTECT(has_names ? Rf_coerceVector(VECTOR_ELT(subscripts, 0), REALSXP) : names);
  for (R_xlen_t i = 0; has_names && i < count; i++)
    SET_STRING_ELT(names, i, STRING_ELT(from.names, (R_xlen_t)REAL_ELT(positions, i) - 1));
  SEXP result = with_names(operate("subset", x, subscripts, Rf_ScalarLogical(TRUE)), names);
  UNPROTECT(3);
  return result;
}

SEXP ctr_take_simply(SEXP frame, bool is_one) {
  return ctr_guard(take_subscript, &(subscript_call){frame, is_one});
}

// Does `x[...] <- value`. A leaf that requires grad is left to the form, which copies it, because
// the engine refuses to write to one.
SEXP call_put_simply(SEXP x, SEXP frame, SEXP value) {
  simple_operand to, from;
  int64_t count = 0;
  if (!read_simple(x, &to) || !to.tensor ||
      (ag_requires_grad(to.tensor) && ag_is_leaf(to.tensor)) || TYPEOF(value) == INTSXP ||
      !read_simple(value, &from))
    return R_NilValue;
  SEXP subscripts = PROTECT(list_subscripts(&to, frame, 0, &count));
  const bool fits = subscripts != R_NilValue && (from.count == 1 || from.count == count);
  SEXP result =
      fits ? with_names(operate("subassign", x, value, subscripts), to.names) : R_NilValue;
  UNPROTECT(1);
  return result;
}
