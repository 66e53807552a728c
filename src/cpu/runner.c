#include "cpu/runner.h"

#include "core/parallel.h"
#include "cpu/cache.h"

// In bytes of the widest dtype: a piece, and how far ahead of it memory is asked for.
enum { PIECE_BYTES = 1024, AHEAD = 1024 };
// Up to so many elements, bands are not worth their cost, and inputs are likely to be in cache.
enum { SMALL = 4 * CT_BLOCK, CACHED = 32 * CT_BLOCK };
// Fewer elements than this would not repay the search for machine code.
enum { COMPILED_FROM = 2 * CT_BLOCK };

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

// The size of the vectors that machine code may use, or 0.
static int vector_bytes(void) {
#if CT_RUNS_X86_CODE && defined(CT_HAVE_X86_KERNELS)
  if (ct_active_kernels != &ct_kernels_baseline)
    return ct_active_kernels == &ct_kernels_avx512 ? 64 : 32;
#endif
  return 0;
}

// Returns the number of passes that a block then takes.
static int plan_stretches(ct_plan *plan, int64_t numel) {
  plan->stretches = NULL;
  plan->ends_in_stretch = false;
  if (numel < COMPILED_FROM || plan->loop_count == 0 || vector_bytes() == 0)
    return plan->loop_count;
  ct_outline outline = {.length = (uint8_t)(plan->last + 1),
                        .vector_bytes = (uint8_t)vector_bytes()};
  for (int i = 0; i <= plan->last; i++) {
    const ct_step *step = &plan->program->steps[i];
    outline.steps[i] = (ct_step_outline){(uint8_t)step->kind,
                                         (uint8_t)step->dtype,
                                         step->kind == CT_STEP_APPLY ? (uint8_t)step->op : 0,
                                         (uint8_t)step->arity,
                                         {0},
                                         plan->steps[i].is_fixed,
                                         plan->steps[i].is_result};
    for (int a = 0; a < step->arity; a++)
      outline.steps[i].args[a] = step->args[a];
  }
  plan->stretches = ct_stretches_of(&outline);
  plan->lanes = outline.vector_bytes / (int)sizeof(float);
  int passes = plan->loop_count;
  for (int i = 0; plan->stretches && i <= plan->last; i++) {
    if (plan->stretches[i].run) {
      passes -= plan->stretches[i].operation_count - 1;
      plan->ends_in_stretch = plan->stretches[i].last == plan->last;
    }
  }
  return passes;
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
  int passes = plan_stretches(plan, numel);
  bool has_pieces = numel > CACHED && passes > 1 && plan->walk.size[0] > PIECE_BYTES / 2;
  plan->piece = has_pieces ? PIECE_BYTES / widest : plan->block_limit;
  // Each slot is one piece longer than it need be, which keeps the pieces of different slots in
  // different sets of the cache.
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

// Fills the slot of step `i` with one value. One piece is enough, unless the caller reads the step
// as a result.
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

// The next block is usually near, and then the cursor just moves on. A full seek divides, which
// costs as much as a short loop.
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

// One call of the runner.
typedef struct {
  int n;
  char *past_cache; // where machine code may write the result itself, or NULL
  bool is_in_place; // the result replaces an operand
  int far_count;    // the steps whose values lie outside the slots, and are asked for ahead
  uint8_t far[CT_MAX_ARRAYS];
} block;

static char *address_of(const ct_runner *runner, int i, int64_t at) {
  return (char *)runner->values[i] + at * runner->advance[i];
}

// Returns how many of the `count` elements from `at` on it has done.
static int run_stretch(const ct_runner *runner, const block *b, const ct_stretch *stretch, int at,
                       int count) {
  const ct_plan *plan = runner->plan;
  const int shift = plan->program->steps[stretch->last].dtype == CT_FLOAT64 ? 3 : 2;
  char *values[CT_MAX_STEPS];
  for (uint64_t rest = stretch->in_memory; rest; rest &= rest - 1)
    values[__builtin_ctzll(rest)] = address_of(runner, __builtin_ctzll(rest), at);
  if (b->past_cache)
    values[plan->last] = b->past_cache + (at << shift);
  return (int)(stretch->run(values, count << shift, b->past_cache != NULL) >> shift);
}

// Runs elements [at, end) of a block, with machine code if there are `stretches`. Returns where
// the finished results end, which is earlier if that code has met a NaN.
static int run_pieces(ct_runner *runner, const block *b, const ct_stretch *stretches, int at,
                      int end) {
  const ct_plan *plan = runner->plan;
  const int loops = plan->loop_count;
  for (; at < end; at += plan->piece) {
    const int count = (int)ct_min(plan->piece, end - at);
    for (int k = 0, far = 0; k < loops;) {
      const int i = plan->loops[k];
      const ct_step *step = &plan->program->steps[i];
      const bool is_compiled = stretches && stretches[i].run;
      k += is_compiled ? stretches[i].operation_count : 1;
      for (; far * loops < b->far_count * k; far++) {
        int64_t size = runner->advance[b->far[far]];
        ct_prefetch(runner->values[b->far[far]], at * size + AHEAD, count * size);
      }
      if (is_compiled) {
        const int done = run_stretch(runner, b, &stretches[i], at, count);
        if (done < count)
          return stretches[i].last == plan->last ? at + done : at;
        continue;
      }
      const void *in[CT_MAX_ARITY];
      for (int a = 0; a < step->arity; a++)
        in[a] = address_of(runner, step->args[a], at);
      plan->steps[i].loop(address_of(runner, i, at), in, count);
    }
  }
  return end;
}

// Returns how many of the first elements are done. If the last elements do not fill a vector, they
// are done by a vector that overlaps the one before, where computing elements twice is harmless.
static int run_machine_code(ct_runner *runner, const block *b) {
  const ct_plan *plan = runner->plan;
  const int whole = b->n & -plan->lanes, done = run_pieces(runner, b, plan->stretches, 0, whole);
  if (done < whole || whole == b->n || whole == 0 || b->is_in_place || b->past_cache)
    return done;
  return run_pieces(runner, b, plan->stretches, b->n - plan->lanes, b->n);
}

// Finds the values of the loads, and the place for the result.
CT_INLINE void start_block(ct_runner *runner, block *b, int64_t start, void *destination) {
  const ct_plan *plan = runner->plan;
  const ct_step *steps = plan->program->steps;
  const int last = plan->last;
  ct_seek_block(runner, start);
  for (int k = 0; k < plan->load_count; k++) {
    const int i = plan->loads[k], size = runner->advance[i] = ct_dtype_size(steps[i].dtype);
    int64_t offset = steps[i].kind == CT_STEP_LOAD
                         ? ct_walk_span(&plan->walk, plan->steps[i].array, &runner->cursor, b->n)
                         : -1;
    if (offset >= 0)
      runner->values[b->far[b->far_count++] = (uint8_t)i] =
          (const char *)steps[i].data + offset * size;
    else
      gather_block(runner, i, b->n, i == last ? destination : NULL);
    b->is_in_place |= runner->values[i] == destination;
  }
  if (plan->steps[last].loop) {
    runner->values[last] = destination ? destination : slot_of(runner, last);
    b->far[b->far_count] = (uint8_t)last;
    b->far_count += destination != NULL;
  }
  b->far_count = plan->piece < plan->block_limit ? b->far_count : 0;
}

const void *ct_run_block(ct_runner *runner, int64_t start, int n, void *destination) {
  const ct_plan *plan = runner->plan;
  block b = {.n = n};
  start_block(runner, &b, start, destination);
  if (plan->stretches || plan->piece < plan->block_limit) {
    const int done = plan->stretches ? run_machine_code(runner, &b) : 0;
    if (done < n)
      run_pieces(runner, &b, NULL, done, n);
    return runner->values[plan->last];
  }
  for (int k = 0; k < plan->loop_count; k++) {
    const int i = plan->loops[k];
    const ct_step *step = &plan->program->steps[i];
    const void *in[CT_MAX_ARITY];
    for (int a = 0; a < step->arity; a++)
      in[a] = runner->values[step->args[a]];
    plan->steps[i].loop((void *)runner->values[i], in, n);
  }
  return runner->values[plan->last];
}

void ct_stream_block(ct_runner *runner, int64_t start, int n, void *destination) {
  const ct_plan *plan = runner->plan;
  const int64_t size = ct_dtype_size(plan->program->steps[plan->last].dtype);
  const bool is_direct = plan->ends_in_stretch && (uintptr_t)destination % CT_CACHE_LINE == 0;
  block b = {.n = n, .past_cache = is_direct ? destination : NULL};
  start_block(runner, &b, start, NULL);
  const int done = plan->stretches ? run_machine_code(runner, &b) : 0;
  run_pieces(runner, &b, NULL, done, n);
  const int64_t written = is_direct ? done * size : 0;
  ct_stream((char *)destination + written, (const char *)runner->values[plan->last] + written,
            (size_t)(n * size - written));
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
