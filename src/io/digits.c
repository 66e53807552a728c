// The shortest digits of a float, by Giulietti's Schubfach method. The reals that round to a float
// form an interval. Let 10^k be the largest power of ten that does not exceed its width. Then the
// interval holds at most one multiple of 10^(k + 1), which is then the answer, and at least one
// multiple of 10^k.
#include "io/digits.h"

#include <string.h>

#include "core/bits.h"

typedef struct {
  uint64_t high, low;
} uint128;

static inline uint128 multiply(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
  __extension__ unsigned __int128 product = (unsigned __int128)a * b;
  return (uint128){(uint64_t)(product >> 64), (uint64_t)product};
#else
  uint64_t first = (a >> 32) * (uint32_t)b + ((uint64_t)(uint32_t)a * (uint32_t)b >> 32);
  uint64_t second = (uint32_t)a * (b >> 32) + (uint32_t)first;
  return (uint128){(a >> 32) * (b >> 32) + (first >> 32) + (second >> 32), a * b};
#endif
}

// Tables

enum { LOWEST_POWER = -292, HIGHEST_POWER = 324, LIMBS = 40 };

// 10^k is about `leading` times 2^(exponent - 127). `leading` has its top bit set and is rounded
// up.
static struct {
  uint128 leading;
  int exponent;
} powers[HIGHEST_POWER - LOWEST_POWER + 1];

static char pairs[100][2];

// 10^k is `limbs` times 2^-shift: exactly if k >= 0, and otherwise 10^k is a little more than that.
static void record_power(int k, const uint32_t *limbs, int shift) {
  int top = 32 * LIMBS - 1;
  while (!(limbs[top / 32] >> top % 32 & 1))
    top--;
  uint128 leading = {0, 0};
  bool has_rest = k < 0;
  for (int bit = top; bit >= 0 || bit > top - 128; bit--) {
    uint64_t value = bit >= 0 ? limbs[bit / 32] >> bit % 32 & 1 : 0;
    if (bit > top - 128)
      leading = (uint128){leading.high << 1 | leading.low >> 63, leading.low << 1 | value};
    else
      has_rest |= value;
  }
  leading.low += has_rest;
  powers[k - LOWEST_POWER].leading = leading;
  powers[k - LOWEST_POWER].exponent = top - shift;
}

void ct_format_init(void) {
  if (pairs[0][0])
    return;
  for (int i = 0; i < 100; i++) {
    pairs[i][0] = (char)('0' + i / 10);
    pairs[i][1] = (char)('0' + i % 10);
  }
  uint32_t growing[LIMBS] = {1}, shrinking[LIMBS] = {[LIMBS - 1] = 1};
  for (int k = 0; k <= HIGHEST_POWER; k++) {
    record_power(k, growing, 0);
    if (k > 0 && -k >= LOWEST_POWER)
      record_power(-k, shrinking, 32 * (LIMBS - 1));
    uint64_t carry = 0, rest = 0;
    for (int up = 0, down = LIMBS - 1; up < LIMBS; up++, down--) {
      carry = (carry >> 32) + (uint64_t)growing[up] * 10;
      growing[up] = (uint32_t)carry;
      rest = rest % 10 << 32 | shrinking[down];
      shrinking[down] = (uint32_t)(rest / 10);
    }
  }
}

// Digits

typedef struct {
  uint64_t digits;
  int exponent;
} decimal;

// The whole part of x * power / 2^128, made odd if there is a fraction. It compares with an even
// number as the exact value would.
static inline uint64_t scale_by_power(uint128 power, uint64_t x) {
  uint128 upper = multiply(power.high, x);
  uint64_t fraction = upper.low + multiply(power.low, x).high;
  return (upper.high + (fraction < upper.low)) | (fraction > 1);
}

// Finds the shortest decimal for the float c * 2^q. `is_lopsided` says that this is a power of two,
// where the float below is half as far away as the one above.
CT_INLINE decimal shortest(uint64_t c, int q, bool is_lopsided) {
  // k is the logarithm to base 10 of the interval's width, rounded down. The offset keeps the
  // shifted number positive.
  int k = ((q * 315653 - (is_lopsided ? 131008 : 0) + (400 << 20)) >> 20) - 400;
  uint128 power = powers[-k - LOWEST_POWER].leading;
  int shift = q + powers[-k - LOWEST_POWER].exponent + 1;
  // The value and the ends of its interval are in quarters of 10^k. A tie rounds to an even c, so
  // the ends belong to the interval only if c is even.
  uint64_t value = scale_by_power(power, 4 * c << shift);
  uint64_t from = scale_by_power(power, (4 * c - 2 + is_lopsided) << shift) + c % 2;
  uint64_t to = scale_by_power(power, (4 * c + 2) << shift) - c % 2;
  uint64_t below = value / 4, tens = below / 10;
  bool has_lower_ten = from <= 40 * tens, has_upper_ten = 40 * tens + 40 <= to;
  bool has_below = from <= 4 * below, has_above = 4 * below + 4 <= to;
  bool rounds_up = has_above & (!has_below | (value + below % 2 > 4 * below + 2));
  bool is_short = (tens > 0) & (has_lower_ten | has_upper_ten);
  decimal result = {is_short ? tens + has_upper_ten : below + rounds_up, k + is_short};
  for (; result.digits % 10 == 0; result.digits /= 10)
    result.exponent++;
  return result;
}

// Writes backwards from `end`, and returns the start.
static inline char *write_digits(char *end, uint64_t number) {
  for (; number >= 100; number /= 100)
    memcpy(end -= 2, pairs[number % 100], 2);
  memcpy(end - 2, pairs[number], 2);
  return end - 1 - (number >= 10);
}

// Digits are always copied COPIED bytes at a time, which is faster than a copy of their true
// length.
enum { COPIED = 24 };

static char *write_integer(char *to, int64_t number) {
  char text[2 * COPIED] = {0};
  const char *first =
      write_digits(text + COPIED, number < 0 ? 0 - (uint64_t)number : (uint64_t)number);
  *to = '-';
  to += number < 0;
  memcpy(to, first, COPIED);
  return to + (text + COPIED - first);
}

// `is_coarse` says that the dtype cannot hold every whole number of this size. Trailing zeros would
// then claim digits that it lacks, so an exponent is written instead.
CT_INLINE char *write_decimal(char *to, decimal number, bool is_coarse, char mark) {
  char text[2 * COPIED];
  memset(text + COPIED, '0', COPIED);
  const char *first = write_digits(text + COPIED, number.digits);
  int count = (int)(text + COPIED - first), whole = count + number.exponent;
  bool is_scientific = whole < -3 || (is_coarse && number.exponent > 0);
  if (whole <= 0 && !is_scientific) {
    memset(to, '0', 8);
    to[1] = mark;
    memcpy(to + 2 - whole, first, COPIED);
    return to + 2 - whole + count;
  }
  int before = is_scientific ? 1 : whole;
  memcpy(to, first, COPIED);
  to += before;
  if (count > before) {
    *to++ = mark;
    memcpy(to, first + before, COPIED);
    to += count - before;
  }
  if (!is_scientific)
    return to;
  int exponent = whole > 0 ? whole - 1 : 1 - whole;
  *to++ = 'e';
  *to++ = whole > 0 ? '+' : '-';
  if (exponent >= 100)
    *to++ = (char)('0' + exponent / 100);
  memcpy(to, pairs[exponent % 100], 2);
  return to + 2;
}

static char *write_word(char *to, const char *word) {
  while (*word)
    *to++ = *word++;
  return to;
}

// The shortest digits of this one float32, 7.038531e-26, lie almost halfway between it and the next
// float32. A reader that rounds to float64 first, as most do, would get that next one. So it is
// written with one more digit.
#define NEAR_TIE_F32 0x15AE43FDu

CT_INLINE char *write_float(char *to, uint64_t bits, int fraction_bits, int exponent_bits,
                            bool is_na, char mark) {
  const uint64_t one = (uint64_t)1 << fraction_bits, sign = one << exponent_bits;
  const int highest = (1 << exponent_bits) - 1, biased = (int)(bits % sign / one);
  if (biased == highest && bits % one != 0)
    return write_word(to, is_na ? "NA" : "NaN");
  *to = '-';
  to += bits >= sign;
  if (biased == highest || bits % sign == 0)
    return write_word(to, biased == highest ? "Inf" : "0");
  int q = (biased > 0 ? biased : 1) - highest / 2 - fraction_bits;
  decimal number = shortest(bits % one + (biased > 0 ? one : 0), q, bits % one == 0 && biased > 1);
  if (fraction_bits == 23 && bits % sign == NEAR_TIE_F32)
    number = (decimal){70385307, -33};
  return write_decimal(to, number, q > 0, mark);
}

char *ct_format(char *to, const void *element, ct_dtype dtype, char decimal_mark) {
  switch (dtype) {
  case CT_BOOL: return write_word(to, *(const uint8_t *)element ? "TRUE" : "FALSE");
  case CT_BFLOAT16:
  case CT_FLOAT16: {
    uint16_t x = *(const uint16_t *)element;
    int fraction_bits = ct_dtypes[dtype].digits - 1;
    return write_float(to, x, fraction_bits, 15 - fraction_bits, (x & 0x7FFF) == CT_NA_F16,
                       decimal_mark);
  }
  case CT_FLOAT32: {
    float x = *(const float *)element;
    return write_float(to, ct_bits_f32(x), 23, 8, ct_is_na_f32(x), decimal_mark);
  }
  case CT_FLOAT64: {
    double x = *(const double *)element;
    return write_float(to, ct_bits_f64(x), 52, 11, ct_is_na_f64(x), decimal_mark);
  }
  default: return write_integer(to, ct_load_int(element, dtype));
  }
}
