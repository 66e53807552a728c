// Tensors and buffers.
//
// A tensor is a shape and strides over a buffer. A buffer with several owners is never written:
// the writer moves to another. So a new tensor over the same buffer is a free copy.
// A buffer can be pending: it holds the expression for its values instead of the values.
// A view does not own the buffer. It holds its base, and moves with it (compute/view.h).
#ifndef CT_TENSOR_H
#define CT_TENSOR_H

#include "core/dtype.h"
#include "core/scope.h"
#include "core/shape.h"

typedef struct ct_device ct_device;
typedef struct ct_expr ct_expr;

// Whom to tell when borrowed memory is no longer used. `release` may be NULL.
typedef struct {
  void (*release)(void *context);
  void *context;
} ct_lender;

// Bounds on integers.
typedef struct {
  double low, high;
} ct_range;

typedef enum { CT_RANGE_UNKNOWN, CT_RANGE_DERIVED, CT_RANGE_MEASURED } ct_range_source;

typedef struct {
  int64_t refs;
  int64_t readers; // how many of those references are pending expressions'
  const ct_device *device;
  void *data; // NULL while pending
  int64_t bytes;
  ct_expr *pending;
  bool borrowed; // `data` is someone else's, and outlives the buffer
  // Code outside the engine holds `data`, and may write to it between any two calls. So the base
  // never moves to another buffer, and no copy or expression that outlives a call shares this one.
  bool is_pinned;
  ct_lender lender;
  int64_t mark;    // see plan/inputs.h
  int64_t sampled; // how many elements have been taken by rows that do not run along memory
  // Notes that spare R's operators a look at the values; see compute/missing.h and compute/range.h.
  bool may_hold_na;
  ct_range_source range_source;
  ct_range range;
  int64_t moves_in;    // see autograd/sparsity.h
  bool *saw_nonfinite; // unless NULL, a map on the CPU sets it if it writes a NaN or an infinity
} ct_buffer;

typedef struct ct_tensor ct_tensor;

typedef struct {
  ct_tensor *base;  // never a view itself
  ct_window window; // over the base
  ct_tensor *previous, *next;
} ct_view;

// What src/autograd knows about a tensor. A new tensor has none, a snapshot included.
typedef struct ct_node ct_node;
typedef struct {
  ct_node *node;
  ct_tensor *grad;
  ct_node *frozen;    // the node of a leaf, for as long as it does not require grad
  int64_t version;    // how many nodes a base has had; for a view, the count that its node matches
  int64_t stepped_at; // ag_grads_given when an optimizer used this gradient; 0 after any write
  bool is_detached;   // a view that does not follow the history of its base
  bool is_unrecorded; // a view that is detached only because it was made while nothing was recorded
} ct_history;

typedef struct ct_revision ct_revision;

// Set by the layers that know these parts of a tensor.
extern void (*ct_release_history)(ct_tensor *x);
extern void (*ct_release_revision)(ct_revision *revision);

struct ct_tensor {
  int64_t refs;
  ct_buffer *buffer;
  ct_view *view;         // NULL unless it is one
  ct_tensor *first_view; // of those that have this base
  ct_history history;
  ct_revision *revision; // see compute/revision.h
  int64_t mark;          // see plan/inputs.h
  int64_t id;            // 0 until a graph has seen it, and then unique
  ct_dtype dtype;
  // Made from a single number of the host language, as bool, int64 or float64. It takes its
  // precision from the other operands of an operation.
  bool is_scalar;
  bool is_subscript; // made by R's `[`, and perhaps held by no variable
  int64_t offset;
  ct_shape shape;
  int64_t strides[CT_MAX_DIMS];
};

static inline ct_buffer *ct_buffer_of(const ct_tensor *x) {
  return x->buffer;
}

static inline const ct_device *ct_device_of(const ct_tensor *x) {
  return ct_buffer_of(x)->device;
}

static inline int64_t ct_numel(const ct_tensor *x) {
  return ct_shape_numel(&x->shape);
}

static inline ct_order ct_order_like(const ct_tensor *x) {
  return ct_order_of(&x->shape, x->strides);
}

// The first element of a tensor that is not pending.
static inline void *ct_data(const ct_tensor *x) {
  return (char *)ct_buffer_of(x)->data + x->offset * ct_dtype_size(x->dtype);
}

// Whether the data are from the device's pool, and neither borrowed nor mapped from a file.
static inline bool ct_is_pooled(const ct_buffer *buffer) {
  return buffer->data && !buffer->borrowed && !buffer->lender.release;
}

// `x` may be NULL.
static inline bool ct_may_hold_na(const ct_tensor *x) {
  return x && ct_buffer_of(x)->may_hold_na && ct_is_inexact(x->dtype);
}

// For whatever writes values of `source` to `out`, which may have had others.
static inline void ct_note_write(const ct_tensor *out, const ct_tensor *source) {
  ct_buffer_of(out)->may_hold_na |= ct_may_hold_na(source);
  ct_buffer_of(out)->range_source = CT_RANGE_UNKNOWN;
}

ct_buffer *ct_buffer_retain(ct_buffer *buffer);
void ct_buffer_release(ct_buffer *buffer);
bool ct_buffer_allocate(ct_buffer *buffer);

ct_tensor *ct_retain(ct_tensor *x);
void ct_release(ct_tensor *x);

static inline ct_tensor *ct_base_of(ct_tensor *x) {
  return x->view ? x->view->base : x;
}

// The functions below return tensors that belong to the current scope.

// One more reference to `x`.
ct_tensor *ct_hold(ct_tensor *x);
// Closes an inner scope, but for these tensors. False if one of them is NULL.
bool ct_close_keeping(ct_scope scope, ct_tensor *const *kept, int count);
// Dense, with a buffer that has neither data nor an expression yet.
ct_tensor *ct_unallocated(const ct_device *device, ct_dtype dtype, const ct_shape *shape,
                          ct_order order);
// Dense and uninitialised.
ct_tensor *ct_empty(const ct_device *device, ct_dtype dtype, const ct_shape *shape, ct_order order);
// Dense, over host memory. Neither it nor a pending result made from it may outlive that memory.
ct_tensor *ct_borrow(void *data, ct_dtype dtype, const ct_shape *shape, ct_order order);
// A copy that shares the buffer. The caller may change its shape, strides and offset.
ct_tensor *ct_snapshot(const ct_tensor *x);
// A view whose strides and offset in memory are for the caller to set.
ct_tensor *ct_unplaced_view(ct_tensor *base, const ct_window *window);

ct_tensor *ct_scalar_bool(bool value);
ct_tensor *ct_scalar_int(int64_t value);
ct_tensor *ct_scalar(double value);

// Whether the elements fill a range of memory without gaps, in that order.
bool ct_is_dense_in(const ct_tensor *x, ct_order order);

#endif
