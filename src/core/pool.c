// NOLINTNEXTLINE(bugprone-reserved-identifier)
#define _DEFAULT_SOURCE // pthread_sigmask() under -std=c11
#include "core/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "core/system.h"

// How long a thread spins before it sleeps, in nanoseconds. A worker spins long enough to outlast
// the R code between two operations. The caller sleeps sooner, which frees its core for a worker
// that has lost its own.
enum { WORKER_PATIENCE = 300000, CALLER_PATIENCE = 100000 };
enum { STACK_BYTES = 2 << 20 };

enum { IDLE, OFFERED, WORKING, STOPPED };

typedef struct {
  _Alignas(128) atomic_int state;
  atomic_int sleepers; // the worker or the caller
  pthread_mutex_t lock;
  pthread_cond_t changed;
  pthread_t thread;
} worker;

static worker workers[CT_MAX_THREADS];
static int started = 1; // the caller is thread 0
static void (*current_help)(void *job, int thread);
static void *current_job;

static bool changes_soon(worker *w, int state) {
  for (int look = 0; look < 64; look++) {
    if (atomic_load(&w->state) != state)
      return true;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return false;
}

static void wait_while(worker *w, int state, int64_t patience) {
  if (changes_soon(w, state))
    return;
  for (int64_t end = ct_nanoseconds() + patience; ct_nanoseconds() < end;) {
    if (state == IDLE)
      sched_yield();
    if (changes_soon(w, state))
      return;
  }
  pthread_mutex_lock(&w->lock);
  atomic_fetch_add(&w->sleepers, 1);
  if (atomic_load(&w->state) == state)
    pthread_cond_wait(&w->changed, &w->lock);
  atomic_fetch_sub(&w->sleepers, 1);
  pthread_mutex_unlock(&w->lock);
}

static void announce(worker *w, int state) {
  atomic_store(&w->state, state);
  if (atomic_load(&w->sleepers) > 0) {
    pthread_mutex_lock(&w->lock);
    pthread_mutex_unlock(&w->lock);
    pthread_cond_broadcast(&w->changed);
  }
}

static bool try_change_state(worker *w, int from, int to) {
  return atomic_compare_exchange_strong(&w->state, &from, to);
}

static void *serve(void *data) {
  worker *w = data;
  ct_set_thread_number((int)(w - workers));
  while (atomic_load(&w->state) != STOPPED) {
    if (try_change_state(w, OFFERED, WORKING)) {
      current_help(current_job, (int)(w - workers));
      announce(w, IDLE);
    }
    wait_while(w, IDLE, WORKER_PATIENCE);
  }
  return NULL;
}

// A worker starts with all signals blocked, since only the host's thread should get them.
static bool start(worker *w) {
  pthread_attr_t attributes;
  atomic_store(&w->state, IDLE);
  atomic_store(&w->sleepers, 0);
  if (pthread_mutex_init(&w->lock, NULL) || pthread_cond_init(&w->changed, NULL) ||
      pthread_attr_init(&attributes))
    return false;
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
#ifndef _WIN32
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
#endif
  bool has_started = pthread_create(&w->thread, &attributes, serve, w) == 0;
#ifndef _WIN32
  pthread_sigmask(SIG_SETMASK, &before, NULL);
#endif
  pthread_attr_destroy(&attributes);
  return has_started;
}

void ct_pool_run(int threads, void (*help)(void *job, int thread), void *job) {
  while (started < threads && start(&workers[started]))
    started++;
  const worker *end = workers + (threads < started ? threads : started);
  current_help = help;
  current_job = job;
  for (worker *w = workers + 1; w < end; w++)
    announce(w, OFFERED);
  help(job, 0);
  for (worker *w = workers + 1; w < end; w++) {
    while (!try_change_state(w, OFFERED, IDLE) && atomic_load(&w->state) != IDLE)
      wait_while(w, WORKING, CALLER_PATIENCE);
  }
}

void ct_pool_stop(void) {
  for (; started > 1; started--) {
    worker *w = &workers[started - 1];
    announce(w, STOPPED);
    pthread_join(w->thread, NULL);
  }
}

void ct_pool_forget(void) {
  started = 1;
}
