// The LU factorisation with exchanged rows, and the order of rows that its pivots stand for.
#include "compute/checks.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/linalg.h"
#include "compute/sort.h"
#include "ops/mapping.h"

#define T ag_swap_last
#define MM ag_matmul

typedef struct {
  int64_t rows;
} ordering;

// Returns the order of the rows, counted from 1.
static ct_tensor *row_order(ct_invocation *call) {
  ct_tensor *pivots = call->inputs[0];
  int64_t rows = ((const ordering *)call->arguments)->rows;
  if (pivots->shape.ndim == 0 || pivots->shape.size[pivots->shape.ndim - 1] > rows)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "`pivots` must have one number for each row.");
  return ct_binary(CT_OP_add, ct_row_order(pivots, rows), ct_scalar_int(1));
}

CT_OPERATION(row_order,
             .parameters = CT_PARAMETERS(CT_INPUT(INDEX, pivots), CT_FIELD(COUNT, ordering, rows)),
             .argument_bytes = sizeof(ordering), .flags = CT_ON_HOST, .forward = row_order);

static ct_tensor *factor(ct_invocation *call) {
  return ct_lu(call->inputs[0], call->results) ? call->results[0] : NULL;
}

// Puts the rows back where they were in the input.
static ct_tensor *unpivoted(ct_tensor *x, ct_tensor *pivots) {
  ct_tensor *order =
      x ? ct_run(&row_order_operation, &(ordering){ct_rows_of(x)}, 1, &pivots) : NULL;
  if (!order)
    return NULL;
  int down = x->shape.ndim - 2;
  ct_tensor *places = ct_unsqueeze(ct_argselect(order, down, false, 0, ct_rows_of(x)), down + 1);
  if (!places)
    return NULL;
  ct_selection selection = ct_selection_along(places, down);
  selection.shape = x->shape;
  return ag_take(x, &selection);
}

// L and U are the square factors of order k. Below them a tall matrix has B inv(U), and beside them
// a wide one has inv(L) C. One of B and C is empty.
static void factor_backward(ag_pass *pass) {
  ct_tensor *lu = ag_result(pass->node, 0), *grad = pass->grads[0];
  if (!lu)
    return;
  int down = lu->shape.ndim - 2, across = down + 1;
  int64_t m = ct_rows_of(lu), n = ct_columns_of(lu), k = ct_min(m, n);
#define BLOCK(x, top, rows, left, columns) \
  ag_narrow(ag_narrow(x, down, top, rows), across, left, columns)
  ct_tensor *square = BLOCK(lu, 0, k, 0, k), *u = ag_triangle(square, true, 0);
  ct_tensor *l = ag_add(ag_triangle(square, false, -1), ct_eye(ct_device_of(lu), k, k, CT_BOOL));
  ct_tensor *for_b = m > k ? T(ag_solve_triangular(u, T(BLOCK(grad, k, m - k, 0, k)), true, false))
                           : BLOCK(grad, k, 0, 0, k);
  ct_tensor *for_c = ag_solve_triangular(T(l), BLOCK(grad, 0, k, k, n - k), true, true);
  ct_tensor *own = BLOCK(grad, 0, k, 0, k);
  ct_tensor *for_l = ag_triangle(ag_sub(own, MM(for_c, T(BLOCK(lu, 0, k, k, n - k)))), false, -1);
  ct_tensor *for_u = ag_triangle(ag_sub(own, MM(T(BLOCK(lu, k, m - k, 0, k)), for_b)), true, 0);
#undef BLOCK
  ct_tensor *inner =
      ag_add(ag_triangle(MM(T(l), for_l), false, -1), ag_triangle(MM(for_u, T(u)), true, 0));
  inner = ag_solve_triangular(T(l), T(ag_solve_triangular(u, T(inner), true, false)), true, true);
  ct_tensor *parts[] = {inner, m > k ? for_b : for_c};
  pass->gradients[0] =
      unpivoted(ag_cat(parts, 2, m > k ? down : across), pass->node->kept[pass->node->count + 1]);
}

CT_OPERATION(lu_factor, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, A)), .flags = CT_ON_HOST,
             .result_names = CT_NAMES("LU", "pivots"), .forward = factor,
             .backward = factor_backward, .sparsity = ag_matrix_sparsity,
             .batch = ag_batch_matrices, .keeps = ag_keep_results);
