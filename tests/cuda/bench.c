// Prints the seconds that each piece of work takes on the GPU, for bench.py. Usage: ELEMENTS SIDE.
#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "compute/elementwise.h"
#include "compute/matmul.h"
#include "compute/random.h"
#include "compute/reduce.h"
#include "core/expr.h"
#include "core/scope.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"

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
                    ct_dtype dtype) {
  ct_scope inputs = ct_scope_open();
  ct_tensor *x = ct_randn(gpu, 1, &shape, dtype), *y = ct_randn(gpu, 2, &shape, dtype);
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

int main(int count, char **arguments) {
  if (count != 3)
    return 2;
  ct_cpu_init();
  require((gpu = ct_cuda_device(0)) != NULL);
  int64_t side = strtol(arguments[2], NULL, 10);
  ct_shape vector = {1, {strtol(arguments[1], NULL, 10)}}, matrix = {2, {side, side}};
  measure("x + y", add, vector, CT_FLOAT32);
  measure("sum", sum, vector, CT_FLOAT32);
  measure("logistic", logistic, vector, CT_FLOAT32);
  for (ct_dtype dtype = CT_FLOAT16; dtype < CT_AUTO; dtype++)
    measure(ct_dtype_name(dtype), ct_matmul, matrix, dtype);
  return 0;
}
