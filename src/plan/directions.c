#include "plan/directions.h"

#include <string.h>

#include "plan/record.h"

// The most bytes in one widened slot, and the most passes to find those slots.
enum { LARGEST_SLOT = 1 << 28, MOST_PASSES = 8 };

// The last seed, and how many it stands for.
static struct {
  int64_t first_launch, count;
  int32_t slot;
} seed;

void ct_note_seed(const ct_tensor *x) {
  seed.first_launch = ct_the_recording->tape.launches.count;
  seed.slot = ct_give_slot(x);
  if (seed.slot < 0)
    return;
  ct_slot *slot = &ct_the_recording->tape.slots.at[seed.slot];
  slot->kind = CT_SLOT_CONSTANT;
  slot->buffer = ct_buffer_retain(ct_buffer_of(x));
}

static bool is_wide(const ct_tape *tape, const ct_operand *operand) {
  return operand->slot >= 0 && tape->slots.at[operand->slot].is_wide;
}

static bool touches_wide(const ct_tape *tape, const ct_launch *launch) {
  for (int i = 0; i < launch->count; i++) {
    if (is_wide(tape, ct_operands_of(tape, launch) + i))
      return true;
  }
  return false;
}

// Whatever is written by a launch that uses a wide slot is wide too. All those must be new.
static bool find_wide(ct_tape *tape) {
  for (int64_t i = 0; i < tape->slots.count; i++)
    tape->slots.at[i].is_wide = i == seed.slot;
  bool has_grown = true;
  for (int pass = 0; has_grown && pass < MOST_PASSES; pass++) {
    has_grown = false;
    for (int64_t at = seed.first_launch; at < tape->launches.count; at++) {
      const ct_launch *launch = &tape->launches.at[at];
      for (int i = 0; touches_wide(tape, launch) && i < launch->count; i++) {
        const ct_operand *operand = ct_operands_of(tape, launch) + i;
        ct_slot *slot =
            i < launch->writes && operand->slot >= 0 ? &tape->slots.at[operand->slot] : NULL;
        if (operand->ndim == CT_MAX_DIMS ||
            (slot && (operand->slot < seed.slot || slot->bytes > LARGEST_SLOT / seed.count)))
          return false;
        if (slot) {
          has_grown |= !slot->is_wide;
          slot->is_wide = true;
        }
      }
    }
  }
  return !has_grown;
}

// From one seed's elements to the next one's.
static int64_t step_of(const ct_tape *tape, const ct_operand *operand) {
  return is_wide(tape, operand)
             ? tape->slots.at[operand->slot].bytes / ct_dtype_size(operand->dtype)
             : 0;
}

static bool add_dim(ct_tape *tape, ct_operand *operand, int64_t step) {
  ct_shape shape = {operand->ndim + 1, {seed.count}};
  int64_t strides[CT_MAX_DIMS] = {step};
  for (int d = 0; d < operand->ndim; d++) {
    shape.size[d + 1] = ct_sizes_of(tape, operand)[d];
    strides[d + 1] = ct_strides_of(tape, operand)[d];
  }
  return ct_make_operand(tape, operand->slot, operand->dtype, &shape, strides, operand->offset,
                         operand);
}

static void add_to_order(ct_order *order) {
  for (int d = CT_MAX_DIMS - 1; d >= 0; d--)
    order->dim[d] = d > 0 ? order->dim[d - 1] + 1 : 0;
}

static bool as_matrix(ct_tape *tape, ct_operand *operand, int64_t rows, int64_t down, int across) {
  ct_shape shape = {2, {rows, ct_sizes_of(tape, operand)[across]}};
  const int64_t strides[] = {down, shape.size[1] > 1 ? ct_strides_of(tape, operand)[across] : 1};
  return ct_make_operand(tape, operand->slot, operand->dtype, &shape, strides, operand->offset,
                         operand);
}

// Which operand of a product is a wide vector beside a matrix that all seeds share, or 0.
static int wide_vector(const ct_tape *tape, const ct_operand *operands) {
  for (int i = 1; i <= 2 && operands->ndim == 2; i++) {
    const int64_t *sizes = ct_sizes_of(tape, operands + i);
    if (is_wide(tape, operands + i) && !is_wide(tape, operands + 3 - i) && sizes[i - 1] == 1 &&
        (sizes[2 - i] == 1 || ct_strides_of(tape, operands + i)[2 - i] == 1) &&
        (i == 1 || ct_sizes_of(tape, operands)[0] == 1 || ct_strides_of(tape, operands)[0] == 1))
      return i;
  }
  return 0;
}

// The vectors become the rows of the first operand, so that the matrix is read once.
static bool stack_vectors(ct_tape *tape, ct_operand *operands, int vector) {
  ct_operand matrix = operands[3 - vector];
  operands[1] = operands[vector];
  operands[2] = matrix;
  int across = 2 - vector;
  return as_matrix(tape, operands, seed.count, step_of(tape, operands), across) &&
         as_matrix(tape, operands + 1, seed.count, step_of(tape, operands + 1), across) &&
         (vector == 1 || as_matrix(tape, operands + 2, ct_sizes_of(tape, &matrix)[1],
                                   ct_strides_of(tape, &matrix)[1], 0));
}

static bool widen(ct_tape *tape, ct_launch launch) {
  ct_operand operands[CT_MOST_OPERANDS];
  ct_tape_step steps[CT_MAX_STEPS];
  memcpy(operands, ct_operands_of(tape, &launch), launch.count * sizeof *operands);
  for (int i = 0; i < launch.step_count; i++)
    steps[i] = tape->steps.at[launch.steps + i];
  bool is_done = true, is_access = launch.kind == CT_LAUNCH_TAKE || launch.kind == CT_LAUNCH_PUT;
  int vector =
      launch.kind == CT_LAUNCH_MATMUL && launch.count == 3 ? wide_vector(tape, operands) : 0;
  if (vector > 0)
    return stack_vectors(tape, operands, vector) && ct_add_launch(tape, launch, operands, steps);
  if (launch.step_count == 0 && !is_access && launch.kind != CT_LAUNCH_MATMUL) {
    for (int64_t k = 0; is_done && k < seed.count; k++) {
      is_done =
          tape->launches.count < CT_LONGEST_TAPE && ct_add_launch(tape, launch, operands, steps);
      for (int i = 0; i < launch.count; i++)
        operands[i].offset += step_of(tape, operands + i);
    }
    return is_done;
  }
  for (int i = 0; is_done && i < launch.count; i++)
    is_done = add_dim(tape, operands + i, step_of(tape, operands + i));
  if (launch.kind == CT_LAUNCH_REDUCE) {
    ct_options_of(tape, &launch)->reduction.dims <<= 1;
    add_to_order(&ct_options_of(tape, &launch)->reduction.order);
  }
  if (is_access)
    add_to_order(&ct_options_of(tape, &launch)->access.order);
  return is_done && ct_add_launch(tape, launch, operands, steps);
}

bool ct_widen_tape(const ct_tensor *seeds) {
  ct_tape *tape = &ct_the_recording->tape;
  seed.count = seeds->shape.size[0];
  int64_t count = tape->launches.count - seed.first_launch;
  ct_launch *launches = ct_workspace(count + 1, sizeof *launches);
  if (!launches || !find_wide(tape))
    return false;
  for (int64_t at = 0; at < count; at++)
    launches[at] = tape->launches.at[seed.first_launch + at];
  tape->launches.count = seed.first_launch;
  bool is_done = true;
  for (int64_t at = 0; is_done && at < count; at++) {
    if (touches_wide(tape, &launches[at]))
      is_done = widen(tape, launches[at]);
    else if ((is_done = CT_RESERVE(tape->launches, 1)))
      tape->launches.at[tape->launches.count++] = launches[at];
  }
  for (int64_t i = seed.slot; i < tape->slots.count; i++)
    tape->slots.at[i].bytes *= tape->slots.at[i].is_wide ? seed.count : 1;
  ct_buffer_release(tape->slots.at[seed.slot].buffer);
  tape->slots.at[seed.slot].buffer = ct_buffer_retain(ct_buffer_of(seeds));
  if (!is_done)
    ct_refuse_replay(CT_TOO_LONG);
  return true;
}

void ct_note_widened(const ct_tensor *all, const ct_tensor *first) {
  ct_tape *tape = &ct_the_recording->tape;
  ct_operand from, to;
  if (!ct_find_operand(first, &from) || ct_give_slot(all) < 0 || !ct_find_operand(all, &to))
    return;
  if (!add_dim(tape, &from, step_of(tape, &from) / seed.count) ||
      (ct_numel(all) > 0 && !ct_add_copy(tape, to, from)))
    ct_refuse_replay(CT_TOO_LONG);
}
