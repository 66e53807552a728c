// The worker threads. The caller never waits for one that has not started, so where the machine is
// busy it does the work itself.
#ifndef CT_POOL_H
#define CT_POOL_H

#include "core/status.h"
#include "core/thread.h"

// Calls `help` as thread 0, and on those of threads 1 to `threads - 1` that get there before that
// call has returned. Returns when all calls have.
void ct_pool_run(int threads, void (*help)(void *job, int thread), void *job);

// Ends the threads, for when the library is unloaded.
void ct_pool_stop(void);
// For a forked child, which has none of them.
void ct_pool_forget(void);

#endif
