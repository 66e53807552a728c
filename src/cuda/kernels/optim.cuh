// The optimizer step of core/update.h.

KERNEL(update, ct_cuda_update, a) {
  T *x = (T *)a.state[0], *first = (T *)a.state[1], *second = (T *)a.state[2];
  T *third = (T *)a.state[3];
  const T *grad = (const T *)a.grad;
  EACH(i, a.count) {
    if (second && a.update.divides_first)
      CT_DIVIDED_UPDATE_ELEMENT(T, sqrt, a.update, x, grad, first, second, third, i);
    else
      CT_UPDATE_ELEMENT(T, sqrt, a.update, x, grad, first, second, third, i);
  }
}
