// Scaled dot-product attention.
#include <math.h>
#include <string.h>

#include "compute/checks.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "core/expr.h"
#include "ops/ops.h"

enum { QUERY, KEY, VALUE, MASK };
enum { FEW_QUERIES = 4 };

typedef struct {
  double dropout_p, scale;
  bool is_causal, enable_gqa;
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
    return CT_FAIL(
        CT_ERROR_SHAPE, "`query`, `key` and `value` have shapes %s, %s, %s.\n%s",
        ct_shape_text(&x[QUERY]->shape).text, ct_shape_text(&x[KEY]->shape).text,
        ct_shape_text(&x[VALUE]->shape).text,
        fits ? "All but their last two sizes must broadcast. To share heads, use `enable_gqa`."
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

// In tiles

static ct_shape stack_of(ct_tensor *const *x) {
  ct_shape batch = {0};
  for (int i = QUERY; i <= VALUE; i++) {
    ct_shape own = ct_batch_of(x[i]);
    ct_shape_broadcast(&batch, &own);
  }
  return batch;
}

// With adjacent columns. Otherwise it follows `model`, so heads that were split can be joined again
// without a copy.
static ct_tensor *new_like(const ct_tensor *model, int64_t columns) {
  ct_shape shape = ct_with_matrix(ct_batch_of(model), ct_rows_of(model), columns);
  ct_order order = ct_order_like(model);
  return ct_empty(ct_device_of(model), model->dtype, &shape,
                  order.dim[shape.ndim - 1] == shape.ndim - 1 ? order : ct_row_major());
}

static ct_tensor *stacked(ct_tensor *x, const ct_shape *batch, int64_t rows, int64_t columns) {
  if (x && x->shape.ndim > 1 && ct_columns_of(x) > 1 && x->strides[x->shape.ndim - 1] != 1)
    x = ct_clone(x, x->dtype, ct_row_major());
  ct_shape shape = ct_with_matrix(*batch, rows, columns);
  return ct_expand(ct_eval(x), &shape);
}

static bool stack_inputs(ct_tensor *const *given, ct_tensor **x) {
  const ct_shape batch = stack_of(given);
  for (int i = QUERY; i <= VALUE; i++) {
    if (!(x[i] = stacked(given[i], &batch, ct_rows_of(given[i]), ct_columns_of(given[i]))))
      return false;
  }
  return !given[MASK] ||
         (x[MASK] = stacked(given[MASK], &batch, ct_rows_of(x[QUERY]), ct_rows_of(x[KEY])));
}

static ct_layer layer_of(ct_layer_kind kind, const attending *a) {
  return (ct_layer){kind, a->is_causal, .number = a->scale};
}

// The tensors of the layer CT_ATTEND, in float32 and for a few queries. The option is the scale.
CT_KERNEL(attention_step, .results = 2, .tensors = 6, .options = 1);

// The backward pass needs scores that were rounded as the tiles round them.
static bool suits_step(ct_tensor *const *x, const attending *a) {
  return !a->is_causal && ct_rows_of(x[QUERY]) <= FEW_QUERIES && x[QUERY]->dtype == CT_FLOAT32 &&
         ct_has_kernel(ct_device_of(x[QUERY]), &ct_attention_step_kernel) &&
         !ag_tracks(x, MASK + 1);
}

static ct_tensor *by_tiles(ct_invocation *call) {
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {NULL};
  const ct_layer layer = layer_of(CT_ATTEND, call->arguments);
  return stack_inputs(call->inputs, x + 2) &&
                 (x[0] = new_like(x[2], ct_columns_of(x[2 + VALUE]))) &&
                 (x[1] = call->results[1] = new_like(x[2], 2)) &&
                 (suits_step(call->inputs, call->arguments)
                      ? ct_run_kernel(&ct_attention_step_kernel, x,
                                      &(ct_value){.f64 = layer.number})
                      : ct_run_layer(&layer, x))
             ? x[0]
             : NULL;
}

static void tiles_backward(ag_pass *pass) {
  if (ag_is_recording()) {
    ag_differentiate_composed(pass, composed);
    return;
  }
  ct_node *node = pass->node;
  const ct_layer layer = layer_of(CT_ATTEND_BACK, pass->arguments);
  const ct_shape batch = stack_of(node->kept);
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {NULL}, *out = ag_output(node);
  x[7] = ag_result(node, 1);
  x[8] = stacked(pass->grad, &batch, ct_rows_of(out), ct_columns_of(out));
  x[9] = ct_sum(ag_chain(x[8], out), ct_dim_bit(batch.ndim + 1), true, CT_AUTO);
  bool is_ready = x[9] && stack_inputs(node->kept, x + 3);
  for (int i = QUERY; is_ready && i <= VALUE; i++)
    is_ready = (x[i] = new_like(x[3 + i], ct_columns_of(x[3 + i]))) != NULL;
  if (is_ready && ct_run_layer(&layer, x))
    memcpy(pass->gradients, x, 3 * sizeof(ct_tensor *));
}

// A few queries would leave most lanes empty, and their scores take little memory.
static bool suits_tiles(ct_tensor *const *x, const attending *a) {
  const int64_t queries = ct_rows_of(x[QUERY]), keys = ct_rows_of(x[KEY]);
  const ct_shape scores = ct_with_matrix(stack_of(x), queries, keys);
  return a->dropout_p == 0 && (queries > FEW_QUERIES || keys < 128 || suits_step(x, a)) &&
         ct_numel(x[QUERY]) > 0 && ct_numel(x[KEY]) > 0 && ct_numel(x[VALUE]) > 0 &&
         ct_max(ct_columns_of(x[KEY]), ct_columns_of(x[VALUE])) <= CT_WIDEST_HEAD &&
         (!x[MASK] || (!ag_tracks(x + MASK, 1) && ct_shape_expands_to(&x[MASK]->shape, &scores)));
}

static ct_tensor *attend(ct_tensor **x, attending a) {
  static const char *const names[] = {"output", "totals", NULL};
  static const ct_operation in_tiles = {"attention",
                                        .argument_bytes = sizeof(attending),
                                        .optional_from = MASK,
                                        .result_names = names,
                                        .constant_results = 2,
                                        .forward = by_tiles,
                                        .backward = tiles_backward,
                                        .keeps = ag_keep_all};
  ct_invocation call = {&in_tiles, &a, MASK + 1, .inputs = x};
  if (!check(x))
    return NULL;
  a.scale = scale_of(&call);
  if (!suits_tiles(x, &a))
    return composed(&call);
  if (x[MASK] && x[MASK]->dtype == CT_BOOL &&
      !(x[MASK] = ag_cast(seen_only(x[MASK], ct_scalar(0)), x[QUERY]->dtype)))
    return NULL;
  return ct_dispatch(&call);
}

// Query heads that share a key head get a dimension of their own, along which that broadcasts.
static ct_tensor *attention(ct_invocation *call) {
  const attending *a = call->arguments;
  ct_tensor *x[] = {call->inputs[QUERY], call->inputs[KEY], call->inputs[VALUE],
                    call->inputs[MASK]};
  if (!a->enable_gqa)
    return attend(x, *a);
  int64_t heads[MASK + 1] = {0};
  for (int i = QUERY; i <= MASK; i++)
    heads[i] = x[i] && x[i]->shape.ndim > 2 ? x[i]->shape.size[x[i]->shape.ndim - 3] : 0;
  if (heads[QUERY] == 0 || heads[KEY] == 0 || heads[KEY] != heads[VALUE] ||
      heads[QUERY] % heads[KEY] != 0 || (heads[MASK] > 1 && heads[MASK] != heads[QUERY]))
    return CT_FAIL_NULL(
        CT_ERROR_SHAPE,
        "With `enable_gqa`, the third size from the end counts the heads. `key` and `value` must "
        "have as many, and that must divide those of `query`, which a mask has too.");
  for (int i = QUERY; i <= MASK; i++) {
    if (heads[i] == 0)
      continue;
    const int dim = x[i]->shape.ndim - 3;
    if (!ct_rank_check(dim + 4))
      return NULL;
    ct_shape split = ct_shape_with(x[i]->shape, dim, ct_min(heads[i], heads[KEY]));
    split.size[dim + 1] = heads[i] / split.size[dim];
    if (!(x[i] = ag_reshape(x[i], &split)))
      return NULL;
  }
  ct_tensor *out = attend(x, *a);
  if (!out)
    return NULL;
  ct_shape joined = ct_shape_without(out->shape, out->shape.ndim - 3);
  joined.size[joined.ndim - 3] = heads[QUERY];
  return ag_reshape(out, &joined);
}

CT_OPERATION(attention,
             .parameters = CT_PARAMETERS(CT_INPUT(OPERAND, query), CT_INPUT(OPERAND, key),
                                         CT_INPUT(OPERAND, value), CT_INPUT(UNROUNDED, attn_mask),
                                         CT_FIELD(SHARE, attending, dropout_p),
                                         CT_FIELD(FLAG, attending, is_causal),
                                         CT_OPTIONAL(NUMBER, attending, scale),
                                         CT_FIELD(FLAG, attending, enable_gqa)),
             .argument_bytes = sizeof(attending), .optional_from = MASK, .wide = 15,
             .forward = attention);
