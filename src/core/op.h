// The elementwise operations of core/op_table.h, as an enum and as data.
#ifndef CT_OP_H
#define CT_OP_H

#include "core/dtype.h"

enum { CT_MAX_ARITY = 4 };

typedef enum {
#define REAL(name, ...) CT_OP_##name,
#define WHOLE REAL
#define BOTH REAL
#include "core/op_table.h"
  CT_OP_COUNT
} ct_op;

// How an operation's dtype follows from the promotion of its operands.
typedef enum {
  CT_RULE_FLOAT,   // integers become the default float
  CT_RULE_NUMBER,  // logicals become int32
  CT_RULE_EXACT,   // as NUMBER, and a whole double scalar makes integers int64
  CT_RULE_SELECT,  // unchanged; the result is one of the operands, so a scalar must fit
  CT_RULE_WHERE,   // as SELECT, after a first operand that is a logical condition
  CT_RULE_BITS,    // unchanged; no floats
  CT_RULE_COMPARE, // logical result; integers are compared exactly
  CT_RULE_TEST,    // logical result; integers are tested as float64
  CT_RULE_LOGIC    // operands and result are logical
} ct_rule;

typedef struct {
  const char *name;
  int arity;
  ct_rule rule;
} ct_op_info;

extern const ct_op_info ct_ops[CT_OP_COUNT];

// Macros, because kernels use them in constant expressions.
#define CT_RULE_IS_PREDICATE(rule) ((rule) >= CT_RULE_COMPARE)
#define CT_RULE_TAKES_CONDITION(rule) ((rule) == CT_RULE_WHERE)

static inline bool ct_op_is_predicate(ct_op op) {
  return CT_RULE_IS_PREDICATE(ct_ops[op].rule);
}

// Whether the first operand is logical whatever the dtype of the others.
static inline bool ct_op_takes_condition(ct_op op) {
  return CT_RULE_TAKES_CONDITION(ct_ops[op].rule);
}

#endif
