// Machine code for programs, on x86-64 with AVX2 or AVX-512. A *stretch* is a run of steps that
// have one float dtype and an entry in cpu/stretch_formulas.c. It becomes one loop, which keeps the
// values between its steps in registers. The other steps go through their own loops as ever.
//
// The code has the bits of those loops wherever its result is a number. Which NaN comes out, and so
// whether it is NA, depends on the order in which a compiler has put operands. So the code stops
// before it would store a NaN, and leaves the rest to the loops.
#ifndef CT_STRETCH_H
#define CT_STRETCH_H

#include "core/program.h"
#include "core/x86.h"

// All that the code depends on in one step of a program. Programs are compared by these bytes.
typedef struct {
  uint8_t kind, dtype, op, arity, args[CT_MAX_ARITY];
  bool is_fixed;  // all elements have one value
  bool is_result; // the runner's caller reads it
} ct_step_outline;

typedef struct {
  uint8_t length, vector_bytes;
  ct_step_outline steps[CT_MAX_STEPS];
} ct_outline;

// `values` has the address of each step that the stretch reads or stores, and `bytes` is a multiple
// of the vectors' size. It returns the bytes that it has done, which are fewer after a NaN. With
// `streams`, the program's last step is written past the cache, and its address must be aligned.
typedef int64_t (*ct_stretch_code)(char *const *values, int64_t bytes, bool streams);

typedef struct {
  ct_stretch_code run; // NULL unless a stretch starts at this step
  int last, operation_count;
  uint64_t in_memory; // a bit for each step that it reads or stores
} ct_stretch;

// One entry for each step, valid for the life of the process; or NULL if there is no machine code,
// which is not an error.
const ct_stretch *ct_stretches_of(const ct_outline *outline);

// The rest is for the files that make the code.

// A formula is a list of nodes, each of which is about one instruction on earlier ones.
typedef enum {
  CT_NODE_CONSTANT, // `bits`
  CT_NODE_FIXED,    // the one value of step `code`
  CT_NODE_LOAD,     // the values of step `code`
  CT_NODE_PLAIN,    // the opcode `code`, on one or two arguments
  CT_NODE_FUSED,    // a * b + c, rounded once
  CT_NODE_CHOICE    // c if a and b are in the relation `code`, and otherwise d
} ct_vector_node_kind;

typedef struct {
  ct_vector_node_kind kind;
  int code, arity, args[4];
  uint64_t bits;
} ct_vector_node;

// No step adds more nodes than this, with its operands.
enum { CT_NODES_PER_STEP = 64 };

typedef struct {
  bool is_double;
  int vector_bytes, count;
  int node_of[CT_MAX_STEPS]; // for each step, or -1
  uint64_t stored;           // a bit for each step whose values are stored
  int streamed;              // the step that `streams` applies to
  ct_vector_node nodes[CT_MAX_STEPS * CT_NODES_PER_STEP];
} ct_formula;

// Appends the nodes of step `i`. False if it has no entry, and then the formula is as it was.
bool ct_add_step_to_formula(ct_formula *f, const ct_outline *outline, int i);

// The code of a formula takes no more than this for each node.
enum { CT_BYTES_PER_NODE = 384 };

// Writes a ct_stretch_code at `*at`, and moves that on. It returns the function's start, or NULL if
// the registers do not suffice.
uint8_t *ct_emit_formula(const ct_formula *f, uint8_t **at);

#endif
