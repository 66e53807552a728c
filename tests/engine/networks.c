#include "networks.h"

#include <math.h>
#include <string.h>

#include "compute/elementwise.h"
#include "compute/random.h"
#include "core/expr.h"

static void set_field(void *field, ct_parameter_kind kind, double number) {
  switch (kind) {
  case CT_FLAG: *(bool *)field = number != 0; break;
  case CT_CHOICE:
  case CT_DIM: *(int *)field = (int)number; break;
  case CT_WHOLE:
  case CT_COUNT: *(int64_t *)field = (int64_t)number; break;
  case CT_SIZES: *(ct_shape *)field = *SHAPE((int64_t)number); break;
  default: *(double *)field = number;
  }
}

ct_tensor *operate(const char *name, ct_tensor *const *inputs, const double *numbers) {
  const ct_registration *found = ct_registrations;
  while (strcmp(found->operation->name, name) != 0)
    found = found->next;
  int64_t arguments[CT_MAX_ARGUMENT_BYTES / sizeof(int64_t)] = {0};
  int count = 0;
  for (const ct_parameter *p = found->operation->parameters; p->name; p++) {
    if (p->kind < CT_FLAG)
      count++;
    else
      set_field((char *)arguments + p->offset, p->kind, *numbers++);
  }
  return ct_run(found->operation, arguments, count, inputs);
}

typedef struct {
  network *net;
  const ct_tensor *like;
  int used;
} building;

static ct_tensor *next_weight(building *b, const ct_shape *shape) {
  ct_tensor **weight = &b->net->weights[b->used];
  if (b->used++ < b->net->count)
    return *weight;
  const double inputs = (double)ct_shape_numel(shape) / (double)shape->size[0];
  ct_tensor *normals = ct_randn(ct_device_of(b->like), (uint64_t)b->used, shape, b->like->dtype);
  *weight = ct_eval(ct_binary(CT_OP_mul, normals, ct_scalar(1 / sqrt(inputs))));
  b->net->count++;
  return *weight && ag_set_requires_grad(*weight, true) ? *weight : NULL;
}

static int64_t width_of(const ct_tensor *x) {
  return x ? x->shape.size[x->shape.ndim - 1] : 1;
}

static ct_tensor *apply_linear(building *b, ct_tensor *x, int64_t outputs) {
  ct_tensor *weight = next_weight(b, SHAPE(outputs, width_of(x)));
  return operate("linear", INPUTS(x, weight, next_weight(b, SHAPE(outputs))), NULL);
}

static ct_tensor *apply_norm(building *b, ct_tensor *x) {
  ct_tensor *weight = next_weight(b, SHAPE(width_of(x)));
  return operate("layer_norm", INPUTS(x, weight, next_weight(b, SHAPE(width_of(x)))),
                 NUMBERS((double)width_of(x), 1e-5));
}

static ct_tensor *mean_loss(ct_tensor *logits, ct_tensor *labels) {
  return operate("cross_entropy", INPUTS(logits, labels), NUMBERS(-100, AG_MEAN, 0));
}

ct_tensor *transformer_loss(network *net, ct_tensor *x, ct_tensor *labels) {
  building b = {net, x, 0};
  const int64_t batch = x->shape.size[0], time = x->shape.size[1], width = x->shape.size[2];
  ct_tensor *projected = apply_linear(&b, x, 3 * width), *heads[4] = {NULL};
  for (int i = 0; i < 3; i++) {
    ct_tensor *part = ag_narrow(projected, 2, i * width, width);
    heads[i] = ag_permute(ag_reshape(part, SHAPE(batch, time, width / HEAD_WIDTH, HEAD_WIDTH)),
                          ct_swapped(1, 2));
  }
  ct_tensor *attended = operate("attention", heads, NUMBERS(0, true, NAN, false));
  attended = ag_reshape(ag_permute(attended, ct_swapped(1, 2)), &x->shape);
  x = apply_norm(&b, ag_add(x, apply_linear(&b, attended, width)));
  ct_tensor *hidden = ag_unary(CT_OP_gelu, apply_linear(&b, x, 4 * width));
  x = apply_norm(&b, ag_add(x, apply_linear(&b, hidden, width)));
  return mean_loss(ag_reshape(x, SHAPE(batch * time, width)), labels);
}

ct_tensor *convnet_loss(network *net, ct_tensor *x, ct_tensor *labels) {
  building b = {net, x, 0};
  const int64_t batch = x->shape.size[0], channels = x->shape.size[1], side = x->shape.size[2] / 4;
  for (int layer = 0; layer < 2; layer++) {
    ct_tensor *weight = next_weight(&b, SHAPE(channels, channels, 3, 3));
    x = operate("convolution", INPUTS(x, weight, next_weight(&b, SHAPE(channels))),
                NUMBERS(2, 1, 1, 1, 1, false));
    x = ag_unary(CT_OP_gelu, x);
    x = layer == 0 ? operate("max_pool", INPUTS(x), NUMBERS(2, 2, 2, 0, false, 1, false))
                   : operate("avg_pool", INPUTS(x), NUMBERS(2, 2, 2, 0, false, true, NAN));
  }
  return mean_loss(apply_linear(&b, ag_reshape(x, SHAPE(batch, channels * side * side)), 10),
                   labels);
}
