// Element types, their promotion, and single values.
#ifndef CT_DTYPE_H
#define CT_DTYPE_H

#include "core/status.h"

// CT_BOOL is what users see as a uint8 tensor marked as logical. Its bytes are 0 or 1.
typedef enum {
#define DTYPE(constant, ...) CT_##constant,
#include "core/dtype_table.h"
  CT_AUTO // as an argument: the function chooses
} ct_dtype;

enum { CT_DTYPE_COUNT = CT_AUTO };

typedef enum { CT_KIND_BOOL, CT_KIND_INTEGER, CT_KIND_FLOAT, CT_KIND_COMPLEX } ct_kind;

typedef struct {
  const char *name;
  const char *alias;
  const char *type_name; // "Float", as in FloatTensor
  int size;
  ct_kind kind;
  ct_dtype compute; // the type whose loops do its arithmetic
  int64_t min, max; // integers only
  int digits;       // the bits of precision
  double largest;
  int code; // in the stored format and in ctensor.h, so it can never change
  const char *npy_code, *safetensors_code;
} ct_dtype_info;

extern const ct_dtype_info ct_dtypes[CT_DTYPE_COUNT + 1]; // the row for CT_AUTO is empty
extern const uint8_t ct_promotions[CT_DTYPE_COUNT][CT_DTYPE_COUNT];

// One element of any real dtype, at the start of the union.
typedef union {
  uint8_t u8;
  int8_t i8;
  int16_t i16;
  int32_t i32;
  int64_t i64;
  uint16_t f16;
  float f32;
  double f64;
} ct_value;

static inline bool ct_is_float(ct_dtype dtype) {
  return ct_dtypes[dtype].kind == CT_KIND_FLOAT;
}

static inline bool ct_is_complex(ct_dtype dtype) {
  return ct_dtypes[dtype].kind == CT_KIND_COMPLEX;
}

// Whether it is a float or complex, and so can have a gradient.
static inline bool ct_is_inexact(ct_dtype dtype) {
  return ct_dtypes[dtype].kind >= CT_KIND_FLOAT;
}

// Returns the dtype of the parts of a complex dtype, and any other dtype as it is.
static inline ct_dtype ct_real_of(ct_dtype dtype) {
  return dtype == CT_COMPLEX64 ? CT_FLOAT32 : dtype == CT_COMPLEX128 ? CT_FLOAT64 : dtype;
}

// Whether it is a float that is computed in a wider one.
static inline bool ct_is_half(ct_dtype dtype) {
  return ct_is_float(dtype) && ct_dtypes[dtype].compute != dtype;
}

static inline int ct_dtype_size(ct_dtype dtype) {
  return ct_dtypes[dtype].size;
}

static inline const char *ct_dtype_name(ct_dtype dtype) {
  return ct_dtypes[dtype].name;
}

static inline bool ct_int_fits(int64_t value, ct_dtype dtype) {
  return value >= ct_dtypes[dtype].min && value <= ct_dtypes[dtype].max;
}

// Whether `value` is a whole number that int64 holds.
static inline bool ct_is_whole(double value) {
  return value >= -0x1p63 && value < 0x1p63 && value == (double)(int64_t)value;
}

bool ct_dtype_parse(const char *name, ct_dtype *dtype);
// CT_AUTO if there is none.
ct_dtype ct_dtype_with_code(int code);

static inline ct_dtype ct_promote(ct_dtype a, ct_dtype b) {
  return (ct_dtype)ct_promotions[a][b];
}

ct_dtype ct_default_float(void);
bool ct_set_default_float(ct_dtype dtype);

static inline ct_dtype ct_float_of(ct_dtype dtype) {
  return ct_is_float(dtype) ? dtype : ct_default_float();
}

static inline ct_dtype ct_complex_of(ct_dtype dtype) {
  return ct_float_of(ct_real_of(dtype)) == CT_FLOAT64 ? CT_COMPLEX128 : CT_COMPLEX64;
}

// Of a complex element, these read the real part.
double ct_load_double(const void *element, ct_dtype dtype);
int64_t ct_load_int(const void *element, ct_dtype dtype);
// Converts as a cast in a program does, for a value that `to` can hold.
ct_value ct_convert(const void *element, ct_dtype from, ct_dtype to);

#endif
