// NOLINTNEXTLINE(bugprone-reserved-identifier)
#define _DEFAULT_SOURCE // MAP_ANONYMOUS under -std=c11
#include "core/x86.h"

#include <string.h>

uint8_t *ct_x86_put(uint8_t *at, const void *bytes, size_t count) {
  return (uint8_t *)memcpy(at, bytes, count) + count;
}

// An offset of one byte counts in multiples of `unit`.
static uint8_t *put_operands(uint8_t *at, int first, ct_x86_place second, int unit) {
  enum { RCX = 1, INDEXED = 4, RDI = 7 };
  if (second.xmm >= 0) {
    *at++ = (uint8_t)(0xC0 | (first & 7) << 3 | (second.xmm & 7));
    return at;
  }
  const int base = second.xmm == CT_X86_AT_RDI ? RDI : second.xmm == CT_X86_AT_RCX ? RCX : INDEXED;
  const int32_t units = second.offset / unit;
  const bool is_short = units * unit == second.offset && units >= -128 && units < 128;
  *at++ = (uint8_t)((is_short ? 0x40 : 0x80) | (first & 7) << 3 | base);
  if (base == INDEXED)
    *at++ = RCX;
  if (!is_short)
    return ct_x86_put(at, &second.offset, 4);
  *at++ = (uint8_t)units;
  return at;
}

uint8_t *ct_x86_put_operands(uint8_t *at, int first, ct_x86_place second) {
  return put_operands(at, first, second, 1);
}

// The prefix is EVEX for 64 bytes, and otherwise the shorter form of VEX that fits. Both store the
// high bits of register numbers inverted. EVEX counts a short offset in whole operands, so memory
// that is narrower than a vector must have the offset 0.
uint8_t *ct_x86_put_vector(uint8_t *at, int opcode, int bytes, int out, int left,
                           ct_x86_place right) {
  const int other = right.xmm < 0 ? 0 : right.xmm, table = (opcode >> 10 & 3) + 1;
  const int high_bits = (~out & 8) << 4 | (~other & 16) << 2 | (~other & 8) << 2;
  const int w = opcode & CT_X86_W ? 0x80 : 0;
  const int rest = (~left & 15) << 3 | (bytes > 16 ? 4 : 0) | (opcode >> 8 & 3);
  if (bytes == 64) {
    *at++ = 0x62;
    *at++ = (uint8_t)(high_bits | (~out & 16) | table);
    *at++ = (uint8_t)(w | rest);
    *at++ = (uint8_t)(0x40 | (~left & 16) >> 1 | (opcode & CT_X86_MASKED ? 1 : 0));
  } else if (table == 1 && !w && other < 8) {
    *at++ = 0xC5;
    *at++ = (uint8_t)((high_bits & 0x80) | rest);
  } else {
    *at++ = 0xC4;
    *at++ = (uint8_t)(high_bits | table);
    *at++ = (uint8_t)(w | rest);
  }
  *at++ = (uint8_t)opcode;
  return bytes == 64 ? put_operands(at, out, right, 64) : put_operands(at, out, right, 1);
}

#if CT_RUNS_X86_CODE
#include <sys/mman.h>

// The pages are never writable and executable at once.
uint8_t *ct_x86_install(const uint8_t *code, size_t bytes) {
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return NULL;
  if (mprotect(memcpy(pages, code, bytes), bytes, PROT_READ | PROT_EXEC) == 0)
    return pages;
  munmap(pages, bytes);
  return NULL;
}

void ct_x86_uninstall(uint8_t *pages, size_t bytes) {
  if (pages)
    munmap(pages, bytes);
}
#else
uint8_t *ct_x86_install(const uint8_t *code, size_t bytes) {
  (void)code, (void)bytes;
  return NULL;
}

void ct_x86_uninstall(uint8_t *pages, size_t bytes) {
  (void)pages, (void)bytes;
}
#endif
