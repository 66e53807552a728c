#include "bridge/trace.h"

#include <string.h>

#include "plan/record.h"

static uint64_t mix_bytes(uint64_t hash, const char *bytes, size_t count) {
  for (size_t at = 0; at < count; at += 8) {
    uint64_t word = 0;
    memcpy(&word, bytes + at, count - at < 8 ? count - at : 8);
    hash = ct_mix(hash, word);
  }
  return hash;
}

static uint64_t mix_value(uint64_t hash, SEXP x) {
  size_t length = Rf_isVector(x) ? (size_t)XLENGTH(x) : 0;
  hash = ct_mix(hash, length << 8 | (size_t)TYPEOF(x));
  R_CheckStack();
  for (size_t i = 0; TYPEOF(x) == VECSXP && i < length; i++)
    hash = mix_value(hash, VECTOR_ELT(x, (R_xlen_t)i));
  for (size_t i = 0; TYPEOF(x) == STRSXP && i < length; i++) {
    SEXP string = STRING_ELT(x, (R_xlen_t)i);
    hash = mix_bytes(hash, CHAR(string), (size_t)LENGTH(string));
  }
  size_t size = TYPEOF(x) == REALSXP ? 8 : TYPEOF(x) == INTSXP || TYPEOF(x) == LGLSXP ? 4 : 0;
  if (size == 0 || length == 0)
    return hash;
  // A long compact sequence is known by its length and its start.
  const char *data = DATAPTR_OR_NULL(x);
  if (!data && length > 4096)
    return mix_bytes(hash, (const char *)&(double){Rf_asReal(x)}, 8);
  return mix_bytes(hash, data ? data : DATAPTR_RO(x), length * size);
}

void ctr_trace_values(const SEXP *values, int count) {
  for (int i = 0; i < count; i++)
    ct_add_to_trace(mix_value(0, values[i]));
}
