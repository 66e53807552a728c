#include "compute/copy.h"

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "compute/view.h"
#include "core/expr.h"
#include "core/launch.h"

static bool are_alike(const ct_tensor *a, const ct_tensor *b) {
  return a->dtype == b->dtype && ct_is_dense_in(a, ct_order_like(a)) &&
         ct_strides_equal(&a->shape, a->strides, b->strides);
}

// A tensor of the shape of `out`, or of its pairs if that is complex, that write_values() can take.
static ct_tensor *source_for(ct_tensor *value, const ct_tensor *out) {
  if (value && ct_is_complex(value->dtype) != ct_is_complex(out->dtype))
    value = ct_cast(value, out->dtype);
  if (value && !ct_shape_equal(&value->shape, &out->shape))
    value = ct_expand(value, &out->shape);
  ct_tensor pairs;
  if (ct_is_complex(out->dtype))
    return ct_as_pairs(out, &pairs) ? source_for(ct_pairs(value), &pairs) : NULL;
  if (!value || ct_device_of(value) == ct_device_of(out) || ct_numel(out) == 0)
    return ct_consume(value) ? value : NULL;
  if (ct_is_host_value(value) || are_alike(value, out))
    return ct_eval(value);
  // A cast to a narrower dtype comes before the transfer, so that fewer bytes cross between
  // devices.
  if (ct_dtype_size(out->dtype) < ct_dtype_size(value->dtype))
    value = ct_cast(value, out->dtype);
  return value && are_alike(value, out) ? ct_eval(value) : ct_to_device(value, ct_device_of(out));
}

static bool write_values(ct_tensor *out, const ct_tensor *source, bool in_place) {
  if (ct_numel(out) == 0)
    return true;
  ct_tensor pairs;
  if (ct_is_complex(out->dtype))
    return ct_as_pairs(out, &pairs) && write_values(&pairs, source, in_place);
  ct_note_write(out, source);
  bool is_elsewhere = ct_device_of(source) != ct_device_of(out);
  if (is_elsewhere && !ct_is_host_value(source))
    return ct_transfer(out, source);
  ct_program program;
  if (is_elsewhere) {
    if (ct_varies(source))
      ct_refuse_replay(CT_READS_VALUES);
    program.shape = &out->shape;
    program.length = 1;
    program.steps[0] =
        (ct_step){CT_STEP_CONSTANT, out->dtype,
                  .constant = ct_convert(ct_data(source), source->dtype, out->dtype)};
  } else {
    ct_compile(&program, source, out->dtype);
  }
  return ct_launcher(ct_device_of(out))->map(&program, out, in_place);
}

bool ct_store(ct_tensor *out, ct_tensor *value) {
  ct_tensor *source = out ? source_for(value, out) : NULL;
  return source && write_values(out, source, false);
}

bool ct_overwrite(ct_tensor *out, ct_tensor *value) {
  ct_tensor *source = source_for(value, out);
  return source && write_values(out, source, true);
}

ct_tensor *ct_clone(ct_tensor *x, ct_dtype dtype, ct_order order) {
  ct_tensor *out = x ? ct_empty(ct_device_of(x), dtype, &x->shape, order) : NULL;
  return ct_store(out, x) ? out : NULL;
}

ct_tensor *ct_dense(ct_tensor *x, ct_dtype dtype, ct_order order) {
  if (x && x->dtype == dtype && ct_is_dense_in(x, order))
    return ct_eval(x);
  return ct_clone(x, dtype, order);
}

ct_tensor *ct_independent(ct_tensor *x) {
  if (!x)
    return NULL;
  const ct_buffer *buffer = ct_buffer_of(x);
  if (buffer->borrowed || buffer->is_pinned ||
      2 * ct_numel(x) * ct_dtype_size(x->dtype) < buffer->bytes ||
      ct_may_overlap(&x->shape, x->strides))
    return ct_clone(x, x->dtype, ct_order_like(x));
  return x->refs > 1 || x->is_scalar ? ct_snapshot(x) : x;
}

bool ct_assign(ct_tensor *target, ct_tensor *value, bool temporary) {
  if (!target || !value || !ct_check_writable(target))
    return false;
  if (value == target)
    return true;
  ct_tensor *source = source_for(ct_apart_from(target, value), target);
  if (!source)
    return false;
  const ct_buffer *buffer = ct_buffer_of(target);
  int own = temporary ? ct_aligned_references(source, target) : 0;
  if (buffer->is_pinned || (!buffer->pending && buffer->refs == 1 + own))
    return write_values(target, source, true);
  if (target->view)
    return ct_unshare(target) && write_values(target, source, true);
  ct_tensor *fresh =
      ct_empty(ct_device_of(target), target->dtype, &target->shape, ct_order_like(target));
  if (!fresh || !write_values(fresh, source, false))
    return false;
  ct_adopt(target, fresh);
  return true;
}

ct_tensor *ct_peek(ct_tensor *x, const int64_t *positions, int64_t count) {
  static const ct_shape no_dims;
  if (x && ct_is_complex(x->dtype))
    return ct_complex(ct_peek(ct_re(x), positions, count), ct_peek(ct_im(x), positions, count),
                      x->dtype);
  ct_tensor *out =
      x ? ct_empty(ct_device_of(x), x->dtype, &(ct_shape){1, {count}}, ct_row_major()) : NULL;
  ct_tensor *cell = ct_squeeze(out, 1);
  if (!x || !cell || (!ct_is_whole_expression(x) && !ct_eval(x)))
    return NULL;
  ct_note_write(out, x);
  for (; cell->offset < count; cell->offset++) {
    ct_program program;
    ct_compile(&program, x, x->dtype);
    program.shape = &no_dims;
    for (ct_step *step = program.steps; step < program.steps + program.length; step++) {
      if (!ct_has_strides(step->kind))
        continue;
      int64_t rest = positions[cell->offset], offset = 0;
      for (int d = x->shape.ndim - 1; d >= 0; d--) {
        offset += rest % x->shape.size[d] * step->strides[d];
        rest /= x->shape.size[d];
      }
      if (step->kind == CT_STEP_LOAD)
        step->data = (const char *)step->data + offset * ct_dtype_size(step->dtype);
      else
        *step = (ct_step){CT_STEP_CONSTANT, CT_INT64, .constant.i64 = offset};
    }
    if (!ct_launcher(ct_device_of(x))->map(&program, cell, false))
      return NULL;
  }
  return ct_to_device(out, &ct_cpu);
}
