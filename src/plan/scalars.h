// Scalar code: a stretch of small launches, compiled to operations on single values.
//
// A launch costs about 100 ns before it computes anything, which is all the time of a likelihood
// that loops over its data. So each stretch of small launches is compiled in three steps:
//
// 1. plan/scalar_lower.c turns it into a graph with a node for each value (plan/scalar_graph.h).
//    Copies, views and indexing leave no trace there, and equal values become one node.
// 2. plan/scalar_schedule.c puts nodes that do the same into groups. A group is one loop, and the
//    exponentials of a whole time series can be one call of the vector kernel.
// 3. On x86-64, plan/scalar_x86.c replaces the groups of plain arithmetic by machine code.
//
// Every value has the bits that the launch would have given it.
//
// The code never changes once it is compiled. A run writes only to the workspace and the slots that
// its caller gives, and allocates nothing, so several threads can run the same code.
#ifndef CT_SCALARS_H
#define CT_SCALARS_H

#include "plan/tape.h"

// The lists are described in plan/scalar_graph.h.
typedef struct {
  CT_LIST(struct ct_scalar_action) actions;
  CT_LIST(struct ct_scalar_group) groups;
  CT_LIST(struct ct_scalar_transfer) transfers;
  CT_LIST(int32_t) cells;
  CT_LIST(ct_value) constants;
  uint8_t *machine_code;
  int64_t machine_bytes;
  int64_t bytes, workspace_bytes; // of the code itself, and of what a run needs
} ct_scalars;

// About how many nodes the launch would take, or -1 if it cannot become scalar code. It is at most
// CT_TINY for a launch with no more elements than that.
int64_t ct_scalar_cost(const ct_tape *tape, const ct_launch *launch);
// Replaces small launches by CT_LAUNCH_SCALARS. It needs no slot's address.
bool ct_compile_scalars(ct_tape *tape, ct_scalars *code);
// Readies `workspace_bytes` of memory, aligned as by malloc(), for any number of runs. It is where
// constants are put, so the caller should keep a workspace from run to run.
void ct_prepare_scalars(const ct_scalars *code, char *workspace);
// Runs the launch whose `operands` is `first`. `slot_data` has the address of each slot in use, by
// the slot's number. False if a check fails, or if a matrix is one that the plain call refuses.
bool ct_run_scalars(const ct_scalars *code, int32_t first, char *workspace, char *const *slot_data);
void ct_scalars_free(ct_scalars *code);

#endif
