#include "compute/kernel.h"

#include "compute/copy.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/launch.h"

// Sets `moved` to the tensors on `device`. The values of the first `unread` need not travel.
static bool move_operands(const ct_device *device, ct_tensor *const *x, int count, int unread,
                          ct_tensor **moved) {
  for (int i = 0; i < count; i++) {
    if (!(moved[i] = x[i]))
      continue;
    moved[i] = ct_device_of(x[i]) == device ? ct_eval(x[i])
               : i < unread ? ct_empty(device, x[i]->dtype, &x[i]->shape, ct_order_like(x[i]))
                            : ct_on_host(x[i], x[i]->dtype, ct_order_like(x[i]));
    if (!moved[i])
      return false;
  }
  return true;
}

static bool return_results(ct_tensor *const *x, ct_tensor *const *moved, int results) {
  for (int i = 0; i < results; i++) {
    if (moved[i] != x[i] && !ct_store(x[i], moved[i]))
      return false;
  }
  return true;
}

bool ct_run_kernel(const ct_kernel *kernel, ct_tensor *const *x, const ct_value *options) {
  if (!x[0] || ct_numel(x[0]) == 0)
    return x[0] != NULL;
  const ct_device *device =
      ct_has_kernel(ct_device_of(x[0]), kernel) ? ct_device_of(x[0]) : &ct_cpu;
  ct_tensor *moved[CT_MOST_KERNEL_TENSORS] = {NULL};
  return move_operands(device, x, kernel->tensors, kernel->reads_results ? 0 : kernel->results,
                       moved) &&
         ct_launcher(device)->kernel(kernel, moved, options) &&
         return_results(x, moved, kernel->results);
}

bool ct_run_layer(const ct_layer *layer, ct_tensor *const x[CT_MOST_LAYER_TENSORS]) {
  const ct_device *device = ct_has_layer(ct_device_of(x[0]), layer) ? ct_device_of(x[0]) : &ct_cpu;
  const int results = ct_layer_results(layer);
  ct_tensor *moved[CT_MOST_LAYER_TENSORS];
  return move_operands(device, x, CT_MOST_LAYER_TENSORS, results, moved) &&
         ct_launcher(device)->layer(layer, moved) && return_results(x, moved, results);
}
