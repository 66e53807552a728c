// The kernels for AVX2 with FMA. R CMD check rejects -m flags, so the target is set here.
#include "cpu/kernels.h"

#ifdef CT_HAVE_X86_KERNELS
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define CT_KERNELS ct_kernels_avx2
#define CT_KERNELS_NAME "avx2"
#define CT_HAS_FMA 1
#define CT_X86_VECTOR_BITS 256
#include "cpu/kernels_template.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
