// The entries that R/sparse*.R builds on, and the way there for any entry that meets a sparse
// tensor. Keys, values and sizes are kept in R, so nothing about them is taken on trust.
#include "bridge.h"

#include "ops/index.h"

SEXP ctr_divert_to_sparse(const char *entry, int count, const SEXP *arguments) {
  SEXP list = PROTECT(Rf_allocVector(VECSXP, count)), name = PROTECT(Rf_mkString(entry));
  for (int i = 0; i < count; i++)
    SET_VECTOR_ELT(list, i, arguments[i]);
  SEXP result = Rf_eval(PROTECT(Rf_lang3(Rf_install("sparse_entry"), name, list)), ctr_namespace);
  UNPROTECT(3);
  return result;
}

void ctr_refuse_sparse(SEXP x) {
  if (ctr_is_sparse(x))
    ctr_divert_to_sparse("none", 0, NULL);
}

static ct_tensor *on_cpu(ct_tensor *x) {
  if (ct_device_of(x) != &ct_cpu)
    CTR_FAIL(
        CT_ERROR_DEVICE,
        "Sparse tensors work on the cpu only, not on %s. Move the others with `$cpu()`, or use "
        "`$to_dense()`.",
        ct_device_of(x)->name);
  return x;
}

static void check_entries(ct_tensor *keys, ct_tensor *values) {
  if (on_cpu(keys)->shape.ndim != 1 || !ct_shape_equal(&keys->shape, &on_cpu(values)->shape))
    CTR_FAIL(CT_ERROR_FILE, "This sparse tensor is damaged: its indices and values do not match.");
}

// The keys and the size. `size` has -1 for a size that is to be found.
SEXP call_sparse_keys(SEXP indices, SEXP size) {
  ct_shape shape = ctr_per_dim(size, "size");
  ct_tensor *x = on_cpu(ctr_borrowed(indices, "indices"));
  if (x->shape.ndim != 2 || x->shape.size[0] != shape.ndim)
    CTR_FAIL(CT_ERROR_SHAPE,
             "`indices` must have a row for each of the %d dimensions and a column for each value, "
             "not shape %s. For a row for each value, use `t()`.",
             shape.ndim, ct_shape_text(&x->shape).text);
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"keys", "size", ""}));
  SET_VECTOR_ELT(result, 0, ctr_wrap(ct_sparse_keys(x, &shape)));
  SET_VECTOR_ELT(result, 1, ctr_sizes(shape.size, shape.ndim));
  UNPROTECT(1);
  return result;
}

SEXP call_coalesce(SEXP keys, SEXP values) {
  ct_coalesced c;
  ct_tensor *given[] = {ctr_unwrap(keys, "keys"), ctr_unwrap(values, "values")};
  check_entries(given[0], given[1]);
  ctr_check(ct_coalesce(given[0], &c));
  return ctr_wrap_list((const char *[]){"keys", "values", ""},
                       (ct_tensor *[]){c.keys, ctr_checked(ag_coalesced_values(&c, given[1]))});
}

SEXP call_sparse_product(SEXP keys, SEXP values, SEXP size, SEXP transposed, SEXP dense) {
  ct_shape shape = ctr_per_dim(size, "size");
  ct_tensor *entries = ctr_unwrap(values, "values"), *other = on_cpu(ctr_unwrap(dense, "dense"));
  ct_pattern pattern = {ctr_unwrap(keys, "keys"), shape.size[0], shape.size[1]};
  bool flipped = ctr_flag(transposed, "transposed");
  check_entries(pattern.keys, entries);
  if (shape.ndim != 2 || ct_min(pattern.rows, pattern.columns) < 0 || other->shape.ndim != 2 ||
      other->shape.size[0] != shape.size[!flipped])
    CTR_FAIL(CT_ERROR_FILE, "This sparse tensor is damaged: its size is not valid.");
  return ctr_wrap(ag_sparse_product(pattern, entries, flipped, other));
}
