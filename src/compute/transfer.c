#include "compute/transfer.h"

#include "compute/copy.h"
#include "compute/layout.h"
#include "core/expr.h"
#include "core/launch.h"

static bool transfer(ct_tensor *out, const ct_tensor *x) {
  const ct_device *to = ct_device_of(out), *from = ct_device_of(x);
  int64_t bytes = ct_numel(x) * ct_dtype_size(x->dtype);
  if (to == &ct_cpu)
    return ct_launcher(from)->download(from, ct_data(out), ct_data(x), bytes);
  if (from == &ct_cpu)
    return ct_launcher(to)->upload(to, ct_data(out), ct_data(x), bytes);
  ct_tensor *stop = ct_empty(&ct_cpu, x->dtype, &x->shape, ct_order_like(x));
  return stop && transfer(stop, x) && transfer(out, stop);
}

bool ct_transfer(ct_tensor *out, const ct_tensor *x) {
  if (ct_recorder_now())
    ct_active_recorder->note_transfer(out, x);
  ct_unrecorded++;
  bool succeeded = transfer(out, x);
  ct_unrecorded--;
  return succeeded;
}

// Elements that broadcasting repeats are transferred only once.
ct_tensor *ct_to_device(ct_tensor *x, const ct_device *device) {
  if (!x || !device || ct_device_of(x) == device)
    return device ? x : NULL;
  ct_tensor *distinct = ct_snapshot(x);
  if (!distinct)
    return NULL;
  for (int d = 0; d < x->shape.ndim; d++)
    distinct->shape.size[d] = x->strides[d] == 0 ? ct_min(x->shape.size[d], 1) : x->shape.size[d];
  ct_order order = ct_order_like(distinct);
  ct_tensor *out = ct_empty(device, x->dtype, &distinct->shape, order);
  if (!out || !ct_store(out, ct_dense(distinct, x->dtype, order)))
    return NULL;
  return ct_numel(out) == ct_numel(x) && ct_numel(x) > 0 ? out : ct_expand(out, &x->shape);
}

ct_tensor *ct_on_host(ct_tensor *x, ct_dtype dtype, ct_order order) {
  return ct_dense(ct_to_device(x, &ct_cpu), dtype, order);
}

bool ct_check_same_device(const ct_device *a, const ct_device *b) {
  return a == b || CT_FAIL(CT_ERROR_DEVICE,
                           "The tensors are on different devices, %s and %s. Move one, as with "
                           "`$to(\"%s\")`.",
                           a->name, b->name, (a == &ct_cpu ? b : a)->name);
}

const ct_device *ct_common_device(ct_tensor *const *operands, int64_t count) {
  const ct_device *device = &ct_cpu;
  for (int64_t i = 0; i < count; i++) {
    if (!operands[i])
      return NULL;
    device = device == &ct_cpu ? ct_device_of(operands[i]) : device;
  }
  for (int64_t i = 0; device != &ct_cpu && i < count; i++) {
    if (!ct_is_host_value(operands[i]) && !ct_check_same_device(device, ct_device_of(operands[i])))
      return NULL;
  }
  return device;
}

const ct_device *ct_gather_on_device(ct_tensor **operands, int count) {
  const ct_device *device = ct_common_device(operands, count);
  for (int i = 0; i < count; i++) {
    if (!(operands[i] = ct_to_device(operands[i], device)))
      return NULL;
  }
  return device;
}
