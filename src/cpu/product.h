// One thread's float product, in blocks that stay in cache. Operands have any strides, and may be
// of the next narrower float. An element's sum depends on the method and on k, and not on what
// part of the result a call is for.
#ifndef CT_PRODUCT_H
#define CT_PRODUCT_H

#include "cpu/kernels.h"

static inline const ct_panel_kernels *ct_panels_for(ct_dtype dtype) {
  return ct_active_kernels->panels[ct_dtype_size(dtype) == 8];
}

// Copies `x` to rows that start `pitch` elements apart, in the dtype of the kernels.
void ct_copy_rows(const ct_panel_kernels *kernels, void *to, int64_t pitch, ct_matrix x,
                  int64_t rows, int64_t columns);
// Copies a k by n matrix to panels. `to` has room for whole ones.
ct_panels ct_pack(const ct_panel_kernels *kernels, void *to, ct_matrix b, int64_t k, int64_t n);

// The memory of a matrix, at a rate that asks for it during a product of sizes `during`. It is
// empty unless the rows or the columns run along memory.
ct_upcoming ct_upcoming_of(const ct_panel_kernels *kernels, ct_matrix x, int64_t rows,
                           int64_t columns, ct_sizes during);

typedef enum {
  CT_PACKING,     // `b` is copied to panels
  CT_IN_PLACE,    // `b` is read where it lies
  CT_FEW_ROWS,    // dot products with the columns of `b`
  CT_FEW_COLUMNS, // and with the rows of `a`
  CT_NARROW       // several rows inside one vector
} ct_way;

typedef struct {
  const ct_panel_kernels *kernels;
  ct_tiler multiply; // theirs, or one for pairs of bfloat16
  ct_way way;
  int64_t depth, breadth; // of a block of `b`
} ct_method;

ct_method ct_method_for(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes);

// What follows the sums, while they are in cache. Either may be NULL.
typedef struct {
  ct_matrix addend; // with a column stride of 0 or 1
  ct_loop activation;
} ct_finish;

void ct_apply_finish(ct_finish finish, ct_matrix c, int64_t m, int64_t n);

static inline ct_finish ct_finish_from(ct_finish finish, int64_t row, int64_t column) {
  if (finish.addend.data)
    finish.addend = ct_matrix_from(finish.addend, row, column);
  return finish;
}

// CT_BAND rows of `a` are multiplied at a time.
enum { CT_PRODUCT_SCRATCH = 1 << 20, CT_BAND = 48 };

// The work c = a b, or with `adds`, which only tiles take, c += a b. The columns of `c` are
// adjacent.
typedef struct {
  ct_matrix a, b, c;
  ct_sizes sizes;
  bool adds;
  ct_finish finish;
} ct_piece;

// The part with those sizes, or as much as there is of it, whose first row, column and step along k
// are those of `start`.
ct_piece ct_part_of(const ct_piece *whole, ct_sizes start, ct_sizes sizes);

// Whether the method gains by turning the rows of `a`, or must widen them.
bool ct_packs_rows(const ct_method *method, ct_matrix a);

// In these two, `scratch` has CT_PRODUCT_SCRATCH aligned bytes, and `next` is NULL or the work that
// probably follows, whose memory is asked for meanwhile.
void ct_multiply(const ct_method *method, const ct_piece *piece, const ct_piece *next,
                 char *scratch);
// For a method that uses tiles, and a `b` of at most one block. If `is_packed`, the scratch still
// holds that block from the last call.
void ct_multiply_block(const ct_method *method, const ct_piece *piece, const ct_piece *next,
                       bool is_packed, char *scratch);

#endif
