// A tape: the kernels that one run of a function has launched, over numbered buffers.
//
// Recording below the operations means that views are already strides, that gradients are ordinary
// launches, and that a replay runs the very kernels of the plain run. plan/record.c writes a tape,
// plan/optimize.c rewrites it, and plan/replay.c runs it.
#ifndef CT_TAPE_H
#define CT_TAPE_H

#include "core/launch.h"

// A growing array.
#define CT_LIST(type)        \
  struct {                   \
    type *at;                \
    int64_t count, capacity; \
  }

// Makes room for `more` items.
#define CT_RESERVE(list, more)                 \
  ((list).count + (more) <= (list).capacity || \
   ct_grow(&(list).at, &(list).capacity, (list).count + (more), sizeof(__typeof__(*(list).at))))
bool ct_grow(void *items, int64_t *capacity, int64_t count, size_t size);

// The most launches on a tape, and the most bytes in its constants.
enum { CT_LONGEST_TAPE = 4000000, CT_MOST_CONSTANT_BYTES = 1 << 30 };
// Launches of at most this many elements on the CPU become scalar code on a tape of any length.
enum { CT_TINY = 16 };

typedef enum { CT_SLOT_TEMPORARY, CT_SLOT_CONSTANT, CT_SLOT_INPUT } ct_slot_kind;

// A buffer of the recorded run.
typedef struct {
  ct_slot_kind kind;
  bool is_fixed;
  bool is_kept;     // it outlasts a run
  bool is_resident; // it lies in the workspace itself; see CT_RESIDENT_BYTES
  int32_t input; // the first one that has it; for a temporary, the one that ends up with it, or -1
  int32_t writes, readers, writer, last_use; // as ct_count_uses() found them
  int32_t alias;
  int32_t output;  // for a kept temporary, its place among the plan's outputs
  bool is_written; // so far, during the recording
  double bound;    // unless 0, how large the tape takes the integers of an input to be at most
  const ct_device *device;
  int64_t bytes, arena_offset;
  ct_buffer *buffer; // a constant's own
} ct_slot;

// Strided elements of a slot. If `slot` is -1, it stands for no tensor, or for strides alone.
typedef struct {
  int32_t slot;
  uint8_t dtype, ndim;
  bool is_scalar;
  int64_t dims; // the place of its sizes, then its strides, in the tape's `numbers`
  int64_t offset;
} ct_operand;

// A step of core/program.h, with an operand of its launch in place of a pointer.
typedef struct {
  uint8_t kind, dtype, arity, operand;
  uint8_t args[CT_MAX_ARITY];
  ct_op op;
  ct_value constant;
} ct_tape_step;

// The kernels of core/device.h, and a few more. Those up to TRANSFER only write their results.
typedef enum {
  CT_LAUNCH_MAP,
  CT_LAUNCH_REDUCE, // its first read is the program's shape
  CT_LAUNCH_SOFTMAX,
  CT_LAUNCH_MATMUL,
  CT_LAUNCH_TAKE,
  CT_LAUNCH_KERNEL, // of core/kernel.h
  CT_LAUNCH_SCAN,
  CT_LAUNCH_TRANSFER,
  CT_LAUNCH_PUT,
  CT_LAUNCH_KERNEL_IN_PLACE, // one that reads its results
  CT_LAUNCH_LAYER,
  CT_LAUNCH_UPDATE,
  CT_LAUNCH_WHOLE,   // an operation, through the dispatcher
  CT_LAUNCH_CHECK,   // fails unless logical values are as they were
  CT_LAUNCH_SCALARS, // a run of scalar code
  CT_LAUNCH_DROPPED
} ct_launch_kind;

// What a launch needs besides tensors. An operation's arguments, a layer, or the expected values of
// a check follow it in the tape's `numbers`.
typedef union {
  ct_reduction reduction;
  ct_op activation;
  struct {
    int64_t length, stride, option;
  } along;
  struct {
    int64_t step;
    ct_order order;
    bool accumulate;
  } access;
  struct {
    ct_update recorded;
    int64_t number; // among those that the host supplies for each run, or -1
  } update;
  struct {
    const ct_operation *operation;
    unsigned weak;
  } whole;
  struct {
    const ct_kernel *kernel;
    ct_value options[CT_MOST_KERNEL_OPTIONS];
  } own;
} ct_options;

typedef struct {
  uint8_t kind, writes, count; // its first operands are those that it writes
  uint8_t step_count;
  int32_t operands, steps; // where they start; for scalar code, `operands` is its first group
  bool is_logged;          // it writes an input, and must stay a launch of its own; see plan/undo.h
  int64_t options;         // their place in the tape's `numbers`, or -1
} ct_launch;

typedef struct {
  CT_LIST(ct_slot) slots;
  CT_LIST(ct_launch) launches;
  CT_LIST(ct_operand) operands;
  CT_LIST(ct_tape_step) steps;
  CT_LIST(int64_t) numbers;
} ct_tape;

enum { CT_MOST_OPERANDS = CT_MAX_LOADS + 3, CT_OPTION_WORDS = (sizeof(ct_options) + 7) / 8 };

static inline ct_operand *ct_operands_of(const ct_tape *tape, const ct_launch *launch) {
  return tape->operands.at + launch->operands;
}

static inline ct_options *ct_options_of(const ct_tape *tape, const ct_launch *launch) {
  return (ct_options *)(tape->numbers.at + launch->options);
}

static inline int64_t *ct_sizes_of(const ct_tape *tape, const ct_operand *operand) {
  return tape->numbers.at + operand->dims;
}

static inline int64_t *ct_strides_of(const ct_tape *tape, const ct_operand *operand) {
  return ct_sizes_of(tape, operand) + operand->ndim;
}

static inline ct_shape ct_operand_shape(const ct_tape *tape, const ct_operand *operand) {
  ct_shape shape = {.ndim = operand->ndim};
  for (int d = 0; d < operand->ndim; d++)
    shape.size[d] = ct_sizes_of(tape, operand)[d];
  return shape;
}

ct_order ct_operand_order(const ct_tape *tape, const ct_operand *operand);
int64_t ct_operand_numel(const ct_tape *tape, const ct_operand *operand);
// The first says whether two operands have the same dtype and layout, whatever their slots. The
// second says whether an operand covers every element of its slot.
bool ct_operands_equal(const ct_tape *tape, const ct_operand *a, const ct_operand *b);
bool ct_operand_fills_slot(const ct_tape *tape, const ct_operand *operand);

// These fail only for lack of memory. A new slot's number is -1 then.
int32_t ct_add_slot(ct_tape *tape, ct_slot_kind kind, const ct_device *device, int64_t bytes);
bool ct_make_operand(ct_tape *tape, int32_t slot, ct_dtype dtype, const ct_shape *shape,
                     const int64_t *strides, int64_t offset, ct_operand *operand);
// Sets the places of the launch's operands and steps, and appends all three.
bool ct_add_launch(ct_tape *tape, ct_launch launch, const ct_operand *operands,
                   const ct_tape_step *steps);
// A map that copies elements; and one that copies a whole slot.
bool ct_add_copy(ct_tape *tape, ct_operand to, ct_operand from);
bool ct_add_slot_copy(ct_tape *tape, int32_t to, int32_t from, ct_dtype dtype);

void ct_count_uses(ct_tape *tape);
void ct_tape_free(ct_tape *tape);

static inline uint64_t ct_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
  return hash ^ hash >> 29;
}

#endif
