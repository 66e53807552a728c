// The kernels of one compute dtype T. U is the type of its arithmetic: unsigned for integers, which
// wrap. Undefines its parameters.

#define FN(name) TYPED(ct_##name)

#include "cpu/op_loops.h"
#include "cpu/reduce_loops.h"
#include "cpu/sparse_loops.h"
#if IS_FLOAT
#include "cpu/optim_loops.h"
#include "cpu/softmax_loops.h"

#include "cpu/layer_loops.h"

// Distances to recompute are rare, so a piece is first tested as a whole, which vectorises.
static void TYPED(distance_row)(void *restrict out, const void *a, const void *b,
                                const void *a_threshold, const void *b_thresholds, int64_t n,
                                int64_t k) {
  enum { PIECE = 256 };
  T *row = out, own = *(const T *)a_threshold;
  const T *others = b_thresholds;
  for (int64_t left = 0; left < n; left += PIECE) {
    int64_t right = ct_min(left + PIECE, n);
    int is_unsure = 0;
    for (int64_t j = left; j < right; j++)
      is_unsure |= !(row[j] > own + others[j]) | (row[j] == INFINITY);
    for (int64_t j = left; is_unsure && j < right; j++) {
      const T *point = (const T *)b + j * k;
      row[j] = row[j] > own + others[j] && row[j] < INFINITY
                   ? LIBM(sqrt)(row[j])
                   : FN(distance)(a, point, k, TYPED(sum_squared_gaps)(a, point, k));
    }
    for (int64_t j = left; !is_unsure && j < right; j++)
      row[j] = LIBM(sqrt)(row[j]);
  }
}
#endif

// For integers, and for tiny matrices.
static void TYPED(product)(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes) {
  const int64_t m = sizes.m, n = sizes.n, k = sizes.k;
  for (int64_t i = 0; i < m; i++) {
    const T *row = (const T *)a.data + i * a.row_stride;
    T *restrict out = (T *)c.data + i * c.row_stride;
    if (b.column_stride == 1 && n >= 8) {
      memset(out, 0, (size_t)n * sizeof(T));
      for (int64_t p = 0; p < k; p++) {
        const T *other = (const T *)b.data + p * b.row_stride;
        U factor = (U)row[p * a.column_stride];
        for (int64_t j = 0; j < n; j++)
          out[j] = (T)((U)out[j] + factor * (U)other[j]);
      }
      continue;
    }
    for (int64_t j = 0; j < n; j++) {
      const T *column = (const T *)b.data + j * b.column_stride;
      U total = 0;
      for (int64_t p = 0; p < k; p++)
        total += (U)row[p * a.column_stride] * (U)column[p * b.row_stride];
      out[j] = (T)total;
    }
  }
}

#undef T
#undef U
#undef SUFFIX
#undef IS_FLOAT
#undef SIGNED
#undef LIBM
#undef FN
