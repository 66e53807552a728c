// Runs of tiny maps and checks as one flat array of instructions, each on single values.
//
// The code never changes once it is compiled. A run writes only to the workspace and the slots that
// its caller gives, and allocates nothing, so several threads can run the same code.
#ifndef CT_SCALARS_H
#define CT_SCALARS_H

#include "plan/tape.h"

// Bytes into a slot, the workspace or `data`.
typedef struct {
  int32_t slot;
  int64_t offset;
  char *data;
} ct_address;

typedef struct {
  int32_t code, count;
  ct_address out, a, b;
} ct_instruction;

typedef struct {
  CT_LIST(ct_instruction) instructions;
  CT_LIST(void *) blocks; // that hold constants
  int64_t block_used;
  int64_t bytes, workspace_bytes; // of the code itself, and of what a run needs
} ct_scalars;

// Replaces those launches by CT_LAUNCH_SCALARS. It needs no slot's address.
bool ct_compile_scalars(ct_tape *tape, ct_scalars *code);
// Readies `workspace_bytes` of memory, aligned as by malloc(), for any number of runs. It is where
// constants are put, so the caller should keep a workspace from run to run.
void ct_prepare_scalars(const ct_scalars *code, char *workspace);
// Runs the launch whose `operands` is `first`. `slot_data` has the address of each slot in use, by the
// slot's number. False if a check fails.
bool ct_run_scalars(const ct_scalars *code, int32_t first, char *workspace, char *const *slot_data);
void ct_scalars_free(ct_scalars *code);

#endif
