#include "core/expr.h"

#include <stdlib.h>

#include "core/launch.h"
#include "core/memory.h"
#include "core/system.h"

int64_t ct_defer_from = 8192;

// Two steps are held back, so that a reader of the expression has room to cast its result.
enum { STEP_BUDGET = CT_MAX_STEPS - 2 };
// How many bytes all pending results together may hold beyond the size of their values.
enum { MOST_HOARDED = 64 << 20 };

typedef struct {
  ct_buffer *buffer; // NULL for a constant
  ct_value constant;
  ct_dtype dtype, through, compute;
  int64_t offset;
  int64_t strides[CT_MAX_DIMS]; // over the expression's shape
} operand;

// Upper bounds for the program of an expression, and for the memory it keeps alive.
typedef struct {
  int steps, loads;
  int64_t bytes;
} weight;

struct ct_expr {
  ct_expr *next, **link; // in the list of all that are pending
  ct_buffer *owner;
  ct_step_kind kind;
  ct_op op;
  int arity;
  ct_dtype compute, result;
  bool consumed;
  weight weight;
  ct_shape shape;
  int64_t strides[CT_MAX_DIMS];
  operand operands[CT_MAX_ARITY];
};

static ct_expr *all_pending;

// Compiling

typedef struct {
  ct_program *program;
  // Expressions that already have a step, so that `d * d` computes `d` once.
  const ct_expr *sources[CT_MAX_STEPS];
} compiler;

static ct_step *add_step(compiler *c, ct_step_kind kind, ct_dtype dtype) {
  c->sources[c->program->length] = NULL;
  ct_step *step = &c->program->steps[c->program->length++];
  step->kind = kind;
  step->dtype = dtype;
  step->arity = 0;
  return step;
}

static int last_step(const compiler *c) {
  return c->program->length - 1;
}

static bool needs_float32_between(ct_dtype from, ct_dtype to) {
  return (ct_is_half(from) || ct_is_half(to)) && from != CT_FLOAT32 && to != CT_FLOAT32;
}

static bool needs_cast(ct_dtype from, ct_dtype to) {
  return from != to && !(from == CT_BOOL && to == CT_UINT8);
}

static int cast_steps(ct_dtype from, ct_dtype to) {
  return needs_cast(from, to) ? 1 + needs_float32_between(from, to) : 0;
}

static int emit_cast(compiler *c, int source, ct_dtype to) {
  ct_dtype from = c->program->steps[source].dtype;
  if (!needs_cast(from, to))
    return source;
  if (needs_float32_between(from, to))
    source = emit_cast(c, source, CT_FLOAT32);
  ct_step *step = add_step(c, CT_STEP_CAST, to);
  step->arity = 1;
  step->args[0] = (uint8_t)source;
  return last_step(c);
}

static int emit_load(compiler *c, const ct_buffer *buffer, ct_dtype dtype, int64_t offset,
                     const int64_t *strides) {
  ct_step *step = add_step(c, CT_STEP_LOAD, dtype);
  step->data = (const char *)buffer->data + offset * ct_dtype_size(dtype);
  step->strides = strides;
  step->buffer = buffer;
  return last_step(c);
}

static int emit_expr(compiler *c, const ct_expr *expr);

static int emit_operand(compiler *c, const operand *x) {
  if (!x->buffer) {
    add_step(c, CT_STEP_CONSTANT, x->compute)->constant = x->constant;
    return last_step(c);
  }
  int step = x->buffer->pending ? emit_expr(c, x->buffer->pending)
                                : emit_load(c, x->buffer, x->dtype, x->offset, x->strides);
  return emit_cast(c, emit_cast(c, step, x->through), x->compute);
}

// Logicals are computed by the uint8 loops, and no operation on 0 and 1 alone gives anything else.
static ct_dtype applied_dtype(const ct_expr *expr) {
  bool stays_logical = expr->result == CT_BOOL && expr->compute == CT_UINT8;
  return ct_op_is_predicate(expr->op) || stays_logical ? CT_BOOL : expr->compute;
}

static int emit_expr(compiler *c, const ct_expr *expr) {
  for (int i = 0; i < c->program->length; i++) {
    if (c->sources[i] == expr)
      return i;
  }
  int args[CT_MAX_ARITY] = {0};
  for (int i = 0; i < expr->arity; i++)
    args[i] = emit_operand(c, &expr->operands[i]);
  int value = args[0];
  if (expr->arity < 1) {
    add_step(c, CT_STEP_INDEX, CT_INT64)->strides = expr->strides;
    value = last_step(c);
  } else if (expr->kind == CT_STEP_APPLY) {
    ct_step *step = add_step(c, CT_STEP_APPLY, applied_dtype(expr));
    step->op = expr->op;
    step->arity = expr->arity;
    for (int i = 0; i < expr->arity; i++)
      step->args[i] = (uint8_t)args[i];
    value = last_step(c);
  }
  value = emit_cast(c, value, expr->result);
  c->sources[value] = expr;
  return value;
}

static void start(compiler *c, ct_program *program, const ct_shape *shape) {
  c->program = program;
  program->shape = shape;
  program->length = 0;
}

// Whether `x` has the elements of the pending `expr` at the same positions of `shape`.
static bool lines_up(const ct_tensor *x, const ct_expr *expr, const ct_shape *shape) {
  return x->offset == 0 && ct_shape_equal(&x->shape, shape) &&
         ct_shape_equal(&expr->shape, shape) && ct_strides_equal(shape, x->strides, expr->strides);
}

bool ct_is_whole_expression(const ct_tensor *x) {
  return ct_buffer_of(x)->pending && lines_up(x, ct_buffer_of(x)->pending, &x->shape);
}

void ct_compile(ct_program *program, const ct_tensor *x, ct_dtype dtype) {
  compiler c;
  start(&c, program, &x->shape);
  const ct_buffer *buffer = ct_buffer_of(x);
  emit_cast(&c,
            buffer->pending ? emit_expr(&c, buffer->pending)
                            : emit_load(&c, buffer, x->dtype, x->offset, x->strides),
            dtype);
}

// Evaluating

static bool run(const ct_expr *expr, ct_tensor *out) {
  if (ct_numel(out) == 0)
    return true;
  ct_program program;
  compiler c;
  start(&c, &program, &expr->shape);
  emit_expr(&c, expr);
  return ct_launcher(ct_device_of(out))->map(&program, out, false);
}

// The values go to a tensor of their own first, so a failure leaves the buffer pending.
static bool force(ct_buffer *buffer) {
  if (!buffer->pending)
    return true;
  ct_shape shape = buffer->pending->shape;
  ct_tensor *values = ct_empty(buffer->device, buffer->pending->result, &shape,
                               ct_order_of(&shape, buffer->pending->strides));
  // Allocation can run the host's finalizers, and they can compute anything.
  ct_running++;    // this finishes the operation that deferred it
  ct_unrecorded++; // and that was before any recording
  bool is_computed = values && (!buffer->pending || run(buffer->pending, values));
  ct_unrecorded--;
  ct_running--;
  if (!is_computed)
    return false;
  if (buffer->pending) {
    buffer->data = ct_buffer_of(values)->data;
    ct_buffer_of(values)->data = NULL;
    ct_expr_free(buffer->pending);
    buffer->pending = NULL;
  }
  return true;
}

ct_tensor *ct_eval(ct_tensor *x) {
  return x && force(ct_buffer_of(x)) ? x : NULL;
}

static bool consume_as(ct_tensor *x, const ct_shape *shape) {
  ct_expr *expr = ct_buffer_of(x)->pending;
  if (!expr)
    return true;
  if (expr->consumed || ct_active_recorder || !lines_up(x, expr, shape))
    return force(ct_buffer_of(x));
  expr->consumed = true;
  return true;
}

bool ct_consume(ct_tensor *x) {
  return x && consume_as(x, &x->shape);
}

// Building

static ct_dtype operand_compute(const ct_call *call, int i) {
  bool is_condition = i == 0 && call->kind == CT_STEP_APPLY && ct_op_takes_condition(call->op);
  return is_condition ? CT_BOOL : call->compute;
}

static weight weigh(const ct_call *call) {
  weight total = {.steps = 1 + cast_steps(call->compute, call->result)};
  for (int i = 0; i < call->arity; i++) {
    const ct_tensor *x = call->operands[i];
    const ct_buffer *buffer = ct_buffer_of(x);
    weight own =
        buffer->pending ? buffer->pending->weight : (weight){1, !x->is_scalar, buffer->bytes};
    total.steps += own.steps + cast_steps(x->dtype, call->through[i]) +
                   cast_steps(call->through[i], operand_compute(call, i));
    total.loads += own.loads;
    total.bytes += own.bytes;
  }
  total.loads += total.loads == 0; // once computed, any expression is one load
  return total;
}

static bool repeats_earlier(const ct_call *call, int i) {
  for (int j = 0; j < i; j++) {
    if (call->operands[j] == call->operands[i])
      return true;
  }
  return false;
}

// Computes the pending operands that cannot join this call's program.
static bool settle_operands(const ct_call *call, const ct_shape *shape) {
  for (int i = 0; i < call->arity; i++) {
    if (!repeats_earlier(call, i) && !consume_as(call->operands[i], shape))
      return false;
  }
  for (int i = 0; i < call->arity; i++) {
    if (!ct_buffer_of(call->operands[i])->pending)
      continue;
    weight total = weigh(call);
    bool too_heavy = total.steps > STEP_BUDGET || total.loads > CT_MAX_LOADS ||
                     total.bytes > ct_system_memory() / 4;
    if (too_heavy && !ct_eval(call->operands[i]))
      return false;
  }
  return true;
}

// Holding a large buffer for a small part of it would make the next write to it copy everything.
static bool worth_deferring(const ct_call *call, const ct_tensor *out) {
  // A tape must see each launch when it is asked for, and fuses them itself.
  if (ct_numel(out) < ct_defer_from || ct_engine_is_shared || ct_active_recorder)
    return false;
  for (int i = 0; i < call->arity; i++) {
    const ct_tensor *x = call->operands[i];
    if (ct_buffer_of(x)->is_pinned ||
        ct_buffer_of(x)->bytes > 4 * ct_numel(out) * ct_dtype_size(x->dtype))
      return false;
  }
  return true;
}

static void describe(ct_expr *expr, const ct_call *call, const ct_tensor *out) {
  expr->kind = call->kind;
  expr->op = call->op;
  expr->arity = call->arity;
  expr->compute = call->compute;
  expr->result = call->result;
  expr->consumed = false;
  expr->shape.ndim = out->shape.ndim;
  for (int d = 0; d < out->shape.ndim; d++) {
    expr->shape.size[d] = out->shape.size[d];
    expr->strides[d] = out->strides[d];
  }
  for (int i = 0; i < call->arity; i++) {
    const ct_tensor *x = call->operands[i];
    operand *to = &expr->operands[i];
    to->dtype = x->dtype;
    to->through = call->through[i];
    to->compute = operand_compute(call, i);
    // An operand on another device is a single value in host memory.
    bool is_constant = x->is_scalar || ct_device_of(x) != ct_device_of(out);
    to->buffer = is_constant ? NULL : ct_buffer_of(x);
    to->offset = x->offset;
    if (is_constant) {
      if (ct_varies(x))
        ct_refuse_replay(CT_READS_VALUES);
      ct_value rounded = ct_convert(ct_data(x), x->dtype, to->through);
      to->constant = ct_convert(&rounded, to->through, to->compute);
    } else {
      ct_broadcast_strides(&x->shape, x->strides, &out->shape, to->strides);
    }
  }
}

ct_tensor *ct_defer(const ct_call *call, const ct_device *device, const ct_shape *shape,
                    ct_order order) {
  ct_tensor *out = ct_unallocated(device, call->result, shape, order);
  if (!out)
    return NULL;
  ct_buffer *buffer = ct_buffer_of(out);
  for (int i = 0; i < call->arity; i++)
    ct_note_write(out, call->operands[i]);
  // A result that can never be stored fails now, as it would without fusion.
  bool impossible = buffer->bytes > ct_system_memory();
  if ((impossible && !ct_memory_check(buffer->bytes)) || !settle_operands(call, shape))
    return NULL;
  if (!worth_deferring(call, out)) {
    ct_expr expr;
    if (!ct_buffer_allocate(buffer))
      return NULL;
    describe(&expr, call, out);
    return run(&expr, out) ? out : NULL;
  }
  ct_expr *expr = ct_object_alloc(sizeof *expr);
  if (!expr)
    return NULL;
  describe(expr, call, out);
  expr->weight = weigh(call);
  for (int i = 0; i < expr->arity; i++) {
    if (expr->operands[i].buffer)
      ct_buffer_retain(expr->operands[i].buffer)->readers++;
  }
  expr->link = &all_pending;
  if ((expr->next = all_pending))
    all_pending->link = &expr->next;
  all_pending = expr;
  expr->owner = buffer;
  buffer->pending = expr;
  return out;
}

int ct_aligned_references(const ct_tensor *x, const ct_tensor *target) {
  const ct_expr *expr = ct_buffer_of(x)->pending;
  int count = 0;
  for (int i = 0; expr && i < expr->arity; i++) {
    const operand *read = &expr->operands[i];
    count += read->buffer == ct_buffer_of(target) && read->offset == target->offset &&
             ct_strides_equal(&expr->shape, read->strides, target->strides);
  }
  return count;
}

void ct_expr_free(ct_expr *expr) {
  if ((*expr->link = expr->next))
    expr->next->link = expr->link;
  for (int i = 0; i < expr->arity; i++) {
    ct_buffer *buffer = expr->operands[i].buffer;
    if (buffer) {
      buffer->readers--;
      ct_buffer_release(buffer);
    }
  }
  free(expr);
}

// Memory that only expressions hold

// Some buffers are held only by pending expressions, and would be freed if all of those were
// computed. This returns the expression's share of their bytes.
static int64_t hoarded_by(const ct_expr *expr) {
  int64_t bytes = 0;
  for (int i = 0; i < expr->arity; i++) {
    const ct_buffer *buffer = expr->operands[i].buffer;
    if (buffer && buffer->refs == buffer->readers)
      bytes += (buffer->pending ? hoarded_by(buffer->pending) : buffer->bytes) / buffer->readers;
  }
  return bytes;
}

static int64_t saved_by_computing(const ct_expr *expr) {
  bool is_inner = expr->owner->refs == expr->owner->readers;
  return is_inner ? 0 : ct_max(hoarded_by(expr) - expr->owner->bytes, 0);
}

static void release_buffer(void *buffer) {
  ct_buffer_release(buffer);
}

// A failure is ignored here. The result stays pending, and fails again for whoever needs its
// values.
void ct_settle_hoarding(void) {
  static bool is_settling;
  int64_t saved = 0, count = 0;
  for (const ct_expr *expr = all_pending; expr && !is_settling; expr = expr->next, count++)
    saved += saved_by_computing(expr);
  if (saved < MOST_HOARDED)
    return;
  is_settling = true;
  ct_scope scope = ct_scope_open();
  ct_buffer **hoarders = ct_workspace(count, sizeof(ct_buffer *));
  count = 0;
  for (const ct_expr *expr = all_pending; expr && hoarders; expr = expr->next) {
    if (saved_by_computing(expr) > 0 && ct_scope_own(ct_buffer_retain(expr->owner), release_buffer))
      hoarders[count++] = expr->owner;
  }
  while (count > 0 && force(hoarders[count - 1]))
    count--;
  ct_scope_close(scope);
  is_settling = false;
}
