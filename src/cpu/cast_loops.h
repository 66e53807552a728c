// The cast loops of one kernel set. Integers wrap into narrower integers. A float that its target
// cannot hold gives some integer: compute/cast.c refuses such values first where that matters.

#define CAST(from, From, to, To, formula)                                            \
  static void cast_##from##_##to(void *restrict out, const void *const *in, int n) { \
    const From *values = in[0];                                                      \
    for (int i = 0; i < n; i++) {                                                    \
      From x = values[i];                                                            \
      ((To *)out)[i] = (To)(formula);                                                \
    }                                                                                \
  }

// A narrow integer's bits do not depend on its sign, so uint8 and int8 targets share a loop.
#define CASTS_FROM(from, From, as_int32, as_int64, as_float, as_double) \
  CAST(from, From, bool, uint8_t, x != 0)                               \
  CAST(from, From, 8, uint8_t, as_int32)                                \
  CAST(from, From, i16, uint16_t, as_int32)                             \
  CAST(from, From, i32, uint32_t, as_int32)                             \
  CAST(from, From, i64, int64_t, as_int64)                              \
  CAST(from, From, f32, float, as_float)                                \
  CAST(from, From, f64, double, as_double)

CASTS_FROM(u8, uint8_t, x, x, x, x)
CASTS_FROM(i8, int8_t, x, x, x, x)
CASTS_FROM(i16, int16_t, x, x, x, x)
CASTS_FROM(i32, int32_t, x, x, x, x)
CASTS_FROM(i64, int64_t, x, x, x, x)
CASTS_FROM(f32, float, ct_double_to_int32(x), ct_double_to_int64(x), x, ct_widen(x))
CASTS_FROM(f64, double, ct_double_to_int32(x), ct_double_to_int64(x), ct_narrow(x), x)
CAST(f16, uint16_t, f32, float, ct_half_to_float(x))
CAST(f32, float, f16, uint16_t, ct_float_to_half(x))
CAST(b16, uint16_t, f32, float, ct_bfloat_to_float(x))
CAST(f32, float, b16, uint16_t, ct_float_to_bfloat(x))

// clang-format off
#define CAST_ROW(from, to_half, to_bfloat) {cast_##from##_bool, cast_##from##_8, cast_##from##_8, \
  cast_##from##_i16, cast_##from##_i32, cast_##from##_i64, to_half, cast_##from##_f32, \
  cast_##from##_f64, to_bfloat}
#define WIDE_ROW(from) CAST_ROW(from, NULL, NULL)
#define CAST_TABLE {WIDE_ROW(u8), WIDE_ROW(u8), WIDE_ROW(i8), WIDE_ROW(i16), WIDE_ROW(i32), \
  WIDE_ROW(i64), {[CT_FLOAT32] = cast_f16_f32}, CAST_ROW(f32, cast_f32_f16, cast_f32_b16), \
  WIDE_ROW(f64), {[CT_FLOAT32] = cast_b16_f32}}
// clang-format on
