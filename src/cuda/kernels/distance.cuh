// The last step of Euclidean distances; see `distances` in core/device.h.

KERNEL(finish_distances, ct_cuda_distances, d) {
  EACH(i, d.count) {
    int64_t row = i / d.n, column = row / d.m * d.n + i % d.n;
    T square = ((T *)d.out)[i];
    T doubt = ((const T *)d.a_doubts)[row] + ((const T *)d.b_doubts)[column];
    if (square > doubt && square < INFINITY) {
      ((T *)d.out)[i] = sqrt(square);
      continue;
    }
    const T *a = (const T *)d.a + row * d.k, *b = (const T *)d.b + column * d.k;
    double total = 0;
    for (int64_t k = 0; k < d.k; k++) {
      T gap = a[k] - b[k];
      total += gap * gap;
    }
    ((T *)d.out)[i] = FN(distance)(a, b, d.k, total);
  }
}
