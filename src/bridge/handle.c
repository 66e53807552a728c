// The R object of a tensor:
//
//   object (no vector, so that code which does not know it fails instead of misreading it)
//     attribute "ctensor": external pointer to the ct_tensor
//       tag: the namespace, so that unserializing a tensor loads the package
//       protected: ALTREP raw vector, whose bytes are the stored form, made on demand
//         data1: the external pointer     data2: the slab that owns the ct_tensor
//
// Serialization drops the address and keeps the bytes, from which the first use revives the tensor.
//
// The attribute of a sparse tensor is an environment instead, which R/sparse.R manages.
#include "bridge/handle.h"

#include <R_ext/Altrep.h>
#include <stdlib.h>

#include "compute/revision.h"
#include "core/expr.h"
#include "core/memory.h"
#include "cuda/cuda.h"
#include "io/stored.h"
#include "plan/record.h"

// A finalizer costs more than a small operation, so small tensors share one.
enum { SLAB_TENSORS = 32, SLAB_BYTES = 16384, SMALL_BYTES = 4096 };

typedef struct slab {
  struct slab *next, **link; // in the list of all
  SEXP owner;
  int count;
  int64_t bytes;
  ct_tensor *tensors[SLAB_TENSORS];
} slab;

SEXP ctr_names_symbol;
static R_altrep_class_t stored_class;
static SEXP prototype, pointer_symbol, fuse_symbol;
static SEXP open_slab; // a list of one
static slab *all_slabs;
static ct_recycler spare_slabs = {.bytes = sizeof(slab)};

// Slabs

// By the time that R has collected them, the tensors have left the cache. Asking for all of them
// at once lets those waits overlap.
static void prefetch_parts(const slab *tensors) {
  for (int i = 0; i < tensors->count; i++) {
    __builtin_prefetch(tensors->tensors[i], 1);
    __builtin_prefetch(&tensors->tensors[i]->revision, 1);
  }
  for (int i = 0; i < tensors->count; i++) {
    __builtin_prefetch(ct_buffer_of(tensors->tensors[i]), 1);
    __builtin_prefetch(&ct_buffer_of(tensors->tensors[i])->lender, 1);
  }
  for (int i = 0; i < tensors->count; i++) {
    const ct_buffer *buffer = ct_buffer_of(tensors->tensors[i]);
    if (ct_is_pooled(buffer))
      __builtin_prefetch((char *)buffer->data - 1, 1); // the pool's header
  }
}

static void release_slab(SEXP owner) {
  slab *tensors = R_ExternalPtrAddr(owner);
  R_ClearExternalPtr(owner);
  if (!tensors)
    return;
  if ((*tensors->link = tensors->next))
    tensors->next->link = tensors->link;
  prefetch_parts(tensors);
  for (int i = 0; i < tensors->count; i++)
    ct_release(tensors->tensors[i]);
  ct_recycler_put(&spare_slabs, tensors);
}

static SEXP new_slab(void) {
  SEXP owner = PROTECT(R_MakeExternalPtr(NULL, R_NilValue, R_NilValue));
  R_RegisterCFinalizer(owner, release_slab);
  slab *tensors = ct_recycler_take(&spare_slabs);
  if (!tensors)
    ctr_raise();
  tensors->link = &all_slabs;
  if ((tensors->next = all_slabs))
    all_slabs->link = &tensors->next;
  all_slabs = tensors;
  tensors->owner = owner;
  tensors->count = 0;
  tensors->bytes = 0;
  R_SetExternalPtrAddr(owner, tensors);
  UNPROTECT(1);
  return owner;
}

void ctr_close_slab(void) {
  SET_VECTOR_ELT(open_slab, 0, R_NilValue);
}

void ctr_hang_on_handles(SEXP (*add)(const ct_tensor *x, SEXP list, void *data), void *data) {
  for (const slab *tensors = all_slabs; tensors; tensors = tensors->next) {
    SEXP list = R_NilValue;
    for (int i = 0; add && i < tensors->count; i++)
      list = add(tensors->tensors[i], list, data);
    R_SetExternalPtrTag(tensors->owner, list);
  }
}

// Gives a slab a reference to `x`, and returns the external pointer that owns the slab.
static SEXP add_to_slab(ct_tensor *x) {
  const ct_buffer *buffer = ct_buffer_of(x);
  int64_t bytes = buffer->bytes + (x->history.node ? x->history.node->weight : 0);
  bool is_small = !buffer->pending && !buffer->is_pinned && bytes <= SMALL_BYTES;
  SEXP owner = is_small ? VECTOR_ELT(open_slab, 0) : R_NilValue;
  if (owner == R_NilValue)
    owner = new_slab();
  slab *tensors = R_ExternalPtrAddr(owner);
  tensors->tensors[tensors->count++] = ct_retain(x);
  tensors->bytes += bytes;
  if (is_small) {
    bool is_full = tensors->count == SLAB_TENSORS || tensors->bytes > SLAB_BYTES;
    SET_VECTOR_ELT(open_slab, 0, is_full ? R_NilValue : owner);
  }
  return owner;
}

// Pointers

static void attach(SEXP pointer, ct_tensor *x) {
  R_SetExternalPtrProtected(pointer, R_new_altrep(stored_class, pointer, PROTECT(add_to_slab(x))));
  R_SetExternalPtrAddr(pointer, x);
  UNPROTECT(1);
}

static SEXP report_move(void *index) {
  SEXP cause = PROTECT(Rf_mkString(ct_last_message()));
  SEXP number = PROTECT(Rf_ScalarInteger(*(int *)index));
  Rf_eval(PROTECT(Rf_lang3(Rf_install("report_missing_gpu"), number, cause)), ctr_namespace);
  UNPROTECT(3);
  return R_NilValue;
}

static const ct_device *gpu_or_cpu(int index) {
  const ct_device *gpu = ct_cuda_device(index);
  return gpu ? gpu : ctr_run_shielded(report_move, &index) ? &ct_cpu : NULL;
}

static SEXP revive(void *pointer) {
  SEXP stored = R_ExternalPtrProtected(pointer);
  attach(pointer, ctr_checked(ct_stored_read(RAW(stored), XLENGTH(stored), gpu_or_cpu)));
  return R_NilValue;
}

static ct_tensor *tensor_at(SEXP pointer) {
  SEXP stored = R_ExternalPtrProtected(pointer);
  if (ALTREP(stored) && R_altrep_inherits(stored, stored_class) &&
      R_altrep_data1(stored) == pointer) {
    if (!R_ExternalPtrAddr(R_altrep_data2(stored)))
      CTR_FAIL(CT_ERROR_ARGUMENT, "This tensor was garbage collected before a finalizer used it.");
    ct_tensor *x = ctr_checked(ct_hold(R_ExternalPtrAddr(pointer)));
    if (ct_recorder_now())
      ct_note_used(x);
    ctr_check(!ct_is_outdated(x) || ag_restore(x));
    return x;
  }
  if (R_ExternalPtrAddr(pointer) || TYPEOF(stored) != RAWSXP)
    CTR_FAIL(CT_ERROR_FILE, "This tensor is damaged: it holds no values.");
  ctr_on_host(revive, pointer, NULL);
  return R_ExternalPtrAddr(pointer);
}

// The stored form

// Serialization asks for the bytes piece by piece, so the last ones are kept until the next call.
static struct {
  SEXP owner;
  uint8_t *bytes;
} last_stored;

static void forget_stored(void) {
  ctr_before_next_call = NULL;
  if (last_stored.bytes)
    ct_memory_free(last_stored.bytes);
  last_stored.owner = NULL;
  last_stored.bytes = NULL;
}

static R_xlen_t stored_length(SEXP stored) {
  bool is_alive = R_ExternalPtrAddr(R_altrep_data2(stored)) != NULL;
  return is_alive ? (R_xlen_t)ct_stored_size(R_ExternalPtrAddr(R_altrep_data1(stored))) : 0;
}

static SEXP write_stored(void *stored) {
  ct_tensor *x = tensor_at(R_altrep_data1(stored));
  uint8_t *bytes = ct_memory_alloc(ct_stored_size(x));
  ctr_check(bytes != NULL);
  bool written = ct_stored_write(x, bytes);
  forget_stored();
  ctr_before_next_call = forget_stored;
  last_stored.bytes = bytes;
  ctr_check(written);
  last_stored.owner = stored;
  return R_NilValue;
}

static SEXP write_on_host(void *stored) {
  return ctr_on_host(write_stored, stored, NULL);
}

static void *stored_bytes(SEXP stored, Rboolean writable) {
  (void)writable;
  if (last_stored.owner != stored)
    ctr_guard(write_on_host, stored);
  return last_stored.bytes;
}

// Objects

// Uncompiled, R's `for` takes the first field of any object for its length, and runs no rounds if
// that happens to be 0. Rf_allocSExp() fills the field, so that the loop is an error, but later
// versions of R do not let it make this type.
static SEXP new_object(void) {
#if R_VERSION < R_Version(4, 4, 0)
  SEXP object = PROTECT(Rf_allocSExp(S4SXP));
  SHALLOW_DUPLICATE_ATTRIB(object, prototype);
  UNPROTECT(1);
  return object;
#else
  return Rf_shallow_duplicate(prototype);
#endif
}

SEXP ctr_object_for(SEXP pointer) {
  SEXP object = PROTECT(new_object());
  Rf_setAttrib(object, pointer_symbol, pointer);
  UNPROTECT(1);
  return object;
}

SEXP ctr_pointer_of(SEXP x) {
  return TYPEOF(x) == S4SXP ? Rf_getAttrib(x, pointer_symbol) : R_NilValue;
}

ct_tensor *ctr_try_unwrap(SEXP x) {
  SEXP pointer = ctr_pointer_of(x);
  return TYPEOF(pointer) == EXTPTRSXP ? tensor_at(pointer) : NULL;
}

static bool may_defer(void) {
  SEXP option = Rf_GetOption1(fuse_symbol);
  return option == R_NilValue || Rf_asLogical(option) != FALSE;
}

SEXP ctr_wrap_alias(ct_tensor *x) {
  if (ct_buffer_of(ctr_checked(x))->pending && !may_defer())
    ctr_checked(ct_eval(x));
  if (ct_is_taping)
    ct_note_made(x);
  SEXP pointer = PROTECT(R_MakeExternalPtr(NULL, ctr_namespace, R_NilValue));
  attach(pointer, x);
  SEXP object = ctr_object_for(pointer);
  UNPROTECT(1);
  return object;
}

SEXP ctr_wrap(ct_tensor *x) {
  return ctr_wrap_alias(ag_independent(x));
}

void ctr_register_handles(DllInfo *dll) {
  stored_class = R_make_altraw_class("stored", "ctensor", dll);
  R_set_altrep_Length_method(stored_class, stored_length);
  R_set_altvec_Dataptr_method(stored_class, stored_bytes);
}

void ctr_init_handles(void) {
  pointer_symbol = Rf_install("ctensor");
  ctr_names_symbol = Rf_install("ctensor_names");
  fuse_symbol = Rf_install("ctensor.fuse");
  R_PreserveObject(open_slab = Rf_allocVector(VECSXP, 1));
  R_PreserveObject(prototype = Rf_asS4(PROTECT(Rf_allocS4Object()), FALSE, 0));
  Rf_setAttrib(prototype, R_ClassSymbol, PROTECT(Rf_mkString("ctensor")));
  UNPROTECT(2);
}
