// The kernels for any processor: SSE2 on x86-64, NEON on ARM.
#include "cpu/kernels.h"

#define CT_KERNELS ct_kernels_baseline
#define CT_KERNELS_NAME "baseline"
#define CT_PANEL_KERNELS ct_panel_kernels_baseline
#ifdef __aarch64__
#define CT_HAS_FMA 1
#else
#define CT_HAS_FMA 0
#endif
#define CT_X86_VECTOR_BITS 0
#include "cpu/kernels_template.h"
