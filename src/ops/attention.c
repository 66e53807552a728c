// Scaled dot-product attention.
#include <math.h>
#include <string.h>

#include "compute/cast.h"
#include "compute/checks.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/random.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/philox.h"
#include "ops/ops.h"

enum { QUERY, KEY, VALUE, MASK, SEED };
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

static ct_shape stack_of(ct_tensor *const *x) {
  ct_shape batch = {0};
  for (int i = QUERY; i <= VALUE; i++) {
    ct_shape own = ct_batch_of(x[i]);
    ct_shape_broadcast(&batch, &own);
  }
  return batch;
}

// Dropout. The seed is a key of Philox in an int64 tensor, from which any device can make any part
// of the mask again. The weight of query q and key k in matrix b of the stack, all from 0, is kept
// if ct_unit_f32() of word k % 4 of this counter is at least the probability, in float32:
//   16 ((b ceil(queries / 16) + q / 16) ceil(keys / 4) + k / 4) + q % 16.

static ct_tensor *draw_seed(ct_invocation *call) {
  (void)call;
  uint64_t key;
  return ct_draw_key(&key) ? ct_full(&ct_cpu, &(ct_shape){1, {1}}, ct_row_major(),
                                     ct_scalar_int((int64_t)key), CT_INT64)
                           : NULL;
}

typedef struct {
  const ct_device *device;
  ct_shape shape;
  double dropout_p;
} keeping;

static ct_tensor *make_kept_mask(ct_invocation *call) {
  const keeping *a = call->arguments;
  const int last = a->shape.ndim - 1;
  const int64_t queries = a->shape.size[last - 1], keys = a->shape.size[last];
  const int64_t strips = ct_ceil_div(queries, CT_PHILOX_LANES), width = ct_ceil_div(keys, 4) * 4;
  const int64_t batches = ct_shape_numel(&a->shape) / queries / keys;
  int64_t key;
  if (!ct_item(call->inputs[0], CT_INT64, &key))
    return NULL;
  ct_tensor *draws =
      ct_rand(a->device, (uint64_t)key, &(ct_shape){3, {batches * strips, width, CT_PHILOX_LANES}},
              CT_FLOAT32);
  ct_tensor *padded = ct_reshape(ct_swap_last(ct_binary(CT_OP_ge, draws, ct_scalar(a->dropout_p))),
                                 &(ct_shape){3, {batches, strips * CT_PHILOX_LANES, width}});
  ct_tensor *kept = ct_slice(ct_slice(padded, 1, 0, queries, 1), 2, 0, keys, 1);
  return ct_reshape(ct_clone(kept, CT_BOOL, ct_row_major()), &a->shape);
}

static ct_tensor *drop_weights(ct_tensor *weights, ct_tensor *const *x, double p) {
  static const ct_operation kept_mask = {"attention_mask", .argument_bytes = sizeof(keeping),
                                         .flags = CT_ON_HOST, .forward = make_kept_mask};
  if (!weights || p == 0)
    return weights;
  keeping a = {ct_device_of(weights),
               ct_with_matrix(stack_of(x), ct_rows_of(weights), ct_columns_of(weights)), p};
  if (!ct_shape_broadcast(&a.shape, &weights->shape) || ct_shape_numel(&a.shape) == 0)
    return weights;
  return ag_only(ct_run(&kept_mask, &a, 1, x + SEED), ag_times(weights, p < 1 ? 1 / (1 - p) : 0));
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
  return ag_matmul(drop_weights(weights, x, a->dropout_p), x[VALUE]);
}

// In tiles

// Allocates a stack of matrices with adjacent columns. Its other dimensions follow the order of
// `model`, so heads that were split can be joined again without a copy.
static ct_tensor *new_like(const ct_tensor *model, int64_t columns, ct_dtype dtype) {
  ct_shape shape = ct_with_matrix(ct_batch_of(model), ct_rows_of(model), columns);
  ct_order order = ct_order_like(model);
  return ct_empty(ct_device_of(model), dtype, &shape,
                  order.dim[shape.ndim - 1] == shape.ndim - 1 ? order : ct_row_major());
}

static ct_tensor *stacked(ct_tensor *x, const ct_shape *batch, int64_t rows, int64_t columns) {
  if (x && x->shape.ndim > 1 && ct_columns_of(x) > 1 && x->strides[x->shape.ndim - 1] != 1)
    x = ct_clone(x, x->dtype, ct_row_major());
  ct_shape shape = ct_with_matrix(*batch, rows, columns);
  return ct_expand(ct_eval(x), &shape);
}

static bool stack_inputs(ct_tensor *const *given, ct_dtype dtype, ct_tensor **x) {
  const ct_shape batch = stack_of(given);
  for (int i = QUERY; i <= VALUE; i++) {
    if (!(x[i] = stacked(ct_cast(given[i], dtype), &batch, ct_rows_of(given[i]),
                         ct_columns_of(given[i]))))
      return false;
  }
  return !given[MASK] || (x[MASK] = stacked(ct_cast(given[MASK], dtype), &batch,
                                            ct_rows_of(x[QUERY]), ct_rows_of(x[KEY])));
}

static ct_layer layer_of(ct_layer_kind kind, const attending *a) {
  return (ct_layer){kind, a->is_causal, .number = a->scale};
}

// The tensors of the layer CT_ATTEND, in float32 and for a few queries. The option is the scale.
CT_KERNEL(attention_step, .results = 2, .tensors = 6, .options = 1);

// The layers CT_ATTEND and CT_ATTEND_BACK with dropout. The seed is one more tensor after theirs.
// The options are the scale, whether attention is causal, and the probability of dropping.
CT_KERNEL(attention_dropout, .results = 2, .tensors = 7, .options = 3);
CT_KERNEL(attention_dropout_back, .results = 3, .tensors = 11, .options = 3);

// ct_to_device() would take a single value for a constant, which a plan cannot replay.
static ct_tensor *send_seed(ct_tensor *seed, const ct_device *device) {
  if (ct_device_of(seed) == device)
    return seed;
  ct_tensor *copy = ct_empty(device, seed->dtype, &seed->shape, ct_row_major());
  return copy && ct_eval(seed) && ct_transfer(copy, seed) ? copy : NULL;
}

static bool run_with_dropout(const ct_kernel *kernel, const attending *a, ct_tensor **x,
                             ct_tensor *seed) {
  const ct_value options[] = {{.f64 = a->scale}, {.i64 = a->is_causal}, {.f64 = a->dropout_p}};
  return (x[kernel->tensors - 1] = send_seed(seed, ct_device_of(x[0]))) &&
         ct_run_kernel(kernel, x, options);
}

// The kernel for a few queries is not used when gradients are wanted, because the backward pass
// needs scores that were rounded as the tiles round them.
static bool suits_step(ct_tensor *const *x, const attending *a) {
  return !a->is_causal && a->dropout_p == 0 && ct_rows_of(x[QUERY]) <= FEW_QUERIES &&
         x[QUERY]->dtype == CT_FLOAT32 &&
         ct_has_kernel(ct_device_of(x[QUERY]), &ct_attention_step_kernel) &&
         !ag_tracks(x, MASK + 1);
}

static ct_tensor *by_tiles(ct_invocation *call) {
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {NULL};
  const ct_layer layer = layer_of(CT_ATTEND, call->arguments);
  const ct_dtype dtype = call->inputs[QUERY]->dtype;
  if (!stack_inputs(call->inputs, dtype, x + 2) ||
      !(x[0] = new_like(x[2], ct_columns_of(x[2 + VALUE]), dtype)) ||
      !(x[1] = call->results[1] = new_like(x[2], 2, ct_dtypes[dtype].compute)))
    return NULL;
  ct_tensor *seed = call->inputs[SEED];
  const bool is_done =
      seed ? run_with_dropout(&ct_attention_dropout_kernel, call->arguments, x, seed)
      : suits_step(call->inputs, call->arguments)
          ? ct_run_kernel(&ct_attention_step_kernel, x, &(ct_value){.f64 = layer.number})
          : ct_run_layer(&layer, x);
  return is_done ? x[0] : NULL;
}

static void tiles_backward(ag_pass *pass) {
  if (ag_is_recording()) {
    ag_differentiate_composed(pass, composed);
    return;
  }
  ct_node *node = pass->node;
  const ct_layer layer = layer_of(CT_ATTEND_BACK, pass->arguments);
  const ct_shape batch = stack_of(node->kept);
  ct_tensor *x[CT_MOST_KERNEL_TENSORS] = {NULL}, *out = ag_output(node);
  x[7] = ag_result(node, 1);
  const ct_dtype dtype = ag_product_dtype(node);
  x[8] = stacked(ct_cast(pass->grad, dtype), &batch, ct_rows_of(out), ct_columns_of(out));
  x[9] = ct_sum(ag_chain(x[8], out), ct_dim_bit(batch.ndim + 1), true, CT_AUTO);
  bool is_ready = x[9] && stack_inputs(node->kept, dtype, x + 3);
  for (int i = QUERY; is_ready && i <= VALUE; i++)
    is_ready = (x[i] = new_like(x[3 + i], ct_columns_of(x[3 + i]), dtype)) != NULL;
  ct_tensor *seed = node->kept[SEED];
  if (is_ready &&
      (seed ? run_with_dropout(&ct_attention_dropout_back_kernel, pass->arguments, x, seed)
            : ct_run_layer(&layer, x)))
    memcpy(pass->gradients, x, 3 * sizeof(ct_tensor *));
}

// With a few queries, tiles would leave most lanes empty, and the whole matrix of scores takes
// little memory. Half floats use tiles even then, since the composed form would have to widen them.
static bool suits_tiles(ct_tensor *const *x, const attending *a) {
  const int64_t queries = ct_rows_of(x[QUERY]), keys = ct_rows_of(x[KEY]);
  const ct_shape scores = ct_with_matrix(stack_of(x), queries, keys);
  const bool is_worth =
      x[SEED]
          ? ct_has_kernel(ct_device_of(x[QUERY]), &ct_attention_dropout_kernel)
          : queries > FEW_QUERIES || keys < 128 || ct_is_half(x[QUERY]->dtype) || suits_step(x, a);
  return is_worth && ct_numel(x[QUERY]) > 0 && ct_numel(x[KEY]) > 0 && ct_numel(x[VALUE]) > 0 &&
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
  static const ct_operation seeding = {"attention_seed", .flags = CT_RANDOM, .forward = draw_seed};
  ct_invocation call = {&in_tiles, &a, SEED + 1, .inputs = x};
  if (!check(x) || (a.dropout_p > 0 && !(x[SEED] = ct_run(&seeding, NULL, 0, NULL))))
    return NULL;
  a.scale = scale_of(&call);
  if (!suits_tiles(x, &a)) {
    for (int i = QUERY; i <= MASK; i++) {
      if (x[i] && ct_is_half(x[i]->dtype) && !(x[i] = ag_cast(x[i], CT_FLOAT32)))
        return NULL;
    }
    return composed(&call);
  }
  if (x[MASK] && x[MASK]->dtype == CT_BOOL &&
      !(x[MASK] = ag_cast(seen_only(x[MASK], ct_scalar(0)), x[QUERY]->dtype)))
    return NULL;
  return ct_dispatch(&call);
}

// Query heads that share a key head get a dimension of their own, along which that broadcasts.
static ct_tensor *attention(ct_invocation *call) {
  const attending *a = call->arguments;
  ct_tensor *x[SEED + 1] = {call->inputs[QUERY], call->inputs[KEY], call->inputs[VALUE],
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
             .flags = CT_TAKES_HALVES, .forward = attention);
