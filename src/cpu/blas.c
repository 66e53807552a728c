// NOLINTNEXTLINE(bugprone-reserved-identifier)
#define _GNU_SOURCE // RTLD_DEFAULT under -std=c11
#include "cpu/blas.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

// A matrix as BLAS wants it: row-major with a leading dimension, or the transpose of such a one.
typedef struct {
  bool transposed;
  int64_t leading;
} blas_layout;

static blas_layout layout_of(ct_matrix x, int64_t rows, int64_t columns) {
  if ((x.column_stride == 1 || columns == 1) && (x.row_stride >= columns || rows == 1))
    return (blas_layout){false, rows == 1 ? columns : x.row_stride};
  if ((x.row_stride == 1 || rows == 1) && (x.column_stride >= rows || columns == 1))
    return (blas_layout){true, columns == 1 ? rows : x.column_stride};
  return (blas_layout){false, 0};
}

bool ct_blas_accepts(ct_matrix x, int64_t rows, int64_t columns) {
  int64_t leading = layout_of(x, rows, columns).leading;
  return leading > 0 && ct_max(leading, ct_max(rows, columns)) <= INT_MAX;
}

// NULL unless the BLAS in use is OpenBLAS.
static struct {
  int (*get_num_threads)(void), (*get_parallel)(void);
  void (*set_num_threads)(int);
  char *(*get_config)(void);
} openblas;

// For a build that does not state its limit.
enum { FEWEST_BUFFERS = 16 };

static int callers = 1;

#if defined(CT_HAVE_OPENBLAS)
#include <cblas.h>

static enum CBLAS_TRANSPOSE flag(bool transposed) {
  return transposed ? CblasTrans : CblasNoTrans;
}

// gemv scales its output before adding to it, and 0 * NaN is NaN, so the output is cleared.
#define PRODUCT(name, T, gemm, gemv)                                                               \
  static void name##_vector(ct_matrix a, const T *x, int64_t step, T *out, int64_t m, int64_t k) { \
    blas_layout la = layout_of(a, m, k);                                                           \
    memset(out, 0, (size_t)m * sizeof(T));                                                         \
    gemv(CblasRowMajor, flag(la.transposed), (int)(la.transposed ? k : m),                         \
         (int)(la.transposed ? m : k), 1, a.data, (int)la.leading, x, k == 1 ? 1 : (int)step, 1,   \
         out, 1);                                                                                  \
  }                                                                                                \
  static void name(ct_matrix a, ct_matrix b, ct_matrix c, int64_t m, int64_t n, int64_t k) {       \
    blas_layout la = layout_of(a, m, k), lb = layout_of(b, k, n);                                  \
    if (m == 1)                                                                                    \
      name##_vector((ct_matrix){b.data, b.column_stride, b.row_stride}, a.data, a.column_stride,   \
                    c.data, n, k);                                                                 \
    else if (n == 1 && c.row_stride == 1)                                                          \
      name##_vector(a, b.data, b.row_stride, c.data, m, k);                                        \
    else                                                                                           \
      gemm(CblasRowMajor, flag(la.transposed), flag(lb.transposed), (int)m, (int)n, (int)k, 1,     \
           a.data, (int)la.leading, b.data, (int)lb.leading, 0, c.data, (int)c.row_stride);        \
  }

PRODUCT(product_f32, float, cblas_sgemm, cblas_sgemv)
PRODUCT(product_f64, double, cblas_dgemm, cblas_dgemv)

ct_product ct_blas_product(ct_dtype dtype) {
  return dtype == CT_FLOAT32 ? product_f32 : dtype == CT_FLOAT64 ? product_f64 : NULL;
}

static void find_openblas(void) {
  openblas.get_num_threads = openblas_get_num_threads;
  openblas.get_parallel = openblas_get_parallel;
  openblas.set_num_threads = openblas_set_num_threads;
  openblas.get_config = openblas_get_config;
}

const char *ct_blas_name(void) {
  return openblas_get_config();
}

const char *ct_blas_kernel(void) {
  return openblas_get_corename();
}

#else
#if defined(CT_HAVE_FORTRAN_BLAS)
extern void dgemm_(const char *, const char *, const int *, const int *, const int *,
                   const double *, const double *, const int *, const double *, const int *,
                   const double *, double *, const int *, size_t, size_t);

// Fortran's column-major c' = b' a' is the row-major c = a b.
static void product_f64(ct_matrix a, ct_matrix b, ct_matrix c, int64_t m, int64_t n, int64_t k) {
  blas_layout la = layout_of(a, m, k), lb = layout_of(b, k, n);
  const int sizes[] = {(int)n, (int)m, (int)k};
  const int leading[] = {(int)lb.leading, (int)la.leading, (int)ct_max(c.row_stride, n)};
  const double one = 1, zero = 0;
  dgemm_(lb.transposed ? "T" : "N", la.transposed ? "T" : "N", &sizes[0], &sizes[1], &sizes[2],
         &one, b.data, &leading[0], a.data, &leading[1], &zero, c.data, &leading[2], 1, 1);
}

static ct_matrix widen(ct_matrix x, int64_t rows, int64_t columns, double *to) {
  for (int64_t i = 0; i < rows; i++) {
    for (int64_t j = 0; j < columns; j++)
      to[i * columns + j] = ((const float *)x.data)[i * x.row_stride + j * x.column_stride];
  }
  return (ct_matrix){to, columns, 1};
}

// R's own BLAS has no single precision.
static void product_f32(ct_matrix a, ct_matrix b, ct_matrix c, int64_t m, int64_t n, int64_t k) {
  double *wide = malloc((size_t)(m * n + m * k + k * n) * sizeof *wide);
  if (!wide) {
    ct_active_kernels->products[CT_FLOAT32](a, b, c, m, n, k);
    return;
  }
  product_f64(widen(a, m, k, wide + m * n), widen(b, k, n, wide + m * n + m * k),
              (ct_matrix){wide, n, 1}, m, n, k);
  for (int64_t i = 0; i < m; i++) {
    for (int64_t j = 0; j < n; j++)
      ((float *)c.data)[i * c.row_stride + j] = (float)wide[i * n + j];
  }
  free(wide);
}

ct_product ct_blas_product(ct_dtype dtype) {
  return dtype == CT_FLOAT32 ? product_f32 : dtype == CT_FLOAT64 ? product_f64 : NULL;
}

const char *ct_blas_name(void) {
  return "R's BLAS";
}

#else
ct_product ct_blas_product(ct_dtype dtype) {
  (void)dtype;
  return NULL;
}

const char *ct_blas_name(void) {
  return "none";
}
#endif

#if defined(CT_HAVE_FORTRAN_BLAS) && !defined(_WIN32)
#include <dlfcn.h>

#define FIND(name) \
  memcpy(&openblas.name, &(void *){dlsym(RTLD_DEFAULT, "openblas_" #name)}, sizeof(void *))

// R often runs on OpenBLAS where its headers are not installed.
static void find_openblas(void) {
  FIND(get_num_threads);
  FIND(get_parallel);
  FIND(set_num_threads);
  FIND(get_config);
}
#else
static void find_openblas(void) {}
#endif

const char *ct_blas_kernel(void) {
  return "unknown";
}
#endif

// An unknown BLAS may have threads of its own, or none and no locks, as may an OpenBLAS without
// threads. One with them has buffers for MAX_THREADS callers, and may end the process beyond that.
void ct_blas_init(void) {
  find_openblas();
  if (!openblas.get_parallel || !openblas.get_config || openblas.get_parallel() == 0)
    return;
  const char *label = "MAX_THREADS=", *limit = strstr(openblas.get_config(), label);
  callers = limit ? (int)ct_max(strtol(limit + strlen(label), NULL, 10), 1) : FEWEST_BUFFERS;
}

int ct_blas_callers(void) {
  return callers;
}

int ct_blas_enter(void) {
  int saved = openblas.get_num_threads && openblas.set_num_threads ? openblas.get_num_threads() : 1;
  if (saved > 1)
    openblas.set_num_threads(1);
  return saved;
}

void ct_blas_leave(int saved) {
  if (saved > 1)
    openblas.set_num_threads(saved);
}
