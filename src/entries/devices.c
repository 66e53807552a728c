// The entries that ask about devices.
#include "entries/entries.h"

#include <stdio.h>

#include "compute/transfer.h"
#include "cuda/cuda.h"

SEXP call_device(SEXP x) {
  return Rf_mkString(ct_device_of(ctr_unwrap(x, "input"))->name);
}

// Asks R for the folder in which compiled kernels are kept. Without one, they are compiled again in
// each R session.
static void find_kernel_store(ct_kernel_store *store) {
  SEXP call = PROTECT(Rf_lang1(Rf_install("kernel_store")));
  SEXP found = R_tryEvalSilent(call, ctr_namespace, NULL);
  if (found) {
    PROTECT(found);
    snprintf(store->folder, sizeof store->folder, "%s",
             Rf_translateChar(STRING_ELT(VECTOR_ELT(found, 0), 0)));
    store->room = (int64_t)Rf_asReal(VECTOR_ELT(found, 1));
    UNPROTECT(1);
  }
  UNPROTECT(1);
}

void ctr_init_devices(void) {
  ct_find_kernel_store = find_kernel_store;
}

// Returns the `models` of the GPUs, and a `detail`: the toolkit's version, or the reason why there
// is no GPU.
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
