// The function that a solver calls: a user's closure, recorded as graphs and compiled to plans.
//
// It maps one float64 vector to another. The input holds the *arguments* that the solver supplies,
// and then the closure's parameters (graph/hoist.h). A graph holds for one way through the
// closure's `if`s, so there is a *branch* for each way that the solver has met.
//
// Derivatives of a solution come from solving again, with a callback that is derived from this one.
// The first few inputs, such as time, are *held*: nothing is differentiated by them. The others are
// free.
#ifndef CT_CALLBACK_H
#define CT_CALLBACK_H

#include "graph/hoist.h"
#include "plan/apart.h"

typedef enum {
  // This callback also takes a weight for each output, and gives the gradient of their weighted
  // sum.
  CT_GRADIENT,
  // This callback also takes a direction for the free inputs. It gives the outputs, and then their
  // slopes along that direction.
  CT_TANGENT,
  CT_DERIVATIONS
} ct_derivation;

typedef struct {
  ct_hoisted body;
  int64_t first;  // where its parameters start in the input
  double *sample; // an input at which it holds, up to its last parameter
  int64_t sample_length;
} ct_branch;

typedef struct ct_callback ct_callback;
struct ct_callback {
  const ct_callback *self; // tells a handle from a copy of one
  ct_callback *root, *parent, *derived[CT_DERIVATIONS];
  ct_derivation derivation; // from its parent
  int64_t arguments, held, inputs, outputs;
  CT_LIST(ct_branch) branches; // of the root alone
  CT_LIST(ct_replay_plan *) plans;
  ct_replay_plan *batch_plan; // see ct_start_batches()
  bool has_tried_batches;
};

// A *handle* is a tensor whose buffer owns a callback. As an input of operations, it keeps that
// alive in histories, graphs and plans.
ct_tensor *ct_new_callback(int64_t arguments, int64_t held, int64_t outputs);
ct_callback *ct_callback_of(const ct_tensor *handle);

// Takes over `graph`, which was recorded at `arguments`. Gives the parameters that it adds to the
// input. No operation may have recorded the callback yet.
ct_tensor *ct_add_branch(ct_callback *f, ct_graph *graph, ct_tensor *arguments);

// Returns a derived callback, which is made when it is first asked for. That first call must come
// from the host's thread. `f` may be NULL.
ct_callback *ct_derive(ct_callback *f, ct_derivation derivation);

// A *miss* is a call at which no branch has held. This notes the arguments of that call.
typedef struct {
  bool has_happened;
  double *arguments;
} ct_miss;

// What one thread needs to call a callback. It lasts as long as the current scope.
typedef struct {
  ct_callback *f;
  double *input; // for the solver to fill
  ct_plan_runner *runners;
  int64_t last, calls; // the plan that held last, and the number of calls
  ct_miss *miss;
} ct_caller;

// `f` may be NULL.
bool ct_start_calls(ct_caller *caller, ct_callback *f, ct_miss *miss);
// False after a miss or an error.
bool ct_call(ct_caller *caller, double *output);
// Forgets the last failure if it was a miss, and returns whether it was.
bool ct_excuse_miss(const ct_caller *caller);

// This is for a callback with one argument, which is held. It starts a runner that takes `size`
// arguments and then the free inputs, and gives the outputs for each. It is several times as fast
// as that many calls. Its plan is NULL unless the callback is small, has one branch, and can be
// batched. `size` must be the same in every call, since the plan is made only once.
bool ct_start_batches(ct_plan_runner *runner, ct_callback *f, int64_t size);

static inline double *ct_doubles(int64_t count) {
  return ct_workspace(count + 1, sizeof(double));
}

// Most copies are of two or three numbers. Compilers would turn a plain loop into a call of
// memmove(), which `volatile` prevents.
static inline void ct_copy_doubles(double *to, const double *from, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    to[i] = ((const volatile double *)from)[i];
}

static inline void ct_fill_doubles(double *to, double value, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    to[i] = value;
}

#endif
