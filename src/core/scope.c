#include "core/scope.h"

#include <stdlib.h>

#include "core/memory.h"

typedef struct {
  void *object;
  void (*release)(void *object);
} entry;

static entry *entries;
static size_t used, capacity;

ct_scope ct_scope_open(void) {
  return used;
}

void ct_scope_close(ct_scope scope) {
  while (used > scope) {
    entry last = entries[--used];
    last.release(last.object);
  }
}

void *ct_scope_own(void *object, void (*release)(void *object)) {
  if (!object)
    return NULL;
  if (used == capacity) {
    size_t wanted = capacity ? 2 * capacity : 256;
    entry *grown = ct_object_resize(entries, wanted * sizeof *grown);
    if (!grown) {
      release(object);
      return NULL;
    }
    entries = grown;
    capacity = wanted;
  }
  entries[used++] = (entry){object, release};
  return object;
}

void *ct_scratch(int64_t count, size_t item_size) {
  return ct_scope_own(ct_memory_alloc(count * (int64_t)item_size), ct_memory_free);
}

void *ct_workspace(int64_t count, size_t item_size) {
  return ct_scope_own(ct_object_alloc((size_t)count * item_size), free);
}
