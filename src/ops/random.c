// Random tensors. Each takes one key from the host's generator.
#include "compute/random.h"

#include <math.h>

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/promote.h"
#include "compute/transfer.h"
#include "ops/ops.h"

typedef struct {
  const ct_device *device;
  ct_shape size;
  ct_dtype dtype;
  int64_t low, high, n, num_samples;
  bool replacement;
  int distribution;
} drawing;

#define DRAWING(id, more, ...)                                                           \
  CT_OPERATION(id,                                                                       \
               .parameters = CT_PARAMETERS(__VA_ARGS__, CT_FIELD(DTYPE, drawing, dtype), \
                                           CT_FIELD(DEVICE, drawing, device)),           \
               .argument_bytes = sizeof(drawing), .flags = CT_RANDOM | (more),           \
               .forward = draw_##id)

// Returns the device that the user has named, or else that of the first input, or else the CPU.
static const ct_device *device_of(const ct_invocation *call) {
  const drawing *a = call->arguments;
  return a->device ? a->device : call->count > 0 ? ct_device_of(call->inputs[0]) : &ct_cpu;
}

static ct_dtype dtype_or(const drawing *a, ct_dtype fallback) {
  return a->dtype == CT_AUTO ? fallback : a->dtype;
}

// The parts of complex values are drawn in turn, and multiplied by `scale`.
static ct_tensor *draw_floats(const ct_invocation *call,
                              ct_tensor *(*draw)(const ct_device *, uint64_t, const ct_shape *,
                                                 ct_dtype),
                              double scale) {
  const drawing *a = call->arguments;
  ct_dtype dtype = dtype_or(a, ct_default_float());
  uint64_t key;
  if (!ct_draw_key(&key))
    return NULL;
  if (!ct_is_complex(dtype))
    return draw(device_of(call), key, &a->size, dtype);
  ct_tensor *z = ct_empty(device_of(call), dtype, &a->size, ct_row_major()), *pairs = ct_pairs(z);
  ct_tensor *parts = pairs ? draw(device_of(call), key, &pairs->shape, pairs->dtype) : NULL;
  return ct_store(pairs, ct_binary(CT_OP_mul, parts, ct_scalar(scale))) ? z : NULL;
}

static ct_tensor *draw_rand(ct_invocation *call) {
  return draw_floats(call, ct_rand, 1);
}

DRAWING(rand, CT_TAKES_COMPLEX, CT_FIELD(SHAPE, drawing, size));

ct_tensor *ag_rand(const ct_device *device, const ct_shape *shape, ct_dtype dtype) {
  return ct_run(&rand_operation, &(drawing){device, *shape, .dtype = dtype}, 0, NULL);
}

static ct_tensor *draw_randn(ct_invocation *call) {
  return draw_floats(call, ct_randn, sqrt(0.5));
}

DRAWING(randn, CT_TAKES_COMPLEX, CT_FIELD(SHAPE, drawing, size));

static ct_tensor *draw_randint(ct_invocation *call) {
  const drawing *a = call->arguments;
  uint64_t key;
  return ct_draw_key(&key)
             ? ct_randint(device_of(call), key, a->low, a->high, &a->size, dtype_or(a, CT_INT64))
             : NULL;
}

DRAWING(randint, 0, CT_FIELD(WHOLE, drawing, low), CT_FIELD(WHOLE, drawing, high),
        CT_FIELD(SHAPE, drawing, size));

static ct_tensor *draw_randperm(ct_invocation *call) {
  const drawing *a = call->arguments;
  uint64_t key;
  return ct_draw_key(&key)
             ? ct_to_device(ct_randperm(key, a->n, dtype_or(a, CT_INT64)), device_of(call))
             : NULL;
}

DRAWING(randperm, 0, CT_FIELD(COUNT, drawing, n));

static ct_tensor *draw_bernoulli(ct_invocation *call) {
  ct_tensor *x = ct_to_device(call->inputs[0], device_of(call));
  uint64_t key;
  if (!x || !ct_draw_key(&key))
    return NULL;
  return ct_bernoulli(
      key, x, dtype_or(call->arguments, ct_is_weak(call, 0) ? ct_default_float() : x->dtype));
}

DRAWING(bernoulli, 0, CT_INPUT(UNROUNDED, input));

static ct_tensor *draw_multinomial(ct_invocation *call) {
  const drawing *a = call->arguments;
  ct_tensor *weights = ct_to_device(call->inputs[0], device_of(call));
  uint64_t key;
  return ct_draw_key(&key)
             ? ct_multinomial(key, weights, a->num_samples, a->replacement, dtype_or(a, CT_INT64))
             : NULL;
}

DRAWING(multinomial, 0, CT_INPUT(UNROUNDED, input), CT_FIELD(COUNT, drawing, num_samples),
        CT_FIELD(FLAG, drawing, replacement));

static ct_tensor *draw_normal(ct_invocation *call) {
  const drawing *a = call->arguments;
  ct_tensor *x[2], *tensors[2];
  int count = 0;
  for (int i = 0; i < 2; i++) {
    if (!ct_is_weak(call, i))
      tensors[count++] = call->inputs[i];
  }
  ct_dtype dtype = dtype_or(a, ct_float_of(ct_result_type(tensors, count)));
  for (int i = 0; i < 2; i++) {
    bool stays = call->inputs[i]->is_scalar || !ct_is_float(dtype);
    if (!(x[i] = stays ? call->inputs[i] : ct_cast(call->inputs[i], dtype)))
      return NULL;
  }
  const ct_device *device = a->device ? a->device : ct_common_device(x, 2);
  ct_shape shape = a->size.ndim < 0 ? x[0]->shape : a->size;
  uint64_t key;
  if (!device || (a->size.ndim < 0 && !ct_shape_broadcast(&shape, &x[1]->shape)) ||
      !ct_draw_key(&key))
    return NULL;
  return ag_without_rule(ct_normal(device, key, x[0], x[1], &shape, dtype), "`tch_normal()`",
                         call->inputs, 2);
}

DRAWING(normal, 0, CT_INPUT(NUMBERS, mean), CT_INPUT(NUMBERS, std),
        CT_OPTIONAL(SHAPE, drawing, size));

// Counts have no gradient, and R/variates.R gives the others theirs.
static ct_tensor *draw_variates(ct_invocation *call) {
  const drawing *a = call->arguments;
  ct_dtype dtype = dtype_or(a, ct_default_float());
  uint64_t key;
  if (!ct_draw_key(&key))
    return NULL;
  ct_tensor *values = ct_variates((ct_distribution)a->distribution, key, call->inputs, &a->size);
  return ct_to_device(ct_cast_checked(values, dtype, "The draw"), device_of(call));
}

DRAWING(variates, 0,
        CT_ONE_OF(CT_NAMES("gamma", "beta", "poisson", "binomial"), drawing, distribution),
        CT_INPUT(TARGET, first), CT_INPUT(TARGET, second), CT_FIELD(SHAPE, drawing, size));
