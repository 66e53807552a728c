// The CPU device. core/device.h says what each function does.
#ifndef CT_CPU_H
#define CT_CPU_H

#include "core/device.h"

// Chooses the instruction set and the number of threads.
void ct_cpu_init(void);

bool ct_cpu_map(const ct_program *program, ct_tensor *out, bool in_place);
bool ct_cpu_reduce(const ct_program *program, const ct_reduction *reduction, ct_tensor *values,
                   ct_tensor *positions);
bool ct_cpu_matmul(const ct_tensor *a, const ct_tensor *b, ct_tensor *out);

#endif
