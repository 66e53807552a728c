// The kernel of ops/sparse_factor.c that makes a factor.
#include <math.h>

#include "core/kernel.h"
#include "cpu/supernode.h"

// A pivot that is not positive becomes NaN, which spreads to all that depends on it.
static double checked_pivot(double pivot) {
  return pivot > 0 ? pivot : NAN;
}

CT_INLINE void factor_column(const ct_walker *w, double *factor) {
  double *column = factor + w->node->offset, *below = column + 1;
  const double pivot = checked_pivot(*column), root = *column = sqrt(pivot);
  // In a chain, the next column then waits for one division only, and not for the square root.
  if (w->listed == 1) {
    factor[ct_first_trailing(w)] -= *below * (*below / pivot);
    *below /= root;
    return;
  }
  for (int64_t i = 0; i < w->listed; i++)
    below[i] /= root;
  CT_FOR_TRAILING(w, i, j, place, factor[place] -= below[i] * below[j])
}

// The work is done on the transpose, where the loops run along memory.
static void factor_square(const ct_walker *w, double *factor) {
  const int64_t width = w->width;
  double *square = factor + w->node->offset, *upper = ct_tile_of(w, 0, 0);
  for (int64_t j = 0; j < width; j++) {
    double *restrict row = upper + j * width;
    for (int64_t i = j; i < width; i++)
      row[i] = square[i * width + j];
    if (j > 0)
      ct_add_product(w, 0, -1, ct_rows_at(square + j * width, width), ct_rows_at(upper + j, width),
                     ct_rows_at(row + j, width), (ct_sizes){1, width - j, j});
    const double root = sqrt(checked_pivot(row[j])), reciprocal = 1 / root;
    square[j * width + j] = root;
    for (int64_t i = j + 1; i < width; i++)
      square[i * width + j] = row[i] *= reciprocal;
  }
}

static bool factor_values(ct_tensor *const *x, const ct_value *options) {
  (void)options;
  double *factor = ct_data(x[0]);
  const double *values = ct_data(x[1]);
  const int64_t *places = ct_data(x[2]), length = ct_numel(x[0]);
  ct_walker w;
  if (!ct_start_walker(&w, x[3]))
    return false;
  memset(factor, 0, (size_t)length * sizeof *factor);
  for (int64_t k = 0, count = ct_numel(x[1]); k < count; k++) {
    if (places[k] >= 0 && places[k] < length)
      factor[places[k]] = values[k];
  }
  for (int64_t k = 0; k < w.all.count; k++) {
    if (!ct_walk_to(&w, k))
      return false;
    if (w.width == 1) {
      factor_column(&w, factor);
      continue;
    }
    factor_square(&w, factor);
    ct_divide_below(&w, factor, false, factor);
    ct_update_trailing(&w, -1, factor, factor, factor);
  }
  return true;
}

CT_IMPLEMENT(sparse_factor, CPU, factor_values);
