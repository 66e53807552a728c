#include "autograd/walk.h"

#include <stdlib.h>

#include "autograd/hooks.h"

// A walk writes its number in the `visit` of the nodes that it meets. The numbers here count down
// from the largest, and those of backward.c count up, so the two never clash.
void ag_walk(ct_node *node, bool (*visit)(const ct_node *node, void *data), void *data) {
  static uint64_t walk;
  node->visit = --walk;
  for (node->next_in_line = NULL; node;) {
    ct_node *next = node->next_in_line;
    const int count = visit(node, data) ? node->count : 0;
    for (int i = 0; i < count; i++) {
      ct_node *edge = node->edges[i];
      if (edge && edge->visit != walk) {
        edge->visit = walk;
        edge->next_in_line = next;
        next = edge;
      }
    }
    node = next;
  }
}

typedef struct {
  ag_history *history;
  int64_t first_serial;
} listing;

// While the history has no `nodes` array yet, the node is only counted.
static bool list_node(const ct_node *node, void *data) {
  const listing *list = data;
  if (node->serial < list->first_serial)
    return false;
  if (list->history->nodes)
    list->history->nodes[list->history->count] = (ct_node *)node;
  list->history->count++;
  return true;
}

static int compare_ages(const void *first, const void *second) {
  int64_t a = (*(ct_node *const *)first)->serial, b = (*(ct_node *const *)second)->serial;
  return (a > b) - (a < b);
}

static void mark_dependents(const ag_history *h, ct_tensor *const *inputs, int count) {
  for (int64_t place = 0; place < h->count; place++) {
    h->nodes[place]->place = place;
    h->depends[place] = false;
  }
  for (int i = 0; i < count; i++) {
    const int64_t place = ag_place_in(h, inputs[i]->history.node);
    if (place >= 0)
      h->depends[place] = true;
  }
  for (int64_t place = 0; place < h->count; place++) {
    for (int i = 0; i < h->nodes[place]->count; i++) {
      const int64_t input = ag_place_in(h, h->nodes[place]->edges[i]);
      h->depends[place] |= input >= 0 && h->depends[input];
    }
  }
}

bool ag_list_history(ct_tensor *output, ct_tensor *const *inputs, int count, ag_history *h) {
  *h = (ag_history){0};
  listing list = {h, INT64_MAX};
  for (int i = 0; i < count; i++) {
    if (!ag_requires_grad(inputs[i]))
      return CT_FAIL(CT_ERROR_GRADIENT, "An input no longer requires grad.");
    const ct_node *node = ag_node_of(inputs[i]);
    if (!node)
      return false;
    list.first_serial = ct_min(list.first_serial, node->serial);
  }
  if (!ag_requires_grad(output))
    return true;
  ct_node *last = ag_node_of(output);
  if (!last)
    return false;
  ag_walk(last, list_node, &list);
  if (!(h->nodes = ct_workspace(h->count + 1, sizeof(ct_node *))) ||
      !(h->depends = ct_workspace(h->count + 1, sizeof(bool))))
    return false;
  h->count = 0;
  ag_walk(last, list_node, &list);
  qsort(h->nodes, (size_t)h->count, sizeof(ct_node *), compare_ages);
  mark_dependents(h, inputs, count);
  return true;
}

bool ag_calls_host(const ct_node *node) {
  return ag_are_hooks_set(node->hooks) || (node->operation && node->operation->release);
}
