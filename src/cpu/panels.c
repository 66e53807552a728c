#include "cpu/panels.h"

#include <math.h>
#include <string.h>

#include "cpu/cache.h"

#if defined(CT_HAVE_X86_KERNELS)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

static bool has_na(const uint16_t *halves, int64_t count) {
  bool found = false;
  for (int64_t i = 0; i < count; i++)
    found |= (halves[i] & 0x7FFF) == CT_NA_F16;
  return found;
}

#define BITS 128
#define SIZE 4
#include "cpu/panel_loops.h"
#define SIZE 8
#include "cpu/panel_loops.h"
#undef BITS

const ct_panel_kernels *const ct_panel_kernels_baseline[] = {&kernels_128_4, &kernels_128_8};

#ifdef CT_HAVE_X86_KERNELS
CT_BEGIN_AVX2
#define BITS 256
#define SIZE 4
#include "cpu/panel_loops.h"
#define SIZE 8
#include "cpu/panel_loops.h"
#undef BITS
CT_END_TARGET

CT_BEGIN_AVX512
#define BITS 512
#define SIZE 4
#include "cpu/panel_loops.h"
#define SIZE 8
#include "cpu/panel_loops.h"
#undef BITS
CT_END_TARGET

const ct_panel_kernels *const ct_panel_kernels_avx2[] = {&kernels_256_4, &kernels_256_8};
const ct_panel_kernels *const ct_panel_kernels_avx512[] = {&kernels_512_4, &kernels_512_8};
#endif
