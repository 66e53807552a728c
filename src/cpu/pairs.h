// Products of two bfloat16 operands by the processor's dot products. Two neighbours along k make a
// pair, which travels through a product as if it were one float32, and only the tiles differ.
#ifndef CT_PAIRS_H
#define CT_PAIRS_H

#include "cpu/panels.h"

typedef struct {
  ct_tiler multiply; // NULL if the operands are to be widened instead
  ct_tensor a, b;    // stacks of pairs, which borrow their memory until the scope closes
} ct_pairs;

// False only for lack of memory, or if interrupted.
bool ct_find_pairs(const ct_tensor *a, const ct_tensor *b, ct_pairs *pairs);

#endif
