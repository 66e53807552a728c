// Devices by name, and the entries that ask about them.
#include "bridge.h"

#include <stdlib.h>
#include <string.h>

#include "cuda/cuda.h"
#include "ops/transfer.h"

const ct_device *ctr_device_named(const char *name, const ct_device *fallback) {
  if (!name || strcmp(name, ct_cpu.name) == 0)
    return name ? &ct_cpu : fallback;
  bool has_index = strncmp(name, "cuda:", 5) == 0 && name[5] && strlen(name) < 15 &&
                   name[5 + strspn(name + 5, "0123456789")] == 0;
  if (!has_index && strcmp(name, "cuda") != 0)
    CTR_FAIL(CT_ERROR_DEVICE, "`device` must be \"cpu\", \"cuda\" or \"cuda:N\", not \"%.60s\".",
             name);
  const ct_device *device = ct_cuda_device(has_index ? strtoll(name + 5, NULL, 10) : 0);
  ctr_check(device != NULL);
  return device;
}

const ct_device *ctr_device(SEXP x, const ct_device *fallback) {
  if (x != R_NilValue && (!Rf_isString(x) || XLENGTH(x) != 1))
    CTR_FAIL(CT_ERROR_DEVICE, "`device` must be \"cpu\", \"cuda\" or \"cuda:N\", not %s.",
             ctr_describe(x).text);
  return ctr_device_named(x == R_NilValue ? NULL : CHAR(STRING_ELT(x, 0)), fallback);
}

SEXP call_device(SEXP x) {
  return Rf_mkString(ct_device_of(ctr_unwrap(x, "input"))->name);
}

// The models of the GPUs, with the toolkit's version or the reason why there is none.
SEXP call_cuda_info(void) {
  int count = ct_cuda_count();
  SEXP detail =
      PROTECT(count > 0 ? Rf_ScalarInteger(ct_cuda_version()) : Rf_mkString(ct_last_message()));
  SEXP info = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"models", "detail", ""}));
  SEXP models = SET_VECTOR_ELT(info, 0, Rf_allocVector(STRSXP, count));
  for (int i = 0; i < count; i++)
    SET_STRING_ELT(models, i, Rf_mkChar(ct_cuda_model(i)));
  SET_VECTOR_ELT(info, 1, detail);
  UNPROTECT(2);
  return info;
}

// The CPU, then the GPUs that are in use.
static int list_devices(const ct_device *devices[1 + CT_MAX_GPUS]) {
  int count = 0;
  devices[count++] = &ct_cpu;
  for (int i = 0; i < CT_MAX_GPUS; i++)
    count += (devices[count] = ct_cuda_started(i)) != NULL;
  return count;
}

SEXP call_memory(void) {
  const ct_device *devices[1 + CT_MAX_GPUS];
  int count = list_devices(devices);
  SEXP columns = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"device", "live", "cached", ""}));
  for (int j = 0; j < 3; j++)
    SET_VECTOR_ELT(columns, j, Rf_allocVector(j ? REALSXP : STRSXP, count));
  for (int i = 0; i < count; i++) {
    SET_STRING_ELT(VECTOR_ELT(columns, 0), i, Rf_mkChar(devices[i]->name));
    ct_memory_stats stats = devices[i]->report(devices[i]);
    REAL(VECTOR_ELT(columns, 1))[i] = (double)stats.live_bytes;
    REAL(VECTOR_ELT(columns, 2))[i] = (double)stats.cached_bytes;
  }
  UNPROTECT(1);
  return columns;
}

SEXP call_empty_cache(void) {
  const ct_device *devices[1 + CT_MAX_GPUS];
  for (int i = 0, count = list_devices(devices); i < count; i++)
    ctr_check(devices[i]->empty_cache(devices[i]));
  return R_NilValue;
}
