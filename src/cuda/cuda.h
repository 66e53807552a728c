// The CUDA devices. Nothing of NVIDIA's is loaded until one of these is called.
#ifndef CT_CUDA_H
#define CT_CUDA_H

#include "core/device.h"

enum { CT_MAX_GPUS = 32 };

// 0, with the reason as the last error, if CUDA cannot be used.
int ct_cuda_count(void);
// The major version of the toolkit in use.
int ct_cuda_version(void);
// The model's name, for a GPU among those counted.
const char *ct_cuda_model(int index);

// Where compiled kernels are kept between sessions, and how many more bytes may go there.
typedef struct {
  char folder[4096];
  int64_t room;
} ct_kernel_store;

// The host may set this. It is called once, as the first GPU starts.
extern void (*ct_find_kernel_store)(ct_kernel_store *store);

// Starts that GPU if need be.
const ct_device *ct_cuda_device(int64_t index);
// NULL unless it has been started. Loads nothing.
const ct_device *ct_cuda_started(int index);

#endif
