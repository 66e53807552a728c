#include "autograd/walk.h"

// These walks count down from the top, and those of backward.c count up.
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
