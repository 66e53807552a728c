// The table of functions that a device supplies. Arguments arrive checked, promoted, broadcast
// and evaluated; results are allocated by the caller and are not empty.
#ifndef CT_DEVICE_H
#define CT_DEVICE_H

#include "core/factoring.h"
#include "core/kernel.h"
#include "core/kinds.h"
#include "core/layer.h"
#include "core/memory.h"
#include "core/program.h"
#include "core/tensor.h"
#include "core/update.h"

// Floats accumulate in float64 and integers in int64. A NaN is both the largest and the smallest
// value, and the first of equal values wins. The order of accumulation depends on these fields
// and the shape alone: not on threads, nor on where the program reads from.
typedef struct {
  ct_reduce_kind kind;
  ct_dims dims;   // over at least one element
  ct_order order; // of the input; the outputs are dense in the same order
  double divisor; // applied to a float result before it is rounded to its dtype
} ct_reduction;

typedef enum { CT_RANDOM_UNIFORM, CT_RANDOM_NORMAL, CT_RANDOM_INTEGER } ct_random_kind;

typedef enum { CT_GAMMA, CT_BETA, CT_POISSON, CT_BINOMIAL } ct_distribution;

// Element i of a draw depends on this and on i alone; core/philox.h has the layout.
typedef struct {
  ct_random_kind kind;
  uint64_t key;
  int64_t low; // integers are low + [0, range)
  uint64_t range;
} ct_draw;

// Element p of an indexed access is the one that lies `step * offsets[p]` elements after element p
// of `frame`. Both have the shape of the access, and `offsets` is int64.
typedef struct {
  const ct_tensor *frame, *offsets;
  int64_t step;
  ct_order order; // the best one to walk in
} ct_access;

// What follows a product: `addend`, which has the result's shape and dtype and strides of 0 or 1
// along each matrix, and then a unary operation. They may be NULL and CT_OP_COUNT.
typedef struct {
  const ct_tensor *addend;
  ct_op activation;
} ct_epilogue;

// The largest size of the matrices in a stack that is multiplied side by side.
enum { CT_TINY_MATRIX = 8 };

struct ct_device {
  const char *name;
  ct_backend backend;
  int number; // 0 for the CPU, and N + 1 for "cuda:N"
  // A bit for each half float that it takes as it is, and computes with in float32: in `matmul`,
  // with an addend too; in convolutions and attention; and in CT_NORMALIZE.
  unsigned half_floats;
  // `matmul` of floats takes an epilogue, and operands with any strides. One that runs along memory
  // may also be of the next narrower float.
  bool multiplies_freely;
  void *(*alloc)(const ct_device *device, int64_t bytes);
  void (*free)(const ct_device *device, void *data, int64_t bytes);
  ct_memory_stats (*report)(const ct_device *device);
  bool (*empty_cache)(const ct_device *device);
  // From and to host memory, and waiting for work that has been started. NULL for the CPU.
  bool (*upload)(const ct_device *device, void *to, const void *from, int64_t bytes);
  bool (*download)(const ct_device *device, void *to, const void *from, int64_t bytes);
  bool (*finish)(const ct_device *device);
  // Writes the program's result, of out's dtype and shape, to `out`. The program may read `out`
  // itself only element for element. A write `in_place` cannot be interrupted or fail halfway.
  bool (*map)(const ct_program *program, ct_tensor *out, bool in_place);
  // The program has a compute dtype. `positions` is int64, 0-based, and for the ARG kinds only.
  bool (*reduce)(const ct_program *program, const ct_reduction *reduction, ct_tensor *values,
                 ct_tensor *positions);
  // Along a dimension of that length and stride, of a dense float32 or float64 tensor.
  bool (*softmax)(const ct_tensor *x, int64_t length, int64_t stride, bool take_log,
                  ct_tensor *out);
  // One compute dtype and one batch shape. Each matrix of `out` has adjacent columns. `epilogue`
  // may be NULL.
  bool (*matmul)(const ct_tensor *a, const ct_tensor *b, const ct_epilogue *epilogue,
                 ct_tensor *out);
  // Fills a row-major tensor: float32 or float64, or int64 for integers.
  bool (*random)(const ct_draw *draw, ct_tensor *out);
  bool (*take)(const ct_access *access, ct_tensor *out);
  // Of two writes to one element, the later along each dimension wins. Cannot be interrupted.
  bool (*put)(const ct_access *access, const ct_tensor *values, bool accumulate);
  // The positions of the true elements of a dense logical vector. `out` has room for just those.
  bool (*nonzero)(const ct_tensor *mask, ct_tensor *out);
  // A running SUM, PROD, MAX or MIN, laid out as for softmax, of float32, float64 or int64.
  bool (*scan)(const ct_tensor *x, int64_t length, int64_t stride, ct_reduce_kind kind,
               ct_tensor *out);
  // Any kernel of core/kernel.h that the device's backend implements.
  bool (*kernel)(const ct_kernel *kernel, ct_tensor *const *x, const ct_value *options);
  // The parameter and its moments, or NULL, all dense like `grad`. Cannot be interrupted.
  bool (*update)(const ct_update *update, ct_tensor *const state[1 + CT_MOMENTS],
                 const ct_tensor *grad);
  // Waits for its result. If it is NULL, or `can_factor` says no, the host does the work.
  bool (*factor)(const ct_device *device, ct_factoring *f);
  bool (*can_factor)(void);

  // Whole layers in float32 or float64. Where a device has none, the layer is made of other
  // operations, or else computed by the host.

  // See core/layer.h. If `lacks_layer` is NULL, the device has every kind.
  bool (*layer)(const ct_layer *layer, ct_tensor *const *x);
  bool (*lacks_layer)(const ct_layer *layer);

  // Only the CPU has the rest.

  // Chooses the instruction set and the number of threads.
  void (*start)(void);
  // The name of the instruction set in use; and that of the `i`th that this machine can run,
  // slowest first, or NULL. A name always has the same address.
  const char *(*instruction_set)(void);
  const char *(*usable_instruction_set)(int i);
  bool (*choose_instruction_set)(const char *name);
  // Quick looks at adjacent elements: whether a float is NaN or infinite; and bounds on integers,
  // to a power of two.
  bool (*has_nonfinite)(const void *elements, ct_dtype dtype, int64_t count);
  ct_range (*bounds_of)(const void *elements, ct_dtype dtype, int64_t count);
  const struct ct_loops *loops; // see core/loops.h
};

// Defined in src/cpu. Scalars and borrowed memory live on it.
extern const ct_device ct_cpu;

static inline bool ct_takes_half(const ct_device *device, ct_dtype dtype) {
  return (device->half_floats >> dtype & 1) != 0;
}

static inline bool ct_has_kernel(const ct_device *device, const ct_kernel *kernel) {
  return kernel->bodies[device->backend] != NULL;
}

// The `kernel` of every real device.
static inline bool ct_call_kernel(const ct_kernel *kernel, ct_tensor *const *x,
                                  const ct_value *options) {
  return kernel->bodies[ct_device_of(x[0])->backend](x, options);
}

static inline bool ct_has_layer(const ct_device *device, const ct_layer *layer) {
  return !device->lacks_layer || !device->lacks_layer(layer);
}

// Whether all elements of `x` are one value in host memory.
static inline bool ct_is_host_value(const ct_tensor *x) {
  bool is_single = ct_device_of(x) == &ct_cpu && !ct_buffer_of(x)->pending && ct_numel(x) > 0;
  for (int d = 0; d < x->shape.ndim; d++)
    is_single &= x->strides[d] == 0 || x->shape.size[d] == 1;
  return is_single;
}

#endif
