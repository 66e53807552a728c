// Attention for a few queries, as when text is generated. They would leave most lanes of a tile
// empty, so here the lanes hold keys. Heads that share their keys read them together, and the keys
// are cut into parts for the threads, whose sums are joined in order. ops/attention.c describes the
// kernel.
#include <math.h>
#include <string.h>

#include "core/parallel.h"
#include "core/scope.h"
#include "core/walk.h"
#include "cpu/product.h"

enum { OUT, TOTALS, QUERY, KEY, VALUE, MASK };
enum { PART = 256, PIECE = 32, LANES = 16, MOST_ROWS = 64 };
// For each query and part: the largest score, the total of the weights, and the weighted values.
enum { TOP, TOTAL, SUMS };

typedef struct {
  ct_tensor *const *x;
  float scale;
  int64_t queries, keys, width, value_width;
  int64_t sharing, parts; // how many adjacent heads have the same keys and values
  float *partials;
  char *scratch;
} step;

static float *partial_of(const step *s, int64_t row, int64_t part) {
  return s->partials + (row * s->parts + part) * (SUMS + s->value_width);
}

static float *row_of(const step *s, int which, int64_t row) {
  return ct_matrix_from(ct_matrix_of(s->x[which], row / s->queries), row % s->queries, 0).data;
}

static void exponentiate(float *x, int64_t count) {
  ct_active_kernels->ops[CT_OP_exp][CT_FLOAT32](x, (const void *[]){x}, (int)count);
}

// Turns the products of one query with `count` keys into weights.
static void scores_to_weights(const step *s, int64_t row, int64_t part, int64_t count,
                              float *restrict scores) {
  const int64_t padded = ct_ceil_div(count, LANES) * LANES;
  for (int64_t j = 0; j < count; j++)
    scores[j] *= s->scale;
  if (s->x[MASK]) {
    const int64_t stride = s->x[MASK]->strides[s->x[MASK]->shape.ndim - 1];
    const float *mask = row_of(s, MASK, row) + part * PART * stride;
    for (int64_t j = 0; j < count; j++)
      scores[j] += mask[j * stride];
  }
  for (int64_t j = count; j < padded; j++)
    scores[j] = -INFINITY;
  float tops[LANES], totals[LANES] = {0}, top = -INFINITY, total = 0;
  for (int lane = 0; lane < LANES; lane++)
    tops[lane] = -INFINITY;
  for (int64_t j = 0; j < padded; j += LANES) {
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++)
      tops[lane] = scores[j + lane] > tops[lane] ? scores[j + lane] : tops[lane];
  }
  for (int lane = 0; lane < LANES; lane++)
    top = tops[lane] > top ? tops[lane] : top;
  for (int64_t j = 0; top > -INFINITY && j < padded; j++)
    scores[j] -= top;
  exponentiate(scores, padded);
  for (int64_t j = 0; j < padded; j += LANES) {
    for (int lane = 0; lane < LANES; lane++)
      totals[lane] += scores[j + lane];
  }
  for (int lane = 0; lane < LANES; lane++)
    total += totals[lane];
  partial_of(s, row, part)[TOP] = top;
  partial_of(s, row, part)[TOTAL] = total;
}

static void fetch_rows(ct_matrix x, int64_t first, int64_t count, int64_t width) {
  for (int64_t j = first; j < first + count; j++) {
    for (int64_t at = 0; at < width; at += LANES)
      __builtin_prefetch((const float *)x.data + j * x.row_stride + at, 0, 2);
  }
}

static void attend_parts(const void *data, int64_t begin, int64_t end, int thread) {
  const step *s = data;
  const ct_panel_kernels *k = ct_panels_for(CT_FLOAT32);
  const int64_t rows = s->sharing * s->queries;
  float *room = (float *)ct_share_of(s->scratch, thread);
  const ct_matrix scores = {room, PART, 1, CT_FLOAT32};
  const ct_matrix queries = {room + rows * PART, s->width, 1, CT_FLOAT32};
  for (int64_t unit = begin; unit < end; unit++) {
    const int64_t group = unit / s->parts, part = unit % s->parts, first = part * PART;
    const int64_t count = ct_min(PART, s->keys - first), top = group * rows;
    const ct_matrix keys = ct_matrix_from(ct_matrix_of(s->x[KEY], group * s->sharing), first, 0);
    const ct_matrix values =
        ct_matrix_from(ct_matrix_of(s->x[VALUE], group * s->sharing), first, 0);
    for (int64_t i = 0; i < rows; i++)
      memcpy(ct_matrix_from(queries, i, 0).data, row_of(s, QUERY, top + i),
             (size_t)s->width * sizeof(float));
    for (int64_t j = 0; j < count; j += PIECE) {
      fetch_rows(values, j, ct_min(PIECE, count - j), s->value_width);
      k->dots(queries, ct_transposed(ct_matrix_from(keys, j, 0)), ct_matrix_from(scores, 0, j),
              (ct_sizes){rows, ct_min(PIECE, count - j), s->width}, false);
    }
    for (int64_t i = 0; i < rows; i++)
      scores_to_weights(s, top + i, part, count, room + i * PART);
    const ct_matrix sums = {partial_of(s, top, part) + SUMS, s->parts * (SUMS + s->value_width), 1,
                            CT_FLOAT32};
    k->multiply(scores, (ct_panels){values.data, values.row_stride, k->width}, sums,
                (ct_sizes){rows, s->value_width, count}, false);
  }
}

// A query that may see no key gets zeros.
static void join_parts(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const step *s = data;
  for (int64_t row = begin; row < end; row++) {
    float *restrict out = row_of(s, OUT, row), top = -INFINITY, total = 0;
    for (int64_t part = 0; part < s->parts; part++)
      top = partial_of(s, row, part)[TOP] > top ? partial_of(s, row, part)[TOP] : top;
    memset(out, 0, (size_t)s->value_width * sizeof(float));
    for (int64_t part = 0; part < s->parts; part++) {
      const float *partial = partial_of(s, row, part);
      const float factor = partial[TOP] == top ? 1 : expf(partial[TOP] - top);
      total += factor * partial[TOTAL];
      for (int64_t j = 0; j < s->value_width; j++)
        out[j] += factor * partial[SUMS + j];
    }
    const float inverse = total == 0 ? 0 : 1 / total;
    for (int64_t j = 0; j < s->value_width; j++)
      out[j] *= inverse;
    memcpy(row_of(s, TOTALS, row), (float[]){top, inverse}, 2 * sizeof(float));
  }
}

static bool attention_step(ct_tensor *const *x, const ct_value *options) {
  const int last = x[OUT]->shape.ndim - 1;
  step s = {x,
            (float)options[0].f64,
            x[QUERY]->shape.size[last - 1],
            x[KEY]->shape.size[last - 1],
            x[KEY]->shape.size[last],
            x[VALUE]->shape.size[last],
            .sharing = 1};
  if (last > 1 && x[KEY]->strides[last - 2] == 0 && x[VALUE]->strides[last - 2] == 0 &&
      x[OUT]->shape.size[last - 2] * s.queries <= MOST_ROWS)
    s.sharing = x[OUT]->shape.size[last - 2];
  s.parts = ct_ceil_div(s.keys, PART);
  const int64_t rows = ct_numel(x[OUT]) / s.value_width, together = s.sharing * s.queries;
  const ct_work work =
      ct_work_of(rows / together * s.parts,
                 ct_min(s.keys, PART) * (s.width + s.value_width) * (1 + together / 2));
  const ct_scope scope = ct_scope_open();
  s.partials = ct_workspace(rows * s.parts * (SUMS + s.value_width), sizeof(float));
  s.scratch = ct_thread_scratch(work.threads);
  const bool is_done = s.partials && s.scratch && ct_parallel(work, attend_parts, &s) &&
                       ct_parallel(ct_work_of(rows, s.parts * s.value_width), join_parts, &s);
  ct_scope_close(scope);
  return is_done;
}

CT_IMPLEMENT(attention_step, CPU, attention_step);
