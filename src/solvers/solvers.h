// Roots, minima, integrals and differential equations of callbacks, on plain numbers. Each is
// solved far more precisely than R does by default, so that it is a smooth function of its
// parameters. All may run on any thread, and return false after a miss or an error.
#ifndef CT_SOLVERS_H
#define CT_SOLVERS_H

#include "solvers/callback.h"

// How often the host's thread has run a solver.
extern int64_t ct_solver_runs;

// jumps.c

// Looks for a jump of the callback between the inputs `a` and `b`. If its place depends on a free
// input, a solution's derivative by that input has a term which the callback's does not show. The
// element of `marks` for that input then becomes NaN. `sizes` has a usual size of each output. `a`
// and `b` are overwritten, and so is the caller's input.
bool ct_mark_moving_jump(ct_caller *caller, double *a, double *b, const double *sizes,
                         double *marks);

// roots.c. The callback has one argument and one output, and its parameters are in the input.

typedef struct {
  double at;
  int end;        // -1 or 1 for a minimum on the lower or the upper end, and otherwise 0
  bool is_smooth; // it is not on a jump, nor a minimum on a kink
} ct_location;

// The callback must have values of opposite signs at the two ends.
bool ct_find_root(ct_caller *f, double lower, double upper, ct_location *root);
// `slope` calls the gradient of `f`, with the weight 1.
bool ct_find_minimum(ct_caller *f, ct_caller *slope, double lower, double upper,
                     ct_location *minimum);

// quadrature.c

// Integrates from -1 to 1 over the callback's one argument, which is held. Each half of that range
// stands for one half of the user's range, and is turned so that the user's limit lies at 0, where
// doubles are dense. `unbounded` has the bit 1 if the limit of the positive half is infinite, and 2
// for the other. `marks` are as in ct_mark_moving_jump().
bool ct_integrate(ct_caller *f, int unbounded, double *integral, double *marks);

// ode.c

// The arguments of the root callback are time, which is held, and the states. It gives their rates.
// So the free inputs of a tangent of it are blocks, each of states and then parameters.
typedef struct {
  ct_callback *rates;
  ct_miss *miss;
  const double *start; // the free inputs at the first time
  const double *times;
  int64_t time_count;
  double tolerance, negligible, longest_step;
} ct_ode;

// `states` has a row for each time.
bool ct_solve_ode(const ct_ode *ode, double *states);
// The gradient by `start` of the sum of those states times `weights`. It is NaN by the inputs that
// move a jump of the rates.
bool ct_ode_gradient(const ct_ode *ode, const double *weights, double *gradient);

#endif
