// Reductions. The input is walked as [outer][length][inner] (core/walk.h). With no inner
// dimension each output folds a run of consecutive values; otherwise rows are swept into a strip of
// accumulators. Where outputs are too few to share among threads, `length` is cut into parts whose
// results are combined in order.
#include <math.h>
#include <string.h>

#include "core/bits.h"
#include "core/parallel.h"
#include "core/scope.h"
#include "cpu/cpu.h"
#include "cpu/runner.h"

enum { STRIP = 4 * CT_BLOCK, PART_ELEMENTS = 32 * CT_BLOCK, MAX_PARTIALS = 32 * CT_BLOCK };

typedef struct {
  _Alignas(64) ct_accumulator acc[STRIP];
  int64_t where[STRIP];
} accumulators;

typedef struct reduce_job {
  ct_plan plan;
  void (*run_unit)(const struct reduce_job *job, ct_runner *runner, accumulators *state,
                   int64_t group, int64_t part);
  const ct_reduction *reduction;
  ct_dtype dtype;
  int64_t outer, length, inner;
  int64_t parts, part_length, side_by_side;
  int64_t group, groups;    // outputs per unit of work, and units per part
  ct_accumulator *partials; // [parts][outputs], if there are several parts
  int64_t *partial_positions;
  const char *stored; // the values, if they need no runner
  ct_tensor *values, *positions;
  ct_pair_sum pair_sum; // if not NULL, it takes the values of both steps in `pair`
  int pair[2];
} reduce_job;

ct_accumulator ct_empty_accumulator(ct_reduce_kind kind, ct_dtype dtype) {
  static const double reals[] = {0, 1, -INFINITY, INFINITY, 0, 0};
  static const int64_t wholes[] = {0, 1, INT64_MIN, INT64_MAX, 0, 0};
  return ct_is_float(dtype) ? (ct_accumulator){.real = reals[kind]}
                            : (ct_accumulator){.whole = wholes[kind]};
}

static void reset(const reduce_job *job, accumulators *state, int64_t n) {
  ct_accumulator start = ct_empty_accumulator(job->reduction->kind, job->dtype);
  ct_repeat(state->acc, &start, (int)n, sizeof start);
  if (job->positions)
    memset(state->where, 0xFF, (size_t)n * sizeof *state->where);
}

static ct_dtype accumulator_dtype(const reduce_job *job) {
  return ct_is_float(job->dtype) ? CT_FLOAT64 : CT_INT64;
}

static void finish(const reduce_job *job, accumulators *state, int64_t first, int64_t n) {
  ct_dtype dtype = job->values->dtype;
  if (job->reduction->divisor != 1) {
    for (int64_t i = 0; i < n; i++)
      state->acc[i].real /= job->reduction->divisor;
  }
  // The loops widen as the hardware does, which moves the payload of NA.
  for (int64_t i = 0; job->dtype == CT_FLOAT32 && dtype == CT_FLOAT64 && i < n; i++) {
    if (isnan(state->acc[i].real))
      state->acc[i].real = ct_widen((float)state->acc[i].real);
  }
  ct_loop cast = ct_active_kernels->casts[accumulator_dtype(job)][dtype];
  cast((char *)ct_data(job->values) + first * ct_dtype_size(dtype), (const void *[]){state->acc},
       (int)n);
  if (job->positions)
    memcpy((int64_t *)ct_data(job->positions) + first, state->where, (size_t)n * sizeof(int64_t));
}

static void store(const reduce_job *job, accumulators *state, int64_t part, int64_t first,
                  int64_t n) {
  if (job->parts == 1) {
    finish(job, state, first, n);
    return;
  }
  first += part * job->outer * job->inner;
  memcpy(job->partials + first, state->acc, (size_t)n * sizeof *state->acc);
  if (job->positions)
    memcpy(job->partial_positions + first, state->where, (size_t)n * sizeof *state->where);
}

static const char *read_block(const reduce_job *job, ct_runner *runner, int64_t start, int64_t n) {
  return job->stored ? job->stored + start * ct_dtype_size(job->dtype)
                     : ct_run_block(runner, start, (int)n, NULL);
}

// Adds the terms that the pair of steps makes. Whether a sum is NA or NaN depends on the order of
// operands, so then those last steps are run after all, as they would be without fusion.
static void add_pairs(const reduce_job *job, ct_runner *runner, accumulators *state, int64_t n) {
  const void *in[] = {runner->values[job->pair[0]], runner->values[job->pair[1]]};
  const double sum = job->pair_sum(in[0], in[1], n);
  if (!isnan(sum)) {
    state->acc[0].real += sum;
    return;
  }
  const ct_kernels *kernels = ct_active_kernels;
  void *terms = state->acc + CT_BLOCK;
  if (job->pair_sum == kernels->sum_squared_gaps[job->dtype]) {
    kernels->ops[CT_OP_sub][job->dtype](terms, in, (int)n);
    in[0] = in[1] = terms;
  }
  kernels->ops[CT_OP_mul][job->dtype](terms, in, (int)n);
  kernels->folds[CT_REDUCE_SUM][job->dtype](state->acc, NULL, &(ct_rows){terms, 1, n, .stride = n},
                                            0);
}

// Folds several short rows at once, or one long row block by block.
static void fold_unit(const reduce_job *job, ct_runner *runner, accumulators *state, int64_t group,
                      int64_t part) {
  ct_reducer fold = ct_active_kernels->folds[job->reduction->kind][job->dtype];
  int64_t first = group * job->group, rows = ct_min(job->group, job->outer - first);
  int64_t end = ct_min((part + 1) * job->part_length, job->length);
  reset(job, state, rows);
  for (int64_t at = part * job->part_length; at < end; at += CT_BLOCK) {
    int64_t n = ct_min(CT_BLOCK, end - at);
    const void *x = read_block(job, runner, first * job->length + at, rows * n);
    if (job->pair_sum)
      add_pairs(job, runner, state, n);
    else
      fold(state->acc, state->where, &(ct_rows){x, rows, n, .stride = n}, at);
  }
  store(job, state, part, first, rows);
}

// Sweeps several narrow rows at once, or one strip of a wide row block by block.
static void sweep_unit(const reduce_job *job, ct_runner *runner, accumulators *state, int64_t group,
                       int64_t part) {
  ct_reducer sweep = ct_active_kernels->sweeps[job->reduction->kind][job->dtype];
  int64_t strips = job->groups / job->outer, outer = group / strips;
  int64_t left = group % strips * STRIP, width = ct_min(STRIP, job->inner - left);
  int64_t end = ct_min((part + 1) * job->part_length, job->length);
  int64_t together = ct_max(CT_BLOCK / job->inner, 1);
  reset(job, state, width);
  int64_t at = part * job->part_length;
  const char *stored = job->stored;
  if (stored) {
    stored += ((outer * job->length + at) * job->inner + left) * ct_dtype_size(job->dtype);
    sweep(state->acc, state->where, &(ct_rows){stored, end - at, width, .stride = job->inner}, at);
  }
  for (; !stored && at < end; at += together) {
    int64_t rows = ct_min(together, end - at), row = (outer * job->length + at) * job->inner + left;
    for (int64_t column = 0; column < width; column += CT_BLOCK) {
      int64_t n = ct_min(CT_BLOCK, width - column);
      const void *x = ct_run_block(runner, row + column, (int)(rows * n), NULL);
      sweep(state->acc + column, state->where + column, &(ct_rows){x, rows, n, .stride = n}, at);
    }
  }
  store(job, state, part, outer * job->inner + left, width);
}

// Sweeps each matrix of a stack. Only the loop for sums takes a whole stack in one call.
static void sweep_stack(const reduce_job *job, ct_dtype dtype, ct_accumulator *acc, int64_t *where,
                        ct_rows *x) {
  const ct_reduce_kind kind = job->reduction->kind;
  for (int64_t k = 0; k <= (kind == CT_REDUCE_SUM ? 0 : x->more); k++) {
    ct_active_kernels->sweeps[kind][dtype](acc + k * x->pitch, where + k * x->pitch, x, 0);
    x->data = (const char *)x->data + x->apart * ct_dtype_size(dtype);
  }
}

// Rows that would not fill a vector are laid side by side, and those columns are combined last.
// This sweeps `count` runs of `n` values, each into its own wide row of accumulators.
static void sweep_sides(const reduce_job *job, accumulators *state, int64_t at, const char *x,
                        int64_t n, int64_t count) {
  const int64_t width = job->side_by_side * job->inner, rows = n / width, rest = n % width;
  sweep_stack(job, job->dtype, state->acc + at, state->where,
              &(ct_rows){x, rows, width, width, count - 1, n, width});
  x += rows * width * ct_dtype_size(job->dtype);
  if (rest > 0)
    sweep_stack(job, job->dtype, state->acc + at, state->where,
                &(ct_rows){x, 1, rest, width, count - 1, n, width});
}

// Where the accumulators of wide rows start, after those of `outputs`. They fill cache lines.
static int64_t sides_after(int64_t outputs) {
  return (outputs + 7) / 8 * 8;
}

static void combine_sides(const reduce_job *job, accumulators *state, int64_t count) {
  const int64_t inner = job->inner, sides = job->side_by_side;
  const ct_accumulator *wide = state->acc + sides_after(count * inner);
  sweep_stack(job, accumulator_dtype(job), state->acc, state->where,
              &(ct_rows){wide, sides, inner, inner, count - 1, sides * inner, inner});
}

static void narrow_unit(const reduce_job *job, ct_runner *runner, accumulators *state,
                        int64_t outer, int64_t part) {
  int64_t width = job->side_by_side * job->inner, most = CT_BLOCK / width * width;
  int64_t at = (outer * job->length + part * job->part_length) * job->inner;
  int64_t end =
      (outer * job->length + ct_min((part + 1) * job->part_length, job->length)) * job->inner;
  reset(job, state, sides_after(job->inner) + width);
  for (; at < end; at += most) {
    int64_t n = ct_min(most, end - at);
    sweep_sides(job, state, sides_after(job->inner), read_block(job, runner, at, n), n, 1);
  }
  combine_sides(job, state, 1);
  store(job, state, part, outer * job->inner, job->inner);
}

// A slab is all the values of one outer index. Several small slabs make one unit of work, so that
// they share the cost of setting it up.
static void slabs_unit(const reduce_job *job, ct_runner *runner, accumulators *state, int64_t group,
                       int64_t part) {
  const int64_t inner = job->inner, slab = job->length * inner, first = group * job->group / inner;
  const int64_t count = ct_min(job->group / inner, job->outer - first);
  const int64_t together = job->stored ? count : CT_BLOCK / slab, wide = sides_after(count * inner);
  const int64_t width = job->side_by_side > 1 ? job->side_by_side * inner : 0;
  reset(job, state, wide + count * width);
  for (int64_t k = 0; k < count; k += together) {
    const int64_t n = ct_min(together, count - k);
    const char *x = read_block(job, runner, (first + k) * slab, n * slab);
    if (width > 0)
      sweep_sides(job, state, wide + k * width, x, slab, n);
    else
      sweep_stack(job, job->dtype, state->acc + k * inner, state->where + k * inner,
                  &(ct_rows){x, job->length, inner, inner, n - 1, slab, inner});
  }
  if (width > 0)
    combine_sides(job, state, count);
  store(job, state, part, first * inner, count * inner);
}

static void reduce_units(const void *data, int64_t begin, int64_t end, int thread) {
  const reduce_job *job = data;
  ct_runner runner;
  accumulators state;
  int64_t per_unit = ct_ceil_div(job->outer * job->length * job->inner, job->groups * job->parts);
  ct_runner_init(&runner, &job->plan, thread, (end + 1) * per_unit);
  for (int64_t unit = begin; unit < end; unit++)
    job->run_unit(job, &runner, &state, unit / job->parts, unit % job->parts);
}

static void combine_parts(const reduce_job *job) {
  ct_reducer sweep = ct_active_kernels->sweeps[job->reduction->kind][accumulator_dtype(job)];
  int64_t outputs = job->outer * job->inner;
  accumulators state;
  for (int64_t first = 0; first < outputs; first += STRIP) {
    int64_t n = ct_min(STRIP, outputs - first);
    reset(job, &state, n);
    sweep(state.acc, state.where,
          &(ct_rows){job->partials + first, job->parts, n, .stride = outputs}, 0);
    for (int64_t i = 0; job->positions && i < n; i++)
      state.where[i] = job->partial_positions[state.where[i] * outputs + first + i];
    finish(job, &state, first, n);
  }
}

static void split_work(reduce_job *job) {
  bool folds = job->inner == 1;
  job->group = folds ? ct_max(CT_BLOCK / job->length, 1) : ct_min(job->inner, STRIP);
  job->groups =
      folds ? ct_ceil_div(job->outer, job->group) : job->outer * ct_ceil_div(job->inner, STRIP);
  int64_t parts = ct_min(job->length * ct_min(job->inner, STRIP) / PART_ELEMENTS,
                         MAX_PARTIALS / (job->outer * job->inner));
  parts = ct_max(parts - parts % 2, 1);
  job->part_length = ct_ceil_div(job->length, parts);
  if (folds)
    job->part_length = ct_ceil_div(job->part_length, CT_BLOCK) * CT_BLOCK;
  job->parts = ct_ceil_div(job->length, job->part_length);
  job->side_by_side = 1;
  if (job->inner < 16 && job->length >= 64 && !job->positions)
    job->side_by_side = job->length >= 1024 && job->inner < 8 ? 16 : 8;
  job->run_unit = folds ? fold_unit : job->side_by_side > 1 ? narrow_unit : sweep_unit;
  if (!folds && job->outer > 1 && job->length * job->inner <= CT_BLOCK) {
    // The accumulators of a unit, with those that lie side by side, must fit in a strip.
    int64_t slabs =
        ct_min(8 * CT_BLOCK / job->length, STRIP / 2 / (1 + job->side_by_side)) / job->inner;
    job->run_unit = slabs_unit;
    job->group = slabs * job->inner;
    job->groups = ct_ceil_div(job->outer, slabs);
  }
}

static bool applies(const ct_step *step, ct_op op) {
  return step->kind == CT_STEP_APPLY && step->op == op;
}

// Dot products, norms, variances and squared errors do their last steps inside the fold.
static void plan_pair_sum(reduce_job *job, const ct_program *program) {
  const ct_step *step = &program->steps[program->length - 1];
  bool squares = applies(step, CT_OP_square);
  job->pair_sum = NULL;
  job->pair[0] = job->pair[1] = program->length - 1;
  if (job->reduction->kind != CT_REDUCE_SUM || !ct_is_float(job->dtype) || job->inner > 1 ||
      job->group > 1 || !(squares || applies(step, CT_OP_mul)))
    return;
  job->pair_sum = ct_active_kernels->sum_products[job->dtype];
  if (squares && applies(&program->steps[step->args[0]], CT_OP_sub)) {
    job->pair_sum = ct_active_kernels->sum_squared_gaps[job->dtype];
    step = &program->steps[step->args[0]];
  }
  job->pair[0] = step->args[0];
  job->pair[1] = step->args[step->arity - 1];
}

bool ct_cpu_reduce(const ct_program *program, const ct_reduction *reduction, ct_tensor *values,
                   ct_tensor *positions) {
  reduce_job job;
  job.reduction = reduction;
  job.dtype = ct_program_dtype(program);
  job.values = values;
  job.positions = positions;
  ct_split split = ct_split_dims(program->shape, reduction->order, reduction->dims);
  job.outer = split.outer;
  job.length = split.length;
  job.inner = split.inner;
  split_work(&job);
  int64_t units = job.groups * job.parts, partials = job.parts * job.outer * job.inner;
  if (job.parts > 1) {
    job.partials = ct_workspace(2 * partials, sizeof *job.partials);
    if (!job.partials)
      return false;
    job.partial_positions = &job.partials[partials].whole;
  }
  ct_work work =
      ct_work_of(units, ct_shape_numel(program->shape) / units * ct_program_cost(program));
  plan_pair_sum(&job, program);
  if (!ct_plan_init(&job.plan, program, job.pair, split.order, NULL, work.threads))
    return false;
  job.stored = ct_stored_values(&job.plan);
  if (!ct_parallel(work, reduce_units, &job))
    return false;
  if (job.parts > 1)
    combine_parts(&job);
  return true;
}
