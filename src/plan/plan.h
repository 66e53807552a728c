// A plan: a tape made ready to run, with what it returns and what it does to its inputs.
#ifndef CT_PLAN_H
#define CT_PLAN_H

#include "plan/record.h"
#include "plan/scalars.h"

typedef enum { CT_HISTORY_KEPT, CT_HISTORY_LEAF, CT_HISTORY_SPENT } ct_history_kind;

// A tensor at the end of a run. The first ones are the inputs.
typedef struct {
  ct_operand values; // with no slot for a view, or an input that has not changed
  int32_t base;      // for a new view; else -1
  int32_t grad;      // or -1
  int64_t window;    // a view's place among the plan's
  bool is_detached, is_unrecorded, may_hold_na;
  ct_history_kind history;
  const ct_operation *operation; // that made it, if its graph is spent
  // For an input: where it started, and whether it may start elsewhere in its base.
  int64_t offset, window_offset;
  bool may_move;
} ct_outcome;

// Temporaries up to this size stay with the plan. Larger ones are taken from the pool for a run.
enum { CT_RESIDENT_BYTES = 4096, CT_MOST_DEVICES = 2 };

typedef struct {
  ct_tape tape;
  ct_scalars scalars;
  CT_LIST(int64_t) key;
  CT_LIST(ct_outcome) outcomes;
  CT_LIST(ct_window) windows;
  CT_LIST(int32_t) results;
  CT_LIST(int32_t) bound; // the slots whose address is set for each run
  int input_count;
  // It only says that the function leaves a graph for these inputs, and must run as it is.
  bool leaves_graph;
  bool is_random, is_running;
  void *resident;
  char *scalar_workspace, **slot_data; // for scalar code
  struct {
    const ct_device *device;
    int64_t bytes;
  } arenas[CT_MOST_DEVICES];
  int64_t undo_bytes;
  int64_t updates, steps, bytes, runs;
} ct_replay_plan;

// Takes the tape of the recording. NULL after an obstacle, which that then names; but the plan
// after CT_LEAVES_GRAPH says to run plainly.
ct_replay_plan *ct_make_plan(ct_tensor *const *results, int count);
void ct_plan_free(ct_replay_plan *plan);

// Finds the outcomes of the recording, for ct_make_plan() (plan/outcomes.c). After an obstacle it
// returns false.
bool ct_find_outcomes(ct_replay_plan *plan, ct_tensor *const *results, int count);

// plan/replay.c

bool ct_plan_fits(const ct_replay_plan *plan, const ct_inputs *inputs);
// `updates` has the settings of the plan's optimizer steps. False if a check or a launch fails, and
// then no tensor has changed.
bool ct_replay(ct_replay_plan *plan, const ct_inputs *inputs, const ct_update *updates,
               ct_tensor **results);

// plan/run.c
bool ct_run_launch(const ct_replay_plan *plan, const ct_launch *launch, const ct_update *updates);

#endif
