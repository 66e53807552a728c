#include "cpu/parallel.h"

#include <stdlib.h>
#include <string.h>

#include "core/faults.h"
#include "core/shape.h"
#include "core/system.h"

#ifdef _OPENMP
#include <omp.h>
#ifndef _WIN32
#include <pthread.h>
#endif
#endif

// The cost that repays one more thread, and the cost per thread between looks for an interrupt.
enum { GRAIN = 1 << 15, WAVE = 1 << 25 };

static int wanted_threads = 1, thread_limit = 1;

#if defined(_OPENMP) && !defined(_WIN32)
// The pool's threads do not survive a fork, and a child that waited for them would hang.
static void go_serial(void) {
  thread_limit = 1;
}
#endif

void ct_parallel_init(void) {
#ifdef _OPENMP
  // The runtime has read OMP_NUM_THREADS, OMP_THREAD_LIMIT and the affinity mask.
  wanted_threads = omp_get_max_threads();
  if (!getenv("OMP_NUM_THREADS"))
    wanted_threads = (int)ct_min(wanted_threads, ct_system_cores());
  thread_limit = (int)ct_min(omp_get_thread_limit(), CT_MAX_THREADS);
  const char *checking = getenv("_R_CHECK_LIMIT_CORES_");
  if (checking && *checking && strcmp(checking, "false") != 0 && strcmp(checking, "FALSE") != 0)
    thread_limit = (int)ct_min(thread_limit, 2);
#ifndef _WIN32
  pthread_atfork(NULL, NULL, go_serial);
  if (ct_system_is_forked())
    go_serial(); // another package may have started the pool in the parent
#endif
#endif
}

int ct_get_threads(void) {
  return (int)ct_min(wanted_threads, thread_limit);
}

void ct_set_threads(int threads) {
  wanted_threads = threads;
}

bool ct_has_openmp(void) {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

ct_work ct_work_of(int64_t units, int64_t unit_cost) {
  unit_cost = ct_max(unit_cost, 1);
  int64_t repaid = unit_cost >= GRAIN ? units : units * unit_cost / GRAIN;
  return (ct_work){units, unit_cost, (int)ct_max(ct_min(repaid, ct_get_threads()), 1), true};
}

static void run_wave(int threads, int64_t begin, int64_t count, ct_task task, const void *job) {
#ifdef _OPENMP
  if (threads > 1 && count > 1) {
#pragma omp parallel num_threads(threads)
    {
      int thread = omp_get_thread_num(), team = omp_get_num_threads();
      int64_t first = count * thread / team, last = count * (thread + 1) / team;
      if (first < last)
        task(job, begin + first, begin + last, thread);
    }
    return;
  }
#endif
  (void)threads;
  task(job, begin, begin + count, 0);
}

bool ct_parallel(ct_work work, ct_task task, const void *job) {
  int64_t wave = work.units;
  if (work.interruptible && wave > 1)
    wave = ct_max(WAVE / work.unit_cost, 1) * work.threads;
  if (work.interruptible && ct_fault_countdowns[CT_FAULT_INTERRUPT] > 0)
    wave = ct_ceil_div(work.units, 2);
  for (int64_t begin = 0; begin < work.units; begin += wave) {
    if (begin > 0 && !ct_keep_going())
      return false;
    run_wave(work.threads, begin, ct_min(wave, work.units - begin), task, job);
  }
  return true;
}
