#include "core/parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/faults.h"
#include "core/launch.h"
#include "core/memory.h"
#include "core/system.h"

// GRAIN is the cost of work that repays one more thread. WAVE is the cost that each thread takes on
// between two looks for an interrupt.
enum { GRAIN = 1 << 15, WAVE = 1 << 25 };

static int wanted_threads = 1, thread_limit = 1;

// A forked child uses one thread, since there is usually one child for each core.
static void go_serial(void) {
  ct_pool_forget();
  thread_limit = 1;
}

static int threads_in(const char *variable, int otherwise) {
  const char *text = getenv(variable);
  long threads = text ? strtol(text, NULL, 10) : 0;
  return (int)ct_min(threads > 0 ? threads : otherwise, CT_MAX_THREADS);
}

void ct_parallel_init(void) {
  wanted_threads = threads_in("OMP_NUM_THREADS", ct_system_usable_cores());
  thread_limit = threads_in("OMP_THREAD_LIMIT", CT_MAX_THREADS);
  const char *checking = getenv("_R_CHECK_LIMIT_CORES_");
  if (checking && *checking && strcmp(checking, "false") != 0 && strcmp(checking, "FALSE") != 0)
    thread_limit = (int)ct_min(thread_limit, 2);
#ifndef _WIN32
  pthread_atfork(NULL, NULL, go_serial);
#endif
  if (ct_system_is_forked())
    go_serial();
}

int ct_get_threads(void) {
  return ct_engine_is_shared ? 1 : (int)ct_min(wanted_threads, thread_limit);
}

void ct_set_threads(int threads) {
  wanted_threads = threads;
}

// Scratch memory never shrinks or moves, since an interrupt handler may compute something while a
// job points to it.
char *ct_thread_scratch(int threads) {
  enum { ALIGNMENT = 4096 };
  static char *by_threads[32], *for_one_thread[CT_MAX_THREADS];
  int log_threads = 0;
  while (1 << log_threads < threads)
    log_threads++;
  char **base = threads > 1 ? &by_threads[log_threads] : &for_one_thread[ct_thread_number()];
  size_t bytes = ((size_t)CT_THREAD_SCRATCH << log_threads) + ALIGNMENT;
  if (!*base)
    *base = ct_object_alloc(bytes);
  return *base ? *base + ALIGNMENT - (uintptr_t)*base % ALIGNMENT : NULL;
}

ct_work ct_work_of(int64_t units, int64_t unit_cost) {
  unit_cost = ct_max(unit_cost, 1);
  int64_t repaid = unit_cost >= GRAIN ? units : units * unit_cost / GRAIN;
  return (ct_work){units, unit_cost, (int)ct_max(ct_min(repaid, ct_get_threads()), 1), true};
}

// Each thread starts on a share of its own, which it is likely to have in cache, and then takes
// pieces of the others'. Pieces shrink towards the end of a share, so that threads finish together.
typedef struct {
  ct_task task;
  const void *job;
  int threads;
  int64_t least, most; // the units in a piece
  struct {
    _Alignas(128) _Atomic int64_t next;
    int64_t end;
  } shares[CT_MAX_THREADS];
} wave;

static void help(void *data, int thread) {
  wave *w = data;
  for (int k = 0; k < w->threads; k++) {
    int owner = (thread + k) % w->threads;
    _Atomic int64_t *next = &w->shares[owner].next;
    for (int64_t first, end = w->shares[owner].end, piece = k == 0 ? w->most : w->least;
         (first = atomic_fetch_add(next, piece)) < end;
         piece = ct_max(ct_min(w->most, (end - first - piece) / 4), w->least))
      w->task(w->job, first, ct_min(first + piece, end), thread);
  }
}

static void run_wave(ct_work work, int64_t begin, int64_t count, ct_task task, const void *job) {
  enum { MOST_PIECES = 16 };
  static wave w;
  int threads = (int)ct_min(work.threads, count);
  if (threads < 2) {
    task(job, begin, begin + count, 0);
    return;
  }
  w.task = task;
  w.job = job;
  w.threads = threads;
  w.least = ct_ceil_div(2 * GRAIN, work.unit_cost);
  w.most = ct_max(w.least, count / threads / MOST_PIECES);
  for (int t = 0; t < threads; t++) {
    atomic_init(&w.shares[t].next, begin + count * t / threads);
    w.shares[t].end = begin + count * (t + 1) / threads;
  }
  ct_pool_run(threads, help, &w);
}

// Neither a tape nor a graph may see what the threads do.
static void run_shared_wave(ct_work work, int64_t begin, int64_t count, ct_task task,
                            const void *job) {
  ct_recorder *recorder = ct_active_recorder;
  const ct_graph_hooks *graph_recorder = ct_graph_recorder;
  ct_active_recorder = NULL;
  ct_graph_recorder = NULL;
  ct_engine_is_shared = true;
  run_wave(work, begin, count, task, job);
  ct_engine_is_shared = false;
  ct_active_recorder = recorder;
  ct_graph_recorder = graph_recorder;
}

static bool run_waves(ct_work work, ct_task task, const void *job, bool shares_engine) {
  int64_t length = work.units;
  if (work.interruptible && length > 1)
    length = ct_max(WAVE / work.unit_cost, 1) * work.threads;
  if (work.interruptible && ct_fault_countdowns[CT_FAULT_INTERRUPT] > 0)
    length = ct_ceil_div(work.units, 2);
  for (int64_t begin = 0; begin < work.units; begin += length) {
    if (begin > 0 && !ct_keep_going())
      return false;
    (shares_engine ? run_shared_wave : run_wave)(work, begin, ct_min(length, work.units - begin),
                                                 task, job);
  }
  return true;
}

bool ct_parallel(ct_work work, ct_task task, const void *job) {
  return run_waves(work, task, job, false);
}

bool ct_share_engine(ct_work work, ct_task task, const void *job) {
  return run_waves(work, task, job, !ct_engine_is_shared);
}
