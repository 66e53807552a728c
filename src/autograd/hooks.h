// Hooks: functions of the host's that see the gradient of a node, and may replace it. A node owns
// its `hooks`, which only the host can read. They may be NULL in every function here.
#ifndef AG_HOOKS_H
#define AG_HOOKS_H

#include "autograd/graph.h"

typedef struct {
  bool (*are_set)(void *hooks); // false once all have been removed
  ct_tensor *(*run)(void *hooks, ct_tensor *grad);
  void (*release)(void *hooks);
} ag_hook_functions;

// The host sets it before it gives any node hooks.
extern const ag_hook_functions *ag_hook_host;

static inline bool ag_are_hooks_set(void *hooks) {
  return hooks && ag_hook_host->are_set(hooks);
}

static inline void ag_release_hooks(void *hooks) {
  if (hooks)
    ag_hook_host->release(hooks);
}

static inline bool ag_has_hooks(const ct_tensor *x) {
  const ct_node *node = x->history.node ? x->history.node : x->history.frozen;
  return node && ag_are_hooks_set(node->hooks);
}

#endif
