// What R calls, other than operations. entries/list.h lists the .Call entries.
#ifndef CTR_ENTRIES_H
#define CTR_ENTRIES_H

#include "bridge/arguments.h"
#include "bridge/to_r.h"

#define CTR_PARAMETERS_0 void
#define CTR_PARAMETERS_1 SEXP a
#define CTR_PARAMETERS_2 CTR_PARAMETERS_1, SEXP b
#define CTR_PARAMETERS_3 CTR_PARAMETERS_2, SEXP c
#define CTR_PARAMETERS_4 CTR_PARAMETERS_3, SEXP d
#define CTR_PARAMETERS_5 CTR_PARAMETERS_4, SEXP e
#define CTR_PARAMETERS_6 CTR_PARAMETERS_5, SEXP f

#define ENTRY(name, arity) SEXP call_##name(CTR_PARAMETERS_##arity);
#define HOST_ENTRY ENTRY
#define BARE_ENTRY ENTRY
#include "entries/list.h"

// devices.c
void ctr_init_devices(void);

// elementwise.c. The entry is for .External, and its arguments carry their names.
SEXP call_apply(SEXP arguments);
void ctr_init_elementwise(void);
ct_op ctr_find_row(SEXP name);
// One of R's operators. The result has no names.
SEXP ctr_apply_operator(SEXP symbol, SEXP left, SEXP right);

// shortcuts.c. Applies `[` to the dots of `frame`, or `[[` if `is_one` is set. The result is NULL
// unless they are simple operands. It opens its own guard.
SEXP ctr_take_simply(SEXP frame, bool is_one);

// function.c. A full collection, which also frees cycles that run through gradient graphs.
void ctr_collect_fully(void);

// optim.c. The steps of the optimizers in the pairlist `states` get their settings anew for each
// run of the plan that is being recorded.
void ctr_watch_optimizers(SEXP states);
SEXP ctr_recorded_updates(void);
// Fills in the settings of those steps. Returns the step counts as they will be afterwards, for
// ctr_commit_updates(), or NULL if an optimizer no longer works as it did in the recording.
SEXP ctr_prepare_updates(SEXP recorded, ct_update *updates);
void ctr_commit_updates(SEXP steps);

// plans.c. Makes an empty external pointer, whose finalizer frees the plan that is later put in it.
SEXP ctr_new_plan_pointer(void);

// c_interface.c
void ctr_register_c_interface(void);

#endif
