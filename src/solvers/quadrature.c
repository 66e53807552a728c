// Adaptive quadrature of several integrands at once. Panels are halved until the rules of Gauss and
// Kronrod agree on each. Towards a singular limit that never happens, but the sums then approach
// the integral like geometric series, whose limit Wynn's epsilon algorithm finds. These are the
// ideas of QUADPACK (Piessens et al. 1983), which R uses.
#include <math.h>
#include <stdlib.h>

#include "solvers/solvers.h"

enum {
  PAIRS = 11,
  POINTS = 2 * PAIRS + 2, // with the ends
  MOST_PANELS = 4000,
  BLIND_DEPTH = 4,         // how deep an integrand that seems to be 0 is searched
  JUMP_DEPTH = 12,         // a panel that is still wrong this deep is searched for a jump
  EXTRAPOLATED_DEPTH = 26, // from this depth on, a panel at a limit is extrapolated
  INNER_DEPTH = 48,
  LIMIT_DEPTH = 200,
  WINDOW = 13
};

// These limit the difference between the two rules, which is far larger than the error of the
// better one.
static const double wanted_error = 1e-9, accepted_error = 1e-5;

// Each row is a pair of points: their distance from the middle of [-1, 1], their weight in
// Kronrod's rule of 21 points, and that in Gauss's rule of 10. The middle point counts as a pair
// too, and so has half its weight.
static const double rule[PAIRS][3] = {
    {0.995657163025808081, 0.0116946388673718743, 0},
    {0.973906528517171720, 0.0325581623079647275, 0.0666713443086881376},
    {0.930157491355708226, 0.0547558965743519960, 0},
    {0.865063366688984511, 0.0750396748109199528, 0.149451349150580593},
    {0.780817726586416897, 0.0931254545836976055, 0},
    {0.679409568299024406, 0.109387158802297642, 0.219086362515982044},
    {0.562757134668604683, 0.123491976262065851, 0},
    {0.433395394129247191, 0.134709217311473326, 0.269266719309996355},
    {0.294392862701460198, 0.142775938577060081, 0},
    {0.148874338981631211, 0.147739104901338491, 0.295524224714752870},
    {0, 0.149445554002916906 / 2, 0}};

// A panel keeps three numbers for every integrand: its integral, the error of that, and the size to
// which errors are compared.
enum { VALUE, ERROR, SIZE, KINDS };

typedef struct {
  double from, to; // `from` is the nearer to 0
  int depth;
} panel;

typedef struct {
  ct_caller *caller;
  int64_t n;
  int unbounded;
  double to_ends[PAIRS];          // the weights that extrapolate the pairs to the panel's ends
  double *rests, *errors, *sizes; // one for each integrand
  CT_LIST(panel) panels;          // the first two are at the limits
  CT_LIST(double) numbers;
  CT_LIST(double) gains[2]; // what each halving of those two has added to the integrals
  double *marks;
  ct_plan_runner batches;
  double *points, *values; // of one panel; the free inputs follow the points
} quadrature;

static double *numbers_of(const quadrature *q, int64_t place, int kind) {
  return q->numbers.at + (place * KINDS + kind) * q->n;
}

static bool are_finite(const double *x, int64_t n) {
  bool all = true;
  for (int64_t i = 0; i < n; i++)
    all &= isfinite(x[i]) != 0;
  return all;
}

// Far out on an infinite range, where R does not look, a factor that overflows often meets one that
// has underflowed. Such a point counts as 0. The last two points are the panel's ends. They serve
// only to estimate its error, so it does not matter if no branch holds there.
static bool call_on_points(const quadrature *q) {
  const bool is_done = q->batches.plan && ct_run_vector(&q->batches, q->points, q->values);
  for (int k = 0; k < POINTS; k++) {
    const double s = q->caller->input[0] = q->points[k];
    const bool is_far = fabs(s) < 0.01 && (q->unbounded & (s > 0 ? 1 : 2));
    double *values = q->values + k * q->n;
    if (!is_done && !ct_call(q->caller, values)) {
      const bool may_miss = k >= 2 * PAIRS || (is_far && q->caller->f->parent);
      if (!may_miss || !ct_excuse_miss(q->caller))
        return false;
      ct_fill_doubles(values, NAN, q->n);
    }
    for (int64_t i = 0; is_far && i < q->n; i++)
      values[i] = isfinite(values[i]) ? values[i] : 0;
  }
  return true;
}

// Computes the numbers of a panel. The rules have no node at its ends, and would miss a jump next
// to one. So the error also compares the values at the ends with what the nodes predict for them.
static bool measure_panel(const quadrature *q, int64_t place) {
  const panel p = q->panels.at[place];
  const double middle = (p.from + p.to) / 2, half = (p.to - p.from) / 2, weight = fabs(half);
  double *value = numbers_of(q, place, VALUE), *error = value + q->n, *size = error + q->n;
  ct_fill_doubles(value, 0, KINDS * q->n);
  for (int k = 0; k < 2 * PAIRS; k++)
    q->points[k] = middle + (k % 2 == 0 ? -half : half) * rule[k / 2][0];
  q->points[POINTS - 2] = p.from == 0 ? 1e-12 * half : p.from;
  q->points[POINTS - 1] = p.to;
  if (!call_on_points(q))
    return false;
  for (int64_t i = 0; i < q->n; i++) {
    const double *at = q->values + i;
    double unseen = at[(POINTS - 2) * q->n] + at[(POINTS - 1) * q->n];
    for (int k = 0; k < PAIRS; k++, at += 2 * q->n) {
      const double pair = at[0] + at[q->n];
      value[i] += weight * rule[k][1] * pair;
      error[i] += weight * (rule[k][1] - rule[k][2]) * pair;
      size[i] += weight * rule[k][1] * fabs(pair);
      unseen -= q->to_ends[k] * pair;
    }
    unseen = fabs(unseen) * weight * (1 - rule[0][0]);
    error[i] = fmax(fabs(error[i]), isfinite(unseen) ? unseen : 0);
  }
  return q->caller->f->parent || are_finite(value, q->n) ||
         CT_FAIL(CT_ERROR_VALUE, "Its function has a value that is not finite.");
}

static bool add_panel(quadrature *q, panel p) {
  if (!CT_RESERVE(q->panels, 1) || !CT_RESERVE(q->numbers, KINDS * q->n))
    return false;
  q->panels.at[q->panels.count++] = p;
  q->numbers.count += KINDS * q->n;
  return measure_panel(q, q->panels.count - 1);
}

static bool look_for_jump(quadrature *q, panel p) {
  const int64_t count = q->caller->f->inputs;
  double *a = ct_doubles(3 * count), *b = a + count, *kept = b + count;
  if (!a)
    return false;
  for (double *copy = a; copy <= kept; copy += count)
    ct_copy_doubles(copy, q->caller->input, count);
  a[0] = p.from;
  b[0] = p.to;
  const bool succeeded = ct_mark_moving_jump(q->caller, a, b, q->sizes, q->marks);
  ct_copy_doubles(q->caller->input, kept, count);
  return succeeded;
}

static bool halve(quadrature *q, int64_t place) {
  const panel p = q->panels.at[place];
  const double middle = (p.from + p.to) / 2;
  const bool is_suspect = place >= 2 && p.depth % JUMP_DEPTH == 0 && p.depth > 0;
  if ((is_suspect && !look_for_jump(q, p)) || (place < 2 && !CT_RESERVE(q->gains[place], q->n)))
    return false;
  double *gain = place < 2 ? q->gains[place].at + q->gains[place].count : NULL;
  if (gain)
    ct_copy_doubles(gain, numbers_of(q, place, VALUE), q->n);
  q->panels.at[place] = (panel){p.from, middle, p.depth + 1};
  if (!measure_panel(q, place) || !add_panel(q, (panel){middle, p.to, gain ? 0 : p.depth + 1}))
    return false;
  const double *outer = numbers_of(q, q->panels.count - 1, VALUE);
  for (int64_t i = 0; gain && i < q->n; i++)
    gain[i] = numbers_of(q, place, VALUE)[i] + outer[i] - gain[i];
  if (gain)
    q->gains[place].count += q->n;
  return true;
}

// Estimates the sum of all terms of a series after `last`, from the `WINDOW - 1` terms that end
// there. Each even column of the epsilon table gives an estimate, and the one that has changed
// least is taken.
static double sum_rest_of_series(const double *last, int64_t stride) {
  double before[WINDOW] = {0}, column[WINDOW] = {0}, best = 0, least = INFINITY;
  for (int k = WINDOW - 2; k >= 0; k--, last -= stride)
    column[k] = column[k + 1] - *last;
  for (int length = WINDOW - 1; length >= 2; length--) {
    for (int k = 0; k < length; k++) {
      const double next = before[k + 1] + 1 / (column[k + 1] - column[k]);
      before[k] = column[k];
      column[k] = next;
    }
    before[length] = column[length];
    const double change = fabs(column[length - 1] - column[length - 2]);
    if ((WINDOW - length) % 2 == 0 && change < least) {
      least = change;
      best = column[length - 1];
    }
  }
  return best;
}

// Adds the rest of the series to the panel at a limit, if that makes it good enough. Near a limit
// other than 0, rounding spoils the deepest panels, so an earlier estimate may be the best.
static void extrapolate(const quadrature *q, int64_t place) {
  const int64_t n = q->n, depth = q->panels.at[place].depth;
  for (int64_t i = 0; i < n; i++) {
    const double *gains = q->gains[place].at + i;
    double *error = numbers_of(q, place, ERROR) + i, since = 0, rest = 0, later[2] = {NAN, NAN};
    double least = fmin(*error, accepted_error * q->sizes[i]);
    bool is_found = false;
    for (int64_t k = depth - 1; k >= WINDOW - 2 && least > wanted_error * q->sizes[i]; k--) {
      // The epsilon algorithm would give a sum even to a divergent series, so the terms must
      // shrink. Tiny terms are allowed to grow, as they may by rounding.
      const double noise = accepted_error * q->sizes[i] / 10;
      if (!(fabs(gains[k * n]) < 0.99 * fabs(gains[(k - 4) * n]) + noise))
        break;
      const double estimate = sum_rest_of_series(gains + k * n, n) - since;
      const double spread = fabs(estimate - later[0]) + fabs(later[0] - later[1]);
      if (spread < least) {
        least = spread;
        rest = later[0];
        is_found = true;
      }
      later[1] = later[0];
      later[0] = estimate;
      since += gains[k * n];
    }
    q->rests[i] = rest;
    q->errors[i] = is_found ? least : *error;
    if (q->errors[i] > accepted_error * q->sizes[i])
      return;
  }
  for (int64_t i = 0; i < n; i++) {
    numbers_of(q, place, VALUE)[i] += q->rests[i];
    numbers_of(q, place, ERROR)[i] = q->errors[i];
  }
  q->panels.at[place].depth = LIMIT_DEPTH;
}

static void add_up(const quadrature *q, int kind, double *totals) {
  ct_fill_doubles(totals, 0, q->n);
  for (int64_t place = 0; place < q->panels.count; place++) {
    for (int64_t i = 0; i < q->n; i++)
      totals[i] += numbers_of(q, place, kind)[i];
  }
}

// Finds the size to which each integrand's errors are compared. One that is tiny beside the others
// may be nothing but rounding errors, so each size includes a share of the largest. Returns whether
// all integrands are 0.
static bool find_sizes(const quadrature *q) {
  add_up(q, SIZE, q->sizes);
  double largest = 0;
  for (int64_t i = 0; i < q->n; i++)
    largest = fmax(largest, isfinite(q->sizes[i]) ? q->sizes[i] : 0);
  for (int64_t i = 0; i < q->n; i++)
    q->sizes[i] += 1e-6 * largest + 1e-290;
  return largest == 0;
}

static bool exceeds(const quadrature *q, const double *errors, double share) {
  for (int64_t i = 0; i < q->n; i++) {
    if (errors[i] > share * q->sizes[i])
      return true;
  }
  return false;
}

static bool refine(quadrature *q) {
  for (int round = 0, halvings = 1; halvings > 0; round++) {
    const bool is_blind = find_sizes(q) && round < BLIND_DEPTH && !q->caller->f->parent;
    const int64_t count = q->panels.count;
    halvings = 0;
    for (int64_t place = 0; place < count && q->panels.count < MOST_PANELS; place++) {
      // An inner panel that was halved this often has a jump or a kink. There the difference
      // between the rules does not overstate the error, so the limit is tighter.
      const panel *p = &q->panels.at[place];
      const double share = place >= 2 && p->depth >= JUMP_DEPTH ? wanted_error / 100 : wanted_error;
      if (!is_blind && !exceeds(q, numbers_of(q, place, ERROR), share))
        continue;
      if (place < 2 && p->depth >= EXTRAPOLATED_DEPTH && p->depth < LIMIT_DEPTH)
        extrapolate(q, place);
      if (p->depth >= (place < 2 ? LIMIT_DEPTH : INNER_DEPTH))
        continue;
      if (!halve(q, place))
        return false;
      halvings++;
    }
  }
  add_up(q, ERROR, q->errors);
  return !exceeds(q, q->errors, accepted_error) ||
         CT_FAIL(CT_ERROR_VALUE, "The integral%s does not converge.",
                 q->caller->f->parent ? " for a derivative of `integrate()`" : "");
}

bool ct_integrate(ct_caller *f, int unbounded, double *integral, double *marks) {
  const int64_t n = f->f->outputs;
  double *memory = ct_doubles((3 + POINTS) * n + POINTS + f->f->inputs);
  if (!memory)
    return false;
  quadrature q = {f,
                  n,
                  unbounded,
                  .rests = memory,
                  memory + n,
                  memory + 2 * n,
                  .marks = marks,
                  .values = memory + 3 * n,
                  .points = memory + (3 + POINTS) * n};
  ct_copy_doubles(q.points + POINTS, f->input + 1, f->f->inputs - 1);
  if (!ct_start_batches(&q.batches, f->f, POINTS))
    return false;
  // The sum of a pair's two values is a function of their squared distance from the middle. These
  // are Lagrange's weights, which extrapolate that function to the ends of a panel.
  for (int k = 0; k < PAIRS; k++) {
    q.to_ends[k] = 1;
    for (int j = 0; j < PAIRS; j++) {
      const double own = rule[k][0] * rule[k][0], other = rule[j][0] * rule[j][0];
      q.to_ends[k] *= j == k ? 1 : (1 - other) / (own - other);
    }
  }
  const bool succeeded =
      add_panel(&q, (panel){0, 1, 0}) && add_panel(&q, (panel){0, -1, 0}) && refine(&q);
  if (succeeded)
    add_up(&q, VALUE, integral);
  free(q.panels.at);
  free(q.numbers.at);
  free(q.gains[0].at);
  free(q.gains[1].at);
  return succeeded;
}
