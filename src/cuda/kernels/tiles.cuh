// Products of tiles in shared memory, for attention. A tile has rows of SLICE elements. A warp
// holds 16 rows of a result in registers, in groups of 8 columns that are laid out as the tensor
// cores leave them (cuda/kernels/ptx.cuh). Without those, the same elements are summed one by one.
#include "cuda/kernels/floats.cuh"
#include "cuda/kernels/ptx.cuh"

template <bool KEEPS_TYPE> struct holding { typedef T type; };

template <> struct holding<false> { typedef Real type; };

// What a tile holds.
typedef holding<USES_TENSOR_CORES != 0>::type Held;

// Rows are 16 bytes further apart than they are long, so that neighbours lie in different banks.
enum { RUN = 16 / sizeof(Held), PITCH = (int)SLICE + (int)RUN };

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

CT_INLINE int lane_number() {
  return threadIdx.x % CT_CUDA_WARP;
}

// Where element [group][i] of a lane's result lies among the rows of the block, and the columns.
CT_INLINE int row_of(int i) {
  return threadIdx.x / CT_CUDA_WARP * 16 + lane_number() / 4 + i / 2 * 8;
}

CT_INLINE int column_of(int group, int i) {
  return group * 8 + threadIdx.x % 4 * 2 + i % 2;
}

CT_INLINE Held held(T x) {
  return USES_TENSOR_CORES ? (Held)x : (Held)real_of(x);
}

// The block fills a tile of ROWS rows from a matrix of that size, with zeros beyond its edges.
template <int ROWS>
CT_INLINE void load_tile(Held *tile, const T *x, int64_t stride, int64_t rows, int64_t columns) {
  enum { RUNS = (int)SLICE / (int)RUN, ROWS_AT_ONCE = CT_CUDA_TILE_THREADS / (int)RUNS };
  if ((uint64_t)x % sizeof(pack<T, RUN>) != 0 || stride % RUN != 0 || columns % RUN != 0) {
    ROLLED for (int n = threadIdx.x; n < ROWS * SLICE; n += CT_CUDA_TILE_THREADS) {
      const int row = n / SLICE, column = n % SLICE;
      tile[row * PITCH + column] =
          row < rows && column < columns ? held(x[row * stride + column]) : 0;
    }
    return;
  }
  const int first = threadIdx.x / RUNS, column = threadIdx.x % RUNS * RUN;
  const int count = column < columns ? (int)smaller(rows, ROWS) : 0;
  x += first * stride + column;
  UNROLLED for (int below = 0; below < ROWS; below += ROWS_AT_ONCE) {
    pack<T, RUN> values = {};
    if (first + below < count)
      values = *(const pack<T, RUN> *)(x + below * stride);
    auto *to = (pack<Held, RUN> *)(tile + (first + below) * PITCH + column);
    if constexpr (is_same<T, Held>) {
      *(pack<T, RUN> *)to = values;
    } else {
      UNROLLED for (int k = 0; k < RUN; k++) to->at[k] = held(values.at[k]);
    }
  }
}

// Adds the dot products of the warp's rows of `own` with the rows of `other`.
template <typename V, int GROUPS>
CT_INLINE void add_dots(V (&dots)[GROUPS][4], const Held *own, const Held *other) {
  if constexpr (USES_TENSOR_CORES && is_same<V, float>) {
    const int lane = lane_number();
    own += (threadIdx.x / CT_CUDA_WARP * 16 + lane % 16) * PITCH + lane / 16 * 8;
    other += (lane / 16 * 8 + lane % 8) * PITCH + lane / 8 % 2 * 8;
    UNROLLED for (int k = 0; k < SLICE; k += 16) {
      uint32_t a[4], b[4];
      load_matrices<false>(a, own + k);
      UNROLLED for (int group = 0; group < GROUPS; group += 2) {
        load_matrices<false>(b, other + group * 8 * PITCH + k);
        multiply_halves<IS_BFLOAT != 0>(dots[group], a, b[0], b[1]);
        multiply_halves<IS_BFLOAT != 0>(dots[group + 1], a, b[2], b[3]);
      }
    }
  } else {
    typedef pack<Held, RUN> Run;
    ROLLED for (int k = 0; k < SLICE; k += RUN) {
      const Run a[] = {*(const Run *)(own + row_of(0) * PITCH + k),
                       *(const Run *)(own + row_of(2) * PITCH + k)};
      UNROLLED for (int n = 0; n < 2 * GROUPS; n++) {
        const Run b = *(const Run *)(other + column_of(n / 2, n % 2) * PITCH + k);
        UNROLLED for (int j = 0; j < 2 * RUN; j++) {
          V &dot = dots[n / 2][j % 2 * 2 + n % 2];
          dot = REAL(fma, (V)a[j % 2].at[j / 2], (V)b.at[j / 2], dot);
        }
      }
    }
  }
}

// Adds the product of the warp's `weights` with the tile `other`.
template <typename V, int GROUPS>
CT_INLINE void add_weighted(V (&sums)[SLICE / 8][4], const V (&weights)[GROUPS][4],
                            const Held *other) {
  const int lane = lane_number();
  if constexpr (USES_TENSOR_CORES && is_same<V, float>) {
    other += lane % 16 * PITCH + lane / 16 * 8;
    UNROLLED for (int group = 0; group < GROUPS; group += 2) {
      uint32_t a[4], b[4];
      UNROLLED for (int i = 0; i < 4; i++) {
        a[i] = round_pair<IS_BFLOAT != 0>(weights[group + i / 2][i % 2 * 2],
                                          weights[group + i / 2][i % 2 * 2 + 1]);
      }
      UNROLLED for (int n = 0; n < SLICE / 8; n += 2) {
        load_matrices<true>(b, other + group * 8 * PITCH + n * 8);
        multiply_halves<IS_BFLOAT != 0>(sums[n], a, b[0], b[1]);
        multiply_halves<IS_BFLOAT != 0>(sums[n + 1], a, b[2], b[3]);
      }
    }
  } else {
    // The lanes of a quad share two rows, and hand out their weights in turn.
    ROLLED for (int turn = 0; turn < 4; turn++) {
      UNROLLED for (int k = 0; k < 2 * GROUPS; k++) {
        const V a[] = {__shfl_sync(ALL_LANES, weights[k / 2][k % 2], lane / 4 * 4 + turn),
                       __shfl_sync(ALL_LANES, weights[k / 2][2 + k % 2], lane / 4 * 4 + turn)};
        const Held *row = other + (k / 2 * 8 + turn * 2 + k % 2) * PITCH;
        UNROLLED for (int n = 0; n < SLICE / 8; n++) {
          const pack<Held, 2> b = *(const pack<Held, 2> *)(row + column_of(n, 0));
          UNROLLED for (int i = 0; i < 4; i++) {
            sums[n][i] = REAL(fma, a[i / 2], (V)b.at[i % 2], sums[n][i]);
          }
        }
      }
    }
  }
}

template <typename V> CT_INLINE T rounded(V x) {
  if constexpr (USES_TENSOR_CORES && is_same<V, float>)
    return (T)round_pair<IS_BFLOAT != 0>(x, 0);
  else
    return stored(x);
}

// Writes the part of the block's result that lies in a matrix of that size.
CT_INLINE void store_tile(T *x, int64_t stride, int64_t rows, int64_t columns,
                          const Real (&sums)[SLICE / 8][4]) {
  UNROLLED for (int half = 0; half < 2; half++) {
    const int left = column_of(0, 0);
    const int count = row_of(2 * half) < rows ? (int)smaller(columns, SLICE) - left : 0;
    T *row = x + row_of(2 * half) * stride + left;
    UNROLLED for (int n = 0; n < SLICE / 4; n++) {
      const Real value = sums[n / 2][2 * half + n % 2];
      if (n / 2 * 8 + n % 2 < count)
        row[n / 2 * 8 + n % 2] = rounded(value);
    }
  }
}
