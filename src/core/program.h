// A program is an elementwise expression laid out as a list of steps. Each step has one value per
// element of the program's shape, in its own dtype, and uses only earlier steps. The last step is
// the result. Devices run programs; they never see expressions.
#ifndef CT_PROGRAM_H
#define CT_PROGRAM_H

#include "core/op.h"
#include "core/tensor.h"

enum { CT_MAX_STEPS = 64, CT_MAX_LOADS = 12 };

typedef enum {
  CT_STEP_LOAD,     // data[offset], the offset coming from `strides`
  CT_STEP_INDEX,    // that offset itself, as int64
  CT_STEP_CONSTANT, // `constant`
  CT_STEP_CAST,     // args[0]; to or from a half float, the other side is float32
  CT_STEP_APPLY     // `op` on args, which have one compute dtype (see ct_op_takes_condition)
} ct_step_kind;

static inline bool ct_has_strides(ct_step_kind kind) {
  return kind == CT_STEP_LOAD || kind == CT_STEP_INDEX;
}

typedef struct {
  ct_step_kind kind;
  ct_dtype dtype;
  ct_op op;
  int arity;
  uint8_t args[CT_MAX_ARITY];
  ct_value constant;
  const void *data;
  const int64_t *strides;
  const ct_buffer *buffer; // that `data` lies in, for a tape
} ct_step;

// Points into the tensors and expressions it was made from, so it is run at once.
typedef struct {
  const ct_shape *shape;
  int length;
  ct_step steps[CT_MAX_STEPS];
} ct_program;

static inline ct_dtype ct_program_dtype(const ct_program *program) {
  return program->steps[program->length - 1].dtype;
}

#endif
