// Each chain is split into halves, without the middle draw of an odd length. A variable's draws are
// sorted once, which gives its quantiles and its ranks. The ranks of its distances from the median
// then take only a merge.
#include "sampler/convergence.h"

#include <math.h>
#include <stdlib.h>

#include "core/bits.h"
#include "core/parallel.h"
#include "core/scope.h"
#include "sampler/autocorrelation.h"
#include "sampler/vectors.h"

typedef struct {
  double value;
  int64_t place;
} draw;

// What one thread works on.
typedef struct {
  const ct_description *description;
  const double *x; // the variable's draws
  int64_t total;   // their number
  draw *sorted, *spare;
  ct_series halves;
  double *work;
} variable;

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, PLACE_BITS = 64 - 2 * DIGIT_BITS };

static int compare_draws(const void *a, const void *b) {
  const double x = ((const draw *)a)->value, y = ((const draw *)b)->value;
  return (x > y) - (x < y);
}

// Sorts draws that are nearly in order. It gives up and returns false if that takes 64 moves for
// each draw.
static bool sort_by_insertion(draw *draws, int64_t n) {
  int64_t moves = 0;
  for (int64_t i = 1; i < n && moves < 64 * n; i++) {
    const draw moving = draws[i];
    int64_t at = i;
    for (; at > 0 && draws[at - 1].value > moving.value; at--, moves++)
      draws[at] = draws[at - 1];
    draws[at] = moving;
  }
  return moves < 64 * n;
}

// A radix sort of all 64 bits would take most of the time. So the key is a draw's distance from the
// first draw, as a float, of which only the leading 22 bits are sorted. Those tell nearly all draws
// apart, and an insertion sort does the rest.
static void sort_draws(const variable *v) {
  const int64_t n = v->total;
  const double origin = isfinite(v->x[0]) ? v->x[0] : 0;
  uint64_t *keys = (uint64_t *)v->spare, *halfway = keys + n;
  int64_t next[2][DIGITS + 1] = {{0}};
  for (int64_t i = 0; i < n; i++) {
    const uint64_t key = ct_key_f32((float)(v->x[i] - origin)) >> (32 - 2 * DIGIT_BITS);
    keys[i] = key << PLACE_BITS | (uint64_t)i;
    next[0][key % DIGITS + 1]++;
    next[1][key / DIGITS + 1]++;
  }
  for (int digit = 1; digit < DIGITS; digit++) {
    next[0][digit] += next[0][digit - 1];
    next[1][digit] += next[1][digit - 1];
  }
  for (int64_t i = 0; i < n; i++)
    halfway[next[0][(keys[i] >> PLACE_BITS) % DIGITS]++] = keys[i];
  for (int64_t i = 0; i < n; i++) {
    const int64_t place = (int64_t)(halfway[i] % ((uint64_t)1 << PLACE_BITS));
    v->sorted[next[1][halfway[i] >> (64 - DIGIT_BITS)]++] = (draw){v->x[place], place};
  }
  if (!sort_by_insertion(v->sorted, n))
    qsort(v->sorted, (size_t)n, sizeof(draw), compare_draws);
}

// Interpolates between draws as R's quantile() does by default.
static double find_quantile(const variable *v, double probability) {
  const double index = 1 + (double)(v->total - 1) * probability, share = index - floor(index);
  const draw *below = v->sorted + (int64_t)index - 1;
  if (share == 0 || below[0].value == below[1].value)
    return below->value;
  return (1 - share) * below[0].value + share * below[1].value;
}

// If the chains have an odd length, this drops their middle draws from `sorted`, and gives the
// others their places in the halves.
static void drop_middle_draws(const variable *v) {
  const int64_t length = v->description->length;
  for (int64_t i = 0, kept = 0; length % 2 && i < v->total; i++) {
    const int64_t place = v->sorted[i].place, chain = place / length, row = place % length;
    if (row != length / 2)
      v->sorted[kept++] = (draw){v->sorted[i].value, place - chain - (row > length / 2)};
  }
}

static const double *half_of(const variable *v, const double *x, int64_t k) {
  const int64_t length = v->description->length;
  return x + k / 2 * length + k % 2 * (length - length / 2);
}

// Fills the halves with the normal scores of the ranks. Ties share the mean of their ranks.
static void score_ranks(const variable *v, const draw *sorted) {
  const int64_t n = v->halves.length * v->halves.count;
  for (int64_t first = 0, last = 0; first < n; last = first) {
    while (last + 1 < n && sorted[last + 1].value == sorted[first].value)
      last++;
    for (const double score = v->description->scores[first + last]; first <= last; first++)
      v->halves.values[sorted[first].place] = score;
  }
}

// Puts the distances from the median in `spare`, in order. The furthest of the draws that are left
// is always at one of their two ends.
static void fold_draws(const variable *v, double median) {
  int64_t low = 0, high = v->halves.length * v->halves.count - 1;
  for (int64_t i = high; i >= 0; i--) {
    const bool is_low = median - v->sorted[low].value > v->sorted[high].value - median;
    const draw *furthest = v->sorted + (is_low ? low : high);
    v->spare[i] = (draw){fabs(furthest->value - median), furthest->place};
    low += is_low;
    high -= !is_low;
  }
}

static double find_rhat(const variable *v, ct_variances variances) {
  const double n = (double)v->halves.length;
  return sqrt((n - 1) / n * (1 + variances.between / variances.within));
}

static double find_shift(const variable *v) {
  double sum = 0, count = 0;
  for (int64_t k = 0, n = v->halves.length; k < v->halves.count; k++) {
    const double *marks = half_of(v, v->description->marks, k);
    sum += ct_dot_vectors(marks, v->halves.values + k * n, n);
    count += ct_dot_vectors(marks, marks, n);
  }
  return sum / count;
}

typedef enum { IS_BELOW, DISTANCE, SQUARED_DISTANCE } measure;

// The effective size of a measure that compares each draw with `pivot`.
static double find_effective_size(const variable *v, measure kind, double pivot) {
  for (int64_t k = 0, n = v->halves.length; k < v->halves.count; k++) {
    const double *x = half_of(v, v->x, k);
    double *to = v->halves.values + k * n;
    for (int64_t i = 0; kind == IS_BELOW && i < n; i++)
      to[i] = x[i] <= pivot;
    for (int64_t i = 0; kind != IS_BELOW && i < n; i++)
      to[i] = (x[i] - pivot) * (kind == DISTANCE ? 1 : x[i] - pivot);
  }
  return ct_effective_size(v->halves, ct_centre_series(v->halves), v->work);
}

// Finds R-hat and the effective sizes. It needs the sorted draws, and overwrites them.
static void check_convergence(const variable *v, double *figures) {
  const draw *sorted = v->sorted;
  const int64_t n = v->total;
  if (isfinite(sorted[0].value) && isfinite(sorted[n - 1].value)) {
    const double low = find_effective_size(v, IS_BELOW, find_quantile(v, 0.05));
    const double high = find_effective_size(v, IS_BELOW, find_quantile(v, 0.95));
    figures[CT_ESS_TAIL] = isnan(low + high) ? NAN : fmin(low, high);
  }
  const double median = find_quantile(v, 0.5);
  drop_middle_draws(v);
  score_ranks(v, sorted);
  if (v->description->marks)
    figures[CT_SHIFT] = find_shift(v);
  const ct_variances variances = ct_centre_series(v->halves);
  figures[CT_ESS_BULK] = ct_effective_size(v->halves, variances, v->work);
  if (!isfinite(median))
    return;
  fold_draws(v, median);
  score_ranks(v, v->spare);
  const double bulk = find_rhat(v, variances), tail = find_rhat(v, ct_centre_series(v->halves));
  figures[CT_RHAT] = isnan(bulk + tail) ? NAN : fmax(bulk, tail);
}

static void summarise_draws(const variable *v, double *figures) {
  const double n = (double)v->total, median = find_quantile(v, 0.5);
  const double origin = isfinite(median) ? median : 0;
  double sum = 0, squares = 0, fourths = 0;
  for (int64_t i = 0; i < v->total; i++)
    sum += v->x[i] - origin;
  const double mean = figures[CT_MEAN] = origin + sum / n;
  for (int64_t i = 0; i < v->total; i++) {
    const double square = (v->x[i] - mean) * (v->x[i] - mean);
    squares += square;
    fourths += square * square;
  }
  figures[CT_SD] = sqrt(squares / (n - 1));
  for (int64_t k = CT_SUMMARY_FIGURES; k < v->description->figure_count; k++)
    figures[k] = find_quantile(v, v->description->probabilities[k - CT_SUMMARY_FIGURES]);
  if (v->halves.length < 2)
    return;
  figures[CT_MCSE_MEAN] = figures[CT_SD] / sqrt(find_effective_size(v, DISTANCE, mean));
  // The delta method turns the error of the variance into that of the standard deviation.
  const double variance = squares / n, size = find_effective_size(v, SQUARED_DISTANCE, mean);
  figures[CT_MCSE_SD] = sqrt((fourths / n - variance * variance) / size / variance / 4);
}

static void describe_variables(const void *job, int64_t begin, int64_t end, int thread) {
  variable v = ((const variable *)job)[thread];
  const ct_description *d = v.description;
  for (int64_t j = begin; j < end; j++) {
    double *figures = d->figures + j * d->figure_count;
    for (int64_t k = 0; k < d->figure_count; k++)
      figures[k] = NAN;
    v.x = d->draws + (d->variables[j] - 1) * v.total;
    bool has_nan = false;
    for (int64_t i = 0; i < v.total; i++)
      has_nan |= isnan(v.x[i]);
    if (has_nan)
      continue;
    sort_draws(&v);
    if (d->probabilities)
      summarise_draws(&v, figures);
    if (v.halves.length >= 2)
      check_convergence(&v, figures);
  }
}

bool ct_describe_draws(const ct_description *description) {
  const int64_t total = description->length * description->chains, half = description->length / 2;
  const ct_work work = ct_work_of(description->variable_count, 50 * total);
  variable *variables = ct_workspace(work.threads, sizeof(variable));
  for (int t = 0; variables && t < work.threads; t++) {
    draw *draws = ct_scratch(2 * total, sizeof(draw));
    double *values = ct_scratch(total + ct_autocorrelation_work(half), sizeof(double));
    if (!draws || !values)
      return false;
    const ct_series halves = {values, half, 2 * description->chains};
    variables[t] =
        (variable){description, NULL, total, draws, draws + total, halves, values + total};
  }
  return variables && ct_parallel(work, describe_variables, variables);
}
