#include "compute/layer.h"

#include "compute/copy.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/launch.h"

bool ct_run_layer(const ct_layer *layer, ct_tensor *const x[CT_MOST_LAYER_TENSORS]) {
  const ct_device *device = ct_has_layer(ct_device_of(x[0]), layer) ? ct_device_of(x[0]) : &ct_cpu;
  const int results = ct_layer_results(layer);
  ct_tensor *near[CT_MOST_LAYER_TENSORS] = {NULL};
  for (int i = 0; i < CT_MOST_LAYER_TENSORS; i++) {
    if (!x[i])
      continue;
    near[i] = ct_device_of(x[i]) == device ? ct_eval(x[i])
              : i < results ? ct_empty(device, x[i]->dtype, &x[i]->shape, ct_order_like(x[i]))
                            : ct_on_host(x[i], x[i]->dtype, ct_order_like(x[i]));
    if (!near[i])
      return false;
  }
  bool succeeded = ct_launcher(device)->layer(layer, near);
  for (int i = 0; succeeded && i < results; i++)
    succeeded = near[i] == x[i] || ct_store(x[i], near[i]);
  return succeeded;
}
