// What the operation and the kernels of a recurrent layer agree on.
//
// Sequences are *packed*: sorted from the longest down, with the rows of the first time step first,
// then those of the second, and so on. `batch_sizes` is int32 and says how many rows each step has.
// All other tensors are row-major matrices of one float dtype.
#ifndef CT_RECURRENCE_H
#define CT_RECURRENCE_H

#include <stdint.h>

typedef enum { CT_CELL_TANH, CT_CELL_RELU, CT_CELL_GRU, CT_CELL_LSTM } ct_cell;

// The kernels take no hidden state that is wider.
enum { CT_WIDEST_STATE = 1024 };

static inline int64_t ct_gates_of(ct_cell cell) {
  return cell == CT_CELL_LSTM ? 4 : cell == CT_CELL_GRU ? 3 : 1;
}

// For the backward pass, a step saves parts that are each as wide as the hidden state: one for each
// gate, the hidden state that it started from, and for a GRU or an LSTM one more.
static inline int64_t ct_saved_parts_of(ct_cell cell) {
  return ct_gates_of(cell) + (cell >= CT_CELL_GRU ? 2 : 1);
}

#endif
