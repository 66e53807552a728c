// The optimizer step of core/device.h, for the float type T.

CT_INLINE void TYPED(descend)(const ct_update *u, T *restrict x, const T *grad, T *restrict first,
                              int64_t n, bool has_momentum) {
  const T rate = (T)u->rate, penalty = (T)u->penalty, keep = (T)u->keep[0], gain = (T)u->gain[0];
  const bool nesterov = u->nesterov;
  for (int64_t i = 0; i < n; i++) {
    T g = grad[i] + penalty * x[i];
    if (has_momentum) {
      T velocity = first[i] = keep * first[i] + gain * g;
      g = nesterov ? g + keep * velocity : velocity;
    }
    x[i] -= rate * g;
  }
}

static void TYPED(update)(const ct_update *u, void *const state[3], const void *grad, int64_t n) {
  T *restrict x = state[0], *restrict first = state[1], *restrict second = state[2];
  if (!second) {
    if (first)
      TYPED(descend)(u, x, grad, first, n, true);
    else
      TYPED(descend)(u, x, grad, NULL, n, false);
    return;
  }
  const T rate = (T)u->rate, penalty = (T)u->penalty, shrink = (T)u->shrink;
  const T keep[] = {(T)u->keep[0], (T)u->keep[1]}, gain[] = {(T)u->gain[0], (T)u->gain[1]};
  const T unbias = (T)u->unbias, epsilon = (T)u->epsilon;
  for (int64_t i = 0; i < n; i++) {
    T g = ((const T *)grad)[i] + penalty * x[i];
    T mean = first[i] = keep[0] * first[i] + gain[0] * g;
    T square = second[i] = keep[1] * second[i] + gain[1] * g * g;
    x[i] = shrink * x[i] - rate * mean / (unbias * LIBM(sqrt)(square) + epsilon);
  }
}
