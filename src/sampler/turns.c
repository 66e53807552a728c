#include "sampler/turns.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/parallel.h"
#include "core/scope.h"
#include "core/shape.h"
#include "core/system.h"

typedef struct {
  ct_chain *chain;
  bool *is_waiting;
} turn;

typedef struct {
  turn *queue;
  int length;
  ct_evaluator evaluate;
  void *model;
  int64_t deadline;
  atomic_int next;
  atomic_bool needs_host, should_stop, has_failed;
} schedule;

int ct_count_chain_threads(ct_chain *const *chains, int count) {
  int running = 0;
  for (int k = 0; k < count; k++)
    running += !ct_chain_is_done(chains[k]);
  return (int)ct_min(running, ct_get_threads());
}

// A turn has at least one step, so that a slow machine makes progress too. Reading the clock takes
// a tenth as long as a quick step, so it is read only once for several such steps.
static void take_turn(schedule *s, const turn *own, int thread) {
  enum { QUICK_NANOSECONDS = 20000, QUICK_STEPS = 16 };
  int64_t last_look = ct_nanoseconds();
  for (int steps_to_look = 1; !ct_chain_is_done(own->chain);) {
    ct_evaluation evaluation;
    if (!s->evaluate(s->model, thread, ct_chain_position(own->chain), &evaluation)) {
      s->needs_host = *own->is_waiting = true;
      return;
    }
    if (!ct_advance_chain(own->chain, &evaluation))
      s->should_stop = s->has_failed = true;
    if (--steps_to_look == 0) {
      const int64_t now = ct_nanoseconds();
      steps_to_look = now - last_look < QUICK_NANOSECONDS ? QUICK_STEPS : 1;
      last_look = now;
      if (now > s->deadline)
        s->should_stop = true;
    }
    if (s->should_stop)
      return;
  }
}

static void take_turns(const void *job, int64_t begin, int64_t end, int thread) {
  (void)begin, (void)end;
  schedule *s = *(schedule *const *)job;
  for (int k; !s->should_stop && (k = s->next++) < s->length;)
    take_turn(s, &s->queue[k], thread);
  // This thread has nothing to do until the host has answered.
  if (s->needs_host)
    s->should_stop = true;
}

static int compare_turns(const void *a, const void *b) {
  const int64_t lead = ct_progress_of(((const turn *)a)->chain).iterations -
                       ct_progress_of(((const turn *)b)->chain).iterations;
  return (lead > 0) - (lead < 0);
}

bool ct_run_chains(ct_chain *const *chains, int count, ct_evaluator evaluate, void *model,
                   double seconds, bool *is_waiting) {
  schedule s = {ct_workspace(count, sizeof(turn)), 0, evaluate, model,
                .deadline = ct_nanoseconds() + (int64_t)(1e9 * seconds)};
  if (!s.queue)
    return false;
  for (int k = 0; k < count; k++) {
    is_waiting[k] = false;
    if (!ct_chain_is_done(chains[k]))
      s.queue[s.length++] = (turn){chains[k], &is_waiting[k]};
  }
  qsort(s.queue, (size_t)s.length, sizeof(turn), compare_turns);
  const int threads = ct_count_chain_threads(chains, count);
  schedule *const job = &s;
  // If only one thread would run chains, the engine is not shared, so that the model's kernels can
  // use all threads.
  if (threads > 1)
    ct_share_engine((ct_work){threads, 1 << 20, threads, false}, take_turns, &job);
  else
    take_turns(&job, 0, 1, 0);
  return !s.has_failed || CT_FAIL(CT_ERROR_MEMORY, "There is no memory left for the warm-up.");
}
