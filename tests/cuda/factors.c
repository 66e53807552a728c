// The device's decompositions, whose factors must multiply to the matrix. The host's are not at
// hand, since they need LAPACK.
#include "factors.h"

#include <stdio.h>

#include "../engine/cases.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/matmul.h"
#include "compute/random.h"
#include "compute/transfer.h"
#include "core/expr.h"
#include "core/scope.h"

enum { N = 150 };

static const ct_device *gpu;

static ct_tensor *by_columns(ct_tensor *x) {
  return ct_eval(ct_clone(ct_to_device(x, gpu), CT_FLOAT64, ct_column_major(2)));
}

static ct_tensor *triangle(ct_tensor *x, bool upper) {
  return ct_where(ct_triangle(gpu, N, N, upper, 0), x, ct_scalar(0));
}

// The symmetric, positive definite `a`, put together again from its decomposition.
static ct_tensor *rebuilt(ct_factoring_kind kind, ct_tensor *a) {
  ct_tensor *x = by_columns(a), *left = by_columns(a), *right = by_columns(a);
  ct_tensor *values = ct_empty(gpu, CT_FLOAT64, &(ct_shape){1, {N}}, ct_row_major());
  if (!x || !left || !right || !values)
    return NULL;
  ct_factoring f = {
      kind,
      N,
      N,
      N,
      .upper = true,
      .a = ct_data(x),
      .out = {ct_data(kind == CT_FACTOR_EIGH ? values : left), ct_data(values), ct_data(right)}};
  if (!gpu->factor(gpu, &f) || f.flaw != 0)
    return NULL;
  switch (kind) {
  case CT_FACTOR_SUBSTITUTE: return ct_matmul(triangle(a, true), left);
  case CT_FACTOR_CHOLESKY: return ct_matmul(ct_swap_last(triangle(x, true)), triangle(x, true));
  case CT_FACTOR_QR: return ct_matmul(left, triangle(x, true));
  case CT_FACTOR_SVD: return ct_matmul(ct_binary(CT_OP_mul, left, values), right);
  case CT_FACTOR_EIGH: return ct_matmul(ct_binary(CT_OP_mul, x, values), ct_swap_last(x));
  default: return ct_matmul(a, left);
  }
}

int check_factors(const ct_device *device) {
  gpu = device;
  int failed = 0;
  for (ct_factoring_kind kind = CT_FACTOR_SOLVE; kind <= CT_FACTOR_EIGH; kind++) {
    ct_scope scope = ct_scope_open();
    ct_tensor *root = ct_randn(gpu, kind, &(ct_shape){2, {N, 2 * (int64_t)N}}, CT_FLOAT64);
    ct_tensor *a = ct_eval(ct_matmul(root, ct_swap_last(root)));
    if (!agree(a, rebuilt(kind, a), 1 << 18)) {
      printf("FAILED decomposition of kind %d\n", (int)kind);
      failed++;
    }
    ct_scope_close(scope);
  }
  printf("cuSOLVER: %d cases good, %d bad\n", CT_FACTOR_EIGH - failed, failed);
  return failed;
}
