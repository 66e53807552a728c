// The last step of Euclidean distances; see `distances` in core/device.h.

KERNEL(finish_distances, ct_cuda_distances, d) {
  EACH(i, d.count) {
    int64_t row = i / d.n, column = row / d.m * d.n + i % d.n;
    T square = ((T *)d.out)[i];
    if (!(square > ((const T *)d.a_doubts)[row] + ((const T *)d.b_doubts)[column])) {
      double total = 0;
      for (int64_t k = 0; k < d.k; k++) {
        T gap = ((const T *)d.a)[row * d.k + k] - ((const T *)d.b)[column * d.k + k];
        total += gap * gap;
      }
      square = (T)total;
    }
    ((T *)d.out)[i] = sqrt(square);
  }
}
