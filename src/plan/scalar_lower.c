// Turns small launches into nodes. Each function here follows the order in which the CPU's kernel
// rounds, or else calls that kernel as a routine.
#include <math.h>
#include <string.h>

#include "compute/problem.h"
#include "core/walk.h"
#include "plan/scalar_graph.h"

// The most multiply-adds that cost less than a call of the product's kernel.
enum { MOST_INLINE_TERMS = 64 };

typedef struct {
  ct_scalar_graph *graph;
  const ct_tape *tape;
  const ct_launch *launch;
  const ct_operand *operands;
} lowering;

// Elements

// The offset of each element of `operand`, with the elements in `order`. Returns their number.
static int list_offsets(const ct_tape *tape, const ct_operand *operand, ct_order order,
                        int64_t *offsets) {
  int count = 1;
  offsets[0] = operand->offset;
  for (int i = operand->ndim - 1; i >= 0; i--) {
    int64_t size = ct_sizes_of(tape, operand)[order.dim[i]];
    for (int k = count; k < count * size; k++)
      offsets[k] = offsets[k - count] + ct_strides_of(tape, operand)[order.dim[i]];
    count *= (int)size;
  }
  return count;
}

// The offset in `x` that is broadcast to element `k` of `out`, counted by rows.
static int64_t broadcast_offset(const ct_tape *tape, const ct_operand *x, const ct_operand *out,
                                int k) {
  int64_t offset = x->offset;
  for (int place = 1; place <= x->ndim; k /= ct_size_from_end(tape, out, place++))
    offset += k % ct_size_from_end(tape, x, place) * ct_strides_of(tape, x)[x->ndim - place];
  return offset;
}

static const void *constant_at(const ct_tape *tape, const ct_operand *operand, int64_t offset) {
  const char *data = tape->slots.at[operand->slot].buffer->data;
  return data + offset * ct_dtype_size(operand->dtype);
}

static int32_t read_at(const lowering *l, const ct_operand *operand, int64_t offset) {
  return ct_is_constant(l->tape, operand)
             ? ct_constant_node(l->graph, operand->dtype, constant_at(l->tape, operand, offset))
             : ct_read_element(l->graph, operand->slot, offset, operand->dtype);
}

static int read_all(const lowering *l, const ct_operand *operand, ct_order order, int32_t *nodes) {
  int64_t offsets[CT_MOST_ELEMENTS];
  int count = list_offsets(l->tape, operand, order, offsets);
  for (int k = 0; k < count; k++)
    nodes[k] = read_at(l, operand, offsets[k]);
  return count;
}

// Casts the nodes to the operand's dtype.
static void write_all(const lowering *l, const ct_operand *operand, ct_order order,
                      const int32_t *nodes) {
  int64_t offsets[CT_MOST_ELEMENTS];
  for (int k = 0, count = list_offsets(l->tape, operand, order, offsets); k < count; k++)
    ct_write_element(l->graph, operand->slot, offsets[k],
                     ct_cast_node(l->graph, nodes[k], operand->dtype));
}

static int numel_of(const lowering *l, int operand) {
  return (int)ct_operand_numel(l->tape, &l->operands[operand]);
}

// Programs

// The nodes of a program's result, for its `count` elements in `order`.
static void lower_program(const lowering *l, ct_order order, int count, int32_t *results) {
  int32_t values[CT_MAX_STEPS][CT_MOST_ELEMENTS];
  for (int i = 0; i < l->launch->step_count; i++) {
    const ct_tape_step *step = &l->tape->steps.at[l->launch->steps + i];
    const ct_operand *operand = &l->operands[step->operand];
    int32_t *own = i == l->launch->step_count - 1 ? results : values[i];
    int64_t offsets[CT_MOST_ELEMENTS];
    if (ct_has_strides(step->kind))
      list_offsets(l->tape, operand, order, offsets);
    for (int k = 0; k < count; k++) {
      int32_t arguments[CT_MAX_ARITY] = {0};
      for (int a = 0; a < step->arity; a++)
        arguments[a] = values[step->args[a]][k];
      switch ((ct_step_kind)step->kind) {
      case CT_STEP_LOAD: own[k] = read_at(l, operand, offsets[k]); break;
      case CT_STEP_INDEX: own[k] = ct_constant_node(l->graph, CT_INT64, &offsets[k]); break;
      case CT_STEP_CONSTANT:
        own[k] = ct_constant_node(l->graph, step->dtype, &step->constant);
        break;
      case CT_STEP_CAST: own[k] = ct_cast_node(l->graph, arguments[0], step->dtype); break;
      case CT_STEP_APPLY: own[k] = ct_apply_node(l->graph, step->op, arguments); break;
      }
    }
  }
}

static void lower_map(const lowering *l) {
  int32_t values[CT_MOST_ELEMENTS] = {0};
  ct_order order = ct_operand_order(l->tape, l->operands);
  lower_program(l, order, numel_of(l, 0), values);
  write_all(l, l->operands, order, values);
}

// A fold adds the total of its row to an accumulator of 0, and a sweep adds each term to that.
static int32_t add_terms(ct_scalar_graph *g, const int32_t *terms, int count, bool is_fold) {
  const int32_t zero = ct_number_node(g, CT_FLOAT64, 0);
  int32_t total = is_fold ? terms[0] : zero;
  for (int i = is_fold; i < count; i++)
    total = ct_binary_node(g, CT_OP_add, total, terms[i]);
  return is_fold ? ct_binary_node(g, CT_OP_add, zero, total) : total;
}

// Combines logical values in pairs, so that each round is one group. The terms are overwritten.
static int32_t join_truths(ct_scalar_graph *g, ct_op op, int32_t *terms, int count) {
  for (int gap = 1; gap < count; gap *= 2) {
    for (int i = 0; i + gap < count; i += 2 * gap)
      terms[i] = ct_binary_node(g, op, terms[i], terms[i + gap]);
  }
  return terms[0];
}

static void lower_reduction(const lowering *l) {
  ct_scalar_graph *g = l->graph;
  const ct_reduction *reduction = &ct_options_of(l->tape, l->launch)->reduction;
  const ct_shape shape = ct_operand_shape(l->tape, &l->operands[2]);
  const ct_split split = ct_split_dims(&shape, reduction->order, reduction->dims);
  const ct_dtype dtype = ct_launch_dtype(l->tape, l->launch);
  const int length = (int)split.length;
  const ct_scalar_action action = {split.inner == 1 ? CT_ACTION_FOLD : CT_ACTION_SWEEP,
                                   reduction->kind,
                                   dtype,
                                   ct_is_float(dtype) ? CT_FLOAT64 : CT_INT64,
                                   length,
                                   1,
                                   0};
  int32_t values[CT_MOST_ELEMENTS] = {0}, terms[CT_MOST_ELEMENTS] = {0}, total;
  lower_program(l, split.order, numel_of(l, 2), values);
  for (int64_t k = 0; k < split.outer * split.inner; k++) {
    for (int i = 0; i < length; i++)
      terms[i] = values[(k / split.inner * length + i) * split.inner + k % split.inner];
    if (reduction->kind == CT_REDUCE_SUM && dtype == CT_FLOAT64 && length < CT_SHORTEST_IN_LANES)
      total = add_terms(g, terms, length, split.inner == 1);
    else if (reduction->kind >= CT_REDUCE_MAX && dtype == CT_BOOL)
      total =
          join_truths(g, reduction->kind == CT_REDUCE_MAX ? CT_OP_logical_or : CT_OP_logical_and,
                      terms, length);
    else
      ct_routine_nodes(g, action, terms, &total);
    if (reduction->divisor != 1)
      total =
          ct_binary_node(g, CT_OP_div, total, ct_number_node(g, CT_FLOAT64, reduction->divisor));
    ct_write_element(g, l->operands->slot, l->operands->offset + k,
                     ct_cast_node(g, total, l->operands->dtype));
  }
}

// A softmax or a running sum or product, along each line of a dense tensor.
static void lower_lines(const lowering *l) {
  const ct_options *options = ct_options_of(l->tape, l->launch);
  const ct_operand *out = &l->operands[0], *x = &l->operands[1];
  const int length = (int)options->along.length, option = (int)options->along.option;
  const int64_t stride = options->along.stride;
  const ct_scalar_action softmax = {stride == 1 ? CT_ACTION_SOFTMAX_ROW : CT_ACTION_SOFTMAX_COLUMN,
                                    option,
                                    x->dtype,
                                    x->dtype,
                                    length,
                                    length,
                                    0};
  for (int line = 0; line < numel_of(l, 0) / length; line++) {
    const int64_t start = line / stride * length * stride + line % stride;
    int32_t values[CT_MOST_ELEMENTS];
    for (int i = 0; i < length; i++)
      values[i] = read_at(l, x, x->offset + start + i * stride);
    if (l->launch->kind == CT_LAUNCH_SOFTMAX)
      ct_routine_nodes(l->graph, softmax, values, values);
    for (int i = 1; l->launch->kind == CT_LAUNCH_SCAN && i < length; i++)
      values[i] = ct_binary_node(l->graph, option == CT_REDUCE_SUM ? CT_OP_add : CT_OP_mul,
                                 values[i - 1], values[i]);
    for (int i = 0; i < length; i++)
      ct_write_element(l->graph, out->slot, out->offset + start + i * stride, values[i]);
  }
}

// The positions of a take or a put are constants, so lowering one only moves nodes between
// elements.
static void lower_access(const lowering *l) {
  const ct_options *options = ct_options_of(l->tape, l->launch);
  const bool is_take = l->launch->kind == CT_LAUNCH_TAKE;
  const ct_operand *frame = &l->operands[is_take], *other = &l->operands[!is_take];
  const ct_order order = options->access.order;
  int64_t starts[CT_MOST_ELEMENTS], places[CT_MOST_ELEMENTS];
  int32_t values[CT_MOST_ELEMENTS] = {0};
  const int count = list_offsets(l->tape, frame, order, starts);
  list_offsets(l->tape, &l->operands[2], order, places);
  if (!is_take)
    read_all(l, other, order, values);
  for (int k = 0; k < count; k++) {
    const int64_t *position = constant_at(l->tape, &l->operands[2], places[k]);
    const int64_t offset = starts[k] + options->access.step * *position;
    if (is_take)
      values[k] = read_at(l, frame, offset);
    else if (options->access.accumulate)
      values[k] = ct_binary_node(l->graph, CT_OP_add, read_at(l, frame, offset), values[k]);
    if (!is_take)
      ct_write_element(l->graph, frame->slot, offset, values[k]);
  }
  if (is_take)
    write_all(l, other, order, values);
}

static void lower_check(const lowering *l) {
  const int64_t *options = (const int64_t *)ct_options_of(l->tape, l->launch);
  const uint8_t *expected = (const uint8_t *)(options + CT_OPTION_WORDS);
  int32_t truths[CT_MOST_ELEMENTS];
  for (int k = 0, count = read_all(l, l->operands, ct_row_major(), truths); k < count; k++)
    CT_APPEND(l->graph, l->graph->checks, (ct_scalar_check){truths[k], expected[k]});
}

static void lower_distribution(const lowering *l, int32_t description) {
  ct_scalar_graph *g = l->graph;
  const ct_operand *out = l->operands;
  const ct_scalar_action action = {CT_ACTION_DISTRIBUTION, description, CT_FLOAT64, CT_FLOAT64,
                                   AG_DISTRIBUTION_INPUTS, 1,           0};
  int32_t results[CT_MOST_ELEMENTS] = {0}, arguments[AG_DISTRIBUTION_INPUTS];
  for (int k = 0; k < numel_of(l, 0); k++) {
    for (int i = 0; i < AG_DISTRIBUTION_INPUTS; i++) {
      const ct_operand *x = out + 1 + i;
      arguments[i] =
          1 + i < l->launch->count
              ? ct_cast_node(g, read_at(l, x, broadcast_offset(l->tape, x, out, k)), CT_FLOAT64)
              : ct_number_node(g, CT_FLOAT64, NAN);
    }
    ct_routine_nodes(g, action, arguments, &results[k]);
  }
  write_all(l, out, ct_row_major(), results);
}

// Matrices

static void multiply(const lowering *l, const int32_t *a, const int32_t *b, int m, int n, int k,
                     int32_t *c) {
  ct_scalar_graph *g = l->graph;
  const ct_dtype dtype = l->operands->dtype;
  if (m * n * k > MOST_INLINE_TERMS) {
    int32_t both[2 * CT_TINY_MATRIX * CT_TINY_MATRIX];
    memcpy(both, a, (size_t)(m * k) * sizeof *a);
    memcpy(&both[(ptrdiff_t)m * k], b, (size_t)(k * n) * sizeof *b);
    ct_routine_nodes(
        g, (ct_scalar_action){CT_ACTION_PRODUCT, k, dtype, dtype, (m + n) * k, m * n, m}, both, c);
    return;
  }
  for (int i = 0; i < m * n; i++) {
    c[i] = ct_number_node(g, dtype, 0);
    for (int p = 0; p < k; p++)
      c[i] = ct_binary_node(g, CT_OP_add, c[i],
                            ct_binary_node(g, CT_OP_mul, a[i / n * k + p], b[p * n + i % n]));
  }
}

static void lower_product(const lowering *l) {
  const ct_operand *x = l->operands;
  const int m = ct_size_from_end(l->tape, x, 2), n = ct_size_from_end(l->tape, x, 1);
  const int k = ct_size_from_end(l->tape, &x[1], 1), count = numel_of(l, 0);
  const ct_op activation = ct_options_of(l->tape, l->launch)->activation;
  int32_t a[CT_MOST_ELEMENTS] = {0}, b[CT_MOST_ELEMENTS] = {0}, c[CT_MOST_ELEMENTS] = {0};
  read_all(l, &x[1], ct_row_major(), a);
  read_all(l, &x[2], ct_row_major(), b);
  for (ptrdiff_t i = 0; i < count / (m * n); i++)
    multiply(l, a + i * m * k, b + i * k * n, m, n, k, c + i * m * n);
  const bool has_addend = l->launch->count > 3;
  if (has_addend)
    read_all(l, &x[3], ct_row_major(), a);
  for (int i = 0; i < count; i++) {
    if (has_addend)
      c[i] = ct_binary_node(l->graph, CT_OP_add, c[i], a[i]);
    if (activation != CT_OP_COUNT)
      c[i] = ct_apply_node(l->graph, activation, &c[i]);
  }
  write_all(l, x, ct_row_major(), c);
}

static void lower_factoring(const lowering *l) {
  static const int kinds[] = {[CT_FACTOR_SOLVE] = CT_ACTION_SOLVE,
                              [CT_FACTOR_SUBSTITUTE] = CT_ACTION_SUBSTITUTE,
                              [CT_FACTOR_CHOLESKY] = CT_ACTION_CHOLESKY,
                              [CT_FACTOR_LU] = CT_ACTION_DETERMINANT};
  ct_scalar_graph *g = l->graph;
  ag_factoring how = {0};
  ct_describe_factoring(l->tape, l->launch, &how);
  const ct_order by_columns = ct_by_columns(2);
  const int writes = l->launch->writes, n = ct_size_from_end(l->tape, &l->operands[writes], 1);
  const bool has_triangle = how.kind == CT_FACTOR_SUBSTITUTE || how.kind == CT_FACTOR_CHOLESKY;
  int32_t values[2 * CT_MOST_ELEMENTS + 1], results[CT_MOST_ELEMENTS] = {0};
  int arity = 0;
  for (int i = writes; i < l->launch->count; i++)
    arity += read_all(l, &l->operands[i], by_columns, values + arity);
  for (int i = 0; i < arity; i++) {
    // What lies outside the triangle may be anything, and must not fail the test for finite values.
    const int beyond_diagonal = how.upper ? i % n - i / n : i / n - i % n;
    const bool is_unread = has_triangle && i < n * n && beyond_diagonal + how.unit > 0;
    values[i] =
        is_unread ? ct_number_node(g, CT_FLOAT64, 0) : ct_cast_node(g, values[i], CT_FLOAT64);
  }
  if (how.kind == CT_FACTOR_SOLVE)
    values[arity++] = ct_number_node(g, CT_FLOAT64, how.tolerance);
  const ct_scalar_action action = {
      kinds[how.kind], how.upper * CT_UPPER | how.unit * CT_UNIT,     CT_FLOAT64, CT_FLOAT64,
      arity,           how.kind == CT_FACTOR_LU ? 3 : numel_of(l, 0), n};
  ct_routine_nodes(g, action, values, results);
  for (int i = 0; i < writes; i++)
    write_all(l, &l->operands[i], by_columns, results + how.first_result + i);
}

static void lower_whole(const lowering *l) {
  const int32_t description = ct_describe_distribution(l->tape, l->launch);
  if (description >= 0)
    lower_distribution(l, description);
  else
    lower_factoring(l);
}

void ct_lower_launch(ct_scalar_graph *g, const ct_tape *tape, const ct_launch *launch) {
  const lowering l = {g, tape, launch, ct_operands_of(tape, launch)};
  switch (launch->kind) {
  case CT_LAUNCH_MAP: lower_map(&l); break;
  case CT_LAUNCH_REDUCE: lower_reduction(&l); break;
  case CT_LAUNCH_SOFTMAX:
  case CT_LAUNCH_SCAN: lower_lines(&l); break;
  case CT_LAUNCH_TAKE:
  case CT_LAUNCH_PUT: lower_access(&l); break;
  case CT_LAUNCH_MATMUL: lower_product(&l); break;
  case CT_LAUNCH_WHOLE: lower_whole(&l); break;
  default: lower_check(&l); break;
  }
}
