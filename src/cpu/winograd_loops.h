// The three transforms of cpu/winograd.c, for the vectors of cpu/vector.h. Each lane is a channel.
// A transform of a square is one along each of its columns, and then one along each row.
#include "cpu/vector.h"

#define PLUS(sum, factor, x) OWN(mul_add)(OWN(repeated)((T)(factor)), x, sum)

// The values at the six points of the polynomial whose coefficients are three taps.
CT_INLINE void OWN(spread_taps)(vec to[SPAN], vec first, vec middle, vec last) {
  const vec near = PLUS(first, INNER * INNER, last), far = PLUS(first, OUTER * OUTER, last);
  to[0] = first;
  to[1] = PLUS(near, INNER, middle);
  to[2] = PLUS(near, -INNER, middle);
  to[3] = PLUS(far, OUTER, middle);
  to[4] = PLUS(far, -OUTER, middle);
  to[5] = last;
}

// Each result weighs six pixels by the coefficients of the polynomial that is 0 at the other
// points.
CT_INLINE void OWN(spread_pixels)(vec to[SPAN], const vec x[SPAN]) {
  const double inner = INNER * INNER, outer = OUTER * OUTER;
  const vec near_even = PLUS(x[4], -outer, x[2]), near_odd = PLUS(x[3], -outer, x[1]);
  const vec far_even = PLUS(x[4], -inner, x[2]), far_odd = PLUS(x[3], -inner, x[1]);
  to[0] = PLUS(PLUS(x[4], -inner - outer, x[2]), inner * outer, x[0]);
  to[1] = PLUS(near_even, INNER, near_odd);
  to[2] = PLUS(near_even, -INNER, near_odd);
  to[3] = PLUS(far_even, OUTER, far_odd);
  to[4] = PLUS(far_even, -OUTER, far_odd);
  to[5] = PLUS(PLUS(x[5], -inner - outer, x[3]), inner * outer, x[1]);
}

// Result i sums the products times the i-th powers of their points, and divides each by what its
// polynomial is at its own point.
CT_INLINE void OWN(collect)(vec to[SIDE], const vec x[SPAN]) {
  const double inner = INNER * INNER, outer = OUTER * OUTER;
  const double near = 1 / (2 * inner * (inner - outer)), far = 1 / (2 * outer * (outer - inner));
  const vec near_even = (x[1] + x[2]) * (T)near, near_odd = (x[1] - x[2]) * (T)(near * INNER);
  const vec far_even = (x[3] + x[4]) * (T)far, far_odd = (x[3] - x[4]) * (T)(far * OUTER);
  to[0] = PLUS(near_even + far_even, 1 / (inner * outer), x[0]);
  to[1] = near_odd + far_odd;
  to[2] = PLUS(near_even * (T)inner, outer, far_even);
  to[3] = PLUS(PLUS(x[5], inner, near_odd), outer, far_odd);
}

// From nine rows of taps, `step` elements apart, to a row in each plane.
static void OWN(transform_weights)(T *to, const T *taps, int64_t step, int64_t count) {
  for (int64_t c = 0; c < count; c += LANES, to += LANES, taps += LANES) {
    vec columns[3][SPAN], row[SPAN];
    UNROLLED for (int j = 0; j < 3; j++) {
      OWN(spread_taps)
      (columns[j], OWN(load)(taps + j * step), OWN(load)(taps + (3 + j) * step),
       OWN(load)(taps + (6 + j) * step));
    }
    UNROLLED for (int i = 0; i < SPAN; i++) {
      OWN(spread_taps)(row, columns[0][i], columns[1][i], columns[2][i]);
      UNROLLED for (int j = 0; j < SPAN; j++)
          OWN(store)(to + (i * SPAN + j) * WEIGHT_PLANE, row[j]);
    }
  }
}

CT_INLINE void OWN(transform_lanes)(T *to, const T *const pixels[PLANES], int64_t c, int lanes) {
  vec columns[SPAN][SPAN], x[SPAN], row[SPAN];
  UNROLLED for (int j = 0; j < SPAN; j++) {
    UNROLLED for (int i = 0; i < SPAN; i++) {
      const T *from = pixels[i * SPAN + j] + c;
      x[i] = lanes == LANES ? OWN(load)(from) : OWN(load_part)(from, lanes);
    }
    OWN(spread_pixels)(columns[j], x);
  }
  UNROLLED for (int i = 0; i < SPAN; i++) {
    UNROLLED for (int j = 0; j < SPAN; j++) x[j] = columns[j][i];
    OWN(spread_pixels)(row, x);
    UNROLLED for (int j = 0; j < SPAN; j++)
        OWN(store)(to + (i * SPAN + j) * INPUT_PLANE + c, row[j]);
  }
}

// From the channels of a tile's pixels to a row in each plane.
static void OWN(transform_input)(T *to, const T *const pixels[PLANES], int64_t count) {
  int64_t c = 0;
  for (; c + LANES <= count; c += LANES)
    OWN(transform_lanes)(to, pixels, c, LANES);
  if (c < count)
    OWN(transform_lanes)(to, pixels, c, (int)(count % LANES));
}

// From a row in each plane to the channels of a tile's pixels. `bias` has whole vectors. False if a
// result is not finite.
static bool OWN(transform_output)(T *const pixels[SIDE * SIDE], const T *sums, const T *bias,
                                  int64_t count) {
  vec zeros = {0};
  for (int64_t c = 0; c < count; c += LANES) {
    const int lanes = (int)ct_min(LANES, count - c);
    vec columns[SPAN][SIDE], x[SPAN], row[SIDE], total = {0};
    UNROLLED for (int j = 0; j < SPAN; j++) {
      UNROLLED for (int i = 0; i < SPAN; i++) x[i] =
          OWN(load)(sums + (i * SPAN + j) * SUM_PLANE + c);
      OWN(collect)(columns[j], x);
    }
    UNROLLED for (int i = 0; i < SIDE; i++) {
      UNROLLED for (int j = 0; j < SPAN; j++) x[j] = columns[j][i];
      OWN(collect)(row, x);
      total += (row[0] + row[1]) + (row[2] + row[3]);
      UNROLLED for (int j = 0; j < SIDE; j++) {
        const vec y = row[j] + OWN(load)(bias + c);
        if (lanes == LANES)
          OWN(store)(pixels[i * SIDE + j] + c, y);
        else
          OWN(store_part)(pixels[i * SIDE + j] + c, y, lanes);
      }
    }
    for (int lane = lanes; lane < LANES; lane++)
      total[lane] = 0;
    zeros += total - total;
  }
  bool is_finite = true;
  for (int lane = 0; lane < LANES; lane++)
    is_finite &= zeros[lane] == 0;
  return is_finite;
}

static const transforms OWN(transforms) = {OWN(transform_weights), OWN(transform_input),
                                           OWN(transform_output)};
