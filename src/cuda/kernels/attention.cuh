// Attention in tiles, so that no matrix of scores exists. A block owns ROWS rows of one side, and
// goes through the other side COLUMNS rows at a time. It owns queries for the output and for their
// gradient, and keys for the gradients of keys and values. So each result has one writer, and there
// are no atomics. Of a head that is wider than SLICE, a block writes one slice.
#include "cuda/kernels/tiles.cuh"

enum { ROWS = CT_CUDA_TILE_ROWS, GROUPS = (int)COLUMNS / 8 };
enum { FOR_OUTPUT, FOR_QUERIES, FOR_KEYS };

#define EACH_SCORE(group, i) \
  UNROLLED for (int group = 0; group < GROUPS; group++) UNROLLED for (int i = 0; i < 4; i++)

CT_INLINE Real exponential(Real x) {
  return is_same<Real, float> ? (Real)__expf((float)x) : (Real)exp((double)x);
}

CT_INLINE Real over_quad(int kind, Real own) {
  own = accumulate(kind, own, __shfl_xor_sync(ALL_LANES, own, 1));
  return accumulate(kind, own, __shfl_xor_sync(ALL_LANES, own, 2));
}

// What a block knows of the tile that it is at. That starts in row `top` of the side that the block
// owns, and in row `left` of the other.
template <int PASS> struct tile {
  static constexpr bool OWNS_KEYS = PASS == FOR_KEYS;
  static constexpr int QUERIES = OWNS_KEYS ? (int)COLUMNS : (int)ROWS;
  static constexpr int KEYS = OWNS_KEYS ? (int)ROWS : (int)COLUMNS;

  const ct_cuda_attention &a;
  int64_t batch, top, left, at[CT_CUDA_STACKS];
  int seen[2][2]; // the columns that each of the thread's two rows may see

  __forceinline__ int64_t own_count() const {
    return OWNS_KEYS ? a.keys : a.queries;
  }

  __forceinline__ int64_t other_count() const {
    return OWNS_KEYS ? a.queries : a.keys;
  }

  __forceinline__ int64_t first_query() const {
    return OWNS_KEYS ? left : top;
  }

  __forceinline__ int64_t first_key() const {
    return OWNS_KEYS ? top : left;
  }

  template <typename V> __forceinline__ V *element(int stack, int64_t row, int64_t column) const {
    return (V *)a.data[stack] + at[stack] + row * a.strides[stack][0] +
           column * a.strides[stack][1];
  }

  __forceinline__ void find_seen() {
    UNROLLED for (int half = 0; half < 2; half++) {
      const int64_t row = top + row_of(2 * half);
      const int64_t end = a.is_causal && !OWNS_KEYS ? smaller(row + 1, a.keys) : other_count();
      seen[half][0] =
          a.is_causal && OWNS_KEYS && row > left ? (int)smaller(row - left, COLUMNS) : 0;
      seen[half][1] = row < own_count() && end > left ? (int)smaller(end - left, COLUMNS) : 0;
    }
  }

  __forceinline__ bool is_seen(int column, int half) const {
    return column >= seen[half][0] && column < seen[half][1];
  }

  // The mask's terms for one of the thread's rows start here, and lie mask_step() apart.
  __forceinline__ const T *mask_row(int half) const {
    const int64_t own = top + row_of(2 * half);
    return element<const T>(CT_CUDA_MASK, OWNS_KEYS ? left : own, OWNS_KEYS ? own : left);
  }

  __forceinline__ int64_t mask_step() const {
    return a.strides[CT_CUDA_MASK][!OWNS_KEYS];
  }

  __forceinline__ bool is_masked() const {
    bool sees = false;
    UNROLLED for (int half = 0; half < 2; half++) {
      const T *terms = mask_row(half);
      ROLLED for (int j = seen[half][0] + threadIdx.x % 4; j < seen[half][1] && !sees; j += 4) {
        sees = real_of(terms[j * mask_step()]) != -INFINITY;
      }
    }
    return !__syncthreads_or(sees);
  }

  // Turns dot products into scores. One that is hidden is -Inf, whatever its dot product.
  __forceinline__ void find_scores(Real (&x)[GROUPS][4]) const {
    EACH_SCORE(group, i) {
      x[group][i] = is_seen(column_of(group, i), i / 2) ? x[group][i] * (Real)a.scale : -INFINITY;
    }
    if (!a.data[CT_CUDA_MASK])
      return;
    const T *terms[] = {mask_row(0), mask_row(1)};
    EACH_SCORE(group, i) {
      const int column = column_of(group, i);
      const Real term = real_of(is_seen(column, i / 2) ? terms[i / 2][column * mask_step()] : (T)0);
      x[group][i] = term == -INFINITY ? term : x[group][i] + term;
    }
  }

  // Fills `to` with a slice of the rows of the block's own side, or of the other. `is_second` asks
  // for values or gradients, instead of keys or queries.
  template <bool IS_OWN> __forceinline__ void load(Held *to, bool is_second, int column) const {
    const int stack = IS_OWN == OWNS_KEYS ? (is_second ? CT_CUDA_VALUE : CT_CUDA_KEY)
                                          : (is_second ? CT_CUDA_GRAD : CT_CUDA_QUERY);
    const int64_t first = IS_OWN ? top : left;
    load_tile<IS_OWN ? (int)ROWS : (int)COLUMNS>(to, element<const T>(stack, first, 0) + column,
                                                 a.strides[stack][0],
                                                 (IS_OWN ? own_count() : other_count()) - first,
                                                 (is_second ? a.value_width : a.width) - column);
  }

  __forceinline__ void store(int stack, int64_t width, int column,
                             const Real (&sums)[SLICE / 8][4]) const {
    store_tile(element<T>(stack, top, 0) + column, a.strides[stack][0], own_count() - top,
               width - column, sums);
  }

  // For each query: its largest score, the inverse of its total, and the mean of its slopes.
  __forceinline__ void load_figures(Real (*figures)[ROWS]) const {
    const int64_t query = first_query() + threadIdx.x;
    UNROLLED for (int k = 0; k < 3; k++) {
      if (threadIdx.x < QUERIES)
        figures[k][threadIdx.x] =
            query >= a.queries
                ? 0
                : *element<const Real>(k < 2 ? CT_CUDA_TOTALS : CT_CUDA_MEANS, query, k % 2);
    }
  }

  // Each byte has a bit for four keys of a query. ops/attention.c says which draw belongs to each.
  __forceinline__ void draw_kept(uint8_t *kept) const {
    const int64_t strips = (a.queries + CT_PHILOX_LANES - 1) / CT_PHILOX_LANES;
    ROLLED for (int n = threadIdx.x; n < QUERIES * KEYS / 4; n += CT_CUDA_TILE_THREADS) {
      const int64_t query = first_query() + n / (KEYS / 4);
      const int64_t run = (batch * strips + query / CT_PHILOX_LANES) * ((a.keys + 3) / 4) +
                          first_key() / 4 + n % (KEYS / 4);
      const ct_philox_block draws =
          ct_philox(*a.seed, run * CT_PHILOX_LANES + query % CT_PHILOX_LANES, 0);
      int bits = 0;
      UNROLLED for (int k = 0; k < 4; k++) {
        bits |= (ct_unit_f32(draws.word[k]) >= (float)a.dropout_p) << k;
      }
      kept[n] = (uint8_t)bits;
    }
  }

  __forceinline__ Real after_dropout(Real x, const uint8_t *kept, int group, int i) const {
    if (!HAS_DROPOUT)
      return x;
    const int n =
        OWNS_KEYS ? column_of(group, i) * KEYS + row_of(i) : row_of(i) * KEYS + column_of(group, i);
    return x * (kept[n / 4] >> n % 4 & 1 ? (Real)a.dropout_factor : 0);
  }
};

// The largest score so far of each of a thread's two queries, and its share of their totals.
struct running {
  Real tops[2], totals[2];
};

// Turns scores into weights. What has been summed is scaled down if a larger score turns up.
template <typename Tile>
CT_INLINE void weigh(const Tile &t, Real (&scores)[GROUPS][4], running &r,
                     Real (&sums)[SLICE / 8][4], const uint8_t *kept) {
  Real tops[] = {r.tops[0], r.tops[1]}, shifts[2];
  EACH_SCORE(group, i) {
    const Real score = scores[group][i];
    tops[i / 2] = score > tops[i / 2] ? score : tops[i / 2];
  }
  UNROLLED for (int half = 0; half < 2; half++) {
    const Real top = over_quad(CT_REDUCE_MAX, tops[half]);
    shifts[half] = top == -INFINITY ? 0 : top;
    const Real fall = exponential(r.tops[half] - shifts[half]);
    r.tops[half] = top;
    r.totals[half] *= fall;
    UNROLLED for (int n = 0; n < SLICE / 4; n++) sums[n / 2][2 * half + n % 2] *= fall;
  }
  EACH_SCORE(group, i) {
    const Real weight = exponential(scores[group][i] - shifts[i / 2]);
    r.totals[i / 2] += weight;
    scores[group][i] = t.after_dropout(weight, kept, group, i);
  }
}

// A query that may see no key gets zeros.
template <typename Tile>
CT_INLINE void divide_by_totals(const Tile &t, const running &r, Real (&sums)[SLICE / 8][4],
                                bool keeps_totals) {
  UNROLLED for (int half = 0; half < 2; half++) {
    const Real total = over_quad(CT_REDUCE_SUM, r.totals[half]),
               inverse = total == 0 ? 0 : 1 / total;
    UNROLLED for (int n = 0; n < SLICE / 4; n++) sums[n / 2][2 * half + n % 2] *= inverse;
    const int64_t query = t.top + row_of(2 * half);
    if (keeps_totals && query < t.a.queries && threadIdx.x % 4 == 0) {
      *t.template element<Real>(CT_CUDA_TOTALS, query, 0) =
          r.tops[half] == -INFINITY ? 0 : r.tops[half];
      *t.template element<Real>(CT_CUDA_TOTALS, query, 1) = inverse;
    }
  }
}

// Turns scores into weights, and the gradients of those into the gradients of dot products.
template <typename Tile>
CT_INLINE void find_slopes(const Tile &t, Real (&scores)[GROUPS][4], Real (&slopes)[GROUPS][4],
                           const Real (*figures)[ROWS], const uint8_t *kept) {
  EACH_SCORE(group, i) {
    const int query = Tile::OWNS_KEYS ? column_of(group, i) : row_of(i);
    const Real weight = exponential(scores[group][i] - figures[0][query]) * figures[1][query];
    const Real gap = t.after_dropout(slopes[group][i], kept, group, i) - figures[2][query];
    slopes[group][i] = weight == 0 ? 0 : weight * gap * (Real)t.a.scale;
    scores[group][i] = t.after_dropout(weight, kept, group, i);
  }
}

template <int PASS> CT_INLINE void attend_rows(tile<PASS> &t, int own_column) {
  constexpr bool IS_BACK = PASS != FOR_OUTPUT;
  [[maybe_unused]] __shared__ Real figures[3][ROWS];
  __shared__ uint8_t kept[(int)ROWS * (int)COLUMNS / 4];
  Held *const other = (Held *)shared_memory(), *const other_second = other + (int)COLUMNS * PITCH;
  Held *const own = other_second + (int)COLUMNS * PITCH;
  [[maybe_unused]] Held *const own_second = own + (int)ROWS * PITCH;
  const ct_cuda_attention &a = t.a;
  const bool is_busy = t.top + threadIdx.x / CT_CUDA_WARP * 16 < t.own_count();
  const int64_t end =
      a.is_causal && PASS != FOR_KEYS ? smaller(t.top + ROWS, a.keys) : t.other_count();
  Real sums[SLICE / 8][4] = {};
  [[maybe_unused]] Real value_sums[SLICE / 8][4] = {};
  [[maybe_unused]] running r = {{-INFINITY, -INFINITY}, {0, 0}};
  bool has_own = false;
  for (t.left = a.is_causal && PASS == FOR_KEYS ? t.top : 0; t.left < end; t.left += COLUMNS) {
    t.find_seen();
    if (a.data[CT_CUDA_MASK] && t.is_masked())
      continue;
    Real scores[GROUPS][4] = {};
    [[maybe_unused]] Real slopes[GROUPS][4] = {};
    // A head of several slices takes one more step, which brings back the block's own slice.
    ROLLED for (int step = 0; step < a.slices + (a.slices > 1); step++) {
      const int column = step < a.slices ? step * SLICE : own_column;
      __syncthreads();
      if (!has_own && step < a.slices) {
        t.template load<true>(own, false, column);
        if constexpr (IS_BACK)
          t.template load<true>(own_second, true, column);
      }
      t.template load<false>(other, false, column);
      t.template load<false>(other_second, true, column);
      if constexpr (IS_BACK) {
        if (step == 0 && (PASS == FOR_KEYS || !has_own))
          t.load_figures(figures);
      }
      if (HAS_DROPOUT && step == 0)
        t.draw_kept(kept);
      has_own = a.slices == 1;
      __syncthreads();
      if (is_busy && step < a.slices) {
        add_dots(scores, own, other);
        if constexpr (IS_BACK)
          add_dots(slopes, own_second, other_second);
      }
    }
    if (!is_busy)
      continue;
    t.find_scores(scores);
    if constexpr (IS_BACK) {
      find_slopes(t, scores, slopes, figures, kept);
      add_weighted(sums, slopes, other);
      if constexpr (PASS == FOR_KEYS)
        add_weighted(value_sums, scores, other_second);
    } else {
      weigh(t, scores, r, sums, kept);
      add_weighted(sums, scores, other_second);
    }
  }
  if constexpr (!IS_BACK)
    divide_by_totals(t, r, sums, own_column == 0);
  t.store(CT_CUDA_RESULTS + (PASS == FOR_KEYS), IS_BACK ? a.width : a.value_width, own_column,
          sums);
  if constexpr (PASS == FOR_KEYS)
    t.store(CT_CUDA_RESULTS + 2, a.value_width, own_column, value_sums);
}

// Under a causal mask, the rows with the most work come first.
template <int PASS> CT_INLINE void attend_all(const ct_cuda_attention &a) {
  tile<PASS> t = {a};
  const int64_t bands = (t.own_count() + ROWS - 1) / ROWS;
  for (int64_t unit = blockIdx.x; unit < a.batches * bands * a.slices; unit += gridDim.x) {
    const int64_t band = unit / a.slices % bands;
    t.batch = unit / a.slices / bands;
    t.top = (PASS == FOR_KEYS ? band : bands - 1 - band) * ROWS;
    locate<CT_CUDA_STACKS>(a.walk, t.batch, t.at);
    attend_rows(t, (int)(unit % a.slices) * SLICE);
  }
}

#if GIVES_GRADIENTS
KERNEL(differentiate_queries, ct_cuda_attention, a) {
  attend_all<FOR_QUERIES>(a);
}

KERNEL(differentiate_keys, ct_cuda_attention, a) {
  attend_all<FOR_KEYS>(a);
}
#else
KERNEL(attend, ct_cuda_attention, a) {
  attend_all<FOR_OUTPUT>(a);
}
#endif
