// The one thread pool. Callers cut work into units that depend on the problem alone, so that no
// result depends on the number of threads.
#ifndef CT_PARALLEL_H
#define CT_PARALLEL_H

#include "core/status.h"

enum { CT_MAX_THREADS = 256 };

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
// False only when interrupted.
bool ct_parallel(ct_work work, ct_task task, const void *job);

void ct_parallel_init(void);
int ct_get_threads(void);
void ct_set_threads(int threads);
bool ct_has_openmp(void);

#endif
