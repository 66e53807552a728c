// The operations that machine code does itself, as nodes. Each rounds exactly as its row of
// core/op_table.h does with fused multiply-add, which tests/testthat/test-stretches.R checks for
// every row. An entry may give any NaN, even for a rare argument that has a result, since the loops
// then take over (cpu/stretch.h). But it must give a NaN wherever its result depends on one.
#include "cpu/stretch.h"

#define CT_HAS_FMA 1
#include "core/formulas.h"

// The constants of core/math_template.h choose their type with this.
#define PER_TYPE(for_float, for_double) (f->is_double ? (for_double) : (for_float))
#define MANTISSA_BITS PER_TYPE(23, 52)
#define EXPONENT_BIAS PER_TYPE(127u, 1023u)
#define SIGN_BIT ((uint64_t)1 << PER_TYPE(31, 63))

// Opcodes on the lanes as integers, and the one that scales by a power of two in AVX-512.
#define ADD_BITS (CT_X86_66 | PER_TYPE(0xFE, 0xD4))
#define SUBTRACT_BITS (CT_X86_66 | PER_TYPE(0xFA, 0xFB))
enum { IN_0F38 = CT_X86_66 | CT_X86_0F38 };
enum { SHIFT_RIGHT = IN_0F38 | 0x45, SHIFT_LEFT = IN_0F38 | 0x47, SCALE = IN_0F38 | 0x2C };

// Hundreds of inlined copies would triple the size of this file's code.
#define OUT_OF_LINE __attribute__((noinline, cold)) static

OUT_OF_LINE int append(ct_formula *f, ct_vector_node_kind kind, int code, int arity,
                       const int *args) {
  ct_vector_node *node = &f->nodes[f->count];
  *node = (ct_vector_node){.kind = kind, .code = code, .arity = arity};
  for (int a = 0; a < arity; a++)
    node->args[a] = args[a];
  return f->count++;
}

static uint64_t bits_of(const ct_formula *f, double x) {
  return PER_TYPE(ct_bits_f32((float)x), ct_bits_f64(x));
}

OUT_OF_LINE int pattern(ct_formula *f, uint64_t bits) {
  const int node = append(f, CT_NODE_CONSTANT, 0, 0, NULL);
  f->nodes[node].bits = bits;
  return node;
}

OUT_OF_LINE int number(ct_formula *f, double x) {
  return pattern(f, bits_of(f, x));
}

OUT_OF_LINE int apply(ct_formula *f, int opcode, int a, int b) {
  return append(f, CT_NODE_PLAIN, opcode, 2, (int[]){a, b});
}

OUT_OF_LINE int fused(ct_formula *f, int a, int b, int c) {
  return append(f, CT_NODE_FUSED, 0, 3, (int[]){a, b, c});
}

OUT_OF_LINE int choose(ct_formula *f, int a, ct_x86_relation relation, int b, int yes, int no) {
  return append(f, CT_NODE_CHOICE, (int)relation, 4, (int[]){a, b, yes, no});
}

// MIN and MAX give `b` if either is NaN.
#define NUMBER(x) number(f, x)
#define ADD(a, b) apply(f, CT_X86_ADD, a, b)
#define SUB(a, b) apply(f, CT_X86_SUBTRACT, a, b)
#define MUL(a, b) apply(f, CT_X86_MULTIPLY, a, b)
#define DIV(a, b) apply(f, CT_X86_DIVIDE, a, b)
#define MIN(a, b) apply(f, CT_X86_MIN, a, b)
#define MAX(a, b) apply(f, CT_X86_MAX, a, b)
#define SQRT(a) append(f, CT_NODE_PLAIN, CT_X86_SQRT, 1, (int[]){a})
#define WITH_BITS(opcode, a, bits) apply(f, opcode, a, pattern(f, bits))
#define ABS(a) WITH_BITS(CT_X86_AND, a, SIGN_BIT - 1)

// Horner's rule, with the highest coefficient first.
static int polynomial(ct_formula *f, int x, const double *coefficients, size_t bytes) {
  int total = NUMBER(coefficients[0]);
  for (size_t k = 1; k < bytes / sizeof *coefficients; k++)
    total = fused(f, total, x, NUMBER(coefficients[k]));
  return total;
}

#define LISTED(higher, x, coefficient) higher, coefficient
#define OF_LIST(x, ...) \
  polynomial(f, x, (const double[]){__VA_ARGS__}, sizeof(double[]){__VA_ARGS__})
#define POLYNOMIAL(name, x) \
  PER_TYPE(OF_LIST(x, CT_##name##_f32(LISTED, x)), OF_LIST(x, CT_##name##_f64(LISTED, x)))

// x is n log(2) + r. `rounded` is n + CT_ROUNDER, and `fraction` is expm1(r).
typedef struct {
  int rounded, n, fraction;
} exp_parts;

static exp_parts split_exp(ct_formula *f, int x) {
  const int rounded = fused(f, x, NUMBER(CT_LOG2_E), NUMBER(CT_ROUNDER));
  const int n = SUB(rounded, NUMBER(CT_ROUNDER));
  const int r = fused(f, n, NUMBER(-CT_LN2_LOW), fused(f, n, NUMBER(-CT_LN2_HIGH), x));
  const int series = POLYNOMIAL(EXP, r);
  return (exp_parts){rounded, n, fused(f, series, MUL(r, r), r)};
}

static int exp_of(ct_formula *f, int x) {
  x = MIN(NUMBER(CT_EXP_HIGH), x);
  if (f->vector_bytes == 64) {
    const exp_parts parts = split_exp(f, x);
    const int near_one = ADD(parts.fraction, NUMBER(1));
    return apply(f, SCALE, choose(f, x, CT_X86_AT_MOST, NUMBER(CT_EXP_LOW), NUMBER(0), near_one),
                 parts.n);
  }
  const exp_parts parts = split_exp(f, MAX(NUMBER(CT_EXP_LOW), x));
  const int biased = WITH_BITS(SUBTRACT_BITS, parts.rounded,
                               bits_of(f, CT_ROUNDER) - EXPONENT_BIAS - EXPONENT_BIAS);
  const int half = WITH_BITS(SHIFT_RIGHT, biased, 1);
  const int second = WITH_BITS(SHIFT_LEFT, apply(f, SUBTRACT_BITS, biased, half), MANTISSA_BITS);
  const int first = WITH_BITS(SHIFT_LEFT, half, MANTISSA_BITS);
  return MUL(fused(f, parts.fraction, first, first), second);
}

// It is NaN unless x is positive, finite and not subnormal.
static int log_of(ct_formula *f, int x) {
  const uint64_t root_half = bits_of(f, 0.70710678118654752);
  const int moved = WITH_BITS(ADD_BITS, x, bits_of(f, 1) - root_half);
  const int field = WITH_BITS(SHIFT_RIGHT, moved, MANTISSA_BITS);
  int exponent =
      SUB(WITH_BITS(ADD_BITS, field, bits_of(f, CT_ROUNDER)), NUMBER(CT_ROUNDER + EXPONENT_BIAS));
  exponent = choose(f, x, CT_X86_LESS, NUMBER(PER_TYPE(FLT_MIN, DBL_MIN)), NUMBER(NAN), exponent);
  exponent = choose(f, x, CT_X86_LESS, NUMBER(INFINITY), exponent, NUMBER(NAN));
  const int mantissa = WITH_BITS(CT_X86_AND, moved, ((uint64_t)1 << MANTISSA_BITS) - 1);
  const int excess = SUB(WITH_BITS(ADD_BITS, mantissa, root_half), NUMBER(1));
  const int s = DIV(excess, ADD(NUMBER(2), excess)), square = MUL(s, s);
  const int gap = SUB(MUL(square, POLYNOMIAL(LOG, square)), excess);
  const int rest = ADD(fused(f, s, gap, MUL(exponent, NUMBER(CT_LN2_LOW))), excess);
  return fused(f, exponent, NUMBER(CT_LN2_HIGH), rest);
}

static int tanh_of(ct_formula *f, int x) {
  const exp_parts parts = split_exp(f, MUL(NUMBER(2), MIN(NUMBER(20), ABS(x))));
  const int scale =
      WITH_BITS(SHIFT_LEFT, WITH_BITS(ADD_BITS, parts.rounded, EXPONENT_BIAS), MANTISSA_BITS);
  const int grown = fused(f, scale, parts.fraction, SUB(scale, NUMBER(1)));
  const int size = DIV(grown, ADD(grown, NUMBER(2)));
  return apply(f, CT_X86_OR, size, WITH_BITS(CT_X86_AND, x, SIGN_BIT));
}

static int sigmoid_of(ct_formula *f, int x) {
  const int small = exp_of(f, WITH_BITS(CT_X86_OR, x, SIGN_BIT));
  return DIV(choose(f, NUMBER(0), CT_X86_LESS, x, NUMBER(1), small), ADD(NUMBER(1), small));
}

static int extreme_of(ct_formula *f, int opcode, int a, int b) {
  return choose(f, a, CT_X86_EITHER_NAN, a, a, apply(f, opcode, a, b));
}

// A factor of the chain rule: 0 where `a` is 0 or `b` equals `absorbing`, and otherwise `value`.
static int chained(ct_formula *f, int value, int a, int b, double absorbing) {
  const int zero = NUMBER(0);
  return choose(f, a, CT_X86_EQUAL, zero, zero,
                choose(f, b, CT_X86_EQUAL, NUMBER(absorbing), zero, value));
}

// The node of the result, or -1.
static int add_operation(ct_formula *f, ct_op op, int a, int b, int c, int d) {
  switch (op) {
  case CT_OP_add: return ADD(a, b);
  case CT_OP_sub: return SUB(a, b);
  case CT_OP_mul: return MUL(a, b);
  case CT_OP_div: return DIV(a, b);
  case CT_OP_add_scaled: return ADD(a, MUL(b, c));
  case CT_OP_sub_scaled: return SUB(a, MUL(b, c));
  case CT_OP_addcmul: return ADD(a, MUL(MUL(d, b), c));
  case CT_OP_addcdiv: return ADD(a, DIV(MUL(d, b), c));
  case CT_OP_chain_mul: return chained(f, MUL(a, b), a, b, 0);
  case CT_OP_chain_div: return chained(f, DIV(a, b), a, ABS(b), INFINITY);
  case CT_OP_neg: return WITH_BITS(CT_X86_XOR, a, SIGN_BIT);
  case CT_OP_abs: return ABS(a);
  case CT_OP_reciprocal: return DIV(NUMBER(1), a);
  case CT_OP_square: return MUL(a, a);
  case CT_OP_cube: return MUL(MUL(a, a), a);
  case CT_OP_sqrt: return SQRT(a);
  case CT_OP_rsqrt: return DIV(NUMBER(1), SQRT(a));
  case CT_OP_exp: return exp_of(f, a);
  case CT_OP_log: return log_of(f, a);
  case CT_OP_tanh: return tanh_of(f, a);
  case CT_OP_sigmoid: return sigmoid_of(f, a);
  case CT_OP_silu: return MUL(a, sigmoid_of(f, a));
  case CT_OP_relu: return MAX(NUMBER(0), a);
  case CT_OP_leaky_relu: return choose(f, NUMBER(0), CT_X86_LESS, a, a, MUL(a, b));
  case CT_OP_minimum:
  case CT_OP_clamp_max: return extreme_of(f, CT_X86_MIN, a, b);
  case CT_OP_maximum:
  case CT_OP_clamp_min: return extreme_of(f, CT_X86_MAX, a, b);
  case CT_OP_clamp: return extreme_of(f, CT_X86_MIN, extreme_of(f, CT_X86_MAX, a, b), c);
  default: return -1;
  }
}

// An operand from outside the stretch is loaded for each step that reads it, and so holds no
// register in between.
bool ct_add_step_to_formula(ct_formula *f, const ct_outline *outline, int i) {
  const ct_step_outline *step = &outline->steps[i];
  const int before = f->count;
  int x[CT_MAX_ARITY] = {0};
  for (int a = 0; a < step->arity; a++) {
    const int from = step->args[a];
    const ct_vector_node_kind kind = outline->steps[from].is_fixed ? CT_NODE_FIXED : CT_NODE_LOAD;
    x[a] = f->node_of[from] >= 0 ? f->node_of[from] : append(f, kind, from, 0, NULL);
  }
  f->node_of[i] = add_operation(f, (ct_op)step->op, x[0], x[1], x[2], x[3]);
  f->count = f->node_of[i] < 0 ? before : f->count;
  return f->node_of[i] >= 0;
}
