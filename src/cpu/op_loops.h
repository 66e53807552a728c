// One loop per row of core/op_table.h, for the type T.

// Whether the operation can take a block without its slow path.
CT_INLINE bool TYPED(is_tame)(ct_op op, const T *x, int n) {
  int wild = 0;
#if IS_FLOAT
  for (int i = 0; i < n; i++)
    wild |= op == CT_OP_sin || op == CT_OP_cos ? !(LIBM(fabs)(x[i]) < CT_TAME_LIMIT)
                                               : !CT_IS_ORDINARY(x[i]);
#endif
  (void)op, (void)x, (void)n;
  return !wild;
}

// Whether all values have the same bits.
CT_INLINE bool TYPED(is_uniform)(const T *x, int n) {
  return n >= 32 && memcmp(x, x + 1, (size_t)(n - 1) * sizeof *x) == 0;
}

// The conditions are constants, and the compiler drops whatever a formula does not use.
#define EACH_WITH(third, first, count, arity, rule, formula, tameness)            \
  CT_INDEPENDENT for (ptrdiff_t k = 0, i = (first); k < (count); k++, i++) {      \
    const bool tame = tameness;                                                   \
    bool condition = CT_RULE_TAKES_CONDITION(rule) && ((const uint8_t *)pa)[i];   \
    T a = CT_RULE_TAKES_CONDITION(rule) ? 0 : pa[i], b = (arity) > 1 ? pb[i] : 0; \
    T c = (arity) > 2 ? (third) : 0, d = (arity) > 3 ? pd[i] : 0;                 \
    (void)tame, (void)condition, (void)a, (void)b, (void)c, (void)d;              \
    T value = (T)(formula);                                                       \
    if (CT_RULE_IS_PREDICATE(rule))                                               \
      ((uint8_t *)out)[i] = value != 0;                                           \
    else                                                                          \
      ((T *)out)[i] = value;                                                      \
  }

#define EACH_ELEMENT(...) EACH_WITH(pc[i], __VA_ARGS__)

// For operations of one instruction, counting the elements would cost as much as the operation. So
// their loops go two cache lines at a time.
#define LINE (ptrdiff_t)(64 / sizeof(T))
#define LINES (2 * LINE)
#define IS_ONE_INSTRUCTION(op)                                                         \
  ((op) == CT_OP_add || (op) == CT_OP_sub || (op) == CT_OP_mul || (op) == CT_OP_neg || \
   (op) == CT_OP_square || (op) == CT_OP_add_scaled || (op) == CT_OP_sub_scaled)

#define HAS_SLOW_PATH(op)                                                                     \
  ((op) == CT_OP_sin || (op) == CT_OP_cos || (op) == CT_OP_lgamma || (op) == CT_OP_digamma || \
   (op) == CT_OP_r_digamma)

// A normal density usually has one standard deviation, whose logarithm the compiler then takes
// once.
#define LOOP(name, op, arity, rule, formula)                                     \
  static void TYPED(name)(void *out, const void *const *in, int n) {             \
    const T *pa = in[0], *pb = in[(arity) > 1], *pc = in[(arity) > 2 ? 2 : 0];   \
    const T *pd = in[(arity) > 3 ? 3 : 0];                                       \
    if ((op) == CT_OP_exp && OWN_EXP(out, pa, n))                                \
      return;                                                                    \
    if (HAS_SLOW_PATH(op) && TYPED(is_tame)(op, pa, n)) {                        \
      EACH_ELEMENT(0, n, arity, rule, formula, true)                             \
      return;                                                                    \
    }                                                                            \
    if ((op) == CT_OP_normal_log_density && TYPED(is_uniform)(pc, n)) {          \
      const T shared = *pc;                                                      \
      EACH_WITH(shared, 0, n, arity, rule, formula, false)                       \
      return;                                                                    \
    }                                                                            \
    ptrdiff_t at = 0;                                                            \
    for (; IS_FLOAT && IS_ONE_INSTRUCTION(op) && at + LINES <= n; at += LINES) { \
      EACH_ELEMENT(at, LINE, arity, rule, formula, false)                        \
      EACH_ELEMENT(at + LINE, LINE, arity, rule, formula, false)                 \
    }                                                                            \
    EACH_ELEMENT(at, n - at, arity, rule, formula, false)                        \
  }

#if IS_FLOAT
#define OWN_EXP TYPED(scaled_exp)
#define REAL(name, arity, rule, real) LOOP(loop_##name, CT_OP_##name, arity, CT_RULE_##rule, real)
#define WHOLE(...)
#define BOTH(name, arity, rule, real, whole) REAL(name, arity, rule, real)
#else
#define OWN_EXP(...) false
#define REAL(...)
#define WHOLE(name, arity, rule, whole) \
  LOOP(loop_##name, CT_OP_##name, arity, CT_RULE_##rule, whole)
#define BOTH(name, arity, rule, real, whole) WHOLE(name, arity, rule, whole)
#endif
#include "core/op_table.h"

#undef EACH_WITH
#undef EACH_ELEMENT
#undef IS_ONE_INSTRUCTION
#undef HAS_SLOW_PATH
#undef LINE
#undef LINES
#undef OWN_EXP
#undef LOOP
