// New tensors of regular values.
#include "compute/factory.h"

#include "compute/cast.h"
#include "compute/layout.h"
#include "ops/ops.h"

ct_tensor *ag_zeros(const ct_shape *shape, ct_dtype dtype) {
  return ag_expand(ag_cast(ct_scalar_int(0), dtype), shape);
}

typedef struct {
  ct_dtype dtype;
  const ct_device *device;
  ct_shape size;
  int64_t n, m, diagonal, steps;
  double start, end, step, base;
  bool upper;
} making;

#define FACTORY(id, ...)                                                                       \
  CT_OPERATION(id, .parameters = CT_PARAMETERS(CT_FIELD(DEVICE, making, device), __VA_ARGS__), \
               .argument_bytes = sizeof(making), .flags = CT_TAKES_COMPLEX, .forward = (id))

static const ct_device *device_of(const making *a) {
  return a->device ? a->device : &ct_cpu;
}

static ct_dtype dtype_of(const making *a) {
  return a->dtype == CT_AUTO ? ct_default_float() : a->dtype;
}

// `like` is NULL, or a tensor whose memory order and device the result takes. Without a `value`
// the elements are left as they are.
static ct_tensor *filled(const making *a, const ct_tensor *like, ct_tensor *value) {
  const ct_device *device = like && !a->device ? ct_device_of(like) : device_of(a);
  ct_order order = like && like->shape.ndim == a->size.ndim ? ct_order_like(like) : ct_row_major();
  if (!value)
    return ct_empty(device, dtype_of(a), &a->size, order);
  return ct_full(device, &a->size, order, ct_squeeze(value, ct_all_dims(&value->shape)),
                 value->dtype);
}

static ct_tensor *empty(ct_invocation *call) {
  const making *a = call->arguments;
  // The bytes of a logical tensor must be 0 or 1.
  ct_tensor *value = a->dtype == CT_BOOL ? ct_scalar_bool(false) : NULL;
  return value || a->dtype != CT_BOOL ? filled(a, call->inputs[0], value) : NULL;
}

CT_OPERATION(empty,
             .parameters = CT_PARAMETERS(CT_FIELD(DEVICE, making, device),
                                         CT_FIELD(SHAPE, making, size),
                                         CT_FIELD(DTYPE, making, dtype), CT_INPUT(TARGET, input)),
             .argument_bytes = sizeof(making), .optional_from = CT_ALL_OPTIONAL,
             .flags = CT_TAKES_COMPLEX, .forward = empty);

static ct_tensor *full(ct_invocation *call) {
  ct_tensor *value = call->inputs[0];
  if (ag_tracks(&value, 1))
    return CT_FAIL_NULL(CT_ERROR_GRADIENT, "`fill_value` requires grad, but no gradient can flow "
                                           "through this argument. Use `$detach()`.");
  if (ct_numel(value) != 1)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "`fill_value` must be one number, not shape %s.",
                        ct_shape_text(&value->shape).text);
  return filled(call->arguments, call->inputs[1], value);
}

CT_OPERATION(full,
             .parameters = CT_PARAMETERS(CT_FIELD(DEVICE, making, device),
                                         CT_FIELD(SHAPE, making, size),
                                         CT_FIELD(DTYPE, making, dtype),
                                         CT_INPUT(CONVERTED, fill_value), CT_INPUT(TARGET, input)),
             .argument_bytes = sizeof(making), .optional_from = 1, .flags = CT_TAKES_COMPLEX,
             .forward = full);

static ct_tensor *eye(ct_invocation *call) {
  const making *a = call->arguments;
  return ct_eye(device_of(a), a->n, a->m, dtype_of(a));
}

FACTORY(eye, CT_FIELD(COUNT, making, n), CT_FIELD(COUNT, making, m),
        CT_FIELD(DTYPE, making, dtype));

static ct_tensor *arange(ct_invocation *call) {
  const making *a = call->arguments;
  return ct_arange(device_of(a), a->start, a->end, a->step, a->dtype);
}

FACTORY(arange, CT_FIELD(FINITE, making, start), CT_FIELD(FINITE, making, end),
        CT_FIELD(FINITE, making, step), CT_FIELD(DTYPE, making, dtype));

static ct_tensor *linspace(ct_invocation *call) {
  const making *a = call->arguments;
  return ct_linspace(device_of(a), a->start, a->end, a->steps, NULL, dtype_of(a));
}

FACTORY(linspace, CT_FIELD(FINITE, making, start), CT_FIELD(FINITE, making, end),
        CT_FIELD(COUNT, making, steps), CT_FIELD(DTYPE, making, dtype));

static ct_tensor *logspace(ct_invocation *call) {
  const making *a = call->arguments;
  return ct_linspace(device_of(a), a->start, a->end, a->steps, &a->base, dtype_of(a));
}

FACTORY(logspace, CT_FIELD(FINITE, making, start), CT_FIELD(FINITE, making, end),
        CT_FIELD(COUNT, making, steps), CT_FIELD(FINITE, making, base),
        CT_FIELD(DTYPE, making, dtype));
