// The same header from C++, with the accessors of every dtype.
#include <algorithm>

#define R_NO_REMAP
#include <ctensor.h>

template <typename T> static void reverse(SEXP x, const T *(*read)(SEXP), T *(*write)(SEXP)) {
  int64_t count = ctensor_numel(x);
  // R frees this memory, even after an error. A std::vector would leak.
  T *spare = reinterpret_cast<T *>(R_alloc(static_cast<size_t>(count), sizeof(T)));
  std::copy_n(read(x), count, spare);
  std::reverse_copy(spare, spare + count, write(x));
}

extern "C" SEXP reverse_in_place(SEXP x) {
  switch (ctensor_dtype_of(x)) {
  case CTENSOR_BOOL: reverse(x, ctensor_data_bool, ctensor_mutable_data_bool); break;
  case CTENSOR_UINT8: reverse(x, ctensor_data_uint8, ctensor_mutable_data_uint8); break;
  case CTENSOR_INT8: reverse(x, ctensor_data_int8, ctensor_mutable_data_int8); break;
  case CTENSOR_INT16: reverse(x, ctensor_data_int16, ctensor_mutable_data_int16); break;
  case CTENSOR_INT32: reverse(x, ctensor_data_int32, ctensor_mutable_data_int32); break;
  case CTENSOR_INT64: reverse(x, ctensor_data_int64, ctensor_mutable_data_int64); break;
  case CTENSOR_FLOAT16: reverse(x, ctensor_data_float16, ctensor_mutable_data_float16); break;
  case CTENSOR_FLOAT32: reverse(x, ctensor_data_float32, ctensor_mutable_data_float32); break;
  case CTENSOR_FLOAT64: reverse(x, ctensor_data_float64, ctensor_mutable_data_float64); break;
  default: Rf_error("`x` has a dtype that this package does not know.");
  }
  return x;
}
