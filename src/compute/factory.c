#include "compute/factory.h"

#include <math.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "core/device.h"
#include "core/expr.h"

ct_tensor *ct_iota(const ct_device *device, const ct_shape *shape, ct_order order) {
  ct_call call = {.kind = CT_STEP_INDEX, .compute = CT_INT64, .result = CT_INT64};
  return ct_defer(&call, device, shape, order);
}

ct_tensor *ct_count_to(const ct_device *device, int64_t n) {
  return ct_iota(device, &(ct_shape){1, {n}}, ct_row_major());
}

ct_tensor *ct_full(const ct_device *device, const ct_shape *shape, ct_order order, ct_tensor *value,
                   ct_dtype dtype) {
  ct_tensor *out = value ? ct_empty(device, dtype, shape, order) : NULL;
  return ct_store(out, value) ? out : NULL;
}

ct_tensor *ct_eye(const ct_device *device, int64_t rows, int64_t columns, ct_dtype dtype) {
  ct_tensor *out =
      ct_full(device, &(ct_shape){2, {rows, columns}}, ct_row_major(), ct_scalar(0), dtype);
  ct_tensor *diagonal = ct_snapshot(out);
  if (!diagonal)
    return NULL;
  diagonal->shape = (ct_shape){1, {ct_min(rows, columns)}};
  diagonal->strides[0] = columns + 1;
  return ct_store(diagonal, ct_scalar(1)) ? out : NULL;
}

ct_tensor *ct_triangle(const ct_device *device, int64_t rows, int64_t columns, bool upper,
                       int64_t offset) {
  ct_tensor *diagonal =
      ct_binary(CT_OP_add, ct_iota(device, &(ct_shape){2, {rows, 1}}, ct_row_major()),
                ct_scalar_int(ct_max(ct_min(offset, columns), -rows)));
  return ct_binary(upper ? CT_OP_ge : CT_OP_le, ct_count_to(device, columns), diagonal);
}

// A monotonic sequence fits a dtype if its ends do.
static bool ends_fit(double first, double last, ct_dtype dtype) {
  return ct_check_range(ct_scalar(first), dtype, "The sequence") &&
         ct_check_range(ct_scalar(last), dtype, "The sequence");
}

static ct_tensor *sequence(ct_tensor *start, ct_tensor *counts, ct_tensor *step) {
  return ct_apply(CT_OP_add_scaled, (ct_tensor *[CT_MAX_ARITY]){start, counts, step});
}

ct_tensor *ct_arange(const ct_device *device, double start, double end, double step,
                     ct_dtype dtype) {
  if (step == 0 || (step > 0 ? end < start : end > start))
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "A `step` of %g never leads from %g to %g.", step, start,
                        end);
  double count = ceil((end - start) / step);
  if (!(count <= (double)CT_MAX_NUMEL))
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "The sequence has %g values, and a tensor has at most 2^52.", count);
  bool is_whole = ct_is_whole(start) && ct_is_whole(end) && ct_is_whole(step);
  // The quotient can round up, as that of 1.3 - 1 and 0.1 does, and `end` is never included.
  double last = start + (count - 1) * step;
  if (!is_whole && count > 0 && (step > 0 ? last >= end : last <= end))
    last = start + (--count - 1) * step;
  if (dtype == CT_AUTO)
    dtype = is_whole ? CT_INT64 : ct_default_float();
  if (count > 0 && !ends_fit(start, last, dtype))
    return NULL;
  ct_tensor *counts = ct_count_to(device, (int64_t)count);
  if (!is_whole)
    counts = ct_cast(counts, CT_FLOAT64);
  return ct_dense(sequence(ct_scalar(start), counts, ct_scalar(step)), dtype, ct_row_major());
}

// The first half counts up from `start` and the second down from `end`, so both ends are exact.
ct_tensor *ct_linspace(const ct_device *device, double start, double end, int64_t steps,
                       const double *base, ct_dtype dtype) {
  double gaps = (double)ct_max(steps - 1, 1), step = (end - start) / gaps;
  if (isinf(step))
    step = steps > 2 ? end / gaps - start / gaps : 0;
  if (steps > 0 &&
      !(base ? ends_fit(pow(*base, start), pow(*base, end), dtype) : ends_fit(start, end, dtype)))
    return NULL;
  ct_tensor *done = ct_cast(ct_count_to(device, steps), CT_FLOAT64);
  ct_tensor *left =
      ct_binary(CT_OP_sub, ct_cast(ct_count_to(device, steps), CT_FLOAT64), ct_scalar(gaps));
  ct_tensor *values =
      ct_where(ct_binary(CT_OP_lt, ct_count_to(device, steps), ct_scalar_int(ct_max(steps / 2, 1))),
               sequence(ct_scalar(start), done, ct_scalar(step)),
               sequence(ct_scalar(end), left, ct_scalar(step)));
  if (base)
    values = ct_binary(CT_OP_pow, ct_scalar(*base), values);
  return ct_dense(values, dtype, ct_row_major());
}
