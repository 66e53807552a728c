// The entries for settings. Those that take a list, `change`, return the setting as it was. If the
// list has an element, that becomes the new setting.
#include "entries/entries.h"

#include "core/cgroup.h"
#include "core/expr.h"
#include "core/faults.h"
#include "core/launch.h"
#include "core/parallel.h"
#include "linalg/blas.h"

// The columns of core/dtype_table.h that R needs, and the promotions as a matrix of names.
SEXP call_dtype_table(void) {
  static const char *const kinds[] = {"bool", "integer", "float", "complex"};
  enum { TEXTS = 6, NUMBERS = 3, N = CT_DTYPE_COUNT };
  SEXP table = PROTECT(
      Rf_mkNamed(VECSXP, (const char *[]){"name", "type", "kind", "compute", "npy", "safetensors",
                                          "size", "digits", "largest", "promotion", ""}));
  for (int j = 0; j < TEXTS + NUMBERS; j++)
    SET_VECTOR_ELT(table, j, Rf_allocVector(j < TEXTS ? STRSXP : REALSXP, N));
  SEXP promotion = SET_VECTOR_ELT(table, TEXTS + NUMBERS, Rf_allocMatrix(STRSXP, N, N));
  for (int i = 0; i < N; i++) {
    const ct_dtype_info *row = &ct_dtypes[i];
    const char *texts[] = {row->name,        row->type_name,
                           kinds[row->kind], ct_dtype_name(row->compute),
                           row->npy_code,    row->safetensors_code};
    const double numbers[] = {row->size, row->digits, row->largest};
    for (int j = 0; j < TEXTS; j++)
      SET_STRING_ELT(VECTOR_ELT(table, j), i, Rf_mkChar(texts[j]));
    for (int j = 0; j < NUMBERS; j++)
      REAL(VECTOR_ELT(table, TEXTS + j))[i] = numbers[j];
    for (int j = 0; j < N; j++)
      SET_STRING_ELT(promotion, i + N * j, Rf_mkChar(ct_dtypes[ct_promotions[i][j]].name));
  }
  UNPROTECT(1);
  return table;
}

SEXP call_threads(SEXP change) {
  int before = ct_get_threads();
  if (Rf_length(change) == 1) {
    int64_t threads = ctr_whole(VECTOR_ELT(change, 0), "n");
    if (threads < 1 || threads > CT_MAX_THREADS)
      CTR_FAIL(CT_ERROR_ARGUMENT, "`n` must be from 1 to %d, not %.0f.", CT_MAX_THREADS,
               (double)threads);
    ct_set_threads((int)threads);
  }
  return Rf_ScalarInteger(before);
}

SEXP call_default_dtype(SEXP change) {
  ct_dtype before = ct_default_float(), wanted;
  if (Rf_length(change) == 1) {
    ct_refuse_replay(CT_USES_SETTINGS);
    ctr_check(ct_dtype_parse(ctr_string(VECTOR_ELT(change, 0), "dtype"), &wanted) &&
              ct_set_default_float(wanted));
  }
  return Rf_mkString(ct_dtype_name(before));
}

SEXP call_instruction_set(SEXP change) {
  const char *before = ct_cpu.instruction_set();
  if (Rf_length(change) == 1)
    ctr_check(ct_cpu.choose_instruction_set(ctr_string(VECTOR_ELT(change, 0), "name")));
  return Rf_mkString(before);
}

SEXP call_defer_from(SEXP change) {
  int64_t before = ct_defer_from;
  if (Rf_length(change) == 1)
    ct_defer_from = ct_max(ctr_count(VECTOR_ELT(change, 0), "count"), 1);
  return ctr_sizes(&before, 1);
}

// For the tests. Returns what was left of the last countdown.
SEXP call_inject_fault(SEXP is_interrupt, SEXP countdown) {
  ct_fault kind = ctr_flag(is_interrupt, "is_interrupt") ? CT_FAULT_INTERRUPT : CT_FAULT_MEMORY;
  int64_t before = ct_fault_countdowns[kind];
  ct_fault_countdowns[kind] = ctr_count(countdown, "countdown");
  return ctr_sizes(&before, 1);
}

SEXP call_allocated(void) {
  return Rf_ScalarReal((double)ct_memory_requested());
}

// For the tests: the names of the operations, and how often a kernel was launched outside any
// operation.
SEXP call_dispatch_report(void) {
  int count = 0;
  for (const ct_registration *at = ct_registrations; at; at = at->next)
    count++;
  SEXP report = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"operations", "strays", ""}));
  SEXP names = SET_VECTOR_ELT(report, 0, Rf_allocVector(STRSXP, count));
  for (const ct_registration *at = ct_registrations; at; at = at->next)
    SET_STRING_ELT(names, --count, Rf_mkChar(at->operation->name));
  SET_VECTOR_ELT(report, 1, Rf_ScalarReal((double)ct_stray_launches));
  UNPROTECT(1);
  return report;
}

// For the tests: the limits that the files under `root` state.
SEXP call_cgroup_limits(SEXP root) {
  ct_limits limits = ct_cgroup_limits(ctr_string(root, "root"));
  return ctr_sizes((int64_t[]){limits.bytes, limits.spare_bytes, limits.cores}, 3);
}

SEXP call_info(void) {
  const char *names[] = {"instruction_sets", "openmp", "blas", "blas_kernel", ""};
  int count = 0;
  while (ct_cpu.usable_instruction_set(count))
    count++;
  SEXP info = PROTECT(Rf_mkNamed(VECSXP, names));
  SEXP usable = SET_VECTOR_ELT(info, 0, Rf_allocVector(STRSXP, count));
  for (int i = 0; i < count; i++)
    SET_STRING_ELT(usable, i, Rf_mkChar(ct_cpu.usable_instruction_set(i)));
  SET_VECTOR_ELT(info, 1, Rf_ScalarLogical(TRUE));
  SET_VECTOR_ELT(info, 2, Rf_mkString(ct_blas_name()));
  SET_VECTOR_ELT(info, 3, Rf_mkString(ct_blas_kernel()));
  UNPROTECT(1);
  return info;
}

SEXP call_collect(void) {
  ctr_close_slab();
  ctr_collect_fully();
  ct_settle_hoarding();
  return R_NilValue;
}
