// The CPU's inner loops, for a few adjacent elements in host memory. Scalar code (plan/scalars.h)
// calls them through the device's table, and so rounds as the kernels do. None of them fails,
// allocates or starts threads.
#ifndef CT_LOOPS_H
#define CT_LOOPS_H

#include "core/device.h"
#include "core/matrix.h"

// An elementwise operation or a cast of `n` elements. `in` has the address of each operand.
typedef void (*ct_loop)(void *out, const void *const *in, int n);

struct ct_loops {
  // `dtype` is that of the last operand.
  ct_loop (*operation)(ct_op op, ct_dtype dtype);
  ct_loop (*cast)(ct_dtype from, ct_dtype to);
  // These two take one line of `n` elements. A kernel may go down a column in another order than
  // along a row. The result of a reduction is a float64 or an int64.
  void (*reduce)(ct_reduce_kind kind, ct_dtype dtype, void *out, const void *x, int n,
                 bool is_column);
  void (*softmax)(bool take_log, ct_dtype dtype, void *out, const void *x, int n, bool is_column);
  ct_product multiply;
  // Whether the instruction set in use includes AVX.
  bool (*has_avx)(void);
};

#endif
