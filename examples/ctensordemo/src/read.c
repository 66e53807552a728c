// Getting at the contents of a tensor.
#include <ctensor.h>

static SEXP doubles(const int64_t *values, int count) {
  SEXP result = Rf_allocVector(REALSXP, count);
  for (int i = 0; i < count; i++)
    REAL(result)[i] = (double)values[i];
  return result;
}

SEXP describe(SEXP x) {
  if (!ctensor_is_tensor(x))
    return R_NilValue;
  int64_t sizes[CTENSOR_MAX_DIMS];
  const char *names[] = {"dtype", "device", "numel", "shape", "strides", ""};
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, names));
  SET_VECTOR_ELT(result, 0, Rf_ScalarInteger(ctensor_dtype_of(x)));
  SET_VECTOR_ELT(result, 1, Rf_mkString(ctensor_device(x)));
  SET_VECTOR_ELT(result, 2, Rf_ScalarReal((double)ctensor_numel(x)));
  SET_VECTOR_ELT(result, 3, doubles(sizes, ctensor_shape(x, sizes)));
  SET_VECTOR_ELT(result, 4, doubles(sizes, ctensor_strides(x, sizes)));
  UNPROTECT(1);
  return result;
}

// A C array out of a tensor, without a copy.
SEXP row_totals(SEXP x) {
  int64_t shape[CTENSOR_MAX_DIMS];
  if (ctensor_shape(x, shape) != 2)
    Rf_error("`x` must be a matrix.");
  const int32_t *values = ctensor_data_int32(x);
  SEXP totals = Rf_allocVector(REALSXP, (R_xlen_t)shape[0]);
  for (int64_t i = 0; i < shape[0]; i++) {
    REAL(totals)[i] = 0;
    for (int64_t j = 0; j < shape[1]; j++)
      REAL(totals)[i] += values[i * shape[1] + j];
  }
  return totals;
}

// The last element of any float32 view.
SEXP corner(SEXP x) {
  if (ctensor_numel(x) == 0)
    return R_NilValue;
  int64_t shape[CTENSOR_MAX_DIMS], strides[CTENSOR_MAX_DIMS];
  const float *at = ctensor_strided_data(x, CTENSOR_FLOAT32);
  ctensor_shape(x, shape);
  ctensor_strides(x, strides);
  for (int d = 0; d < ctensor_ndim(x); d++)
    at += (shape[d] - 1) * strides[d];
  return Rf_ScalarReal(*at);
}

// A C array out of a tensor of any dtype, strides and device.
SEXP first_int16s(SEXP x, SEXP capacity) {
  int count = Rf_asInteger(capacity);
  int16_t *array = (int16_t *)R_alloc((size_t)count, sizeof *array);
  ctensor_copy_to(x, array, CTENSOR_INT16, count);
  SEXP result = Rf_allocVector(INTSXP, (R_xlen_t)ctensor_numel(x));
  for (R_xlen_t i = 0; i < XLENGTH(result); i++)
    INTEGER(result)[i] = array[i];
  return result;
}

SEXP converted(SEXP x, SEXP dtype, SEXP device) {
  if (dtype == R_NilValue)
    return ctensor_contiguous(x);
  if (device == R_NilValue)
    return ctensor_cast(x, (ctensor_dtype)Rf_asInteger(dtype));
  return ctensor_to(x, (ctensor_dtype)Rf_asInteger(dtype), CHAR(Rf_asChar(device)));
}
