// Runs a program over blocks of consecutive positions of a walk. A step reads memory where it
// lies if the block is consecutive there; every other value lives in a slot of scratch memory.
// On large inputs the steps take turns on short pieces of a block, and the memory that comes next
// is asked for in between, so that waiting for it and computing overlap. Where there is
// machine code (cpu/stretch.h), one turn does a whole stretch of steps.
#ifndef CT_RUNNER_H
#define CT_RUNNER_H

#include "cpu/band.h"
#include "cpu/kernels.h"
#include "cpu/stretch.h"

typedef struct {
  ct_loop loop; // for casts and operations
  int array;    // for loads and indices: which array of the walk
  int slot, band;
  bool is_fixed;  // the same in every block
  bool is_result; // the caller reads the whole block of it
} ct_planned_step;

// What all threads share. Array 0 of the walk is the output, if there is one.
typedef struct {
  const ct_program *program;
  ct_walk walk;
  ct_crossing crossing;
  int last; // the last step to run
  int block_limit, piece;
  int load_count, loop_count; // the steps that are not fixed, by kind
  uint8_t loads[CT_MAX_STEPS], loops[CT_MAX_STEPS];
  const ct_stretch *stretches; // or NULL
  int lanes;                   // they take multiples of this many elements
  bool ends_in_stretch;
  int64_t slot_bytes;
  char *scratch;
  ct_planned_step steps[CT_MAX_STEPS];
} ct_plan;

// One thread's state.
typedef struct {
  const ct_plan *plan;
  char *slots;
  int64_t position; // of the last block
  ct_cursor cursor; // there
  ct_band bands[CT_MOST_BANDS];
  const void *values[CT_MAX_STEPS];
  const void *repeated[CT_MAX_STEPS]; // the element that starts a load's repeating slot, or NULL
  int advance[CT_MAX_STEPS];          // the bytes that `values` moves on for each element
} ct_runner;

// The `results` are two steps, which may be one. `out_strides` is NULL unless the caller writes the
// result, and can then go through the walk in tiles.
bool ct_plan_init(ct_plan *plan, const ct_program *program, const int results[2], ct_order order,
                  const int64_t *out_strides, int threads);
// The thread expects to go no further than position `stop`.
void ct_runner_init(ct_runner *runner, const ct_plan *plan, int thread, int64_t stop);

// Moves the cursor.
void ct_seek_block(ct_runner *runner, int64_t start);
// The values at positions [start, start + n), n <= CT_BLOCK, valid until the next call. They may be
// put in `destination`, if that is not NULL; the program may read it only element for element.
const void *ct_run_block(ct_runner *runner, int64_t start, int n, void *destination);
// Writes them past the cache instead, to memory that the program does not read.
void ct_stream_block(ct_runner *runner, int64_t start, int n, void *destination);

// The program's values, if it only reads them from consecutive memory; else NULL.
const void *ct_stored_values(const ct_plan *plan);

// Rough cost of one element, for ct_work_of().
int64_t ct_program_cost(const ct_program *program);

#endif
