// On the CPU, a map whose inputs are all single values, broadcast, gives one value many times. The
// gradient of a sum starts that way. Such a map shrinks to one element, and its readers broadcast
// that.
#include <string.h>

#include "plan/optimize.h"

static bool is_uniform(const ct_tape *tape, const ct_launch *map) {
  bool is = map->kind == CT_LAUNCH_MAP && ct_is_sole_writer(tape, map) &&
            tape->slots.at[ct_operands_of(tape, map)->slot].device == &ct_cpu;
  for (int i = 1; is && i < map->count; i++) {
    const ct_operand *x = ct_operands_of(tape, map) + i;
    for (int d = 0; d < x->ndim; d++)
      is &= ct_sizes_of(tape, x)[d] == 1 || ct_strides_of(tape, x)[d] == 0;
  }
  return is;
}

// Only a program reads with any strides. A slot that anything else reads, or that is read with
// another dtype than it was written with, must stay whole.
static void find_whole_slots(const ct_tape *tape, bool *stays_whole) {
  for (int64_t i = 0; i < tape->slots.count; i++)
    stays_whole[i] = tape->slots.at[i].is_kept || tape->slots.at[i].writer < 0;
  for (int64_t at = 0; at < tape->launches.count; at++) {
    const ct_launch *launch = &tape->launches.at[at];
    for (int i = launch->writes; i < launch->count; i++) {
      const ct_operand *x = ct_operands_of(tape, launch) + i;
      if (x->slot < 0 || stays_whole[x->slot])
        continue;
      const ct_launch *writer = &tape->launches.at[tape->slots.at[x->slot].writer];
      stays_whole[x->slot] =
          launch->step_count == 0 || ct_operands_of(tape, writer)->dtype != x->dtype;
    }
  }
}

bool ct_shrink_uniform_maps(ct_tape *tape) {
  bool *stays_whole = ct_workspace(2 * tape->slots.count + 1, sizeof(bool));
  if (!stays_whole)
    return false;
  bool *has_shrunk = memset(stays_whole + tape->slots.count, 0, (size_t)tape->slots.count);
  find_whole_slots(tape, stays_whole);
  for (int64_t at = 0; at < tape->launches.count; at++) {
    const ct_launch *launch = &tape->launches.at[at];
    ct_operand *x = ct_operands_of(tape, launch);
    for (int i = launch->writes; i < launch->count; i++) {
      if (x[i].slot < 0 || !has_shrunk[x[i].slot])
        continue;
      const ct_shape shape = ct_operand_shape(tape, &x[i]);
      if (!ct_make_operand(tape, x[i].slot, x[i].dtype, &shape, NULL, 0, &x[i]))
        return false;
    }
    if (!is_uniform(tape, launch) || stays_whole[x->slot] || ct_operand_numel(tape, x) <= CT_TINY)
      continue;
    has_shrunk[x->slot] = true;
    tape->slots.at[x->slot].bytes = ct_dtype_size(x->dtype);
    x->offset = 0;
    for (int i = 0; i < launch->count; i++)
      x[i].ndim = 0;
  }
  return true;
}
