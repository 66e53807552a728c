// The inner loops, compiled once per instruction set from cpu/kernels_template.h. None of them
// fails, allocates or starts threads, and no output overlaps an input, except that the result of an
// elementwise operation may be one of its operands.
#ifndef CT_KERNELS_H
#define CT_KERNELS_H

#include "core/loops.h"
#include "cpu/panels.h"

// Programs run this many elements at a time, so that the values between steps stay in L1.
enum { CT_BLOCK = 1024 };

// A reduction's running value.
typedef union {
  double real;
  int64_t whole;
} ct_accumulator;

// `rows` rows of `n` consecutive values, `stride` values apart.
typedef struct {
  const void *data;
  int64_t rows, n, stride;
  // A sweep for sums also takes `more` such matrices. Each lies `apart` values after the last, and
  // has its accumulators `pitch` further on.
  int64_t more, apart, pitch;
} ct_rows;

// A fold reduces each row, of at most CT_BLOCK values, into its own accumulator; a sweep reduces
// each column. The ARG kinds record in `where` the position of the best value, counting from
// `first`; -1 there means that there is none yet. Rows go by address, because a copy of a struct
// that was just filled in waits for all earlier work to finish.
typedef void (*ct_reducer)(ct_accumulator *acc, int64_t *where, const ct_rows *x, int64_t first);

// The sum over `n` pairs of floats of x * y, or of (x - y)^2, with the same bits as a fold of them.
typedef double (*ct_pair_sum)(const void *x, const void *y, int64_t n);

typedef void (*ct_updater)(const ct_update *update, void *const state[1 + CT_MOMENTS],
                           const void *grad, int64_t n);

// Along each of `rows` consecutive rows; and down each of n <= CT_BLOCK columns.
typedef void (*ct_softmax_rows)(void *out, const void *x, int64_t rows, int64_t n, bool take_log);
typedef void (*ct_softmax_columns)(void *out, const void *x, int64_t rows, int64_t n,
                                   int64_t stride, bool take_log);
// Consecutive rows of CT_SOFTMAX_BACK.
typedef void (*ct_softmax_back)(void *const *x, int64_t rows, int64_t n, bool is_log);

// One row of CT_NORMALIZE or, adding to the sums of its part, of CT_NORMALIZE_BACK. `x` has that
// row of each tensor.
typedef void (*ct_normalizer)(void *const *x, int64_t n, double eps, bool centres);
// Replaces each of `best` that its element of `x` beats. `where` gets `position`, or is NULL.
typedef void (*ct_maximizer)(void *best, int64_t *where, const void *x, int64_t n,
                             int64_t position);

// Fills whole groups of core/philox.h, starting with group `first`.
typedef void (*ct_generator)(void *out, const ct_draw *draw, uint64_t first, int64_t groups);

// The entries of a sparse matrix, as sparse/sparse.h has them, and dense row-major matrices with
// `width` columns. A loop takes entries [begin, end). `out` starts as zeros.
//   sparse_rows:    out = A dense, with A's values in `first`, for whole rows of entries.
//   sparse_columns: out += A' dense, for the entries in `column_count` columns from `first_column`.
//                   For any float, its `out` is float64.
//   sparse_samples: out[entry] = (first dense')[its row, its column].
typedef struct {
  const uint64_t *keys;
  int64_t count, width;
  uint64_t rows, columns, first_column, column_count;
  const void *first, *dense;
  void *out;
} ct_entries;

typedef void (*ct_sparse_loop)(const ct_entries *entries, int64_t begin, int64_t end);

// Tables are indexed by compute dtype, but for `casts`, which is [from][to].
typedef struct {
  const char *name;
  ct_loop ops[CT_OP_COUNT][CT_DTYPE_COUNT];
  ct_loop casts[CT_DTYPE_COUNT][CT_DTYPE_COUNT];
  ct_reducer folds[CT_REDUCE_COUNT][CT_DTYPE_COUNT];
  ct_reducer sweeps[CT_REDUCE_COUNT][CT_DTYPE_COUNT];
  ct_pair_sum sum_products[CT_DTYPE_COUNT], sum_squared_gaps[CT_DTYPE_COUNT];
  ct_updater updates[CT_DTYPE_COUNT];
  ct_normalizer normalize_row[CT_DTYPE_COUNT], normalize_back[CT_DTYPE_COUNT];
  ct_maximizer keep_larger[CT_DTYPE_COUNT];
  ct_product products[CT_DTYPE_COUNT];
  const ct_panel_kernels *const *panels;
  ct_softmax_rows softmax_rows[CT_DTYPE_COUNT];
  ct_softmax_columns softmax_columns[CT_DTYPE_COUNT];
  ct_softmax_back softmax_back[CT_DTYPE_COUNT];
  ct_sparse_loop sparse_rows[CT_DTYPE_COUNT], sparse_columns[CT_DTYPE_COUNT];
  ct_sparse_loop sparse_samples[CT_DTYPE_COUNT];
  ct_generator generators[CT_RANDOM_INTEGER + 1][CT_DTYPE_COUNT];
  // Over the 64-bit words w of `count` bytes: the OR of (w & mask) + addend; and the OR of
  // w ^ w << 1, with that of w in `set`.
  uint64_t (*gather_sums)(const char *bytes, int64_t count, uint64_t mask, uint64_t addend);
  uint64_t (*gather_changes)(const char *bytes, int64_t count, uint64_t *set);
} ct_kernels;

#ifdef CT_HAVE_X86_KERNELS
extern const ct_kernels ct_kernels_avx2, ct_kernels_avx512;
#endif
extern const ct_kernels ct_kernels_baseline;

// The set in use.
extern const ct_kernels *ct_active_kernels;

enum { CT_MAX_KERNEL_SETS = 3 };

// The sets this machine can run, slowest first. Returns their number.
int ct_usable_kernels(const ct_kernels *sets[CT_MAX_KERNEL_SETS]);
bool ct_choose_kernels(const char *name);

#endif
