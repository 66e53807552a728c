#include "core/op.h"

const ct_op_info ct_ops[CT_OP_COUNT] = {
#define REAL(name, arity, rule, ...) {#name, arity, CT_RULE_##rule},
#define WHOLE REAL
#define BOTH REAL
#include "core/op_table.h"
};
