// Chains take turns on the engine's threads, for a short while at a time. Those that are furthest
// behind go first, so all end together, and no core waits while another has several chains left.
#ifndef CT_TURNS_H
#define CT_TURNS_H

#include "sampler/chain.h"

// Evaluates the model for the thread of that number, as a task of ct_share_engine() may. Returns
// false if only the host can evaluate the model at this position.
typedef bool (*ct_evaluator)(void *model, int thread, const double *position,
                             ct_evaluation *evaluation);

// The number of threads that ct_run_chains() will use.
int ct_count_chain_threads(ct_chain *const *chains, int count);

// Runs the chains for about `seconds`, or until they are done or some need the host, which
// `is_waiting` then marks. False if memory runs out.
bool ct_run_chains(ct_chain *const *chains, int count, ct_evaluator evaluate, void *model,
                   double seconds, bool *is_waiting);

#endif
