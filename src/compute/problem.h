// What the functions of compute/linalg.h share: a checked working copy of a stack of matrices, a
// loop over them, and the results' way back.
#ifndef CT_PROBLEM_H
#define CT_PROBLEM_H

#include "core/device.h"

// `a` is a float64 or complex128 copy of the input, with m by n column-major matrices.
typedef struct {
  ct_shape batch;
  int m, n;
  int64_t columns;         // of the right side
  ct_dtype dtype;          // of the results
  const ct_device *device; // of the operands and results
  const ct_device *home;   // of the work; if it is NULL, ct_pose() chooses
  ct_tensor *a, *out[3];
  bool upper, flag, is_svd;
  double tolerance;
} ct_problem;

static inline ct_order ct_by_columns(int ndim) {
  return ct_swapped(ndim - 2, ndim - 1);
}

bool ct_check_operand(const ct_tensor *x, const char *name, bool square);
// `b` may be NULL. If not, its copy is the first result.
bool ct_pose(ct_problem *p, ct_tensor *a, ct_tensor *b, bool square);
ct_tensor *ct_new_matrices(const ct_problem *p, int64_t rows, int64_t columns);
ct_tensor *ct_new_vectors(const ct_problem *p, int64_t length);

// Returns the address of the part of `x` that belongs to matrix `i`, or NULL if `x` is NULL.
double *ct_part(const ct_problem *p, const ct_tensor *x, int64_t i);
// Matrix `i` as it is now, in host memory.
const double *ct_seen(const ct_problem *p, int64_t i);
ct_text ct_matrix_name(const ct_problem *p, int64_t i);

typedef bool (*ct_solver)(const ct_problem *p, int64_t i);
// A stack of small matrices goes to `if_small` first, on all threads, if that is not NULL.
bool ct_each_matrix(const ct_problem *p, ct_solver solve, ct_solver if_small);

// These convert results to the problem's dtype, and move them to its device.
ct_tensor *ct_delivered(const ct_problem *p, ct_tensor *x);
bool ct_deliver(const ct_problem *p, int count, ct_tensor **results);

#endif
