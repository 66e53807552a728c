// Linear systems. In the rules, A' is the transpose of A.
#include "compute/checks.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/linalg.h"
#include "compute/reduce.h"
#include "ops/batch.h"
#include "ops/described.h"
#include "ops/mapping.h"

typedef struct {
  double tol;
  bool upper, unitriangular, is_triangular;
  int64_t diagonal;
} solving;

ct_tensor *ag_triangle(ct_tensor *x, bool upper, int64_t offset) {
  return x ? ag_only(ct_triangle(ct_device_of(x), ct_rows_of(x), ct_columns_of(x), upper, offset),
                     x)
           : NULL;
}

static ct_tensor *triangle(ct_invocation *call) {
  const solving *a = call->arguments;
  return ct_check_matrices(&call->inputs[0]->shape, "input")
             ? ag_triangle(call->inputs[0], a->upper, a->diagonal)
             : NULL;
}

CT_OPERATION(triangle,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(FLAG, solving, upper),
                                         CT_FIELD(WHOLE, solving, diagonal)),
             .argument_bytes = sizeof(solving), .flags = CT_TAKES_COMPLEX, .forward = triangle,
             .moved = 1);

// Right sides that share a matrix become columns of one, so that it is factored once. Right sides
// that are not finite will be refused, and are not folded, so that the message has their positions
// in the user's tensor.
static bool find_folding(const ct_tensor *a, ct_tensor *b, ag_folding *folding) {
  folding->dims = 0;
  if (!a || !b || a->shape.ndim < 2 || b->shape.ndim <= 2)
    return a && b;
  ct_shape batch = ct_batch_of(a), other = ct_batch_of(b);
  bool is_refused = false;
  if (!ct_shape_broadcast(&batch, &other) ||
      !ct_any_true(ct_unary(CT_OP_logical_not, ct_unary(CT_OP_isfinite, b)), &is_refused))
    return false;
  if (!is_refused)
    *folding = ag_folding_for(&a->shape, batch);
  return true;
}

static ct_tensor *solve_as_given(ct_invocation *call) {
  const solving *how = call->arguments;
  ct_tensor *a = call->inputs[0], *b = call->inputs[1];
  return how->is_triangular ? ct_solve_triangular(a, b, how->upper, how->unitriangular)
                            : ct_solve(a, b, how->tol);
}

static ct_tensor *solve_by(const solving *how, ct_tensor *a, ct_tensor *b);

// For B, the solution of A' with the gradient; for A, minus that times the transposed result.
static void solve_backward(ag_pass *pass) {
  solving how = *(const solving *)pass->arguments, transposed = how;
  transposed.tol = 0;
  transposed.upper = !how.upper;
  ct_tensor *for_b = solve_by(&transposed, ag_swap_last(ag_input(pass->node, 0)), pass->grad);
  pass->gradients[1] = for_b;
  if (!ag_wants(pass, 0))
    return;
  ct_tensor *for_a = ag_unary(CT_OP_neg, ag_matmul(for_b, ag_swap_last(ag_output(pass->node))));
  int offset = how.upper ? how.unitriangular : -how.unitriangular;
  pass->gradients[0] = how.is_triangular ? ag_triangle(for_a, how.upper, offset) : for_a;
}

// A column of the solution depends on the matrix, and on its own right side.
static ct_tensor *solve_sparsity(ag_flow *flow) {
  ct_tensor *sides = flow->inputs[1];
  if (sides != flow->none)
    sides = ag_unite_over(flow, sides, ct_dim_bit(sides->shape.ndim - 2));
  return ag_unite(flow, ag_unite_matrices(flow, flow->inputs[0]), sides);
}

static bool keep_all_but_sides(const ct_invocation *call, int i) {
  (void)call;
  return i != 1;
}

static const ct_operation solve_operation;

// Cases that share a matrix are folded like any other right sides.
static ct_tensor *batch_solve(ct_batch *batch) {
  const int ndim = ag_case_shape(batch, 1).ndim;
  if (batch->is_batched[0] || ndim < ag_case_shape(batch, 0).ndim)
    return ag_batch_matrices(batch);
  return ct_run(&solve_operation, batch->arguments, 2, batch->inputs);
}

// clang-format off
#define SOLVER(name) {name, .argument_bytes = sizeof(solving), .flags = CT_ON_HOST | CT_HOLOMORPHIC, \
  .forward = solve_as_given, .backward = solve_backward, .sparsity = solve_sparsity, .keeps = keep_all_but_sides, \
  .batch = batch_solve}
// clang-format on

static ct_tensor *solve_by(const solving *how, ct_tensor *a, ct_tensor *b) {
  static const ct_operation solvers[] = {SOLVER("solve"), SOLVER("solve_triangular")};
  ag_folding folding;
  ct_tensor *sides = find_folding(a, b, &folding) ? ag_fold(b, &folding, false) : NULL;
  ct_tensor *x = ct_run(&solvers[how->is_triangular], how, 2, (ct_tensor *[]){a, sides});
  return x ? ag_unfold(x, &folding, false, ct_columns_of(b)) : NULL;
}

bool ag_describe_solve(const ct_operation *operation, const void *arguments, ag_factoring *how) {
  const solving *own = arguments;
  if (operation->forward != solve_as_given)
    return false;
  *how = (ag_factoring){own->is_triangular ? CT_FACTOR_SUBSTITUTE : CT_FACTOR_SOLVE, own->upper,
                        own->unitriangular, .tolerance = own->tol};
  return true;
}

ct_tensor *ag_solve(ct_tensor *a, ct_tensor *b, double tolerance) {
  return solve_by(&(solving){.tol = tolerance}, a, b);
}

static ct_tensor *invert(ct_invocation *call) {
  return ag_solve(call->inputs[0], call->inputs[1], *(const double *)call->arguments);
}

static void invert_backward(ag_pass *pass) {
  ct_tensor *y = ag_swap_last(ag_output(pass->node));
  pass->gradients[0] = ag_unary(CT_OP_neg, ag_matmul(ag_matmul(y, pass->grad), y));
}

ct_tensor *ag_invert(ct_tensor *a, ct_tensor *identity, double tolerance) {
  static const ct_operation operation = {"inverse",
                                         .argument_bytes = sizeof tolerance,
                                         .flags = CT_HOLOMORPHIC,
                                         .forward = invert,
                                         .backward = invert_backward,
                                         .keeps = ag_keep_results,
                                         .batch = ag_batch_matrices};
  return ct_run(&operation, &tolerance, 2, (ct_tensor *[]){a, identity});
}

ct_tensor *ag_solve_triangular(ct_tensor *a, ct_tensor *b, bool upper, bool unit) {
  return solve_by(&(solving){.upper = upper, .unitriangular = unit, .is_triangular = true}, a, b);
}

static ct_tensor *solve(ct_invocation *call) {
  return solve_by(call->arguments, call->inputs[0], call->inputs[1]);
}

CT_OPERATION(solve,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, A), CT_INPUT(TARGET, B),
                                         CT_FIELD(NUMBER, solving, tol)),
             .argument_bytes = sizeof(solving), .flags = CT_TAKES_COMPLEX, .forward = solve,
             .batch = ag_batch_matrices);

static ct_tensor *solve_triangular(ct_invocation *call) {
  const solving *how = call->arguments;
  return ag_solve_triangular(call->inputs[0], call->inputs[1], how->upper, how->unitriangular);
}

CT_OPERATION(solve_triangular,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, A), CT_INPUT(TARGET, B),
                                         CT_FIELD(FLAG, solving, upper),
                                         CT_FIELD(FLAG, solving, unitriangular)),
             .argument_bytes = sizeof(solving), .flags = CT_TAKES_COMPLEX,
             .forward = solve_triangular, .batch = ag_batch_matrices);
