// Prints the seconds that each piece of work takes on the GPU, for bench.py. Usage: ELEMENTS SIDE.
#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/matmul.h"
#include "compute/random.h"
#include "compute/reduce.h"
#include "core/device.h"
#include "core/expr.h"
#include "core/scope.h"
#include "cuda/cuda.h"
#include "ops/images.h"

static const ct_device *gpu;

static void require(bool succeeded) {
  if (!succeeded) {
    fprintf(stderr, "%s\n", ct_last_message());
    exit(1);
  }
}

static double time_when_finished(void) {
  struct timespec now;
  require(gpu->finish(gpu));
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Doubles the number of runs until they take half a second, as bench.py does.
static void measure(const char *name, ct_tensor *(*work)(ct_tensor *, ct_tensor *), ct_shape shape,
                    ct_order order, ct_dtype dtype) {
  ct_scope inputs = ct_scope_open();
  ct_tensor *x = ct_dense(ct_randn(gpu, 1, &shape, dtype), dtype, order);
  ct_tensor *y = ct_randn(gpu, 2, &shape, dtype);
  require(ct_eval(work(x, y)) != NULL);
  double seconds = 0;
  int runs = 1;
  while (seconds < 0.5) {
    double start = time_when_finished();
    runs *= 2;
    for (int i = 0; i < runs; i++) {
      ct_scope scope = ct_scope_open();
      require(ct_eval(work(x, y)) != NULL);
      ct_scope_close(scope);
    }
    seconds = time_when_finished() - start;
  }
  printf("%s\t%g\n", name, seconds / runs);
  ct_scope_close(inputs);
}

static ct_tensor *add(ct_tensor *x, ct_tensor *y) {
  return ct_binary(CT_OP_add, x, y);
}

static ct_tensor *sum(ct_tensor *x, ct_tensor *y) {
  (void)y;
  return ct_sum(x, 1, false, CT_AUTO);
}

static ct_tensor *logistic(ct_tensor *x, ct_tensor *y) {
  ct_tensor *inner = ct_unary(CT_OP_neg, add(ct_binary(CT_OP_mul, x, y), ct_scalar(2)));
  return ct_binary(CT_OP_div, ct_scalar(1), add(ct_scalar(1), ct_unary(CT_OP_exp, inner)));
}

static ct_tensor *weights[2], *moments[2][CT_MOMENTS], *filters;

// Two square layers learn `y` from `x`, by Adam.
static ct_tensor *training_step(ct_tensor *x, ct_tensor *y) {
  const ct_update adam = {1e-3, 0, {0.9, 0.999}, {0.1, 0.001}, 1, 1, 1e-8, false, false};
  ct_tensor *hidden = ag_unary(CT_OP_relu, ag_matmul(x, weights[0])), *gradients[2];
  ct_tensor *gap = ag_sub(ag_matmul(hidden, weights[1]), y);
  ct_tensor *loss = ag_mean(ag_mul(gap, gap), 3, false, CT_AUTO);
  require(loss && ag_backward(&(ag_request){1, &loss, (ct_tensor *[]){NULL}, 2, weights, gradients,
                                            false, false, NULL}));
  for (int i = 0; i < 2; i++)
    require(ag_optimize(&adam, weights[i], gradients[i], moments[i]));
  return loss;
}

static void make_parameters(int64_t side, int64_t channels) {
  const ct_shape square = {2, {side, side}};
  for (int i = 0; i < 2; i++) {
    weights[i] = ct_eval(
        ct_binary(CT_OP_mul, ct_randn(gpu, 3 + (uint64_t)i, &square, CT_FLOAT32), ct_scalar(0.01)));
    require(weights[i] && ag_set_requires_grad(weights[i], true));
    for (int k = 0; k < 2; k++)
      moments[i][k] = ct_eval(ct_full(gpu, &square, ct_row_major(), ct_scalar(0), CT_FLOAT32));
  }
  filters = ct_randn(gpu, 5, &(ct_shape){5, {channels, channels, 1, 3, 3}}, CT_FLOAT32);
}

static ct_tensor *convolution(ct_tensor *x, ct_tensor *y) {
  const ct_layer layer = {CT_CONVOLVE, .groups = 1,
                          .sweeps = {{1, 1, 0, 1}, {3, 1, 1, 1}, {3, 1, 1, 1}}};
  return ag_convolve(&layer, &y->shape, x, filters, NULL);
}

static ct_tensor *attention(ct_tensor *x, ct_tensor *y) {
  const ct_shape totals = ct_with_matrix(ct_batch_of(x), ct_rows_of(x), 2);
  ct_tensor *all[CT_MOST_LAYER_TENSORS] = {ct_empty(gpu, x->dtype, &x->shape, ct_row_major()),
                                           ct_empty(gpu, x->dtype, &totals, ct_row_major()), x, y,
                                           y};
  return all[0] && all[1] && ct_run_layer(&(ct_layer){CT_ATTEND, true, .number = 0.125}, all)
             ? all[0]
             : NULL;
}

int main(int count, char **arguments) {
  if (count != 3)
    return 2;
  ct_cpu.start();
  require((gpu = ct_cuda_device(0)) != NULL);
  int64_t side = strtol(arguments[2], NULL, 10);
  ct_shape vector = {1, {strtol(arguments[1], NULL, 10)}}, matrix = {2, {side, side}};
  const ct_order rows = ct_row_major();
  const int64_t width = side / 4, few = ct_max(side / 64, 1);
  make_parameters(width, few);
  measure("step", training_step, (ct_shape){2, {width, width}}, rows, CT_FLOAT32);
  measure("convolution", convolution, (ct_shape){5, {few, few, 1, few, few}}, ct_channels_last(),
          CT_FLOAT32);
  measure("attention", attention, (ct_shape){4, {8, 8, width, 64}}, rows, CT_FLOAT32);
  measure("x + y", add, vector, rows, CT_FLOAT32);
  measure("sum", sum, vector, rows, CT_FLOAT32);
  measure("logistic", logistic, vector, rows, CT_FLOAT32);
  for (ct_dtype dtype = CT_FLOAT16; dtype <= CT_FLOAT64; dtype++)
    measure(ct_dtype_name(dtype), ct_matmul, matrix, rows, dtype);
  return 0;
}
