// Sharing work among threads. Callers cut it into units whose results do not depend on which thread
// has them, nor on how many threads there are.
#ifndef CT_PARALLEL_H
#define CT_PARALLEL_H

#include "core/pool.h"

// Runs units [begin, end). `thread` is below the work's thread count.
typedef void (*ct_task)(const void *job, int64_t begin, int64_t end, int thread);

typedef struct {
  int64_t units;
  int64_t unit_cost; // roughly in elements of a simple loop
  int threads;
  bool interruptible;
} ct_work;

// Interruptible work, on as many threads as its size repays.
ct_work ct_work_of(int64_t units, int64_t unit_cost);
// False only when interrupted. A task cannot call this.
bool ct_parallel(ct_work work, ct_task task, const void *job);

// The same for a task that runs plans, or calls the engine otherwise; see core/thread.h. It may
// retain or release only tensors that it has made, and closes the scopes that it opens. The host
// is asked for an interrupt only between calls of the task, so each should be short.
bool ct_share_engine(ct_work work, ct_task task, const void *job);

enum { CT_THREAD_SCRATCH = 2 << 20 };

// Returns CT_THREAD_SCRATCH aligned bytes for each thread, whose contents last for one call of a
// task. It never starts the host's collector.
char *ct_thread_scratch(int threads);

static inline char *ct_share_of(char *scratch, int thread) {
  return scratch + (int64_t)thread * CT_THREAD_SCRATCH;
}

void ct_parallel_init(void);
int ct_get_threads(void);
void ct_set_threads(int threads);

#endif
