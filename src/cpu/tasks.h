// For a kernel of core/kernel.h whose loop should use the widest vectors that the machine has.
#ifndef CT_TASKS_H
#define CT_TASKS_H

#include "core/parallel.h"
#include "cpu/kernels.h"

// clang-format off
#define CT_TASK_CALLING(name, set) \
  static void name##_##set(const void *job, int64_t begin, int64_t end, int thread) { \
    (void)thread; \
    name(job, begin, end); \
  }

// Compiles the CT_INLINE function `name(job, begin, end)` for each instruction set. `name`_task()
// then gives the ct_task for the one in use.
#ifdef CT_HAVE_X86_KERNELS
#define CT_VECTORISED_TASK(name) \
  CT_TASK_CALLING(name, baseline) \
  __attribute__((target(CT_AVX2_FEATURES))) CT_TASK_CALLING(name, avx2) \
  __attribute__((target(CT_AVX512_FEATURES))) CT_TASK_CALLING(name, avx512) \
  static ct_task name##_task(void) { \
    return ct_active_kernels == &ct_kernels_avx512 ? name##_avx512 \
           : ct_active_kernels == &ct_kernels_avx2 ? name##_avx2 : name##_baseline; \
  }
#else
#define CT_VECTORISED_TASK(name) \
  CT_TASK_CALLING(name, baseline) \
  static ct_task name##_task(void) { return name##_baseline; }
#endif
// clang-format on

#endif
