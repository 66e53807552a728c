// Who owns temporaries. Every tensor and scratch block that the engine returns belongs to the
// current scope and is released when that scope closes. To keep a tensor longer, retain it. Code
// that composes operations therefore has no clean-up paths; a long loop opens its own scope.
#ifndef CT_SCOPE_H
#define CT_SCOPE_H

#include "core/status.h"

typedef size_t ct_scope;

ct_scope ct_scope_open(void);
void ct_scope_close(ct_scope scope);

// Hands `object` to the current scope and returns it. On failure, releases it and returns NULL.
void *ct_scope_own(void *object, void (*release)(void *object));

// Uninitialised host memory for `count` items.
void *ct_scratch(int64_t count, size_t item_size);
// The same for a small amount, from outside the pool, so that the host's collector cannot run.
void *ct_workspace(int64_t count, size_t item_size);

#endif
