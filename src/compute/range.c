#include "compute/range.h"

#include <math.h>

#include "core/expr.h"
#include "core/launch.h"

// Makes a range. Past 2^53 doubles round, so the bounds move outwards by more than they can have
// lost.
static ct_range between(double low, double high) {
  return (ct_range){fabs(low) < 0x1p53 ? low : low - fabs(low) * 0x1p-50,
                    fabs(high) < 0x1p53 ? high : high + fabs(high) * 0x1p-50};
}

static ct_range exactly(double value) {
  return between(value, value);
}

static ct_range overlap(ct_range a, ct_range b) {
  return (ct_range){fmax(a.low, b.low), fmin(a.high, b.high)};
}

static double magnitude(ct_range range) {
  return fmax(-range.low, range.high);
}

ct_range ct_range_of_dtype(ct_dtype dtype) {
  return (ct_range){(double)ct_dtypes[dtype].min, (double)ct_dtypes[dtype].max};
}

static ct_range measure_once(ct_buffer *buffer, ct_dtype dtype) {
  if (buffer->range_source != CT_RANGE_MEASURED) {
    ct_range found = ct_cpu.bounds_of(buffer->data, dtype, buffer->bytes / ct_dtype_size(dtype));
    buffer->range = buffer->range_source ? overlap(buffer->range, found) : found;
    buffer->range_source = CT_RANGE_MEASURED;
  }
  return buffer->range;
}

// A pending result is bounded through what it reads, since to measure it would end its fusion.
static ct_range range_of_program(const ct_program *program) {
  ct_range ranges[CT_MAX_STEPS] = {{0, 0}};
  for (int i = 0; i < program->length; i++) {
    const ct_step *step = &program->steps[i];
    ct_range range = {-INFINITY, INFINITY};
    if (ct_is_float(step->dtype)) {
      ranges[i] = range;
      continue;
    }
    if (step->kind == CT_STEP_LOAD)
      range = measure_once((ct_buffer *)step->buffer, step->dtype);
    else if (step->kind == CT_STEP_CONSTANT)
      range = exactly(ct_load_double(&step->constant, step->dtype));
    else if (step->kind == CT_STEP_CAST)
      range = ranges[step->args[0]];
    else if (step->kind == CT_STEP_APPLY && step->dtype != CT_BOOL)
      range = ct_range_after(step->op, ranges[step->args[0]], ranges[step->args[step->arity - 1]]);
    const ct_range held = ct_range_of_dtype(step->dtype);
    ranges[i] = ct_range_is_within(range, held) ? range : held;
  }
  return ranges[program->length - 1];
}

// Measuring takes a pass over the whole buffer, which does not pay if `x` is a small part of it.
static bool is_worth_measuring(const ct_tensor *x) {
  const ct_buffer *buffer = ct_buffer_of(x);
  return buffer->device == &ct_cpu && buffer->bytes > 0 &&
         buffer->bytes <= ct_max(4 * ct_numel(x) * ct_dtype_size(x->dtype), 1024);
}

// Chooses the bound that a tape assumes for an input. It is larger than the values need, so that
// later inputs stay within it too. The bounds are such that products of two still fit an integer
// dtype.
static ct_range assume_for_input(const ct_tensor *x) {
  static const double bounds[] = {0x1p7 - 1, 0x1p15 - 1, 0x1p23, 0x1p30 - 1, 0x1p46, 0x1p61};
  double found = magnitude(measure_once(ct_buffer_of(x), x->dtype));
  for (size_t i = ct_dtype_size(x->dtype) > 2; i < sizeof bounds / sizeof *bounds; i++) {
    if (found <= bounds[i] && bounds[i] < ct_dtypes[x->dtype].largest) {
      ct_active_recorder->assume_bound(x, bounds[i]);
      return (ct_range){-bounds[i], bounds[i]};
    }
  }
  return ct_range_of_dtype(x->dtype);
}

bool ct_is_within_bound(const ct_tensor *x, double bound) {
  return magnitude(measure_once(ct_buffer_of(x), x->dtype)) <= bound;
}

ct_range ct_range_of(ct_tensor *x, bool may_measure) {
  if (x->is_scalar)
    return exactly(ct_load_double(ct_data(x), x->dtype));
  const ct_buffer *buffer = ct_buffer_of(x);
  const ct_range widest = ct_range_of_dtype(x->dtype);
  if (buffer->is_pinned || x->dtype == CT_BOOL)
    return widest;
  may_measure = may_measure && is_worth_measuring(x);
  if (ct_varies(x) && ct_active_recorder->is_input(x))
    return may_measure ? overlap(widest, assume_for_input(x)) : widest;
  // A tape must not come to rely on what was measured while it was suspended.
  may_measure = may_measure && (!ct_is_taping || (ct_recorder_now() && !ct_varies(x)));
  const ct_range known = buffer->range_source ? buffer->range : widest;
  if (may_measure && ct_is_whole_expression(x)) {
    ct_program program;
    ct_compile(&program, x, x->dtype);
    return overlap(known, range_of_program(&program));
  }
  return may_measure && ct_eval(x) ? measure_once(ct_buffer_of(x), x->dtype) : known;
}

void ct_note_range(ct_tensor *x, ct_range range) {
  ct_buffer_of(x)->range = overlap(range, ct_range_of_dtype(x->dtype));
  ct_buffer_of(x)->range_source = CT_RANGE_DERIVED;
}

bool ct_is_known_within(ct_tensor *x, ct_range limits) {
  return ct_range_is_within(ct_range_of(x, false), limits) ||
         ct_range_is_within(ct_range_of(x, true), limits);
}

// Returns the range of values up to `largest` in size, which are negative only if `a` can be.
static ct_range signed_like(ct_range a, double largest) {
  return between(a.low < 0 ? -largest : 0, largest);
}

ct_range ct_range_after(ct_op op, ct_range a, ct_range b) {
  switch (op) {
  case CT_OP_add: return between(a.low + b.low, a.high + b.high);
  case CT_OP_sub: return between(a.low - b.high, a.high - b.low);
  case CT_OP_mul: {
    double p[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return between(fmin(fmin(p[0], p[1]), fmin(p[2], p[3])),
                   fmax(fmax(p[0], p[1]), fmax(p[2], p[3])));
  }
  case CT_OP_neg: return between(-a.high, -a.low);
  case CT_OP_abs: return between(0, magnitude(a));
  case CT_OP_remainder: return between(fmin(b.low + 1, 0), fmax(b.high - 1, 0));
  case CT_OP_r_floor_divide:
    return b.low < 0 ? between(-magnitude(a), magnitude(a))
                     : (ct_range){fmin(a.low, 0), fmax(a.high, 0)};
  case CT_OP_r_pow: return signed_like(a, ceil(pow(fmax(magnitude(a), 1), fmax(b.high, 0))));
  case CT_OP_r_round:
  case CT_OP_signif: return signed_like(a, 2 * magnitude(a));
  default: return (ct_range){-INFINITY, INFINITY};
  }
}
