// One complete set of kernels, for the instruction set that the including file has chosen. The
// loops are plain C for the compiler to vectorise.
#include <string.h>

#include "core/draws.h"
#include "cpu/cache.h"

// For a loop whose output may be one of its inputs, element for element.
#ifdef __clang__
#define CT_INDEPENDENT
#else
#define CT_INDEPENDENT _Pragma("GCC ivdep")
#endif

#define PASTE_(a, b) a##_##b
#define PASTE(a, b) PASTE_(a, b)
#define TYPED(name) PASTE(name, SUFFIX)

#include "cpu/cast_loops.h"
#include "cpu/exp_loops.h"
#include "cpu/glance_loops.h"
#include "cpu/random_loops.h"
#include "cpu/widen.h"

// cpu/typed_loops.h, once per compute dtype.

#define T uint8_t
#define U uint32_t
#define SUFFIX u8
#define IS_FLOAT 0
#define SIGNED 0
#include "cpu/typed_loops.h"

#define T int32_t
#define U uint32_t
#define SUFFIX i32
#define IS_FLOAT 0
#define SIGNED 1
#include "cpu/typed_loops.h"

#define T int64_t
#define U uint64_t
#define SUFFIX i64
#define IS_FLOAT 0
#define SIGNED 1
#include "cpu/typed_loops.h"

#define T float
#define U float
#define SUFFIX f32
#define IS_FLOAT 1
#define LIBM(name) name##f
#include "cpu/typed_loops.h"

#define T double
#define U double
#define SUFFIX f64
#define IS_FLOAT 1
#define LIBM(name) name
#include "cpu/typed_loops.h"

// clang-format off
#define FLOATS(name) [CT_FLOAT32] = name##_f32, [CT_FLOAT64] = name##_f64
#define INTEGERS(name) [CT_BOOL] = name##_u8, [CT_UINT8] = name##_u8, [CT_INT32] = name##_i32, \
  [CT_INT64] = name##_i64
#define ALL_TYPES(name) {FLOATS(name), INTEGERS(name)}
#define REDUCERS(way) {ALL_TYPES(way##_sum), ALL_TYPES(way##_prod), ALL_TYPES(way##_max), \
  ALL_TYPES(way##_min), ALL_TYPES(way##_argmax), ALL_TYPES(way##_argmin)}

const ct_kernels CT_KERNELS = {
  .name = CT_KERNELS_NAME,
  .ops = {
#define REAL(name, ...) {FLOATS(loop_##name)},
#define WHOLE(name, ...) {INTEGERS(loop_##name)},
#define BOTH(name, ...) ALL_TYPES(loop_##name),
#include "core/op_table.h"
  },
  .casts = CAST_TABLE,
  .folds = REDUCERS(fold),
  .sweeps = REDUCERS(sweep),
  .sum_products = {FLOATS(sum_products)},
  .sum_squared_gaps = {FLOATS(sum_squared_gaps)},
  .updates = {FLOATS(update)},
  .normalize_row = {FLOATS(normalize_row)},
  .normalize_back = {FLOATS(normalize_back)},
  .keep_larger = {FLOATS(keep_larger)},
  .products = ALL_TYPES(product),
  .panels = CT_PANEL_KERNELS,
  .softmax_rows = {FLOATS(softmax_rows)},
  .softmax_columns = {FLOATS(softmax_columns)},
  .softmax_back = {FLOATS(softmax_back)},
  .sparse_rows = ALL_TYPES(sparse_rows),
  .sparse_columns = ALL_TYPES(sparse_columns),
  .sparse_samples = {FLOATS(sparse_samples)},
  .generators = {{FLOATS(uniform)}, {FLOATS(normal)}, {[CT_INT64] = integers}},
  .gather_sums = gather_sums,
  .gather_changes = gather_changes,
};
// clang-format on
