// The last step of Euclidean distances, row by row; compute/distance.c describes the kernel.
#define CT_HAS_FMA 0
#include "core/formulas.h"
#include "cpu/tasks.h"

enum { OUT, A, B, A_THRESHOLDS, B_THRESHOLDS };
enum { PIECE = 256 };

// Finishes the distances from one point of A to all points of B. Distances that must be computed
// again are rare, so a piece is first tested as a whole, which vectorises.
#define FINISH_ROW(T, suffix, root)                                                               \
  CT_INLINE void finish_row_##suffix(ct_tensor *const *x, int64_t i, int64_t m, int64_t n,        \
                                     int64_t k) {                                                 \
    T *restrict row = (T *)ct_data(x[OUT]) + i * n; /* NOLINT(bugprone-macro-parentheses) */      \
    const T *a = (const T *)ct_data(x[A]) + i * k, *b = (const T *)ct_data(x[B]) + i / m * n * k; \
    const T own = ((const T *)ct_data(x[A_THRESHOLDS]))[i];                                       \
    const T *others = (const T *)ct_data(x[B_THRESHOLDS]) + i / m * n;                            \
    const ct_pair_sum sum_squared_gaps = ct_active_kernels->sum_squared_gaps[x[OUT]->dtype];      \
    for (int64_t left = 0; left < n; left += PIECE) {                                             \
      const int64_t right = ct_min(left + PIECE, n);                                              \
      int is_unsure = 0;                                                                          \
      for (int64_t j = left; j < right; j++)                                                      \
        is_unsure |= !(row[j] > own + others[j]) | (row[j] == INFINITY);                          \
      for (int64_t j = left; is_unsure && j < right; j++) {                                       \
        const T *point = b + j * k;                                                               \
        row[j] = row[j] > own + others[j] && row[j] < INFINITY                                    \
                     ? root(row[j])                                                               \
                     : ct_distance_##suffix(a, point, k, sum_squared_gaps(a, point, k));          \
      }                                                                                           \
      for (int64_t j = left; !is_unsure && j < right; j++)                                        \
        row[j] = root(row[j]);                                                                    \
    }                                                                                             \
  }

FINISH_ROW(float, f32, sqrtf)
FINISH_ROW(double, f64, sqrt)

CT_INLINE void finish_rows(const void *job, int64_t begin, int64_t end) {
  ct_tensor *const *x = job;
  const int last = x[OUT]->shape.ndim - 1;
  const int64_t m = x[OUT]->shape.size[last - 1], n = x[OUT]->shape.size[last];
  for (int64_t i = begin; i < end; i++) {
    if (x[OUT]->dtype == CT_FLOAT32)
      finish_row_f32(x, i, m, n, x[A]->shape.size[last]);
    else
      finish_row_f64(x, i, m, n, x[A]->shape.size[last]);
  }
}

CT_VECTORISED_TASK(finish_rows)

static bool distances(ct_tensor *const *x, const ct_value *options) {
  (void)options;
  const int64_t n = x[OUT]->shape.size[x[OUT]->shape.ndim - 1];
  return ct_parallel(ct_work_of(ct_numel(x[OUT]) / n, 4 * n), finish_rows_task(), x);
}

CT_IMPLEMENT(distances, CPU, distances);
