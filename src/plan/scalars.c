// Finds the stretches of small launches on a tape, and compiles each.
#include <stdlib.h>
#include <string.h>

#include "plan/scalar_graph.h"

// A stretch ends at about LONGEST_STRETCH nodes and elements, which bounds the memory for compiling
// and the wait for an interrupt.
enum { LONGEST_STRETCH = 1 << 20 };

typedef struct {
  int32_t last_use;
  int32_t stretch; // the last in which it was used, counted from 1
  uint8_t dtype;   // that it had there
} slot_use;

typedef struct {
  const ct_tape *tape;
  ct_scalar_graph graph;
  slot_use *slots;
  CT_LIST(ct_launch) launches;
  int32_t stretch;
  bool is_open; // the graph has launches that are not yet code
  int64_t highest_cost, cell_bytes;
} compiler;

static int64_t count_bytes(const ct_scalar_graph *g) {
  const ct_scalars *code = g->code;
  return code->groups.count * (int64_t)sizeof *code->groups.at +
         code->transfers.count * (int64_t)sizeof *code->transfers.at +
         code->cells.count * (int64_t)sizeof *code->cells.at +
         code->constants.count * (int64_t)sizeof *code->constants.at + g->machine_code.count;
}

// Compiles the launches since the last stretch. The next one is at place `end`.
static void close_stretch(compiler *c, int32_t end) {
  ct_scalar_graph *g = &c->graph;
  c->stretch++;
  if (!c->is_open)
    return;
  for (int64_t i = 0; i < g->elements.count; i++) {
    const int32_t number = g->elements.at[i].slot;
    const ct_slot *slot = &c->tape->slots.at[number];
    g->elements.at[i].is_written &=
        slot->kind != CT_SLOT_TEMPORARY || slot->is_kept || c->slots[number].last_use >= end;
  }
  CT_APPEND(
      g, c->launches,
      (ct_launch){CT_LAUNCH_SCALARS, .operands = (int32_t)g->code->groups.count, .options = -1});
  ct_simplify_scalar_graph(g);
  const int64_t bytes = ct_schedule_scalars(g);
  c->cell_bytes = ct_max(c->cell_bytes, bytes);
  ct_clear_scalar_graph(g);
  c->is_open = false;
}

// The graph knows a slot by its elements, so within a stretch a slot has one dtype.
static bool keeps_dtypes(compiler *c, const ct_launch *launch) {
  const ct_operand *x = ct_operands_of(c->tape, launch);
  for (int i = 0; i < launch->count; i++) {
    slot_use *use = x[i].slot >= 0 ? &c->slots[x[i].slot] : NULL;
    if (use && use->stretch == c->stretch && use->dtype != x[i].dtype)
      return false;
    if (use)
      *use = (slot_use){use->last_use, c->stretch, x[i].dtype};
  }
  return true;
}

static bool is_cheap(const compiler *c, int32_t at, int64_t highest_cost) {
  const int64_t cost =
      at < c->tape->launches.count ? ct_scalar_cost(c->tape, &c->tape->launches.at[at]) : -1;
  return cost >= 0 && cost <= highest_cost;
}

static void add_launch(compiler *c, int32_t at) {
  ct_scalar_graph *g = &c->graph;
  const ct_launch *launch = &c->tape->launches.at[at];
  // Scalar code copies its values in and out, so a launch with no small neighbour gains only if it
  // is tiny.
  const bool has_neighbour = c->is_open || is_cheap(c, at + 1, c->highest_cost);
  bool joins = is_cheap(c, at, has_neighbour ? c->highest_cost : CT_TINY);
  if (!joins || g->nodes.count + g->elements.count > LONGEST_STRETCH || !keeps_dtypes(c, launch)) {
    close_stretch(c, at);
    joins = joins && keeps_dtypes(c, launch);
  }
  if (joins)
    ct_lower_launch(g, c->tape, launch);
  else
    CT_APPEND(g, c->launches, *launch);
  c->is_open = joins;
}

static void find_last_uses(const compiler *c) {
  memset(c->slots, 0, (size_t)c->tape->slots.count * sizeof *c->slots);
  for (int32_t at = 0; at < c->tape->launches.count; at++) {
    const ct_launch *launch = &c->tape->launches.at[at];
    for (int i = 0; i < launch->count; i++) {
      if (ct_operands_of(c->tape, launch)[i].slot >= 0)
        c->slots[ct_operands_of(c->tape, launch)[i].slot].last_use = at;
    }
  }
}

// The cost up to which a launch becomes scalar code. A node takes longer once the code outgrows the
// caches, so the more launches a tape has, the fewer nodes each may take.
static int64_t find_highest_cost(const ct_tape *tape) {
  static const struct {
    int64_t cost, total;
  } limits[] = {{1024, 1 << 15}, {256, 1 << 19}, {64, 1 << 24}};
  for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
    int64_t total = 0;
    for (int64_t at = 0; at < tape->launches.count && total <= limits[i].total; at++) {
      const int64_t cost = ct_scalar_cost(tape, &tape->launches.at[at]);
      total += cost > CT_TINY && cost <= limits[i].cost ? cost : 0;
    }
    if (total <= limits[i].total)
      return limits[i].cost;
  }
  return CT_TINY;
}

// If it fails, the tape is as it was and the code is empty.
static bool compile(ct_tape *tape, ct_scalars *code, bool may_emit) {
  compiler c = {tape, {.code = code, .may_emit = may_emit}, .stretch = 1};
  ct_scalar_graph *g = &c.graph;
  if (!(c.slots = ct_object_alloc(((size_t)tape->slots.count + 1) * sizeof *c.slots)))
    return false;
  find_last_uses(&c);
  c.highest_cost = find_highest_cost(tape);
  for (int32_t at = 0; at < tape->launches.count && !g->has_failed; at++)
    add_launch(&c, at);
  close_stretch(&c, (int32_t)tape->launches.count);
  const bool is_done = !g->has_failed && (g->machine_code.count == 0 || ct_install_machine_code(g));
  code->bytes = count_bytes(g);
  code->workspace_bytes = code->constants.count * (int64_t)sizeof(ct_value) + c.cell_bytes;
  if (is_done) {
    free(tape->launches.at);
    memcpy(&tape->launches, &c.launches, sizeof c.launches);
  } else {
    free(c.launches.at);
    ct_scalars_free(code);
  }
  ct_free_scalar_graph(g);
  free(c.slots);
  return is_done;
}

// Some systems let no program make executable pages, so the second try is without machine code.
bool ct_compile_scalars(ct_tape *tape, ct_scalars *code) {
  return (ct_has_machine_code() && compile(tape, code, true)) || compile(tape, code, false);
}

void ct_scalars_free(ct_scalars *code) {
  ct_free_machine_code(code);
  free(code->actions.at);
  free(code->groups.at);
  free(code->transfers.at);
  free(code->cells.at);
  free(code->constants.at);
  *code = (ct_scalars){0};
}
