// Draws from distributions that need rejection or a search. Each element has a stream of its own,
// which the key and its position fix.
#include <math.h>

#include "core/device.h"
#include "core/parallel.h"
#include "core/philox.h"

// Up to this mean, a count is found by adding up probabilities.
enum { SEARCHED = 30 };

typedef struct {
  uint64_t key, index;
  uint32_t attempt;
} stream;

// In (0, 1).
static double uniform(stream *s) {
  return ((double)(ct_philox_bits(s->key, s->index, s->attempt++) >> 12) + 0.5) * 0x1p-52;
}

static double normal(stream *s) {
  double radius = sqrt(-2 * log(uniform(s)));
  return radius * cos(6.28318530717958647693 * uniform(s));
}

// For a shape from 1 up, by Marsaglia and Tsang's method.
static double large_gamma(stream *s, double shape) {
  for (double centre = shape - 1.0 / 3;;) {
    double z = normal(s), t = z / sqrt(9 * centre), grown = t * (3 + t * (3 + t));
    if (t > -1 && log(uniform(s)) < z * z / 2 + centre * (3 * log1p(t) - grown))
      return centre * (1 + t) * (1 + t) * (1 + t);
  }
}

// Returns the logarithm of a gamma draw, since a small shape gives values that would underflow.
static double log_gamma_draw(stream *s, double shape) {
  double logarithm = log(large_gamma(s, shape < 1 ? shape + 1 : shape));
  return shape < 1 ? logarithm + log(uniform(s)) / shape : logarithm;
}

static double beta(stream *s, double a, double b) {
  double first = log_gamma_draw(s, a), gap = log_gamma_draw(s, b) - first;
  return gap == gap ? 1 / (1 + exp(gap)) : uniform(s) < a / (a + b);
}

// Finds a count by adding up probabilities. That of k + 1 is that of k times (start - fall k) / (k
// + 1).
static double search(stream *s, double of_zero, double start, double fall) {
  double k = 0;
  for (double left = uniform(s) - of_zero, mass = of_zero; left > 0 && mass > 0; left -= mass) {
    mass *= (start - fall * k) / (k + 1);
    k += mass > 0;
  }
  return k;
}

// Of n uniform numbers, the middle one has a beta distribution, and settles half of the trials.
static double binomial(stream *s, double n, double p) {
  double count = 0;
  while (n * fmin(p, 1 - p) > SEARCHED) {
    double rank = floor(n / 2) + 1, middle = beta(s, rank, n + 1 - rank);
    count += middle < p ? rank : 0;
    n = middle < p ? n - rank : rank - 1;
    p = middle < p ? (p - middle) / (1 - middle) : p / middle;
  }
  double rare = fmin(p, 1 - p), odds = rare / (1 - rare);
  double found = fmin(search(s, exp(n * log1p(-rare)), n * odds, odds), n);
  return count + (p > 0.5 ? n - found : found);
}

// In a Poisson process, the time of an event has a gamma distribution.
static double poisson(stream *s, double rate) {
  double count = 0;
  while (rate > SEARCHED) {
    double events = floor(rate * 0.875), time = large_gamma(s, events);
    if (time >= rate)
      return count + binomial(s, events - 1, rate / time);
    count += events;
    rate -= time;
  }
  return count + search(s, exp(-rate), rate, 0);
}

typedef struct {
  ct_distribution distribution;
  uint64_t key;
  const double *first, *second;
  double *out;
} sample_job;

static void sample_range(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const sample_job *job = data;
  for (int64_t i = begin; i < end; i++) {
    stream s = {job->key, (uint64_t)i, 0};
    double a = job->first[i];
    switch (job->distribution) {
    case CT_GAMMA: job->out[i] = a < 1 ? exp(log_gamma_draw(&s, a)) : large_gamma(&s, a); break;
    case CT_BETA: job->out[i] = beta(&s, a, job->second[i]); break;
    case CT_POISSON: job->out[i] = poisson(&s, a); break;
    default: job->out[i] = binomial(&s, a, job->second[i]); break;
    }
  }
}

static bool sample(ct_tensor *const *x, const ct_value *options) {
  sample_job job = {(ct_distribution)options[0].i64, (uint64_t)options[1].i64, ct_data(x[1]),
                    ct_data(x[2]), ct_data(x[0])};
  return ct_parallel(ct_work_of(ct_numel(x[0]), 256), sample_range, &job);
}

CT_IMPLEMENT(sample, CPU, sample);
