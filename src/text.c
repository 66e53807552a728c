// Character vectors as int8 tensors: each string's UTF-8 bytes along one more, last dimension,
// padded with zeros. And the digits of integers, which doubles cannot always carry.
#include "bridge.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "core/device.h"
#include "core/memory.h"
#include "ops/copy.h"
#include "ops/layout.h"
#include "ops/transfer.h"

// Column-major for the dimensions of the R array, so that string i is the i-th run of bytes.
static ct_order string_order(int ndim) {
  ct_order order = ct_column_major(ndim - 1);
  order.dim[ndim - 1] = (uint8_t)(ndim - 1);
  return order;
}

static const char *utf8_at(SEXP x, R_xlen_t i, const char *arg) {
  SEXP string = STRING_ELT(x, i);
  if (string == NA_STRING)
    CTR_FAIL(CT_ERROR_VALUE,
             "`%s` has NA at position %.0f, which has no bytes. Replace it with a string.", arg,
             (double)i + 1);
  return Rf_getCharCE(string) == CE_BYTES ? CHAR(string) : Rf_translateCharUTF8(string);
}

ct_tensor *ctr_encode_text(SEXP x, ct_shape shape, const char *arg) {
  ctr_check(ct_rank_check(shape.ndim + 1));
  const void *mark = vmaxget();
  int64_t width = 0;
  for (R_xlen_t i = 0; i < XLENGTH(x); i++, vmaxset(mark))
    width = ct_max(width, (int64_t)strlen(utf8_at(x, i, arg)));
  shape.size[shape.ndim++] = width;
  ct_tensor *out = ctr_checked(ct_empty(&ct_cpu, CT_INT8, &shape, string_order(shape.ndim)));
  for (R_xlen_t i = 0; i < XLENGTH(x); i++, vmaxset(mark)) {
    const char *string = utf8_at(x, i, arg);
    char *row = (char *)ct_data(out) + i * width;
    for (int64_t j = 0; j < width; j++)
      row[j] = *string ? *string++ : (char)0;
  }
  return out;
}

static SEXP new_strings(int64_t count) {
  enum { BYTES_PER_STRING = 64 };
  ctr_check(ct_memory_check(count * BYTES_PER_STRING));
  return Rf_allocVector(STRSXP, (R_xlen_t)count);
}

SEXP call_decode_text(SEXP x) {
  ct_tensor *bytes = ctr_unwrap(x, "x");
  if (bytes->shape.ndim == 0)
    bytes = ctr_checked(ct_unsqueeze(bytes, 0));
  ct_shape strings = bytes->shape;
  bytes = ctr_checked(ct_on_host(bytes, CT_INT8, string_order(strings.ndim)));
  int64_t width = strings.size[--strings.ndim];
  SEXP text = PROTECT(new_strings(ct_shape_numel(&strings)));
  for (R_xlen_t i = 0; i < XLENGTH(text); i++) {
    const char *row = (const char *)ct_data(bytes) + i * width;
    int64_t length = width;
    while (length > 0 && row[length - 1] == 0)
      length--;
    if (length > INT_MAX || memchr(row, 0, (size_t)length))
      CTR_FAIL(CT_ERROR_VALUE,
               "String %.0f is no R string: it has a zero byte inside, or over 2^31 bytes. For "
               "the numbers as text, use `format()`.",
               (double)i + 1);
    SET_STRING_ELT(text, i, Rf_mkCharLenCE(row, (int)length, CE_UTF8));
  }
  UNPROTECT(1);
  return text;
}

SEXP call_integer_text(SEXP x) {
  ct_tensor *tensor = ctr_unwrap(x, "x");
  SEXP text = PROTECT(new_strings(ct_numel(tensor)));
  tensor = ctr_checked(ct_on_host(tensor, CT_INT64, ct_column_major(tensor->shape.ndim)));
  for (R_xlen_t i = 0; i < XLENGTH(text); i++) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, ((const int64_t *)ct_data(tensor))[i]);
    SET_STRING_ELT(text, i, Rf_mkChar(digits));
  }
  UNPROTECT(1);
  return text;
}
