#include "compute/missing.h"

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/elementwise.h"
#include "compute/reduce.h"
#include "core/launch.h"

static ct_tensor *is_na(ct_tensor *x) {
  if (ct_is_complex(x->dtype))
    return ct_binary(CT_OP_logical_or, ct_unary(CT_OP_r_isna, ct_re(x)),
                     ct_unary(CT_OP_r_isna, ct_im(x)));
  return ct_unary(CT_OP_r_isna, x);
}

ct_tensor *ct_look_for_na(ct_tensor *x) {
  if (!x || !ct_is_inexact(x->dtype) || ct_numel(x) == 0)
    return x;
  const ct_dtype part = ct_real_of(x->dtype);
  bool found = ct_cpu.has_nonfinite(ct_data(x), part, ct_buffer_of(x)->bytes / ct_dtype_size(part));
  ct_scope scope = ct_scope_open();
  bool has_looked = !found || ct_any_true(is_na(x), &found);
  ct_scope_close(scope);
  ct_buffer_of(x)->may_hold_na = found;
  return has_looked ? x : NULL;
}

bool ct_check_no_na(ct_tensor *x, const char *name, const char *problem) {
  if (!ct_may_hold_na(x))
    return true;
  if (!(x = ct_typed(x)) || !ct_refuse(x, is_na(x), CT_ERROR_VALUE, name, problem))
    return false;
  // If `x` is all of its buffer, the buffer has no NA, and the next comparison need not look again.
  // During a recording the note stays, because the tape must see each such check.
  ct_buffer *buffer = ct_buffer_of(x);
  if (!ct_is_taping && !buffer->is_pinned && ct_is_dense_in(x, ct_order_like(x)) &&
      ct_numel(x) * ct_dtype_size(x->dtype) == buffer->bytes)
    buffer->may_hold_na = false;
  return true;
}
