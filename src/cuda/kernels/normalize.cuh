// Layer and RMS normalization. The flag says whether rows are centred.
#include "cuda/kernels/lines.cuh"

// `reach` is the largest distance from the first value, or a NaN of the row.
struct spread {
  Real centre, scale, reach;
};

// Most GPUs are slow at float64, so the sums stay in range and keep their digits without it: the
// mean is summed from the first value, and the squares in units of the reach.
CT_INLINE spread find_spread(const ct_cuda_lines &a, const line &l) {
  const T *x = (const T *)a.x + l.first;
  const Real origin = a.flag && l.length > 0 ? real_of(x[0]) : 0, share = 1 / (Real)a.length;
  Real mean = 0, reach = 0, squares = 0;
  ALONG(l, i) {
    const Real value = real_of(x[i]), gap = value - origin;
    mean += gap * share;
    reach = accumulate(CT_REDUCE_MAX, reach, unless_missing(value, REAL(fabs, gap)));
  }
  reach = over_team(CT_REDUCE_MAX, reach, l.team);
  const Real centre = a.flag ? origin + sum_over(l, mean) : 0, root = (Real)a.root_of_eps;
  const Real least = is_same<Real, float> ? FLT_MIN : (Real)DBL_MIN;
  const Real wanted = reach > root ? reach : root;
  const Real inverse = 1 / (wanted < least ? least : wanted > 1 / least ? 1 / least : wanted);
  ALONG(l, i) {
    const Real gap = (real_of(x[i]) - centre) * inverse;
    squares = REAL(fma, gap, gap, squares);
  }
  const Real variance = sum_over(l, squares) * share + (root * inverse) * (root * inverse);
  return {centre, inverse / REAL(sqrt, variance), reach};
}

CT_INLINE Real weighted(const ct_cuda_lines &a, int64_t i, Real value) {
  return a.weight ? value * real_of(((const T *)a.weight)[i]) : value;
}

KERNEL(normalize, ct_cuda_lines, a) {
  EACH_TOGETHER(thread, a.count * a.team) {
    const line l = line_at(a, thread / a.team);
    const spread s = find_spread(a, l);
    ALONG(l, i) {
      Real y = weighted(a, i, (real_of(((const T *)a.x)[l.first + i]) - s.centre) * s.scale);
      y = a.bias ? y + real_of(((const T *)a.bias)[i]) : y;
      ((T *)a.out)[l.first + i] = stored(unless_missing(s.reach, y));
    }
  }
}

// Writes the gradient of a row, and says whether it is used. A row whose own gradient is all zeros
// gives zeros, whatever its values.
CT_INLINE bool differentiate_row(const ct_cuda_lines &a, const line &l, const spread &s) {
  const Real *x = (const Real *)a.x + l.first, *grad = (const Real *)a.grad + l.first;
  Real mean = 0, slope = 0, used = 0;
  ALONG(l, i) {
    const Real term = weighted(a, i, grad[i]);
    used += grad[i] != 0;
    mean += term;
    slope = REAL(fma, term, (x[i] - s.centre) * s.scale, slope);
  }
  const bool is_used = sum_over(l, used) > 0;
  mean = a.flag ? sum_over(l, mean) / (Real)a.length : 0;
  slope = sum_over(l, slope) / (Real)a.length;
  ALONG(l, i) {
    const Real y = (x[i] - s.centre) * s.scale;
    ((Real *)a.out)[l.first + i] =
        is_used ? ((weighted(a, i, grad[i]) - mean) - y * slope) * s.scale : 0;
  }
  return is_used;
}

// A block takes a band of rows at a time: first along each row, and then down each column, for the
// gradients of weight and bias. Those are summed in `partials`, which is [part][2][length].
KERNEL(normalize_back, ct_cuda_lines, a) {
  __shared__ Real centres[CT_CUDA_BLOCK], scales[CT_CUDA_BLOCK];
  __shared__ bool is_used[CT_CUDA_BLOCK];
  for (int64_t part = blockIdx.x; part < a.parts; part += gridDim.x) {
    Real *sums = (Real *)a.partials + part * 2 * a.length;
    for (int64_t top = part * a.band; top < a.count; top += a.parts * a.band) {
      for (int k = threadIdx.x / (int)a.team; k < a.band; k += CT_CUDA_BLOCK / (int)a.team) {
        const line l = line_at(a, top + k);
        const spread s = find_spread(a, l);
        const bool counts = differentiate_row(a, l, s);
        if (l.lane == 0) {
          centres[k] = s.centre;
          scales[k] = s.scale;
          is_used[k] = counts;
        }
      }
      __syncthreads();
      const bool is_first = top == part * a.band;
      for (int64_t i = threadIdx.x; i < a.length; i += CT_CUDA_BLOCK) {
        Real for_weight = is_first ? 0 : sums[i], for_bias = is_first ? 0 : sums[a.length + i];
        for (int k = 0; k < a.band; k++) {
          if (!is_used[k])
            continue;
          const int64_t at = (top + k) * a.length + i;
          const Real grad = ((const Real *)a.grad)[at];
          for_weight += grad * ((((const Real *)a.x)[at] - centres[k]) * scales[k]);
          for_bias += grad;
        }
        sums[i] = for_weight;
        sums[a.length + i] = for_bias;
      }
      __syncthreads();
    }
  }
}

// Each line runs through the parts. The first half of them are the weight's, and the rest the
// bias's.
KERNEL(add_parts, ct_cuda_lines, a) {
  EACH_TOGETHER(thread, a.count * a.team) {
    const line l = line_at(a, thread / a.team);
    Real total = 0;
    ALONG(l, i) total += ((const Real *)a.partials)[l.first + i * a.inner];
    total = sum_over(l, total);
    if (l.length > 0 && l.lane == 0)
      ((Real *)a.totals[l.number / (a.count / 2)])[l.number % (a.count / 2)] = total;
  }
}
