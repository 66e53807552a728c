#include "bridge/checks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/cuda.h"

static const char *class_of(SEXP x) {
  SEXP class = Rf_getAttrib(x, R_ClassSymbol);
  return Rf_length(class) > 0 ? CHAR(STRING_ELT(class, 0)) : Rf_type2char(TYPEOF(x));
}

ct_text ctr_describe(SEXP x) {
  ct_text result;
  char *text = result.text;
  size_t size = sizeof result.text;
  if (x == R_NilValue) {
    snprintf(text, size, "NULL");
  } else if (ctr_is_tensor(x)) {
    snprintf(text, size, "a tensor of shape %.200s",
             ct_shape_text(&ctr_unwrap(x, "x")->shape).text);
  } else if (Rf_isObject(x) || !Rf_isVectorAtomic(x)) {
    snprintf(text, size, "an object of class \"%.60s\"", class_of(x));
  } else if (XLENGTH(x) != 1 || TYPEOF(x) == RAWSXP) {
    snprintf(text, size, "a%s %s vector of length %.0f", TYPEOF(x) == INTSXP ? "n" : "",
             class_of(x), (double)XLENGTH(x));
  } else {
    SEXP shown = Rf_asChar(x);
    snprintf(text, size, Rf_isString(x) && shown != NA_STRING ? "\"%.60s\"" : "%.60s", CHAR(shown));
  }
  return result;
}

void ctr_refuse(SEXP x, const char *arg, const char *expected) {
  CTR_FAIL(CT_ERROR_ARGUMENT, "`%s` must be %s, not %s.", arg, expected, ctr_describe(x).text);
}

bool ctr_flag(SEXP x, const char *arg) {
  if (TYPEOF(x) != LGLSXP || XLENGTH(x) != 1 || LOGICAL_ELT(x, 0) == NA_LOGICAL)
    ctr_refuse(x, arg, "TRUE or FALSE");
  return LOGICAL_ELT(x, 0);
}

const char *ctr_string(SEXP x, const char *arg) {
  if (!Rf_isString(x) || XLENGTH(x) != 1 || STRING_ELT(x, 0) == NA_STRING)
    ctr_refuse(x, arg, "one string");
  return CHAR(STRING_ELT(x, 0));
}

int ctr_choice(SEXP x, const char *const *choices, const char *arg) {
  for (int i = 0; Rf_isString(x) && XLENGTH(x) == 1 && choices[i]; i++) {
    if (strcmp(CHAR(STRING_ELT(x, 0)), choices[i]) == 0)
      return i;
  }
  char expected[256] = "one of";
  for (int i = 0; choices[i]; i++) {
    size_t used = strlen(expected);
    snprintf(expected + used, sizeof expected - used, "%s \"%s\"", i > 0 ? "," : "", choices[i]);
  }
  ctr_refuse(x, arg, expected);
}

ct_dtype ctr_dtype(SEXP x, ct_dtype fallback) {
  ctr_check(x == R_NilValue || ct_dtype_parse(ctr_string(x, "dtype"), &fallback));
  return fallback;
}

const ct_device *ctr_device_named(const char *name, const ct_device *fallback) {
  if (!name || strcmp(name, ct_cpu.name) == 0)
    return name ? &ct_cpu : fallback;
  bool has_index = strncmp(name, "cuda:", 5) == 0 && name[5] && strlen(name) < 15 &&
                   name[5 + strspn(name + 5, "0123456789")] == 0;
  if (!has_index && strcmp(name, "cuda") != 0)
    CTR_FAIL(CT_ERROR_DEVICE, "`device` must be \"cpu\", \"cuda\" or \"cuda:N\", not \"%.60s\".",
             name);
  const ct_device *device = ct_cuda_device(has_index ? strtoll(name + 5, NULL, 10) : 0);
  ctr_check(device != NULL);
  return device;
}

const ct_device *ctr_device(SEXP x, const ct_device *fallback) {
  if (x != R_NilValue && (!Rf_isString(x) || XLENGTH(x) != 1))
    CTR_FAIL(CT_ERROR_DEVICE, "`device` must be \"cpu\", \"cuda\" or \"cuda:N\", not %s.",
             ctr_describe(x).text);
  return ctr_device_named(x == R_NilValue ? NULL : CHAR(STRING_ELT(x, 0)), fallback);
}

ct_tensor *ctr_unwrap(SEXP x, const char *arg) {
  ct_tensor *tensor = ctr_try_unwrap(x);
  if (!tensor)
    ctr_refuse_sparse(x);
  if (!tensor && Rf_inherits(x, "ctensor"))
    CTR_FAIL(CT_ERROR_ARGUMENT,
             "`%s` has the class of a tensor but no values, as when a function that does not know "
             "tensors has taken one apart.\nGive that function `as.array()` of the tensor.",
             arg);
  if (!tensor)
    CTR_FAIL(CT_ERROR_ARGUMENT, "`%s` must be a tensor, not %s. Make one with `tensor()`.", arg,
             ctr_describe(x).text);
  return tensor;
}

// A tensor that `x[i]` gave is a copy, and a write to it is lost unless a variable holds it. Only
// the user's code shows whether one does, so R code inspects the call, once for each copy.
void ctr_check_target(ct_tensor *target) {
  ct_tensor *base = ct_base_of(target);
  if (!base->is_subscript)
    return;
  Rf_eval(PROTECT(Rf_lang1(Rf_install("refuse_subscript_target"))), ctr_namespace);
  UNPROTECT(1);
  base->is_subscript = false;
}

ct_tensor **ctr_tensors_in(SEXP list, const char *arg) {
  ct_tensor **tensors = ct_workspace(Rf_length(list) + 1, sizeof(ct_tensor *));
  ctr_check(tensors != NULL);
  for (int i = 0; i < Rf_length(list); i++)
    tensors[i] = arg ? ctr_unwrap(VECTOR_ELT(list, i), arg) : ctr_try_unwrap(VECTOR_ELT(list, i));
  return tensors;
}

SEXP ctr_divert_to_sparse(const char *name, int count, const SEXP *arguments) {
  SEXP list = PROTECT(Rf_allocVector(VECSXP, count)), key = PROTECT(Rf_mkString(name));
  for (int i = 0; i < count; i++)
    SET_VECTOR_ELT(list, i, arguments[i]);
  SEXP result = Rf_eval(PROTECT(Rf_lang3(Rf_install("sparse_entry"), key, list)), ctr_namespace);
  UNPROTECT(3);
  return result;
}

void ctr_refuse_sparse(SEXP x) {
  if (ctr_is_sparse(x))
    ctr_divert_to_sparse("none", 0, NULL);
}
