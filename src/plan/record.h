// Recording a tape. There is at most one recording at a time.
#ifndef CT_RECORD_H
#define CT_RECORD_H

#include "plan/inputs.h"
#include "plan/tape.h"

// An input as it was at the start.
typedef struct {
  ct_tensor *tensor; // held
  int32_t slot;
  int64_t offset, window_offset, node; // `node` is the serial number of its node, or 0
  int64_t strides[CT_MAX_DIMS];
} ct_start;

typedef struct {
  ct_recorder recorder;
  ct_tape tape;
  ct_obstacle obstacle;
  CT_LIST(ct_start) starts;
  CT_LIST(int64_t) key;
  int given; // how many of the inputs the host has named
  int64_t stamp, tensors_seen, constant_bytes;
  int64_t update,
      updates; // the number of the optimizer step that is running, or -1; and their count
  // A hash of what the host has asked for. Two runs that did the same have the same trace.
  uint64_t trace;
} ct_recording;

// NULL outside a recording, which lasts past an obstacle and a suspension. It is for this folder
// alone. Other code asks `ct_is_taping`, and uses the functions below.
extern ct_recording *ct_the_recording;

bool ct_start_recording(const ct_inputs *inputs);
void ct_end_recording(void);
// While it is suspended, nothing is recorded. Returns the setting as it was.
bool ct_suspend_recording(bool is_suspended);

// The host calls the first when it has made an object for `x`, and the second when it uses one.
void ct_note_made(ct_tensor *x);
void ct_note_used(const ct_tensor *x);

// The first obstacle that the recording has met, its trace so far, and the key of its inputs.
ct_obstacle ct_recording_obstacle(void);
uint64_t ct_recording_trace(void);
const int64_t *ct_recording_key(int64_t *length);
void ct_add_to_trace(uint64_t word);
// Says whether the host will supply the settings of the coming optimizer step for each run.
void ct_note_update(bool is_supplied);

// The operand of a tensor that is read, or outlasts the run. False after an obstacle.
bool ct_find_operand(const ct_tensor *x, ct_operand *operand);
// `x` was made before the recording, and never changes. False if it cannot be evaluated.
bool ct_note_constant(ct_tensor *x);

#endif
