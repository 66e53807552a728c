// The tree is usually built by recursion. Here a stack of spans takes its place, so that the
// trajectory can wait for each evaluation: two spans of one length merge as the digits of a binary
// counter carry.
#include "sampler/trajectory.h"

// The error in the energy that counts as a divergence.
static const double DIVERGENCE = 1000;

bool ct_allocate_trajectory(ct_trajectory *t) {
  const int64_t n = t->settings->size, values = t->settings->value_count;
  const int spans = t->settings->most_depth + 1;
  double *rest = t->memory = ct_new_vector(2 * (5 * n + values) + 3 * n * spans);
  if (!rest)
    return false;
  for (int k = 0; k < 2; k++) {
    double *end = ct_take_vector(&rest, 3 * n), *own = ct_take_vector(&rest, 2 * n + values);
    t->ends[k] = (ct_particle){end, end + n, end + 2 * n};
    *(k ? &t->proposal : &t->draw) =
        (ct_candidate){.position = own, .gradient = own + n, .values = own + 2 * n};
  }
  for (int k = 0; k < spans; k++, rest += 3 * n)
    t->spans[k] = (ct_span){rest, rest + n, rest + 2 * n};
  return true;
}

static void keep_candidate(const ct_trajectory *t, const ct_evaluation *evaluation,
                           ct_candidate *candidate) {
  candidate->potential = evaluation->potential;
  candidate->log_jacobian = evaluation->log_jacobian;
  ct_copy_vector(candidate->position, ct_trajectory_position(t), t->settings->size);
  ct_copy_vector(candidate->values, evaluation->values, t->settings->value_count);
  for (int64_t i = 0; i < t->settings->size; i++)
    candidate->gradient[i] = ct_finite_or_zero(evaluation->gradient[i]);
}

void ct_place_draw(ct_trajectory *t, const ct_evaluation *evaluation) {
  keep_candidate(t, evaluation, &t->draw);
}

static void swap_vectors(double **a, double **b) {
  double *old = *a;
  *a = *b;
  *b = old;
}

// Pushes a span of one step, which is the moving end of the trajectory.
static void push_span(ct_trajectory *t) {
  const ct_span *span = &t->spans[t->span_count++];
  const double *momentum = t->ends[t->side].momentum;
  ct_copy_vector(span->first, momentum, t->settings->size);
  ct_copy_vector(span->last, momentum, t->settings->size);
  ct_copy_vector(span->sum, momentum, t->settings->size);
}

// Joins the last two spans. Returns false if the joined span makes a U-turn, or if either span does
// together with the nearest step of the other. Without the last two tests, a trajectory can go
// round a normal posterior many times.
static bool merge_spans(ct_trajectory *t) {
  const int64_t n = t->settings->size;
  ct_span *later = &t->spans[--t->span_count], *earlier = later - 1;
  const ct_span a = *earlier, b = *later;
  const double first_along_a = ct_dot_vectors(a.first, a.sum, n);
  const double last_along_b = ct_dot_vectors(b.last, b.sum, n);
  const bool goes_on =
      first_along_a + ct_dot_vectors(a.first, b.sum, n) > 0 &&
      last_along_b + ct_dot_vectors(b.last, a.sum, n) > 0 &&
      first_along_a + ct_dot_vectors(a.first, b.first, n) > 0 &&
      last_along_b + ct_dot_vectors(b.last, a.last, n) > 0 &&
      ct_dot_vectors(b.first, a.sum, n) + ct_dot_vectors(b.first, b.first, n) > 0 &&
      ct_dot_vectors(a.last, b.sum, n) + ct_dot_vectors(a.last, a.last, n) > 0;
  ct_add_multiple(a.sum, 1, b.sum, n);
  swap_vectors(&earlier->last, &later->last);
  return goes_on;
}

// Half of all merges join two single steps, for which the three tests of merge_spans() are the
// same. So the first step of a pair only notes its momentum, and the second makes the span.
static bool pair_steps(ct_trajectory *t) {
  const int64_t n = t->settings->size;
  const ct_span *span = &t->spans[t->span_count];
  const double *momentum = t->ends[t->side].momentum;
  if (t->subtree_steps % 2 == 1) {
    ct_copy_vector(span->first, momentum, n);
    return true;
  }
  t->span_count++;
  ct_copy_vector(span->last, momentum, n);
  for (int64_t i = 0; i < n; i++)
    span->sum[i] = span->first[i] + momentum[i];
  return ct_dot_vectors(span->first, span->sum, n) > 0 &&
         ct_dot_vectors(momentum, span->sum, n) > 0;
}

static double signed_step(const ct_trajectory *t) {
  return t->side ? t->step_size : -t->step_size;
}

static void start_step(ct_trajectory *t) {
  t->has_escaped = !ct_start_step(t->metric, &t->ends[t->side], signed_step(t));
}

static void start_subtree(ct_trajectory *t) {
  const int side = ct_next_uniform(&t->stream) < 0.5;
  if (side != t->side)
    swap_vectors(&t->spans[0].first, &t->spans[0].last);
  t->side = side;
  t->subtree_steps = 0;
  t->subtree_weight = 0;
  start_step(t);
}

void ct_start_trajectory(ct_trajectory *t, double step_size, int most_depth) {
  const int64_t n = t->settings->size;
  const ct_particle *end = &t->ends[0];
  ct_copy_vector(end->position, t->draw.position, n);
  ct_next_normals(&t->stream, end->momentum, n);
  ct_find_force(t->metric, t->draw.gradient, end->force);
  ct_copy_vector(t->ends[1].position, end->position, 3 * n);
  t->step_size = step_size;
  t->most_depth = most_depth;
  t->first_energy = t->draw.energy = t->draw.potential + ct_kinetic_energy(end, n);
  t->span_count = t->depth = 0;
  t->steps = 0;
  t->weight = 1;
  t->total_acceptance = t->largest_error = 0;
  t->is_divergent = t->is_rejected = false;
  push_span(t);
  start_subtree(t);
}

double ct_highest_energy(const ct_trajectory *t) {
  // At a start far from the mode, the energy can be so large that rounding would lose the margin.
  return t->has_escaped ? -INFINITY : t->first_energy + DIVERGENCE + 1e-15 * fabs(t->first_energy);
}

// True with the chance `weight / total`.
static bool wins(ct_trajectory *t, double weight, double total) {
  return weight >= total || ct_next_uniform(&t->stream) * total < weight;
}

// Completes the step. False if it ends the trajectory, and then no point of its subtree counts.
static bool add_point(ct_trajectory *t, const ct_evaluation *evaluation) {
  ct_particle *end = &t->ends[t->side];
  double energy = evaluation->potential;
  t->steps++;
  t->is_rejected = !t->has_escaped && !(energy > -INFINITY);
  if (t->is_rejected)
    return false;
  if (energy < ct_highest_energy(t)) {
    ct_finish_step(t->metric, end, signed_step(t), evaluation->gradient);
    energy += ct_kinetic_energy(end, t->settings->size);
  }
  // An infinite energy does not count as a large error. It means that the step has left the
  // support, which no shorter step size would prevent.
  if (energy < INFINITY && energy - t->first_energy > t->largest_error)
    t->largest_error = energy - t->first_energy;
  t->is_divergent = !(energy < ct_highest_energy(t));
  if (t->is_divergent)
    return false;
  // The limit of 600 keeps the sums of weights finite. A chain that has found its posterior reaches
  // that limit with a chance of exp(-600).
  const double fall = t->first_energy - energy, weight = exp(fall < 600 ? fall : 600);
  t->total_acceptance += weight < 1 ? weight : 1;
  t->subtree_weight += weight;
  if (wins(t, weight, t->subtree_weight)) {
    keep_candidate(t, evaluation, &t->proposal);
    t->proposal.energy = energy;
  }
  t->subtree_steps++;
  if (t->depth == 0) {
    push_span(t);
    return true;
  }
  bool goes_on = pair_steps(t);
  for (int64_t count = t->subtree_steps; goes_on && count % 4 == 0; count /= 2)
    goes_on = merge_spans(t);
  return goes_on;
}

// Joins the finished subtree to the tree, and returns whether the trajectory goes on. The choice of
// the draw favours the new half over the old, which takes the draw further from where it was.
static bool add_subtree(ct_trajectory *t) {
  if (wins(t, t->subtree_weight, t->weight)) {
    const ct_candidate old = t->draw;
    t->draw = t->proposal;
    t->proposal = old;
  }
  t->weight += t->subtree_weight;
  t->depth++;
  return merge_spans(t) && t->depth < t->most_depth;
}

bool ct_extend_trajectory(ct_trajectory *t, const ct_evaluation *evaluation) {
  if (!add_point(t, evaluation))
    return false;
  if (t->subtree_steps < (int64_t)1 << t->depth) {
    start_step(t);
    return true;
  }
  if (!add_subtree(t))
    return false;
  start_subtree(t);
  return true;
}
