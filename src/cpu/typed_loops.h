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
