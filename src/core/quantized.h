// The bytes of a matrix in 8 or 4 bits; docs/stored-format.md has them in full. A weight is its
// code, less half the number of codes, times the scale of its block. Rows are interleaved in
// panels, so that each lane of an integer dot product sums for one row. Any bytes are valid.
#ifndef CT_QUANTIZED_H
#define CT_QUANTIZED_H

#include "core/shape.h"

enum {
  CT_BLOCK_COLUMNS = 32, // the columns that share a scale
  CT_PANEL_ROWS = 16,
  CT_GROUP_COLUMNS = 4, // the columns that lie together in a lane
  CT_GROUP_BYTES = CT_PANEL_ROWS * CT_GROUP_COLUMNS,
  CT_BLOCK_GROUPS = CT_BLOCK_COLUMNS / CT_GROUP_COLUMNS
};

typedef struct {
  int64_t rows, columns, panels, blocks;
  int bits;
  int64_t scale_bytes, panel_bytes; // a panel has its scales, in bfloat16, and then its codes
} ct_packing;

static inline ct_packing ct_packing_of(int64_t rows, int64_t columns, int bits) {
  ct_packing p = {rows, columns, ct_ceil_div(rows, CT_PANEL_ROWS),
                  ct_ceil_div(columns, CT_BLOCK_COLUMNS), .bits = bits};
  p.scale_bytes = ct_ceil_div(p.blocks, 2) * CT_GROUP_BYTES;
  p.panel_bytes = p.scale_bytes + p.blocks * bits * CT_GROUP_BYTES;
  return p;
}

// The places of a row's scale and first code in a block, in bytes from the start of the matrix.
static inline int64_t ct_scale_place(const ct_packing *p, int64_t row, int64_t block) {
  return row / CT_PANEL_ROWS * p->panel_bytes + 2 * (block * CT_PANEL_ROWS + row % CT_PANEL_ROWS);
}

static inline int64_t ct_codes_place(const ct_packing *p, int64_t row, int64_t block) {
  return row / CT_PANEL_ROWS * p->panel_bytes + p->scale_bytes + block * p->bits * CT_GROUP_BYTES +
         row % CT_PANEL_ROWS * CT_GROUP_COLUMNS;
}

// A block of one row of a product's input, which is rounded to 8 bits too.
typedef struct {
  int8_t codes[CT_BLOCK_COLUMNS];
  float scale; // NaN if a value is not finite
  // a sum over the weights' unsigned codes that starts here equals the sum over their signed codes
  int32_t start;
} ct_input_block;

#endif
