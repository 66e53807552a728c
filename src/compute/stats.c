#include "compute/stats.h"

#include <float.h>
#include <math.h>

#include "compute/cast.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "core/expr.h"
#include "core/launch.h"

// A float64 result of which scaling the input by s scales the output by s^degree.
typedef struct statistic {
  ct_tensor *(*compute)(const struct statistic *s, ct_tensor *x); // keeps the dimensions
  ct_dims dims;
  double parameter;
  int degree;
  double smallest;        // below this, a result may have lost digits to underflow
  ct_reduce_kind leading; // whether the largest or the smallest element weighs most
} statistic;

static ct_tensor *mean_of(const statistic *s, ct_tensor *x) {
  return ct_mean(x, s->dims, true, CT_FLOAT64);
}

// Two passes, so that a large mean does not cancel the variance.
static ct_tensor *variance_of(const statistic *s, ct_tensor *x) {
  ct_tensor *mean = mean_of(s, x);
  ct_tensor *squares = ct_unary(CT_OP_square, ct_binary(CT_OP_sub, ct_cast(x, CT_FLOAT64), mean));
  ct_tensor *variance =
      ct_binary(CT_OP_div, ct_sum(squares, s->dims, true, CT_FLOAT64), ct_scalar(s->parameter));
  return s->degree == 1 ? ct_unary(CT_OP_sqrt, variance) : variance;
}

static ct_tensor *sizes_of(ct_tensor *x) {
  return ct_unary(CT_OP_abs, ct_cast(x, CT_FLOAT64));
}

static ct_tensor *norm_of(const statistic *s, ct_tensor *x) {
  double p = s->parameter;
  ct_tensor *powers =
      ct_binary(CT_OP_pow, p == 2 ? ct_cast(x, CT_FLOAT64) : sizes_of(x), ct_scalar(p));
  return ct_binary(CT_OP_pow, ct_sum(powers, s->dims, true, CT_FLOAT64), ct_scalar(1 / p));
}

static ct_tensor *are_in_range(ct_tensor *results, double smallest) {
  ct_tensor *is_finite = ct_unary(CT_OP_isfinite, results);
  if (smallest == 0)
    return is_finite;
  return ct_binary(CT_OP_logical_and, is_finite,
                   ct_binary(CT_OP_ge, ct_unary(CT_OP_abs, results), ct_scalar(smallest)));
}

// Whether all results are finite and at least `smallest` in size. During a recording the test is
// made with kernels, so that the plan repeats it.
static bool is_in_range(ct_tensor *results, double smallest) {
  bool has_other = true;
  if (ct_varies(results))
    return ct_any_true(ct_unary(CT_OP_logical_not, are_in_range(results, smallest)), &has_other) &&
           !has_other;
  const double *values = ct_data(results);
  bool is_within = true;
  for (int64_t i = 0, count = ct_numel(results); i < count; i++)
    is_within &= fabs(values[i]) >= smallest && fabs(values[i]) < INFINITY;
  return is_within;
}

// Sums and powers can leave the range of float64 though the result is within it. Such results are
// computed again from scaled values. A GPU always computes both, since testing the first result
// would mean waiting for it.
static ct_tensor *without_overflow(const statistic *s, ct_tensor *x) {
  ct_tensor *plain = ct_eval(s->compute(s, x));
  if (!plain || ct_numel(x) == 0 || (ct_device_of(x) == &ct_cpu && is_in_range(plain, s->smallest)))
    return plain;
  x = ct_cast(x, CT_FLOAT64);
  ct_tensor *scale = ct_extreme(s->leading, ct_unary(CT_OP_abs, x), s->dims, true);
  ct_tensor *exponent = ct_unary(CT_OP_trunc, ct_unary(CT_OP_log2, scale));
  // A power of two keeps every digit, but a high power of a value near 2 could overflow again.
  if (s->compute != norm_of)
    scale = ct_binary(CT_OP_pow, ct_scalar(2), ct_binary(CT_OP_minimum, exponent, ct_scalar(1023)));
  ct_tensor *scaled = s->compute(s, ct_binary(CT_OP_div, x, scale));
  for (int i = 0; i < s->degree; i++)
    scaled = ct_binary(CT_OP_mul, scaled, scale);
  ct_tensor *is_good = are_in_range(plain, s->smallest);
  ct_tensor *has_scale = ct_unary(CT_OP_isfinite, exponent);
  return ct_where(is_good, plain, ct_where(has_scale, scaled, plain));
}

static ct_tensor *evaluate(const statistic *s, ct_tensor *x, bool may_overflow, bool keepdim,
                           ct_dtype dtype) {
  ct_tensor *kept = ct_cast(may_overflow ? without_overflow(s, x) : s->compute(s, x), dtype);
  return keepdim ? kept : ct_squeeze(kept, s->dims);
}

ct_tensor *ct_average(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype) {
  if (!x || x->dtype != CT_FLOAT64 || (dtype != CT_AUTO && dtype != CT_FLOAT64))
    return ct_mean(x, dims, keepdim, dtype);
  return evaluate(&(statistic){mean_of, dims, 0, 1, 0, CT_REDUCE_MAX}, x, true, keepdim,
                  CT_FLOAT64);
}

ct_tensor *ct_variance(ct_tensor *x, ct_dims dims, bool keepdim, double correction, bool root) {
  if (!x)
    return NULL;
  double freedom = fmax((double)ct_shape_count(&x->shape, dims) - correction, 0);
  statistic s = {variance_of, dims, freedom, root ? 1 : 2, root ? 0x1p-480 : 0, CT_REDUCE_MAX};
  return evaluate(&s, x, x->dtype == CT_FLOAT64, keepdim, ct_float_of(x->dtype));
}

ct_tensor *ct_norm(ct_tensor *x, double p, ct_dims dims, bool keepdim) {
  if (!x)
    return NULL;
  ct_dtype dtype = ct_float_of(x->dtype);
  if (p == 0)
    return ct_sum(ct_cast(x, CT_BOOL), dims, keepdim, dtype);
  if (p == 1)
    return ct_sum(sizes_of(x), dims, keepdim, dtype);
  ct_reduce_kind leading = p > 0 ? CT_REDUCE_MAX : CT_REDUCE_MIN;
  if (isinf(p))
    return ct_cast(ct_extreme(leading, sizes_of(x), dims, keepdim), dtype);
  statistic s = {norm_of, dims, p, 1, fmax(pow(0x1p-960, 1 / fabs(p)), DBL_MIN), leading};
  // float64 holds the sixth power of any narrower value.
  return evaluate(&s, x, x->dtype == CT_FLOAT64 || fabs(p) > 6, keepdim, dtype);
}
