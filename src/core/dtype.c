#include "core/dtype.h"

#include <float.h>
#include <string.h>

#include "core/bits.h"

const ct_dtype_info ct_dtypes[CT_DTYPE_COUNT + 1] = {
#define DTYPE(constant, name, alias, type_name, size, kind, compute, ...) \
  {name, alias, type_name, size, CT_KIND_##kind, CT_##compute, __VA_ARGS__},
#include "core/dtype_table.h"
};

// Rows and columns are in the order of the table.
// clang-format off
enum {
  B = CT_BOOL, U8 = CT_UINT8, I8 = CT_INT8, I16 = CT_INT16, I32 = CT_INT32, I64 = CT_INT64,
  F16 = CT_FLOAT16, F32 = CT_FLOAT32, F64 = CT_FLOAT64, BF = CT_BFLOAT16,
  C64 = CT_COMPLEX64, C128 = CT_COMPLEX128
};
const uint8_t ct_promotions[CT_DTYPE_COUNT][CT_DTYPE_COUNT] = {
  {B,    U8,   I8,   I16,  I32,  I64,  F16,  F32,  F64,  BF,   C64,  C128},
  {U8,   U8,   I16,  I16,  I32,  I64,  F16,  F32,  F64,  BF,   C64,  C128},
  {I8,   I16,  I8,   I16,  I32,  I64,  F16,  F32,  F64,  BF,   C64,  C128},
  {I16,  I16,  I16,  I16,  I32,  I64,  F16,  F32,  F64,  BF,   C64,  C128},
  {I32,  I32,  I32,  I32,  I32,  I64,  F16,  F32,  F64,  BF,   C64,  C128},
  {I64,  I64,  I64,  I64,  I64,  I64,  F16,  F32,  F64,  BF,   C64,  C128},
  {F16,  F16,  F16,  F16,  F16,  F16,  F16,  F32,  F64,  F32,  C64,  C128},
  {F32,  F32,  F32,  F32,  F32,  F32,  F32,  F32,  F64,  F32,  C64,  C128},
  {F64,  F64,  F64,  F64,  F64,  F64,  F64,  F64,  F64,  F64,  C128, C128},
  {BF,   BF,   BF,   BF,   BF,   BF,   F32,  F32,  F64,  BF,   C64,  C128},
  {C64,  C64,  C64,  C64,  C64,  C64,  C64,  C64,  C128, C64,  C64,  C128},
  {C128, C128, C128, C128, C128, C128, C128, C128, C128, C128, C128, C128},
};
// clang-format on

static ct_dtype default_float = CT_FLOAT32;

bool ct_dtype_parse(const char *name, ct_dtype *dtype) {
  for (int i = 0; i < CT_DTYPE_COUNT; i++) {
    if (strcmp(name, ct_dtypes[i].name) == 0 || strcmp(name, ct_dtypes[i].alias) == 0) {
      *dtype = (ct_dtype)i;
      return true;
    }
  }
  return CT_FAIL(CT_ERROR_DTYPE,
                 "`dtype` \"%.40s\" is unknown. Use \"float32\", \"float64\", \"float16\", "
                 "\"bfloat16\", \"uint8\", \"int8\", \"int16\", \"int32\", \"int64\", \"bool\", "
                 "\"complex64\" or \"complex128\".",
                 name);
}

ct_dtype ct_dtype_with_code(int code) {
  int i = 0;
  while (i < CT_DTYPE_COUNT && ct_dtypes[i].code != code)
    i++;
  return (ct_dtype)i;
}

ct_dtype ct_default_float(void) {
  return default_float;
}

bool ct_set_default_float(ct_dtype dtype) {
  if (!ct_is_float(dtype))
    return CT_FAIL(
        CT_ERROR_DTYPE,
        "The default dtype must be a float such as \"float32\" or \"float64\", not \"%s\".",
        ct_dtype_name(dtype));
  default_float = dtype;
  return true;
}

double ct_load_double(const void *element, ct_dtype dtype) {
  switch (ct_real_of(dtype)) {
  case CT_FLOAT16: return ct_widen(ct_half_to_float(*(const uint16_t *)element));
  case CT_BFLOAT16: return ct_widen(ct_bfloat_to_float(*(const uint16_t *)element));
  case CT_FLOAT32: return ct_widen(*(const float *)element);
  case CT_FLOAT64: return *(const double *)element;
  default: return (double)ct_load_int(element, dtype);
  }
}

int64_t ct_load_int(const void *element, ct_dtype dtype) {
  switch (dtype) {
  case CT_BOOL:
  case CT_UINT8: return *(const uint8_t *)element;
  case CT_INT8: return *(const int8_t *)element;
  case CT_INT16: return *(const int16_t *)element;
  case CT_INT32: return *(const int32_t *)element;
  case CT_INT64: return *(const int64_t *)element;
  default: return ct_double_to_int64(ct_load_double(element, dtype));
  }
}

static float load_float(const void *element, ct_dtype dtype) {
  return ct_is_float(dtype) ? ct_narrow(ct_load_double(element, dtype))
                            : (float)ct_load_int(element, dtype);
}

ct_value ct_convert(const void *element, ct_dtype from, ct_dtype to) {
  ct_value value = {.i64 = 0};
  switch (to) {
  case CT_BOOL: value.u8 = ct_load_double(element, from) != 0; break;
  case CT_UINT8:
  case CT_INT8: value.u8 = (uint8_t)ct_load_int(element, from); break;
  case CT_INT16: value.i16 = (int16_t)ct_load_int(element, from); break;
  case CT_INT32: value.i32 = (int32_t)ct_load_int(element, from); break;
  case CT_INT64: value.i64 = ct_load_int(element, from); break;
  case CT_FLOAT16: value.f16 = ct_float_to_half(load_float(element, from)); break;
  case CT_BFLOAT16: value.f16 = ct_float_to_bfloat(load_float(element, from)); break;
  case CT_FLOAT32: value.f32 = load_float(element, from); break;
  default: value.f64 = ct_load_double(element, from); break;
  }
  return value;
}
