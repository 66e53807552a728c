// R values to tensors. The values are always copied: R code such as data.table's can change a
// vector in place, and a tensor that borrowed it would change too.
#include "bridge/from_r.h"

#include <limits.h>
#include <stdio.h>

#include "bridge/text.h"
#include "compute/transfer.h"

static bool is_integer64(SEXP x) {
  return TYPEOF(x) == REALSXP && Rf_isObject(x) && Rf_inherits(x, "integer64");
}

// Returns `x` as a vector that the functions below can read. R code converts objects of other
// classes.
static SEXP readable_vector(SEXP x, const char *arg) {
  if (Rf_isVectorAtomic(x) && (!Rf_isObject(x) || Rf_isFactor(x) || is_integer64(x)))
    return x;
  ctr_refuse_sparse(x);
  SEXP quoted = PROTECT(Rf_lang2(R_QuoteSymbol, x)), name = PROTECT(Rf_mkString(arg));
  SEXP values = Rf_eval(PROTECT(Rf_lang3(Rf_install("plain_values"), quoted, name)), ctr_namespace);
  UNPROTECT(3);
  return values;
}

static ct_shape shape_of(SEXP x) {
  SEXP dim = Rf_getAttrib(x, R_DimSymbol);
  ct_shape shape = {1, {XLENGTH(x)}};
  ctr_check(ct_rank_check(Rf_length(dim)));
  for (int d = 0; d < Rf_length(dim); shape.ndim = ++d)
    shape.size[d] = INTEGER_ELT(dim, d);
  return shape;
}

static ct_dtype natural_dtype(SEXP x) {
  switch (TYPEOF(x)) {
  case LGLSXP: return CT_BOOL;
  case INTSXP: return CT_INT32;
  case RAWSXP: return CT_UINT8;
  case STRSXP: return CT_INT8;
  case CPLXSXP: return ct_complex_of(ct_default_float());
  default: return is_integer64(x) ? CT_INT64 : ct_default_float();
  }
}

// The dtype that has the vector's bytes.
static ct_dtype stored_dtype(SEXP x) {
  ct_dtype dtype = natural_dtype(x);
  return dtype == CT_BOOL ? CT_INT32 : ct_is_inexact(dtype) ? ct_promote(dtype, CT_FLOAT64) : dtype;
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
static bool has_integer_na(const ct_tensor *values) {
  int found = 0;
  int64_t count = ct_numel(values);
  const int32_t *narrow = ct_data(values);
  const int64_t *wide = ct_data(values);
  for (int64_t i = 0; values->dtype == CT_INT32 && i < count; i++)
    found |= narrow[i] == INT32_MIN;
  for (int64_t i = 0; values->dtype == CT_INT64 && i < count; i++)
    found |= wide[i] == INT64_MIN;
  return found;
}

static ct_tensor *import(SEXP x, ct_dtype dtype, bool is_implied, const char *arg) {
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
  ct_tensor *values = borrow(x);
  ct_tensor *missing = has_integer_na(values) ? ctr_checked(ct_scalar(NA_REAL)) : NULL;
  return ctr_checked(ag_import(values, missing, dtype, is_implied, ct_quoted(arg).text));
}

// Converts `x` to a dtype that the user has not asked for, so a loss of values is an error.
static ct_tensor *convert(SEXP x, ct_dtype dtype, const char *arg) {
  return import(x, dtype, true, arg);
}

// A data frame becomes one matrix of doubles, in which its integers no longer show as such. So its
// integer columns are checked here, one by one, for values that float32 would round.
static void check_columns(SEXP x, ct_dtype dtype, const char *arg) {
  if (TYPEOF(x) != VECSXP || ct_real_of(dtype) != CT_FLOAT32)
    return;
  for (R_xlen_t j = 0; j < XLENGTH(x); j++) {
    SEXP column = VECTOR_ELT(x, j), names = Rf_getAttrib(x, R_NamesSymbol);
    if (TYPEOF(column) != INTSXP && !is_integer64(column))
      continue;
    char name[160];
    snprintf(name, sizeof name, "Column `%.60s` of `%.60s`",
             Rf_isString(names) ? Rf_translateChar(STRING_ELT(names, j)) : "", arg);
    ctr_check(ag_check_narrowing(borrow(column), dtype, name));
  }
}

ct_tensor *ctr_tensor_as(SEXP x, ct_dtype dtype, const char *arg) {
  ct_tensor *given = ctr_try_unwrap(x);
  if (given)
    return dtype == CT_AUTO || dtype == given->dtype
               ? given
               : ctr_checked(ag_cast_checked(given, dtype, ct_quoted(arg).text));
  if (dtype == CT_AUTO)
    return ctr_tensor_like(x, dtype, arg);
  ct_tensor *tensor = import(PROTECT(readable_vector(x, arg)), dtype, false, arg);
  UNPROTECT(1);
  return tensor;
}

ct_tensor *ctr_tensor_like(SEXP x, ct_dtype dtype, const char *arg) {
  if (ctr_is_tensor(x))
    return ctr_tensor_as(x, dtype, arg);
  ct_tensor *tensor = convert(PROTECT(readable_vector(x, arg)), dtype, arg);
  check_columns(x, tensor->dtype, arg);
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

// With `scalars`, a single complex number becomes a tensor without dimensions.
static ct_tensor *complex_of(SEXP x, ct_dtype precision, bool scalars, const char *arg) {
  ct_tensor *z = convert(x, ct_complex_of(precision), arg);
  return scalars && XLENGTH(x) == 1 ? ctr_checked(ag_reshape(z, &(ct_shape){0})) : z;
}

// `floats` is the promotion of the floats and complex parts among the operands, or CT_BOOL.
static ct_tensor *operand_of(SEXP x, const char *arg, ctr_use use, bool scalars, ct_dtype floats) {
  refuse_text(x, arg);
  bool beside_float = floats != CT_BOOL, is_double = stored_dtype(x) == CT_FLOAT64;
  if (TYPEOF(x) == CPLXSXP)
    return complex_of(x, use == CTR_COMPARE && !beside_float ? CT_FLOAT64 : floats, scalars, arg);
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
    if (operands[i] && ct_is_inexact(operands[i]->dtype))
      floats = ct_promote(floats, ct_real_of(operands[i]->dtype));
    if (operands[i] && ct_device_of(operands[i]) != device) {
      ctr_check(!device || ct_check_same_device(device, ct_device_of(operands[i])));
      device = ct_device_of(operands[i]);
    }
  }
  for (int i = 0; i < count; i++) {
    if (!operands[i]) {
      operands[i] =
          operand_of(PROTECT(readable_vector(values[i], args[i])), args[i], use, scalars, floats);
      check_columns(values[i], operands[i]->dtype, args[i]);
      UNPROTECT(1);
      if (device && !operands[i]->is_scalar)
        operands[i] = ctr_checked(ag_to_device(operands[i], device));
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

ct_tensor *ctr_unrounded(SEXP x, const char *arg, bool scalars) {
  ct_tensor *tensor = ctr_try_unwrap(x);
  if (tensor)
    return tensor;
  refuse_text(x = PROTECT(readable_vector(x, arg)), arg);
  if (TYPEOF(x) == CPLXSXP)
    tensor = complex_of(x, CT_FLOAT64, scalars, arg);
  else if (scalars && XLENGTH(x) == 1)
    tensor = ctr_checked(scalar_of(x, true, arg));
  else if (stored_dtype(x) == CT_FLOAT64 || has_integer_na(borrow(x)))
    tensor = convert(x, CT_FLOAT64, arg);
  else
    tensor = convert(x, CT_AUTO, arg);
  UNPROTECT(1);
  return tensor;
}

ct_tensor *ctr_exact_tensor(SEXP x, ct_dtype dtype, const char *arg) {
  refuse_text(x, arg);
  if (ct_is_inexact(dtype))
    return ctr_tensor_as(x, dtype, arg);
  return ctr_checked(ag_exact(ctr_unrounded(x, arg, false), dtype, ct_quoted(arg).text));
}

ct_tensor *ctr_values_for(SEXP x, const ct_tensor *target, const char *arg) {
  refuse_text(x, arg);
  ct_tensor *values = ct_is_inexact(target->dtype) ? ctr_tensor_like(x, target->dtype, arg)
                                                   : ctr_exact_tensor(x, target->dtype, arg);
  ctr_check(!ctr_is_tensor(x) || ct_check_same_device(ct_device_of(target), ct_device_of(values)));
  return ctr_checked(ag_to_device(values, ct_device_of(target)));
}

ct_tensor *ctr_borrowed(SEXP x, const char *arg) {
  ct_tensor *tensor = ctr_is_plain_number(x) ? borrow(x) : ctr_unrounded(x, arg, false);
  if (tensor->dtype == CT_BOOL)
    CTR_FAIL(CT_ERROR_DTYPE, "`%s` must hold numbers, not logicals.", arg);
  return tensor;
}

ct_tensor *ctr_index(SEXP x, const char *arg) {
  if (Rf_isString(x))
    CTR_FAIL(CT_ERROR_INDEX,
             "This tensor has no names to index by. Use positions, or `keep_names = TRUE`.");
  if ((TYPEOF(x) == INTSXP || TYPEOF(x) == LGLSXP) && has_integer_na(borrow(x)))
    CTR_FAIL(CT_ERROR_INDEX, "`%s` has an NA. A tensor cannot be indexed by NA.", arg);
  ct_tensor *index = ctr_unrounded(x, arg, false);
  if (ct_is_complex(index->dtype))
    CTR_FAIL(CT_ERROR_INDEX, "`%s` is complex. Use positions or a logical mask.", arg);
  return index;
}
