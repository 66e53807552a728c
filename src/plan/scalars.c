#include "plan/scalars.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/bits.h"
#include "core/walk.h"
#include "cpu/kernels.h"

enum { BLOCK_BYTES = 16384, LONGEST_RUN = 1 << 20, WORKSPACE = -2 };

// The rows of core/op_table.h that cost less than a call of their loop. The chain rule's guard
// matters only if the plain result `r` is zero or NaN.
// clang-format off
#define GUARDED(plain, guarded) (r = (plain), __builtin_expect(islessgreater(r, 0), 1) ? r : (guarded))
#define INLINE_ROWS(ROW) \
  ROW(add, a + b) ROW(sub, a - b) ROW(mul, a * b) ROW(div, a / b) ROW(neg, -a) ROW(square, a * a) \
  ROW(sqrt, _Generic(a, float: sqrtf, double: sqrt)(a)) \
  ROW(chain_mul, GUARDED(a * b, CT_CHAIN_MUL(a, b))) ROW(chain_div, GUARDED(a / b, CT_CHAIN_DIV(a, b)))

typedef enum {
#define ROW(name, formula) name##_f32, name##_f64,
  INLINE_ROWS(ROW)
#undef ROW
  COPY_1, COPY_2, COPY_4, COPY_8,
  CHECK, // that `a` is `count`
  // The loop in `b` on `count` consecutive values. Its first operand is `a`. The next instruction is
  // not run: it holds the others.
  LOOP,
  TOTAL, // of `count` consecutive doubles
  END
} instruction_code;

// Each instruction jumps straight to the next, which is a third faster than a `switch` in a loop.
#define NEXT(step) __extension__({ goto *labels[(at += (step))->code]; })

#define PLACE(x) (((x).slot >= 0 ? slot_data[(x).slot] : (x).slot == WORKSPACE ? workspace : (x).data) + (x).offset)

bool ct_run_scalars(const ct_scalars *code, int32_t first, char *workspace, char *const *slot_data) {
  const ct_instruction *at = code->instructions.at + first;
#define ROW(name, formula) &&do_##name##_f32, &&do_##name##_f64,
  __extension__ static const void *const labels[] = {
    INLINE_ROWS(ROW) &&copy_1, &&copy_2, &&copy_4, &&copy_8, &&check, &&loop, &&total, &&end};
#undef ROW
  NEXT(0);
#define CASE(label, T, formula) \
  label: { T a = *(const T *)PLACE(at->a), b = *(const T *)PLACE(at->b), r; (void)b; r = (formula); *(T *)PLACE(at->out) = r; NEXT(1); }
#define ROW(name, formula) CASE(do_##name##_f32, float, formula) CASE(do_##name##_f64, double, formula)
  INLINE_ROWS(ROW)
#undef ROW
  copy_1: memcpy(PLACE(at->out), PLACE(at->a), 1); NEXT(1);
  copy_2: memcpy(PLACE(at->out), PLACE(at->a), 2); NEXT(1);
  copy_4: memcpy(PLACE(at->out), PLACE(at->a), 4); NEXT(1);
  copy_8: memcpy(PLACE(at->out), PLACE(at->a), 8); NEXT(1);
  check: if (*(const uint8_t *)PLACE(at->a) != at->count) return false; NEXT(1);
  loop:
    (*(const ct_loop *)PLACE(at->b))(PLACE(at->out), (const void *[]){PLACE(at->a), PLACE(at[1].out), PLACE(at[1].a), PLACE(at[1].b)}, at->count);
    NEXT(2);
  total:
    *(double *)PLACE(at->out) = 0;
    ct_active_kernels->folds[CT_REDUCE_SUM][CT_FLOAT64]((void *)PLACE(at->out), NULL, (ct_rows){PLACE(at->a), 1, at->count, at->count}, 0);
    NEXT(1);
  end: return true;
}

// -1 if it has none.
static int inline_code(const ct_tape_step *step) {
  if (step->kind != CT_STEP_APPLY || !ct_is_float(step->dtype))
    return -1;
  switch (step->op) {
#define ROW(name, formula) case CT_OP_##name: return name##_f32 + (step->dtype == CT_FLOAT64);
  INLINE_ROWS(ROW)
#undef ROW
  default: return -1;
  }
}
// clang-format on

typedef ct_address address;

typedef struct {
  ct_tape *tape;
  ct_scalars *code;
  int work_used;
  bool has_failed;
} compiler;

static char *allocate(compiler *c, int64_t bytes) {
  static ct_value nowhere[BLOCK_BYTES / sizeof(ct_value)];
  ct_scalars *code = c->code;
  bytes = ct_ceil_div(bytes, 8) * 8;
  if (code->blocks.count == 0 || code->block_used + bytes > BLOCK_BYTES) {
    void *block = CT_RESERVE(code->blocks, 1) ? ct_object_alloc(BLOCK_BYTES) : NULL;
    if ((c->has_failed |= !block))
      return free(block), (char *)nowhere;
    code->blocks.at[code->blocks.count++] = block;
    code->block_used = 0;
  }
  code->block_used += bytes;
  return (char *)code->blocks.at[code->blocks.count - 1] + code->block_used - bytes;
}

static address at_data(const void *data) {
  return (address){-1, 0, (char *)data};
}

static address moved(address start, int64_t bytes) {
  start.offset += bytes;
  return start;
}

static void emit(compiler *c, int code, int count, address out, address a, address b) {
  ct_instruction instruction = {code, count, out, a, b};
  if (!(c->has_failed |= !CT_RESERVE(c->code->instructions, 1)))
    c->code->instructions.at[c->code->instructions.count++] = instruction;
}

static void emit_copy(compiler *c, address out, address a, int size) {
  emit(c, COPY_1 + (size > 1) + (size > 2) + (size > 4), 0, out, a, at_data(NULL));
}

// The offset of each element of `operand`, with the elements in `order`.
static void list_offsets(const ct_tape *tape, const ct_operand *operand, ct_order order,
                         int64_t *offsets) {
  int count = 1;
  offsets[0] = operand->offset;
  for (int i = operand->ndim - 1; i >= 0; i--) {
    int64_t size = ct_sizes_of(tape, operand)[order.dim[i]];
    for (int k = count; k < count * size; k++)
      offsets[k] = offsets[k - count] + ct_strides_of(tape, operand)[order.dim[i]];
    count *= (int)size;
  }
}

static void list_addresses(const ct_tape *tape, const ct_operand *operand, ct_order order, int n,
                           address *addresses) {
  int64_t offsets[CT_TINY] = {0};
  list_offsets(tape, operand, order, offsets);
  for (int k = 0; k < n; k++)
    addresses[k] = (address){operand->slot, offsets[k] * ct_dtype_size(operand->dtype), NULL};
}

static void list_work(compiler *c, int n, int size, address *addresses) {
  for (int k = 0; k < n; k++)
    addresses[k] = (address){WORKSPACE, c->work_used + k * size, NULL};
  c->work_used += CT_TINY * (int)sizeof(ct_value);
}

static bool are_consecutive(const address *addresses, int n, int size) {
  for (int k = 1; k < n; k++) {
    if (addresses[k].offset != addresses[0].offset + (int64_t)k * size)
      return false;
  }
  return true;
}

// Copies values to consecutive memory, unless they are there.
static void line_up(compiler *c, address *values, int n, int size) {
  if (are_consecutive(values, n, size))
    return;
  address copies[CT_TINY];
  list_work(c, n, size, copies);
  for (int k = 0; k < n; k++) {
    emit_copy(c, copies[k], values[k], size);
    values[k] = copies[k];
  }
}

static void list_constants(compiler *c, const ct_tape_step *step, const ct_operand *operand,
                           ct_order order, int n, address *values) {
  int64_t size = ct_dtype_size(step->dtype), offsets[CT_TINY] = {0};
  char *data = allocate(c, n * size);
  if (step->kind == CT_STEP_INDEX)
    list_offsets(c->tape, operand, order, offsets);
  for (int k = 0; k < n; k++) {
    memcpy(data + k * size, step->kind == CT_STEP_INDEX ? (void *)&offsets[k] : &step->constant,
           (size_t)size);
    values[k] = moved(at_data(data), k * size);
  }
}

static void emit_loop(compiler *c, const ct_tape_step *steps, int i, address values[][CT_TINY],
                      int n) {
  const ct_tape_step *step = &steps[i];
  address operands[CT_MAX_ARITY];
  for (int a = 0; a < CT_MAX_ARITY; a++) {
    if (a < step->arity)
      line_up(c, values[step->args[a]], n, ct_dtype_size(steps[step->args[a]].dtype));
    operands[a] = a < step->arity ? values[step->args[a]][0] : at_data(NULL);
  }
  int from = steps[step->args[step->arity - 1]].dtype;
  const ct_loop *loop = step->kind == CT_STEP_CAST ? &ct_active_kernels->casts[from][step->dtype]
                                                   : &ct_active_kernels->ops[step->op][from];
  emit(c, LOOP, n, values[i][0], operands[0], at_data(loop));
  emit(c, LOOP, 0, operands[1], operands[2], operands[3]);
}

// Computes each step for the `n` elements in `order`. The last one goes to `out`, if that is given.
static void compile_steps(compiler *c, const ct_launch *launch, ct_order order, int n,
                          address values[][CT_TINY], const address *out) {
  const ct_operand *operands = ct_operands_of(c->tape, launch);
  const ct_tape_step *steps = c->tape->steps.at + launch->steps;
  c->work_used = 0;
  for (int i = 0; i < launch->step_count; i++) {
    const ct_tape_step *step = &steps[i];
    if (step->kind == CT_STEP_LOAD)
      list_addresses(c->tape, &operands[step->operand], order, n, values[i]);
    else if (step->arity == 0)
      list_constants(c, step, &operands[step->operand], order, n, values[i]);
    else if (i == launch->step_count - 1 && out)
      memcpy(values[i], out, (size_t)n * sizeof *out);
    else
      list_work(c, n, ct_dtype_size(step->dtype), values[i]);
    int code = inline_code(step);
    for (int k = 0; code >= 0 && k < n; k++)
      emit(c, code, 0, values[i][k], values[step->args[0]][k],
           values[step->args[step->arity - 1]][k]);
    if (code < 0 && step->arity > 0)
      emit_loop(c, steps, i, values, n);
  }
}

static void compile_map(compiler *c, const ct_launch *launch) {
  const ct_operand *operands = ct_operands_of(c->tape, launch);
  const ct_tape_step *last = c->tape->steps.at + launch->steps + launch->step_count - 1;
  ct_order order = ct_operand_order(c->tape, operands);
  int n = (int)ct_operand_numel(c->tape, operands), size = ct_dtype_size(operands->dtype);
  address values[CT_MAX_STEPS][CT_TINY], out[CT_TINY];
  list_addresses(c->tape, operands, order, n, out);
  bool is_direct = last->arity > 0 && (inline_code(last) >= 0 || are_consecutive(out, n, size));
  for (int i = 1; inline_code(last) < 0 && i < launch->count; i++)
    is_direct &= operands[i].slot != operands->slot; // a loop's output overlaps no input
  compile_steps(c, launch, order, n, values, is_direct ? out : NULL);
  for (int k = 0; !is_direct && k < n; k++)
    emit_copy(c, out[k], values[launch->step_count - 1][k], size);
}

// The steps are added in the order, and by the fold, of the kernel.
static void compile_total(compiler *c, const ct_launch *launch) {
  const ct_operand *operands = ct_operands_of(c->tape, launch);
  const ct_reduction *reduction = &ct_options_of(c->tape, launch)->reduction;
  ct_shape shape = ct_operand_shape(c->tape, operands + 2);
  int n = (int)ct_shape_numel(&shape);
  address values[CT_MAX_STEPS][CT_TINY], out, *steps = values[launch->step_count - 1];
  list_addresses(c->tape, operands, ct_row_major(), 1, &out);
  compile_steps(c, launch, ct_split_dims(&shape, reduction->order, reduction->dims).order, n,
                values, NULL);
  line_up(c, steps, n, sizeof(double));
  emit(c, TOTAL, n, out, steps[0], at_data(NULL));
}

static void compile_check(compiler *c, const ct_launch *launch) {
  const ct_operand *operand = ct_operands_of(c->tape, launch);
  const uint8_t *expected = (uint8_t *)(c->tape->numbers.at + launch->options + CT_OPTION_WORDS);
  int n = (int)ct_operand_numel(c->tape, operand);
  address truths[CT_TINY];
  list_addresses(c->tape, operand, ct_row_major(), n, truths);
  for (int k = 0; k < n; k++)
    emit(c, CHECK, expected[k], at_data(NULL), truths[k], at_data(NULL));
}

bool ct_compile_scalars(ct_tape *tape, ct_scalars *code) {
  compiler c = {tape, code, 0, false};
  int64_t count = 0;
  for (int64_t at = 0; at < tape->launches.count && !c.has_failed; at++) {
    ct_launch launch = tape->launches.at[at],
              *run = count > 0 ? &tape->launches.at[count - 1] : NULL;
    if (!ct_is_tiny(tape, &launch)) {
      tape->launches.at[count++] = launch;
      continue;
    }
    code->workspace_bytes = BLOCK_BYTES;
    if (!run || run->kind != CT_LAUNCH_SCALARS || run->steps - run->operands > LONGEST_RUN) {
      run = &tape->launches.at[count++];
      *run = (ct_launch){CT_LAUNCH_SCALARS, .operands = (int32_t)code->instructions.count};
    } else {
      code->instructions.count--; // its END
    }
    (launch.kind == CT_LAUNCH_MAP     ? compile_map
     : launch.kind == CT_LAUNCH_CHECK ? compile_check
                                      : compile_total)(&c, &launch);
    emit(&c, END, 0, at_data(NULL), at_data(NULL), at_data(NULL));
    run->steps = (int32_t)code->instructions.count;
  }
  tape->launches.count = count;
  code->bytes = code->instructions.count * (int64_t)sizeof(ct_instruction);
  return !c.has_failed;
}

void ct_prepare_scalars(const ct_scalars *code, char *workspace) {
  memset(workspace, 0, (size_t)code->workspace_bytes);
}

void ct_scalars_free(ct_scalars *code) {
  for (int64_t i = 0; i < code->blocks.count; i++)
    free(code->blocks.at[i]);
  free(code->blocks.at);
  free(code->instructions.at);
}
