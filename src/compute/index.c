#include "compute/index.h"

#include <inttypes.h>
#include <stdio.h>

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "compute/view.h"
#include "core/bits.h"
#include "core/expr.h"
#include "core/launch.h"
#include "core/parallel.h"
#include "core/system.h"

// Adds `stride * positions` to the offsets of an access. One term needs no arithmetic.
static bool add_term(ct_access *access, ct_tensor *positions, int64_t stride) {
  // Positions may come from the CPU, as R's own do.
  const ct_device *device = ct_device_of(access->frame);
  if (!positions || (ct_device_of(positions) != &ct_cpu &&
                     !ct_check_same_device(device, ct_device_of(positions))))
    return false;
  positions = ct_to_device(positions, device);
  ct_tensor *sum = (ct_tensor *)access->offsets;
  if (!sum) {
    access->offsets = positions;
    access->step = stride;
    return positions != NULL;
  }
  if (access->step != 1)
    sum = ct_binary(CT_OP_mul, sum, ct_scalar_int(access->step));
  access->offsets = ct_apply(CT_OP_add_scaled,
                             (ct_tensor *[CT_MAX_ARITY]){sum, positions, ct_scalar_int(stride)});
  access->step = 1;
  return access->offsets != NULL;
}

static bool add_linear(ct_access *access, const ct_tensor *x, ct_tensor *positions) {
  if (ct_is_dense_in(x, ct_column_major(x->shape.ndim)))
    return add_term(access, positions, 1);
  for (int d = 0; d < x->shape.ndim - 1; d++) {
    ct_tensor *size = ct_scalar_int(x->shape.size[d]);
    ct_tensor *rest = ct_binary(CT_OP_trunc_divide, positions, size);
    ct_tensor *digit =
        ct_apply(CT_OP_sub_scaled, (ct_tensor *[CT_MAX_ARITY]){positions, rest, size});
    if (!add_term(access, digit, x->strides[d]))
      return false;
    positions = rest;
  }
  return add_term(access, positions, x->strides[x->shape.ndim - 1]);
}

// Returns the order of the frame's dimensions that follows the memory of `x`. A dimension that only
// positions run along has no stride in the frame, so it counts with the stride of the dimension of
// `x` that they index.
static ct_order walking_order(const ct_tensor *x, const ct_selection *selection,
                              const ct_tensor *frame) {
  int64_t strides[CT_MAX_DIMS];
  for (int d = 0; d < frame->shape.ndim; d++)
    strides[d] = frame->strides[d];
  for (int k = 0; k < x->shape.ndim && !selection->is_linear; k++) {
    const ct_tensor *positions = selection->subscripts[k].positions;
    for (int i = 0; positions && i < positions->shape.ndim; i++) {
      int d = frame->shape.ndim - positions->shape.ndim + i;
      if (positions->shape.size[i] > 1 && strides[d] == 0)
        strides[d] = x->strides[k];
    }
  }
  return ct_order_of(&frame->shape, strides);
}

// Fills `access` for a selection that is not empty, and returns its frame. `access->offsets` is
// NULL if the frame alone gives the selected elements.
static ct_tensor *locate(ct_tensor *x, const ct_selection *selection, ct_access *access) {
  ct_tensor *frame = ct_snapshot(x);
  if (!frame)
    return NULL;
  *access = (ct_access){.frame = frame};
  frame->shape = selection->shape;
  for (int d = 0; d < frame->shape.ndim; d++)
    frame->strides[d] = 0;
  if (selection->is_linear && !add_linear(access, x, selection->subscripts[0].positions))
    return NULL;
  for (int d = 0; d < x->shape.ndim && !selection->is_linear; d++) {
    const ct_subscript *subscript = &selection->subscripts[d];
    if (subscript->positions && !add_term(access, subscript->positions, x->strides[d]))
      return NULL;
    frame->offset += subscript->start * x->strides[d];
    if (subscript->step != 0)
      frame->strides[subscript->along] += subscript->step * x->strides[d];
  }
  if (!access->offsets)
    return frame;
  access->order = walking_order(x, selection, frame);
  access->offsets = ct_expand(ct_eval((ct_tensor *)access->offsets), &frame->shape);
  return access->offsets ? frame : NULL;
}

// Complex elements move as pairs of reals, which `values` becomes too.
static bool as_real(ct_access *access, ct_tensor **values) {
  int last = access->frame->shape.ndim;
  if (!ct_is_complex(access->frame->dtype))
    return true;
  if (!(*values = ct_pairs(*values)) || !(access->frame = ct_pairs(access->frame)))
    return false;
  access->offsets = ct_expand(ct_unsqueeze((ct_tensor *)access->offsets, last), &(*values)->shape);
  access->step *= 2;
  access->order.dim[last] = (uint8_t)last;
  return access->offsets != NULL;
}

// The takes of a tape's replays are not counted, so during a recording the second take is enough to
// move `x`.
bool ct_prepare_for_rows(ct_tensor *x, const ct_selection *selection) {
  enum { CACHED_BYTES = 1 << 17, LINE = 64 };
  ct_buffer *buffer = ct_buffer_of(x);
  const ct_tensor *base = ct_base_of(x);
  bool takes_rows =
      x->shape.ndim > 1 && !selection->is_linear && selection->subscripts[0].positions;
  for (int d = 1; takes_rows && d < x->shape.ndim; d++)
    takes_rows = !selection->subscripts[d].positions;
  if (!takes_rows || buffer->bytes < CACHED_BYTES || buffer->borrowed || buffer->pending ||
      x->strides[0] != 1 || base->strides[0] != 1 || ct_numel(base) == base->shape.size[0] ||
      ct_shape_numel(&selection->shape) < 2 * ct_numel(selection->subscripts[0].positions))
    return true;
  int64_t before = buffer->sampled;
  buffer->sampled += ct_shape_numel(&selection->shape);
  if (before == 0 || (before * LINE < 2 * buffer->bytes && !ct_recorder_now()))
    return true;
  buffer->sampled = 1;
  return 2 * buffer->bytes > ct_system_memory_available() || buffer->device != &ct_cpu ||
         ct_make_row_major(x);
}

ct_tensor *ct_take(ct_tensor *x, const ct_selection *selection) {
  if (!x || !ct_shape_check(&selection->shape))
    return NULL;
  if (ct_shape_numel(&selection->shape) == 0)
    return ct_empty(ct_device_of(x), x->dtype, &selection->shape, ct_row_major());
  ct_access access;
  ct_tensor *frame = locate(x, selection, &access);
  if (!frame || !access.offsets)
    return frame;
  ct_tensor *out = ct_empty(ct_device_of(x), x->dtype, &frame->shape, access.order);
  ct_tensor *values = out;
  if (out)
    ct_note_write(out, x);
  return out && ct_eval(frame) && as_real(&access, &values) &&
                 ct_launcher(ct_device_of(x))->take(&access, values)
             ? out
             : NULL;
}

static bool put(ct_tensor *x, const ct_selection *selection, ct_tensor *values, bool accumulate,
                bool unshares) {
  if (!x || !values || !ct_check_writable(x))
    return false;
  if (!ct_is_host_value(values) && !ct_check_same_device(ct_device_of(x), ct_device_of(values)))
    return false;
  // Sums are accumulated in a wider dtype, since a float16 sum of ones would stop growing at 2,048.
  if (accumulate && ct_is_half(x->dtype)) {
    ct_tensor *sums = ct_clone(x, ct_dtypes[x->dtype].compute, ct_order_like(x));
    return ct_put(sums, selection, values, true) && ct_assign(x, sums, false);
  }
  values = ct_to_device(ct_cast(ct_apart_from(x, values), x->dtype), ct_device_of(x));
  // A pending value that fills a range is computed as it is written. It holds what it reads, so
  // `x` moves away from that first.
  bool is_range = true;
  for (int d = 0; d < x->shape.ndim; d++)
    is_range &= !selection->subscripts[d].positions;
  bool fuses = values && is_range && ct_shape_equal(&values->shape, &selection->shape);
  values = fuses ? values : ct_expand(ct_eval(values), &selection->shape);
  if (!values || ct_numel(values) == 0)
    return values != NULL;
  ct_access access;
  ct_tensor *frame = !unshares || ct_unshare(x) ? locate(x, selection, &access) : NULL;
  if (!frame)
    return false;
  if (!access.offsets) {
    ct_op add = x->dtype == CT_BOOL ? CT_OP_logical_or : CT_OP_add;
    return ct_overwrite(frame, accumulate ? ct_binary(add, frame, values) : values);
  }
  ct_note_write(x, values);
  // The order of writes does not matter when they accumulate, so it can follow the layout of the
  // larger tensor.
  if (accumulate && ct_buffer_of(values)->bytes > ct_buffer_of(x)->bytes)
    access.order = ct_order_like(values);
  return as_real(&access, &values) &&
         ct_launcher(ct_device_of(x))->put(&access, values, accumulate);
}

bool ct_put(ct_tensor *x, const ct_selection *selection, ct_tensor *values, bool accumulate) {
  return put(x, selection, values, accumulate, true);
}

bool ct_put_in_shared(ct_tensor *x, const ct_selection *selection, ct_tensor *values) {
  return put(x, selection, values, false, false);
}

ct_selection ct_selection_along(ct_tensor *positions, int dim) {
  ct_selection selection = {.shape = positions->shape};
  for (int d = 0; d < positions->shape.ndim; d++)
    selection.subscripts[d] =
        d == dim ? (ct_subscript){.positions = positions} : (ct_subscript){.step = 1, .along = d};
  return selection;
}

bool ct_check_not_bytes(const ct_tensor *index, const char *name) {
  if (index->dtype == CT_UINT8)
    return CT_FAIL(CT_ERROR_DTYPE,
                   "%s is uint8, which could mean a mask or positions. Say which, with "
                   "`$to(\"bool\")` or `$long()`.",
                   name);
  return true;
}

typedef struct {
  const char *from;
  int64_t *to;
  int64_t stride, size; // the stride is in bytes
  ct_dtype dtype;
  bool *has_bad;
} conversion;

// `dtype` is a constant wherever this is inlined, unless it is a rare one.
CT_INLINE void convert_as(ct_dtype dtype, const conversion *c, int64_t begin, int64_t end) {
  const uint64_t size = (uint64_t)c->size;
  const int64_t stride = c->stride;
  int64_t *restrict to = c->to;
  const char *from = c->from + begin * stride;
  for (int64_t i = begin; i < end; i++, from += stride) {
    int64_t position;
    if (dtype == CT_INT64 || dtype == CT_INT32) {
      position = dtype == CT_INT64 ? *(const int64_t *)from : *(const int32_t *)from;
    } else {
      const double number =
          dtype == CT_FLOAT64 ? *(const double *)from : ct_load_double(from, dtype);
      position = ct_double_to_int64(number);
      position = (double)position == number ? position : 0;
    }
    if ((uint64_t)position - 1 >= size) {
      __atomic_store_n(c->has_bad, true, __ATOMIC_RELAXED);
      return;
    }
    to[i] = position - 1;
  }
}

static void convert(const void *job, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const conversion *c = job;
  switch (c->dtype) {
  case CT_INT64: convert_as(CT_INT64, c, begin, end); break;
  case CT_INT32: convert_as(CT_INT32, c, begin, end); break;
  case CT_FLOAT64: convert_as(CT_FLOAT64, c, begin, end); break;
  default: convert_as(c->dtype, c, begin, end); break;
  }
}

bool ct_convert_positions(ct_tensor *index, int64_t size, ct_order order, ct_tensor **out) {
  const bool is_vector = index->shape.ndim == 1;
  if (ct_device_of(index) != &ct_cpu || ct_buffer_of(index)->pending ||
      ct_is_complex(index->dtype) || (!is_vector && !ct_is_dense_in(index, order)))
    return false;
  if (!(*out = ct_empty(&ct_cpu, CT_INT64, &index->shape, order)) || ct_numel(index) == 0)
    return true;
  bool has_bad = false;
  const int64_t stride = (is_vector ? index->strides[0] : 1) * ct_dtype_size(index->dtype);
  // In a row of a column-major matrix, each position is in a cache line of its own.
  ct_work work = ct_work_of(ct_numel(index), stride < 64 ? 2 : 32);
  work.interruptible = false;
  ct_parallel(work, convert,
              &(conversion){ct_data(index), ct_data(*out), stride, size, index->dtype, &has_bad});
  return !has_bad;
}

ct_tensor *ct_positions(ct_tensor *index, int64_t size, const char *name) {
  if (!index || !ct_check_not_bytes(index, name))
    return NULL;
  if (index->dtype == CT_BOOL)
    return CT_FAIL_NULL(CT_ERROR_DTYPE,
                        "%s must hold positions, not logicals. `tch_nonzero()` gives those.", name);
  ct_tensor *converted;
  if (ct_convert_positions(index, size, ct_order_like(index), &converted))
    return converted;
  ct_tensor *valid = ct_binary(CT_OP_ge, index, ct_scalar_int(1));
  if (ct_is_float(index->dtype)) {
    index = ct_cast(index, CT_FLOAT64);
    valid = ct_binary(CT_OP_logical_and, valid,
                      ct_binary(CT_OP_eq, index, ct_unary(CT_OP_trunc, index)));
  }
  valid = ct_binary(CT_OP_logical_and, valid, ct_binary(CT_OP_le, index, ct_scalar_int(size)));
  ct_tensor *is_bad = ct_unary(CT_OP_logical_not, valid);
  bool has_bad, has_zero;
  if (!ct_any_true(is_bad, &has_bad))
    return NULL;
  if (has_bad) {
    char problem[160];
    if (!ct_any_true(ct_unary(CT_OP_logical_not, index), &has_zero))
      return NULL;
    snprintf(problem, sizeof problem, "but must hold whole numbers from 1 to %" PRId64 ".%s", size,
             has_zero ? " If they count from 0, as in Python, add 1 to all." : "");
    ct_refuse(index, is_bad, CT_ERROR_INDEX, name, problem);
    return NULL;
  }
  return ct_eval(ct_binary(CT_OP_sub, ct_cast(index, CT_INT64), ct_scalar_int(1)));
}

ct_tensor *ct_nonzero(ct_tensor *x) {
  ct_tensor *mask = ct_dense(x, CT_BOOL, ct_row_major());
  ct_shape shape = {.ndim = 1};
  if (!mask || !ct_item(ct_sum(mask, 1, false, CT_INT64), CT_INT64, shape.size))
    return NULL;
  ct_tensor *out = ct_empty(ct_device_of(mask), CT_INT64, &shape, ct_row_major());
  return out && (shape.size[0] == 0 || ct_launcher(ct_device_of(mask))->nonzero(mask, out)) ? out
                                                                                            : NULL;
}
