// Code between CT_BEGIN_AVX2 or CT_BEGIN_AVX512 and CT_END_TARGET is compiled for that instruction
// set. R CMD check rejects -m flags.
#ifndef CT_TARGETS_H
#define CT_TARGETS_H

#if defined(__x86_64__) && defined(__GNUC__)
#define CT_HAVE_X86_KERNELS 1

// On Windows, GCC does not align the stack for AVX, yet spills to it with moves that need that.
// These macros make the assembler emit the unaligned moves, which are as fast.
#if defined(_WIN32) && !defined(__clang__)
#define CT_REPLACE_MOVE(aligned, unaligned)                                                 \
  __asm__(".ifndef .Lreplaced_" aligned "\n.set .Lreplaced_" aligned ", 1\n.macro " aligned \
          " operands:vararg\n" unaligned " \\operands\n.endm\n.endif")
CT_REPLACE_MOVE("vmovaps", "vmovups");
CT_REPLACE_MOVE("vmovapd", "vmovupd");
CT_REPLACE_MOVE("vmovdqa", "vmovdqu");
CT_REPLACE_MOVE("vmovdqa32", "vmovdqu32");
CT_REPLACE_MOVE("vmovdqa64", "vmovdqu64");
#endif

#define CT_PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef __clang__
#define CT_BEGIN_TARGET(features, ...) \
  CT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define CT_END_TARGET CT_PRAGMA(clang attribute pop)
#else
#define CT_BEGIN_TARGET(...) CT_PRAGMA(GCC push_options) CT_PRAGMA(GCC target(__VA_ARGS__))
#define CT_END_TARGET CT_PRAGMA(GCC pop_options)
#endif

#define CT_AVX2_FEATURES "avx2,fma,f16c"
#define CT_AVX512_FEATURES "avx2,fma,avx512f,avx512dq,avx512bw,avx512vl"
#define CT_BEGIN_AVX2 CT_BEGIN_TARGET(CT_AVX2_FEATURES, "prefer-vector-width=256")
#define CT_BEGIN_AVX512 CT_BEGIN_TARGET(CT_AVX512_FEATURES, "prefer-vector-width=512")
#endif

#endif
