// The optimizer step of core/update.h.

KERNEL(update, ct_cuda_update, a) {
  T *x = (T *)a.state[0], *first = (T *)a.state[1], *second = (T *)a.state[2];
  EACH(i, a.count) {
    CT_UPDATE_ELEMENT(T, sqrt, a.update, x, (const T *)a.grad, first, second, i);
  }
}
