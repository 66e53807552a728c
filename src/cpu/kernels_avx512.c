// The kernels for AVX-512.
#include "cpu/kernels.h"

#ifdef CT_HAVE_X86_KERNELS
#include <immintrin.h>
#include <math.h>
#include <string.h>

CT_BEGIN_AVX512
#define CT_KERNELS ct_kernels_avx512
#define CT_KERNELS_NAME "avx512"
#define CT_PANEL_KERNELS ct_panel_kernels_avx512
#define CT_HAS_FMA 1
#define CT_X86_VECTOR_BITS 512
#include "cpu/kernels_template.h"
CT_END_TARGET
#endif
