// The engine's rules for arguments and shapes, for the functions that are composed in R.
#include "compute/checks.h"
#include "compute/matmul.h"
#include "entries/entries.h"

static SEXP as_doubles(const int64_t *values, int64_t count) {
  SEXP result = Rf_allocVector(REALSXP, (R_xlen_t)count);
  for (int64_t i = 0; i < count; i++)
    REAL(result)[i] = (double)values[i];
  return result;
}

static SEXP sizes_of(ct_shape shape) {
  return as_doubles(shape.size, shape.ndim);
}

SEXP call_describe(SEXP x) {
  return Rf_mkString(ctr_describe(x).text);
}

SEXP call_flag(SEXP x, SEXP arg) {
  return Rf_ScalarLogical(ctr_flag(x, ctr_string(arg, "arg")));
}

SEXP call_choice(SEXP x, SEXP choices, SEXP arg) {
  const char **listed = ct_workspace(XLENGTH(choices) + 1, sizeof(char *));
  ctr_check(listed != NULL);
  for (R_xlen_t i = 0; i <= XLENGTH(choices); i++)
    listed[i] = i < XLENGTH(choices) ? CHAR(STRING_ELT(choices, i)) : NULL;
  return Rf_ScalarString(STRING_ELT(choices, ctr_choice(x, listed, ctr_string(arg, "arg"))));
}

SEXP call_number(SEXP x, SEXP arg, SEXP is_tolerance) {
  return Rf_ScalarReal((ctr_flag(is_tolerance, "is_tolerance") ? ctr_tolerance : ctr_number)(
      x, ctr_string(arg, "arg")));
}

SEXP call_wholes(SEXP x, SEXP arg) {
  ct_wholes wholes = ctr_wholes(x, ctr_string(arg, "arg"));
  return as_doubles(wholes.at, wholes.count);
}

SEXP call_sizes(SEXP dots) {
  return sizes_of(ctr_per_dim(dots, "size"));
}

// These two return the 1-based dimensions that `dim` or `dims` names among `ndim` dimensions.
SEXP call_dim_among(SEXP dim, SEXP ndim, SEXP arg) {
  return Rf_ScalarInteger(ctr_dim(dim, Rf_asInteger(ndim), ctr_string(arg, "arg")) + 1);
}

SEXP call_dims_among(SEXP dims, SEXP ndim, SEXP arg) {
  ct_shape found = ctr_dim_list(dims, Rf_asInteger(ndim), ctr_string(arg, "arg"));
  for (int d = 0; d < found.ndim; d++)
    found.size[d]++;
  return ctr_sizes(found.size, found.ndim);
}

// Returns the shape that all the shapes in a list broadcast to.
SEXP call_broadcast_shape(SEXP shapes) {
  ct_shape common = {0};
  for (R_xlen_t i = 0; i < XLENGTH(shapes); i++) {
    ct_shape own = ctr_per_dim(VECTOR_ELT(shapes, i), "shape");
    ctr_check(ct_sizes_broadcast(&common, &own));
  }
  return sizes_of(common);
}

SEXP call_complete_sizes(SEXP sizes, SEXP shape) {
  ct_shape wanted = ctr_per_dim(sizes, "size"), own = ctr_per_dim(shape, "shape");
  ctr_check(ct_complete_sizes(&wanted, &own));
  return sizes_of(wanted);
}

SEXP call_product_shapes(SEXP left, SEXP right, SEXP as_in_r) {
  ct_shape a = ctr_per_dim(left, "shape"), b = ctr_per_dim(right, "shape");
  ctr_check(ct_product_shapes(&a, &b, ctr_flag(as_in_r, "as_in_r")));
  SEXP result = PROTECT(Rf_allocVector(VECSXP, 2));
  SET_VECTOR_ELT(result, 0, sizes_of(a));
  SET_VECTOR_ELT(result, 1, sizes_of(b));
  UNPROTECT(1);
  return result;
}

// `rule` says what the shape must have: exactly `ndim` dimensions for "ndim", at least one for
// "dims", or at least two for "matrices".
SEXP call_check_shape(SEXP shape, SEXP rule, SEXP ndim, SEXP arg) {
  ct_shape own = ctr_per_dim(shape, "shape");
  const char *name = ctr_string(arg, "arg");
  switch (ctr_choice(rule, CT_NAMES("ndim", "dims", "matrices"), "rule")) {
  case 0: ctr_check(ct_check_ndim(&own, Rf_asInteger(ndim), name)); break;
  case 1: ctr_check(ct_check_has_dims(&own, name)); break;
  default: ctr_check(ct_check_matrices(&own, name)); break;
  }
  return sizes_of(own);
}
