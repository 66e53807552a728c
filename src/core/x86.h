// What all machine code shares: the encoding of x86-64's vector instructions, and pages to run them
// from. Scalar code (plan/scalar_x86.c) and fused programs (cpu/stretch_x86.c) are written with it.
#ifndef CT_X86_H
#define CT_X86_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The code follows the System V calling convention.
#if defined(__x86_64__) && !defined(_WIN32) && !defined(__CYGWIN__)
#define CT_RUNS_X86_CODE 1
#else
#define CT_RUNS_X86_CODE 0
#endif

// An opcode is its last byte, combined with the flags below.
enum {
  CT_X86_MOVE = 0x10,
  CT_X86_STORE = 0x11,
  CT_X86_SQRT = 0x51,
  CT_X86_AND = 0x54,
  CT_X86_OR = 0x56,
  CT_X86_XOR = 0x57,
  CT_X86_ADD = 0x58,
  CT_X86_MULTIPLY = 0x59,
  CT_X86_SUBTRACT = 0x5C,
  CT_X86_MIN = 0x5D,
  CT_X86_DIVIDE = 0x5E,
  CT_X86_MAX = 0x5F,
  CT_X86_COMPARE = 0xC2
};

// The prefixes, the escapes to other tables of opcodes and the W bit, under the manuals' names.
// MASKED makes an instruction of AVX-512 obey the mask register k1.
enum { CT_X86_66 = 1 << 8, CT_X86_F3 = 2 << 8, CT_X86_F2 = 3 << 8 };
enum { CT_X86_0F38 = 1 << 10, CT_X86_0F3A = 2 << 10, CT_X86_W = 1 << 12, CT_X86_MASKED = 1 << 13 };

// The byte that follows a comparison.
typedef enum {
  CT_X86_EQUAL = 0,
  CT_X86_LESS = 1,
  CT_X86_AT_MOST = 2,
  CT_X86_EITHER_NAN = 3,
  CT_X86_NOT_EQUAL = 4
} ct_x86_relation;

// These stand in place of a register for the memory at rdi, at rcx, and at rcx + rax.
enum { CT_X86_AT_RDI = -1, CT_X86_AT_RCX = -2, CT_X86_AT_RCX_RAX = -3 };

// A vector register by its number, or memory with an offset in bytes.
typedef struct {
  int32_t xmm, offset;
} ct_x86_place;

// These three write at `at`, and return where the next byte goes.
uint8_t *ct_x86_put(uint8_t *at, const void *bytes, size_t count);
// The bytes that end an instruction and name two of its operands.
uint8_t *ct_x86_put_operands(uint8_t *at, int first, ct_x86_place second);
// `out` = `left` (opcode) `right`, on vectors of 16, 32 or 64 bytes. Only the last size has more
// than 16 registers. An instruction without `left` takes 0 for it.
uint8_t *ct_x86_put_vector(uint8_t *at, int opcode, int bytes, int out, int left,
                           ct_x86_place right);

// An executable copy of `code`, or NULL if the system refuses one. That is not an error.
uint8_t *ct_x86_install(const uint8_t *code, size_t bytes);
void ct_x86_uninstall(uint8_t *pages, size_t bytes);

#endif
