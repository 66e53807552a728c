#include "sampler/warmup.h"

#include <stdlib.h>

enum { SHORTEST_WINDOW = 10, MOST_RECORDS = 384, MOST_RECORDED_NUMBERS = 1 << 20 };
// The trees of the first iterations are kept shallow. Long trajectories would be wasted on the
// first metrics, which are about to be replaced.
enum { EARLY_ITERATIONS = 20, EARLY_DEPTH = 6 };
enum { LARGE_ERROR = 20, LONGEST_PERIOD = 8 };

// Returns the end of the window that begins at `start`, or -1 if there is no room for another.
// Windows grow by half, and the last one takes what is left.
static int64_t find_window_end(const ct_warmup *w, int64_t start) {
  const int64_t warmup = w->settings->warmup, last = warmup - ct_max(warmup / 8, SHORTEST_WINDOW);
  const int64_t length = ct_max(start / 2, SHORTEST_WINDOW);
  if (start + SHORTEST_WINDOW > last)
    return -1;
  return start + 5 * length / 2 > last ? last : start + length;
}

static void open_window(ct_warmup *w, int64_t start) {
  w->window_end = find_window_end(w, start);
  w->window.count = w->window.steps = 0;
  ct_clear_vector(w->window.means, 4 * w->settings->size);
  if (w->window_end < 0) {
    free(w->window.means);
    w->window.means = NULL;
  }
}

bool ct_allocate_warmup(ct_warmup *w) {
  const int64_t length = 2 * w->settings->size;
  const int64_t capacity =
      ct_max(ct_min(MOST_RECORDED_NUMBERS / length, MOST_RECORDS), SHORTEST_WINDOW);
  double *memory = ct_new_vector((2 + capacity) * length);
  if (!memory)
    return false;
  w->window = (ct_draw_window){0, 0, memory, memory + length, memory + 2 * length, capacity};
  w->period = 1;
  open_window(w, 0);
  return true;
}

// The first scales come from the gradient, since the posterior is likely to be narrow along a
// coordinate in which it is steep.
void ct_start_warmup(ct_warmup *w, const double *gradient) {
  for (int64_t i = 0; i < w->settings->size; i++)
    w->metric->scales[i] = 1 / sqrt(fmax(fabs(gradient[i]), 1));
  ct_start_step_search(&w->search, log(0.5) - log((double)w->settings->size) / 4);
}

static void add_record(ct_draw_window *window, const ct_trajectory *t) {
  const int64_t n = t->settings->size;
  double *record = window->records + window->count++ % window->capacity * 2 * n;
  ct_copy_vector(record, t->draw.position, n);
  ct_copy_vector(record + n, t->draw.gradient, n);
  const double share = 1 / (double)window->count;
  for (int64_t i = 0; i < 2 * n; i++) {
    const double gap = record[i] - window->means[i];
    window->means[i] += gap * share;
    window->squares[i] += gap * (record[i] - window->means[i]);
  }
}

// A coordinate keeps its scale if it has not moved. One whose gradient has hardly changed lies on a
// straight slope, whose end is not known yet, and its scale grows by a bounded factor.
static void estimate_scales(const ct_metric *metric, const ct_draw_window *window) {
  for (int64_t i = 0; i < metric->size; i++) {
    const double spread = sqrt(window->squares[i]), old = metric->scales[i];
    const double best = sqrt(spread / sqrt(window->squares[metric->size + i]));
    const double scale = fmin(best, 100 * fmax(old, spread / sqrt((double)window->count)));
    metric->scales[i] = best > 0 && scale < 1e150 ? scale : old;
  }
}

// A mean acceptance rate hardly notices a small region in which the step is too long, and where the
// draws would diverge. So once the chain has settled, each large error in the energy moves the
// target closer to 1. A normal posterior gives no such errors.
static double choose_target(const ct_warmup *w) {
  return 1 - (1 - w->settings->target_acceptance) / fmin(1 + (double)w->large_errors / 2, 5);
}

// The error of the metric comes from the part of the gradients that is not linear. The smaller that
// part is, the fewer independent draws a window needs. So only one iteration in each period is a
// whole trajectory, and the others take a single step.
static int choose_period(double linearity) {
  return (int)fmax(fmin(1 / fmax(4 * (1 - linearity * linearity), 0.01), LONGEST_PERIOD), 1);
}

static bool is_single_step(const ct_warmup *w, int64_t done) {
  return w->window_end > 0 && done % w->period != 0;
}

bool ct_adapt(ct_warmup *w, int64_t done, const ct_trajectory *t) {
  const bool has_settled = done > w->settings->warmup / 3 && w->search.count > SHORTEST_WINDOW;
  w->large_errors += has_settled && t->largest_error > LARGE_ERROR;
  if (!is_single_step(w, done - 1))
    ct_update_step_search(&w->search, choose_target(w) - t->total_acceptance / (double)t->steps);
  if (w->window_end < 0)
    return true;
  add_record(&w->window, t);
  w->window.steps += is_single_step(w, done - 1) ? 0 : t->steps * w->period;
  if (done < w->window_end)
    return true;
  estimate_scales(w->metric, &w->window);
  double linearity;
  const bool succeeded = ct_estimate_directions(w->metric, &w->window, &linearity);
  w->period = choose_period(linearity);
  ct_start_step_search(&w->search, w->search.average);
  open_window(w, done);
  return succeeded;
}

double ct_choose_step_size(const ct_warmup *w, int64_t done) {
  return exp(done < w->settings->warmup ? w->search.latest : w->search.average);
}

int ct_choose_depth(const ct_warmup *w, int64_t done) {
  if (is_single_step(w, done))
    return 1;
  const bool is_early = done < EARLY_ITERATIONS && w->window_end > 0;
  return (int)ct_min(w->settings->most_depth, is_early ? EARLY_DEPTH : CT_DEEPEST_TREE);
}
