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

typedef enum {
  CT_PACKING,     // `b` is copied to panels
  CT_IN_PLACE,    // `b` is read where it lies
  CT_FEW_ROWS,    // dot products with the columns of `b`
  CT_FEW_COLUMNS, // and with the rows of `a`
  CT_NARROW       // several rows inside one vector
} ct_way;

typedef struct {
  const ct_panel_kernels *kernels;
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

enum { CT_PRODUCT_SCRATCH = 1 << 20 };

// The columns of `c` are adjacent, and `scratch` has that many aligned bytes.
void ct_multiply(const ct_method *method, ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes,
                 ct_finish finish, char *scratch);

#endif
