// The kernels of network layers and of complex numbers, behind the device's `layer`. Each takes
// tensors of float32 or float64, its results first, as listed here. A tensor in brackets may be
// NULL.
#ifndef CT_LAYER_H
#define CT_LAYER_H

#include "core/sweep.h"
#include "core/tensor.h"

typedef enum {
  // Images are [batch, channel, depth, height, width], dense with their channels adjacent. A
  // weight is [output channel, input channel of its group, depth, height, width], and row-major.
  CT_CONVOLVE,        // output; input, weight, (bias)
  CT_CONVOLVE_BACK,   // what has the shape of the input; that of the output, weight, (bias)
  CT_CONVOLVE_WEIGHT, // weight, in ct_by_taps(); input, output
  CT_MAX_POOL,        // output, (int64 positions in each channel); input
  CT_MAX_POOL_BACK,   // the gradient of the input; that of the output, positions
  // `flag` says that the padding counts, and `number` is the divisor unless it is 0.
  CT_MEAN_POOL,      // output; input
  CT_MEAN_POOL_BACK, // what has the shape of the input; that of the output
  // Row-major matrices, and vectors for their columns. The CPU's sums over the rows come in parts.
  CT_NORMALIZE,      // output; input, (weight), (bias)
  CT_NORMALIZE_BACK, // the gradients of input, weight and bias; input, (weight), gradient
  // Dense alike, in rows of `groups` adjacent elements. `flag` says that the result is a logarithm.
  CT_SOFTMAX_BACK, // the gradient of the input; the result, gradient
  // Stacks of one shape. Results have adjacent columns, and `totals` has two for each query.
  CT_ATTEND,      // output, totals; query, key, value, (mask)
  CT_ATTEND_BACK, // the gradients of query, key and value; those three, (mask), totals, gradient,
                  // and the sum over each row of gradient times output
  // Complex values are pairs along a last dimension.
  CT_COMPLEX_FUNCTION, // values; operand, (operand), all dense alike. `flag` is the ct_op.
  // Row-major [group, position, lane], transformed along the middle and multiplied by `number`.
  // `flag` says that the transform is an inverse one, as that to real values always is.
  CT_FOURIER,         // complex; complex or real
  CT_FOURIER_OF_REAL, // the first n / 2 + 1 of those; real
  CT_FOURIER_TO_REAL  // real; that half of the spectrum
} ct_layer_kind;

enum { CT_MOST_LAYER_TENSORS = 10, CT_ROWS_PER_PART = 64 };
enum { CT_WIDEST_HEAD = 512, CT_MOST_CLASSES = 1 << 18 };

// It has no padding, since tapes compare it as bytes.
typedef struct {
  int32_t kind;
  int32_t flag;  // whether rows are centred, or attention is causal
  double number; // what is added to a variance, or the scale of attention
  int64_t groups;
  ct_sweep sweeps[3];
} ct_layer;

static inline int ct_layer_results(const ct_layer *layer) {
  static const int counts[] = {1, 1, 1, 2, 1, 1, 1, 1, 3, 1, 2, 3, 1, 1, 1, 1};
  return counts[layer->kind];
}

static inline ct_order ct_channels_last(void) {
  return (ct_order){{0, 2, 3, 4, 1}};
}

static inline ct_order ct_by_taps(void) {
  return (ct_order){{2, 3, 4, 1, 0}};
}

#endif
