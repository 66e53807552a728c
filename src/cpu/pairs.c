#include "cpu/pairs.h"

#include <stdatomic.h>

#include "cpu/cache.h"
#include "cpu/tasks.h"

// With fewer rows, columns or terms, a product is bound by memory or made of other kernels.
enum { SMALLEST_SIZE = 32 };

#define SIZE 4

// Only AMD's processors use these dot products. Intel's recent cores take twice as long for them as
// for float32.
#if defined(CT_HAVE_X86_KERNELS) && (defined(__clang__) ? __clang_major__ >= 10 : __GNUC__ >= 10)
#include <immintrin.h>

CT_BEGIN_TARGET(CT_AVX512_FEATURES ",avx512bf16", "prefer-vector-width=512")
#define BITS 512
#include "cpu/vector.h"
#define MULTIPLY_ADD(a, b, sums) _mm512_dpbf16_ps(sums, (__m512bh)(a), (__m512bh)(b))
#include "cpu/tile_loops.h"
CT_END_TARGET

static ct_tiler choose_tiler(void) {
  return ct_active_kernels == &ct_kernels_avx512 && __builtin_cpu_supports("avx512bf16") &&
                 __builtin_cpu_is("amd")
             ? OWN(multiply_with_chores)
             : NULL;
}

// Apple's cores are slow at these dot products too. They are told from Arm's own cores by lacking
// the instruction in SVE.
#elif defined(__aarch64__) && defined(__AARCH64EL__) && defined(__linux__) && \
    (defined(__clang__) ? __clang_major__ >= 16 : __GNUC__ >= 10)
#include <arm_neon.h>
#include <sys/auxv.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("bf16"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("arch=armv8.2-a+bf16")
#endif
#define BITS 128
#include "cpu/vector.h"
#define MULTIPLY_ADD(a, b, sums) \
  vbfdotq_f32(sums, vreinterpretq_bf16_f32(b), vreinterpretq_bf16_f32(a))
#include "cpu/tile_loops.h"
#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

static ct_tiler choose_tiler(void) {
  const unsigned long sve_bf16 = 1 << 12, bf16 = 1 << 14, found = getauxval(AT_HWCAP2);
  return (found & sve_bf16) && (found & bf16) ? OWN(multiply_with_chores) : NULL;
}

#else
static ct_tiler choose_tiler(void) {
  return NULL;
}
#endif

// The lines of a stack are those that run along memory, and a unit of work is one line of pairs.
typedef struct {
  const ct_tensor *from, *to;
  bool is_transposed; // the lines are columns
  bool pairs_lines;   // k goes across the lines, so that two of them make one line of pairs
  int64_t lines, length, lines_of_pairs;
  atomic_bool *is_refused;
} pairing;

// The dot products take subnormal operands and sums for 0, and lose the payload of a NaN. No sum is
// subnormal if all values but zeros are at least 2^-56, and none overflows if they are below 2^40.
CT_INLINE bool are_ordinary(const uint16_t *values, int64_t count) {
  uint16_t least = UINT16_MAX, most = 0;
  for (int64_t i = 0; i < count; i++) {
    const uint16_t size = values[i] & 0x7FFF, less = (uint16_t)(size - 1);
    least = less < least ? less : least;
    most = size > most ? size : most;
  }
  return least >= ((127 - 56) << 7) - 1 && most < (127 + 40) << 7;
}

CT_INLINE void *line_of(const pairing *job, const ct_tensor *x, int64_t batch, int64_t line) {
  const ct_matrix matrix = ct_matrix_of(x, batch);
  return ct_matrix_from(job->is_transposed ? ct_transposed(matrix) : matrix, line, 0).data;
}

CT_INLINE void pair_lines(const void *data, int64_t begin, int64_t end) {
  const pairing *job = data;
  const int64_t length = job->length;
  bool is_ordinary = true;
  for (int64_t unit = begin; unit < end; unit++) {
    const int64_t batch = unit / job->lines_of_pairs, line = unit % job->lines_of_pairs;
    const uint16_t *first = line_of(job, job->from, batch, job->pairs_lines ? 2 * line : line);
    uint16_t *to = line_of(job, job->to, batch, line);
    is_ordinary &= are_ordinary(first, length);
    if (job->pairs_lines) {
      const bool is_single = 2 * line + 1 == job->lines;
      const uint16_t *second = line_of(job, job->from, batch, 2 * line + !is_single);
      const uint32_t kept = is_single ? 0xFFFF : 0xFFFFFFFF;
      is_ordinary &= are_ordinary(second, length);
      for (int64_t i = 0; i < length; i++)
        ((uint32_t *)to)[i] = (first[i] | (uint32_t)second[i] << 16) & kept;
    } else if (to != first) {
      to[length - 1 + length % 2] = 0;
      memcpy(to, first, (size_t)length * sizeof *to);
    }
  }
  if (!is_ordinary)
    atomic_store(job->is_refused, true);
}

CT_VECTORISED_TASK(pair_lines)

// Whether the elements along dimension `inner` already lie in memory as aligned pairs.
static bool view_as_pairs(const ct_tensor *x, int inner, ct_tensor *pairs) {
  *pairs = *x;
  int64_t odd = x->offset | x->shape.size[inner] | (int64_t)((uintptr_t)ct_data(x) / 2);
  for (int d = 0; d < x->shape.ndim; d++) {
    odd |= d != inner && x->shape.size[d] > 1 ? x->strides[d] : 0;
    pairs->strides[d] /= d == inner ? 1 : 2;
  }
  pairs->dtype = CT_FLOAT32;
  pairs->offset /= 2;
  pairs->shape.size[inner] = ct_ceil_div(x->shape.size[inner], 2);
  return x->strides[inner] == 1 && odd % 2 == 0;
}

// `inner` is the dimension of k. Operands of a narrower float always run along memory.
static bool pair_operand(const ct_tensor *x, int inner, ct_tensor *pairs, atomic_bool *is_refused) {
  const int last = x->shape.ndim - 1, along = x->strides[last] == 1 ? last : last - 1;
  const int across = 2 * last - 1 - along;
  if (!view_as_pairs(x, inner, pairs)) {
    ct_order order = ct_row_major();
    order.dim[last] = along;
    order.dim[last - 1] = across;
    const ct_tensor *copy = ct_empty(&ct_cpu, CT_FLOAT32, &pairs->shape, order);
    if (!copy)
      return false;
    *pairs = *copy;
  }
  const pairing job = {x,
                       pairs,
                       along != last,
                       along != inner,
                       x->shape.size[across],
                       x->shape.size[along],
                       pairs->shape.size[across],
                       is_refused};
  return ct_parallel(ct_work_of(ct_numel(pairs) / pairs->shape.size[along], job.length + 32),
                     pair_lines_task(), &job);
}

// An operand whose matrix is repeated through a stack does not suit, since it would be copied each
// time.
static bool suits_pairs(const ct_tensor *x) {
  bool suits = x->dtype == CT_BFLOAT16;
  for (int d = 0; suits && d < x->shape.ndim; d++)
    suits = d < x->shape.ndim - 2 ? x->strides[d] != 0 || x->shape.size[d] == 1
                                  : x->shape.size[d] >= SMALLEST_SIZE;
  return suits;
}

bool ct_find_pairs(const ct_tensor *a, const ct_tensor *b, ct_pairs *pairs) {
  pairs->multiply = suits_pairs(a) && suits_pairs(b) ? choose_tiler() : NULL;
  if (!pairs->multiply)
    return true;
  const int last = a->shape.ndim - 1;
  atomic_bool is_refused = false;
  const bool succeeded = pair_operand(a, last, &pairs->a, &is_refused) &&
                         (is_refused || pair_operand(b, last - 1, &pairs->b, &is_refused));
  pairs->multiply = is_refused ? NULL : pairs->multiply;
  return succeeded;
}
