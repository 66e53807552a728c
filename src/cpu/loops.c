// The table of core/loops.h, which leads to the instruction set in use.
#include "cpu/cpu.h"

static ct_loop operation(ct_op op, ct_dtype dtype) {
  return ct_active_kernels->ops[op][dtype];
}

static ct_loop cast(ct_dtype from, ct_dtype to) {
  return ct_active_kernels->casts[from][to];
}

static void reduce(ct_reduce_kind kind, ct_dtype dtype, void *out, const void *x, int n,
                   bool is_column) {
  *(ct_accumulator *)out = ct_empty_accumulator(kind, dtype);
  if (is_column)
    ct_active_kernels->sweeps[kind][dtype](out, NULL, &(ct_rows){x, n, 1, .stride = 1}, 0);
  else
    ct_active_kernels->folds[kind][dtype](out, NULL, &(ct_rows){x, 1, n, .stride = n}, 0);
}

static void softmax(bool take_log, ct_dtype dtype, void *out, const void *x, int n,
                    bool is_column) {
  if (is_column)
    ct_active_kernels->softmax_columns[dtype](out, x, n, 1, 1, take_log);
  else
    ct_active_kernels->softmax_rows[dtype](out, x, 1, n, take_log);
}

static void multiply(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes) {
  ct_active_kernels->products[c.dtype](a, b, c, sizes);
}

// The other sets are chosen only where the processor has AVX.
static bool has_avx(void) {
  return ct_active_kernels != &ct_kernels_baseline;
}

const struct ct_loops ct_cpu_loops = {operation, cast, reduce, softmax, multiply, has_avx};
