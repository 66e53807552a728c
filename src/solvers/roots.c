// The methods are those of Brent (1973), "Algorithms for minimization without derivatives",
// chapters 4 and 5. R uses them too, so among several solutions these find the one that R does.
#include <float.h>
#include <math.h>

#include "solvers/solvers.h"

enum { MOST_STEPS = 5000 };

typedef struct {
  double x, y;
} point;

typedef struct {
  ct_caller *caller;
  double *output; // of which only the first counts
  double lower, upper;
  bool has_failed;
} search;

// As in R, a value that is not finite counts as a very large one. After a failed call every value
// is 0, so that a search for a root ends at once.
static point evaluate(search *s, double x) {
  s->caller->input[0] = x;
  s->has_failed = s->has_failed || !ct_call(s->caller, s->output);
  const double y = s->has_failed ? 0 : *s->output;
  return (point){x, isfinite(y) ? y : y == -INFINITY ? -DBL_MAX : DBL_MAX};
}

// Finds the step from `best` by inverse interpolation through two or three points. It is returned
// as a fraction: `x` is the numerator, which is not negative, and `y` the denominator.
static point interpolate(point last, point best, point other) {
  const double half = (other.x - best.x) / 2, s = best.y / last.y;
  double p = 2 * half * s, q = 1 - s;
  if (last.x != other.x) {
    const double u = last.y / other.y, r = best.y / other.y;
    p = s * (2 * half * u * (u - r) - (best.x - last.x) * (r - 1));
    q = (u - 1) * (r - 1) * (s - 1);
  }
  return (point){fabs(p), p > 0 ? -q : q};
}

// Closes in on a root, which stays between `best` and `other`.
static ct_location close_in(search *s, point other, point best) {
  point last = other;
  const double width = s->upper - s->lower;
  for (int k = 0; k < MOST_STEPS; k++) {
    const double last_step = best.x - last.x;
    if (fabs(other.y) < fabs(best.y)) {
      last = best;
      best = other;
      other = last;
    }
    const double least = 2 * DBL_EPSILON * fabs(best.x) + DBL_MIN, half = (other.x - best.x) / 2;
    if (best.y == 0)
      return (ct_location){best.x, 0, true};
    if (fabs(half) <= least)
      break;
    double step = half;
    if (fabs(last_step) >= least && fabs(last.y) > fabs(best.y)) {
      const point f = interpolate(last, best, other);
      if (f.x < 1.5 * half * f.y - fabs(least * f.y) / 2 && f.x < fabs(last_step * f.y / 2))
        step = f.x / f.y;
    }
    last = best;
    best = evaluate(s, best.x + copysign(fmax(fabs(step), least), half));
    if ((best.y > 0) == (other.y > 0))
      other = last;
  }
  // Across a jump, the function changes about as much in this last bracket as in a much wider one.
  const double reach = 1e-6 * fmax(fabs(best.x), fmin(width, 1) * 1e-3);
  const double before = evaluate(s, fmax(best.x - reach, s->lower)).y;
  const double after = evaluate(s, fmin(best.x + reach, s->upper)).y;
  return (ct_location){best.x, 0, fabs(other.y - best.y) <= fabs(after - before) / 4};
}

bool ct_find_root(ct_caller *f, double lower, double upper, ct_location *root) {
  search s = {f, &(double){0}, lower, upper, false};
  const point a = evaluate(&s, lower), b = evaluate(&s, upper);
  if (!s.has_failed && a.y != 0 && b.y != 0 && (a.y > 0) == (b.y > 0))
    return CT_FAIL(CT_ERROR_VALUE, "Its function has the same sign at both ends.");
  *root = close_in(&s, a, b);
  return !s.has_failed;
}

// Finds the step from `best` to the vertex of the parabola through three points. It is returned as
// a fraction: `x` is the numerator, and `y` the denominator, which is not negative.
static point to_vertex(point best, point second, point third) {
  const double r = (best.x - second.x) * (best.y - third.y);
  const double s = (best.x - third.x) * (best.y - second.y);
  const double p = (best.x - third.x) * s - (best.x - second.x) * r, q = 2 * (s - r);
  return (point){q > 0 ? -p : p, fabs(q)};
}

static point evaluate_for_minimum(search *s, double x) {
  const point p = evaluate(s, x);
  return (point){x, p.y == -DBL_MAX ? DBL_MAX : p.y};
}

// Searches for a minimum by golden sections and parabolas. This uses only values, which can place a
// minimum to no more than half the digits of a double.
static double descend(search *s) {
  const double golden = (3 - sqrt(5.0)) / 2;
  double a = s->lower, b = s->upper, step = 0, earlier_step = 0;
  point best = evaluate_for_minimum(s, a + golden * (b - a)), second = best, third = best;
  for (int k = 0; k < MOST_STEPS && !s->has_failed; k++) {
    const double middle = (a + b) / 2, x = best.x;
    const double least = sqrt(DBL_EPSILON) * fabs(x) + 1e-9 * fmin(s->upper - s->lower, 1);
    if (fabs(x - middle) <= 2 * least - (b - a) / 2)
      break;
    const point f = fabs(earlier_step) > least ? to_vertex(best, second, third) : (point){0, 0};
    if (fabs(f.x) < fabs(f.y * earlier_step / 2) && f.x > f.y * (a - x) && f.x < f.y * (b - x)) {
      earlier_step = step;
      step = f.x / f.y;
      if (fmin(x + step - a, b - x - step) < 2 * least)
        step = x < middle ? least : -least;
    } else {
      earlier_step = (x < middle ? b : a) - x;
      step = golden * earlier_step;
    }
    const point next = evaluate_for_minimum(s, x + (fabs(step) >= least ? step
                                                    : step > 0          ? least
                                                                        : -least));
    if (next.y <= best.y) {
      *(next.x < x ? &b : &a) = x;
      third = second;
      second = best;
      best = next;
      continue;
    }
    *(next.x < x ? &a : &b) = next.x;
    if (next.y <= second.y || second.x == x) {
      third = second;
      second = next;
    } else if (next.y <= third.y || third.x == x || third.x == second.x) {
      third = next;
    }
  }
  return best.x;
}

// descend() gives half the digits of the minimum, and the root of the slope gives the others. As in
// R, the function is never called on an end, so a minimum there lies just inside.
bool ct_find_minimum(ct_caller *f, ct_caller *slope, double lower, double upper,
                     ct_location *minimum) {
  if (!isfinite(lower) || !isfinite(upper) || lower >= upper)
    return CT_FAIL(CT_ERROR_VALUE, "Its interval is empty or not finite.");
  search values = {f, &(double){0}, lower, upper, false};
  const double start = descend(&values), gap = 1e-15 * fmin(upper - lower, 1);
  search s = {slope, ct_doubles(slope->f->outputs), nextafter(lower + gap, upper),
              nextafter(upper - gap, lower), false};
  if (values.has_failed || !s.output)
    return false;
  point near = evaluate(&s, start), far = near;
  const int side = near.y > 0 ? -1 : 1;
  const double end = side < 0 ? s.lower : s.upper;
  for (double step = 1e-7 * fabs(start) + 1e7 * gap; far.y * side < 0 && far.x != end; step *= 4) {
    near = far;
    far = evaluate(&s, step < fabs(end - near.x) ? near.x + side * step : end);
  }
  if (far.y * side < 0)
    *minimum = (ct_location){end, side, true};
  else if (far.y == DBL_MAX || near.y == DBL_MAX)
    *minimum = (ct_location){start, 0, false};
  else
    *minimum = close_in(&s, near, far);
  return !s.has_failed;
}
