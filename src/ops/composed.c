// Higher derivatives of an operation whose own rule is a kernel.
#include "ops/ops.h"

void ag_differentiate_composed(ag_pass *pass, ct_tensor *(*composed)(ct_invocation *call)) {
  enum { MOST = 8 };
  ct_node *node = pass->node;
  ct_tensor *inputs[MOST] = {NULL}, *wanted[MOST], *found[MOST];
  int count = 0;
  for (int i = 0; i < node->count; i++) {
    // One tensor may be several inputs, so each gets a node of its own.
    if (node->kept[i] && !(inputs[i] = ag_reshape(ag_input(node, i), &node->kept[i]->shape)))
      return;
    if (ag_wants(pass, i))
      wanted[count++] = inputs[i];
  }
  ct_tensor *results[CT_OWN_RESULTS] = {NULL}, *seeds[CT_OWN_RESULTS];
  if (!(results[0] = composed(&(ct_invocation){node->operation, pass->arguments, node->count,
                                               .inputs = inputs, .results = results})))
    return;
  int outputs = 0;
  for (int k = 0; k < CT_OWN_RESULTS; k++) {
    if (results[k] && (seeds[outputs] = k == 0 ? pass->grad : pass->grads[k]))
      results[outputs++] = results[k];
  }
  if (!ag_backward(&(ag_request){outputs, results, seeds, count, wanted, found, true, true, NULL}))
    return;
  for (int i = node->count - 1; i >= 0; i--)
    pass->gradients[i] = ag_wants(pass, i) ? found[--count] : NULL;
}
