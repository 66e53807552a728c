// What inst/include/ctensor.h calls. Each function packs its arguments and runs inside ctr_guard().
#include "entries/entries.h"

#include <ctensor.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/missing.h"
#include "compute/view.h"
#include "core/scope.h"

_Static_assert(CTENSOR_MAX_DIMS == CT_MAX_DIMS && sizeof(bool) == 1,
               "The header's constants are the engine's.");

typedef struct {
  SEXP x;
  void *data;
  ctensor_dtype dtype;
  int ndim;
  const int64_t *shape, *strides;
  const char *device;
  ct_lender lender;
  int64_t capacity;
  bool writable, strided;
  const ct_tensor *found;
  SEXP (*body)(void *);
} request;

static SEXP on_host(void *r) {
  return ctr_on_host(((request *)r)->body, r, NULL);
}

static SEXP run_request(SEXP (*body)(void *), request *r) {
  r->body = body;
  PROTECT(r->x ? r->x : R_NilValue);
  SEXP result = ctr_guard(on_host, r);
  UNPROTECT(1);
  return result;
}

static ct_tensor *tensor_of(const request *r) {
  return ctr_unwrap(r->x ? r->x : R_NilValue, "x");
}

static ct_dtype checked_dtype(const request *r) {
  ct_dtype dtype = ct_dtype_with_code((int)r->dtype);
  if (dtype == CT_AUTO)
    CTR_FAIL(CT_ERROR_DTYPE, "%d is no ctensor_dtype.", (int)r->dtype);
  return dtype;
}

static ct_shape checked_shape(const request *r) {
  if (r->ndim < 0 || (r->ndim > 0 && !r->shape))
    CTR_FAIL(CT_ERROR_SHAPE, "`shape` must point to `ndim` sizes, and `ndim` is %d.", r->ndim);
  ctr_check(ct_rank_check(r->ndim));
  ct_shape shape = {.ndim = r->ndim};
  for (int d = 0; d < r->ndim; d++)
    shape.size[d] = r->shape[d];
  ctr_check(ct_shape_check(&shape));
  return shape;
}

// An empty array need have no address.
static void *checked_array(const request *r, const ct_shape *shape) {
  static ct_value nothing;
  if (ct_shape_numel(shape) == 0)
    return &nothing;
  if (!r->data || (uintptr_t)r->data % (uintptr_t)ct_dtype_size(ct_real_of(checked_dtype(r))) != 0)
    CTR_FAIL(CT_ERROR_ARGUMENT, "The array is NULL, or not aligned for %s.",
             ct_dtype_name(checked_dtype(r)));
  return r->data;
}

// Queries

static SEXP store_tensor_in_request(void *r) {
  ((request *)r)->found = tensor_of(r);
  return R_NilValue;
}

// The tensor stays valid after the guard has closed its scope, because the R object holds it.
static const ct_tensor *unwrap_in_guard(SEXP x) {
  request r = {.x = x};
  run_request(store_tensor_in_request, &r);
  return r.found;
}

static bool is_tensor(SEXP x) {
  return x && (ctr_is_tensor(x) || ctr_is_sparse(x));
}

static ctensor_dtype dtype_of(SEXP x) {
  return (ctensor_dtype)ct_dtypes[unwrap_in_guard(x)->dtype].code;
}

static const char *device_of(SEXP x) {
  return ct_device_of(unwrap_in_guard(x))->name;
}

static int64_t numel(SEXP x) {
  return ct_numel(unwrap_in_guard(x));
}

static int shape_of(SEXP x, int64_t *shape, int64_t *strides) {
  ct_window window = ct_window_of(unwrap_in_guard(x));
  for (int d = 0; d < window.shape.ndim; d++) {
    if (shape)
      shape[d] = window.shape.size[d];
    if (strides)
      strides[d] = window.strides[d];
  }
  return window.shape.ndim;
}

// New tensors

static SEXP copy_array(void *data) {
  const request *r = data;
  ct_shape shape = checked_shape(r);
  ct_dtype dtype = checked_dtype(r);
  // Logicals are read as bytes, so that the cast leaves nothing but 0 and 1.
  ct_tensor *array = ct_borrow(checked_array(r, &shape), dtype == CT_BOOL ? CT_UINT8 : dtype,
                               &shape, ct_row_major());
  ct_tensor *x = ct_empty(ctr_device_named(r->device, &ct_cpu), dtype, &shape, ct_row_major());
  ctr_check(ct_store(x, ct_look_for_na(array)));
  return ctr_wrap(x);
}

static SEXP from_array(const void *data, ctensor_dtype dtype, int ndim, const int64_t *shape,
                       const char *device) {
  return run_request(
      copy_array,
      &(request){
          .data = (void *)data, .dtype = dtype, .ndim = ndim, .shape = shape, .device = device});
}

static void give_back(void *lender) {
  const ct_lender *own = lender;
  if (own->release)
    own->release(own->context);
}

// If the strides are not row-major, the tensor is a view of a vector that covers all the memory
// that they span.
static SEXP borrow_array(void *data) {
  request *r = data;
  ctr_check(ct_scope_own(&r->lender, give_back) != NULL);
  ct_shape shape = checked_shape(r), span = {1, {ct_shape_numel(&shape) > 0}};
  ct_window window = ct_whole_window(&shape);
  bool is_view =
      r->strides && span.size[0] && !ct_strides_equal(&shape, r->strides, window.strides);
  for (int d = 0; is_view && d < shape.ndim; d++)
    window.strides[d] = shape.size[d] > 1 ? r->strides[d] : 1;
  ctr_check(ct_check_window(&window, &(ct_shape){1, {CT_MAX_NUMEL}}));
  for (int d = 0; d < shape.ndim; d++)
    span.size[0] += (shape.size[d] - 1) * window.strides[d];
  ct_tensor *x = ctr_checked(ct_borrow(checked_array(r, &shape), checked_dtype(r),
                                       is_view ? &span : &shape, ct_row_major()));
  ct_buffer_of(x)->is_pinned = true;
  ct_buffer_of(x)->lender = r->lender;
  r->lender.release = NULL;
  x = ctr_checked(is_view ? ag_view_of(x, &window) : x);
  if (x->dtype == CT_BOOL) {
    ct_tensor *bytes = ctr_checked(ct_snapshot(x));
    bytes->dtype = CT_UINT8;
    ctr_check(ct_refuse(bytes, ct_binary(CT_OP_gt, bytes, ct_scalar_int(1)), CT_ERROR_VALUE,
                        "The array", "but a bool is 0 or 1."));
  }
  return ctr_wrap_alias(x);
}

static SEXP from_blob(void *data, ctensor_dtype dtype, int ndim, const int64_t *shape,
                      const int64_t *strides, void (*release)(void *), void *context) {
  return run_request(borrow_array, &(request){.data = data,
                                              .dtype = dtype,
                                              .ndim = ndim,
                                              .shape = shape,
                                              .strides = strides,
                                              .lender = {release, context}});
}

static SEXP fill_new(void *data) {
  const request *r = data;
  ct_shape shape = checked_shape(r);
  ct_tensor *x =
      ct_empty(ctr_device_named(r->device, &ct_cpu), checked_dtype(r), &shape, ct_row_major());
  ctr_check(ct_store(x, ct_scalar_int(0)));
  return ctr_wrap(x);
}

static SEXP zeros(ctensor_dtype dtype, int ndim, const int64_t *shape, const char *device) {
  return run_request(fill_new,
                     &(request){.dtype = dtype, .ndim = ndim, .shape = shape, .device = device});
}

// Copies

static SEXP convert(void *data) {
  const request *r = data;
  ct_tensor *x = tensor_of(r);
  return ctr_wrap(ag_converted(x, checked_dtype(r), ctr_device_named(r->device, ct_device_of(x))));
}

static SEXP converted(SEXP x, ctensor_dtype dtype, const char *device) {
  return run_request(convert, &(request){.x = x, .dtype = dtype, .device = device});
}

// Unwraps a tensor whose values are handed to C. What C computes from them has no gradient, so a
// watched tensor is refused.
static ct_tensor *values_of(const request *r) {
  ct_tensor *x = tensor_of(r);
  if (ag_tracks(&x, 1)) {
    SEXP action = PROTECT(Rf_mkString("read by C code"));
    Rf_eval(PROTECT(Rf_lang3(Rf_install("refuse_if_watched"), r->x, action)), ctr_namespace);
    UNPROTECT(2);
  }
  return x;
}

static SEXP fill_array(void *data) {
  const request *r = data;
  ct_tensor *x = values_of(r);
  if (r->capacity < ct_numel(x))
    CTR_FAIL(CT_ERROR_SHAPE, "The tensor has %.0f elements, but `capacity` is %.0f.",
             (double)ct_numel(x), (double)r->capacity);
  ct_tensor *out =
      ct_borrow(checked_array(r, &x->shape), checked_dtype(r), &x->shape, ct_row_major());
  // The caller's array may be the very memory of `x`.
  x = ct_buffer_of(x)->is_pinned ? ct_independent(x) : x;
  ctr_check(out && ct_check_range(x, out->dtype, "The tensor") && ct_store(out, x));
  return R_NilValue;
}

static void copy_to(SEXP x, void *out, ctensor_dtype dtype, int64_t capacity) {
  run_request(fill_array, &(request){.x = x, .data = out, .dtype = dtype, .capacity = capacity});
}

// Access

static SEXP pin(void *data) {
  request *r = data;
  ct_tensor *x = values_of(r);
  ct_dtype wanted = checked_dtype(r);
  if (x->dtype != wanted && !(x->dtype == CT_BOOL && wanted == CT_UINT8 && !r->writable))
    CTR_FAIL(CT_ERROR_DTYPE,
             "C code asked for %s data, but the tensor is %s. Convert it with `$to(\"%s\")` in R, "
             "or with ctensor_cast() or ctensor_copy_to() in C.",
             ct_dtype_name(wanted), ct_dtype_name(x->dtype), ct_dtype_name(wanted));
  if (ct_device_of(x) != &ct_cpu)
    CTR_FAIL(CT_ERROR_DEVICE,
             "C code asked for the data of a tensor on %s. Move it with `$cpu()` in R, or use "
             "ctensor_copy_to() in C.",
             ct_device_of(x)->name);
  if (!r->strided && !ct_is_contiguous(x))
    CTR_FAIL(CT_ERROR_SHAPE, "C code asked for the data of a view that is not contiguous. Copy it "
                             "with `$contiguous()` in R, or with ctensor_contiguous() in C.");
  if (r->writable && ag_tracks(&x, 1))
    CTR_FAIL(CT_ERROR_GRADIENT, "C code asked to write to a tensor that requires grad. Use "
                                "`with_no_grad()` or `$detach()`.");
  ctr_check((!r->writable || ct_check_writable(x)) && ct_pin(x));
  r->data = ct_data(x);
  return R_NilValue;
}

static void *data_of(SEXP x, ctensor_dtype dtype, bool writable, bool strided) {
  request r = {.x = x, .dtype = dtype, .writable = writable, .strided = strided};
  run_request(pin, &r);
  return r.data;
}

static const ctensor_table_ *table_for(int version) {
  static const ctensor_table_ table = {is_tensor, dtype_of,   device_of, numel,
                                       shape_of,  from_array, from_blob, zeros,
                                       converted, copy_to,    data_of};
  if (version > CTENSOR_API_VERSION)
    CTR_FAIL(CT_ERROR_UNSUPPORTED,
             "This package was built for version %d of ctensor's C interface, and the installed "
             "ctensor has version %d. Update ctensor.",
             version, CTENSOR_API_VERSION);
  return &table;
}

void ctr_register_c_interface(void) {
  R_RegisterCCallable("ctensor", "ctensor_api", (DL_FUNC)(void (*)(void))table_for);
}
