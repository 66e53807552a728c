// What an operation on matrices computes, for scalar code, which calls linalg/small.h in its place.
#ifndef CT_OPS_FACTORING_H
#define CT_OPS_FACTORING_H

#include "core/factoring.h"
#include "core/operation.h"

typedef struct {
  ct_factoring_kind kind; // LU stands for a determinant
  bool upper, unit;
  double tolerance;
  int first_result; // of a determinant, among the values of ct_determinant_of()
} ag_factoring;

// False for any operation but the solvers of ops/solve.c, or the Cholesky factor and the
// determinants of ops/decompose.c.
bool ag_describe_solve(const ct_operation *operation, const void *arguments, ag_factoring *how);
bool ag_describe_decomposition(const ct_operation *operation, const void *arguments,
                               ag_factoring *how);

#endif
