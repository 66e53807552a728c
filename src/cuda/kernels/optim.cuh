// The optimizer step of core/update.h, with the roundings of cpu/optim_loops.h.

KERNEL(update, ct_cuda_update, a) {
  const ct_update &u = a.update;
  T *x = (T *)a.state[0], *first = (T *)a.state[1], *second = (T *)a.state[2];
  EACH(i, a.count) {
    T g = ((const T *)a.grad)[i] + (T)u.penalty * x[i], mean = g;
    if (first)
      mean = first[i] = (T)u.keep[0] * first[i] + (T)u.gain[0] * g;
    if (second) {
      T square = second[i] = (T)u.keep[1] * second[i] + (T)u.gain[1] * g * g;
      x[i] = (T)u.shrink * x[i] - (T)u.rate * mean / ((T)u.unbias * sqrt(square) + (T)u.epsilon);
    } else {
      x[i] -= (T)u.rate * (first && u.nesterov ? g + (T)u.keep[0] * mean : mean);
    }
  }
}
