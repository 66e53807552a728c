#include "cpu/runner.h"

#include "cpu/cache.h"
#include "cpu/parallel.h"

// In bytes of the widest dtype: a piece, and how far ahead of it memory is asked for.
enum { PIECE_BYTES = 1024, AHEAD = 2048 };
// Fewer elements than this are not worth pieces or bands.
enum { SMALL = 4 * CT_BLOCK };

static bool reads_memory(const ct_step *step) {
  return step->kind == CT_STEP_LOAD || step->kind == CT_STEP_INDEX;
}

static void plan_walk(ct_plan *plan, ct_order order, const int64_t *out_strides) {
  const ct_program *program = plan->program;
  const int64_t *strides[CT_MAX_ARRAYS];
  int arrays = 0;
  if (out_strides)
    strides[arrays++] = out_strides;
  for (int i = 0; i < program->length; i++) {
    if (reads_memory(&program->steps[i])) {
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
  plan->loops = 0;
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
    plan->loops += planned->loop != NULL;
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
  plan->piece = numel <= SMALL ? plan->block_limit : PIECE_BYTES / widest;
  // The extra piece keeps the pieces of different slots in different sets of the cache.
  plan->slot_bytes =
      ct_ceil_div((int64_t)plan->block_limit * widest, 64) * 64 + (numel > SMALL ? PIECE_BYTES : 0);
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
  runner->slots = plan->scratch + (int64_t)thread * CT_THREAD_SCRATCH;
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

// Returns whether the values are read where they lie.
static bool read_block(ct_runner *runner, int i, int64_t start, int n, void *destination) {
  const ct_plan *plan = runner->plan;
  const ct_step *step = &plan->program->steps[i];
  const ct_walk *walk = &plan->walk;
  const char *data = step->kind == CT_STEP_LOAD ? step->data : NULL;
  int size = ct_dtype_size(step->dtype), array = plan->steps[i].array, band = plan->steps[i].band;
  int64_t offset = data ? ct_walk_span(walk, array, &runner->cursor, n) : -1;
  runner->advance[i] = size;
  runner->values[i] = offset >= 0 ? data + offset * size
                      : band >= 0 ? ct_read_band(&runner->bands[band], &plan->crossing, walk, array,
                                                 step, &runner->cursor, start, n)
                                  : NULL;
  if (runner->values[i])
    return offset >= 0;
  if (data && walk->strides[array][0] == 0 && runner->cursor.index[0] + n <= walk->size[0] &&
      !plan->steps[i].is_result) {
    repeat(runner, i, data + ct_walk_offset(walk, array, &runner->cursor) * size);
  } else {
    void *slot = destination ? destination : slot_of(runner, i);
    ct_gather(walk, array, &runner->cursor, n, size, data, slot);
    runner->repeated[i] = NULL;
    runner->values[i] = slot;
  }
  return false;
}

const void *ct_run_block(ct_runner *runner, int64_t start, int n, void *destination) {
  const ct_plan *plan = runner->plan;
  const int last = plan->last, loops = plan->loops;
  int streams[CT_MAX_ARRAYS], stream_count = 0, order[CT_MAX_STEPS];
  ct_walk_seek(&plan->walk, start, &runner->cursor);
  for (int i = 0, k = 0; i <= last; i++) {
    if (plan->steps[i].loop)
      order[k++] = i;
    else if (!plan->steps[i].is_fixed &&
             read_block(runner, i, start, n, i == last ? destination : NULL))
      streams[stream_count++] = i;
  }
  if (plan->steps[last].loop) {
    runner->values[last] = destination ? destination : slot_of(runner, last);
    streams[stream_count] = last;
    stream_count += destination != NULL;
  }
  stream_count = plan->piece < plan->block_limit ? stream_count : 0;
  for (int64_t at = 0; at < n && loops > 0; at += plan->piece) {
    int count = (int)ct_min(plan->piece, n - at);
    for (int k = 0, stream = 0; k < loops; k++) {
      const ct_step *step = &plan->program->steps[order[k]];
      for (; stream * loops < stream_count * (k + 1); stream++) {
        int64_t size = runner->advance[streams[stream]];
        ct_prefetch(runner->values[streams[stream]], at * size + AHEAD, count * size);
      }
      const void *in[CT_MAX_ARITY];
      for (int a = 0; a < step->arity; a++)
        in[a] = (const char *)runner->values[step->args[a]] + at * runner->advance[step->args[a]];
      plan->steps[order[k]].loop((char *)runner->values[order[k]] + at * runner->advance[order[k]],
                                 in, count);
    }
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
