// A kernel that belongs to one operation. It is described once, in that operation's file, and each
// kind of device may implement it in a file of its own. Tapes, plans and the device's table handle
// all such kernels alike, so none of them changes for a new one. ct_run_kernel() launches it.
#ifndef CT_KERNEL_H
#define CT_KERNEL_H

#include "core/tensor.h"

typedef enum { CT_BACKEND_CPU, CT_BACKEND_CUDA, CT_BACKENDS } ct_backend;

enum { CT_MOST_KERNEL_TENSORS = 11, CT_MOST_KERNEL_OPTIONS = 6 };

// The tensors are evaluated and on one device, and the first is not empty. Any other may be NULL if
// the description allows it. Each option is an `i64` or an `f64`.
typedef bool (*ct_kernel_body)(ct_tensor *const *x, const ct_value *options);

typedef struct {
  int results;        // how many of the tensors it writes; they come first
  int tensors;        // how many there are in all
  int options;        // how many numbers it takes besides
  bool reads_results; // they arrive with values that it uses or keeps
  ct_kernel_body bodies[CT_BACKENDS];
} ct_kernel;

// Defines ct_`id`_kernel.
#define CT_KERNEL(id, ...) ct_kernel ct_##id##_kernel = {__VA_ARGS__}

// Makes `body` its implementation for a backend, when the library is loaded.
#define CT_IMPLEMENT(id, backend, body)                           \
  extern ct_kernel ct_##id##_kernel;                              \
  __attribute__((constructor)) static void implement_##id(void) { \
    ct_##id##_kernel.bodies[CT_BACKEND_##backend] = (body);       \
  }                                                               \
  _Static_assert(CT_BACKEND_##backend < CT_BACKENDS, "not a backend")

#endif
