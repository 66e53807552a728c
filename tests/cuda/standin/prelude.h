// What NVRTC gives a kernel for free, for the host's compiler.
#define __forceinline__ inline
#define __shared__ static

struct Index {
  unsigned x;
};

extern Index threadIdx, blockIdx, blockDim, gridDim;

extern "C" {
const unsigned long long *standin_exchange(unsigned long long offered);
void __syncthreads();

#define UNARY(name)    \
  double name(double); \
  float name##f(float);
#define BINARY(name)           \
  double name(double, double); \
  float name##f(float, float);
// These are a last bit too small, as NVIDIA's can be; see math.cpp.
#define INEXACT(name, doubles, floats)       \
  double name doubles asm("standin_" #name); \
  float name##f floats asm("standin_" #name "f");
#define INEXACT_UNARY(name) INEXACT(name, (double), (float))
#define INEXACT_BINARY(name) INEXACT(name, (double, double), (float, float))
// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(fabs) UNARY(floor) UNARY(lgamma) UNARY(log)
UNARY(log1p) UNARY(logb) UNARY(nearbyint) UNARY(rint) UNARY(sin) UNARY(sinh)
UNARY(sqrt) UNARY(tan) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmod) BINARY(remainder)
INEXACT_UNARY(exp2) INEXACT_UNARY(log10) INEXACT_UNARY(log2) INEXACT_UNARY(tgamma)
INEXACT_BINARY(hypot) INEXACT_BINARY(pow)
double fma(double, double, double);
// clang-format on
float fmaf(float, float, float);
}

#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
#define __popc __builtin_popcount
#define __float_as_int(x) __builtin_bit_cast(int, x)
#define __int_as_float(bits) __builtin_bit_cast(float, bits)

inline float sqrt(float x) {
  return sqrtf(x);
}

template <typename V> V __shfl_sync(unsigned, V value, int lane) {
  return __builtin_bit_cast(V,
                            standin_exchange(__builtin_bit_cast(unsigned long long, value))[lane]);
}

template <typename V> V __shfl_xor_sync(unsigned mask, V value, int gap) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ gap);
}

template <typename V> V __shfl_up_sync(unsigned mask, V value, unsigned gap) {
  return __shfl_sync(mask, value, threadIdx.x % 32 - (threadIdx.x % 32 >= gap ? gap : 0));
}

inline unsigned __ballot_sync(unsigned, int truth) {
  const unsigned long long *truths = standin_exchange(truth != 0);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; lane++)
    bits |= (unsigned)truths[lane] << lane;
  return bits;
}

#include "cuda/kernels/common.cuh"

// A kernel is exported as the Kernel of standin.h.
struct Kernel {
  void (*run)(const void *arguments);
  unsigned long argument_bytes;
};

#undef KERNEL
#define KERNEL(name, Arguments, a)                                                           \
  static void name##_body(const Arguments &a);                                               \
  extern "C" const Kernel name = {                                                           \
      [](const void *given) { name##_body(*(const Arguments *)given); }, sizeof(Arguments)}; \
  static void name##_body(const Arguments &a)
