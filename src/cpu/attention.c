// Attention in tiles of keys by queries, so that no whole matrix of scores exists. Each query has
// a lane, so its largest score and its total need no sums across a vector, and keys and values are
// read where they lie. The totals so far are scaled down whenever a larger score turns up.
#include <math.h>
#include <string.h>

#include "core/kernel.h"
#include "core/parallel.h"
#include "core/philox.h"
#include "core/walk.h"
#include "cpu/cpu.h"
#include "cpu/product.h"

enum { KEYS = 96 };
// The places in a thread's scratch. Each has room for a row of lanes per column of a head.
enum {
  QUERIES,
  RESULTS,
  GRADS,
  QUERY_ROWS,
  GRAD_ROWS,
  SCORES,
  SLOPES,
  MASKS,
  FIGURES,
  MEANS,
  DRAWS,
  FACTORS
};
enum { ROOM = (CT_WIDEST_HEAD + 64) * 256 };

typedef struct {
  const ct_layer *layer;
  const ct_panel_kernels *kernels;
  ct_tensor *const *x, *const *inputs; // the latter from the query on
  int64_t queries, keys, width, value_width, blocks;
  char *scratch;
  const ct_tensor *seed; // NULL without dropout
  double dropout_p;
} attention;

// The queries that a thread has in its lanes.
typedef struct {
  const attention *job;
  char *scratch;
  int64_t batch, first, count, pitch;
  ct_matrix query, key, value;
} block;

static ct_matrix scratch_at(const block *b, int place) {
  return (ct_matrix){b->scratch + (int64_t)place * ROOM, b->pitch, 1, b->query.dtype};
}

static ct_panels panel(ct_matrix x) {
  return (ct_panels){x.data, x.row_stride, 0};
}

// Copies the block's rows of a stack to that place in the scratch, one row to each lane. The other
// lanes get zeros.
static ct_matrix rows_to_lanes(const block *b, int place, const ct_tensor *x, int64_t left,
                               int64_t columns) {
  ct_matrix to = scratch_at(b, place),
            from = ct_matrix_from(ct_matrix_of(x, b->batch), b->first, left);
  if (b->count < b->pitch)
    memset(to.data, 0, (size_t)(columns * b->pitch * ct_dtype_size(to.dtype)));
  b->job->kernels->copy(to.data, b->pitch, ct_transposed(from), columns, b->count);
  return to;
}

static void lanes_to_rows(const block *b, const ct_tensor *x, ct_matrix lanes, int64_t columns) {
  ct_matrix to = ct_matrix_from(ct_matrix_of(x, b->batch), b->first, 0);
  b->job->kernels->copy(to.data, to.row_stride, ct_transposed(lanes), b->count, columns);
}

static block block_at(const attention *job, int64_t batch, int64_t number, int thread) {
  const int64_t width = job->kernels->width, lanes = job->kernels->lanes;
  block b = {job, ct_share_of(job->scratch, thread), batch, number * width,
             .count = ct_min(width, job->queries - number * width)};
  b.pitch = ct_ceil_div(b.count, lanes) * lanes;
  b.query = ct_matrix_from(ct_matrix_of(job->inputs[0], batch), b.first, 0);
  b.key = ct_matrix_of(job->inputs[1], batch);
  b.value = ct_matrix_of(job->inputs[2], batch);
  rows_to_lanes(&b, QUERIES, job->inputs[0], 0, job->width);
  return b;
}

static int64_t keys_seen(const block *b) {
  return b->job->layer->flag ? ct_min(b->job->keys, b->first + b->count) : b->job->keys;
}

// The exponentials of the scores of `count` keys, less `tops`; see `shift_scores`.
static ct_matrix weights_of(const block *b, int64_t first, int64_t count, void *tops, void *falls) {
  const attention *job = b->job;
  const ct_tensor *mask = job->inputs[3];
  ct_scores s = {scratch_at(b, SCORES), count, job->layer->number,
                 .hidden = job->layer->flag ? first - b->first : -KEYS};
  job->kernels->multiply(ct_matrix_from(b->key, first, 0), panel(scratch_at(b, QUERIES)), s.tile,
                         (ct_sizes){count, b->pitch, job->width}, false);
  if (mask && (job->queries == 1 || mask->strides[mask->shape.ndim - 2] == 0)) {
    s.mask = ct_transposed(ct_matrix_from(ct_matrix_of(mask, b->batch), 0, first));
    s.mask.column_stride = 0;
  } else if (mask) {
    s.mask = rows_to_lanes(b, MASKS, mask, first, count);
  }
  job->kernels->shift_scores(&s, tops, falls);
  ct_active_kernels->ops[CT_OP_exp][s.tile.dtype](s.tile.data, (const void *[]){s.tile.data},
                                                  (int)(count * b->pitch));
  return s.tile;
}

// What dropout multiplies the weights of `count` keys by, or NULL. ops/attention.c says which draw
// belongs to each weight.
static const void *dropout_factors(const block *b, int64_t first, int64_t count) {
  enum { LANES = CT_PHILOX_LANES };
  const attention *job = b->job;
  if (!job->seed)
    return NULL;
  const ct_draw draw = {.kind = CT_RANDOM_UNIFORM, .key = *(const uint64_t *)ct_data(job->seed)};
  float strip[KEYS * LANES], *restrict draws = scratch_at(b, DRAWS).data;
  for (int64_t lane = 0, run; lane < b->pitch; lane += run) {
    const int64_t query = b->first + lane;
    const int64_t number = b->batch * ct_ceil_div(job->queries, LANES) + query / LANES;
    run = ct_min(LANES - query % LANES, b->pitch - lane);
    ct_active_kernels->generators[CT_RANDOM_UNIFORM][CT_FLOAT32](
        strip, &draw, (uint64_t)(number * ct_ceil_div(job->keys, 4) + first / 4),
        ct_ceil_div(count, 4));
    ct_panels_for(CT_FLOAT32)
        ->copy(draws + lane, b->pitch, (ct_matrix){strip + query % LANES, LANES, 1, CT_FLOAT32},
               count, run);
  }
  const float p = (float)job->dropout_p;
  const double scale = job->dropout_p < 1 ? 1 / (1 - job->dropout_p) : 0;
  const float narrow_scale = (float)scale;
  const int64_t size = count * b->pitch;
  if (b->query.dtype == CT_FLOAT32) {
    for (int64_t i = 0; i < size; i++)
      draws[i] = draws[i] >= p ? narrow_scale : 0;
    return draws;
  }
  double *factors = scratch_at(b, FACTORS).data;
  for (int64_t i = 0; i < size; i++)
    factors[i] = draws[i] >= p ? scale : 0;
  return factors;
}

static void apply_dropout(ct_matrix tile, int64_t count, const void *factors) {
  if (factors)
    ct_active_kernels->ops[CT_OP_mul][tile.dtype](tile.data, (const void *[]){tile.data, factors},
                                                  (int)(count * tile.row_stride));
}

static void attend_blocks(const void *data, int64_t begin, int64_t end, int thread) {
  const attention *job = data;
  const ct_panel_kernels *k = job->kernels;
  for (int64_t unit = begin; unit < end; unit++) {
    const block b = block_at(job, unit / job->blocks, unit % job->blocks, thread);
    const ct_matrix sums = scratch_at(&b, RESULTS), figures = scratch_at(&b, FIGURES);
    void *totals = ct_matrix_from(figures, 1, 0).data, *falls = ct_matrix_from(figures, 2, 0).data;
    const ct_value lowest = ct_convert(&(double){-INFINITY}, CT_FLOAT64, k->dtype);
    ct_repeat(figures.data, &lowest, (int)b.pitch, ct_dtype_size(k->dtype));
    memset(totals, 0, (size_t)(b.pitch * ct_dtype_size(k->dtype)));
    for (int64_t first = 0, count; first < keys_seen(&b); first += count) {
      count = ct_min(KEYS, keys_seen(&b) - first);
      ct_matrix weights = weights_of(&b, first, count, figures.data, falls);
      if (first > 0) {
        ct_active_kernels->ops[CT_OP_exp][k->dtype](falls, (const void *[]){falls}, (int)b.pitch);
        k->scale_lanes(sums, job->value_width, falls);
        k->scale_lanes(ct_matrix_from(figures, 1, 0), 1, falls);
      }
      k->total_lanes(weights, count, totals, first + count == keys_seen(&b));
      apply_dropout(weights, count, dropout_factors(&b, first, count));
      k->multiply(ct_transposed(ct_matrix_from(b.value, first, 0)), panel(weights), sums,
                  (ct_sizes){job->value_width, b.pitch, count}, first > 0);
    }
    k->scale_lanes(sums, job->value_width, totals);
    lanes_to_rows(&b, job->x[0], sums, job->value_width);
    lanes_to_rows(&b, job->x[1], figures, 2);
  }
}

static void differentiate_block(const block *b) {
  const attention *job = b->job;
  const ct_panel_kernels *k = job->kernels;
  const ct_tensor *grad = job->inputs[5];
  const ct_matrix grads = rows_to_lanes(b, GRADS, grad, 0, job->value_width),
                  slopes = scratch_at(b, SLOPES);
  const ct_matrix figures = rows_to_lanes(b, FIGURES, job->inputs[4], 0, 2),
                  sums = scratch_at(b, RESULTS);
  const ct_matrix means = rows_to_lanes(b, MEANS, job->inputs[6], 0, 1);
  const ct_panels query_rows =
      ct_pack(k, scratch_at(b, QUERY_ROWS).data, b->query, b->count, job->width);
  const ct_panels grad_rows = ct_pack(k, scratch_at(b, GRAD_ROWS).data,
                                      ct_matrix_from(ct_matrix_of(grad, b->batch), b->first, 0),
                                      b->count, job->value_width);
  for (int64_t first = 0, count; first < keys_seen(b); first += count) {
    count = ct_min(KEYS, keys_seen(b) - first);
    ct_matrix weights = weights_of(b, first, count, figures.data, NULL);
    k->scale_lanes(weights, count, ct_matrix_from(figures, 1, 0).data);
    const void *factors = dropout_factors(b, first, count);
    k->multiply(ct_matrix_from(b->value, first, 0), panel(grads), slopes,
                (ct_sizes){count, b->pitch, job->value_width}, false);
    apply_dropout(slopes, count, factors);
    k->score_slopes(slopes, count, weights.data, means.data, job->layer->number);
    apply_dropout(weights, count, factors);
    k->multiply(weights, grad_rows, ct_matrix_from(ct_matrix_of(job->x[2], b->batch), first, 0),
                (ct_sizes){count, job->value_width, b->count}, true);
    k->multiply(slopes, query_rows, ct_matrix_from(ct_matrix_of(job->x[1], b->batch), first, 0),
                (ct_sizes){count, job->width, b->count}, true);
    k->multiply(ct_transposed(ct_matrix_from(b->key, first, 0)), panel(slopes), sums,
                (ct_sizes){job->width, b->pitch, count}, first > 0);
  }
  lanes_to_rows(b, job->x[0], sums, job->width);
}

// All queries add to the gradients of the keys and values, so a unit is a whole matrix.
static void differentiate_batches(const void *data, int64_t begin, int64_t end, int thread) {
  const attention *job = data;
  for (int64_t batch = begin; batch < end; batch++) {
    ct_clear_rows(ct_matrix_of(job->x[1], batch), job->keys, job->width);
    ct_clear_rows(ct_matrix_of(job->x[2], batch), job->keys, job->value_width);
    for (int64_t number = 0; number < job->blocks; number++) {
      block b = block_at(job, batch, number, thread);
      differentiate_block(&b);
    }
  }
}

static bool attend(const ct_layer *layer, ct_tensor *const *x, const ct_tensor *seed,
                   double dropout_p) {
  ct_tensor *const *inputs = x + ct_layer_results(layer);
  const int last = x[0]->shape.ndim - 1;
  attention job = {layer,
                   ct_panels_for(x[0]->dtype),
                   x,
                   inputs,
                   inputs[0]->shape.size[last - 1],
                   inputs[1]->shape.size[last - 1],
                   inputs[0]->shape.size[last],
                   .value_width = inputs[2]->shape.size[last],
                   .seed = seed,
                   .dropout_p = dropout_p};
  job.blocks = ct_ceil_div(job.queries, job.kernels->width);
  const int64_t batches = ct_numel(inputs[0]) / job.queries / job.width;
  const int64_t cost = job.keys * (job.width + job.value_width + 32) *
                       (ct_min(job.queries, job.kernels->width) / 8 + 4);
  ct_work work = layer->kind == CT_ATTEND ? ct_work_of(batches * job.blocks, cost)
                                          : ct_work_of(batches, 3 * cost * job.blocks);
  job.scratch = ct_thread_scratch(work.threads);
  return job.scratch &&
         ct_parallel(work, layer->kind == CT_ATTEND ? attend_blocks : differentiate_batches, &job);
}

bool ct_cpu_attend_in_tiles(const ct_layer *layer, ct_tensor *const *x) {
  return attend(layer, x, NULL, 0);
}

static bool attend_with_dropout(ct_tensor *const *x, const ct_value *options) {
  return attend(&(ct_layer){CT_ATTEND, (int32_t)options[1].i64, .number = options[0].f64}, x, x[6],
                options[2].f64);
}

static bool differentiate_with_dropout(ct_tensor *const *x, const ct_value *options) {
  return attend(&(ct_layer){CT_ATTEND_BACK, (int32_t)options[1].i64, .number = options[0].f64}, x,
                x[10], options[2].f64);
}

CT_IMPLEMENT(attention_dropout, CPU, attend_with_dropout);
CT_IMPLEMENT(attention_dropout_back, CPU, differentiate_with_dropout);
