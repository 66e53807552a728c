// The kernels of ops/sparse_symmetry.c.
#include <math.h>
#include <string.h>

#include "core/kernel.h"

static bool average_triangles(ct_tensor *const *x, const ct_value *options) {
  (void)options;
  double *out = ct_data(x[0]);
  const double *values = ct_data(x[1]);
  const uint64_t *lower = ct_data(x[2]), *upper = ct_data(x[3]), length = (uint64_t)ct_numel(x[1]);
  for (int64_t k = 0, count = ct_numel(x[0]); k < count; k++) {
    const bool is_inside = lower[k] - 1 < length && upper[k] - 1 < length;
    out[k] = is_inside ? values[lower[k] - 1] / 2 + values[upper[k] - 1] / 2 : NAN;
  }
  return true;
}

CT_IMPLEMENT(symmetric_part, CPU, average_triangles);

// The gaps between mirror images enter a second derivative squared, so small ones do no harm.
static bool check_symmetry(ct_tensor *const *x, const ct_value *options) {
  (void)options;
  const double *values = ct_data(x[1]);
  const int64_t *mirrors = ct_data(x[2]), count = ct_numel(x[0]);
  double largest = 0, widest = 0;
  for (int64_t k = 0; k < count; k++) {
    const double gap =
        mirrors[k] > 0 && mirrors[k] <= count ? values[k] - values[mirrors[k] - 1] : 0;
    largest = fabs(values[k]) > largest ? fabs(values[k]) : largest;
    widest = gap > widest ? gap : widest;
  }
  memcpy(ct_data(x[0]), values, (size_t)count * sizeof *values);
  return widest <= 1e-5 * largest ||
         CT_FAIL(CT_ERROR_GRADIENT,
                 "This sparse matrix is symmetric here, but this derivative of its determinant is "
                 "taken in a direction in which it is not.\nIf it is meant to be symmetric, use "
                 "`(x + t(x)) / 2`. Otherwise start where it is not, or use `$to_dense()`.");
}

CT_IMPLEMENT(stay_symmetric, CPU, check_symmetry);
