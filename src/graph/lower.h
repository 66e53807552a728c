// A graph that is lowered to plans, for a call whose result is to be differentiated.
//
// One plan computes the outputs. Each output gets one node in the history, which keeps the inputs.
// Its rule is a second plan, which computes the function again along with its gradient. Both are
// made by running the graph under a tape, when they are first needed. Where a plan does not serve,
// as for a second derivative, the graph itself runs.
#ifndef CT_LOWER_H
#define CT_LOWER_H

#include "graph/graph.h"

typedef struct ct_lowered ct_lowered;

// Takes over `graph`. The result is NULL if the graph changes one of its inputs, or for lack of
// memory.
ct_lowered *ct_lower(ct_graph *graph);
// Releases one reference. The nodes of the outputs hold references too, so the graph may live on.
void ct_release_lowered(ct_lowered *lowered);

int ct_lowered_outputs(const ct_lowered *lowered);
// How often it has run, and the steps and the bytes of its plans.
void ct_lowered_figures(const ct_lowered *lowered, int64_t figures[3]);

// `inputs` must match the recorded inputs in all that the key of a plan describes. Returns false if
// they would take another branch, or if an operation fails.
bool ct_run_lowered(ct_lowered *lowered, ct_tensor *const *inputs, ct_tensor **outputs);

#endif
