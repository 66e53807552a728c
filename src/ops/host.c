// Values on their way between tensors and the program that embeds the engine.
#include <string.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/missing.h"
#include "compute/reduce.h"
#include "compute/revision.h"
#include "compute/transfer.h"
#include "core/launch.h"
#include "ops/mapping.h"

typedef struct {
  ct_tensor *values, *missing;
  ct_dtype dtype;
  bool is_implied;
  const char *name;
} importing;

static ct_tensor *import(ct_invocation *call) {
  const importing *to = call->arguments;
  ct_tensor *values = to->values, *missing = to->missing;
  // Only the rounding of integers is checked here. Any other loss shows below, as an infinity.
  if (to->is_implied && !ct_is_inexact(values->dtype) && ct_real_of(to->dtype) == CT_FLOAT32 &&
      !ct_check_narrowing(values, to->dtype, to->name))
    return NULL;
  if (missing)
    values = ct_where(ct_binary(CT_OP_eq, values, ct_scalar_int(ct_dtypes[values->dtype].min)),
                      missing, ct_cast(values, to->dtype == CT_FLOAT32 ? CT_FLOAT32 : CT_FLOAT64));
  if (!ct_check_range(values, to->dtype, to->name))
    return NULL;
  ct_tensor *out =
      ct_empty(&ct_cpu, to->dtype, &values->shape, ct_column_major(values->shape.ndim));
  if (!out)
    return NULL;
  // Watching the copy costs next to nothing, where a second pass would add a third to its time.
  ct_buffer *buffer = ct_buffer_of(out);
  bool saw_nonfinite = false;
  buffer->saw_nonfinite = ct_is_inexact(to->dtype) ? &saw_nonfinite : NULL;
  bool is_stored = ct_store(out, values);
  buffer->saw_nonfinite = NULL;
  buffer->may_hold_na = saw_nonfinite;
  if (!is_stored || !saw_nonfinite)
    return is_stored ? out : NULL;
  return !to->is_implied || ct_check_narrowing(values, to->dtype, to->name) ? ct_look_for_na(out)
                                                                            : NULL;
}

ct_tensor *ag_import(ct_tensor *values, ct_tensor *missing, ct_dtype dtype, bool is_implied,
                     const char *name) {
  static const ct_operation operation = {"import", .flags = CT_UNSEEN, .forward = import};
  // The values are not passed as inputs, since the dispatcher would copy their note that they may
  // hold an NA.
  return values
             ? ct_run(&operation, &(importing){values, missing, dtype, is_implied, name}, 0, NULL)
             : NULL;
}

typedef struct {
  bool (*action)(void *data);
  void *data;
  ct_tensor *read;
} host_work;

static ct_tensor *work_on_host(ct_invocation *call) {
  static ct_tensor done;
  const host_work *work = call->arguments;
  if (work->read)
    ct_note_read(work->read);
  else
    ct_refuse_replay(CT_READS_VALUES);
  ct_unrecorded++;
  bool succeeded = work->action(work->data);
  ct_unrecorded--;
  return succeeded ? &done : NULL;
}

bool ag_on_host(bool (*action)(void *data), void *data, ct_tensor *read) {
  static const ct_operation operation = {"host", .flags = CT_UNSEEN, .forward = work_on_host};
  if (read && ct_graph_recorder && ct_unrecorded == 0)
    ct_graph_recorder->note_read(read);
  return ct_run(&operation, &(host_work){action, data, read}, 0, NULL) != NULL;
}

// A tape checks the first input as it does any truths that the host has read. It may be a batch.
static ct_tensor *expect(ct_invocation *call) {
  ct_note_read(call->inputs[0]);
  ct_unrecorded++;
  const ct_tensor *found = ct_on_host(call->inputs[0], CT_BOOL, ct_row_major());
  const ct_tensor *wanted = ct_on_host(call->inputs[1], CT_BOOL, ct_row_major());
  ct_unrecorded--;
  for (int64_t at = 0; found && wanted && at < ct_numel(found); at += ct_numel(wanted)) {
    if (memcmp((const char *)ct_data(found) + at, ct_data(wanted), (size_t)ct_numel(wanted)) != 0)
      return CT_FAIL_NULL(CT_ERROR_VALUE, "A branch differs from the one that was recorded.");
  }
  return found && wanted ? call->inputs[0] : NULL;
}

const ct_operation ag_expect_operation = {"expect", .forward = expect, .batch = ag_batch_as_is};

static ct_tensor *restore(ct_invocation *call) {
  return ct_restore(call->inputs[0]) ? call->inputs[0] : NULL;
}

bool ag_restore(ct_tensor *x) {
  static const ct_operation operation = {
      "restore", .flags = CT_TAKES_COMPLEX | CT_WRITES | CT_UNSEEN, .forward = restore};
  return ct_run(&operation, NULL, 1, &x) != NULL;
}

typedef struct {
  ct_tensor *x;
  ct_dtype dtype;
  void *value;
} item;

static bool read_item(void *data) {
  const item *wanted = data;
  return ct_item(wanted->x, wanted->dtype, wanted->value);
}

bool ag_item(ct_tensor *x, ct_dtype dtype, void *value) {
  return ag_on_host(read_item, &(item){x, dtype, value}, x);
}
