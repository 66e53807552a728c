// Attention by cuBLAS, for a tile of batches and queries at a time, so that the scores take bounded
// memory. The gradient computes a tile's weights again, and so needs no totals.
#include "cuda/gpu.h"

enum { QUERY, KEY, VALUE, MASK, GRAD = 5 };

// Its tensors are row-major.
typedef struct {
  ct_gpu *gpu;
  ct_dtype dtype;
  const ct_tensor *inputs[GRAD + 1];
  ct_tensor *results[3];
  ct_cuda_scores s;
} attention;

static int64_t size_from_end(const ct_tensor *x, int place) {
  return x->shape.size[x->shape.ndim - place];
}

// The tile's batches of `x`, from row `top` on.
static ct_gpu_stack part_of(const attention *a, const ct_tensor *x, int64_t top) {
  const int64_t rows = size_from_end(x, 2), columns = size_from_end(x, 1);
  return (ct_gpu_stack){(char *)ct_data(x) +
                            (a->s.first * rows + top) * columns * ct_dtype_size(a->dtype),
                        {rows * columns, columns, 1}};
}

static ct_gpu_stack tile_at(const attention *a, void *data) {
  return (ct_gpu_stack){data, {a->s.rows * a->s.keys, a->s.keys, 1}};
}

// The three products with a tile. `queried` has a row for each query, and `keyed` one for each key.

static bool to_tile(const attention *a, const ct_tensor *queried, const ct_tensor *keyed,
                    void *tile) {
  const ct_gpu_product p = {a->dtype, a->s.batches, a->s.rows, a->s.keys, size_from_end(keyed, 1),
                            false};
  return ct_gpu_multiply(a->gpu, p, part_of(a, queried, a->s.top),
                         ct_gpu_turned(part_of(a, keyed, 0)), tile_at(a, tile));
}

static bool to_queries(const attention *a, void *tile, const ct_tensor *keyed,
                       const ct_tensor *queried) {
  const ct_gpu_product p = {a->dtype,  a->s.batches, a->s.rows, size_from_end(keyed, 1),
                            a->s.keys, false};
  return ct_gpu_multiply(a->gpu, p, tile_at(a, tile), part_of(a, keyed, 0),
                         part_of(a, queried, a->s.top));
}

static bool to_keys(const attention *a, void *tile, const ct_tensor *queried,
                    const ct_tensor *keyed) {
  const ct_gpu_product p = {a->dtype,  a->s.batches, a->s.keys, size_from_end(keyed, 1),
                            a->s.rows, a->s.top > 0};
  return ct_gpu_multiply(a->gpu, p, ct_gpu_turned(tile_at(a, tile)), part_of(a, queried, a->s.top),
                         part_of(a, keyed, 0));
}

static bool run_tile(const attention *a) {
  const ct_tensor *const *x = a->inputs;
  const ct_cuda_scores *s = &a->s;
  if (!to_tile(a, x[QUERY], x[KEY], s->scores) ||
      (s->slopes && !to_tile(a, x[GRAD], x[VALUE], s->slopes)) ||
      !ct_gpu_run(a->gpu, "attention", a->dtype, "weigh", s->batches * s->rows * CT_CUDA_WARP, s))
    return false;
  if (!s->slopes)
    return to_queries(a, s->scores, x[VALUE], a->results[0]);
  return to_queries(a, s->slopes, x[KEY], a->results[QUERY]) &&
         to_keys(a, s->slopes, x[QUERY], a->results[KEY]) &&
         to_keys(a, s->scores, x[GRAD], a->results[VALUE]);
}

static void describe_mask(const ct_tensor *mask, ct_cuda_scores *s) {
  ct_shape batch = mask->shape;
  ct_walk walk;
  batch.ndim -= 2;
  ct_walk_init(&walk, &batch, ct_row_major(), 1, (const int64_t *[]){mask->strides});
  ct_gpu_copy_walk(&walk, 1, &s->walk);
  s->mask = ct_data(mask);
  for (int d = 0; d < 2; d++)
    s->mask_strides[d] = mask->strides[batch.ndim + d];
}

static bool run_tiles(attention *a, const ct_tensor *mask) {
  const ct_tensor *query = a->inputs[QUERY];
  ct_cuda_scores *s = &a->s;
  s->keys = size_from_end(a->inputs[KEY], 2);
  const int64_t queries = size_from_end(query, 2),
                batches = ct_numel(query) / queries / size_from_end(query, 1);
  const int64_t most = ct_max(ct_gpu_budget(a->gpu, a->dtype) / s->keys, 1);
  const int64_t rows = ct_min(most, queries), together = ct_min(most / rows, batches);
  bool going = (s->scores = ct_gpu_scratch(a->gpu, together * rows * s->keys, a->dtype)) &&
               (!a->inputs[GRAD] ||
                (s->slopes = ct_gpu_scratch(a->gpu, together * rows * s->keys, a->dtype)));
  if (mask)
    describe_mask(mask, s);
  for (s->first = 0; s->first < batches; s->first += together) {
    s->batches = ct_min(together, batches - s->first);
    for (s->top = 0; going && s->top < queries; s->top += rows) {
      s->rows = ct_min(rows, queries - s->top);
      going = run_tile(a);
    }
  }
  return going;
}

bool ct_gpu_attend(const ct_layer *layer, ct_tensor *const *x) {
  ct_tensor *const *inputs = x + ct_layer_results(layer);
  const int count = layer->kind == CT_ATTEND ? 1 : 3;
  attention a = {ct_gpu_of(x[0]), x[0]->dtype,
                 .s = {.is_causal = layer->flag, .scale = layer->number}};
  bool going = count > 1 ? (a.inputs[GRAD] = ct_gpu_dense(inputs[GRAD], ct_row_major())) != NULL
                         : ct_gpu_copy(x[1], NULL, NULL);
  for (int i = QUERY; going && i <= VALUE; i++)
    going = (a.inputs[i] = ct_gpu_dense(inputs[i], ct_row_major())) != NULL;
  for (int i = 0; going && i < count; i++)
    going = (a.results[i] =
                 ct_is_dense_in(x[i], ct_row_major())
                     ? x[i]
                     : ct_empty(&a.gpu->device, a.dtype, &x[i]->shape, ct_row_major())) != NULL;
  going = going && run_tiles(&a, inputs[MASK]);
  for (int i = 0; going && i < count; i++)
    going = a.results[i] == x[i] || ct_gpu_copy(x[i], ct_data(a.results[i]), a.results[i]->strides);
  return going;
}
