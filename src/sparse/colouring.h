// Finds a small number of passes that give all entries of a sparse derivative.
//
// Rows of one colour are seeded together in a backward pass, which gives their sum. An entry can be
// read from that sum if no other row of its colour has an entry in its column. Forward passes do
// the same for columns.
#ifndef CT_COLOURING_H
#define CT_COLOURING_H

#include "sparse/links.h"

typedef enum {
  CT_COLOUR_ROWS,
  CT_COLOUR_BOTH,      // dense columns, which would give each row a colour, go to forward passes
  CT_COLOUR_SYMMETRIC, // an entry is read from its row or from its mirror image, in the denser row
  CT_COLOUR_LOWER      // the same, for the entries on and below the diagonal alone
} ct_colouring_kind;

// The tensors are vectors on the CPU. Places count from 1, and so do the backward passes and the
// forward passes.
typedef struct {
  ct_tensor *keys;          // of the entries, as in sparse/sparse.h
  ct_tensor *row_passes;    // the backward pass that seeds each row, or 0
  ct_tensor *column_passes; // the forward pass that seeds each column, or 0
  ct_tensor *places;        // where each entry is in the backward, then the forward, results
  int64_t backward_passes, forward_passes;
} ct_colouring;

// Each row of `pattern` must list its columns in ascending order.
bool ct_colour(const ct_links *pattern, ct_colouring_kind kind, ct_colouring *colouring);

#endif
