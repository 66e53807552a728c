// Compiles only if src/cuda/api.h agrees with the toolkit's headers. In C, an enum is compatible
// with the integer type that holds it.
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <cufftXt.h>
#include <cusolverDn.h>
#include <nvrtc.h>

#include "cuda/api.h"

#define TEXT(name) #name
#define SYMBOL_OF(name) TEXT(name)

#define CHECK_ENTRY(name, version, result, parameters)                              \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), \
                 #name " has another type");                                        \
  _Static_assert(__builtin_strcmp(SYMBOL_OF(name), #name #version) == 0,            \
                 #name " has another symbol");

CT_DRIVER_ENTRIES(CHECK_ENTRY)
CT_NVRTC_ENTRIES(CHECK_ENTRY)
CT_CUBLAS_ENTRIES(CHECK_ENTRY)
CT_CUFFT_ENTRIES(CHECK_ENTRY)
CT_CUSOLVER_ENTRIES(CHECK_ENTRY)
CT_CUDNN_ENTRIES(CHECK_ENTRY)

#define CHECK_CONSTANT(name, value) \
  _Static_assert((int)name == (value), #name " has another value");

CT_CUDA_CONSTANTS(CHECK_CONSTANT)
CHECK_CONSTANT(CUDA_SUCCESS, 0)
CHECK_CONSTANT(NVRTC_SUCCESS, 0)
CHECK_CONSTANT(CUBLAS_STATUS_SUCCESS, 0)
CHECK_CONSTANT(CUFFT_SUCCESS, 0)
CHECK_CONSTANT(CUSOLVER_STATUS_SUCCESS, 0)
CHECK_CONSTANT(CUDNN_STATUS_SUCCESS, 0)
