// Finds the directions in which the posterior is still too wide or too narrow after the scales of
// the metric, so that the metric must stretch them.
//
// Let X and G be the covariances of the scaled positions and gradients. The best inverse metric S
// solves S G S = X. It is found within the span of the records, and its eigenvectors are the
// candidates. Where the parameters outnumber the records, or the posterior is far from normal, many
// of those are noise. So a third of the records is held out, and decides which directions need a
// stretch, and how much.
//
// Matrices are column-major, and belong to the current scope.
#include <stdlib.h>

#include "core/scope.h"
#include "linalg/blas.h"
#include "linalg/lapack.h"
#include "sampler/warmup.h"

// RIDGE is added to the diagonals of X and G, so that a direction in which nothing has varied gets
// the eigenvalue 1.
static const double RIDGE = 1e-5;

// Each direction of the metric costs time at every step, which a smaller stretch than this does not
// repay.
static const double LEAST_STRETCH = 1.2;

enum { HELD_OUT_EVERY = 3, FEWEST_RECORDS = 2 * HELD_OUT_EVERY };

typedef struct {
  int64_t size;
  double *records[2]; // those for the fit and those held out, with the latest first
  int64_t counts[2];
  int order; // the dimension of the span of the records for the fit
} scaled_records;

static double *new_matrix(int64_t rows, int64_t columns) {
  double *x = ct_scratch(rows * columns, sizeof *x);
  if (x)
    ct_clear_vector(x, rows * columns);
  return x;
}

// Returns the product of `a`, which is `rows` x `inner`, and `b`, which is `inner` x `columns`.
static double *multiply(const double *a, const double *b, int64_t rows, int inner, int columns) {
  double *c = a && b ? new_matrix(rows, columns) : NULL;
  for (int64_t j = 0; c && j < columns; j++) {
    for (int64_t k = 0; k < inner; k++)
      ct_add_multiple(c + j * rows, b[j * inner + k], a + k * rows, rows);
  }
  return c;
}

// Overwrites a symmetric matrix with its eigenvectors. Returns the eigenvalues.
static double *decompose(double *a, int n) {
  double *values = a ? new_matrix(n, 1) : NULL;
  if (values && !isfinite(ct_dot_vectors(a, a, (int64_t)n * n)))
    return CT_FAIL_NULL(CT_ERROR_VALUE, "The draws are too large.");
  return values && ct_lapack_eigh(a, n, false, true, values) ? values : NULL;
}

// A power of a symmetric matrix that decompose() has seen. Eigenvalues below `lowest` count as
// `lowest`.
static double *raise_to(const double *vectors, const double *values, int n, double power,
                        double lowest) {
  double *result = values ? new_matrix(n, n) : NULL;
  for (int64_t k = 0; result && k < n; k++) {
    const double *vector = vectors + k * n, weight = pow(fmax(values[k], lowest), power);
    for (int64_t j = 0; j < n; j++)
      ct_add_multiple(result + j * n, weight * vector[j], vector, n);
  }
  return result;
}

// Returns the matrix product `outer` times `inner` times `outer`.
static double *enclose(const double *outer, const double *inner, int n) {
  return multiply(outer, multiply(inner, outer, n, n, n), n, n, n);
}

// The eigenvectors of S = G^-1/2 (G^1/2 X G^1/2)^1/2 G^-1/2. It overwrites `g`.
static double *find_candidates(const double *x, double *g, int n) {
  const double *values = decompose(g, n);
  double *middle = enclose(raise_to(g, values, n, 0.5, RIDGE), x, n);
  const double *root = raise_to(middle, decompose(middle, n), n, 0.5, RIDGE * RIDGE);
  double *s = root ? enclose(raise_to(g, values, n, -0.5, RIDGE), root, n) : NULL;
  return decompose(s, n) ? s : NULL;
}

// Returns how many records the estimate may use. It should take less time than the window's
// gradients did. So long trajectories, which are the sign of a poor metric, allow more records.
static int64_t count_affordable(int64_t size, const ct_draw_window *window) {
  const double budget = 100 * (double)(size + 50) * (double)window->steps;
  int64_t count = ct_min(window->count, window->capacity);
  for (; count > FEWEST_RECORDS; count--) {
    const double columns = 4.0 / 3 * (double)count, order = fmin((double)size, columns);
    if (order * order * (2 * fmax((double)size, columns) + 30 * order) <= budget)
      break;
  }
  return count;
}

static bool scale_records(const ct_metric *metric, const ct_draw_window *window,
                          scaled_records *scaled) {
  const int64_t n = metric->size, count = count_affordable(n, window);
  double *all = new_matrix(2 * n, count + 1);
  if (!all)
    return false;
  const int64_t held_out = count / HELD_OUT_EVERY, fitted = count - held_out;
  *scaled = (scaled_records){n, {all, all + 2 * n * fitted}, .order = (int)ct_min(n, 2 * fitted)};
  double *mean = all + 2 * n * count;
  for (int64_t k = 1; k <= count; k++) {
    const double *record = window->records + (window->count - k) % window->capacity * 2 * n;
    const int part = k % HELD_OUT_EVERY == 0;
    double *own = scaled->records[part] + scaled->counts[part]++ * 2 * n;
    for (int64_t i = 0; i < n; i++) {
      own[i] = (record[i] - window->means[i]) / metric->scales[i];
      own[n + i] = (record[n + i] - window->means[n + i]) * metric->scales[i];
    }
    ct_add_multiple(mean, 1 / (double)count, own, 2 * n);
  }
  for (int64_t k = 0; k < count; k++)
    ct_add_multiple(all + k * 2 * n, -1, mean, 2 * n);
  return true;
}

// Returns X if `part` is 0, and G if it is 1. Both come from the triangle R that a QR decomposition
// has left in the records.
static double *find_covariance(const scaled_records *scaled, int part) {
  const int64_t order = scaled->order;
  double *covariance = new_matrix(order, order);
  for (int64_t k = part; covariance && k < 2 * scaled->counts[0]; k += 2) {
    const double *column = scaled->records[0] + k * scaled->size;
    const int64_t length = ct_min(k + 1, order);
    for (int64_t j = 0; j < length; j++)
      ct_add_multiple(covariance + j * order, column[j] / (double)scaled->counts[0], column,
                      length);
  }
  for (int64_t j = 0; covariance && j < order; j++)
    covariance[j * order + j] += RIDGE;
  return covariance;
}

// Returns the best scale along a direction, judged by the records that were held out. Along a
// straight ridge, the gradient is proportional to the position. A ridge that bends is stretched
// less, since long steps would leave it.
static double measure_direction(const scaled_records *scaled, const double *direction,
                                double *linearity) {
  const int64_t n = scaled->size;
  double xx = RIDGE, gg = RIDGE, xg = RIDGE;
  for (int64_t k = 0; k < scaled->counts[1]; k++) {
    const double *record = scaled->records[1] + k * 2 * n;
    const double x = ct_dot_vectors(direction, record, n),
                 g = ct_dot_vectors(direction, record + n, n);
    xx += x * x;
    gg += g * g;
    xg += x * g;
  }
  const double scale = sqrt(sqrt(xx / gg)), correlation = fmax(xg / sqrt(xx * gg), 0);
  *linearity = fmin(*linearity, correlation);
  return fmin(scale, fmax(scale * correlation, 1));
}

static bool estimate(ct_metric *metric, const ct_draw_window *window, double *linearity) {
  const int64_t n = metric->size;
  scaled_records scaled;
  if (!scale_records(metric, window, &scaled))
    return false;
  const int order = scaled.order;
  double *basis = new_matrix(n, order);
  if (!basis || !ct_lapack_qr(scaled.records[0], (int)n, 2 * (int)scaled.counts[0], basis, order))
    return false;
  const double *within =
      find_candidates(find_covariance(&scaled, 0), find_covariance(&scaled, 1), order);
  const double *candidates = multiply(basis, within, n, order, order);
  double *scales = candidates ? new_matrix(order, 1) : NULL;
  if (!scales)
    return false;
  const double cutoff = log(LEAST_STRETCH);
  int64_t rank = 0;
  *linearity = scaled.counts[0] >= n + 20;
  for (int64_t k = 0; k < order; k++) {
    scales[k] = measure_direction(&scaled, candidates + k * n, linearity);
    rank += fabs(log(scales[k])) > cutoff;
  }
  if (rank > 0 && !(metric->directions = ct_new_vector(rank * (n + 1))))
    return false;
  for (int64_t k = 0; k < order; k++) {
    if (fabs(log(scales[k])) > cutoff) {
      double *direction = ct_direction_of(metric, metric->rank++);
      ct_copy_vector(direction, candidates + k * n, n);
      direction[n] = scales[k] - 1;
    }
  }
  return true;
}

// If LAPACK fails on these numbers, the metric has only its scales until the next window ends.
bool ct_estimate_directions(ct_metric *metric, const ct_draw_window *window, double *linearity) {
  *linearity = 0;
  free(metric->directions);
  metric->directions = NULL;
  metric->rank = 0;
  const ct_scope scope = ct_scope_open();
  const int setting = ct_blas_enter();
  const bool succeeded = estimate(metric, window, linearity) || ct_last_status() != CT_ERROR_MEMORY;
  ct_blas_leave(setting);
  ct_scope_close(scope);
  return succeeded;
}
