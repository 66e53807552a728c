// One row of core/op_table.h on single values of the type T, as the function FN(apply). `op` is a
// constant wherever it is inlined. plan/scalar_run.c includes this once for each type.
CT_INLINE T FN(apply)(ct_op op, bool condition, T a, T b, T c) {
  const T d = 0;
  const bool tame = false;
  switch (op) {
#define REAL(name, arity, rule, real) \
  case CT_OP_##name:                  \
    return (T)(real);
#define WHOLE(...)
#define BOTH(name, arity, rule, real, whole) REAL(name, arity, rule, real)
#include "core/op_table.h"
  default: return 0;
  }
}

#undef T
#undef FN
#undef LIBM
