// What the entries for compiled functions need of those for graphs.
#ifndef CTR_GRAPH_H
#define CTR_GRAPH_H

#include "entries/entries.h"

// Takes the graph out of an external pointer. Returns one to a ct_lowered, or R's NULL.
SEXP ctr_lower(SEXP graph);

#endif
