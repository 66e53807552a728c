// A plan: a tape made ready to run, with what it returns and what it does to its inputs.
//
// A plan never changes once it is made. A run writes only to its workspace, its inputs and its
// outputs, so several threads can run one plan, each with its own.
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
  int64_t offset, offset_bytes, window_offset;
  bool may_move;
} ct_outcome;

// An input, and the outcome that may take over its memory by writing `count` elements of `dtype`.
// See plan/handover.h.
typedef struct {
  int32_t input, heir;
  ct_dtype dtype;
  int64_t count;
} ct_handover;

// Temporaries up to this size stay in a workspace. Larger ones lie in an arena for each device,
// which a workspace borrows from the pool, so that an idle plan holds little.
enum { CT_RESIDENT_BYTES = 4096, CT_MOST_DEVICES = 2 };

typedef struct {
  char **slot_data; // the address of each slot
  char *scalars, *undo_log;
  const ct_update *updates; // the settings of the optimizer steps, which the host supplies
  bool is_running;
  int64_t runs; // that ct_replay() has completed
} ct_plan_workspace;

typedef struct {
  ct_tape tape;
  ct_scalars scalars;
  CT_LIST(int64_t) key;
  CT_LIST(ct_outcome) outcomes;
  CT_LIST(ct_window) windows;
  CT_LIST(int32_t) results;
  CT_LIST(ct_handover) handovers;
  // The slots that have no fixed place in a workspace. Outputs are the temporaries that are kept.
  CT_LIST(int32_t) input_slots, outputs, in_arenas;
  int input_count;
  // If set, the plan cannot be run. It only records that the function leaves a graph for these
  // inputs, and so must be called without a plan.
  bool leaves_graph;
  bool is_random;
  // The plan is all on the CPU, and does not call the host, draw random numbers or take an
  // optimizer's step.
  bool runs_on_any_thread;
  ct_plan_workspace *workspace; // the one that ct_replay() uses
  struct {
    const ct_device *device;
    int64_t bytes;
  } arenas[CT_MOST_DEVICES];
  int64_t resident_bytes, undo_bytes;
  int64_t updates, steps, bytes;
} ct_replay_plan;

// Makes a plan, which takes over the tape of the recording. Returns NULL after an obstacle, which
// ct_recording_obstacle() then names. The exception is CT_LEAVES_GRAPH, which gives a plan with
// `leaves_graph` set.
ct_replay_plan *ct_make_plan(ct_tensor *const *results, int count);
void ct_plan_free(ct_replay_plan *plan);

// Finds the outcomes of the recording, for ct_make_plan() (plan/outcomes.c). After an obstacle it
// returns false.
bool ct_find_outcomes(ct_replay_plan *plan, ct_tensor *const *results, int count);

// plan/workspace.c

// The caller releases a workspace with free(). Before a run it must borrow arenas, which belong to
// the current scope and must last until its runs are over.
ct_plan_workspace *ct_new_plan_workspace(const ct_replay_plan *plan);
bool ct_borrow_arenas(const ct_replay_plan *plan, ct_plan_workspace *workspace);

// plan/run.c

// Runs all but the optimizer steps that end the tape. `inputs` has the address of the first element
// of each input, and `outputs` memory for each output; ct_bind_plan() makes both. False if a check
// or a launch fails, and then the inputs are as they were. A plan that `runs_on_any_thread` may be
// run by the tasks of ct_share_engine().
bool ct_run_plan(const ct_replay_plan *plan, ct_plan_workspace *workspace, void *const *inputs,
                 void *const *outputs);
// Runs the optimizer steps that end the tape. On the CPU they cannot fail.
bool ct_run_last_updates(const ct_replay_plan *plan, ct_plan_workspace *workspace);

// plan/replay.c, for the host's thread

bool ct_plan_fits(const ct_replay_plan *plan, const ct_inputs *inputs);

// A plan's inputs and outputs, as memory and as tensors.
typedef struct {
  void **inputs, **outputs;
  ct_tensor **tensors; // one for each outcome
  ct_tensor **values;  // for each input, NULL or what it is to adopt after a run
} ct_binding;

// Allocates the outputs for inputs that fit, in the current scope. The binding serves any number of
// runs, between which the caller may change floats of the inputs that are its own. False, perhaps
// with no error, if the inputs will not do after all.
bool ct_bind_plan(const ct_replay_plan *plan, const ct_inputs *inputs, ct_binding *binding);

// Returns result `k`, which has the values of the last run.
static inline ct_tensor *ct_bound_result(const ct_replay_plan *plan, const ct_binding *binding,
                                         int64_t k) {
  return binding->tensors[plan->results.at[k]];
}

// Binds, runs and then changes the inputs as the function did. `updates` has the settings of the
// plan's optimizer steps. False if a check or a launch fails, and then no tensor has changed.
bool ct_replay(const ct_replay_plan *plan, const ct_inputs *inputs, const ct_update *updates,
               ct_tensor **results);

#endif
