// The inner loops of float products, attention and Fourier transforms. They are written in vectors
// (cpu/panel_loops.h), and compiled once per instruction set and float. No element's sum depends on
// where it lies in a tile.
#ifndef CT_PANELS_H
#define CT_PANELS_H

#include "core/matrix.h"
#include "cpu/fourier.h"
#include "cpu/targets.h"

// The rows of a register tile.
enum { CT_TILE_ROWS = 6 };

// A matrix as panels of `width` adjacent columns. Panels start `step` elements apart, and the rows
// of each `pitch` elements.
typedef struct {
  const void *data;
  int64_t pitch, step;
} ct_panels;

// Memory that is needed soon: `runs` runs of `bytes` bytes, which start `pitch` bytes apart. Tiles
// ask for `rate` of its cache lines in each CT_STRETCH vector multiply-adds, and use it up.
typedef struct {
  uintptr_t start;
  int64_t runs, bytes, pitch, at, rate;
} ct_upcoming;

enum { CT_STRETCH = 64 * CT_TILE_ROWS };

// What the tiles of a product do besides multiplying.
typedef struct {
  bool adds;        // the product is added to the result
  const void *bias; // NULL, or a row that is then added to each of its rows
  ct_upcoming upcoming[2];
} ct_chores;

typedef void (*ct_tiler)(ct_matrix a, ct_panels b, ct_matrix c, ct_sizes sizes, ct_chores *chores);

// The products of `keys` keys, a row each, with a query in each lane. Its rows are whole vectors.
typedef struct {
  ct_matrix tile;
  int64_t keys;
  double scale;
  ct_matrix mask; // is added, unless it has no data; its column stride is 0 or 1
  int64_t hidden; // row j is hidden from the lanes below this plus j
} ct_scores;

typedef struct {
  ct_dtype dtype;
  int lanes, width; // the elements in a vector, and in a row of a tile
  // c = a b, or with `adds` c += a b. The columns of `c` are adjacent.
  void (*multiply)(ct_matrix a, ct_panels b, ct_matrix c, ct_sizes sizes, bool adds);
  ct_tiler multiply_with_chores;
  // The same for operands that both run along k in memory, and any `c`. `b` may be a half float.
  void (*dots)(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes, bool adds);
  // c = a b for `width` products side by side: each element is that many adjacent values.
  void (*multiply_abreast)(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes sizes);
  // `count` products of dense matrices that each fit a vector. Those of `a` and of `c` follow each
  // other, and those of `b` start `b_step` elements apart. NULL where lanes are slow to rearrange.
  void (*multiply_within)(ct_matrix a, ct_matrix b, int64_t b_step, void *c, ct_sizes sizes,
                          int64_t count);
  // Copies any elements of the dtype's size to rows that start `pitch` elements apart.
  void (*copy)(void *to, int64_t pitch, ct_matrix x, int64_t rows, int64_t columns);

  // Makes the scores, and subtracts each lane's number in `tops`, unless that is -Inf. With
  // `falls`, that number first rises to the largest score, and `falls` gets the old one less the
  // new.
  void (*shift_scores)(const ct_scores *scores, void *tops, void *falls);
  void (*scale_lanes)(ct_matrix tile, int64_t rows, const void *factors);
  // Adds to `totals`. With `inverts`, those that are not 0 then become their reciprocals.
  void (*total_lanes)(ct_matrix tile, int64_t rows, void *totals, bool inverts);
  // From the gradient of the weights of attention to that of the products.
  void (*score_slopes)(ct_matrix tile, int64_t rows, const void *weights, const void *means,
                       double scale);
  // sums += a * b, element by element and row after row. Columns are adjacent.
  void (*add_products)(ct_matrix sums, ct_matrix a, ct_matrix b, int64_t rows, int64_t columns);

  // The lines of one group that start at lane `block * lanes`.
  void (*fourier)(const ct_fourier_pass *pass, int64_t group, int64_t block, void *work);
} ct_panel_kernels;

// For float32 and for float64.
extern const ct_panel_kernels *const ct_panel_kernels_baseline[2];
#ifdef CT_HAVE_X86_KERNELS
extern const ct_panel_kernels *const ct_panel_kernels_avx2[2], *const ct_panel_kernels_avx512[2];
#endif

#endif
