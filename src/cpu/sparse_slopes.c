// The kernels of ops/sparse_factor.c that differentiate a factor. For a triangle X, they apply
//
//   spread:  Y -> lower(X Y' + Y X'), the change in X X' when X changes by Y,
//   collect: S -> lower((S + S') X), which is the transpose of that linear map,
//
// or their inverses, all on the pattern of the factor. Below, X1 is the square of a supernode in X,
// and X2 the rows below it. Each kernel works in place on `out`, which starts as its operand if it
// is an inverse, and else as zeros.
#include "core/kernel.h"
#include "cpu/supernode.h"

static ct_sizes square_sizes(const ct_walker *w) {
  return (ct_sizes){w->width, w->width, w->width};
}

static ct_sizes below_sizes(const ct_walker *w) {
  return (ct_sizes){w->listed, w->width, w->width};
}

static ct_matrix spare_square(const ct_walker *w, int number) {
  return ct_rows_at(ct_tile_of(w, 0, number), w->width);
}

// Both write a lower triangle to `to`, which may be `from`, with its diagonal times `scale`. One
// mirrors it above the diagonal, and the other puts zeros there.

static ct_matrix mirror_lower(const ct_walker *w, ct_matrix from, double scale, ct_matrix to) {
  for (int64_t i = 0; i < w->width; i++) {
    for (int64_t j = 0; j < i; j++)
      *ct_element(to, j, i) = *ct_element(to, i, j) = *ct_element(from, i, j);
    *ct_element(to, i, i) = scale * *ct_element(from, i, i);
  }
  return to;
}

static ct_matrix keep_lower(const ct_walker *w, ct_matrix from, double scale, ct_matrix to) {
  for (int64_t i = 0; i < w->width; i++) {
    for (int64_t j = 0; j < w->width; j++)
      *ct_element(to, i, j) = j <= i ? *ct_element(from, i, j) : 0;
    *ct_element(to, i, i) *= scale;
  }
  return to;
}

// Adds sign S2' X2 to `square`.
static void add_crossproduct(const ct_walker *w, int sign, const double *s, const double *x,
                             ct_matrix square) {
  for (int64_t top = 0; top < w->listed; top += CT_WIDEST)
    ct_add_product(w, 0, sign, ct_transposed(ct_matrix_from(ct_below_in(w, s), top, 0)),
                   ct_matrix_from(ct_below_in(w, x), top, 0), square,
                   (ct_sizes){w->width, w->width, ct_min(CT_WIDEST, w->listed - top)});
}

// The symmetric `square` becomes X1^-1 square X1^-T, or X1^-T square X1^-1.
static void divide_both_sides(const ct_walker *w, const double *x, bool transposed,
                              ct_matrix square) {
  ct_divide_by_square(w, 0, x, transposed, square, w->width);
  ct_divide_by_square(w, 0, x, transposed, ct_transposed(square), w->width);
}

// Adds sign (X2 Y2' + Y2 X2') to the trailing block of `out`.
CT_INLINE void spread_trailing(const ct_walker *w, int sign, const double *x, const double *y,
                               double *out) {
  if (w->width > 1) {
    ct_update_trailing(w, sign, x, y, out);
    ct_update_trailing(w, sign, y, x, out);
    return;
  }
  const double *x2 = x + w->node->offset + 1, *y2 = y + w->node->offset + 1;
  CT_FOR_TRAILING(w, i, j, place, out[place] += sign * (x2[i] * y2[j] + y2[i] * x2[j]))
}

// As ct_multiply_trailing(), for any width.
CT_INLINE void collect_trailing(const ct_walker *w, int sign, const double *s, const double *x,
                                double *out) {
  if (w->width > 1) {
    ct_multiply_trailing(w, sign, s, x, out);
    return;
  }
  const double *x2 = x + w->node->offset + 1;
  double *out2 = out + w->node->offset + 1;
  CT_FOR_TRAILING(w, i, j, place, {
    const double entry = sign * s[place];
    out2[i] += entry * x2[j];
    out2[j] += entry * x2[i];
  })
}

static void spread(const ct_walker *w, const double *x, const double *y, double *out) {
  const int64_t at = w->node->offset;
  spread_trailing(w, 1, x, y, out);
  if (w->width == 1) {
    for (int64_t i = at; i <= at + w->listed; i++)
      out[i] += x[i] * y[at] + y[i] * x[at];
    return;
  }
  const ct_matrix own = ct_square_in(w, out);
  const ct_matrix y1 = keep_lower(w, ct_square_in(w, y), 1, spare_square(w, 0));
  const ct_matrix x1 = keep_lower(w, ct_square_in(w, x), 1, spare_square(w, 1));
  ct_add_product(w, 0, 1, x1, ct_transposed(y1), own, square_sizes(w));
  ct_add_product(w, 0, 1, y1, ct_transposed(x1), own, square_sizes(w));
  keep_lower(w, own, 1, own);
  ct_add_product(w, 0, 1, ct_below_in(w, x), ct_transposed(y1), ct_below_in(w, out),
                 below_sizes(w));
  ct_add_product(w, 0, 1, ct_below_in(w, y), ct_transposed(x1), ct_below_in(w, out),
                 below_sizes(w));
}

// From B = spread(Y): Y1 is X1 times the lower half of X1^-1 B1 X1^-T, and Y2 X1' = B2 - X2 Y1'.
static void undo_spread(const ct_walker *w, const double *x, double *out) {
  const int64_t at = w->node->offset;
  if (w->width == 1) {
    const double reciprocal = 1 / x[at], first = out[at] *= reciprocal / 2;
    for (int64_t i = at + 1; i <= at + w->listed; i++)
      out[i] = (out[i] - x[i] * first) * reciprocal;
  } else {
    const ct_matrix own = ct_square_in(w, out), half = mirror_lower(w, own, 1, spare_square(w, 0));
    divide_both_sides(w, x, false, half);
    ct_add_product(w, 0, 0, ct_square_in(w, x), keep_lower(w, half, 0.5, half), own,
                   square_sizes(w));
    ct_add_product(w, 0, -1, ct_below_in(w, x), ct_transposed(own), ct_below_in(w, out),
                   below_sizes(w));
    ct_divide_below(w, x, false, out);
  }
  spread_trailing(w, -1, x, out, out);
}

static void collect(const ct_walker *w, const double *x, const double *s, double *out) {
  const int64_t at = w->node->offset;
  collect_trailing(w, 1, s, x, out);
  if (w->width == 1) {
    out[at] = 2 * s[at] * x[at];
    for (int64_t i = at + 1; i <= at + w->listed; i++) {
      out[at] += s[i] * x[i];
      out[i] += s[i] * x[at];
    }
    return;
  }
  const ct_matrix own = ct_square_in(w, out);
  const ct_matrix x1 = keep_lower(w, ct_square_in(w, x), 1, spare_square(w, 1));
  ct_add_product(w, 0, 1, ct_below_in(w, s), x1, ct_below_in(w, out), below_sizes(w));
  ct_add_product(w, 0, 0, mirror_lower(w, ct_square_in(w, s), 2, spare_square(w, 0)), x1, own,
                 square_sizes(w));
  add_crossproduct(w, 1, s, x, own);
  keep_lower(w, own, 1, own);
}

// Takahashi's recurrence, for any G = collect(S). With T as the trailing block of S, which is
// known, S2 X1 = G2 - (T + T') X2. Then X1' (S1 + S1') X1 has the lower triangle of X1' (G1 - S2'
// X2).
CT_INLINE void undo_collect(const ct_walker *w, const double *x, double *out) {
  const int64_t at = w->node->offset;
  // In a chain, the next column then waits for one multiplication and one addition only.
  if (w->width == 1 && w->listed == 1) {
    const double reciprocal = 1 / x[at], ratio = x[at + 1] * reciprocal;
    const double next = out[ct_first_trailing(w)], given = out[at + 1];
    out[at] = (out[at] - ratio * given) * (reciprocal / 2) + ratio * ratio * next;
    out[at + 1] = given * reciprocal - 2 * ratio * next;
    return;
  }
  collect_trailing(w, -1, out, x, out);
  if (w->width == 1) {
    const double reciprocal = 1 / x[at];
    double first = out[at];
    for (int64_t i = at + 1; i <= at + w->listed; i++)
      first -= x[i] * (out[i] *= reciprocal);
    out[at] = first * (reciprocal / 2);
    return;
  }
  const ct_matrix own = ct_square_in(w, out), whole = spare_square(w, 0);
  ct_divide_below(w, x, true, out);
  add_crossproduct(w, -1, out, x, own);
  ct_add_product(w, 0, 0, ct_transposed(ct_square_in(w, x)), keep_lower(w, own, 1, own), whole,
                 square_sizes(w));
  divide_both_sides(w, x, true, mirror_lower(w, whole, 1, whole));
  keep_lower(w, whole, 0.5, own);
}

static bool undo_collecting(ct_walker *w, const double *x, double *out) {
  for (int64_t k = w->all.count - 1; k >= 0; k--) {
    if (!ct_walk_to(w, k))
      return false;
    undo_collect(w, x, out);
  }
  return true;
}

static bool apply_slope(ct_tensor *const *tensors, const ct_value *options) {
  const bool is_transposed = options[0].i64, is_inverse = options[1].i64;
  double *out = ct_data(tensors[0]);
  const double *operand = ct_data(tensors[1]), *x = ct_data(tensors[2]);
  const size_t bytes = (size_t)ct_numel(tensors[0]) * sizeof *out;
  ct_walker w;
  if (!ct_start_walker(&w, tensors[3]))
    return false;
  if (is_inverse)
    memcpy(out, operand, bytes);
  else
    memset(out, 0, bytes);
  if (is_inverse && is_transposed)
    return undo_collecting(&w, x, out);
  for (int64_t k = 0; k < w.all.count; k++) {
    if (!ct_walk_to(&w, k))
      return false;
    if (is_inverse)
      undo_spread(&w, x, out);
    else
      (is_transposed ? collect : spread)(&w, x, operand, out);
  }
  return true;
}

CT_IMPLEMENT(factor_slope, CPU, apply_slope);

// The gradient of half the log determinant is the inverse, with its diagonal halved.
static bool invert(ct_tensor *const *tensors, const ct_value *options) {
  (void)options;
  const double *x = ct_data(tensors[1]);
  const int64_t *places = ct_data(tensors[2]), length = ct_numel(tensors[1]);
  double *out = ct_data(tensors[0]), *slopes = ct_scratch(length, sizeof *slopes);
  ct_walker w;
  if (!slopes || !ct_start_walker(&w, tensors[3]))
    return false;
  memset(slopes, 0, (size_t)length * sizeof *slopes);
  for (const ct_supernode *node = w.all.at; node < w.all.at + w.all.count; node++) {
    for (int64_t j = 0, at = node->offset; j < ct_width_of(node); j++, at += ct_width_of(node) + 1)
      slopes[at] = 1 / x[at];
  }
  if (!undo_collecting(&w, x, slopes))
    return false;
  for (const ct_supernode *node = w.all.at; node < w.all.at + w.all.count; node++) {
    for (int64_t j = 0; j < ct_width_of(node); j++)
      slopes[node->offset + j * (ct_width_of(node) + 1)] *= 2;
  }
  for (int64_t k = 0, count = ct_numel(tensors[0]); k < count; k++)
    out[k] = places[k] >= 0 && places[k] < length ? slopes[places[k]] : 0;
  return true;
}

CT_IMPLEMENT(sparse_inverse, CPU, invert);
