#include "compute/cast.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/range.h"
#include "compute/reduce.h"
#include "core/bits.h"
#include "core/expr.h"
#include "core/launch.h"

static ct_tensor *cast_complex(ct_tensor *x, ct_dtype dtype) {
  if (dtype == CT_BOOL)
    return ct_binary(CT_OP_logical_or, ct_re(x), ct_im(x));
  if (ct_is_complex(dtype))
    return ct_complex(ct_re(x), ct_im(x), dtype);
  return CT_FAIL_NULL(CT_ERROR_DTYPE,
                      "Complex values cannot become %s. Use `Re()`, `Im()` or `Mod()` first.",
                      ct_dtype_name(dtype));
}

ct_tensor *ct_cast(ct_tensor *x, ct_dtype dtype) {
  if (!x || x->dtype == dtype)
    return x;
  if (ct_is_complex(x->dtype) || ct_is_complex(dtype))
    return cast_complex(x, dtype);
  ct_call call = {.kind = CT_STEP_CAST,
                  .arity = 1,
                  .compute = dtype,
                  .result = dtype,
                  .operands = {x},
                  .through = {dtype}};
  return ct_defer(&call, ct_device_of(x), &x->shape, ct_order_like(x));
}

ct_tensor *ct_typed(ct_tensor *x) {
  return x && x->is_scalar ? ct_snapshot(x) : x;
}

ct_tensor *ct_cast_checked(ct_tensor *x, ct_dtype dtype, const char *name) {
  if (x && ct_is_complex(x->dtype) && dtype == CT_BOOL)
    return ct_binary(CT_OP_logical_or, ct_cast_checked(ct_re(x), dtype, name),
                     ct_cast_checked(ct_im(x), dtype, name));
  if (!x || (!ct_is_float(x->dtype) && dtype == CT_BOOL))
    return ct_cast(x, dtype);
  bool fits = dtype == CT_BOOL ? ct_refuse(x, ct_unary(CT_OP_isnan, x), CT_ERROR_VALUE, name,
                                           "which is neither true nor false.")
                               : ct_check_range(x, dtype, name);
  return fits ? ct_cast(x, dtype) : NULL;
}

static ct_tensor *fits_integer(ct_tensor *x, const ct_dtype_info *info) {
  bool is_float = ct_is_float(x->dtype);
  ct_tensor *whole = is_float ? ct_unary(CT_OP_trunc, ct_cast(x, CT_FLOAT64)) : x;
  ct_tensor *below = is_float ? ct_binary(CT_OP_lt, whole, ct_scalar((double)info->max + 1))
                              : ct_binary(CT_OP_le, whole, ct_scalar_int(info->max));
  return ct_binary(CT_OP_logical_and, ct_binary(CT_OP_ge, whole, ct_scalar_int(info->min)), below);
}

bool ct_check_range(ct_tensor *x, ct_dtype dtype, const char *name) {
  if (!x)
    return false;
  bool always_fits =
      !ct_is_float(x->dtype) && (dtype == CT_BOOL || dtype == ct_promote(x->dtype, dtype));
  if (ct_is_inexact(dtype) || always_fits || ct_is_complex(x->dtype))
    return true;
  if (!ct_is_float(x->dtype) && ct_is_known_within(x, ct_range_of_dtype(dtype)))
    return true;
  if (!(x = ct_typed(x)))
    return false;
  ct_tensor *fits =
      dtype == CT_BOOL ? ct_unary(CT_OP_isfinite, x) : fits_integer(x, &ct_dtypes[dtype]);
  char problem[128];
  snprintf(problem, sizeof problem, "which %s cannot hold. Replace it, or use a %s dtype.",
           ct_dtype_name(dtype), ct_is_float(x->dtype) ? "float" : "wider");
  return ct_refuse(x, ct_unary(CT_OP_logical_not, fits), CT_ERROR_VALUE, name, problem);
}

bool ct_check_narrowing(ct_tensor *x, ct_dtype dtype, const char *name) {
  if (!x)
    return false;
  if (ct_is_complex(x->dtype))
    return ct_check_narrowing(ct_re(x), dtype, name) && ct_check_narrowing(ct_im(x), dtype, name);
  dtype = ct_real_of(dtype);
  const double largest = ct_dtypes[dtype].largest;
  bool may_round = dtype == CT_FLOAT32 && !ct_is_float(x->dtype);
  double safe = may_round ? 0x1p24 : largest;
  if (!ct_is_float(dtype) || ct_dtypes[x->dtype].largest <= safe ||
      (x->is_scalar && !(fabs(ct_load_double(ct_data(x), x->dtype)) > safe)) ||
      (!ct_is_float(x->dtype) && ct_is_known_within(x, (ct_range){-safe, safe})))
    return true;
  ct_tensor *narrow = ct_cast(x = ct_typed(x), dtype);
  ct_tensor *is_lost = may_round ? ct_binary(CT_OP_ne, narrow, x)
                                 : ct_binary(CT_OP_logical_and, ct_unary(CT_OP_isinf, narrow),
                                             ct_unary(CT_OP_isfinite, x));
  char problem[192];
  snprintf(problem, sizeof problem,
           "which %s would %s.\nUse float64, with `dtype = \"float64\"` or `$double()`. To accept "
           "the loss, convert with `tensor(x, \"%s\")`.",
           ct_dtype_name(dtype), may_round ? "round" : "make infinite", ct_dtype_name(dtype));
  return ct_refuse(x, is_lost, CT_ERROR_VALUE, name, problem);
}

static ct_text value_text(ct_value value, ct_dtype dtype) {
  ct_text result;
  double real = ct_load_double(&value, dtype);
  const char *special = ct_is_na_f64(real) ? "NA" : isnan(real) ? "NaN" : real > 0 ? "Inf" : "-Inf";
  if (!ct_is_float(dtype))
    snprintf(result.text, sizeof result.text, "%" PRId64, ct_load_int(&value, dtype));
  else if (isfinite(real))
    snprintf(result.text, sizeof result.text, "%.*g", dtype == CT_FLOAT64 ? 15 : 7, real);
  else
    snprintf(result.text, sizeof result.text, "%s", special);
  return result;
}

static ct_text position_text(const ct_shape *shape, int64_t position) {
  ct_text result = {""};
  int used = 0;
  if (shape->ndim > 0)
    used = snprintf(result.text, sizeof result.text, " at position %" PRId64, position + 1);
  for (int d = 0; shape->ndim > 1 && d < shape->ndim; d++) {
    used +=
        snprintf(result.text + used, sizeof result.text - (size_t)used, "%s%" PRId64 "%s",
                 d ? ", " : " ([", position % shape->size[d] + 1, d == shape->ndim - 1 ? "])" : "");
    position /= shape->size[d];
  }
  return result;
}

bool ct_refuse(ct_tensor *x, ct_tensor *bad, ct_status status, const char *name,
               const char *problem) {
  bool found;
  if (!x || !ct_any_true(bad, &found))
    return false;
  if (!found)
    return true;
  ct_refuse_replay(CT_CATCHES_ERROR);
  if (ct_is_complex(x->dtype) && !(x = ct_unary(CT_OP_abs, x)))
    return false;
  ct_tensor *first = NULL;
  int64_t position;
  ct_value value;
  if (!ct_find_extreme(CT_REDUCE_ARGMAX, ct_flatten_columns(bad), 0, false, &first) ||
      !ct_item(first, CT_INT64, &position) ||
      !ct_item(ct_peek(ct_reverse_dims(x), &position, 1), x->dtype, &value))
    return false;
  return CT_FAIL(status, "%s has %s%s, %s", name, value_text(value, x->dtype).text,
                 position_text(&x->shape, position).text, problem);
}

ct_tensor *ct_is_past_doubles(ct_tensor *x) {
  return ct_binary(CT_OP_logical_or, ct_binary(CT_OP_gt, x, ct_scalar(0x1p53)),
                   ct_binary(CT_OP_lt, x, ct_scalar(-0x1p53)));
}

bool ct_check_as_doubles(ct_tensor *x, const char *name) {
  return x->dtype != CT_INT64 ||
         ct_refuse(
             x, ct_is_past_doubles(x), CT_ERROR_VALUE, name,
             "past 2^53, where this function would round it. Use `$double()` to accept that.");
}

bool ct_item(ct_tensor *x, ct_dtype dtype, void *value) {
  if (!x || (dtype == CT_BOOL && ct_varies(x) && !(x = ct_cast(x, CT_BOOL))))
    return false;
  ct_note_read(x);
  ct_unrecorded++;
  bool is_read = ct_store(ct_borrow(value, dtype, &x->shape, ct_row_major()), x);
  ct_unrecorded--;
  return is_read;
}
