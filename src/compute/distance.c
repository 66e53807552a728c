// |a - b|^2 is |a|^2 + |b|^2 - 2 a.b, which one matrix product gives for all pairs. The subtraction
// loses digits if two points are close compared with their lengths, so the points are centred
// first. A result that is still below a fraction of those lengths, or near underflow, is computed
// again from differences.
#include "compute/distance.h"

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/matmul.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/launch.h"
#include "core/scope.h"

// At most about 7 bits are lost.
#define TRUSTED_SHARE 0x1p-7

// A band of points takes about this many elements, and stays in cache from one step to the next.
enum { BAND = 1 << 17 };

// Row-major float32 or float64 stacks: the distances; the points of both sides, and a threshold for
// each. The result arrives with the squares as a matrix product gave them. One that is below the
// sum of its points' thresholds may have lost digits, and is computed again.
CT_KERNEL(distances, .results = 1, .tensors = 5, .reads_results = true);

// The points of one side. `widened` has two more columns, so that the product adds the lengths.
typedef struct {
  ct_tensor *points, *widened, *thresholds;
} side;

static bool prepare(side *s, ct_tensor *x, ct_tensor *centre, bool is_first) {
  if (!x || !centre)
    return false;
  int last = x->shape.ndim - 1;
  ct_dtype dtype = centre->dtype;
  ct_shape shape = x->shape;
  int64_t k = shape.size[last];
  shape.size[last] += 2;
  s->points = ct_dense(x, dtype, ct_row_major());
  s->widened =
      ct_empty(ct_device_of(x), dtype, &shape, last == 1 ? ct_order_like(x) : ct_row_major());
  ct_tensor *centred = ct_slice(s->widened, last, 0, k, 1);
  ct_tensor *gaps = ct_binary(CT_OP_sub, ct_cast(x, dtype), centre);
  if (!s->points || !ct_store(centred, is_first ? gaps : ct_binary(CT_OP_mul, gaps, ct_scalar(-2))))
    return false;
  ct_tensor *lengths = ct_sum(ct_unary(CT_OP_square, centred), ct_dim_bit(last), true, CT_AUTO);
  lengths = is_first ? lengths : ct_binary(CT_OP_mul, lengths, ct_scalar(0.25));
  ct_tensor *terms[CT_MAX_ARITY] = {ct_scalar(dtype == CT_FLOAT32 ? 1e-30 : 1e-290), lengths,
                                    ct_scalar(TRUSTED_SHARE)};
  s->thresholds = ct_dense(ct_apply(CT_OP_add_scaled, terms), dtype, ct_row_major());
  return s->thresholds && ct_store(ct_slice(s->widened, last, k + !is_first, 1, 1), lengths) &&
         ct_store(ct_slice(s->widened, last, k + is_first, 1, 1), ct_scalar(1));
}

static bool fill(ct_tensor *out, ct_tensor *a, const side *second, ct_tensor *centre) {
  side first;
  ct_tensor *columns = ct_swap_last(second->widened);
  if (!out || !columns || !prepare(&first, a, centre, true))
    return false;
  ct_tensor *x[] = {out, first.points, second->points, first.thresholds, second->thresholds};
  return ct_launcher(ct_device_of(out))->matmul(first.widened, columns, NULL, out) &&
         ct_run_kernel(&ct_distances_kernel, x, NULL);
}

ct_tensor *ct_distances(ct_tensor *a, ct_tensor *b) {
  if (!ct_eval(a) || !b || !ct_check_same_device(ct_device_of(a), ct_device_of(b)))
    return NULL;
  int down = (int)ct_max(a->shape.ndim - 2, 0);
  int64_t m = ct_rows_of(a), n = ct_rows_of(b), k = ct_columns_of(a);
  ct_dtype dtype = ct_dtypes[a->dtype].compute;
  ct_shape shape = ct_with_matrix(ct_batch_of(a), m, n);
  if (k == 0 || !ct_shape_check(&shape) || ct_shape_numel(&shape) == 0)
    return ct_full(ct_device_of(a), &shape, ct_row_major(), ct_scalar(0), a->dtype);
  ct_tensor *out = ct_empty(ct_device_of(a), dtype, &shape, ct_row_major());
  ct_tensor *centre = ct_mean(b, ct_dim_bit(down), true, dtype);
  side second;
  bool filled = out && prepare(&second, b, centre, false);
  int64_t band = down == 0 && ct_device_of(a) == &ct_cpu ? ct_max(BAND / (k + n), 256) : m;
  for (int64_t top = 0; filled && top < m; top += band) {
    ct_scope scope = ct_scope_open();
    int64_t rows = ct_min(band, m - top);
    filled =
        fill(ct_slice(out, down, top, rows, 1), ct_slice(a, down, top, rows, 1), &second, centre) &&
        ct_keep_going();
    ct_scope_close(scope);
  }
  return filled ? ct_cast(out, a->dtype) : NULL;
}
