// For kernels in which a team of threads goes through one line several times; see ct_cuda_lines.
// Only the first pass waits for memory, since the line then lies in a cache.
#include "cuda/kernels/floats.cuh"

struct line {
  int64_t number, first, length; // the length is 0 past the last line
  int lane, team;
};

CT_INLINE line line_at(const ct_cuda_lines &a, int64_t number) {
  const int64_t first =
      a.inner == 1 ? number * a.length : number / a.inner * a.length * a.inner + number % a.inner;
  return {number, first, number < a.count ? a.length : 0, (int)threadIdx.x % (int)a.team,
          (int)a.team};
}

// The places in line `l` that this thread takes.
#define ALONG(l, i) _Pragma("unroll 4") for (int64_t i = l.lane; i < l.length; i += l.team)

// Each thread of a team gets the SUM or MAX of their values. The whole block must call this.
template <typename V> CT_INLINE V over_team(int kind, V own, int team) {
  for (int gap = (int)smaller(team, CT_CUDA_WARP) / 2; gap > 0; gap /= 2)
    own = accumulate(kind, own, __shfl_xor_sync(ALL_LANES, own, gap));
  if (team > CT_CUDA_WARP) {
    __shared__ V warps[CT_CUDA_BLOCK / CT_CUDA_WARP];
    if (threadIdx.x % CT_CUDA_WARP == 0)
      warps[threadIdx.x / CT_CUDA_WARP] = own;
    __syncthreads();
    own = warps[0];
    for (int warp = 1; warp < CT_CUDA_BLOCK / CT_CUDA_WARP; warp++)
      own = accumulate(kind, own, warps[warp]);
    __syncthreads();
  }
  return own;
}

CT_INLINE Real sum_over(const line &l, Real own) {
  return over_team(CT_REDUCE_SUM, own, l.team);
}

// The exponentials of a line less its largest value `top` sum to 1 + `surplus`. That keeps the
// digits by which a probability falls short of 1.
struct exponentials {
  Real top, surplus;
};

CT_INLINE exponentials total_exponentials(const line &l, const T *x, int64_t step) {
  Real top = -INFINITY, rest = 0, ties = 0;
  ALONG(l, i) top = accumulate(CT_REDUCE_MAX, top, real_of(x[i * step]));
  top = over_team(CT_REDUCE_MAX, top, l.team);
  ALONG(l, i) {
    const Real gap = real_of(x[i * step]) - top;
    ties += gap == 0;
    rest += gap == 0 ? 0 : REAL(exp, gap);
  }
  ties = sum_over(l, ties);
  return {top, sum_over(l, rest) + (ties - 1)};
}

// Arithmetic would turn NA into NaN, so a line that has one passes it on as it is.
CT_INLINE Real unless_missing(Real witness, Real result) {
  return witness != witness ? witness : result;
}
