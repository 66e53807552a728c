#include "linalg/small.h"

#include <math.h>
#include <string.h>

#include "core/bits.h"

#define AT(x, i, j) (x)[(j)*n + (i)]
#define UNROLLED _Pragma("GCC unroll 4")

// The commonest orders get code of their own, without loops.
#define FOR_ORDER(call) \
  (n == 1 ? call(1) : n == 2 ? call(2) : n == 3 ? call(3) : n == 4 ? call(4) : call(n))

CT_INLINE void factor(double *a, int n, int *pivots) {
  UNROLLED for (int k = 0; k < n; k++) {
    int best = k;
    double largest = fabs(AT(a, k, k));
    UNROLLED for (int i = k + 1; i < n; i++) {
      double size = fabs(AT(a, i, k));
      best += (i - best) & -(size > largest);
      largest = size > largest ? size : largest;
    }
    pivots[k] = best + 1;
    UNROLLED for (int j = 0; j < n; j++) {
      double held = AT(a, best, j);
      AT(a, best, j) = AT(a, k, j);
      AT(a, k, j) = held;
    }
    UNROLLED for (int i = k + 1; i < n; i++) {
      double factor = AT(a, i, k) = AT(a, i, k) / (largest > 0 ? AT(a, k, k) : 1);
      UNROLLED for (int j = k + 1; j < n; j++) AT(a, i, j) -= factor * AT(a, k, j);
    }
  }
}

// `factors` are the reciprocals of the diagonal, or NULL for a diagonal of ones.
CT_INLINE void substitute(const double *a, double *restrict x, int n, bool upper,
                          const double *factors) {
  UNROLLED for (int step = 0; step < n; step++) {
    int i = upper ? n - 1 - step : step;
    double rest = x[i];
    UNROLLED for (int done = 0; done < step; done++) {
      int j = upper ? n - 1 - done : done;
      rest -= AT(a, i, j) * x[j];
    }
    x[i] = factors ? rest * factors[i] : rest;
  }
}

// Returns the 1-norm of the inverse of L times U, which does not depend on the order of the rows.
// It is NaN if that inverse has a NaN.
static double find_inverse_norm(const double *lu, int n, const double *factors) {
  double norm = 0;
  for (int j = 0; j < n; j++) {
    double x[CT_SMALL_ORDER] = {0}, total = 0;
    x[j] = 1;
    substitute(lu, x, n, false, NULL);
    substitute(lu, x, n, true, factors);
    for (int i = 0; i < n; i++)
      total += fabs(x[i]);
    norm = total > norm || total != total ? total : norm;
  }
  return norm;
}

CT_INLINE bool is_acceptable(double condition, double tolerance) {
  return condition < 1e300 && condition * tolerance < 1;
}

// The condition number needs the 1-norm of the inverse, for which there is a cheap bound. U
// contributes at most the norm that its inverse would have if no terms cancelled. L contributes at
// most 2^(n - 1), since its elements are at most 1. The norm itself is computed only if that bound
// is too large.
CT_INLINE bool solve(const double *a, double *b, int n, int columns, double tolerance) {
  double lu[CT_SMALL_ORDER * CT_SMALL_ORDER], x[CT_SMALL_ORDER], factors[CT_SMALL_ORDER];
  double norm = 0, inverse_norm = 0;
  int pivots[CT_SMALL_ORDER], order[CT_SMALL_ORDER];
  UNROLLED for (int j = 0; j < n; j++) {
    double total = 0;
    UNROLLED for (int i = 0; i < n; i++) total += fabs(AT(lu, i, j) = AT(a, i, j));
    norm = total > norm ? total : norm;
    order[j] = j;
  }
  factor(lu, n, pivots);
  UNROLLED for (int j = 0; j < n; j++) {
    double total = 1;
    UNROLLED for (int i = 0; i < j; i++) total += fabs(AT(lu, i, j)) * x[i];
    inverse_norm += x[j] = total * fabs(factors[j] = 1 / AT(lu, j, j));
    int held = order[pivots[j] - 1];
    order[pivots[j] - 1] = order[j];
    order[j] = held;
  }
  if (!is_acceptable(norm * inverse_norm * (1 << (n - 1)), tolerance) &&
      !is_acceptable(norm * find_inverse_norm(lu, n, factors), tolerance))
    return false;
  for (int column = 0; column < columns; column++, b += n) {
    UNROLLED for (int i = 0; i < n; i++) x[i] = b[order[i]];
    substitute(lu, x, n, false, NULL);
    substitute(lu, x, n, true, factors);
    UNROLLED for (int i = 0; i < n; i++) b[i] = x[i];
  }
  return true;
}

bool ct_small_solve(const double *a, double *b, int n, int columns, double tolerance) {
#define SOLVE(order) solve(a, b, order, columns, tolerance)
  return FOR_ORDER(SOLVE);
}

// The product keeps its exponent apart, so that it overflows only if the result does.
void ct_determinant_of(const double *lu, int n, const int *pivots, double values[3]) {
  double fraction = 1, logarithm = 0;
  int exponent = 0;
  for (int64_t k = 0; k < n; k++) {
    double pivot = AT(lu, k, k);
    int own, gained;
    fraction = frexp(fraction * frexp(pivots[k] == k + 1 ? pivot : -pivot, &own), &gained);
    exponent += own + gained;
    logarithm += log(fabs(pivot));
  }
  values[0] = ldexp(fraction, exponent) + 0.0;
  values[1] = (fraction > 0) - (fraction < 0);
  values[2] = logarithm;
}

void ct_small_determinant(double *a, int n, double values[3]) {
  int pivots[CT_SMALL_ORDER];
#define FACTOR(order) factor(a, order, pivots)
  FOR_ORDER(FACTOR);
  ct_determinant_of(a, n, pivots, values);
}

bool ct_small_substitute(const double *a, double *b, int n, int columns, bool upper, bool unit) {
  double factors[CT_SMALL_ORDER];
  for (int i = 0; i < n && !unit; i++) {
    if (!isnormal(factors[i] = 1 / AT(a, i, i)))
      return false;
  }
  for (int column = 0; column < columns; column++, b += n)
    substitute(a, b, n, upper, unit ? NULL : factors);
  return true;
}

bool ct_small_cholesky(double *a, int n, bool upper) {
  double root[CT_SMALL_ORDER * CT_SMALL_ORDER];
  for (int j = 0; j < n; j++) {
    for (int i = j; i < n; i++) {
      double rest = upper ? AT(a, j, i) : AT(a, i, j);
      for (int k = 0; k < j; k++)
        rest -= AT(root, i, k) * AT(root, j, k);
      if (i == j && !(rest > 0))
        return false;
      AT(root, j, i) = 0;
      AT(root, i, j) = i == j ? sqrt(rest) : rest / AT(root, j, j);
    }
  }
  for (int j = 0; j < n; j++) {
    for (int i = 0; i < n; i++)
      AT(a, i, j) = upper ? AT(root, j, i) : AT(root, i, j);
  }
  return true;
}
