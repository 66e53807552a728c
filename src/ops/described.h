// Scalar code computes some of the operations that a tape records as a whole. These functions tell
// it what such an operation does.
#ifndef CT_DESCRIBED_H
#define CT_DESCRIBED_H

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

enum { AG_DISTRIBUTION_INPUTS = 5 };

// A number that stands for an operation of ops/distribution.c with its arguments, or -1 for any
// other operation.
int32_t ag_describe_distribution(const ct_operation *operation, const void *arguments);
// One element of it. An input that was not given is NaN.
double ag_evaluate_distribution(int32_t description, const double x[AG_DISTRIBUTION_INPUTS]);

#endif
