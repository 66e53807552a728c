// Discrete Fourier transforms. Each runs along one dimension, and their rules are each other.
#include <math.h>

#include "compute/cast.h"
#include "compute/checks.h"
#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "ops/mapping.h"

typedef struct {
  ct_layer_kind kind;
  int dim;
  bool is_inverse;
  int64_t n; // the whole length, of which a spectrum of real values has n / 2 + 1
  double scale;
} transforming;

// Views a dense tensor as [group, position, lane] with `dim` in the middle, as core/layer.h asks.
static ct_tensor *as_lines(ct_tensor *x, ct_order order, int dim) {
  ct_tensor *lines = ct_snapshot(x);
  if (!lines)
    return NULL;
  lines->shape = (ct_shape){3, {1, 1, 1}};
  for (int i = 0, place = 0; i < x->shape.ndim; i++) {
    place = order.dim[i] == dim ? 1 : place == 0 ? 0 : 2;
    lines->shape.size[place] *= x->shape.size[order.dim[i]];
  }
  ct_dense_strides(&lines->shape, ct_row_major(), lines->strides);
  return ct_is_complex(x->dtype) ? ct_pairs(lines) : lines;
}

static ct_tensor *transform_values(ct_invocation *call) {
  const transforming *a = call->arguments;
  ct_tensor *x = call->inputs[0];
  ct_dtype wide = ct_complex_of(x->dtype), real = ct_real_of(wide);
  bool is_real = !ct_is_complex(x->dtype) && a->kind != CT_FOURIER_TO_REAL;
  ct_order order = ct_order_like(x);
  ct_shape shape = x->shape;
  shape.size[a->dim] = a->kind == CT_FOURIER_OF_REAL ? a->n / 2 + 1 : a->n;
  ct_tensor *out =
      ct_empty(ct_device_of(x), a->kind == CT_FOURIER_TO_REAL ? real : wide, &shape, order);
  if (!out || ct_numel(out) == 0)
    return out;
  ct_tensor *all[CT_MOST_LAYER_TENSORS] = {
      as_lines(out, order, a->dim),
      as_lines(ct_dense(x, is_real ? real : wide, order), order, a->dim)};
  ct_layer layer = {a->kind, a->is_inverse, .number = a->scale};
  return all[0] && all[1] && ct_run_layer(&layer, all) ? out : NULL;
}

static ct_tensor *transform(transforming how, ct_tensor *x);

// `factor` for the values of a half spectrum that stand for two, and 1 for the others.
static ct_tensor *weights(const ag_pass *pass, double factor) {
  const transforming *a = pass->arguments;
  ct_shape shape = {.ndim = pass->node->shape.ndim - a->dim};
  for (int d = 0; d < shape.ndim; d++)
    shape.size[d] = d == 0 ? a->n / 2 + 1 : 1;
  ct_tensor *twice =
      ct_binary(CT_OP_mul, ct_iota(pass->node->device, &shape, ct_row_major()), ct_scalar_int(2));
  return ct_where(ct_cast(ct_binary(CT_OP_remainder, twice, ct_scalar_int(a->n)), CT_BOOL),
                  ag_cast(ct_scalar(factor), CT_FLOAT32), ct_scalar(1));
}

static void transform_backward(ag_pass *pass) {
  transforming how = *(const transforming *)pass->arguments;
  ct_layer_kind kind = how.kind;
  how.is_inverse = !how.is_inverse;
  how.kind = kind == CT_FOURIER           ? kind
             : kind == CT_FOURIER_OF_REAL ? CT_FOURIER_TO_REAL
                                          : CT_FOURIER_OF_REAL;
  ct_tensor *grad = pass->grad;
  ct_shape shape = pass->node->shape;
  grad = transform(how, kind == CT_FOURIER_OF_REAL ? ag_mul(grad, weights(pass, 0.5))
                                                   : ag_expand(grad, &shape));
  pass->gradients[0] = kind == CT_FOURIER_TO_REAL ? ag_mul(grad, weights(pass, 2)) : grad;
}

static ct_tensor *batch_transform(ct_batch *batch) {
  ((transforming *)batch->arguments)->dim++;
  return ct_dispatch(&batch->call);
}

static ct_tensor *transform_sparsity(ag_flow *flow) {
  return ag_unite_over(flow, flow->inputs[0],
                       ct_dim_bit(((const transforming *)flow->arguments)->dim));
}

static ct_tensor *transform(transforming how, ct_tensor *x) {
  static const ct_operation operation = {"fft",
                                         .argument_bytes = sizeof how,
                                         .flags = CT_TAKES_COMPLEX,
                                         .forward = transform_values,
                                         .backward = transform_backward,
                                         .sparsity = transform_sparsity,
                                         .batch = batch_transform};
  return ct_run(&operation, &how, 1, &x);
}

// For users

enum { BACKWARD, FORWARD, ORTHO };

typedef struct {
  ct_shape dim, s;
  bool is_inverse, is_real;
  int norm;
} request;

// Cut off, or padded with zeros.
static ct_tensor *with_length(ct_tensor *x, int dim, int64_t length) {
  if (!x || x->shape.size[dim] >= length)
    return x && x->shape.size[dim] > length ? ag_narrow(x, dim, 0, length) : x;
  ct_shape margin = x->shape;
  margin.size[dim] = length - x->shape.size[dim];
  return ag_cat((ct_tensor *[]){x, ag_to_device(ag_zeros(&margin, x->dtype), ct_device_of(x))}, 2,
                dim);
}

// In a real transform, only the last dimension has real values. So it is transformed first, or last
// if the transform is an inverse one.
static ct_tensor *fourier(ct_invocation *call) {
  const request *a = call->arguments;
  ct_tensor *x = call->inputs[0];
  const int count = a->dim.ndim;
  if (!ct_check_has_dims(&x->shape, "input"))
    return NULL;
  if (count == 0 || a->s.ndim != count)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "Give one length for each of one or more dimensions.");
  if (a->is_real && !a->is_inverse && ct_is_complex(x->dtype))
    return CT_FAIL_NULL(CT_ERROR_DTYPE,
                        "`input` must be real. For complex values, use `tch_fft()`.");
  for (int step = 0; x && step < count; step++) {
    int i = a->is_inverse ? step : count - 1 - step, dim = (int)a->dim.size[i];
    bool is_real = a->is_real && i == count - 1, is_half = is_real && a->is_inverse;
    int64_t own = is_half ? 2 * (x->shape.size[dim] - 1) : x->shape.size[dim];
    int64_t n = a->s.size[i] == -1 ? own : a->s.size[i];
    if (n < 1)
      return CT_FAIL_NULL(CT_ERROR_SHAPE, "A transform needs a length of 1 or more, not %.0f.",
                          (double)n);
    double scale = a->norm == ORTHO                         ? 1 / sqrt((double)n)
                   : (a->norm == BACKWARD) == a->is_inverse ? 1 / (double)n
                                                            : 1;
    ct_layer_kind kind = is_half ? CT_FOURIER_TO_REAL : is_real ? CT_FOURIER_OF_REAL : CT_FOURIER;
    x = transform((transforming){kind, dim, a->is_inverse, n, scale},
                  with_length(x, dim, is_half ? n / 2 + 1 : n));
  }
  return x;
}

CT_OPERATION(fourier,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(SIZES, request, s),
                                         CT_FIELD(DIM_LIST, request, dim),
                                         CT_ONE_OF(CT_NAMES("backward", "forward", "ortho"),
                                                   request, norm),
                                         CT_FIELD(FLAG, request, is_inverse),
                                         CT_FIELD(FLAG, request, is_real)),
             .argument_bytes = sizeof(request), .flags = CT_TAKES_COMPLEX, .forward = fourier);
