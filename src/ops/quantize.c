// Weights in 8 and 4 bits (core/quantized.h). The operations take them as `packed` bytes, and an
// empty `header` of shape {rows, columns, 0} that has the dtype of the matrix.
#include "compute/cast.h"
#include "compute/checks.h"
#include "compute/copy.h"
#include "compute/kernel.h"
#include "compute/transfer.h"
#include "core/quantized.h"
#include "ops/mapping.h"

// In these kernels, all tensors are row-major and all floats are float32. The options are the rows,
// columns and bits. The first kernel takes the packed bytes, which are its result, and the matrix.
CT_KERNEL(quantize, .results = 1, .tensors = 2, .options = 3);
// The rows, the packed bytes, and the int64 positions of the rows, or NULL for all.
CT_KERNEL(dequantize, .results = 1, .tensors = 3, .options = 3);
// The result, work space for the input's ct_input_blocks, the input, the packed bytes, and the bias
// or NULL.
CT_KERNEL(quantized_product, .results = 2, .tensors = 5, .options = 3);

enum { INPUT, HEADER, PACKED, BIAS };

typedef struct {
  int64_t bits;
} precision;

static bool run_kernel(const ct_kernel *kernel, ct_tensor *const *x, const ct_packing *p) {
  return ct_run_kernel(kernel, x,
                       (ct_value[]){{.i64 = p->rows}, {.i64 = p->columns}, {.i64 = p->bits}});
}

// Finds the packing for the first two sizes of `shape`. False if they or the bits are not valid.
static bool find_packing(const ct_shape *shape, const void *arguments, ct_packing *p) {
  const int64_t bits = ((const precision *)arguments)->bits;
  const int64_t rows = shape->size[0], columns = shape->size[1];
  *p = (ct_packing){0};
  if ((bits != 8 && bits != 4) || ct_min(rows, columns) < 1 || ct_max(rows, columns) > INT32_MAX)
    return false;
  *p = ct_packing_of(rows, columns, (int)bits);
  return true;
}

static bool check_weight(const ct_tensor *header, const ct_tensor *packed, const void *arguments,
                         ct_packing *p) {
  const ct_shape *bytes = &packed->shape;
  if (header->shape.ndim == 3 && ct_is_float(header->dtype) &&
      find_packing(&header->shape, arguments, p) && packed->dtype == CT_UINT8 && bytes->ndim == 2 &&
      bytes->size[0] == p->panels && bytes->size[1] == p->panel_bytes)
    return true;
  return CT_FAIL(CT_ERROR_FILE,
                 "This quantised weight is damaged: its bytes do not fit its sizes.");
}

static ct_tensor *quantize(ct_invocation *call) {
  ct_tensor *weight = call->inputs[0];
  ct_packing p;
  if (!ct_check_ndim(&weight->shape, 2, "weight"))
    return NULL;
  if (!find_packing(&weight->shape, call->arguments, &p))
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "A weight of shape %s cannot be quantised.",
                        ct_shape_text(&weight->shape).text);
  ct_tensor *x[] = {ct_empty(ct_device_of(weight), CT_UINT8,
                             &(ct_shape){2, {p.panels, p.panel_bytes}}, ct_row_major()),
                    ct_dense(weight, CT_FLOAT32, ct_row_major())};
  return x[1] && run_kernel(&ct_quantize_kernel, x, &p) ? x[0] : NULL;
}

CT_OPERATION(quantize,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, weight),
                                         CT_FIELD(COUNT, precision, bits)),
             .argument_bytes = sizeof(precision), .forward = quantize);

// Without an index, it gives the whole matrix.
static ct_tensor *dequantize(ct_invocation *call) {
  ct_tensor *header = call->inputs[0], *packed = call->inputs[1], *index = call->inputs[2];
  ct_packing p;
  if (!check_weight(header, packed, call->arguments, &p) ||
      (index && !ct_rank_check(index->shape.ndim + 1)))
    return NULL;
  ct_shape shape = {2, {p.rows, p.columns}};
  if (index) {
    shape = ct_shape_with(index->shape, index->shape.ndim, p.columns);
    if (!(index = ct_dense(ag_positions(index, p.rows, "`input`"), CT_INT64, ct_row_major())))
      return NULL;
  }
  ct_tensor *x[] = {ct_empty(ct_device_of(packed), CT_FLOAT32, &shape, ct_row_major()),
                    ct_dense(packed, CT_UINT8, ct_row_major()), index};
  return x[1] && run_kernel(&ct_dequantize_kernel, x, &p) ? ct_cast(x[0], header->dtype) : NULL;
}

static ct_tensor *batch_rows(ct_batch *batch) {
  return batch->is_batched[0] || batch->is_batched[1] ? NULL : ct_dispatch(&batch->call);
}

CT_OPERATION(dequantize,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, header), CT_INPUT(TARGET, packed),
                                         CT_INPUT(INDEX, input), CT_FIELD(COUNT, precision, bits)),
             .argument_bytes = sizeof(precision), .optional_from = 2, .forward = dequantize,
             .batch = batch_rows);

static ct_tensor *quantized_linear(ct_invocation *call) {
  ct_tensor *const *given = call->inputs, *input = given[INPUT], *bias = given[BIAS];
  const ct_device *device = ct_device_of(given[PACKED]);
  ct_packing p;
  if (!check_weight(given[HEADER], given[PACKED], call->arguments, &p) ||
      !ct_check_same_device(ct_device_of(input), device) ||
      (bias && !ct_check_shape(&bias->shape, &(ct_shape){1, {p.rows}}, "bias", "weight")))
    return NULL;
  ct_shape shape = input->shape;
  if (shape.ndim == 0 || shape.size[shape.ndim - 1] != p.columns)
    return CT_FAIL_NULL(
        CT_ERROR_SHAPE,
        "`weight` must have a column for each feature of `input`. Their shapes are %s and %s.",
        ct_shape_text(&(ct_shape){2, {p.rows, p.columns}}).text, ct_shape_text(&shape).text);
  shape.size[shape.ndim - 1] = p.rows;
  const ct_shape room = {3, {ct_numel(input) / p.columns, p.blocks, sizeof(ct_input_block)}};
  if (!ct_shape_check(&shape) || !ct_shape_check(&room))
    return NULL;
  ct_tensor *x[] = {ct_empty(device, CT_FLOAT32, &shape, ct_row_major()),
                    ct_empty(device, CT_UINT8, &room, ct_row_major()),
                    ct_dense(input, CT_FLOAT32, ct_row_major()),
                    ct_dense(given[PACKED], CT_UINT8, ct_row_major()),
                    bias ? ct_dense(bias, CT_FLOAT32, ct_row_major()) : NULL};
  return x[1] && x[2] && x[3] && (x[4] || !bias) && run_kernel(&ct_quantized_product_kernel, x, &p)
             ? ct_cast(x[0], ct_promote(input->dtype, given[HEADER]->dtype))
             : NULL;
}

// The rounding of the input is passed over, so the gradient is that of the dequantised product.
static ct_tensor *linear_rule(ag_pass *pass, int i) {
  if (i == HEADER)
    return CT_FAIL_NULL(CT_ERROR_GRADIENT, "A quantised weight has no gradient.");
  if (i == BIAS)
    return pass->grad;
  ct_tensor *parts[] = {ag_input(pass->node, HEADER), ag_input(pass->node, PACKED), NULL};
  return ag_matmul(pass->grad, ct_run(&dequantize_operation, pass->arguments, 3, parts));
}

static void linear_backward(ag_pass *pass) {
  ag_each_input(pass, linear_rule);
}

static bool keep_weight(const ct_invocation *call, int i) {
  (void)call;
  return i == HEADER || i == PACKED;
}

CT_OPERATION(quantized_linear,
             .parameters = CT_PARAMETERS(CT_INPUT(OPERAND, input), CT_INPUT(OPERAND, header),
                                         CT_INPUT(TARGET, packed), CT_INPUT(TENSOR, bias),
                                         CT_FIELD(COUNT, precision, bits)),
             .argument_bytes = sizeof(precision), .optional_from = BIAS,
             .forward = quantized_linear, .backward = linear_backward, .keeps = keep_weight,
             .batch = ag_batch_as_is);
