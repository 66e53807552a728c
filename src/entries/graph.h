// What the entries for compiled functions need of those for graphs.
#ifndef CTR_GRAPH_H
#define CTR_GRAPH_H

#include "entries/entries.h"

// Takes the graph out of an external pointer, and lowers it. Returns an external pointer to the
// ct_lowered, or R's NULL if that fails.
SEXP ctr_lower(SEXP graph);

#endif
