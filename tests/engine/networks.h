// Operations by their names, and two whole networks made of them, for cases and for benchmarks.
#ifndef NETWORKS_H
#define NETWORKS_H

#include "ops/ops.h"

#define SHAPE(...) (&(ct_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define INPUTS(...) ((ct_tensor *[4]){__VA_ARGS__})
#define NUMBERS(...) ((const double[]){__VA_ARGS__})

// `numbers` has one for each parameter that is no input, in their order.
ct_tensor *operate(const char *name, ct_tensor *const *inputs, const double *numbers);

enum { MOST_WEIGHTS = 16, HEAD_WIDTH = 64 };

// The loss of a network for a batch `x` and its labels. The weights are made in the first call, on
// the device and in the dtype of `x`, and belong to the scope of that call.
typedef struct {
  int count;
  ct_tensor *weights[MOST_WEIGHTS];
} network;

// One causal layer over [batch, time, width], which gives each token one of `width` classes.
ct_tensor *transformer_loss(network *net, ct_tensor *x, ct_tensor *labels);
// Two convolutions that keep the channels of [batch, channels, side, side], with max and mean
// pooling, and a linear layer for 10 classes.
ct_tensor *convnet_loss(network *net, ct_tensor *x, ct_tensor *labels);

#endif
