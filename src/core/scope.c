#include "core/scope.h"

#include <stdlib.h>

#include "core/memory.h"
#include "core/thread.h"

typedef struct {
  void *object;
  void (*release)(void *object);
} entry;

typedef struct {
  _Alignas(CT_APART) entry *entries;
  size_t used, capacity;
} stack;

static stack stacks[CT_MAX_THREADS];

ct_scope ct_scope_open(void) {
  return stacks[ct_thread_number()].used;
}

void ct_scope_close(ct_scope scope) {
  stack *own = &stacks[ct_thread_number()];
  while (own->used > scope) {
    entry last = own->entries[--own->used];
    last.release(last.object);
  }
}

void *ct_scope_own(void *object, void (*release)(void *object)) {
  if (!object)
    return NULL;
  stack *own = &stacks[ct_thread_number()];
  if (own->used == own->capacity) {
    size_t wanted = own->capacity ? 2 * own->capacity : 256;
    entry *grown = ct_object_resize(own->entries, wanted * sizeof *grown);
    if (!grown) {
      release(object);
      return NULL;
    }
    own->entries = grown;
    own->capacity = wanted;
  }
  own->entries[own->used++] = (entry){object, release};
  return object;
}

void *ct_scratch(int64_t count, size_t item_size) {
  return ct_scope_own(ct_memory_alloc(count * (int64_t)item_size), ct_memory_free);
}

void *ct_workspace(int64_t count, size_t item_size) {
  return ct_scope_own(ct_object_alloc((size_t)count * item_size), free);
}
