#include "compute/revision.h"

#include <stdlib.h>

#include "compute/copy.h"
#include "compute/layout.h"
#include "compute/view.h"
#include "core/device.h"
#include "core/expr.h"
#include "core/memory.h"
#include "core/scope.h"

// What the revisions of one buffer share.
typedef struct {
  int64_t refs;
  const ct_buffer *buffer; // only compared
  int64_t outdated;        // how many old tensors still hold it
  int64_t bytes;           // that their revisions take
} series;

// Older revisions hold newer ones, so whatever no tensor needs is freed.
struct ct_revision {
  int64_t refs, bytes;
  series *series;
  ct_revision *next;      // NULL for the newest, which has none of the fields below
  ct_selection selection; // of the write that led to the next
  ct_tensor *overwritten;
};

static ct_revision *retain(ct_revision *revision) {
  revision->refs++;
  return revision;
}

static void release(void *object) {
  for (ct_revision *revision = object, *next; revision && --revision->refs == 0; revision = next) {
    if ((next = revision->next)) {
      ct_release(revision->overwritten);
      for (int d = 0; d < CT_MAX_DIMS; d++) {
        if (revision->selection.subscripts[d].positions)
          ct_release(revision->selection.subscripts[d].positions);
      }
    }
    revision->series->bytes -= revision->bytes;
    if (--revision->series->refs == 0)
      free(revision->series);
    free(revision);
  }
}

// For a tensor that lets go of its revision.
static void drop(ct_revision *revision) {
  if (revision && revision->next)
    revision->series->outdated--;
  release(revision);
}

// In the current scope. Without `shared`, it starts a series for `buffer`.
static ct_revision *new_revision(series *shared, const ct_buffer *buffer) {
  ct_revision *revision = ct_object_alloc(sizeof *revision);
  if (revision && !shared && (shared = ct_object_alloc(sizeof *shared)))
    *shared = (series){.buffer = buffer};
  if (!revision || !shared) {
    free(revision);
    return NULL;
  }
  shared->refs++;
  *revision = (ct_revision){.refs = 1, .series = shared};
  return ct_scope_own(revision, release);
}

static series *series_of(const ct_tensor *x, const ct_revision *revision) {
  bool continues =
      revision && revision->series->outdated > 0 && revision->series->buffer == ct_buffer_of(x);
  return continues ? revision->series : NULL;
}

static int64_t bytes_to_undo(const ct_tensor *x, const ct_selection *selection) {
  int64_t bytes = (int64_t)(sizeof(ct_revision) + sizeof(ct_tensor)) +
                  ct_shape_numel(&selection->shape) * ct_dtype_size(x->dtype);
  for (int d = 0; d < x->shape.ndim; d++) {
    if (selection->subscripts[d].positions)
      bytes += ct_buffer_of(selection->subscripts[d].positions)->bytes;
  }
  return bytes;
}

// Whether a new tensor may take over the buffer of `x`. Besides its holder, only the caller may
// hold `x`. A write to much of `x` makes a copy instead, which is cheaper and bounds the memory
// that a series takes.
static bool may_take_over(const ct_tensor *x, int64_t bytes, int holds, int64_t snapshots) {
  const ct_revision *revision = x->revision;
  const series *own = series_of(x, revision);
  const ct_buffer *buffer = ct_buffer_of(x);
  return x->refs == 1 + holds && !x->view && !buffer->is_pinned && !buffer->borrowed &&
         !(revision && revision->next) &&
         buffer->refs == 1 + snapshots + (own ? own->outdated : 0) && 4 * bytes < buffer->bytes &&
         bytes + (own ? own->bytes : 0) < buffer->bytes;
}

// The selected values in a buffer of their own. Nothing else that it makes outlasts it.
static ct_tensor *copy_of_selected(ct_tensor *x, const ct_selection *selection) {
  ct_scope scope = ct_scope_open();
  ct_tensor *copy = ct_independent(ct_take(ct_eval(x), selection));
  return ct_close_keeping(scope, &copy, 1) ? copy : NULL;
}

static void outdate(ct_revision *revision, ct_revision *next, const ct_selection *selection,
                    ct_tensor *overwritten, int64_t bytes) {
  revision->next = retain(next);
  revision->selection = *selection;
  for (int d = 0; d < CT_MAX_DIMS; d++) {
    if (selection->subscripts[d].positions)
      ct_retain(selection->subscripts[d].positions);
  }
  revision->overwritten = ct_retain(overwritten);
  revision->series->bytes += revision->bytes = bytes;
  revision->series->outdated++;
}

// Returns the revision that is to follow that of `x`. If `x` has none whose series goes on, it
// first gets one that starts a new series.
static ct_revision *plan_revision(ct_tensor *x) {
  ct_release_revision = drop;
  if (!series_of(x, x->revision)) {
    ct_revision *first = new_revision(NULL, ct_buffer_of(x));
    if (!first)
      return NULL;
    drop(x->revision);
    x->revision = retain(first);
  }
  return new_revision(x->revision->series, NULL);
}

ct_tensor *ct_revise(ct_tensor *x, const ct_selection *selection, ct_tensor *values) {
  int64_t bytes = bytes_to_undo(x, selection);
  ct_tensor *overwritten = NULL;
  if (may_take_over(x, bytes, 1, 0) && !(overwritten = copy_of_selected(x, selection)))
    return NULL;
  // The question is asked again, since allocation can run finalizers.
  if (!overwritten || !may_take_over(x, bytes, 1, 0)) {
    ct_tensor *copy = ct_clone(x, x->dtype, ct_order_like(x));
    return ct_put(copy, selection, values, false) ? copy : NULL;
  }
  ct_revision *next = plan_revision(x);
  ct_tensor *out = next ? ct_snapshot(x) : NULL;
  if (!out)
    return NULL;
  out->revision = retain(next);
  outdate(x->revision, next, selection, overwritten, bytes);
  return ct_put_in_shared(out, selection, values) ? out : NULL;
}

static int64_t bytes_to_undo_directly(const ct_tensor *x, int64_t count) {
  return (int64_t)(sizeof(ct_revision) + 2 * sizeof(ct_tensor)) +
         count * (ct_dtype_size(x->dtype) + (int64_t)sizeof(int64_t));
}

bool ct_may_write_directly(const ct_tensor *x, int64_t count, int holds, int64_t snapshots) {
  const ct_buffer *buffer = ct_buffer_of(x);
  return ct_is_pooled(buffer) && buffer->bytes == ct_numel(x) * ct_dtype_size(x->dtype) &&
         ct_is_dense_in(x, ct_order_like(x)) &&
         may_take_over(x, bytes_to_undo_directly(x, count), holds, snapshots);
}

bool ct_plan_write(ct_tensor *x, int64_t count, ct_planned_write *write) {
  const ct_shape shape = {1, {count}};
  write->positions = ct_empty(&ct_cpu, CT_INT64, &shape, ct_row_major());
  write->overwritten = ct_empty(&ct_cpu, x->dtype, &shape, ct_row_major());
  if (!write->positions || !write->overwritten)
    return false;
  ct_note_write(write->overwritten, x);
  return (write->next = plan_revision(x)) != NULL;
}

void ct_finish_write(ct_tensor *x, ct_tensor *result, const ct_planned_write *write) {
  const ct_selection selection = {
      write->positions->shape, x->shape.ndim > 1, {{.positions = write->positions}}};
  // The selections of later writes must mean the same elements for `x`.
  if (result->dtype == x->dtype && result->offset == x->offset &&
      ct_shape_equal(&result->shape, &x->shape) &&
      ct_strides_equal(&x->shape, result->strides, x->strides))
    result->revision = retain(write->next);
  outdate(x->revision, write->next, &selection, write->overwritten,
          bytes_to_undo_directly(x, ct_numel(write->positions)));
}

bool ct_is_outdated(const ct_tensor *x) {
  return x->revision && x->revision->next;
}

bool ct_restore(ct_tensor *x) {
  ct_revision *own = ct_scope_own(retain(x->revision), release);
  ct_tensor *values = own ? ct_clone(x, x->dtype, ct_order_like(x)) : NULL;
  int64_t count = 0;
  for (const ct_revision *at = own; at && at->next; at = at->next)
    count++;
  const ct_revision **writes = values ? ct_workspace(count + 1, sizeof(ct_revision *)) : NULL;
  if (!writes)
    return false;
  writes[0] = own;
  for (int64_t i = 1; i < count; i++)
    writes[i] = writes[i - 1]->next;
  while (count-- > 0) {
    ct_scope scope = ct_scope_open();
    bool undone = ct_put(values, &writes[count]->selection, writes[count]->overwritten, false);
    ct_scope_close(scope);
    if (!undone)
      return false;
  }
  // A finalizer may have restored it meanwhile.
  if (x->revision == own) {
    ct_adopt(x, values);
    drop(own);
    x->revision = NULL;
  }
  return true;
}
