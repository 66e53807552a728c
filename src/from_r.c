// R values to tensors. The values are always copied: R code such as data.table's can change a
// vector in place, and a tensor that borrowed it would change too.
#include "bridge.h"

#include <limits.h>
#include <stdio.h>

#include "core/memory.h"
#include "core/scope.h"
#include "ops/cast.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/transfer.h"

static bool is_integer64(SEXP x) {
  return TYPEOF(x) == REALSXP && Rf_isObject(x) && Rf_inherits(x, "integer64");
}

// A vector that the functions below can read. R decides about classes it knows better.
static SEXP plain(SEXP x, const char *arg) {
  bool is_readable = Rf_isVectorAtomic(x) && TYPEOF(x) != CPLXSXP;
  if (is_readable && (!Rf_isObject(x) || Rf_isFactor(x) || is_integer64(x)))
    return x;
  ctr_refuse_sparse(x);
  SEXP quoted = PROTECT(Rf_lang2(R_QuoteSymbol, x)), name = PROTECT(Rf_mkString(arg));
  SEXP values = Rf_eval(PROTECT(Rf_lang3(Rf_install("plain_values"), quoted, name)), ctr_namespace);
  UNPROTECT(3);
  return values;
}

static ct_shape shape_of(SEXP x) {
  SEXP dim = Rf_getAttrib(x, R_DimSymbol);
  return dim == R_NilValue ? (ct_shape){1, {XLENGTH(x)}} : ctr_shape(dim, "dim");
}

static ct_dtype natural_dtype(SEXP x) {
  switch (TYPEOF(x)) {
  case LGLSXP: return CT_BOOL;
  case INTSXP: return CT_INT32;
  case RAWSXP: return CT_UINT8;
  case STRSXP: return CT_INT8;
  default: return is_integer64(x) ? CT_INT64 : ct_default_float();
  }
}

// The dtype that has the vector's bytes.
static ct_dtype stored_dtype(SEXP x) {
  ct_dtype dtype = natural_dtype(x);
  return dtype == CT_BOOL ? CT_INT32 : ct_is_float(dtype) ? CT_FLOAT64 : dtype;
}

static ct_tensor *borrow(SEXP x) {
  ct_shape shape = shape_of(x);
  // A compact sequence such as 1:1e10 is about to be written out.
  if (!DATAPTR_OR_NULL(x))
    ctr_check(ct_memory_check(XLENGTH(x) * ct_dtype_size(stored_dtype(x))));
  void *data = (void *)DATAPTR_RO(x);
  return ctr_checked(ct_borrow(data, stored_dtype(x), &shape, ct_column_major(shape.ndim)));
}

// R's integer NA is the lowest value of the type.
static ct_tensor *is_missing(ct_tensor *values) {
  return ct_binary(CT_OP_eq, values, ct_scalar_int(ct_dtypes[values->dtype].min));
}

static ct_tensor *convert(SEXP x, ct_dtype dtype, const char *arg) {
  if (dtype == CT_AUTO)
    dtype = natural_dtype(x);
  if (Rf_isString(x)) {
    if (dtype != CT_INT8)
      CTR_FAIL(CT_ERROR_DTYPE,
               "`%s` is text, which becomes int8 bytes and cannot be %s. For numbers written as "
               "text, use `as.numeric()` first.",
               arg, ct_dtype_name(dtype));
    return ctr_encode_text(x, shape_of(x), arg);
  }
  char name[64];
  snprintf(name, sizeof name, "`%s`", arg);
  ct_tensor *values = borrow(x);
  ct_order order = ct_column_major(values->shape.ndim);
  bool has_na = false;
  if (values->dtype == CT_INT32 || values->dtype == CT_INT64)
    ctr_check(ct_any_true(is_missing(values), &has_na));
  if (has_na) {
    ct_dtype wide = dtype == CT_FLOAT32 ? dtype : CT_FLOAT64;
    values = ct_where(is_missing(values), ct_scalar(NA_REAL), ct_cast(values, wide));
  }
  ctr_check(ct_check_range(values, dtype, name));
  return ctr_checked(ct_clone(values, dtype, order));
}

ct_tensor *ctr_tensor_as(SEXP x, ct_dtype dtype, const char *arg) {
  if (ctr_is_tensor(x)) {
    ct_tensor *tensor = ctr_unwrap(x, arg);
    char name[64];
    snprintf(name, sizeof name, "`%s`", arg);
    return dtype == CT_AUTO
               ? tensor
               : ctr_checked(ag_record_copy(ct_cast_checked(tensor, dtype, name), tensor));
  }
  ct_tensor *tensor = convert(PROTECT(plain(x, arg)), dtype, arg);
  UNPROTECT(1);
  return tensor;
}

static void refuse_text(SEXP x, const char *arg) {
  if (Rf_isString(x))
    CTR_FAIL(CT_ERROR_DTYPE, "`%s` must be a tensor or numbers, not text.", arg);
}

ct_tensor *ctr_tensor(SEXP x, const char *arg) {
  ct_tensor *tensor = ctr_try_unwrap(x);
  if (tensor)
    return tensor;
  refuse_text(x, arg);
  return ctr_tensor_as(x, CT_AUTO, arg);
}

static ct_tensor *scalar_of(SEXP x, bool allows_na, const char *arg) {
  ct_dtype stored = stored_dtype(x);
  if (stored == CT_FLOAT64)
    return ct_scalar(REAL_ELT(x, 0));
  int64_t value = ct_load_int(DATAPTR_RO(x), stored);
  if (stored == CT_UINT8 || value != ct_dtypes[stored].min)
    return TYPEOF(x) == LGLSXP ? ct_scalar_bool(value != 0) : ct_scalar_int(value);
  if (!allows_na)
    CTR_FAIL(CT_ERROR_VALUE,
             "`%s` is NA, which integer and logical tensors cannot hold. Use a float tensor.", arg);
  return ct_scalar(NA_REAL);
}

// `floats` is the promotion of the float tensors among the operands, or CT_BOOL.
static ct_tensor *operand_of(SEXP x, const char *arg, ctr_use use, bool scalars, ct_dtype floats) {
  refuse_text(x, arg);
  bool beside_float = floats != CT_BOOL, is_double = stored_dtype(x) == CT_FLOAT64;
  if (scalars && XLENGTH(x) == 1)
    return ctr_checked(scalar_of(x, beside_float || use != CTR_EXACT, arg));
  if (use == CTR_COMPARE && !(is_double && beside_float))
    return convert(x, is_integer64(x) ? CT_INT64 : CT_FLOAT64, arg);
  return convert(x, beside_float ? floats : use == CTR_FLOAT ? ct_default_float() : CT_AUTO, arg);
}

void ctr_operands(int count, const SEXP *values, const char *const *args, ctr_use use, bool scalars,
                  ct_tensor **operands) {
  ct_dtype floats = CT_BOOL;
  const ct_device *device = NULL;
  for (int i = 0; i < count; i++) {
    operands[i] = ctr_try_unwrap(values[i]);
    if (operands[i] && ct_is_float(operands[i]->dtype))
      floats = ct_promote(floats, operands[i]->dtype);
    if (operands[i] && ct_device_of(operands[i]) != device) {
      ctr_check(!device || ct_check_same_device(device, ct_device_of(operands[i])));
      device = ct_device_of(operands[i]);
    }
  }
  for (int i = 0; i < count; i++) {
    if (!operands[i]) {
      operands[i] = operand_of(PROTECT(plain(values[i], args[i])), args[i], use, scalars, floats);
      UNPROTECT(1);
      if (device && !operands[i]->is_scalar)
        operands[i] = ctr_checked(ct_to_device(operands[i], device));
    }
  }
}

ct_tensor **ctr_tensor_list(SEXP list, const char *arg) {
  if (TYPEOF(list) != VECSXP || XLENGTH(list) == 0 || XLENGTH(list) > INT_MAX)
    CTR_FAIL(CT_ERROR_ARGUMENT, "`%s` must be a list of one or more tensors, not %s.", arg,
             ctr_describe(list).text);
  int count = (int)XLENGTH(list);
  SEXP *values = ct_workspace(count, sizeof(SEXP));
  const char **args = ct_workspace(count, sizeof(char *));
  ct_tensor **tensors = ct_workspace(count, sizeof(ct_tensor *));
  ctr_check(values && args && tensors);
  for (int i = 0; i < count; i++) {
    values[i] = VECTOR_ELT(list, i);
    args[i] = arg;
  }
  ctr_operands(count, values, args, CTR_EXACT, false, tensors);
  return tensors;
}

// An R value in a dtype that holds all of it.
static ct_tensor *unrounded(SEXP x, const char *arg) {
  ct_tensor *tensor = ctr_try_unwrap(x);
  if (tensor)
    return tensor;
  refuse_text(x = PROTECT(plain(x, arg)), arg);
  tensor = convert(x, stored_dtype(x) == CT_FLOAT64 ? CT_FLOAT64 : CT_AUTO, arg);
  UNPROTECT(1);
  return tensor;
}

ct_tensor *ctr_exact_tensor(SEXP x, ct_dtype dtype, const char *arg) {
  refuse_text(x, arg);
  if (ct_is_float(dtype))
    return ctr_tensor_as(x, dtype, arg);
  ct_tensor *value = unrounded(x, arg), *exact = ctr_checked(ct_cast(value, dtype));
  char name[64], problem[96];
  snprintf(name, sizeof name, "`%s`", arg);
  snprintf(problem, sizeof problem,
           "which a tensor of %s cannot hold. Convert the tensor, or the value.",
           ct_dtype_name(dtype));
  ctr_check(exact == value ||
            ct_refuse(value, ct_binary(CT_OP_ne, exact, value), CT_ERROR_VALUE, name, problem));
  return exact;
}

ct_tensor *ctr_values_for(SEXP x, const ct_tensor *target, const char *arg) {
  ct_tensor *values = ctr_exact_tensor(x, target->dtype, arg);
  ctr_check(!ctr_is_tensor(x) || ct_check_same_device(ct_device_of(target), ct_device_of(values)));
  return ctr_checked(ct_to_device(values, ct_device_of(target)));
}

ct_tensor *ctr_borrowed(SEXP x, const char *arg) {
  bool is_plain = (TYPEOF(x) == INTSXP || TYPEOF(x) == REALSXP) && !Rf_isObject(x);
  ct_tensor *tensor = is_plain ? borrow(x) : unrounded(x, arg);
  if (tensor->dtype == CT_BOOL)
    CTR_FAIL(CT_ERROR_DTYPE, "`%s` must hold numbers, not logicals.", arg);
  return tensor;
}

ct_tensor *ctr_index(SEXP x, const char *arg) {
  if (Rf_isString(x))
    CTR_FAIL(CT_ERROR_INDEX, "A tensor has no names to index by. Use positions.");
  if (TYPEOF(x) == INTSXP || TYPEOF(x) == LGLSXP) {
    ct_tensor *values = borrow(x);
    bool has_na;
    ctr_check(ct_any_true(is_missing(values), &has_na));
    if (has_na)
      CTR_FAIL(CT_ERROR_INDEX, "`%s` has an NA. A tensor cannot be indexed by NA.", arg);
  }
  return unrounded(x, arg);
}

SEXP call_tensor(SEXP x, SEXP dtype, SEXP device) {
  const ct_device *wanted = ctr_device(device, NULL);
  ct_tensor *tensor = ctr_tensor_as(x, ctr_dtype(dtype, CT_AUTO), "x");
  return ctr_wrap(wanted ? ag_to_device(tensor, wanted) : tensor);
}

SEXP call_as_tensor(SEXP x, SEXP arg) {
  return ctr_wrap(ctr_tensor(x, ctr_string(arg, "arg")));
}

SEXP call_exact(SEXP x, SEXP input, SEXP arg) {
  return ctr_wrap(ctr_values_for(x, ctr_unwrap(input, "input"), ctr_string(arg, "arg")));
}

SEXP call_index(SEXP x, SEXP arg) {
  return ctr_wrap(ctr_index(x, ctr_string(arg, "arg")));
}

SEXP call_operands(SEXP list, SEXP arg) {
  ct_tensor **tensors = ctr_tensor_list(list, ctr_string(arg, "arg"));
  SEXP result = PROTECT(Rf_allocVector(VECSXP, XLENGTH(list)));
  for (R_xlen_t i = 0; i < XLENGTH(list); i++) {
    SEXP given = VECTOR_ELT(list, i);
    SET_VECTOR_ELT(result, i, ctr_is_tensor(given) ? given : ctr_wrap(tensors[i]));
  }
  UNPROTECT(1);
  return result;
}
