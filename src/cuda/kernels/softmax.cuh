// Softmax and its gradient. The flag says that the result is a logarithm.
#include "cuda/kernels/lines.cuh"

KERNEL(softmax, ct_cuda_lines, a) {
  EACH_TOGETHER(thread, a.count * a.team) {
    const line l = line_at(a, thread / a.team);
    const T *x = (const T *)a.x + l.first;
    const exponentials e = total_exponentials(l, x, a.inner);
    const T term = a.flag ? REAL(log1p, e.surplus) : 1 / (1 + e.surplus);
    ALONG(l, i) {
      const T gap = x[i * a.inner] - e.top;
      ((T *)a.out)[l.first + i * a.inner] =
          unless_missing(e.top, a.flag ? gap - term : REAL(exp, gap) * term);
    }
  }
}

// ops/softmax.c says why the gradient of a probability near 1 is taken from the others.
KERNEL(softmax_back, ct_cuda_lines, a) {
  const T high = a.flag ? (T)-0.2876820724517809 : (T)0.75;
  EACH_TOGETHER(thread, a.count * a.team) {
    const line l = line_at(a, thread / a.team);
    const T *y = (const T *)a.x + l.first, *grad = (const T *)a.grad + l.first;
    T *out = (T *)a.out + l.first, total = 0, others = 0;
    int64_t top = -1;
    ALONG(l, i) total += a.flag ? grad[i] : CT_CHAIN_MUL(grad[i], y[i]);
    total = sum_over(l, total);
    ALONG(l, i) {
      const T value = y[i], given = grad[i];
      const T p = a.flag ? REAL(exp, value) : value, factor = a.flag ? total : given - total;
      const T product = CT_CHAIN_MUL(p, factor), slope = a.flag ? given - product : product;
      top = value > high ? i : top;
      others += value > high ? 0 : slope;
      out[i] = slope;
    }
    others = sum_over(l, others);
    if (top >= 0)
      out[top] = -others;
  }
}
