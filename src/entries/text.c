// Tensors as text: the strings that int8 tensors hold, and the digits of integers, which doubles
// cannot always carry.
#include "entries/entries.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "bridge/text.h"
#include "compute/copy.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "core/memory.h"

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
  bytes = ctr_checked(ct_on_host(bytes, CT_INT8, ctr_string_order(strings.ndim)));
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
