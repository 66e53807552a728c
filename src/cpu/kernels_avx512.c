// The kernels for AVX-512. R CMD check rejects -m flags, so the target is set here.
#include "cpu/kernels.h"

#ifdef CT_HAVE_X86_KERNELS
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push( \
    __attribute__((target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl,prefer-vector-width=512")
#endif

#define CT_KERNELS ct_kernels_avx512
#define CT_KERNELS_NAME "avx512"
#define CT_HAS_FMA 1
#define CT_X86_VECTOR_BITS 512
#include "cpu/kernels_template.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
