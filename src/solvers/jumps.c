#include <math.h>

#include "solvers/solvers.h"

enum { HALVINGS = 56 };

// The smallest change that counts as a jump, as a share of the output's usual size.
static const double least_jump = 1e-7;

typedef struct {
  double *input, *output;
} point;

static bool call_at(ct_caller *caller, point at) {
  ct_copy_doubles(caller->input, at.input, caller->f->inputs);
  return ct_call(caller, at.output);
}

static double distance(const ct_caller *caller, point a, point b, const double *sizes) {
  double largest = 0;
  for (int64_t i = 0; i < caller->f->outputs; i++)
    largest = fmax(largest, fabs(a.output[i] - b.output[i]) / sizes[i]);
  return largest;
}

// The `ends` lie on either side of a jump. This changes the inputs from `first` to `end` by a tiny
// `share`, and sets `has_moved` if the jump is then no longer between the ends. Equal inputs get
// equal changes, since each branch has its own copy of a parameter.
static bool nudge(ct_caller *caller, const point ends[2], point spare, const double *sizes,
                  int64_t first, int64_t end, double share, bool *has_moved) {
  const double jump = distance(caller, ends[0], ends[1], sizes);
  const point found[] = {spare, {NULL, spare.output + caller->f->outputs}};
  for (int k = 0; k < 2; k++) {
    ct_copy_doubles(caller->input, ends[k].input, caller->f->inputs);
    for (double *x = caller->input + first; x < caller->input + end; x++) {
      if (isfinite(*x))
        *x += share * (*x == 0 ? 0.1 : *x * (1.5 + sin(1e3 * log(fabs(*x)))));
    }
    if (!ct_call(caller, found[k].output))
      return *has_moved = ct_excuse_miss(caller);
  }
  *has_moved = *has_moved || distance(caller, found[0], found[1], sizes) < jump / 2;
  return true;
}

static bool mark_inputs_moving_jump(ct_caller *caller, const point ends[2], point spare,
                                    const double *sizes, double *marks) {
  const int64_t first = caller->f->held, end = caller->f->root->inputs;
  bool can_move = false;
  if (!nudge(caller, ends, spare, sizes, first, end, 1e-8, &can_move))
    return false;
  for (int64_t i = first; can_move && i < end; i++) {
    bool has_moved = false;
    if (!nudge(caller, ends, spare, sizes, i, i + 1, 1e-8, &has_moved) ||
        !nudge(caller, ends, spare, sizes, i, i + 1, -1e-8, &has_moved))
      return false;
    if (has_moved)
      marks[i - first] = NAN;
  }
  return true;
}

// Bisects between `a` and `b`, and always keeps the half in which the outputs change more. A change
// that is still there after all halvings is a jump.
static bool bisect(ct_caller *caller, point a, point b, point middle, const double *sizes,
                   double *marks) {
  if (!call_at(caller, a) || !call_at(caller, b))
    return false;
  for (int k = 0; k < HALVINGS; k++) {
    if (distance(caller, a, b, sizes) < least_jump)
      return true;
    for (int64_t i = 0; i < caller->f->inputs; i++)
      middle.input[i] = a.input[i] == b.input[i] ? a.input[i] : (a.input[i] + b.input[i]) / 2;
    if (!call_at(caller, middle))
      return false;
    point *left_out =
        distance(caller, a, middle, sizes) > distance(caller, middle, b, sizes) ? &b : &a;
    const point spare = *left_out;
    *left_out = middle;
    middle = spare;
  }
  return distance(caller, a, b, sizes) < least_jump ||
         mark_inputs_moving_jump(caller, (point[]){a, b}, middle, sizes, marks);
}

// Each point has room for two sets of outputs, because nudge() puts both of its results in the
// spare one.
bool ct_mark_moving_jump(ct_caller *caller, double *a, double *b, const double *sizes,
                         double *marks) {
  const int64_t n = 2 * caller->f->outputs;
  double *memory = ct_doubles(3 * n + caller->f->inputs);
  return memory && (bisect(caller, (point){a, memory}, (point){b, memory + n},
                           (point){memory + 3 * n, memory + 2 * n}, sizes, marks) ||
                    ct_excuse_miss(caller));
}
