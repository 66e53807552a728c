/* The C interface of ctensor, for C99 and later and for C++.
 *
 * Put ctensor under both Imports and LinkingTo in your DESCRIPTION, and include this file. There
 * is nothing to link or initialise. vignette("c-interface", "ctensor") has examples.
 *
 * - Call these functions from R's main thread only. The memory they give may be used on any thread.
 * - They fail by raising an R error of class ctensor_error, which leaves by longjmp(). In C++, call
 *   them where no destructor is pending, or through your framework's unwind protection.
 * - They may run the garbage collector. PROTECT() a tensor that you get, as any other SEXP.
 * - Elements are in row-major order, and sizes, strides and capacities count elements.
 */
#ifndef CTENSOR_H
#define CTENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <Rinternals.h>

#include <R_ext/Rdynload.h>

/* Later versions only add. A package built against one runs with every later ctensor. */
#define CTENSOR_API_VERSION 2

#define CTENSOR_MAX_DIMS 16

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  CTENSOR_BOOL = 0, /* bool: what R sees as a logical tensor */
  CTENSOR_UINT8 = 1,
  CTENSOR_INT8 = 2,
  CTENSOR_INT16 = 3,
  CTENSOR_INT32 = 4,
  CTENSOR_INT64 = 5,
  CTENSOR_FLOAT16 = 6, /* the bits of an IEEE binary16, in a uint16_t */
  CTENSOR_FLOAT32 = 7,
  CTENSOR_FLOAT64 = 8,
  CTENSOR_BFLOAT16 = 9,   /* the upper half of the bits of a float, in a uint16_t */
  CTENSOR_COMPLEX64 = 10, /* laid out as C's float complex and C++'s std::complex<float> */
  CTENSOR_COMPLEX128 = 11
} ctensor_dtype;

typedef struct {
  float re, im;
} ctensor_complex64;

typedef struct {
  double re, im;
} ctensor_complex128;

/* What the functions below go through. Not for direct use. */
typedef struct {
  bool (*is_tensor)(SEXP);
  ctensor_dtype (*dtype_of)(SEXP);
  const char *(*device)(SEXP);
  int64_t (*numel)(SEXP);
  int (*shape)(SEXP, int64_t *, int64_t *);
  SEXP (*from_array)(const void *, ctensor_dtype, int, const int64_t *, const char *);
  SEXP(*from_blob)
  (void *, ctensor_dtype, int, const int64_t *, const int64_t *, void (*)(void *), void *);
  SEXP (*zeros)(ctensor_dtype, int, const int64_t *, const char *);
  SEXP (*to)(SEXP, ctensor_dtype, const char *);
  void (*copy_to)(SEXP, void *, ctensor_dtype, int64_t);
  void *(*data)(SEXP, ctensor_dtype, bool writable, bool strided);
} ctensor_table_;

static inline const ctensor_table_ *ctensor_api_(void) {
  typedef const ctensor_table_ *(*getter)(int version);
  static const ctensor_table_ *table;
  if (!table) {
    /* A package that imports no name from ctensor does not load it. */
    SEXP name = PROTECT(Rf_mkString("ctensor"));
    Rf_eval(PROTECT(Rf_lang2(Rf_install("loadNamespace"), name)), R_BaseEnv);
    UNPROTECT(2);
    table = ((getter)(void (*)(void))R_GetCCallable("ctensor", "ctensor_api"))(CTENSOR_API_VERSION);
  }
  return table;
}

/* Queries */

/* Also for a sparse tensor, which all other functions refuse with the way out. */
static inline bool ctensor_is_tensor(SEXP x) {
  return ctensor_api_()->is_tensor(x);
}

static inline ctensor_dtype ctensor_dtype_of(SEXP x) {
  return ctensor_api_()->dtype_of(x);
}

/* "cpu" or "cuda:N". The string is never freed. */
static inline const char *ctensor_device(SEXP x) {
  return ctensor_api_()->device(x);
}

static inline int64_t ctensor_numel(SEXP x) {
  return ctensor_api_()->numel(x);
}

static inline int ctensor_ndim(SEXP x) {
  return ctensor_api_()->shape(x, NULL, NULL);
}

/* These two write one number for each dimension, at most CTENSOR_MAX_DIMS, and return how many.
   A tensor that is no view has row-major strides. */
static inline int ctensor_shape(SEXP x, int64_t *shape) {
  return ctensor_api_()->shape(x, shape, NULL);
}

static inline int ctensor_strides(SEXP x, int64_t *strides) {
  return ctensor_api_()->shape(x, NULL, strides);
}

/* New tensors. A `device` is "cpu", "cuda" or "cuda:N"; NULL is "cpu". */

/* Copies a row-major array in host memory. */
static inline SEXP ctensor_from_array(const void *data, ctensor_dtype dtype, int ndim,
                                      const int64_t *shape, const char *device) {
  return ctensor_api_()->from_array(data, dtype, ndim, shape, device);
}

/* Borrows `data`, which is host memory aligned for its dtype, without copying. A change on either
   side shows on the other, and never reaches a result that was computed before.

   `strides` are not negative; NULL is row-major. `release`, unless it is NULL, is called with
   `context` exactly once: by the garbage collector when the tensor and all its views are gone, or
   before the error if this call fails. It must not call R. It is not called when R exits. */
static inline SEXP ctensor_from_blob(void *data, ctensor_dtype dtype, int ndim,
                                     const int64_t *shape, const int64_t *strides,
                                     void (*release)(void *context), void *context) {
  return ctensor_api_()->from_blob(data, dtype, ndim, shape, strides, release, context);
}

/* Filled with zeros. */
static inline SEXP ctensor_new(ctensor_dtype dtype, int ndim, const int64_t *shape,
                               const char *device) {
  return ctensor_api_()->zeros(dtype, ndim, shape, device);
}

/* Copies. Each is contiguous, shares no change with `x`, and passes gradients on to it. A fraction
   is cut towards zero, and a value that `dtype` cannot hold is an error. */

/* A NULL `device` is that of `x`. */
static inline SEXP ctensor_to(SEXP x, ctensor_dtype dtype, const char *device) {
  return ctensor_api_()->to(x, dtype, device);
}

static inline SEXP ctensor_cast(SEXP x, ctensor_dtype dtype) {
  return ctensor_to(x, dtype, NULL);
}

static inline SEXP ctensor_contiguous(SEXP x) {
  return ctensor_to(x, ctensor_dtype_of(x), NULL);
}

/* Converts any dtype, strides or device into your row-major array of `capacity` elements. */
static inline void ctensor_copy_to(SEXP x, void *out, ctensor_dtype dtype, int64_t capacity) {
  ctensor_api_()->copy_to(x, out, dtype, capacity);
}

/* The elements themselves, of a dense CPU tensor of exactly that dtype:
 *
 *   const float *ctensor_data_float32(SEXP x);
 *   float *ctensor_mutable_data_float32(SEXP x);
 *
 * and so on for each line below. They are row-major, also for what tensor(matrix) made. A view that
 * is not contiguous is an error. The uint8 accessor also reads a logical tensor.
 *
 * A pointer is valid for as long as `x`, its base or one of their views is reachable, and always
 * shows their current values. A write through it acts like `x$copy_()`: it shows in those, and in
 * no copy, pending result or value kept for a gradient. To hold this, the memory is pinned from the
 * first access on: copies of `x` and operations on it happen at once instead of lazily. */
#define CTENSOR_ACCESSORS_(name, type, dtype)                          \
  static inline const type *ctensor_data_##name(SEXP x) {              \
    return (const type *)ctensor_api_()->data(x, dtype, false, false); \
  }                                                                    \
  static inline type *ctensor_mutable_data_##name(SEXP x) {            \
    return (type *)ctensor_api_()->data(x, dtype, true, false);        \
  }

CTENSOR_ACCESSORS_(bool, bool, CTENSOR_BOOL)
CTENSOR_ACCESSORS_(uint8, uint8_t, CTENSOR_UINT8)
CTENSOR_ACCESSORS_(int8, int8_t, CTENSOR_INT8)
CTENSOR_ACCESSORS_(int16, int16_t, CTENSOR_INT16)
CTENSOR_ACCESSORS_(int32, int32_t, CTENSOR_INT32)
CTENSOR_ACCESSORS_(int64, int64_t, CTENSOR_INT64)
CTENSOR_ACCESSORS_(float16, uint16_t, CTENSOR_FLOAT16)
CTENSOR_ACCESSORS_(bfloat16, uint16_t, CTENSOR_BFLOAT16)
CTENSOR_ACCESSORS_(float32, float, CTENSOR_FLOAT32)
CTENSOR_ACCESSORS_(float64, double, CTENSOR_FLOAT64)
CTENSOR_ACCESSORS_(complex64, ctensor_complex64, CTENSOR_COMPLEX64)
CTENSOR_ACCESSORS_(complex128, ctensor_complex128, CTENSOR_COMPLEX128)

#undef CTENSOR_ACCESSORS_

/* The same for any view: its first element, from which ctensor_strides() lead to the others. */
static inline const void *ctensor_strided_data(SEXP x, ctensor_dtype dtype) {
  return ctensor_api_()->data(x, dtype, false, true);
}

static inline void *ctensor_mutable_strided_data(SEXP x, ctensor_dtype dtype) {
  return ctensor_api_()->data(x, dtype, true, true);
}

#ifdef __cplusplus
}
#endif

#endif
