// Kernels for sparse tensors, which are on the CPU. A sparse tensor is a shape and two vectors: its
// `keys`, the 0-based row-major positions of its entries as ascending int64, and their values.
#ifndef CT_SPARSE_H
#define CT_SPARSE_H

#include "core/tensor.h"

// keys.c

// The keys of a user's 1-based `indices`, which have a row for each dimension. They are checked. A
// size that is -1 becomes the largest index.
ct_tensor *ct_sparse_keys(ct_tensor *indices, ct_shape *shape);

typedef struct {
  ct_tensor *keys;  // ascending and distinct
  ct_tensor *order; // the stable order of the given keys, or NULL if they were in order
  ct_tensor *slots; // the place in `keys` of each, in that order, or NULL if they were distinct
} ct_coalesced;

// This is work on the host, which a tape does not see. So the keys must be the same in every run.
bool ct_coalesce(ct_tensor *keys, ct_coalesced *result);
// The result is also false if either tensor cannot be evaluated, or is not on the CPU.
bool ct_are_same_keys(ct_tensor *a, ct_tensor *b);

// product.c

// The places of the entries of a matrix. Keys outside it are passed over.
typedef struct {
  ct_tensor *keys;
  int64_t rows, columns;
} ct_pattern;

// The sparse matrix, or its transpose, times a dense matrix. Dtypes promote as in ct_matmul().
ct_tensor *ct_sparse_product(ct_pattern pattern, ct_tensor *values, bool transposed,
                             ct_tensor *dense);
// The elements of `left` times the transpose of `right` at the pattern's entries. Both are floats.
ct_tensor *ct_sampled_product(ct_pattern pattern, ct_tensor *left, ct_tensor *right);

#endif
