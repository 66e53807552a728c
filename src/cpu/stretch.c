// Cuts a program into stretches, and keeps their code for the next program with the same outline.
#include "cpu/stretch.h"

#include <stdlib.h>
#include <string.h>

#include "core/thread.h"

// Code is never freed, since an interrupt handler may compute something while a job is using it. So
// the number of programs is limited. Most take one page.
enum { BUCKETS = 1024, MOST_PROGRAMS = 4096 };

typedef struct entry {
  struct entry *next;
  ct_outline outline;
  bool has_code;
  ct_stretch stretches[];
} entry;

static uint64_t bit(int step) {
  return (uint64_t)1 << step;
}

// Notes which steps pass through memory, given those that the stretch computes.
static void find_traffic(ct_formula *f, const ct_outline *outline, uint64_t computed,
                         ct_stretch *stretch) {
  uint64_t read_inside = 0, read_outside = 0;
  for (int i = 0; i < outline->length; i++) {
    const ct_step_outline *step = &outline->steps[i];
    for (int a = 0; a < step->arity; a++)
      *(computed & bit(i) ? &read_inside : &read_outside) |= bit(step->args[a]);
    read_outside |= step->is_result ? bit(i) : 0;
  }
  f->stored = computed & read_outside;
  f->streamed = outline->length - 1;
  stretch->in_memory = f->stored | (read_inside & ~computed);
}

// The longest stretch that starts at step `first`. It may have no operation.
static ct_stretch gather_stretch(ct_formula *f, const ct_outline *outline, int first) {
  const ct_dtype dtype = outline->steps[first].dtype;
  ct_stretch stretch = {.last = first};
  uint64_t computed = 0;
  f->is_double = dtype == CT_FLOAT64;
  f->vector_bytes = outline->vector_bytes;
  f->count = 0;
  memset(f->node_of, 0xFF, sizeof f->node_of);
  for (int i = first; i < outline->length && ct_is_float(dtype); i++) {
    const ct_step_outline *step = &outline->steps[i];
    if (step->arity == 0 && i > first)
      continue;
    if (step->kind != CT_STEP_APPLY || step->dtype != dtype ||
        !ct_add_step_to_formula(f, outline, i))
      break;
    computed |= bit(i);
    stretch.last = i;
    stretch.operation_count++;
  }
  find_traffic(f, outline, computed, &stretch);
  return stretch;
}

static bool compile(entry *e, ct_formula *f, uint8_t *code) {
  const uint8_t *starts[CT_MAX_STEPS] = {0};
  uint8_t *end = code;
  for (int i = 0; i < e->outline.length; i = e->stretches[i].last + 1) {
    e->stretches[i] = gather_stretch(f, &e->outline, i);
    starts[i] = e->stretches[i].operation_count > 0 ? ct_emit_formula(f, &end) : NULL;
  }
  const uint8_t *pages = end > code ? ct_x86_install(code, (size_t)(end - code)) : NULL;
  for (int i = 0; pages && i < e->outline.length; i++) {
    const uint8_t *start = starts[i] ? pages + (starts[i] - code) : NULL;
    memcpy(&e->stretches[i].run, &start, sizeof start);
  }
  return pages != NULL;
}

static entry *new_entry(const ct_outline *outline) {
  entry *e = calloc(1, sizeof *e + outline->length * sizeof *e->stretches);
  ct_formula *f =
      malloc(sizeof *f + (size_t)outline->length * CT_NODES_PER_STEP * CT_BYTES_PER_NODE);
  if (e && f) {
    e->outline = *outline;
    e->has_code = compile(e, f, (uint8_t *)(f + 1));
  }
  free(f);
  return e;
}

// While threads share the engine, they may use code that exists, but compile none.
const ct_stretch *ct_stretches_of(const ct_outline *outline) {
  static entry *buckets[BUCKETS];
  static int count;
  uint32_t hash = 0;
  for (const ct_step_outline *step = outline->steps; step < outline->steps + outline->length;
       step++)
    hash = hash * 31 + (uint32_t)(step->op + 7 * step->dtype + 3 * step->args[0]);
  const size_t bytes = offsetof(ct_outline, steps) + outline->length * sizeof *outline->steps;
  entry **link = &buckets[hash % BUCKETS];
  while (*link && memcmp(&(*link)->outline, outline, bytes) != 0)
    link = &(*link)->next;
  if (!*link && !ct_engine_is_shared && count < MOST_PROGRAMS && (*link = new_entry(outline)))
    count++;
  return *link && (*link)->has_code ? (*link)->stretches : NULL;
}
