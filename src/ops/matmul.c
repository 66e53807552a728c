// Matrix products.
#include "compute/matmul.h"

#include "compute/checks.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "ops/batch.h"
#include "ops/mapping.h"

typedef struct {
  ct_matrix_order wanted;
  ct_matrix_order orders[2]; // the operands' orders, which their gradients should have too
} multiplying;

static const ct_operation product_operation;

static ct_tensor *product(ct_tensor *a, ct_tensor *b, ct_tensor *bias, ct_matrix_order order) {
  if (!a || !b)
    return NULL;
  multiplying arguments = {order, {ct_matrix_order_of(a), ct_matrix_order_of(b)}};
  return ct_run(&product_operation, &arguments, bias ? 3 : 2, (ct_tensor *[]){a, b, bias});
}

// Returns the one matrix of a stack that holds just one.
static ct_tensor *only_matrix(ct_tensor *x) {
  return x && x->shape.ndim > 2 ? ag_reshape(x, &(ct_shape){2, {ct_rows_of(x), ct_columns_of(x)}})
                                : x;
}

ct_dtype ag_product_dtype(const ct_node *node) {
  const bool stays =
      node->dtype == CT_BFLOAT16 && ct_takes_half(node->device, node->dtype) && !ag_is_recording();
  return stays ? node->dtype : ag_gradient_dtype(node);
}

ct_tensor *ag_factor(ct_node *node, int i) {
  return ct_is_half(ag_product_dtype(node)) ? node->kept[i] : ag_input(node, i);
}

static ct_tensor *matmul_rule(ag_pass *pass, int i) {
  ct_node *node = pass->node;
  // Even a gradient without a history can have zeros that move, as it has after a relu.
  ct_tensor *grad = ag_note_moving(pass->grad, true);
  ag_note_all_used(pass, i);
  if (i == 2)
    return grad;
  const ct_shape *own = &node->edges[i]->shape;
  ct_tensor *other = ag_factor(node, 1 - i);
  if (!other)
    return NULL;
  bool is_vector[2];
  is_vector[i] = own->ndim == 1;
  is_vector[1 - i] = other->shape.ndim == 1;
  if (is_vector[1])
    grad = ag_unsqueeze(grad, grad->shape.ndim);
  if (is_vector[0] && grad)
    grad = ag_unsqueeze(grad, grad->shape.ndim - 1);
  if (is_vector[1 - i])
    other = ag_unsqueeze(other, 1 - i);
  if (!grad)
    return NULL;
  // One product sums over the batch too, without a gradient for each of its matrices.
  ag_folding folding =
      ag_folding_for(is_vector[i] ? &(ct_shape){2, {1, 1}} : own, ct_batch_of(grad));
  ct_tensor *left = ag_fold(i == 0 ? grad : ag_swap_last(other), &folding, false);
  ct_tensor *right = ag_fold(i == 0 ? ag_swap_last(other) : grad, &folding, true);
  if (own->ndim <= 2) {
    left = only_matrix(left);
    right = only_matrix(right);
  }
  grad = product(left, right, NULL, ((const multiplying *)pass->arguments)->orders[i]);
  return is_vector[i] ? ag_reshape(grad, own) : grad;
}

static ct_tensor *multiply(ct_invocation *call) {
  return ct_matmul_in(call->inputs[0], call->inputs[1], call->count > 2 ? call->inputs[2] : NULL,
                      ((const multiplying *)call->arguments)->wanted);
}

static void product_backward(ag_pass *pass) {
  const ct_dtype dtype = ag_product_dtype(pass->node);
  if (!ct_is_half(dtype) || (pass->grad = ag_cast(pass->grad, dtype)))
    ag_each_input(pass, matmul_rule);
}

// Operand `i` with two dimensions at least: a vector is a row on the left, and a column on the
// right.
static ct_tensor *as_matrix(ct_tensor *x, int i) {
  return x->shape.ndim == 1 ? ct_unsqueeze(x, i) : x;
}

// What the product gets from operand `i`, with both dimensions of a matrix. The zeros that all
// matrices of a fixed factor have in common pass on nothing.
static ct_tensor *factor_sparsity(ag_flow *flow, int i) {
  ct_tensor *x = flow->inputs[i];
  if (x == flow->none || !(x = as_matrix(x, i)))
    return x;
  const int inner = x->shape.ndim - 1 - i;
  if (!ag_is_fixed(flow->node, 1 - i))
    return ag_unite_over(flow, x, ct_dim_bit(inner));
  ct_tensor *other = as_matrix(flow->node->kept[1 - i], 1 - i);
  if (!(other = i == 0 ? ct_swap_last(other) : other))
    return NULL;
  const int64_t rows = ct_rows_of(other), columns = ct_columns_of(other);
  ct_tensor *mask = ct_any(other, ct_dim_bit(other->shape.ndim - 2) - 1, false);
  ct_links links;
  mask = ct_reshape(mask, &(ct_shape){1, {rows * columns}});
  return ct_links_of_keys(ct_nonzero(mask), rows, columns, &links)
             ? ag_unite_linked(flow, x, inner, &links)
             : NULL;
}

static ct_tensor *product_sparsity(ag_flow *flow) {
  const ct_node *node = flow->node;
  ct_tensor *sets = ag_unite(flow, factor_sparsity(flow, 0), factor_sparsity(flow, 1));
  if (sets && sets != flow->none) {
    ct_dims added = 0;
    for (int i = 0; i < 2; i++) {
      const ct_shape *shape = node->edges[i] ? &node->edges[i]->shape : &node->kept[i]->shape;
      added |= shape->ndim == 1 ? ct_dim_bit(sets->shape.ndim - 2 + i) : 0;
    }
    sets = ct_squeeze(sets, added);
  }
  return node->count > 2 ? ag_unite(flow, sets, flow->inputs[2]) : sets;
}

static bool keep_factors(const ct_invocation *call, int i) {
  return i < 2 && ag_keep_factors(call, i);
}

// A vector becomes a matrix of one row or column. Where only the left side is batched, its cases
// are more rows of one product.
static ct_tensor *batch_product(ct_batch *batch) {
  const ct_shape left = ag_case_shape(batch, 0), right = ag_case_shape(batch, 1);
  const bool has_bias = batch->call.count > 2;
  if (!batch->is_batched[1] && right.ndim <= 2 && !(has_bias && batch->is_batched[2]))
    return ct_dispatch(&batch->call);
  if (!batch->is_batched[0] && left.ndim == 2 && right.ndim == 1 && !has_bias)
    return ag_matmul(batch->inputs[1], ag_swap_last(batch->inputs[0]));
  if (right.ndim == 1)
    batch->inputs[1] = ag_unsqueeze(batch->inputs[1], batch->is_batched[1] + 1);
  const int ndim = (int)ct_max(ct_max(left.ndim, right.ndim), 2);
  ct_tensor *a = left.ndim == 1 && !batch->is_batched[0] ? ag_unsqueeze(batch->inputs[0], 0)
                                                         : ag_aligned(batch, 0, ndim);
  ct_tensor *out = ag_matmul(a, ag_aligned(batch, 1, ndim));
  if (!out)
    return NULL;
  ct_shape shape = out->shape;
  if (left.ndim == 1)
    shape = ct_shape_without(shape, shape.ndim - 2);
  if (right.ndim == 1)
    shape.ndim--;
  const int case_ndim = shape.ndim - (batch->is_batched[0] || batch->is_batched[1]);
  out = ag_reshape(out, &shape);
  return has_bias ? ag_add(out, ag_aligned(batch, 2, case_ndim)) : out;
}

static const ct_operation product_operation = {"matmul",
                                               .argument_bytes = sizeof(multiplying),
                                               .flags = CT_HOLOMORPHIC,
                                               .forward = multiply,
                                               .backward = product_backward,
                                               .sparsity = product_sparsity,
                                               .keeps = keep_factors,
                                               .batch = batch_product};

ct_tensor *ag_matmul(ct_tensor *a, ct_tensor *b) {
  return product(a, b, NULL, CT_ANY_ORDER);
}

// For users

static ct_tensor *matmul(ct_invocation *call) {
  return ag_matmul(call->inputs[0], call->inputs[1]);
}

CT_OPERATION(matmul,
             .parameters = CT_PARAMETERS(CT_INPUT(OPERAND, input), CT_INPUT(OPERAND, other)),
             .flags = CT_TAKES_COMPLEX, .forward = matmul);

// R's `%*%`, whose result is a matrix.
static ct_tensor *matrix_product(ct_invocation *call) {
  ct_tensor *a = call->inputs[0], *b = call->inputs[1];
  if (a->shape.ndim > 2 || b->shape.ndim > 2)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`%%*%%` multiplies matrices and vectors, not shapes %s and %s. Use "
                        "`tch_matmul()` for batches.",
                        ct_shape_text(&a->shape).text, ct_shape_text(&b->shape).text);
  ct_shape left = a->shape, right = b->shape;
  if (!ct_product_shapes(&left, &right, true))
    return NULL;
  return ag_matmul_strictly(a->shape.ndim == 2 ? a : ag_reshape(a, &left),
                            b->shape.ndim == 2 ? b : ag_reshape(b, &right));
}

CT_OPERATION(matrix_product,
             .parameters = CT_PARAMETERS(CT_INPUT(OPERAND, x), CT_INPUT(OPERAND, y)),
             .flags = CT_TAKES_COMPLEX, .forward = matrix_product);

static ct_tensor *linear(ct_invocation *call) {
  ct_tensor *x = call->inputs[0], *weight = call->inputs[1], *bias = call->inputs[2];
  const ct_shape *in = &x->shape, *weights = &weight->shape;
  if (in->ndim == 0 || weights->ndim == 0 || weights->ndim > 2 ||
      in->size[in->ndim - 1] != weights->size[weights->ndim - 1])
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`weight` must have a row for each output and a column for each feature of "
                        "`input`. Their shapes are %s and %s.",
                        ct_shape_text(weights).text, ct_shape_text(in).text);
  ct_tensor *columns = weights->ndim == 2 ? ag_swap_last(weight) : weight;
  if (columns && bias && ct_takes_bias(x, columns, bias))
    return product(x, columns, bias, CT_ANY_ORDER);
  // The product may overflow a half float though the sum does not.
  ct_dtype dtype = ct_promote(x->dtype, weight->dtype);
  bool widens = bias && ct_is_half(dtype) && ct_promote(dtype, bias->dtype) == dtype;
  ct_tensor *out = ag_matmul(widens ? ag_cast(x, ct_dtypes[dtype].compute) : x, columns);
  if (!out || !bias)
    return out;
  if (ct_numel(bias) > 1 && !ct_check_expands(&bias->shape, &out->shape))
    return NULL;
  return widens ? ag_cast(ag_add(out, bias), dtype) : ag_add(out, bias);
}

CT_OPERATION(linear,
             .parameters = CT_PARAMETERS(CT_INPUT(OPERAND, input), CT_INPUT(OPERAND, weight),
                                         CT_INPUT(OPERAND, bias)),
             .optional_from = 2, .flags = CT_TAKES_COMPLEX, .forward = linear);

ct_tensor *ag_linear(ct_tensor *x, ct_tensor *weight, ct_tensor *bias) {
  return ct_run(&linear_operation, NULL, 3, (ct_tensor *[]){x, weight, bias});
}
