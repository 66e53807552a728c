// Runs a program over blocks of consecutive positions of a walk. A step reads memory where it
// lies if the block is consecutive there; every other value lives in a slot of scratch memory.
#ifndef CT_RUNNER_H
#define CT_RUNNER_H

#include "core/walk.h"
#include "cpu/kernels.h"

typedef struct {
  ct_loop loop; // for casts and operations
  int array;    // for loads and indices: which array of the walk
  int slot;
  bool is_fixed; // the same in every block
} ct_planned_step;

// What all threads share. Array 0 of the walk is the output, if there is one.
typedef struct {
  const ct_program *program;
  ct_walk walk;
  int arrays;
  int last; // the last step to run; a caller that does the rest itself may lower it
  int block_limit;
  int64_t slot_bytes, thread_bytes;
  char *scratch;
  ct_planned_step steps[CT_MAX_STEPS];
} ct_plan;

// One thread's state.
typedef struct {
  const ct_plan *plan;
  char *slots;
  ct_cursor cursor; // of the last block
  int supplied;     // a step whose values the caller sets for each block, or -1
  const void *values[CT_MAX_STEPS];
} ct_runner;

// `out_strides` may be NULL.
bool ct_plan_init(ct_plan *plan, const ct_program *program, ct_order order,
                  const int64_t *out_strides, int threads);
void ct_runner_init(ct_runner *runner, const ct_plan *plan, int thread);

// The values at positions [start, start + n), n <= CT_BLOCK, valid until the next call. They may
// be put in `destination`, if that is not NULL; it must overlap nothing that the program reads.
const void *ct_run_block(ct_runner *runner, int64_t start, int n, void *destination);

// The program's values, if it only reads them from consecutive memory; else NULL.
const void *ct_stored_values(const ct_plan *plan);

// Rough cost of one element, for ct_work_of().
int64_t ct_program_cost(const ct_program *program);

#endif
