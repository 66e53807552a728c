#include "compute/optim.h"

#include "compute/copy.h"
#include "compute/transfer.h"
#include "compute/view.h"
#include "core/launch.h"

bool ct_optimize(const ct_update *update, ct_tensor *parameter, ct_tensor *grad,
                 ct_tensor *const moments[CT_MOMENTS]) {
  ct_dtype dtype = ct_dtypes[parameter->dtype].compute;
  ct_order order = ct_order_like(parameter);
  ct_tensor *given[] = {parameter, moments[0], moments[1], moments[2]},
            *dense[1 + CT_MOMENTS] = {NULL};
  if (!(grad = ct_dense(grad, dtype, order)))
    return false;
  for (int i = 0; i <= CT_MOMENTS; i++) {
    if (!given[i])
      continue;
    if (!ct_shape_equal(&given[i]->shape, &grad->shape) || (i > 0 && given[i]->dtype != dtype))
      return CT_FAIL(CT_ERROR_SHAPE, "The optimizer's state does not fit its parameters.");
    if (!ct_check_same_device(ct_device_of(given[i]), ct_device_of(grad)) ||
        !ct_check_writable(given[i]) || !ct_unshare(given[i]) ||
        !(dense[i] = ct_dense(given[i], dtype, order)))
      return false;
    ct_note_write(dense[i], grad);
    ct_note_write(dense[i], parameter);
  }
  if (ct_numel(grad) > 0 && !ct_launcher(ct_device_of(parameter))->update(update, dense, grad))
    return false;
  for (int i = 0; i <= CT_MOMENTS; i++) {
    if (given[i] && !ct_assign(given[i], dense[i], false))
      return false;
  }
  return true;
}
