#include "compute/random.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/launch.h"
#include "core/philox.h"
#include "core/scope.h"

// Elements between two looks for an interrupt, in the loops that run on one thread.
enum { STRETCH = 1 << 20 };

static ct_tensor *draw(const ct_device *device, ct_draw what, const ct_shape *shape,
                       ct_dtype dtype) {
  ct_tensor *out = ct_empty(device, dtype, shape, ct_row_major());
  return out && (ct_numel(out) == 0 || ct_launcher(device)->random(&what, out)) ? out : NULL;
}

static ct_tensor *draw_floats(const ct_device *device, ct_random_kind kind, uint64_t key,
                              const ct_shape *shape, ct_dtype dtype) {
  if (!ct_is_float(dtype))
    return CT_FAIL_NULL(CT_ERROR_DTYPE,
                        "`dtype` must be a float dtype, not %s. `tch_randint()` draws integers.",
                        ct_dtype_name(dtype));
  return draw(device, (ct_draw){.kind = kind, .key = key}, shape, ct_dtypes[dtype].compute);
}

ct_tensor *ct_rand(const ct_device *device, uint64_t key, const ct_shape *shape, ct_dtype dtype) {
  ct_tensor *x = draw_floats(device, CT_RANDOM_UNIFORM, key, shape, dtype);
  if (ct_is_half(dtype)) { // cut to the dtype's digits, since rounding could give 1
    ct_tensor *scale = ct_scalar(ldexp(1, ct_dtypes[dtype].digits));
    x = ct_binary(CT_OP_div, ct_unary(CT_OP_floor, ct_binary(CT_OP_mul, x, scale)), scale);
  }
  return ct_dense(x, dtype, ct_row_major());
}

ct_tensor *ct_randn(const ct_device *device, uint64_t key, const ct_shape *shape, ct_dtype dtype) {
  return ct_dense(draw_floats(device, CT_RANDOM_NORMAL, key, shape, dtype), dtype, ct_row_major());
}

static bool holds_integers(ct_dtype dtype, int64_t lowest, int64_t highest) {
  int64_t limit = ct_is_float(dtype) ? (int64_t)1 << ct_dtypes[dtype].digits : 0;
  if (ct_is_float(dtype) ? lowest >= -limit && highest <= limit
                         : ct_int_fits(lowest, dtype) && ct_int_fits(highest, dtype))
    return true;
  return CT_FAIL(CT_ERROR_DTYPE,
                 "`dtype` %s cannot hold every integer from %" PRId64 " to %" PRId64
                 ". Use a wider one.",
                 ct_dtype_name(dtype), lowest, highest);
}

ct_tensor *ct_randint(const ct_device *device, uint64_t key, int64_t low, int64_t high,
                      const ct_shape *shape, ct_dtype dtype) {
  if (low >= high)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT,
                        "`low` must be below `high`, which is excluded; found %" PRId64
                        " and %" PRId64 ".",
                        low, high);
  if (!holds_integers(dtype, low, high - 1))
    return NULL;
  ct_draw what = {CT_RANDOM_INTEGER, key, low, (uint64_t)high - (uint64_t)low};
  return ct_dense(draw(device, what, shape, CT_INT64), dtype, ct_row_major());
}

// Fisher and Yates's shuffle, from the inside out.
ct_tensor *ct_randperm(uint64_t key, int64_t n, ct_dtype dtype) {
  ct_tensor *out = holds_integers(dtype, 0, n)
                       ? ct_empty(&ct_cpu, CT_INT64, &(ct_shape){1, {n}}, ct_row_major())
                       : NULL;
  if (!out)
    return NULL;
  int64_t *values = ct_data(out);
  for (uint64_t i = 0; i < (uint64_t)n; i++) {
    if (i % STRETCH == STRETCH - 1 && !ct_keep_going())
      return NULL;
    uint64_t j = ct_philox_below(ct_philox_bits(key, i, 0), i + 1, key, i);
    values[i] = values[j];
    values[j] = (int64_t)i + 1;
  }
  return ct_dense(out, dtype, ct_row_major());
}

static bool check_between(ct_tensor *x, double high, const char *name, const char *problem) {
  x = ct_typed(x);
  ct_tensor *valid = ct_binary(CT_OP_logical_and, ct_binary(CT_OP_ge, x, ct_scalar(0)),
                               isinf(high) ? ct_unary(CT_OP_isfinite, x)
                                           : ct_binary(CT_OP_le, x, ct_scalar(high)));
  return ct_refuse(x, ct_unary(CT_OP_logical_not, valid), CT_ERROR_VALUE, name, problem);
}

ct_tensor *ct_bernoulli(uint64_t key, ct_tensor *probability, ct_dtype dtype) {
  if (!check_between(probability, 1, "`input`", "but a probability is from 0 to 1."))
    return NULL;
  ct_tensor *uniform = ct_rand(ct_device_of(probability), key, &probability->shape, CT_FLOAT64);
  return ct_dense(ct_binary(CT_OP_lt, uniform, probability), dtype, ct_row_major());
}

ct_tensor *ct_normal(const ct_device *device, uint64_t key, ct_tensor *mean, ct_tensor *std,
                     const ct_shape *shape, ct_dtype dtype) {
  if (!check_between(std, INFINITY, "`std`", "but it must be finite and not negative.") ||
      !ct_expand(mean, shape) || !ct_expand(std, shape))
    return NULL;
  mean = mean->is_scalar ? mean : ct_to_device(mean, device);
  std = std->is_scalar ? std : ct_to_device(std, device);
  ct_tensor *noise = draw_floats(device, CT_RANDOM_NORMAL, key, shape, dtype);
  return ct_dense(ct_apply(CT_OP_add_scaled, (ct_tensor *[CT_MAX_ARITY]){mean, noise, std}), dtype,
                  ct_row_major());
}

static bool check_parameters(ct_distribution distribution, ct_tensor *const x[2]) {
  const char *range = "but it must be from 0 to 2^52.";
  if (distribution == CT_POISSON)
    return check_between(x[0], 0x1p52, "The rate", range);
  if (distribution == CT_BINOMIAL)
    return check_between(x[0], 0x1p52, "`count`", range) &&
           ct_refuse(x[0], ct_unary(CT_OP_frac, x[0]), CT_ERROR_VALUE, "`count`",
                     "but it must be whole.") &&
           check_between(x[1], 1, "`prob`", "but it must be from 0 to 1.");
  for (int i = 0; i < 2; i++) {
    if (!check_between(x[i], 0x1p52, "The shape", range) ||
        !ct_refuse(x[i], ct_unary(CT_OP_logical_not, x[i]), CT_ERROR_VALUE, "The shape",
                   "but it must be positive."))
      return false;
  }
  return true;
}

// The tensors are the draws and two valid parameters, all row-major float64. The options are the
// distribution and the key.
CT_KERNEL(sample, .results = 1, .tensors = 3, .options = 2);

ct_tensor *ct_variates(ct_distribution distribution, uint64_t key, ct_tensor *const parameters[2],
                       const ct_shape *shape) {
  ct_tensor *out = ct_empty(&ct_cpu, CT_FLOAT64, shape, ct_row_major()), *x[2];
  for (int i = 0; i < 2; i++)
    x[i] = out ? ct_on_host(ct_expand(parameters[i], shape), CT_FLOAT64, ct_row_major()) : NULL;
  return x[0] && x[1] && check_parameters(distribution, x) &&
                 ct_run_kernel(&ct_sample_kernel, (ct_tensor *[]){out, x[0], x[1]},
                               (ct_value[]){{.i64 = distribution}, {.i64 = (int64_t)key}})
             ? out
             : NULL;
}

typedef struct {
  double value;
  int64_t category;
} ranked;

// In (0, 1).
static double uniform_at(uint64_t key, int64_t index) {
  return ((double)(ct_philox_bits(key, (uint64_t)index, 0) >> 12) + 0.5) * 0x1p-52;
}

// Inverts the cumulative weights. The largest weight is 1, so their sum is finite.
static void draw_with_replacement(uint64_t key, int64_t row, const double *weights, int64_t n,
                                  ranked *work, int64_t *out, int64_t samples) {
  double total = 0;
  for (int64_t i = 0; i < n; i++)
    work[i].value = total += weights[i];
  for (int64_t s = 0; s < samples; s++) {
    double target = uniform_at(key, row * samples + s) * total;
    int64_t low = 0, high = n - 1;
    while (low < high) {
      int64_t middle = low + (high - low) / 2;
      if (work[middle].value < target)
        low = middle + 1;
      else
        high = middle;
    }
    out[s] = low + 1;
  }
}

static int by_value(const void *first, const void *second) {
  const ranked *a = first, *b = second;
  return a->value != b->value ? (a->value > b->value) * 2 - 1 : (a->category > b->category) * 2 - 1;
}

// A race: categories arrive after exponential times with their weights as rates.
static void draw_without_replacement(uint64_t key, int64_t row, const double *weights, int64_t n,
                                     ranked *work, int64_t *out, int64_t samples) {
  int64_t first = 0;
  for (int64_t i = 0; i < n; i++) {
    work[i] = (ranked){log(-log(uniform_at(key, row * n + i))) - log(weights[i]), i + 1};
    first = work[i].value < work[first].value ? i : first;
  }
  if (samples == 1)
    work[0] = work[first];
  else
    qsort(work, (size_t)n, sizeof *work, by_value);
  for (int64_t s = 0; s < samples; s++)
    out[s] = work[s].category;
}

static bool check_weights(ct_tensor *weights, int64_t needed) {
  if (weights->shape.ndim != 1 && weights->shape.ndim != 2)
    return CT_FAIL(CT_ERROR_SHAPE, "`input` must be a vector or a matrix of weights, not shape %s.",
                   ct_shape_text(&weights->shape).text);
  ct_tensor *positive =
      ct_sum(ct_cast(weights, CT_BOOL), ct_dim_bit(weights->shape.ndim - 1), false, CT_AUTO);
  return check_between(weights, INFINITY, "`input`", "but a weight is finite and not negative.") &&
         ct_refuse(positive, ct_binary(CT_OP_lt, positive, ct_scalar_int(needed)), CT_ERROR_VALUE,
                   "The count of positive weights in `input`",
                   needed > 1 ? "too few for `num_samples` without `replacement`."
                              : "so there is nothing to draw.");
}

ct_tensor *ct_multinomial(uint64_t key, ct_tensor *weights, int64_t samples, bool replace,
                          ct_dtype dtype) {
  if (!weights || !check_weights(weights, replace ? 1 : ct_max(samples, 1)))
    return NULL;
  ct_shape shape = weights->shape;
  int last = shape.ndim - 1;
  int64_t n = shape.size[last], rows = last ? shape.size[0] : 1;
  shape.size[last] = samples;
  ct_tensor *wide = ct_cast(weights, CT_FLOAT64);
  if (replace && rows > 0)
    wide = ct_binary(CT_OP_div, wide, ct_extreme(CT_REDUCE_MAX, wide, ct_dim_bit(last), true));
  wide = ct_on_host(wide, CT_FLOAT64, ct_row_major());
  ct_tensor *out = ct_empty(&ct_cpu, CT_INT64, &shape, ct_row_major());
  ranked *work = ct_scratch(n, sizeof *work);
  if (!wide || !out || !work || !holds_integers(dtype, 0, n))
    return NULL;
  for (int64_t row = 0; row < rows; row++) {
    if ((row + 1) % ct_ceil_div(STRETCH, n + samples) == 0 && !ct_keep_going())
      return NULL;
    (replace ? draw_with_replacement
             : draw_without_replacement)(key, row, (double *)ct_data(wide) + row * n, n, work,
                                         (int64_t *)ct_data(out) + row * samples, samples);
  }
  return ct_to_device(ct_dense(out, dtype, ct_row_major()), ct_device_of(weights));
}
