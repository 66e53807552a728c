#include "cpu/runner.h"

#include "core/memory.h"

static bool reads_memory(const ct_step *step) {
  return step->kind == CT_STEP_LOAD || step->kind == CT_STEP_INDEX;
}

static void plan_walk(ct_plan *plan, ct_order order, const int64_t *out_strides) {
  const ct_program *program = plan->program;
  const int64_t *strides[CT_MAX_ARRAYS];
  plan->arrays = 0;
  if (out_strides)
    strides[plan->arrays++] = out_strides;
  for (int i = 0; i < program->length; i++) {
    if (reads_memory(&program->steps[i])) {
      plan->steps[i].array = plan->arrays;
      strides[plan->arrays++] = program->steps[i].strides;
    }
  }
  ct_walk_init(&plan->walk, program->shape, order, plan->arrays, strides);
}

static ct_loop loop_of(const ct_program *program, const ct_step *step) {
  if (step->arity == 0)
    return NULL;
  ct_dtype from = program->steps[step->args[step->arity - 1]].dtype;
  return step->kind == CT_STEP_CAST ? ct_active_kernels->casts[from][step->dtype]
                                    : ct_active_kernels->ops[step->op][from];
}

// Gives each step a slot, reusing those whose value has had its last reader. Returns their number.
static int plan_steps(ct_plan *plan) {
  const ct_program *program = plan->program;
  int last_reader[CT_MAX_STEPS], spare[CT_MAX_STEPS], spares = 0, slots = 0;
  for (int i = 0; i < program->length; i++) {
    for (int a = 0; a < program->steps[i].arity; a++)
      last_reader[program->steps[i].args[a]] = i;
  }
  for (int i = 0; i < program->length; i++) {
    const ct_step *step = &program->steps[i];
    ct_planned_step *planned = &plan->steps[i];
    planned->loop = loop_of(program, step);
    planned->is_fixed =
        step->kind == CT_STEP_CONSTANT ||
        (step->kind == CT_STEP_LOAD && ct_walk_is_constant(&plan->walk, planned->array));
    planned->slot = spares > 0 && !planned->is_fixed ? spare[--spares] : slots++;
    for (int a = 0; a < step->arity; a++) {
      int arg = step->args[a];
      if (last_reader[arg] == i && !plan->steps[arg].is_fixed) {
        spare[spares++] = plan->steps[arg].slot;
        last_reader[arg] = -1;
      }
    }
  }
  return slots;
}

// Kept between calls and outside the pool: a plan holds pointers into tensors, so making one must
// not start the host's collector. It never shrinks or moves while a plan may point to it, which
// an interrupt handler that computes something could otherwise cause.
static char *shared_scratch(int threads) {
  enum { PER_THREAD = CT_MAX_STEPS * CT_BLOCK * 8, ALIGNMENT = 64 };
  static char *by_threads[32];
  int log_threads = 0;
  while (1 << log_threads < threads)
    log_threads++;
  char **base = &by_threads[log_threads];
  if (!*base)
    *base = ct_object_alloc(((size_t)PER_THREAD << log_threads) + ALIGNMENT);
  return *base ? *base + ALIGNMENT - (uintptr_t)*base % ALIGNMENT : NULL;
}

bool ct_plan_init(ct_plan *plan, const ct_program *program, ct_order order,
                  const int64_t *out_strides, int threads) {
  plan->program = program;
  plan->last = program->length - 1;
  plan_walk(plan, order, out_strides);
  int widest = 1;
  for (int i = 0; i < program->length; i++)
    widest = (int)ct_max(widest, ct_dtype_size(program->steps[i].dtype));
  plan->block_limit = (int)ct_min(CT_BLOCK, ct_shape_numel(program->shape));
  plan->slot_bytes = ct_ceil_div((int64_t)plan->block_limit * widest, 64) * 64;
  plan->thread_bytes = plan->slot_bytes * plan_steps(plan);
  plan->scratch = shared_scratch(threads);
  return plan->scratch != NULL;
}

void ct_runner_init(ct_runner *runner, const ct_plan *plan, int thread) {
  runner->plan = plan;
  runner->supplied = -1;
  runner->slots = plan->scratch + thread * plan->thread_bytes;
  for (int i = 0; i < plan->program->length; i++) {
    const ct_step *step = &plan->program->steps[i];
    if (!plan->steps[i].is_fixed)
      continue;
    char *slot = runner->slots + plan->steps[i].slot * plan->slot_bytes;
    ct_repeat(slot, step->kind == CT_STEP_CONSTANT ? &step->constant : step->data,
              plan->block_limit, ct_dtype_size(step->dtype));
    runner->values[i] = slot;
  }
}

static const void *read_block(ct_runner *runner, const ct_step *step, int array, int n,
                              void *slot) {
  const ct_walk *walk = &runner->plan->walk;
  const char *data = step->kind == CT_STEP_LOAD ? step->data : NULL;
  int size = ct_dtype_size(step->dtype);
  int64_t offset = data ? ct_walk_span(walk, array, &runner->cursor, n) : -1;
  if (offset >= 0)
    return data + offset * size;
  ct_gather(walk, array, &runner->cursor, n, size, data, slot);
  return slot;
}

const void *ct_run_block(ct_runner *runner, int64_t start, int n, void *destination) {
  const ct_plan *plan = runner->plan;
  int last = plan->last;
  ct_walk_seek(&plan->walk, start, &runner->cursor);
  for (int i = 0; i <= last; i++) {
    const ct_step *step = &plan->program->steps[i];
    const ct_planned_step *planned = &plan->steps[i];
    if (planned->is_fixed || i == runner->supplied)
      continue;
    void *slot = runner->slots + planned->slot * plan->slot_bytes;
    if (i == last && destination)
      slot = destination;
    if (!planned->loop) {
      runner->values[i] = read_block(runner, step, planned->array, n, slot);
      continue;
    }
    const void *in[CT_MAX_ARITY];
    for (int a = 0; a < step->arity; a++)
      in[a] = runner->values[step->args[a]];
    planned->loop(slot, in, n);
    runner->values[i] = slot;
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
