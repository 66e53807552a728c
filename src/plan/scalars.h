// Runs of tiny maps and checks as one flat array of instructions, each on single values.
#ifndef CT_SCALARS_H
#define CT_SCALARS_H

#include "plan/tape.h"

typedef struct {
  int32_t code, count;
  void *out;
  const void *a, *b;
} ct_instruction;

// An address in the code that lies in a slot which moves from run to run.
typedef struct {
  int32_t instruction, field, slot;
  int64_t offset;
} ct_patch;

typedef struct {
  CT_LIST(ct_instruction) instructions;
  CT_LIST(ct_patch) patches;
  CT_LIST(void *) blocks; // that hold constants and the values between the steps of a map
  int64_t block_used;
} ct_scalars;

// Replaces those launches. The slots that are not bound for each run must have their addresses.
bool ct_compile_scalars(ct_tape *tape, ct_scalars *code);
void ct_patch_scalars(const ct_tape *tape, ct_scalars *code);
// False if a check fails.
bool ct_run_scalars(const ct_instruction *at);
void ct_scalars_free(ct_scalars *code);

#endif
