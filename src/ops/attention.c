// Scaled dot-product attention.
#include <math.h>

#include "compute/checks.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "core/expr.h"
#include "core/launch.h"
#include "ops/ops.h"

enum { QUERY, KEY, VALUE, MASK };

typedef struct {
  double dropout_p, scale;
  bool is_causal;
} attending;

static bool check(ct_tensor *const *x) {
  static const char *const names[] = {"query", "key", "value"};
  ct_shape batch = {0};
  bool broadcasts = true;
  for (int i = QUERY; i <= VALUE; i++) {
    if (!ct_check_matrices(&x[i]->shape, names[i]))
      return false;
    ct_shape own = ct_batch_of(x[i]);
    broadcasts &= ct_shape_broadcast(&batch, &own);
  }
  bool fits = ct_columns_of(x[QUERY]) == ct_columns_of(x[KEY]) &&
              ct_rows_of(x[KEY]) == ct_rows_of(x[VALUE]);
  if (!fits || !broadcasts)
    return CT_FAIL(CT_ERROR_SHAPE, "`query`, `key` and `value` have shapes %s, %s, %s.\n%s",
                   ct_shape_text(&x[QUERY]->shape).text, ct_shape_text(&x[KEY]->shape).text,
                   ct_shape_text(&x[VALUE]->shape).text,
                   fits ? "All but their last two sizes must broadcast. To share heads, use "
                          "`tch_repeat_interleave()`."
                        : "`key` must have the last size of `query`, and as many rows as `value`.");
  if (x[MASK] && ct_dtypes[x[MASK]->dtype].kind == CT_KIND_INTEGER)
    return CT_FAIL(
        CT_ERROR_DTYPE,
        "`attn_mask` is %s, which could mark positions or be added to the scores.\nFor a "
        "mask of ones and zeros, use `$to(\"bool\")`; to add it, use `$float()`.",
        ct_dtype_name(x[MASK]->dtype));
  return true;
}

static double scale_of(const ct_invocation *call) {
  double scale = ((const attending *)call->arguments)->scale;
  return isnan(scale) ? 1 / sqrt((double)ct_columns_of(call->inputs[QUERY])) : scale;
}

static ct_tensor *seen_only(ct_tensor *is_seen, ct_tensor *scores) {
  return ag_where(is_seen, scores, ct_scalar(-INFINITY));
}

static ct_tensor *composed(ct_invocation *call) {
  const attending *a = call->arguments;
  ct_tensor *const *x = call->inputs;
  if (!check(x))
    return NULL;
  ct_tensor *scores = ag_times(ag_matmul(x[QUERY], ag_swap_last(x[KEY])), scale_of(call));
  if (a->is_causal)
    scores = seen_only(
        ct_triangle(ct_device_of(x[QUERY]), ct_rows_of(x[QUERY]), ct_rows_of(x[KEY]), false, 0),
        scores);
  if (x[MASK])
    scores = x[MASK]->dtype == CT_BOOL ? seen_only(x[MASK], scores) : ag_add(scores, x[MASK]);
  if (!scores)
    return NULL;
  // A query that may see no key gets zeros.
  int last = scores->shape.ndim - 1;
  ct_tensor *zero = ct_scalar(0);
  ct_tensor *is_blind =
      ct_all(ct_binary(CT_OP_eq, scores, ct_scalar(-INFINITY)), ct_dim_bit(last), true);
  ct_tensor *weights =
      ag_where(is_blind, zero, ag_softmax(ag_where(is_blind, zero, scores), last, false));
  return ag_matmul(ag_dropout(weights, a->dropout_p), x[VALUE]);
}

static bool fused(ct_invocation *call) {
  const attending *a = call->arguments;
  ct_tensor *const *x = call->inputs;
  const ct_device *device = ct_device_of(x[QUERY]);
  if (!device->attend || x[MASK] || a->dropout_p > 0 || !check(x))
    return false;
  ct_shape batch = ct_batch_of(x[QUERY]);
  for (int i = QUERY; i <= VALUE; i++) {
    ct_shape own = ct_batch_of(x[i]);
    if (ct_numel(x[i]) == 0 || !ct_shape_equal(&own, &batch))
      return false;
  }
  int64_t rows = ct_rows_of(x[QUERY]), width = ct_columns_of(x[VALUE]);
  if ((double)rows * (double)ct_rows_of(x[KEY]) * (double)ct_max(ct_columns_of(x[KEY]), width) >
      CT_SMALL_ATTENTION)
    return false;
  ct_shape shape = ct_with_matrix(batch, rows, width);
  ct_tensor *out = ct_empty(device, x[QUERY]->dtype, &shape, ct_row_major());
  bool is_done = out && ct_eval(x[QUERY]) && ct_eval(x[KEY]) && ct_eval(x[VALUE]) &&
                 ct_launcher(device)->attend(x, scale_of(call), a->is_causal, out);
  call->results[0] = is_done ? out : NULL;
  return true;
}

CT_OPERATION(attention,
             .parameters = CT_PARAMETERS(CT_INPUT(OPERAND, query), CT_INPUT(OPERAND, key),
                                         CT_INPUT(OPERAND, value), CT_INPUT(UNROUNDED, attn_mask),
                                         CT_FIELD(SHARE, attending, dropout_p),
                                         CT_FIELD(FLAG, attending, is_causal),
                                         CT_OPTIONAL(NUMBER, attending, scale)),
             .argument_bytes = sizeof(attending), .optional_from = MASK, .wide = 15,
             .forward = composed, .kernel = fused);
