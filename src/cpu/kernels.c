#include "cpu/kernels.h"

#include <string.h>

const ct_kernels *ct_active_kernels = &ct_kernels_baseline;

int ct_usable_kernels(const ct_kernels *sets[CT_MAX_KERNEL_SETS]) {
  int count = 0;
  sets[count++] = &ct_kernels_baseline;
#ifdef CT_HAVE_X86_KERNELS
  // These also check that the operating system saves the wider registers.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    return count;
  sets[count++] = &ct_kernels_avx2;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    sets[count++] = &ct_kernels_avx512;
#endif
  return count;
}

bool ct_choose_kernels(const char *name) {
  const ct_kernels *sets[CT_MAX_KERNEL_SETS];
  int count = ct_usable_kernels(sets);
  for (int i = 0; i < count; i++) {
    if (strcmp(sets[i]->name, name) == 0) {
      ct_active_kernels = sets[i];
      return true;
    }
  }
  return CT_FAIL(CT_ERROR_ARGUMENT,
                 "This machine has no instruction set \"%.40s\"; its best is \"%s\".", name,
                 sets[count - 1]->name);
}
