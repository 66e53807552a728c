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

// Takes over `graph`. NULL if that changes an input, or for lack of memory.
ct_lowered *ct_lower(ct_graph *graph);
// The nodes of its outputs hold it too.
void ct_release_lowered(ct_lowered *lowered);

int ct_lowered_outputs(const ct_lowered *lowered);
// How often it has run, and the steps and the bytes of its plans.
void ct_lowered_figures(const ct_lowered *lowered, int64_t figures[3]);

// `inputs` are like the recorded ones in all that the key of a plan says. False if they would take
// another branch, or an operation fails.
bool ct_run_lowered(ct_lowered *lowered, ct_tensor *const *inputs, ct_tensor **outputs);

#endif
