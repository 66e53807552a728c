// The kernel of ops/exponential.c. A matrix is halved until its norm is at most 1, where twenty
// terms of the series are enough, and the sum is then squared as often.
#include <math.h>
#include <string.h>

#include "core/kernel.h"
#include "core/parallel.h"

enum { OUT, WORK, MATRICES };
enum { POWERS = 4, TERMS = 20 };

typedef struct {
  double *out, *work;
  const double *matrices;
  int64_t n, order;
} job;

// The product skips zeros, of which the blocks of a gradient's matrix and the rates of a Markov
// model have many.
static void multiply(double *restrict out, const double *a, const double *b, int64_t n) {
  memset(out, 0, (size_t)(n * n) * sizeof *out);
  for (int64_t i = 0; i < n; i++) {
    for (int64_t k = 0; k < n; k++) {
      const double factor = a[i * n + k];
      if (factor == 0)
        continue;
      for (int64_t j = 0; j < n; j++)
        out[i * n + j] += factor * b[k * n + j];
    }
  }
}

static int count_halvings(const double *a, int64_t n, int64_t order) {
  // The sums are of sixteenths, so that those of finite numbers stay finite.
  double norm = 0;
  for (int64_t i = 0; i < order; i++) {
    double total = 0;
    for (int64_t j = 0; j < order; j++)
      total += fabs(a[i * n + j]) / 16;
    norm = fmax(norm, total);
  }
  return norm > 1.0 / 16 && isfinite(norm) ? ilogb(norm) + 5 : 0;
}

static void exponentiate(double *out, double *work, const double *a, int64_t n, int64_t order) {
  const int64_t size = n * n;
  const int halvings = count_halvings(a, n, order);
  const double scale = ldexp(1, -halvings);
  double *highest = work + (POWERS - 1) * size, *spare = highest + size, weights[TERMS] = {1};
  for (int k = 1; k < TERMS; k++)
    weights[k] = weights[k - 1] / k;
  for (int64_t at = 0; at < size; at++)
    work[at] = a[at] * scale;
  for (int k = 1; k < POWERS; k++)
    multiply(work + k * size, work, work + (k - 1) * size, n);
  // Horner's rule in the highest power.
  memset(out, 0, (size_t)size * sizeof *out);
  for (int first = TERMS - POWERS; first >= 0; first -= POWERS) {
    multiply(spare, out, highest, n);
    for (int64_t at = 0; at < size; at++)
      out[at] = spare[at] + weights[first + 3] * work[2 * size + at] +
                weights[first + 2] * work[size + at] + weights[first + 1] * work[at];
    for (int64_t i = 0; i < n; i++)
      out[i * (n + 1)] += weights[first];
  }
  for (int done = 0; done < halvings; done++) {
    multiply(spare, out, out, n);
    memcpy(out, spare, (size_t)size * sizeof *out);
  }
}

static void run_matrices(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const job *own = data;
  const int64_t size = own->n * own->n;
  for (int64_t at = begin * size; at < end * size; at += size)
    exponentiate(own->out + at, own->work + (POWERS + 1) * at, own->matrices + at, own->n,
                 own->order);
}

static bool small_exp(ct_tensor *const *x, const ct_value *options) {
  const int64_t n = x[OUT]->shape.size[x[OUT]->shape.ndim - 1];
  const job own = {ct_data(x[OUT]), ct_data(x[WORK]), ct_data(x[MATRICES]), n, options[0].i64};
  return ct_parallel(ct_work_of(ct_numel(x[OUT]) / (n * n), 4 * n * n * n), run_matrices, &own);
}

CT_IMPLEMENT(small_exp, CPU, small_exp);
