#include "bridge/text.h"

#include <string.h>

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
  ct_tensor *out = ctr_checked(ct_empty(&ct_cpu, CT_INT8, &shape, ctr_string_order(shape.ndim)));
  for (R_xlen_t i = 0; i < XLENGTH(x); i++, vmaxset(mark)) {
    const char *string = utf8_at(x, i, arg);
    char *row = (char *)ct_data(out) + i * width;
    for (int64_t j = 0; j < width; j++)
      row[j] = *string ? *string++ : (char)0;
  }
  // A tape knows only of values that a kernel has written, so a kernel copies these.
  return ct_recorder_now() ? ctr_checked(ag_clone(out)) : out;
}
