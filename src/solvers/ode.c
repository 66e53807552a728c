// Differential equations by the explicit Runge-Kutta pair of orders 5 and 4 of Dormand and Prince
// (1980). Steps end on every time that is asked for. A gradient runs through the steps backwards.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "solvers/solvers.h"

enum { STAGES = 6, MOST_STEPS = 100000 };

// `shares` has the time of each stage as a share of the step, and `tableau` the weights of the
// earlier stages in it. The last row gives the new states, whose rates are the first stage of the
// next step.
static const double shares[STAGES + 1] = {0, 1. / 5, 3. / 10, 4. / 5, 8. / 9, 1, 1};
static const double tableau[STAGES + 1][STAGES] = {
    {0},
    {1. / 5},
    {3. / 40, 9. / 40},
    {44. / 45, -56. / 15, 32. / 9},
    {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
    {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
    {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84}};
static const double error_weights[STAGES + 1] = {
    71. / 57600, 0, -71. / 16695, 71. / 1920, -17253. / 339200, 22. / 525, -1. / 40};

// A gradient keeps a record of each step. It starts with these numbers, and goes on with the states
// of the step's stages.
enum { TIME, LENGTH, ROW, HEADER };

typedef struct {
  const ct_ode *ode;
  ct_caller caller;
  // `count` states are solved for. The first `wanted` of them were asked for, and the others are
  // the tangent that a gradient adds. Each `block` of them is as long as the states of the user's
  // equations.
  int64_t count, wanted, block;
  double *states, *rates; // of each stage
  double *peaks;          // the largest size so far in each block
  double time, step;
  int64_t steps;
  // These are set only for a gradient: a caller of the rates without the tangent, which looks for
  // jumps; the marks of ct_mark_moving_jump(); and the records of the steps.
  ct_caller *plain;
  double *marks;
  CT_LIST(double) kept;
} solver;

static int64_t block_length(const ct_callback *f) {
  return f->root->inputs - 1;
}

static void set_states(const ct_caller *caller, double time, const double *states, int64_t count) {
  const int64_t block = caller->f->arguments - 1;
  caller->input[0] = time;
  for (int64_t first = 0, place = 1; first < count; first += block) {
    ct_copy_doubles(caller->input + place, states + first, block);
    place += block_length(caller->f);
  }
}

static bool find_rates(solver *s, int stage, double time) {
  const double *states = s->states + stage * s->count;
  double *rates = s->rates + stage * s->count;
  for (int64_t i = 0; i < s->block; i++) {
    if (!isfinite(states[i])) {
      ct_fill_doubles(rates, NAN, s->count);
      return true;
    }
  }
  set_states(&s->caller, time, states, s->count);
  return ct_call(&s->caller, rates);
}

static bool run_stages(solver *s, double step) {
  const int64_t n = s->count;
  for (int stage = 1; stage <= STAGES; stage++) {
    for (int64_t i = 0; i < n; i++) {
      double rate = 0;
      for (int k = 0; k < stage; k++)
        rate += tableau[stage][k] * s->rates[k * n + i];
      s->states[stage * n + i] = s->states[i] + step * rate;
    }
    if (!find_rates(s, stage, s->time + shares[stage] * step))
      return false;
  }
  return true;
}

static double larger(double a, double b) {
  return b > a ? b : a;
}

// Returns the largest error of the step, divided by the tolerance. Errors are relative, since a
// tangent may have any scale, but a state that is tiny beside the others of its block needs fewer
// digits. A tangent that is not finite is ignored.
static double measure_error(const solver *s, double step) {
  const int64_t n = s->count;
  const double *old = s->states, *next = s->states + STAGES * n;
  double worst = 0;
  for (int64_t first = 0; first < n; first += s->block) {
    double largest = 1e-9 * s->peaks[first / s->block];
    for (int64_t i = first; i < first + s->block; i++)
      largest = larger(largest, fabs(next[i]));
    const double tiny = first == 0 ? fmin(1e-3 * largest, s->ode->negligible) : 1e-3 * largest;
    const double slack = first < s->wanted ? 1 : 10;
    for (int64_t i = first; i < first + s->block; i++) {
      double rate = 0;
      for (int k = 0; k <= STAGES; k++)
        rate += error_weights[k] * s->rates[k * n + i];
      if (first == 0 && !isfinite(rate))
        return INFINITY;
      const double size = larger(fabs(old[i]), fabs(next[i])) + tiny + 1e-290;
      worst = larger(worst, isfinite(rate) ? fabs(step * rate) / size / slack : 0);
    }
  }
  return worst / s->ode->tolerance;
}

static bool check_for_jump(const solver *s, double step) {
  const ct_ode *ode = s->ode;
  const int64_t length = s->plain->f->inputs, last = STAGES * s->count;
  double *a = ct_doubles(2 * length + s->wanted);
  if (!a)
    return false;
  double *b = a + length, *sizes = b + length;
  ct_copy_doubles(s->plain->input + 1, ode->start, length - 1);
  set_states(s->plain, s->time, s->states, s->wanted);
  ct_copy_doubles(a, s->plain->input, length);
  set_states(s->plain, s->time + step, s->states + last, s->wanted);
  ct_copy_doubles(b, s->plain->input, length);
  const double span = fabs(ode->times[ode->time_count - 1] - ode->times[0]);
  for (int64_t i = 0; i < s->wanted; i++) {
    const double state = fabs(s->states[i]) + 1e-6 * s->peaks[i / s->block];
    sizes[i] = fabs(s->rates[i]) + fabs(s->rates[last + i]) + state / span + 1e-290;
  }
  return ct_mark_moving_jump(s->plain, a, b, sizes, s->marks);
}

// `row` is the number of the requested time at which the step ends, or -1 if it ends between two.
static bool keep_step(solver *s, double step, int64_t row) {
  if (!CT_RESERVE(s->kept, HEADER + STAGES * s->wanted))
    return false;
  double *own = s->kept.at + s->kept.count;
  ct_copy_doubles(own, (double[]){s->time, step, (double)row}, HEADER);
  for (int stage = 0; stage < STAGES; stage++)
    ct_copy_doubles(own + HEADER + stage * s->wanted, s->states + stage * s->count, s->wanted);
  s->kept.count += HEADER + STAGES * s->wanted;
  return true;
}

// The tangent that a gradient carries is perturbed a little after each step. If it settled to the
// last digit, its error would no longer reveal a step that is too long to be stable.
static void accept_step(solver *s) {
  ct_copy_doubles(s->states, s->states + STAGES * s->count, s->count);
  for (int64_t i = s->wanted; i < s->count; i++)
    s->states[i] *= 1 + s->ode->tolerance * (double)((i + 3 * s->steps) % 7 - 3);
  ct_copy_doubles(s->rates, s->rates + STAGES * s->count, s->count);
  for (int64_t first = 0, b = 0; first < s->count; first += s->block, b++) {
    for (int64_t i = first; i < first + s->block; i++)
      s->peaks[b] = larger(s->peaks[b], fabs(s->states[i]));
  }
}

// Takes steps up to the requested time number `row`. If the error is too large even for a step that
// is as short as doubles allow, the rates have a jump there, and the step is accepted.
static bool advance(solver *s, int64_t row) {
  const double end = s->ode->times[row], interval = fabs(end - s->time);
  const double shortest = 8 * DBL_EPSILON * fmax(fabs(end), interval);
  for (int failures = 0;;) {
    if (++s->steps > MOST_STEPS + 4 * s->ode->time_count)
      return CT_FAIL(CT_ERROR_VALUE,
                     "The equations are stiff: an explicit method is only at time %g after %d "
                     "steps.",
                     s->time, MOST_STEPS);
    const double left = end - s->time;
    const double length = fmax(fmin(s->step, s->ode->longest_step), shortest);
    const bool is_last = fabs(left) <= 1.01 * length;
    const double step = is_last ? left : copysign(fmin(length, fabs(left) / 2), left);
    if (!run_stages(s, step))
      return false;
    const double error = measure_error(s, step);
    const double growth = fmin(fmax(0.85 * pow(error, -0.2), 0.1), failures > 0 ? 1 : 6);
    const bool can_shrink = fabs(step) > 1.01 * shortest;
    if (isinf(error) && !can_shrink)
      return CT_FAIL(CT_ERROR_VALUE, "The solution is not finite at time %g.", s->time);
    if (error > 1 && can_shrink) {
      if (s->plain && error > 20 && fabs(step) < 1e-3 * interval && !check_for_jump(s, step))
        return false;
      s->step = fabs(step) * growth;
      failures++;
      continue;
    }
    if (s->plain && !keep_step(s, step, is_last ? row : -1))
      return false;
    accept_step(s);
    s->step = fmax(fabs(step) * growth, is_last && growth >= 1 ? s->step : 0);
    s->time = is_last ? end : s->time + step;
    failures = 0;
    if (is_last)
      return true;
  }
}

// The input of `s->caller` must hold the free inputs at the first time. `states` gets a row for
// each time, unless it is NULL.
static bool solve(solver *s, double *states) {
  const ct_ode *ode = s->ode;
  const ct_callback *f = s->caller.f;
  const int64_t n = s->count = f->outputs;
  s->wanted = ode->rates->outputs;
  s->block = f->arguments - 1;
  if (!(s->states = ct_doubles((2 * STAGES + 3) * n)))
    return false;
  s->rates = s->states + (STAGES + 1) * n;
  s->peaks = s->rates + (STAGES + 1) * n;
  ct_fill_doubles(s->peaks, 0, n);
  for (int64_t i = 0; i < n; i++)
    s->states[i] = s->caller.input[1 + i / s->block * block_length(f) + i % s->block];
  s->time = ode->times[0];
  s->step = 0.01 * fabs(ode->times[ode->time_count > 1] - s->time);
  if (!find_rates(s, 0, s->time))
    return false;
  for (int64_t row = 0; row < ode->time_count; row++) {
    if (row > 0 && !advance(s, row))
      return false;
    if (states)
      ct_copy_doubles(states + row * n, s->states, n);
  }
  return true;
}

bool ct_solve_ode(const ct_ode *ode, double *states) {
  solver s = {.ode = ode};
  if (!ct_start_calls(&s.caller, ode->rates, ode->miss))
    return false;
  ct_copy_doubles(s.caller.input + 1, ode->start, ode->rates->inputs - 1);
  return solve(&s, states);
}

// Takes the gradient back through one step. `by_states` is the gradient by the states after the
// step, and becomes the gradient by those before it. The gradient by the parameters is added to
// `gradient`. `by_stages` has room for each stage, and then for the callback's output.
static bool undo_step(ct_caller *caller, const double *step, double *by_states, double *by_stages,
                      double *gradient) {
  const ct_callback *rates = caller->f->parent;
  const int64_t n = rates->outputs, block = rates->arguments - 1, length = block_length(rates);
  double *weights = caller->input + rates->inputs, *found = by_stages + STAGES * n;
  for (int stage = STAGES - 1; stage >= 0; stage--) {
    for (int64_t i = 0; i < n; i++) {
      double sum = tableau[STAGES][stage] * by_states[i];
      for (int later = stage + 1; later < STAGES; later++)
        sum += tableau[later][stage] * by_stages[later * n + i];
      weights[i] = step[LENGTH] * sum;
    }
    set_states(caller, step[TIME] + shares[stage] * step[LENGTH], step + HEADER + stage * n, n);
    if (!ct_call(caller, found))
      return false;
    for (int64_t first = 0, place = 0; first < n; first += block, place += length) {
      ct_copy_doubles(by_stages + stage * n + first, found + place, block);
      for (int64_t i = place + block; i < place + length; i++)
        gradient[i] += found[i];
    }
  }
  for (int stage = 0; stage < STAGES; stage++) {
    for (int64_t i = 0; i < n; i++)
      by_states[i] += by_stages[stage * n + i];
  }
  return true;
}

static bool undo_steps(const solver *s, ct_caller *caller, const double *weights,
                       double *gradient) {
  const int64_t n = s->wanted, record = HEADER + STAGES * n;
  double *by_states = ct_doubles((STAGES + 1) * n + caller->f->outputs);
  if (!by_states)
    return false;
  ct_fill_doubles(by_states, 0, n);
  for (int64_t place = s->kept.count - record; place >= 0; place -= record) {
    const double *step = s->kept.at + place;
    for (int64_t i = 0; step[ROW] >= 0 && i < n; i++)
      by_states[i] += weights[(int64_t)step[ROW] * n + i];
    if (!undo_step(caller, step, by_states, by_states + n, gradient))
      return false;
  }
  for (int64_t i = 0; i < n; i++)
    gradient[i / s->block * block_length(caller->f) + i % s->block] = by_states[i] + weights[i];
  return true;
}

// Steps that suit the states can be far too long for their derivatives, as at an equilibrium. So
// the steps are chosen to suit a tangent as well, in a direction that moves every input.
bool ct_ode_gradient(const ct_ode *ode, const double *weights, double *gradient) {
  const int64_t count = ode->rates->inputs - 1;
  ct_caller plain, backward;
  solver s = {.ode = ode, .plain = &plain, .marks = ct_doubles(count)};
  if (!s.marks || !ct_start_calls(&plain, ode->rates, ode->miss) ||
      !ct_start_calls(&s.caller, ct_derive(ode->rates, CT_TANGENT), ode->miss) ||
      !ct_start_calls(&backward, ct_derive(ode->rates, CT_GRADIENT), ode->miss))
    return false;
  for (int64_t i = 0; i < count; i++) {
    const double x = s.caller.input[1 + i] = backward.input[1 + i] = ode->start[i];
    const double size = !isfinite(x) ? 0 : x != 0 ? fabs(x) : i < block_length(ode->rates);
    s.caller.input[1 + count + i] = size * (1 + 0.5 * sin(12.9898 * (double)(i + 1)));
  }
  ct_fill_doubles(gradient, 0, count);
  ct_fill_doubles(s.marks, 0, count);
  bool has_weight = false;
  for (int64_t i = 0; i < ode->time_count * ode->rates->outputs; i++)
    has_weight |= weights[i] != 0;
  const bool succeeded =
      !has_weight || (solve(&s, NULL) && undo_steps(&s, &backward, weights, gradient));
  free(s.kept.at);
  // Any input may move the states. So if the place of a jump depends on a state, the whole gradient
  // becomes NaN.
  double by_states = 0;
  for (int64_t i = 0; i < ode->rates->arguments - 1; i++)
    by_states += s.marks[i];
  for (int64_t i = 0; i < count; i++)
    gradient[i] += s.marks[i] + by_states;
  return succeeded;
}
