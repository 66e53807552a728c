// The product of floats with weights in 8 or 4 bits. Each block of the input is rounded to 8 bits,
// its dot products are exact integers, and those are scaled and added in the order of the blocks.
// So a row's result depends on neither the other rows nor the threads, and instruction sets differ
// only in whether the last step is fused.
#include <float.h>
#include <math.h>

#include "cpu/cache.h"
#include "cpu/quantize.h"

#ifdef CT_HAVE_X86_KERNELS
#include <immintrin.h>
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#include <arm_neon.h>
#define HAS_NEON 1
#endif

#define UNROLLED _Pragma("GCC unroll 16")

enum { OUT, ROUNDED, INPUT, PACKED, BIAS };
// The rounded input of a band stays in L2 while the weights go by.
enum { BAND_BYTES = 256 << 10, BAND_MULTIPLE = 12 };
enum { AHEAD = 2560 };

// A band of `count` rows of the input, by the rows of weights from `left` on that fill a tile.
typedef struct {
  const ct_packing *packing;
  const uint8_t *packed;
  const ct_input_block *inputs;
  const float *bias;
  float *out;
  int64_t count, left;
} strip;

typedef struct {
  void (*multiply)(const strip *s);
  int64_t width;
} strip_kernel;

// Asks for a block's worth of bytes further along each of a strip's panels, or past their ends
// along those of the next strip. A prefetch past the end of the matrix is harmless.
CT_INLINE void fetch_ahead(const strip *s, int64_t block, int panels, int bits) {
  const int64_t size = s->packing->panel_bytes, step = bits * CT_GROUP_BYTES + 2 * CT_PANEL_ROWS;
  const int64_t along = block * step + AHEAD;
  const int64_t first = (s->left / CT_PANEL_ROWS + (along < size ? 0 : panels - 1)) * size + along;
  UNROLLED for (int64_t panel = 0; panel < panels; panel++) {
    ct_prefetch(s->packed, first + panel * size, step);
  }
}

CT_INLINE void store_row(const strip *s, int64_t row, const float *restrict values, int width) {
  float *restrict out = s->out + row * s->packing->rows + s->left;
  const float *restrict bias = s->bias ? s->bias + s->left : NULL;
  const int64_t count = s->packing->rows - s->left;
  if (count < width) {
    for (int64_t j = 0; j < count; j++)
      out[j] = bias ? values[j] + bias[j] : values[j];
  } else if (bias) {
    for (int j = 0; j < width; j++)
      out[j] = values[j] + bias[j];
  } else {
    memcpy(out, values, (size_t)width * sizeof(float));
  }
}

#ifdef CT_HAVE_X86_KERNELS
CT_BEGIN_TARGET(CT_AVX512_FEATURES ",avx512vnni", "prefer-vector-width=512")
typedef __m512i vnni_codes, vnni_sums;
typedef __m512 vnni_floats;

CT_INLINE __m512i vnni_load_codes(const uint8_t *at, int group, int bits) {
  const __m512i bytes = _mm512_loadu_si512(at + (int64_t)(group % bits) * CT_GROUP_BYTES);
  return bits == 8 ? bytes
                   : _mm512_and_si512(group < 4 ? bytes : _mm512_srli_epi16(bytes, 4),
                                      _mm512_set1_epi8(15));
}

CT_INLINE __m512i vnni_start_sums(int32_t start, int bits) {
  (void)bits;
  return _mm512_set1_epi32(start);
}

CT_INLINE __m512i vnni_add_dots(__m512i sums, __m512i codes, int32_t x, int bits) {
  (void)bits;
  // With the intrinsic, GCC copies each sum to another register and back.
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(_mm512_set1_epi32(x)));
  return sums;
}

CT_INLINE __m512 vnni_load_scales(const uint8_t *at) {
  const __m512i halves = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)at));
  return _mm512_castsi512_ps(_mm512_slli_epi32(halves, 16));
}

CT_INLINE __m512 vnni_add_scaled(__m512 totals, __m512i sums, __m512 scales,
                                 const ct_input_block *x, int bits) {
  (void)bits;
  return _mm512_fmadd_ps(_mm512_cvtepi32_ps(sums), scales * _mm512_set1_ps(x->scale), totals);
}

#define NAME(name) vnni_##name
#define LANES 16
#define VECTORS 2
#define TILE_ROWS 6
#include "cpu/quantized_loops.h"
CT_END_TARGET

// AVX2 adds pairs of products in 16 bits. With 4-bit codes a whole block fits there. With 8-bit
// ones a pair fits only if the unsigned factor is the weight's magnitude.
CT_BEGIN_AVX2
typedef __m256i avx2_codes, avx2_sums;
typedef __m256 avx2_floats;

CT_INLINE __m256i avx2_load_codes(const uint8_t *at, int group, int bits) {
  const __m256i bytes =
      _mm256_loadu_si256((const __m256i *)(at + (int64_t)(group % bits) * CT_GROUP_BYTES));
  return bits == 8 ? _mm256_xor_si256(bytes, _mm256_set1_epi8(-128))
                   : _mm256_and_si256(group < 4 ? bytes : _mm256_srli_epi16(bytes, 4),
                                      _mm256_set1_epi8(15));
}

CT_INLINE __m256i avx2_start_sums(int32_t start, int bits) {
  (void)start, (void)bits;
  return _mm256_setzero_si256();
}

CT_INLINE __m256i avx2_add_dots(__m256i sums, __m256i codes, int32_t x, int bits) {
  const __m256i inputs = _mm256_set1_epi32(x);
  if (bits == 4) {
    sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(codes, inputs));
  } else {
    const __m256i pairs =
        _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(inputs, codes));
    sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  }
  // This keeps GCC from putting off the additions, for which it lacks the registers.
  __asm__("" : "+x"(sums));
  return sums;
}

CT_INLINE __m256 avx2_load_scales(const uint8_t *at) {
  const __m256i halves = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)at));
  return _mm256_castsi256_ps(_mm256_slli_epi32(halves, 16));
}

CT_INLINE __m256 avx2_add_scaled(__m256 totals, __m256i sums, __m256 scales,
                                 const ct_input_block *x, int bits) {
  if (bits == 4)
    sums = _mm256_add_epi32(_mm256_madd_epi16(sums, _mm256_set1_epi16(1)),
                            _mm256_set1_epi32(x->start));
  return _mm256_fmadd_ps(_mm256_cvtepi32_ps(sums), scales * _mm256_set1_ps(x->scale), totals);
}

#define NAME(name) avx2_##name
#define LANES 8
#define VECTORS 2
#define TILE_ROWS 3
#include "cpu/quantized_loops.h"
CT_END_TARGET
#endif

#ifdef HAS_NEON
typedef int8x16_t baseline_codes;
typedef int32x4_t baseline_sums;
typedef float32x4_t baseline_floats;

CT_INLINE int8x16_t baseline_load_codes(const uint8_t *at, int group, int bits) {
  uint8x16_t bytes = vld1q_u8(at + (int64_t)(group % bits) * CT_GROUP_BYTES);
  if (bits == 4)
    bytes = group < 4 ? vandq_u8(bytes, vdupq_n_u8(15)) : vshrq_n_u8(bytes, 4);
  return vreinterpretq_s8_u8(bits == 8 ? veorq_u8(bytes, vdupq_n_u8(128)) : bytes);
}

CT_INLINE int32x4_t baseline_start_sums(int32_t start, int bits) {
  return vdupq_n_s32(bits == 8 ? 0 : start);
}

// Apple's compilers assume the dot product instructions, and others need -mcpu=native.
CT_INLINE int32x4_t baseline_add_dots(int32x4_t sums, int8x16_t codes, int32_t x, int bits) {
  (void)bits;
  const int8x16_t inputs = vreinterpretq_s8_s32(vdupq_n_s32(x));
#ifdef __ARM_FEATURE_DOTPROD
  return vdotq_s32(sums, codes, inputs);
#else
  const int16x8_t low = vmull_s8(vget_low_s8(codes), vget_low_s8(inputs));
  return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(codes, inputs)));
#endif
}

CT_INLINE float32x4_t baseline_load_scales(const uint8_t *at) {
  return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(at)), 16));
}

CT_INLINE float32x4_t baseline_add_scaled(float32x4_t totals, int32x4_t sums, float32x4_t scales,
                                          const ct_input_block *x, int bits) {
  (void)bits;
  return vfmaq_f32(totals, vcvtq_f32_s32(sums), vmulq_n_f32(scales, x->scale));
}

#define NAME(name) baseline_##name
#define LANES 4
#define VECTORS 4
#define TILE_ROWS 3
#include "cpu/quantized_loops.h"
#else
// The portable form puts the codes of a row in order, so that compilers vectorise its dot products.
static void baseline_multiply_strip(const strip *s) {
  const ct_packing *p = s->packing;
  for (int64_t j = s->left; j < ct_min(s->left + CT_PANEL_ROWS, p->rows); j++) {
    for (int64_t i = 0; i < s->count; i++)
      s->out[i * p->rows + j] = 0;
    for (int64_t block = 0; block < p->blocks; block++) {
      const float scale = ct_read_scale(s->packed + ct_scale_place(p, j, block));
      int16_t codes[CT_BLOCK_COLUMNS];
      ct_read_codes(s->packed + ct_codes_place(p, j, block), p->bits, codes);
      for (int64_t i = 0; i < s->count; i++) {
        const ct_input_block *x = s->inputs + i * p->blocks + block;
        int32_t sum = 0;
        for (int k = 0; k < CT_BLOCK_COLUMNS; k++)
          sum += codes[k] * (int16_t)x->codes[k];
        s->out[i * p->rows + j] += (float)sum * (scale * x->scale);
      }
    }
    for (int64_t i = 0; s->bias && i < s->count; i++)
      s->out[i * p->rows + j] += s->bias[j];
  }
}

static const strip_kernel baseline_kernel = {baseline_multiply_strip, CT_PANEL_ROWS};
#endif

static const strip_kernel *choose_kernel(void) {
#ifdef CT_HAVE_X86_KERNELS
  if (ct_active_kernels == &ct_kernels_avx512 && __builtin_cpu_supports("avx512vnni"))
    return &vnni_kernel;
  if (ct_active_kernels != &ct_kernels_baseline)
    return &avx2_kernel;
#endif
  return &baseline_kernel;
}

// Rounds a block of the input to codes from -127 to 127. They leave out -128, so that their signs
// can be changed.
CT_INLINE void round_block(const float *restrict values, int bits, ct_input_block *restrict to) {
  const float top = ct_largest_magnitude(values);
  if (!(top <= FLT_MAX)) {
    *to = (ct_input_block){.scale = top - top};
    return;
  }
  const float scale = top > 127 * FLT_MIN ? top / 127 : FLT_MIN, inverse = 1 / scale;
  int32_t sum = 0;
  for (int j = 0; j < CT_BLOCK_COLUMNS; j++) {
    const int32_t code = ct_nearest_code(values[j] * inverse);
    to->codes[j] = (int8_t)code;
    sum += code;
  }
  // A tiny scale for zeros would make products subnormal, which is slow.
  to->scale = top > 0 ? scale : 0;
  to->start = -sum * (1 << (bits - 1));
}

CT_INLINE void round_rows(const void *data, int64_t begin, int64_t end) {
  const ct_quantized_job *job = data;
  const ct_packing p = job->packing;
  float spare[CT_BLOCK_COLUMNS];
  for (int64_t i = begin; i < end; i++) {
    const float *row = (const float *)ct_data(job->x[INPUT]) + i * p.columns;
    ct_input_block *to = (ct_input_block *)ct_data(job->x[ROUNDED]) + i * p.blocks;
    for (int64_t block = 0; block < p.blocks; block++) {
      ct_prefetch(row + block * CT_BLOCK_COLUMNS, AHEAD, sizeof spare);
      round_block(ct_block_values(row, p.columns, block, spare), p.bits, to + block);
    }
  }
}

CT_VECTORISED_TASK(round_rows)

typedef struct {
  ct_quantized_job job;
  const strip_kernel *kernel;
  int64_t count, band, strips;
} product;

static void multiply_strips(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const product *all = data;
  ct_tensor *const *x = all->job.x;
  const ct_packing *p = &all->job.packing;
  for (int64_t unit = begin; unit < end; unit++) {
    const int64_t top = unit / all->strips * all->band;
    all->kernel->multiply(&(strip){
        p, ct_data(x[PACKED]), (const ct_input_block *)ct_data(x[ROUNDED]) + top * p->blocks,
        x[BIAS] ? ct_data(x[BIAS]) : NULL, (float *)ct_data(x[OUT]) + top * p->rows,
        ct_min(all->band, all->count - top), unit % all->strips * all->kernel->width});
  }
}

static bool quantized_product(ct_tensor *const *x, const ct_value *options) {
  product all = {ct_quantized_job_of(x, options), .kernel = choose_kernel()};
  const ct_packing *p = &all.job.packing;
  const int64_t row_bytes = p->blocks * (int64_t)sizeof(ct_input_block);
  all.count = ct_numel(x[INPUT]) / p->columns;
  all.band = BAND_MULTIPLE * ct_min(ct_ceil_div(BAND_BYTES / BAND_MULTIPLE, row_bytes), 8);
  all.strips = ct_ceil_div(p->rows, all.kernel->width);
  const int64_t cost = all.kernel->width * p->blocks * (2 * ct_min(all.band, all.count) + 24);
  return ct_parallel(ct_work_of(all.count, 2 * p->columns), round_rows_task(), &all.job) &&
         ct_parallel(ct_work_of(ct_ceil_div(all.count, all.band) * all.strips, cost),
                     multiply_strips, &all);
}

CT_IMPLEMENT(quantized_product, CPU, quantized_product);
