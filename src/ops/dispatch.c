#include "ops/dispatch.h"

#include "compute/complex.h"
#include "compute/missing.h"
#include "core/launch.h"
#include "ops/ops.h"

enum { MOST_WIDE_INPUTS = 8 };

const ct_registration *ct_registrations;

bool ct_records_write(ct_tensor *target, ct_tensor *value) {
  if (!target || !value || !ct_is_inexact(target->dtype))
    return false;
  return ag_tracks((ct_tensor *[]){target, value}, 2) ||
         (target->history.is_unrecorded && ag_is_recording());
}

bool ct_check_recordable(ct_tensor *target) {
  ct_tensor *root = target->history.is_detached ? target : ct_base_of(target);
  if (ag_requires_grad(root) && ag_is_leaf(root))
    return CT_FAIL(CT_ERROR_GRADIENT,
                   "A leaf that requires grad cannot be changed in place, nor through a view.\nTo "
                   "update a parameter, do it inside `with_no_grad()`; otherwise use `$clone()`.");
  if (target->history.is_detached)
    return CT_FAIL(CT_ERROR_GRADIENT,
                   "This view was detached or made inside `with_no_grad()`, so a change in place "
                   "that involves gradients cannot be recorded. Use `$clone()` first.");
  return true;
}

// A write gives the base of its target a new node, from which the base's views take theirs when
// next asked. Until the write is done, an empty tensor holds that node, so that a failure changes
// neither values nor history.
static ct_tensor *run_write(ct_invocation *call) {
  ct_tensor *base = ct_base_of(call->inputs[0]), *inputs[2 + CT_MAX_DIMS] = {base};
  for (int i = 1; i < call->count; i++)
    inputs[i] = call->inputs[i];
  ct_tensor *holder = ct_unallocated(ct_device_of(base), base->dtype, &base->shape, ct_row_major());
  ct_invocation on_base = {call->operation, call->arguments,   call->count,
                           inputs,          .result_count = 1, .results = &holder};
  if (!holder || !ct_check_recordable(call->inputs[0]) || !ag_record(&on_base) ||
      !(call->results[0] = call->operation->forward(call)))
    return NULL;
  ag_take_history(base, holder);
  return call->results[0];
}

static ct_tensor *run_forward(ct_invocation *call) {
  ct_tensor *first = call->operation->forward(call);
  if (!first || (call->operation->flags & CT_GIVES_LIST))
    return first;
  call->results[0] = first;
  for (int k = 1; k < call->result_count; k++) {
    if (!call->results[k])
      return NULL;
  }
  return first;
}

static bool has_varying_input(const ct_invocation *call) {
  for (int i = 0; i < call->count; i++) {
    if (call->inputs[i] && ct_varies(call->inputs[i]))
      return true;
  }
  return false;
}

// A tape sees kernels. What works on the host or draws random numbers is recorded as a whole
// instead.
static ct_tensor *compute(ct_invocation *call) {
  const ct_operation *operation = call->operation;
  if (!ct_recorder_now())
    return run_forward(call);
  if ((operation->flags & CT_SHAPED_BY_VALUES) && has_varying_input(call))
    ct_refuse_replay(CT_SHAPE_FROM_VALUES);
  if (!(operation->flags & (CT_ON_HOST | CT_RANDOM)))
    return run_forward(call);
  ct_unrecorded++;
  call->results[0] = run_forward(call);
  ct_unrecorded--;
  if (!call->results[0])
    ct_refuse_replay(CT_CATCHES_ERROR);
  else if (ct_recorder_now())
    ct_active_recorder->note_whole(call);
  return call->results[0];
}

static ct_tensor *run(ct_invocation *call) {
  const ct_operation *operation = call->operation;
  if (operation->flags & CT_WRITES)
    ct_base_of(call->inputs[0])->history.stepped_at = 0;
  if ((operation->flags & CT_WRITES) && operation->backward &&
      ct_records_write(call->inputs[0], call->inputs[1]))
    return run_write(call);
  bool is_tracked = ag_tracks(call->inputs, call->count);
  ct_tensor *first = compute(call);
  bool is_new = first && is_tracked && operation->backward && first != call->inputs[0];
  return !is_new || ag_record(call) ? first : NULL;
}

// Whether the results count as moving in a sparsity trace (autograd/sparsity.h). A result whose
// shape depends on values does not: like a branch, that choice of elements is taken as it was made.
// In an operation with several results, the `moved` inputs are left out, since the inner operations
// mark the results that those reach. So the keys of a sparse tensor stay fixed while its values
// move.
static bool gives_moving_values(const ct_invocation *call) {
  const unsigned passed_on = call->operation->result_names ? call->operation->moved : 0;
  for (int i = 0; !(call->operation->flags & CT_SHAPED_BY_VALUES) && i < call->count; i++) {
    if (ag_moves(call->inputs[i]) && !(i < 32 && (passed_on >> i & 1)))
      return true;
  }
  return false;
}

static bool is_wide(const ct_invocation *call, int i) {
  return (call->operation->wide >> i & 1) && call->inputs[i];
}

static bool stays_half(const ct_invocation *call, ct_dtype dtype) {
  bool stays = (call->operation->flags & CT_TAKES_HALVES) &&
               ct_takes_half(ct_device_of(call->inputs[0]), dtype);
  for (int i = 0; stays && i < call->count; i++)
    stays =
        !is_wide(call, i) || call->inputs[i]->dtype == dtype || call->inputs[i]->dtype == CT_BOOL;
  return stays;
}

static ct_tensor *run_wide(ct_invocation *call) {
  ct_tensor *const *given = call->inputs, *inputs[MOST_WIDE_INPUTS] = {NULL};
  ct_dtype dtype = CT_BOOL;
  for (int i = 0; i < call->count; i++) {
    if (is_wide(call, i) && !ct_is_weak(call, i))
      dtype = ct_promote(dtype, given[i]->dtype);
  }
  dtype = ct_float_of(dtype);
  // The default float would round large integers.
  ct_dtype wide = given[0] && ct_is_float(given[0]->dtype) ? ct_dtypes[dtype].compute : CT_FLOAT64;
  wide = stays_half(call, dtype) ? dtype : wide;
  int optional_from = call->operation->optional_from;
  for (int i = 0; i < call->count; i++) {
    // An optional input that is no float may be a mask.
    bool widens = is_wide(call, i) &&
                  (ct_is_float(given[i]->dtype) || optional_from == 0 || i < optional_from);
    if (!(inputs[i] = widens ? ag_cast(given[i], wide) : given[i]) && widens)
      return NULL;
  }
  call->inputs = inputs;
  ct_tensor *result = run(call);
  call->inputs = given;
  return call->results[0] = ag_cast(result, dtype);
}

ct_tensor *ct_dispatch_unseen(ct_invocation *call) {
  const ct_operation *operation = call->operation;
  for (int i = 0; !ct_takes_complex(operation) && i < call->count; i++) {
    if (call->inputs[i] && ct_is_complex(call->inputs[i]->dtype) && !ct_refuse_complex())
      return NULL;
  }
  call->extra_bytes = 0;
  call->results = call->own_results;
  call->result_count = 1;
  while (operation->result_names && operation->result_names[call->result_count])
    call->results[call->result_count++] = NULL;
  const bool moves = ag_trace && gives_moving_values(call);
  ct_running++;
  ct_tensor *first = operation->wide ? run_wide(call) : run(call);
  ct_running--;
  if (first && ct_any_may_hold_na(call->inputs, call->count))
    ct_note_na(call->results, call->result_count);
  for (int k = 0; first && moves && k < call->result_count; k++)
    ag_note_moving(call->results[k], call->results[k] && !ag_requires_grad(call->results[k]));
  return first;
}

ct_tensor *ct_dispatch(ct_invocation *call) {
  const ct_operation *operation = call->operation;
  int required = operation->optional_from != 0 ? operation->optional_from : call->count;
  for (int i = 0; i < required && i < call->count; i++) {
    if (!call->inputs[i])
      return NULL;
  }
  return ct_graph_recorder && ct_unrecorded == 0 ? ct_graph_recorder->dispatch(call)
                                                 : ct_dispatch_unseen(call);
}

bool ct_run_all(const ct_operation *operation, const void *arguments, ct_tensor *input,
                ct_tensor **results) {
  ct_invocation call = {operation, arguments, 1, .inputs = &input};
  if (!ct_dispatch(&call))
    return false;
  for (int k = 0; k < call.result_count; k++)
    results[k] = call.results[k];
  return true;
}
