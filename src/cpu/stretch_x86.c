// The loop of a formula (cpu/stretch.h). Each instruction is repeated for up to four vectors, so
// that the processor has work while one of them waits for its last result. A value thus takes a
// *group* of that many registers. Constants take none: they are broadcast again for each node.
//
// The arguments are in rdi, rsi and dl. rax counts the bytes done, and rcx holds addresses.
#include <string.h>

#include "cpu/stretch.h"

// The first registers hold the constants of one node, and in AVX2 its mask. Groups follow them.
enum { MASK = 0, FIRST_CONSTANT = 1, FIRST_GROUP = 4, MOST_ABREAST = 4 };
enum { IN_0F38 = CT_X86_66 | CT_X86_0F38 };
enum { STREAM = 0x2B, TEST = IN_0F38 | 0x0E, BLEND_BY_K1 = IN_0F38 | CT_X86_MASKED | 0x65 };
// With registers x, y and z, these set x to y * x + z and to y * z + x.
enum { FUSE_FACTOR = IN_0F38 | 0xA8, FUSE_TERM = IN_0F38 | 0xB8 };
// The conditions of jumps.
enum { IF_ZERO = 0x84, IF_NOT_ZERO = 0x85, IF_ABOVE = 0x87 };

typedef struct {
  const ct_formula *f;
  uint8_t *at; // where the next byte goes
  const uint8_t *constants, *exit;
  int abreast;
  int8_t group[CT_MAX_STEPS * CT_NODES_PER_STEP]; // of each node
} emitter;

static bool is_uniform(const ct_vector_node *node) {
  return node->kind == CT_NODE_CONSTANT || node->kind == CT_NODE_FIXED;
}

// Gives each node a group, which is that of an argument that is not read again if there is one.
// Returns the number of groups.
static int assign_groups(emitter *e) {
  const ct_formula *f = e->f;
  int16_t last_reader[CT_MAX_STEPS * CT_NODES_PER_STEP];
  for (int i = 0; i < f->count; i++) {
    last_reader[i] = (int16_t)i;
    for (int a = 0; a < f->nodes[i].arity; a++)
      last_reader[f->nodes[i].args[a]] = (int16_t)i;
  }
  for (uint64_t rest = f->stored; rest; rest &= rest - 1)
    last_reader[f->node_of[__builtin_ctzll(rest)]] = INT16_MAX;
  uint64_t taken = 0;
  int groups = 1;
  for (int i = 0; i < f->count && groups < 64; i++) {
    if (is_uniform(&f->nodes[i]))
      continue;
    uint64_t freed = 0;
    for (int a = 0; a < f->nodes[i].arity; a++) {
      const int read = f->nodes[i].args[a];
      freed |= last_reader[read] == i && !is_uniform(&f->nodes[read]) ? 1ull << e->group[read] : 0;
    }
    e->group[i] = (int8_t)__builtin_ctzll(freed ? freed : ~taken);
    taken = (taken & ~freed) | 1ull << e->group[i];
    groups = (int)ct_max(groups, e->group[i] + 1);
  }
  return groups;
}

// Instructions on integers. `bytes` is a string of them, without zeros.
static void put(emitter *e, const char *bytes) {
  e->at = ct_x86_put(e->at, bytes, strlen(bytes));
}

static void put_with_number(emitter *e, const char *bytes, int32_t number) {
  put(e, bytes);
  e->at = ct_x86_put(e->at, &number, sizeof number);
}

// Points the instruction that ends at `end` to `target`.
static void aim(uint8_t *end, const uint8_t *target) {
  const int32_t distance = (int32_t)(target - end);
  memcpy(end - sizeof distance, &distance, sizeof distance);
}

// These two return the end of the jump, for aim().
static uint8_t *jump(emitter *e) {
  put_with_number(e, "\xE9", 0);
  return e->at;
}

static uint8_t *jump_if(emitter *e, int condition) {
  put_with_number(e, (char[]){0x0F, (char)condition, 0}, 0);
  return e->at;
}

static void point_to_step(emitter *e, int step) {
  put_with_number(e, "\x48\x8B\x8F", 8 * step); // mov rcx, [rdi + 8 * step]
}

static ct_x86_place in_register(int xmm) {
  return (ct_x86_place){xmm, 0};
}

// Vector `v` of this round, in the step that rcx points to.
static ct_x86_place in_step(const emitter *e, int v) {
  return (ct_x86_place){CT_X86_AT_RCX_RAX, v * e->f->vector_bytes};
}

static void emit_as_is(emitter *e, int opcode, int out, int left, ct_x86_place right) {
  e->at = ct_x86_put_vector(e->at, opcode, e->f->vector_bytes, out, left, right);
}

// The opcode's form for the formula's dtype.
static void emit(emitter *e, int opcode, int out, int left, ct_x86_place right) {
  emit_as_is(e, opcode | (e->f->is_double ? CT_X86_66 | CT_X86_W : 0), out, left, right);
}

static int register_of(const emitter *e, int node, int v) {
  return FIRST_GROUP + e->group[node] * e->abreast + v;
}

static void emit_broadcast(emitter *e, int out, int node) {
  const ct_formula *f = e->f;
  if (f->nodes[node].kind == CT_NODE_FIXED) {
    point_to_step(e, f->nodes[node].code);
  } else {
    put_with_number(e, "\x48\x8D\x0D", 0); // lea rcx, [the constant]
    aim(e->at, e->constants + node * sizeof(uint64_t));
  }
  const int opcode = !f->is_double ? 0x18 : f->vector_bytes == 64 ? 0x19 | CT_X86_W : 0x19;
  emit_as_is(e, IN_0F38 | opcode, out, 0, (ct_x86_place){CT_X86_AT_RCX, 0});
}

// The result is in k1 for AVX-512, and otherwise in MASK.
static void emit_comparison(emitter *e, int a, int relation, int b) {
  emit(e, CT_X86_COMPARE, e->f->vector_bytes == 64 ? 1 : MASK, a, in_register(b));
  *e->at++ = (uint8_t)relation;
}

static void emit_choice(emitter *e, int relation, int out, const int *x) {
  emit_comparison(e, x[0], relation, x[1]);
  if (e->f->vector_bytes == 64) {
    emit(e, BLEND_BY_K1, out, x[3], in_register(x[2]));
    return;
  }
  emit_as_is(e, CT_X86_66 | CT_X86_0F3A | 0x4A, out, x[3], in_register(x[2])); // vblendvps
  *e->at++ = MASK << 4;
}

static void emit_fused(emitter *e, int out, const int *x) {
  if (out == x[2]) {
    emit(e, FUSE_TERM, out, x[0], in_register(x[1]));
    return;
  }
  if (out != x[0] && out != x[1])
    emit(e, CT_X86_MOVE, out, 0, in_register(x[0]));
  emit(e, FUSE_FACTOR, out, out == x[1] ? x[0] : x[1], in_register(x[2]));
}

// No node has more than three uniform arguments, unless it is a choice that names one twice.
static void emit_node(emitter *e, int i) {
  const ct_vector_node *node = &e->f->nodes[i];
  int x[4] = {0}, constants = 0;
  for (int a = 0; a < node->arity; a++) {
    int same = 0;
    while (node->args[same] != node->args[a])
      same++;
    if (same < a)
      x[a] = x[same];
    else if (is_uniform(&e->f->nodes[node->args[a]]))
      emit_broadcast(e, x[a] = FIRST_CONSTANT + constants++, node->args[a]);
    else
      x[a] = register_of(e, node->args[a], 0);
  }
  if (node->kind == CT_NODE_LOAD)
    point_to_step(e, node->code);
  for (int v = 0; v < e->abreast; v++) {
    const int out = register_of(e, i, v);
    if (node->kind == CT_NODE_LOAD)
      emit(e, CT_X86_MOVE, out, 0, in_step(e, v));
    else if (node->kind == CT_NODE_CHOICE)
      emit_choice(e, node->code, out, x);
    else if (node->kind == CT_NODE_FUSED)
      emit_fused(e, out, x);
    else
      emit(e, node->code, out, node->arity > 1 ? x[0] : 0, in_register(x[node->arity > 1]));
    for (int a = 0; a < node->arity; a++)
      x[a] += x[a] >= FIRST_GROUP;
  }
}

// One comparison looks at two vectors.
static void emit_exit_at_nan(emitter *e, int node) {
  for (int v = 0; v < e->abreast; v += 2) {
    emit_comparison(e, register_of(e, node, v), CT_X86_EITHER_NAN,
                    register_of(e, node, (v + 1) % e->abreast));
    if (e->f->vector_bytes == 64)
      put(e, "\xC5\xF8\x98\xC9"); // kortestw k1, k1
    else
      emit_as_is(e, TEST, MASK, 0, in_register(MASK));
    aim(jump_if(e, IF_NOT_ZERO), e->exit);
  }
}

static void emit_stores(emitter *e, int opcode, int node) {
  for (int v = 0; v < e->abreast; v++)
    emit(e, opcode, register_of(e, node, v), 0, in_step(e, v));
}

static void emit_result(emitter *e, int step) {
  const int node = e->f->node_of[step];
  uint8_t *to_end = NULL;
  point_to_step(e, step);
  if (step == e->f->streamed) {
    put(e, "\x84\xD2"); // test dl, dl
    uint8_t *to_plain = jump_if(e, IF_ZERO);
    emit_stores(e, STREAM, node);
    to_end = jump(e);
    aim(to_plain, e->at);
  }
  emit_stores(e, CT_X86_STORE, node);
  if (to_end)
    aim(to_end, e->at);
}

// A round stores nothing until it has loaded and checked everything, since a result may replace an
// operand.
static void emit_loop(emitter *e, int abreast) {
  const ct_formula *f = e->f;
  const uint8_t *top = e->at;
  e->abreast = abreast;
  put_with_number(e, "\x48\x8D\x88", abreast * f->vector_bytes); // lea rcx, [rax + a round]
  put(e, "\x48\x39\xF1");                                        // cmp rcx, rsi
  uint8_t *to_end = jump_if(e, IF_ABOVE);
  for (int i = 0; i < f->count; i++) {
    if (!is_uniform(&f->nodes[i]))
      emit_node(e, i);
  }
  for (uint64_t rest = f->stored; rest; rest &= rest - 1)
    emit_exit_at_nan(e, f->node_of[__builtin_ctzll(rest)]);
  for (uint64_t rest = f->stored; rest; rest &= rest - 1)
    emit_result(e, __builtin_ctzll(rest));
  put_with_number(e, "\x48\x05", abreast * f->vector_bytes); // add rax, a round
  aim(jump(e), top);
  aim(to_end, e->at);
}

uint8_t *ct_emit_formula(const ct_formula *f, uint8_t **at) {
  emitter e = {.f = f, .at = *at, .constants = *at};
  const int registers = f->vector_bytes == 64 ? 32 : 16;
  int abreast = (int)ct_min((registers - FIRST_GROUP) / assign_groups(&e), MOST_ABREAST);
  if (abreast == 0)
    return NULL;
  for (int i = 0; i < f->count; i++)
    e.at = ct_x86_put(e.at, &f->nodes[i].bits, sizeof(uint64_t));
  e.exit = e.at;
  put(&e, "\xC5\xF8\x77\xC3"); // vzeroupper; ret
  uint8_t *start = e.at;
  put(&e, "\xF3\x0F\x1E\xFA\x31\xC0"); // endbr64; xor eax, eax
  // An odd number of vectors abreast is rounded down, since three would divide no block, and would
  // write parts of cache lines.
  if (abreast > 1)
    emit_loop(&e, abreast & ~1);
  emit_loop(&e, 1);
  aim(jump(&e), e.exit);
  *at = e.at;
  return start;
}
