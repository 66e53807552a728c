// Making tensors, and changing them.
#include <stdlib.h>

#include <ctensor.h>

// A tensor from a C array.
SEXP times_table(SEXP device) {
  const float table[2][3] = {{1, 2, 3}, {2, 4, 6}};
  const int64_t shape[] = {2, 3};
  return ctensor_from_array(table, CTENSOR_FLOAT32, 2, shape, CHAR(Rf_asChar(device)));
}

// The first element keeps the zero that a new tensor has.
SEXP ramp(SEXP n) {
  int64_t count = Rf_asInteger(n);
  SEXP x = PROTECT(ctensor_new(CTENSOR_FLOAT64, 1, &count, "cpu"));
  double *values = ctensor_mutable_data_float64(x);
  for (int64_t i = 1; i < count; i++)
    values[i] = (double)i;
  UNPROTECT(1);
  return x;
}

SEXP negate_diagonal(SEXP x) {
  int64_t shape[CTENSOR_MAX_DIMS], strides[CTENSOR_MAX_DIMS];
  if (ctensor_shape(x, shape) != 2 || ctensor_strides(x, strides) != 2)
    Rf_error("`x` must be a matrix.");
  float *values = ctensor_mutable_strided_data(x, CTENSOR_FLOAT32);
  for (int64_t i = 0; i < shape[0] && i < shape[1]; i++)
    values[i * (strides[0] + strides[1])] *= -1;
  return x;
}

// With a header that has no complex numbers, it gives NULL.
SEXP conjugate(SEXP x) {
#if CTENSOR_API_VERSION >= 2
  ctensor_complex128 *values = ctensor_mutable_data_complex128(x);
  for (int64_t i = 0, count = ctensor_numel(x); i < count; i++)
    values[i].im = -values[i].im;
  return x;
#else
  (void)x;
  return R_NilValue;
#endif
}

// A pointer may be kept for as long as its tensor is.
SEXP hold(SEXP x) {
  return R_MakeExternalPtr(ctensor_mutable_data_float32(x), R_NilValue, x);
}

// Sets the first element, and returns what it was.
SEXP poke(SEXP held, SEXP value) {
  float *first = R_ExternalPtrAddr(held), before = *first;
  *first = (float)Rf_asReal(value);
  return Rf_ScalarReal(before);
}

static int release_count;

static void release(void *array) {
  free(array);
  release_count++;
}

SEXP released(void) {
  return Rf_ScalarInteger(release_count);
}

// A matrix over memory of our own, which holds 0, 1, 2 and so on.
SEXP borrowed(SEXP sizes, SEXP steps) {
  enum { COUNT = 20000 };
  int64_t shape[2], strides[2];
  for (int d = 0; d < 2; d++) {
    shape[d] = (int64_t)REAL(sizes)[d];
    strides[d] = steps == R_NilValue ? 0 : (int64_t)REAL(steps)[d];
  }
  float *array = malloc(COUNT * sizeof *array);
  for (int i = 0; array && i < COUNT; i++)
    array[i] = (float)i;
  return ctensor_from_blob(array, CTENSOR_FLOAT32, 2, shape, steps == R_NilValue ? NULL : strides,
                           release, array);
}
