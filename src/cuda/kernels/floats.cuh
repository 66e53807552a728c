// For kernels on floats of type T. If that is uint16_t, IS_BFLOAT says which half float it holds.

CT_INLINE float real_of(uint16_t x) {
  return IS_BFLOAT ? ct_bfloat_to_float(x) : ct_half_to_float(x);
}

template <typename V> CT_INLINE V real_of(V x) {
  return x;
}

// The type that is computed in.
typedef decltype(real_of(T())) Real;

CT_INLINE T stored(Real x) {
  if constexpr (is_float<T>)
    return (T)x;
  else
    return IS_BFLOAT ? ct_float_to_bfloat((float)x) : ct_float_to_half((float)x);
}

// Calls the function of C's for that type.
#define REAL(name, ...) \
  (is_same<Real, float> ? (Real)name##f(__VA_ARGS__) : (Real)name(__VA_ARGS__))
