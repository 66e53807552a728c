// Machine code for inline nodes, on x86-64 with AVX and the System V calling convention. Each piece
// is a function of the workspace's origin, with no branch and no call in it.
//
// Registers are given out in one pass. When none is free, the value whose next use is furthest away
// gives up its own. A value is stored only then, or if something outside the piece reads it.
#include <stdlib.h>
#include <string.h>

#include "core/x86.h"
#include "plan/scalar_graph.h"

// xmm0 to xmm12 hold values.
enum { REGISTERS = 13, SPARE = 13, MASK = 14, ZERO = 15, IN_MEMORY = CT_X86_AT_RDI };
// Uses are numbered from 1. A value that is read again within NEAR nodes is worth a register.
enum { NEVER = 0, NEAR = 24, LONGEST_NODE = 128 };
// The prefix that says what an opcode works on.
enum { BITS = 0, SINGLE = CT_X86_F3, DOUBLE = CT_X86_F2 };

// A register or, if that is IN_MEMORY, a cell. Cells are addressed from rdi.
typedef ct_x86_place place;

typedef struct {
  ct_scalar_graph *graph;
  ct_scalar_layout *layout;
  uint8_t *at;             // where the next byte goes
  int32_t held[REGISTERS]; // the node in each, or -1
  unsigned locked;         // a bit for each register that the current node reads
} emitter;

// Encoding

static void put(emitter *e, int byte) {
  *e->at++ = (uint8_t)byte;
}

// `out` = `left` (opcode) `right`. An instruction without `left` takes 0.
static void emit(emitter *e, int type, int opcode, int out, int left, place right) {
  e->at = ct_x86_put_vector(e->at, type | opcode, 16, out, left, right);
}

static place in_register(int xmm) {
  return (place){xmm, 0};
}

static place in_cell(int32_t cell) {
  return (place){IN_MEMORY, cell};
}

// All ones in `out` unless the two are equal.
static void emit_not_equal(emitter *e, int type, int out, int left, place right) {
  emit(e, type, CT_X86_COMPARE, out, left, right);
  put(e, CT_X86_NOT_EQUAL);
}

static void emit_where(emitter *e, int out, int32_t condition, int if_true, int if_false) {
  // movzx eax, byte [condition]; neg rax; vmovq MASK, rax
  static const uint8_t to_mask[] = {0x48, 0xF7, 0xD8, 0xC4,
                                    0x61, 0xF9, 0x6E, 0xC0 | (MASK & 7) << 3};
  put(e, 0x0F);
  put(e, 0xB6);
  e->at = ct_x86_put_operands(e->at, 0, in_cell(condition));
  e->at = ct_x86_put(e->at, to_mask, sizeof to_mask);
  emit(e, CT_X86_66, CT_X86_0F3A | 0x4B, out, if_false, in_register(if_true)); // vblendvpd
  put(e, MASK << 4);
}

// Registers

static int type_of(const emitter *e, int32_t node) {
  return e->graph->nodes.at[node].dtype == CT_FLOAT64 ? DOUBLE : SINGLE;
}

static int register_of(const emitter *e, int32_t node) {
  for (int xmm = 0; xmm < REGISTERS; xmm++) {
    if (e->held[xmm] == node)
      return xmm;
  }
  return IN_MEMORY;
}

// Stores a register's value, unless it already has a cell. It takes the cell that was freed last,
// which is still in the cache.
static void store(emitter *e, int xmm) {
  ct_scalar_layout *layout = e->layout;
  const int32_t node = e->held[xmm];
  if (layout->cell[node] != CT_NO_CELL)
    return;
  layout->cell[node] = layout->free_cells.count > 0
                           ? layout->free_cells.at[--layout->free_cells.count]
                           : ct_new_cell(layout, 8, 1);
  emit(e, type_of(e, node), CT_X86_STORE, xmm, 0, in_cell(layout->cell[node]));
}

static int claim_register(emitter *e, int32_t node) {
  const int32_t *next_use = e->layout->next_use;
  int best = register_of(e, -1);
  if (best == IN_MEMORY) {
    for (int xmm = 0; xmm < REGISTERS; xmm++) {
      if (!(e->locked >> xmm & 1) && (best < 0 || next_use[e->held[xmm]] > next_use[e->held[best]]))
        best = xmm;
    }
    store(e, best);
  }
  e->held[best] = node;
  return best;
}

static place find_argument(emitter *e, int32_t node, bool wants_register) {
  int xmm = register_of(e, node);
  if (xmm == IN_MEMORY && !wants_register)
    return in_cell(e->layout->cell[node]);
  if (xmm == IN_MEMORY) {
    xmm = claim_register(e, node);
    emit(e, type_of(e, node), CT_X86_MOVE, xmm, 0, in_cell(e->layout->cell[node]));
  }
  e->locked |= 1u << xmm;
  return in_register(xmm);
}

// Nodes

// The bit patterns that find_pattern() gives a cell: the sign bit, all other bits, and infinity.
typedef enum { SIGN, MAGNITUDE, INFINITE } pattern;

static place find_pattern(emitter *e, int type, pattern which) {
  static const uint64_t doubles[] = {1ull << 63, ~0ull >> 1, 0x7FFull << 52};
  static const uint32_t singles[] = {1u << 31, ~0u >> 1, 0xFFu << 23};
  int32_t *cell = &e->graph->pattern_cells[type == DOUBLE][which];
  if (*cell == 0)
    *cell = ct_constant_cell(
        e->graph, (ct_value){.i64 = type == DOUBLE ? (int64_t)doubles[which] : singles[which]});
  return in_cell(*cell);
}

// The chain rule's product or quotient, cleared where core/bits.h says that it is 0.
static void emit_guarded(emitter *e, ct_op op, int type, int out, const place *x) {
  emit_not_equal(e, type, MASK, ZERO, x[0]);
  if (op == CT_OP_chain_mul) {
    emit_not_equal(e, type, SPARE, ZERO, x[1]);
  } else {
    emit(e, type, CT_X86_MOVE, SPARE, 0, find_pattern(e, type, MAGNITUDE));
    emit(e, BITS, CT_X86_AND, SPARE, SPARE, x[1]);
    emit_not_equal(e, type, SPARE, SPARE, find_pattern(e, type, INFINITE));
  }
  emit(e, BITS, CT_X86_AND, MASK, MASK, in_register(SPARE));
  emit(e, type, op == CT_OP_chain_mul ? CT_X86_MULTIPLY : CT_X86_DIVIDE, out, x[0].xmm, x[1]);
  emit(e, BITS, CT_X86_AND, out, MASK, in_register(out));
}

static void emit_operation(emitter *e, ct_op op, int type, int out, const place *x) {
  switch (op) {
  case CT_OP_add: emit(e, type, CT_X86_ADD, out, x[0].xmm, x[1]); break;
  case CT_OP_sub: emit(e, type, CT_X86_SUBTRACT, out, x[0].xmm, x[1]); break;
  case CT_OP_mul: emit(e, type, CT_X86_MULTIPLY, out, x[0].xmm, x[1]); break;
  case CT_OP_div: emit(e, type, CT_X86_DIVIDE, out, x[0].xmm, x[1]); break;
  case CT_OP_sqrt: emit(e, type, CT_X86_SQRT, out, x[0].xmm, x[0]); break;
  case CT_OP_neg:
  case CT_OP_abs:
    emit(e, type, CT_X86_MOVE, SPARE, 0, find_pattern(e, type, op == CT_OP_neg ? SIGN : MAGNITUDE));
    emit(e, BITS, op == CT_OP_neg ? CT_X86_XOR : CT_X86_AND, out, SPARE, x[0]);
    break;
  case CT_OP_where: emit_where(e, out, x[0].offset, x[1].xmm, x[2].xmm); break;
  default: emit_guarded(e, op, type, out, x); break;
  }
}

// For a node: when its result, and each of its arguments, is next read in this piece.
typedef struct {
  int32_t result, arguments[3];
} next_uses;

// This piece of code does not read the node again, so its cell is freed unless other code reads it.
static void free_cell(emitter *e, int32_t node) {
  ct_scalar_layout *layout = e->layout;
  if (layout->uses[node] == 0 && layout->cell[node] >= 0 && type_of(e, node) == DOUBLE) {
    CT_APPEND(e->graph, layout->free_cells, layout->cell[node]);
    layout->cell[node] = CT_NO_CELL;
  }
}

static void emit_node(emitter *e, int32_t node, int32_t now, const next_uses *next) {
  ct_scalar_layout *layout = e->layout;
  const ct_scalar_action *action = ct_action_of(e->graph, node);
  const int32_t *arguments = ct_arguments_of(e->graph, node);
  const ct_op op = (ct_op)action->option;
  place x[3] = {{0}};
  e->locked = 0;
  for (int a = 0; a < action->arity; a++) {
    const bool is_soon_read = next->arguments[a] != NEVER && next->arguments[a] - now < NEAR;
    const bool may_stay =
        op == CT_OP_where ? a == 0 : a == 1 && op != CT_OP_chain_div && !is_soon_read;
    x[a] = find_argument(e, arguments[a], !may_stay);
  }
  for (int a = 0; a < action->arity; a++) {
    if ((layout->next_use[arguments[a]] = next->arguments[a]) == NEVER && x[a].xmm != IN_MEMORY)
      e->held[x[a].xmm] = -1;
  }
  const int out = claim_register(e, node);
  emit_operation(e, op, type_of(e, node), out, x);
  // Only now may a cell be reused, since claiming a register can store to a free one.
  for (int a = 0; a < action->arity; a++) {
    if (next->arguments[a] == NEVER)
      free_cell(e, arguments[a]);
  }
  if (layout->uses[node] > 0)
    store(e, out);
  if ((layout->next_use[node] = next->result) == NEVER)
    e->held[out] = -1;
}

// Afterwards `uses` counts only the readers outside the piece.
static void find_next_uses(const emitter *e, const int32_t *nodes, int32_t count, next_uses *next) {
  ct_scalar_layout *layout = e->layout;
  for (int32_t i = count - 1; i >= 0; i--) {
    const int32_t *arguments = ct_arguments_of(e->graph, nodes[i]);
    const int arity = ct_arity_of(e->graph, nodes[i]);
    next[i].result = layout->next_use[nodes[i]];
    for (int a = 0; a < arity; a++)
      next[i].arguments[a] = layout->next_use[arguments[a]];
    for (int a = 0; a < arity; a++) {
      layout->next_use[arguments[a]] = i + 1;
      layout->uses[arguments[a]]--;
    }
  }
}

// Makes room at the end of the machine code for one more node. False if that fails.
static bool move_to_end(emitter *e) {
  ct_scalar_graph *g = e->graph;
  g->machine_code.count = e->at ? e->at - g->machine_code.at : g->machine_code.count;
  g->has_failed |=
      g->machine_code.count > INT32_MAX / 2 || !CT_RESERVE(g->machine_code, LONGEST_NODE);
  e->at = g->machine_code.at + g->machine_code.count;
  return !g->has_failed;
}

void ct_emit_machine_code(ct_scalar_graph *g, ct_scalar_layout *layout, const int32_t *nodes,
                          int32_t count) {
  static const uint8_t endbr64[] = {0xF3, 0x0F, 0x1E, 0xFA}, ret = 0xC3;
  emitter e = {.graph = g, .layout = layout};
  memset(e.held, 0xFF, sizeof e.held);
  next_uses *next = ct_object_alloc((size_t)count * sizeof *next);
  g->has_failed |= !next;
  if (next && move_to_end(&e)) {
    find_next_uses(&e, nodes, count, next);
    e.at = ct_x86_put(e.at, endbr64, sizeof endbr64);
    emit(&e, BITS, CT_X86_XOR, ZERO, ZERO, in_register(ZERO));
    for (int32_t i = 0; i < count && move_to_end(&e); i++)
      emit_node(&e, nodes[i], i + 1, &next[i]);
    if (move_to_end(&e))
      g->machine_code.at[g->machine_code.count++] = ret;
  }
  free(next);
}

bool ct_has_machine_code(void) {
  return CT_RUNS_X86_CODE && ct_cpu.loops->has_avx();
}

bool ct_install_machine_code(const ct_scalar_graph *g) {
  g->code->machine_bytes = g->machine_code.count;
  g->code->machine_code = ct_x86_install(g->machine_code.at, (size_t)g->machine_code.count);
  return g->code->machine_code != NULL;
}

void ct_free_machine_code(ct_scalars *code) {
  ct_x86_uninstall(code->machine_code, (size_t)code->machine_bytes);
}
