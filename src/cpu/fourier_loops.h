// The kernel of cpu/fourier.h for the vectors of cpu/vector.h. In its work space, each value of the
// lines is a vector of real parts and then one of imaginary parts.

#define VALUE (2 * LANES)
#define SPREAD _Pragma("GCC unroll 8")
#define PAIRED _Pragma("GCC unroll 2")

// Butterflies, in place

CT_INLINE void OWN(radix_2)(vec *re, vec *im, int gap) {
  vec a = re[0], b = im[0];
  re[0] = a + re[gap], im[0] = b + im[gap];
  re[gap] = a - re[gap], im[gap] = b - im[gap];
}

CT_INLINE void OWN(radix_4)(vec *re, vec *im, int gap) {
  OWN(radix_2)(re, im, 2 * gap);
  OWN(radix_2)(re + gap, im + gap, 2 * gap);
  OWN(radix_2)(re, im, gap);
  vec a = re[2 * gap], b = im[2 * gap], c = re[3 * gap], d = im[3 * gap];
  re[2 * gap] = re[gap], im[2 * gap] = im[gap];
  re[gap] = a + d, im[gap] = b - c;
  re[3 * gap] = a - d, im[3 * gap] = b + c;
}

CT_INLINE void OWN(radix_8)(vec *re, vec *im) {
  const T half = (T)0.70710678118654752440;
  OWN(radix_4)(re, im, 2);
  OWN(radix_4)(re + 1, im + 1, 2);
  vec even_re[] = {re[0], re[2], re[4], re[6]}, even_im[] = {im[0], im[2], im[4], im[6]};
  vec odd_re[] = {re[1], (re[3] + im[3]) * half, im[5], (im[7] - re[7]) * half};
  vec odd_im[] = {im[1], (im[3] - re[3]) * half, -re[5], (re[7] + im[7]) * -half};
  SPREAD for (int k = 0; k < 4; k++) {
    re[k] = even_re[k] + odd_re[k], re[k + 4] = even_re[k] - odd_re[k];
    im[k] = even_im[k] + odd_im[k], im[k + 4] = even_im[k] - odd_im[k];
  }
}

// The `radix` roots of unity start `gap` numbers apart.
CT_INLINE void OWN(odd_radix)(vec *re, vec *im, int radix, const T *roots, int64_t gap) {
  enum { MOST = CT_LARGEST_RADIX / 2 + 1 };
  vec sum_re[MOST], sum_im[MOST], less_re[MOST], less_im[MOST], first_re = re[0], first_im = im[0];
  PAIRED for (int j = 1; j <= radix / 2; j++) {
    sum_re[j] = re[j] + re[radix - j], less_re[j] = re[j] - re[radix - j];
    sum_im[j] = im[j] + im[radix - j], less_im[j] = im[j] - im[radix - j];
    re[0] += sum_re[j], im[0] += sum_im[j];
  }
  PAIRED for (int k = 1; k <= radix / 2; k++) {
    vec a = first_re, b = first_im, c = {0}, d = {0};
    int power = 0;
    PAIRED for (int j = 1; j <= radix / 2; j++) {
      power += power + k >= radix ? k - radix : k;
      vec cosine = OWN(repeated)(roots[power * gap]), sine = OWN(repeated)(roots[power * gap + 1]);
      a = OWN(mul_add)(cosine, sum_re[j], a), b = OWN(mul_add)(cosine, sum_im[j], b);
      c = OWN(mul_add)(sine, less_re[j], c), d = OWN(mul_add)(sine, less_im[j], d);
    }
    re[k] = a - d, im[k] = b + c;
    re[radix - k] = a + d, im[radix - k] = b - c;
  }
}

CT_INLINE void OWN(rotate)(vec *re, vec *im, vec cosine, vec sine) {
  vec real = OWN(mul_add)(*re, cosine, -(*im * sine));
  *im = OWN(mul_add)(*re, sine, *im * cosine);
  *re = real;
}

// The whole transform

// An inverse transform is a forward one with the two parts exchanged.
typedef struct {
  const int *radices;
  const T *roots;
  int64_t turn;     // the numbers in `roots`
  int64_t to_other; // from a part that counts as real to the other
  T scale;
} OWN(recipe);

// Butterflies whose values are `gap` numbers apart, and which start `next` apart.
typedef struct {
  T *at;
  int64_t gap, next;
} OWN(wings);

// The first level scales. At the others, butterfly k has the powers of root number `k * slope`.
CT_INLINE void OWN(level_of)(const OWN(recipe) * r, OWN(wings) in, OWN(wings) out, int64_t count,
                             int64_t slope, int radix, bool is_first) {
  const int64_t other = r->to_other, gap = r->turn / radix;
  const T *roots = r->roots;
  const vec scale = OWN(repeated)(r->scale);
  for (int64_t k = 0; k < count; k++, in.at += in.next, out.at += out.next) {
    vec re[CT_LARGEST_RADIX], im[CT_LARGEST_RADIX];
    re[0] = im[0] = (vec){0};
    SPREAD for (int j = 0; j < radix; j++) {
      const T *root = roots + j * k * slope;
      re[j] = OWN(load)(in.at + j * in.gap), im[j] = OWN(load)(in.at + j * in.gap + other);
      if (is_first)
        re[j] *= scale, im[j] *= scale;
      else if (j > 0)
        OWN(rotate)(re + j, im + j, OWN(repeated)(root[0]), OWN(repeated)(root[1]));
    }
    if (radix & 1)
      OWN(odd_radix)(re, im, radix, roots, gap);
    else if (radix == 8)
      OWN(radix_8)(re, im);
    else
      (radix == 4 ? OWN(radix_4) : OWN(radix_2))(re, im, 1);
    SPREAD for (int j = 0; j < radix; j++) {
      OWN(store)(out.at + j * out.gap, re[j]);
      OWN(store)(out.at + j * out.gap + other, im[j]);
    }
  }
}

static void OWN(level)(const OWN(recipe) * r, OWN(wings) in, OWN(wings) out, int64_t count,
                       int64_t slope, int radix) {
#define LEVEL(radix)                                              \
  (slope ? OWN(level_of)(r, out, out, count, slope, radix, false) \
         : OWN(level_of)(r, in, out, count, 0, radix, true))
  switch (radix) {
  case 2: LEVEL(2); break;
  case 3: LEVEL(3); break;
  case 4: LEVEL(4); break;
  case 5: LEVEL(5); break;
  case 8: LEVEL(8); break;
  // The others are odd, which the compiler is told so that it leaves out the even butterflies.
  default: OWN(level_of)(r, in, out, count, slope, radix | 1, slope == 0); break;
  }
#undef LEVEL
}

// Depth first, so that the short transforms stay in L1. The `n` values of `in` are `gap` apart.
static void OWN(decimate)(const OWN(recipe) * r, int depth, T *in, int64_t gap, T *out, int64_t n) {
  const int radix = r->radices[depth];
  const int64_t part = n / radix;
  if (part == 1) {
    OWN(level)(r, (OWN(wings)){in, gap, 0}, (OWN(wings)){out, VALUE, 0}, 1, 0, radix);
    return;
  }
  if (part == r->radices[depth + 1]) {
    OWN(wings) from = {in, gap * radix, gap}, to = {out, VALUE, part * VALUE};
    OWN(level)(r, from, to, radix, 0, (int)part);
  } else {
    for (int j = 0; j < radix; j++)
      OWN(decimate)(r, depth + 1, in + j * gap, gap * radix, out + j * part * VALUE, part);
  }
  OWN(wings) all = {out, part * VALUE, VALUE};
  OWN(level)(r, all, all, part, r->turn / n, radix);
}

// Converts between the transform of 2n real values and that of the n complex values which they pair
// up to, in either direction. `x` has n + 1 values.
static void OWN(untangle)(T *x, int64_t n, const T *roots, bool to_real) {
  const T half = to_real ? 1 : (T)0.5;
  if (to_real) {
    OWN(store)(x + LANES, (vec){0});
    OWN(store)(x + n * VALUE + LANES, (vec){0});
  } else {
    memcpy(x + n * VALUE, x, sizeof(T) * VALUE);
  }
  for (int64_t k = 0; k <= n / 2; k++) {
    T *low = x + k * VALUE, *high = x + (n - k) * VALUE;
    vec a = OWN(load)(low) * half, b = OWN(load)(low + LANES) * half;
    vec c = OWN(load)(high) * half, d = OWN(load)(high + LANES) * half;
    vec re = a - c, im = b + d;
    OWN(rotate)
    (&re, &im, OWN(repeated)(roots[2 * k + 1]), OWN(repeated)(roots[2 * k] * (to_real ? 1 : -1)));
    OWN(store)(high, (a + c) - re);
    OWN(store)(high + LANES, im - (b - d));
    OWN(store)(low, (a + c) + re);
    OWN(store)(low + LANES, im + (b - d));
  }
}

static void OWN(apply_twist)(T *x, int64_t n, int64_t other, const T *twist, int64_t block) {
  const T *first = twist + 2 * n * (LANES + block);
  for (int64_t k = 0; k < n; k++, x += VALUE, twist += VALUE) {
    vec cosine = OWN(load)(twist), sine = OWN(load)(twist + LANES);
    vec re = OWN(load)(x), im = OWN(load)(x + other);
    OWN(rotate)(&cosine, &sine, OWN(repeated)(first[2 * k]), OWN(repeated)(first[2 * k + 1]));
    OWN(rotate)(&re, &im, cosine, sine);
    OWN(store)(x, re);
    OWN(store)(x + other, im);
  }
}

// In and out of the work space. `count` values of a real line fill half as many there, if `pairs`.

enum { OWN(AHEAD) = 8 };

static void OWN(read_lines)(T *to, ct_lines x, int64_t count, int64_t lanes, bool pairs) {
  const ct_dtype dtype = SIZE == 4 ? CT_FLOAT32 : CT_FLOAT64;
  T *from = (T *)x.data;
  if (lanes < LANES || (x.parts == 1 && !pairs))
    memset(to, 0, (size_t)count * (pairs ? LANES : VALUE) * SIZE);
  if (pairs || (x.parts == 2 && x.step == 2)) {
    OWN(copy)
    (to, LANES, (ct_matrix){from, x.step / x.parts, x.lane, dtype}, count * x.parts, lanes);
  } else if (x.parts == 2 && x.lane == 2 && lanes == LANES) {
    for (; count > 0; count--, from += x.step, to += VALUE) {
      vec low = OWN(load)(from), high = OWN(load)(from + LANES);
      ct_prefetch(from, OWN(AHEAD) * x.step * SIZE, VALUE * SIZE);
      OWN(store)(to, SHUFFLED(low, high, EVEN_LANES));
      OWN(store)(to + LANES, SHUFFLED(low, high, ODD_LANES));
    }
  } else {
    for (int64_t k = 0; k < x.parts; k++)
      OWN(copy)(to + k * LANES, VALUE, (ct_matrix){from + k, x.step, x.lane, dtype}, count, lanes);
  }
}

static void OWN(write_lines)(ct_lines x, T *from, int64_t count, int64_t lanes) {
  const ct_dtype dtype = SIZE == 4 ? CT_FLOAT32 : CT_FLOAT64;
  T *to = (T *)x.data;
  if (x.step == x.parts) {
    OWN(copy)(to, x.lane, (ct_matrix){from, 1, LANES, dtype}, lanes, count * x.parts);
  } else if (x.parts == 1 && x.lane == 1) {
    OWN(copy)(to, x.step, (ct_matrix){from, LANES, 1, dtype}, count, lanes);
  } else if (x.parts == 2 && x.lane == 2 && lanes == LANES) {
    for (; count > 0; count--, from += VALUE, to += x.step) {
      vec re = OWN(load)(from), im = OWN(load)(from + LANES);
      ct_prefetch(to, OWN(AHEAD) * x.step * SIZE, VALUE * SIZE);
      OWN(store)(to, ZIPPED_LOW(re, im));
      OWN(store)(to + LANES, ZIPPED_HIGH(re, im));
    }
  } else {
    for (int64_t j = 0; j < count * x.parts; j++, from += LANES) {
      T *row = to + j / x.parts * x.step + j % x.parts;
      for (int64_t lane = 0; lane < lanes; lane++)
        row[lane * x.lane] = from[lane];
    }
  }
}

static void OWN(fourier)(const ct_fourier_pass *p, int64_t group, int64_t block, void *work) {
  const int64_t n = p->n, first = block * LANES, lanes = ct_min(LANES, p->lanes - first);
  const bool of_real = p->kind == CT_FOURIER_OF_REAL, to_real = p->kind == CT_FOURIER_TO_REAL;
  const int64_t real = p->is_inverse ? LANES : 0, other = LANES - 2 * real;
  const OWN(recipe)
      r = {p->radices, p->roots, of_real || to_real ? 4 * n : 2 * n, other, (T)p->scale};
  T *in = work, *out = in + (n + 2) * VALUE;
  ct_lines from = p->from, to = p->to;
  from.data += (group * from.group + first * from.lane) * SIZE;
  to.data += (group * to.group + first * to.lane) * SIZE;
  OWN(read_lines)(in, from, of_real ? 2 * n : n + to_real, lanes, of_real);
  if (to_real)
    OWN(untangle)(in, n, p->roots, true);
  OWN(decimate)(&r, 0, in + real, VALUE, out + real, n);
  if (of_real)
    OWN(untangle)(out, n, p->roots, false);
  if (p->twist)
    OWN(apply_twist)(out + real, n, other, p->twist, block);
  OWN(write_lines)(to, out, to_real ? 2 * n : n + of_real, lanes);
}

#undef VALUE
#undef SPREAD
#undef PAIRED
