#include "cpu/runner.h"

#include "core/parallel.h"
#include "cpu/cache.h"

// In bytes of the widest dtype: a piece, and how far ahead of it memory is asked for.
enum { PIECE_BYTES = 1024, AHEAD = 1024 };
// Up to so many elements, bands are not worth their cost, and inputs are likely to be in cache.
enum { SMALL = 4 * CT_BLOCK, CACHED = 32 * CT_BLOCK };

static void plan_walk(ct_plan *plan, ct_order order, const int64_t *out_strides) {
  const ct_program *program = plan->program;
  const int64_t *strides[CT_MAX_ARRAYS];
  int arrays = 0;
  if (out_strides)
    strides[arrays++] = out_strides;
  for (int i = 0; i < program->length; i++) {
    if (ct_has_strides(program->steps[i].kind)) {
      plan->steps[i].array = arrays;
      strides[arrays++] = program->steps[i].strides;
    }
  }
  ct_walk_init(&plan->walk, program->shape, order, arrays, strides);
}

static ct_loop loop_of(const ct_program *program, const ct_step *step) {
  if (step->arity == 0)
    return NULL;
  ct_dtype from = program->steps[step->args[step->arity - 1]].dtype;
  return step->kind == CT_STEP_CAST ? ct_active_kernels->casts[from][step->dtype]
                                    : ct_active_kernels->ops[step->op][from];
}

// The slot of an operation holds one piece, and is reused once that has had its last reader. Loads
// and results have whole blocks.
static void plan_slots(ct_plan *plan, const int results[2]) {
  const ct_program *program = plan->program;
  int last_reader[CT_MAX_STEPS], spare[CT_MAX_STEPS], spares = 0, slots = 0;
  for (int i = 0; i <= plan->last; i++) {
    for (int a = 0; a < program->steps[i].arity; a++)
      last_reader[program->steps[i].args[a]] = i;
  }
  plan->loop_count = plan->load_count = 0;
  for (int i = 0; i <= plan->last; i++) {
    const ct_step *step = &program->steps[i];
    ct_planned_step *planned = &plan->steps[i];
    planned->loop = loop_of(program, step);
    planned->band = -1;
    planned->is_result = i == results[0] || i == results[1];
    planned->is_fixed =
        step->kind == CT_STEP_CONSTANT ||
        (step->kind == CT_STEP_LOAD && ct_walk_is_constant(&plan->walk, planned->array));
    planned->slot = spares > 0 && planned->loop && !planned->is_result ? spare[--spares] : slots++;
    if (planned->loop)
      plan->loops[plan->loop_count++] = (uint8_t)i;
    else if (!planned->is_fixed)
      plan->loads[plan->load_count++] = (uint8_t)i;
    for (int a = 0; a < step->arity; a++) {
      const ct_planned_step *read = &plan->steps[step->args[a]];
      if (last_reader[step->args[a]] == i && read->loop && !read->is_result) {
        spare[spares++] = read->slot;
        last_reader[step->args[a]] = -1;
      }
    }
  }
}

static void plan_bands(ct_plan *plan, bool has_tiles) {
  for (int i = 0, bands = 0; i <= plan->last && bands < CT_MOST_BANDS; i++) {
    const ct_step *step = &plan->program->steps[i];
    if (step->kind == CT_STEP_LOAD && ct_crosses(&plan->crossing, &plan->walk, plan->steps[i].array,
                                                 ct_dtype_size(step->dtype), has_tiles))
      plan->steps[i].band = bands++;
  }
}

bool ct_plan_init(ct_plan *plan, const ct_program *program, const int results[2], ct_order order,
                  const int64_t *out_strides, int threads) {
  plan->program = program;
  plan->last = (int)ct_max(results[0], results[1]);
  plan_walk(plan, order, out_strides);
  plan_slots(plan, results);
  int widest = 4;
  for (int i = 0; i <= plan->last; i++)
    widest = (int)ct_max(widest, ct_dtype_size(program->steps[i].dtype));
  int64_t numel = ct_shape_numel(program->shape);
  plan->block_limit = (int)ct_min(CT_BLOCK, numel);
  bool has_pieces = numel > CACHED && plan->loop_count > 1 && plan->walk.size[0] > PIECE_BYTES / 2;
  plan->piece = has_pieces ? PIECE_BYTES / widest : plan->block_limit;
  // The extra piece keeps the pieces of different slots in different sets of the cache.
  plan->slot_bytes =
      ct_ceil_div((int64_t)plan->block_limit * widest, 64) * 64 + (has_pieces ? PIECE_BYTES : 0);
  plan->crossing = (ct_crossing){0};
  if (numel > SMALL)
    plan_bands(plan, out_strides != NULL);
  plan->scratch = ct_thread_scratch(threads);
  return plan->scratch != NULL;
}

static char *slot_of(const ct_runner *runner, int i) {
  return runner->slots + runner->plan->steps[i].slot * runner->plan->slot_bytes;
}

// One value for all elements needs only a piece of its slot.
static void repeat(ct_runner *runner, int i, const void *element) {
  const ct_plan *plan = runner->plan;
  int size = ct_dtype_size(plan->program->steps[i].dtype);
  if (runner->repeated[i] != element)
    ct_repeat(slot_of(runner, i), element,
              plan->steps[i].is_result ? plan->block_limit : plan->piece, size);
  runner->repeated[i] = element;
  runner->values[i] = slot_of(runner, i);
  runner->advance[i] = 0;
}

void ct_runner_init(ct_runner *runner, const ct_plan *plan, int thread, int64_t stop) {
  runner->plan = plan;
  runner->position = -1;
  runner->slots = ct_share_of(plan->scratch, thread);
  for (int64_t k = 0; k < CT_MOST_BANDS && plan->crossing.dim > 0; k++)
    runner->bands[k] =
        (ct_band){.memory = runner->slots + CT_THREAD_SCRATCH - (k + 1) * CT_BAND_BYTES, stop};
  for (int i = 0; i <= plan->last; i++) {
    const ct_step *step = &plan->program->steps[i];
    runner->repeated[i] = NULL;
    runner->values[i] = slot_of(runner, i);
    runner->advance[i] = plan->steps[i].is_result ? ct_dtype_size(step->dtype) : 0;
    if (plan->steps[i].is_fixed)
      repeat(runner, i, step->kind == CT_STEP_CONSTANT ? &step->constant : step->data);
  }
}

// The next block is usually near, and a division costs as much as a short loop.
void ct_seek_block(ct_runner *runner, int64_t start) {
  const ct_walk *walk = &runner->plan->walk;
  int64_t *index = runner->cursor.index, ahead = start - runner->position;
  bool is_near = runner->position >= 0 && ahead >= 0;
  runner->position = start;
  if (is_near && index[0] + ahead < walk->size[0]) {
    index[0] += ahead;
  } else if (is_near && index[0] + ahead == walk->size[0] && walk->ndim > 1 &&
             index[1] + 1 < walk->size[1]) {
    index[0] = 0;
    index[1]++;
  } else {
    ct_walk_seek(walk, start, &runner->cursor);
  }
}

// For values that are not consecutive in memory.
static void gather_block(ct_runner *runner, int i, int n, void *destination) {
  const ct_plan *plan = runner->plan;
  const ct_step *step = &plan->program->steps[i];
  const ct_walk *walk = &plan->walk;
  const char *data = step->kind == CT_STEP_LOAD ? step->data : NULL;
  int size = ct_dtype_size(step->dtype), array = plan->steps[i].array, band = plan->steps[i].band;
  if (band >= 0 &&
      (runner->values[i] = ct_read_band(&runner->bands[band], &plan->crossing, walk, array, step,
                                        &runner->cursor, runner->position, n)))
    return;
  if (data && walk->strides[array][0] == 0 && runner->cursor.index[0] + n <= walk->size[0] &&
      !plan->steps[i].is_result) {
    repeat(runner, i, data + ct_walk_offset(walk, array, &runner->cursor) * size);
  } else {
    // A row that is broadcast down the walk gives the same whole block from each start in it.
    const void *row =
        data && !destination && n == CT_BLOCK && walk->ndim == 2 && walk->strides[array][1] == 0
            ? data + ct_walk_offset(walk, array, &runner->cursor) * size
            : NULL;
    void *slot = destination ? destination : slot_of(runner, i);
    if (!row || row != runner->repeated[i])
      ct_gather(walk, array, &runner->cursor, n, size, data, slot);
    runner->repeated[i] = row;
    runner->values[i] = slot;
  }
}

// `streams` are the steps whose values lie in memory outside the slots.
static void run_pieces(ct_runner *runner, int n, const int *streams, int stream_count) {
  const ct_plan *plan = runner->plan;
  const int loops = plan->loop_count;
  for (int64_t at = 0; at < n; at += plan->piece) {
    int count = (int)ct_min(plan->piece, n - at);
    for (int k = 0, stream = 0; k < loops; k++) {
      const int i = plan->loops[k];
      const ct_step *step = &plan->program->steps[i];
      for (; stream * loops < stream_count * (k + 1); stream++) {
        int64_t size = runner->advance[streams[stream]];
        ct_prefetch(runner->values[streams[stream]], at * size + AHEAD, count * size);
      }
      const void *in[CT_MAX_ARITY];
      for (int a = 0; a < step->arity; a++)
        in[a] = (const char *)runner->values[step->args[a]] + at * runner->advance[step->args[a]];
      plan->steps[i].loop((char *)runner->values[i] + at * runner->advance[i], in, count);
    }
  }
}

const void *ct_run_block(ct_runner *runner, int64_t start, int n, void *destination) {
  const ct_plan *plan = runner->plan;
  const ct_step *steps = plan->program->steps;
  const int last = plan->last;
  int streams[CT_MAX_ARRAYS], stream_count = 0;
  ct_seek_block(runner, start);
  for (int k = 0; k < plan->load_count; k++) {
    const int i = plan->loads[k], size = runner->advance[i] = ct_dtype_size(steps[i].dtype);
    int64_t offset = steps[i].kind == CT_STEP_LOAD
                         ? ct_walk_span(&plan->walk, plan->steps[i].array, &runner->cursor, n)
                         : -1;
    if (offset >= 0)
      runner->values[streams[stream_count++] = i] = (const char *)steps[i].data + offset * size;
    else
      gather_block(runner, i, n, i == last ? destination : NULL);
  }
  if (plan->steps[last].loop) {
    runner->values[last] = destination ? destination : slot_of(runner, last);
    streams[stream_count] = last;
    stream_count += destination != NULL;
  }
  if (plan->piece < plan->block_limit) {
    run_pieces(runner, n, streams, stream_count);
    return runner->values[last];
  }
  for (int k = 0; k < plan->loop_count; k++) {
    const int i = plan->loops[k];
    const void *in[CT_MAX_ARITY];
    for (int a = 0; a < steps[i].arity; a++)
      in[a] = runner->values[steps[i].args[a]];
    plan->steps[i].loop((void *)runner->values[i], in, n);
  }
  return runner->values[last];
}

const void *ct_stored_values(const ct_plan *plan) {
  const ct_step *step = &plan->program->steps[0];
  bool is_stored = plan->program->length == 1 && step->kind == CT_STEP_LOAD &&
                   plan->walk.ndim == 1 && plan->walk.strides[plan->steps[0].array][0] == 1;
  return is_stored ? step->data : NULL;
}

int64_t ct_program_cost(const ct_program *program) {
  int64_t cost = 1;
  for (int i = 0; i < program->length; i++) {
    const ct_step *step = &program->steps[i];
    if (step->kind == CT_STEP_APPLY)
      cost += ct_ops[step->op].rule == CT_RULE_FLOAT ? 4 : 1;
  }
  return cost;
}
