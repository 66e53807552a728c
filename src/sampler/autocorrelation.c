// The effective size is the number of draws over the sum of the autocorrelations at all lags. The
// estimates of those are soon mere noise, so the sum follows Geyer's initial monotone sequence: it
// takes the lags in pairs, lets no pair exceed the one before, and ends at one that is not
// positive.
//
// Chains that mix need only a few lags, and each is one dot product. Past DIRECT_LAGS, Fourier
// transforms give all the others at once, so that long chains that are stuck take no quadratic
// time.
#include "sampler/autocorrelation.h"

#include <math.h>

#include "sampler/vectors.h"

enum { DIRECT_LAGS = 512 };

// Sums the differences from the first element, so that a constant chain gives exactly 0.
static double sum_offsets(const double *x, int64_t n) {
  double lanes[4] = {0};
  int64_t i = 0;
  for (; i + 4 <= n; i += 4) {
    for (int j = 0; j < 4; j++)
      lanes[j] += x[i + j] - x[0];
  }
  for (; i < n; i++)
    lanes[0] += x[i] - x[0];
  return lanes[0] + lanes[1] + lanes[2] + lanes[3];
}

ct_variances ct_centre_series(ct_series series) {
  const int64_t n = series.length;
  double grand_mean = 0, squares = 0;
  for (int64_t k = 0; k < series.count; k++) {
    double *x = series.values + k * n;
    const double mean = x[0] + sum_offsets(x, n) / (double)n, step = mean - grand_mean;
    for (int64_t i = 0; i < n; i++)
      x[i] -= mean;
    grand_mean += step / (double)(k + 1);
    squares += step * (mean - grand_mean);
  }
  const int64_t total = n * series.count;
  return (ct_variances){ct_dot_vectors(series.values, series.values, total) / (double)total,
                        series.count > 1 ? squares / (double)(series.count - 1) : 0};
}

// The transforms take a chain that is followed by at least as many zeros, so that no lag wraps
// around.
static int64_t padded_length(int64_t length) {
  int64_t n = 1;
  while (n < 2 * length)
    n *= 2;
  return n;
}

int64_t ct_autocorrelation_work(int64_t length) {
  return length > DIRECT_LAGS ? 5 * padded_length(length) : 0;
}

// A Fourier transform in place. `roots` has the cosines, and then the sines, of `n` angles.
static void transform(double *re, double *im, const double *roots, int64_t n) {
  for (int64_t i = 1, reversed = 0; i < n; i++) {
    int64_t bit = n / 2;
    for (; reversed & bit; bit /= 2)
      reversed ^= bit;
    reversed |= bit;
    if (i < reversed) {
      const double a = re[i], b = im[i];
      re[i] = re[reversed], im[i] = im[reversed];
      re[reversed] = a, im[reversed] = b;
    }
  }
  for (int64_t half = 1; half < n; half *= 2) {
    for (int64_t first = 0; first < n; first += 2 * half) {
      for (int64_t i = first, j = first + half; i < first + half; i++, j++) {
        const double c = roots[j - first], s = roots[n + j - first];
        const double a = c * re[j] - s * im[j], b = s * re[j] + c * im[j];
        re[j] = re[i] - a, im[j] = im[i] - b;
        re[i] += a, im[i] += b;
      }
    }
  }
}

// Leaves at the start of `work` the sum of the products at each lag.
static void multiply_at_all_lags(ct_series series, double *work) {
  const int64_t n = padded_length(series.length);
  double *power = work, *re = work + n, *im = work + 2 * n, *roots = work + 3 * n;
  for (int64_t half = 1; half < n; half *= 2) {
    for (int64_t k = 0; k < half; k++) {
      const double angle = acos(-1) * (double)k / (double)half;
      roots[half + k] = cos(angle), roots[n + half + k] = sin(angle);
    }
  }
  ct_clear_vector(power, n);
  for (int64_t k = 0; k < series.count; k++) {
    ct_clear_vector(re, 2 * n);
    ct_copy_vector(re, series.values + k * series.length, series.length);
    transform(re, im, roots, n);
    for (int64_t i = 0; i < n; i++)
      power[i] += (re[i] * re[i] + im[i] * im[i]) / (double)n;
  }
  // The spectrum is real and symmetric, so the direction of its transform does not matter.
  ct_clear_vector(im, n);
  transform(power, im, roots, n);
}

// The lags must be asked for in order, because the call for DIRECT_LAGS computes all later ones.
static double autocorrelation(ct_series series, ct_variances v, int64_t lag, double *work) {
  const double n = (double)series.length;
  if (lag == DIRECT_LAGS)
    multiply_at_all_lags(series, work);
  double products = lag >= DIRECT_LAGS ? work[lag] : 0;
  for (int64_t k = 0; lag < DIRECT_LAGS && k < series.count; k++) {
    const double *x = series.values + k * series.length;
    products += ct_dot_vectors(x, x + lag, series.length - lag);
  }
  const double covariance = products / (n * (double)series.count);
  return 1 - (v.within * n / (n - 1) - covariance) / (v.within + v.between);
}

double ct_effective_size(ct_series series, ct_variances variances, double *work) {
  const double variance = variances.within + variances.between;
  if (series.length < 3 || !(variance > 0 && variance < INFINITY))
    return NAN;
  double even = 1, pair = 1 + autocorrelation(series, variances, 1, work);
  double lowest = pair, sum = 0;
  int64_t lag = 0;
  while (lag < series.length - 5 && pair > 0) {
    lowest = fmin(lowest, pair);
    sum += lowest;
    lag += 2;
    even = autocorrelation(series, variances, lag, work);
    pair = even + autocorrelation(series, variances, lag + 1, work);
  }
  // As in the package posterior, the even lag of the last pair is added, which steadies the
  // estimate for antithetic chains, and a sum without any pair counts as 1.
  const double time = 2 * (lag > 0 ? sum : 1) - 1 + (even > 0 || pair >= 0 ? even : 0);
  const double total = (double)(series.length * series.count);
  return total / fmax(time, 1 / log10(total));
}
