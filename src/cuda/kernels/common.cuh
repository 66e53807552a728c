// What every kernel starts with. Functions with no qualifier are compiled for the device.
#ifndef CT_CUDA_COMMON_CUH
#define CT_CUDA_COMMON_CUH

// NVRTC has no standard headers.
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)
#define FLT_MIN 0x1p-126f
#define DBL_MIN 0x1p-1022

#define CT_INLINE static __forceinline__
#define CT_SPECIAL static inline
#include "cuda/kernels/exact.cuh"

// The formulas are C, where these take doubles whatever they are given.
#define copysign(a, b) copysign((double)(a), (double)(b))
#define fmax(a, b) fmax((double)(a), (double)(b))
#define fmod(a, b) fmod((double)(a), (double)(b))
#define remainder(a, b) remainder((double)(a), (double)(b))

#define CT_HAS_FMA 1
#include "core/formulas.h"

// Ours reduce their argument in float64, which most GPUs are slow at.
#define ct_sin_f32(a, tame) sinf(a)
#define ct_cos_f32(a, tame) cosf(a)

#include "core/draws.h"
#include "core/special.c"
#include "cuda/kernels/arguments.h"

// Arguments stay in constant memory, even where they are indexed by a variable.
#define KERNEL(name, Arguments, a)                            \
  static_assert(sizeof(Arguments) <= CT_CUDA_ARGUMENT_BYTES); \
  extern "C" __global__ void __launch_bounds__(CT_CUDA_BLOCK) \
      name(const __grid_constant__ Arguments a)

#define ALL_LANES 0xFFFFFFFFu

CT_INLINE int64_t thread_count() {
  return (int64_t)gridDim.x * blockDim.x;
}

CT_INLINE int64_t block_start() {
  return (int64_t)blockIdx.x * blockDim.x;
}

// Neighbouring threads take neighbouring values of `i`, and the grid strides on. Most threads go
// round once or a few times, so unrolling would only make the kernel slower to compile.
#define EACH(i, count)                                                           \
  _Pragma("unroll 1") for (int64_t i = block_start() + threadIdx.x; i < (count); \
                           i += thread_count())
// The same, but a whole block goes round as long as any of its threads is below `count`, as
// shuffles and barriers need.
#define EACH_TOGETHER(i, count) \
  for (int64_t i = block_start() + threadIdx.x; i - threadIdx.x < (count); i += thread_count())

CT_INLINE int64_t smaller(int64_t a, int64_t b) {
  return a < b ? a : b;
}

// The offset in each of N arrays of a position of a walk.
template <int N, bool IS_FLAT = false>
CT_INLINE void locate(const ct_cuda_walk &walk, int64_t position, int64_t *at) {
  uint64_t rest = position;
  int d = 0;
#pragma unroll
  for (int array = 0; array < N; array++)
    at[array] = 0;
#pragma unroll 1
  for (; !IS_FLAT && d < walk.ndim - 1; d++) {
    uint64_t size = walk.size[d], above = rest / size;
#pragma unroll
    for (int array = 0; array < N; array++)
      at[array] += (rest - above * size) * walk.strides[array][d];
    rest = above;
  }
#pragma unroll
  for (int array = 0; array < N; array++)
    at[array] += rest * walk.strides[array][d];
}

// Types

template <typename A, typename B> constexpr bool is_same = false;
template <typename A> constexpr bool is_same<A, A> = true;
template <typename T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;

// Floats accumulate in float64, and integers in int64.
CT_INLINE double widened(float x) {
  return ct_widen(x);
}

CT_INLINE double widened(double x) {
  return x;
}

template <typename T> CT_INLINE int64_t widened(T x) {
  return x;
}

template <typename T, typename Wide> CT_INLINE T narrowed(Wide x) {
  if constexpr (is_same<T, float> && is_same<Wide, double>)
    return ct_narrow(x);
  else
    return (T)x;
}

// One step of a SUM, PROD, MAX or MIN. Integers wrap, and the first NaN stays.
template <typename Wide> CT_INLINE Wide accumulate(int64_t kind, Wide total, Wide x) {
  if (kind == CT_REDUCE_MAX || kind == CT_REDUCE_MIN)
    return total != total || (kind == CT_REDUCE_MAX ? total >= x : total <= x) ? total : x;
  if constexpr (is_float<Wide>)
    return kind == CT_REDUCE_SUM ? total + x : total * x;
  else
    return kind == CT_REDUCE_SUM ? (uint64_t)total + (uint64_t)x : (uint64_t)total * (uint64_t)x;
}

// What accumulate() passes over.
template <typename Wide> CT_INLINE Wide neutral(int64_t kind) {
  if (kind == CT_REDUCE_SUM || kind == CT_REDUCE_PROD)
    return kind == CT_REDUCE_PROD ? (Wide)1 : (Wide)-0.0;
  if constexpr (is_float<Wide>)
    return kind == CT_REDUCE_MAX ? -INFINITY : INFINITY;
  else
    return kind == CT_REDUCE_MAX ? (Wide)(1ull << 63) : (Wide)(~0ull >> 1);
}

// For the text that cuda/program.c makes

// Consecutive elements, which move in accesses of up to 16 bytes.
template <typename T, int W> struct alignas(sizeof(T) * W < 16 ? sizeof(T) * W : 16) pack {
  T at[W];
};

template <typename T, int W, bool IS_PACKED>
CT_INLINE pack<T, W> load(const ct_cuda_program &p, int array, const int64_t *at) {
  const T *first = (const T *)p.data[array] + at[array];
  pack<T, W> values;
  if constexpr (IS_PACKED) {
    values = *(const pack<T, W> *)first;
  } else {
#pragma unroll
    for (int i = 0; i < W; i++)
      values.at[i] = first[i * p.walk.strides[array][0]];
  }
  return values;
}

template <typename T> CT_INLINE T constant(uint64_t bits) {
  if constexpr (is_same<T, float>)
    return ct_from_bits_f32((uint32_t)bits);
  else if constexpr (is_same<T, double>)
    return ct_from_bits_f64(bits);
  else
    return (T)bits;
}

template <typename T> CT_INLINE uint8_t is_true(T x) {
  return x != 0;
}

// A GPU's float32 arithmetic, and its float64 functions, can answer every NaN with the same one,
// which would turn NA into NaN.
template <typename T> CT_INLINE T keep_payload(T result, T a, T b, T c, T d) {
  [[maybe_unused]] bool is_lost = false;
  if constexpr (is_same<T, float>)
    is_lost = ct_bits_f32(result) == 0x7FFFFFFFu;
  else if constexpr (is_same<T, double>)
    is_lost = ct_bits_f64(result) == 0xFFF8000000000000u;
  if constexpr (is_float<T>) {
    if (is_lost)
      return a != a ? a : b != b ? b : c != c ? c : d != d ? d : result;
  }
  return result;
}

// The names that a formula of core/op_table.h may use.
#define OPERANDS(Type, Unsigned)                             \
  typedef Type T;                                            \
  typedef Unsigned U [[maybe_unused]];                       \
  [[maybe_unused]] const bool SIGNED = !is_same<T, uint8_t>; \
  [[maybe_unused]] bool tame = false, condition = false;     \
  [[maybe_unused]] T a = 0, b = 0, c = 0, d = 0
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define FN(name) JOIN(ct_##name, SUFFIX)
#define LIBM(name) JOIN(name, LIBM_SUFFIX)

#endif
