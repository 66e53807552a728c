// Which launches plan/scalar_lower.c can turn into nodes, and how many nodes that takes.
#include "core/walk.h"
#include "plan/scalar_graph.h"

bool ct_describe_factoring(const ct_tape *tape, const ct_launch *launch, ag_factoring *how) {
  const ct_options *options = ct_options_of(tape, launch);
  const void *arguments = (const int64_t *)options + CT_OPTION_WORDS;
  return ag_describe_solve(options->whole.operation, arguments, how) ||
         ag_describe_decomposition(options->whole.operation, arguments, how);
}

int32_t ct_describe_distribution(const ct_tape *tape, const ct_launch *launch) {
  const ct_options *options = ct_options_of(tape, launch);
  return ag_describe_distribution(options->whole.operation,
                                  (const int64_t *)options + CT_OPTION_WORDS);
}

static bool is_full_float(ct_dtype dtype) {
  return dtype == CT_FLOAT32 || dtype == CT_FLOAT64;
}

static bool is_small_factoring(const ct_tape *tape, const ct_launch *launch) {
  ag_factoring how;
  bool is_small = ct_describe_factoring(tape, launch, &how);
  for (int i = 0; is_small && i < launch->count; i++) {
    const ct_operand *x = ct_operands_of(tape, launch) + i;
    is_small = i < launch->writes ? is_full_float(x->dtype)
                                  : x->ndim == 2 && !ct_is_half(x->dtype) &&
                                        ct_size_from_end(tape, x, 1) <= CT_SMALL_ORDER &&
                                        ct_size_from_end(tape, x, 2) <= CT_SMALL_ORDER;
  }
  return is_small;
}

static bool is_plain_distribution(const ct_tape *tape, const ct_launch *launch) {
  bool is_plain = ct_describe_distribution(tape, launch) >= 0;
  for (int i = 0; i < launch->count; i++)
    is_plain &= !ct_is_half(ct_operands_of(tape, launch)[i].dtype);
  return is_plain;
}

// Larger products, and stacks of 16 or more, have kernels that round in other ways.
static bool is_small_product(const ct_tape *tape, const ct_operand *x) {
  const int m = ct_size_from_end(tape, x, 2), n = ct_size_from_end(tape, x, 1);
  return is_full_float(x->dtype) && x[1].dtype == x->dtype && x[2].dtype == x->dtype &&
         ct_max(ct_max(m, n), ct_size_from_end(tape, &x[1], 1)) <= CT_TINY_MATRIX &&
         ct_operand_numel(tape, x) < (int64_t)16 * m * n;
}

// Two kinds of reduction are left to the kernel. Where it widens the result of float32 terms it
// restores NA, which a cast would not. It also adds long narrow columns side by side, which rounds
// in another order.
static bool is_plain_reduction(const ct_tape *tape, const ct_launch *launch) {
  const ct_operand *x = ct_operands_of(tape, launch);
  const ct_reduction *reduction = &ct_options_of(tape, launch)->reduction;
  const ct_shape shape = ct_operand_shape(tape, &x[2]);
  const ct_split split = ct_split_dims(&shape, reduction->order, reduction->dims);
  return x[1].slot < 0 && reduction->kind < CT_REDUCE_ARGMAX &&
         (split.inner == 1 || split.length < CT_SHORTEST_IN_LANES) && !ct_is_half(x->dtype) &&
         !(ct_launch_dtype(tape, launch) == CT_FLOAT32 && x->dtype == CT_FLOAT64);
}

static bool has_lowering(const ct_tape *tape, const ct_launch *launch) {
  const ct_operand *x = ct_operands_of(tape, launch);
  switch (launch->kind) {
  case CT_LAUNCH_MAP:
  case CT_LAUNCH_CHECK:
  case CT_LAUNCH_SOFTMAX: return true;
  case CT_LAUNCH_REDUCE: return is_plain_reduction(tape, launch);
  case CT_LAUNCH_SCAN:
    return x->dtype == CT_FLOAT64 && ct_options_of(tape, launch)->along.option <= CT_REDUCE_PROD;
  case CT_LAUNCH_TAKE: return ct_is_constant(tape, &x[2]);
  case CT_LAUNCH_PUT:
    return ct_is_constant(tape, &x[2]) &&
           (is_full_float(x->dtype) || !ct_options_of(tape, launch)->access.accumulate);
  case CT_LAUNCH_MATMUL: return is_small_product(tape, x);
  case CT_LAUNCH_WHOLE:
    return is_plain_distribution(tape, launch) || is_small_factoring(tape, launch);
  default: return false;
  }
}

int64_t ct_scalar_cost(const ct_tape *tape, const ct_launch *launch) {
  int64_t elements = 0, operations = 0;
  if (launch->is_logged)
    return -1;
  for (int i = 0; i < launch->count; i++) {
    const ct_operand *x = ct_operands_of(tape, launch) + i;
    const int64_t numel = ct_operand_numel(tape, x);
    if (numel == 0 || ct_is_complex(x->dtype) ||
        (x->slot >= 0 && tape->slots.at[x->slot].device != &ct_cpu))
      return -1;
    elements = ct_max(elements, numel);
  }
  if (elements > CT_MOST_ELEMENTS || !has_lowering(tape, launch))
    return -1;
  for (int i = 0; i < launch->step_count; i++)
    operations += tape->steps.at[launch->steps + i].arity > 0;
  if (elements <= CT_TINY || launch->kind == CT_LAUNCH_WHOLE)
    return elements;
  // A kernel's vectors hold twice as many float32 values, so scalar code compares worse there.
  const int weight = ct_operands_of(tape, launch)->dtype == CT_FLOAT32 ? 2 : 1;
  return weight * elements * ct_max(operations, 1);
}
