// Cross entropy of rows of logits, with classes of type Label; see ops/cross_entropy.c.
#include "cuda/kernels/lines.cuh"

enum { IGNORED = -1, INVALID = -2 };

// The class of a row, from 0.
CT_INLINE int64_t class_of(const ct_cuda_class_loss &a, const line &l) {
  if (l.length == 0)
    return IGNORED;
  const Label label = ((const Label *)a.labels)[l.number];
  const int64_t whole = is_float<Label> ? ct_double_to_int64((double)label) : (int64_t)label;
  if ((Label)whole != label)
    return INVALID;
  return whole == a.ignored ? IGNORED : whole >= 1 && whole <= l.length ? whole - 1 : INVALID;
}

// Each row's loss goes to `out`. If there are `partials`, each block leaves its total and its count
// there instead, after the number of blocks.
KERNEL(class_losses, ct_cuda_class_loss, a) {
  const ct_cuda_lines &rows = a.rows;
  double total = 0, count = 0, *partials = (double *)rows.partials;
  EACH_TOGETHER(thread, rows.count * rows.team) {
    const line l = line_at(rows, thread / rows.team);
    const T *x = (const T *)rows.x + l.first;
    const exponentials e = total_exponentials(l, x, 1);
    if (l.lane > 0 || l.length == 0)
      continue;
    const int64_t label = class_of(a, l);
    T loss = label == IGNORED ? 0 : NAN;
    if (label >= 0)
      loss = unless_missing(e.top, REAL(log1p, e.surplus) - (x[label] - e.top));
    if (label == INVALID)
      *a.complaint = {(double)((const Label *)a.labels)[l.number], l.length};
    if (!partials)
      ((T *)rows.out)[l.number] = loss;
    total += widened(loss);
    count += label != IGNORED;
  }
  if (!partials)
    return;
  total = over_team(CT_REDUCE_SUM, total, CT_CUDA_BLOCK);
  count = over_team(CT_REDUCE_SUM, count, CT_CUDA_BLOCK);
  if (threadIdx.x == 0) {
    partials[1 + 2 * blockIdx.x] = total;
    partials[2 + 2 * blockIdx.x] = count;
    if (blockIdx.x == 0)
      partials[0] = gridDim.x;
  }
}

// One block adds the partials.
KERNEL(total_losses, ct_cuda_class_loss, a) {
  const double *partials = (const double *)a.rows.partials;
  double total = 0, count = 0;
  for (int i = threadIdx.x, blocks = (int)partials[0]; i < blocks; i += CT_CUDA_BLOCK) {
    total += partials[1 + 2 * i];
    count += partials[2 + 2 * i];
  }
  total = over_team(CT_REDUCE_SUM, total, CT_CUDA_BLOCK);
  count = over_team(CT_REDUCE_SUM, count, CT_CUDA_BLOCK);
  if (threadIdx.x == 0) {
    *(T *)a.rows.out = narrowed<T>(a.count && total == total ? total / count : total);
    if (a.count)
      *a.count = (int64_t)count;
  }
}

// The flag says that each row has a gradient of its own.
KERNEL(class_loss_back, ct_cuda_class_loss, a) {
  const ct_cuda_lines &rows = a.rows;
  EACH_TOGETHER(thread, rows.count * rows.team) {
    const line l = line_at(rows, thread / rows.team);
    const T *x = (const T *)rows.x + l.first;
    const exponentials e = total_exponentials(l, x, 1);
    const int64_t label = class_of(a, l);
    T grad = label < 0 ? 0 : ((const T *)rows.grad)[rows.flag ? l.number : 0];
    grad = label >= 0 && a.count ? grad / (T)*a.count : grad;
    const T inverse = 1 / (1 + e.surplus);
    ALONG(l, i) {
      const T gap = x[i] - e.top, p = REAL(exp, gap) * inverse;
      const T slope = i != label ? p : gap == 0 ? -e.surplus * inverse : p - 1;
      ((T *)rows.out)[l.first + i] = CT_CHAIN_MUL(slope, grad);
    }
  }
}
