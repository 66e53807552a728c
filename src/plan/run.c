// A run of a plan: its launches in order, each through its device's table.
#include <string.h>

#include "compute/copy.h"
#include "compute/transfer.h"
#include "ops/dispatch.h"
#include "plan/optimize.h"
#include "plan/plan.h"
#include "plan/undo.h"

enum { LAUNCHES_BETWEEN_LOOKS = 128 };

// The tensors of a launch, over the memory of a run. Nothing may hold them past the launch.
typedef struct {
  ct_tensor *x[CT_MOST_OPERANDS];
  ct_tensor tensors[CT_MOST_OPERANDS];
  ct_buffer buffers[CT_MOST_OPERANDS];
} frame;

static void set_shape(const ct_tape *tape, const ct_operand *operand, ct_shape *shape) {
  shape->ndim = operand->ndim;
  for (int d = 0; d < operand->ndim; d++)
    shape->size[d] = ct_sizes_of(tape, operand)[d];
}

static void fill_frame(frame *f, const ct_tape *tape, char *const *slot_data,
                       const ct_operand *operands, int count) {
  enum { NEVER_FREED = 1 << 30 };
  memset(f->x, 0, sizeof f->x);
  for (int i = 0; i < count; i++) {
    ct_tensor *x = f->x[i] = operands[i].slot >= 0 ? &f->tensors[i] : NULL;
    if (!x)
      continue;
    const ct_slot *slot = &tape->slots.at[operands[i].slot];
    f->buffers[i] = (ct_buffer){.refs = NEVER_FREED,
                                .device = slot->device,
                                .data = slot_data[operands[i].slot],
                                .bytes = slot->bytes,
                                .borrowed = true};
    memset(x, 0, offsetof(ct_tensor, shape));
    x->refs = NEVER_FREED;
    x->buffer = &f->buffers[i];
    x->dtype = (ct_dtype)operands[i].dtype;
    x->is_scalar = operands[i].is_scalar;
    x->offset = operands[i].offset;
    set_shape(tape, &operands[i], &x->shape);
    for (int d = 0; d < operands[i].ndim; d++)
      x->strides[d] = ct_strides_of(tape, &operands[i])[d];
  }
}

// Returns whether the program reads the slot that the launch writes.
static bool fill_program(ct_program *program, const ct_tape *tape, char *const *slot_data,
                         const ct_launch *launch) {
  const ct_operand *operands = ct_operands_of(tape, launch);
  bool in_place = false;
  program->length = launch->step_count;
  for (int i = 0; i < launch->step_count; i++) {
    const ct_tape_step *noted = &tape->steps.at[launch->steps + i];
    const ct_operand *operand = &operands[noted->operand];
    ct_step *step = &program->steps[i];
    *step = (ct_step){(ct_step_kind)noted->kind,
                      (ct_dtype)noted->dtype,
                      noted->op,
                      noted->arity,
                      .constant = noted->constant,
                      .strides = ct_strides_of(tape, operand)};
    memcpy(step->args, noted->args, sizeof step->args);
    if (noted->kind == CT_STEP_LOAD) {
      step->data = slot_data[operand->slot] + operand->offset * ct_dtype_size(step->dtype);
      in_place |= operand->slot == operands->slot;
    }
  }
  return in_place;
}

static bool run_program(const ct_tape *tape, char *const *slot_data, const ct_launch *launch,
                        frame *f) {
  const ct_device *device = ct_device_of(f->x[0]);
  ct_program program;
  ct_shape shape;
  bool in_place = fill_program(&program, tape, slot_data, launch),
       is_map = launch->kind == CT_LAUNCH_MAP;
  set_shape(tape, ct_operands_of(tape, launch) + (is_map ? 0 : 2), &shape);
  program.shape = &shape;
  return is_map
             ? device->map(&program, f->x[0], in_place)
             : device->reduce(&program, &ct_options_of(tape, launch)->reduction, f->x[0], f->x[1]);
}

static bool run_whole(const ct_launch *launch, const ct_options *options, frame *f) {
  ct_invocation call = {options->whole.operation, (const int64_t *)options + CT_OPTION_WORDS,
                        launch->count - launch->writes, f->x + launch->writes,
                        .weak = options->whole.weak};
  bool succeeded = ct_dispatch(&call) != NULL;
  for (int k = 0; succeeded && k < launch->writes; k++)
    succeeded = ct_store(f->x[k], call.results[k]);
  return succeeded;
}

static bool run_check(const ct_options *options, ct_tensor *x) {
  const ct_tensor *truths = ct_on_host(x, CT_BOOL, ct_row_major());
  return truths && memcmp(ct_data(truths), (const int64_t *)options + CT_OPTION_WORDS,
                          (size_t)ct_numel(x)) == 0;
}

static bool run_kernel(const ct_launch *launch, const ct_options *o, frame *f,
                       const ct_update *updates) {
  ct_tensor **x = f->x;
  const ct_device *device = ct_device_of(x[0]);
  switch ((ct_launch_kind)launch->kind) {
  case CT_LAUNCH_SOFTMAX:
    return device->softmax(x[1], o->along.length, o->along.stride, o->along.option, x[0]);
  case CT_LAUNCH_MATMUL:
    return device->matmul(
        x[1], x[2],
        x[3] || o->activation != CT_OP_COUNT ? &(ct_epilogue){x[3], o->activation} : NULL, x[0]);
  case CT_LAUNCH_TAKE:
    return device->take(&(ct_access){x[1], x[2], o->access.step, o->access.order}, x[0]);
  case CT_LAUNCH_PUT:
    return device->put(&(ct_access){x[0], x[2], o->access.step, o->access.order}, x[1],
                       o->access.accumulate);
  case CT_LAUNCH_SCAN:
    return device->scan(x[1], o->along.length, o->along.stride, (ct_reduce_kind)o->along.option,
                        x[0]);
  case CT_LAUNCH_TRANSFER: return ct_transfer(x[0], x[1]);
  case CT_LAUNCH_KERNEL:
  case CT_LAUNCH_KERNEL_IN_PLACE: return device->kernel(o->own.kernel, x, o->own.options);
  case CT_LAUNCH_LAYER:
    return device->layer((const ct_layer *)((const int64_t *)o + CT_OPTION_WORDS), x);
  case CT_LAUNCH_UPDATE:
    return device->update(o->update.number >= 0 ? &updates[o->update.number] : &o->update.recorded,
                          x, x[1 + CT_MOMENTS]);
  case CT_LAUNCH_WHOLE: return run_whole(launch, o, f);
  default: return run_check(o, x[0]);
  }
}

static bool run_launch(const ct_replay_plan *plan, const ct_plan_workspace *workspace,
                       const ct_launch *launch) {
  static const ct_options no_options;
  const ct_tape *tape = &plan->tape;
  char *const *slot_data = workspace->slot_data;
  if (launch->kind == CT_LAUNCH_SCALARS)
    return ct_run_scalars(&plan->scalars, launch->operands, workspace->scalars, slot_data);
  const ct_operand *operands = ct_operands_of(tape, launch);
  // See plan/handover.h.
  if (plan->handovers.count > 0 && ct_is_slot_copy(tape, launch) &&
      slot_data[operands[0].slot] == slot_data[operands[1].slot])
    return true;
  frame f;
  ct_scope scope = ct_scope_open();
  fill_frame(&f, tape, slot_data, operands, launch->step_count ? launch->writes : launch->count);
  const ct_options *options = launch->options >= 0 ? ct_options_of(tape, launch) : &no_options;
  bool succeeded =
      f.x[0] && (launch->step_count > 0 ? run_program(tape, slot_data, launch, &f)
                                        : run_kernel(launch, options, &f, workspace->updates));
  ct_scope_close(scope);
  return succeeded;
}

// Whether to look for an interrupt before launch `at`. Two launches of scalar code in a row mean
// that the first had the greatest length allowed, and so took a while.
static bool is_interrupt_check_due(const ct_launch *launches, int64_t at) {
  return at % LAUNCHES_BETWEEN_LOOKS == LAUNCHES_BETWEEN_LOOKS - 1 ||
         (at > 0 && launches[at].kind == CT_LAUNCH_SCALARS &&
          launches[at - 1].kind == CT_LAUNCH_SCALARS);
}

static void set_addresses(const ct_replay_plan *plan, char **slot_data, void *const *inputs,
                          void *const *outputs) {
  for (int64_t i = 0; i < plan->input_slots.count; i++) {
    int32_t slot = plan->input_slots.at[i], input = plan->tape.slots.at[slot].input;
    slot_data[slot] = (char *)inputs[input] - plan->outcomes.at[input].offset_bytes;
  }
  for (int64_t i = 0; i < plan->outputs.count; i++)
    slot_data[plan->outputs.at[i]] = outputs[i];
}

bool ct_run_plan(const ct_replay_plan *plan, ct_plan_workspace *workspace, void *const *inputs,
                 void *const *outputs) {
  const ct_launch *launches = plan->tape.launches.at;
  ct_undo_log log = {workspace->undo_log, workspace->undo_log};
  set_addresses(plan, workspace->slot_data, inputs, outputs);
  bool succeeded = true;
  ct_running++;
  for (int64_t at = 0, end = ct_start_of_tail(&plan->tape); succeeded && at < end; at++) {
    if (launches[at].is_logged)
      ct_log_overwritten(&log, &plan->tape, &launches[at], workspace->slot_data);
    succeeded = (!is_interrupt_check_due(launches, at) || ct_keep_going()) &&
                run_launch(plan, workspace, &launches[at]);
  }
  ct_running--;
  if (!succeeded)
    ct_undo(&log);
  return succeeded;
}

bool ct_run_last_updates(const ct_replay_plan *plan, ct_plan_workspace *workspace) {
  for (int64_t at = ct_start_of_tail(&plan->tape); at < plan->tape.launches.count; at++) {
    if (!run_launch(plan, workspace, &plan->tape.launches.at[at]))
      return false;
  }
  return true;
}
