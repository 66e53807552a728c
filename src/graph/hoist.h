// The graph of a closure, as a function of its one input and of *parameters*.
//
// A closure computes with tensors from outside. Work that involves only those is hoisted out of the
// graph and done once. The parameters are those of its results that the rest reads, and that have a
// gradient or may differ when an outer graph or tape is run again. Anything else stays a constant.
#ifndef CT_HOIST_H
#define CT_HOIST_H

#include "graph/graph.h"

typedef struct {
  ct_graph *graph;
  CT_LIST(int32_t) parameters; // the numbers of their values in the graph
} ct_hoisted;

// Takes over `graph`, which has one input and one output. Gives the elements of all parameters as
// one float64 vector, with their history. Even after a failure, `hoisted` is to be freed.
ct_tensor *ct_hoist(ct_graph *graph, ct_hoisted *hoisted);
void ct_hoisted_free(ct_hoisted *hoisted);

// Returns the graph's output for `input`. The parameters are the elements of `vector` from `first`
// on.
ct_tensor *ct_run_hoisted(const ct_hoisted *hoisted, ct_tensor *input, ct_tensor *vector,
                          int64_t first);

#endif
