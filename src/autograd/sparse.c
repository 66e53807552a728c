// Sparse tensors are differentiated through their values. The rules of the two products are each
// other.
#include "autograd/ops.h"
#include "core/expr.h"
#include "core/scope.h"
#include "ops/factory.h"
#include "ops/layout.h"

typedef struct {
  int64_t rows, columns;
  bool transposed;
} product;

static ct_tensor *sampled(ct_pattern pattern, ct_tensor *left, ct_tensor *right);

static ct_pattern pattern_of(const ct_node *node) {
  const product *data = node->data;
  return (ct_pattern){ag_extra(node, 0), data->rows, data->columns};
}

static ct_tensor *record(ct_tensor *out, ag_rule rule, ct_pattern pattern, bool transposed,
                         ct_tensor *a, ct_tensor *b) {
  product data = {pattern.rows, pattern.columns, transposed};
  return ag_record(out, (ag_op){"sparse product", rule, 2, (ct_tensor *[]){a, b},
                                ag_tracks(&b, 1) | ag_tracks(&a, 1) << 1, &data, sizeof data, 1,
                                &pattern.keys, NULL});
}

static ct_tensor *product_rule(ct_node *node, ct_tensor *grad, int i) {
  bool transposed = ((const product *)node->data)->transposed;
  ct_tensor *other = ag_input(node, 1 - i);
  if (i == 1)
    return ag_sparse_product(pattern_of(node), other, !transposed, grad);
  return sampled(pattern_of(node), transposed ? other : grad, transposed ? grad : other);
}

ct_tensor *ag_sparse_product(ct_pattern pattern, ct_tensor *values, bool transposed,
                             ct_tensor *dense) {
  return record(ct_sparse_product(pattern, values, transposed, dense), product_rule, pattern,
                transposed, values, dense);
}

static ct_tensor *sampled_rule(ct_node *node, ct_tensor *grad, int i) {
  return ag_sparse_product(pattern_of(node), grad, i == 1, ag_input(node, 1 - i));
}

static ct_tensor *sampled(ct_pattern pattern, ct_tensor *left, ct_tensor *right) {
  return record(ct_sampled_product(pattern, left, right), sampled_rule, pattern, false, left,
                right);
}

ct_tensor *ag_coalesced_values(const ct_coalesced *c, ct_tensor *values) {
  if (c->order) {
    ct_selection in_order = ct_selection_along(c->order, 0);
    values = ag_take(values, &in_order);
  }
  if (!values || !c->slots)
    return values;
  ct_dtype wide = ct_is_float(values->dtype) ? CT_FLOAT64 : values->dtype;
  ct_tensor *totals = ct_full(&ct_cpu, &c->keys->shape, ct_row_major(), ct_scalar_int(0), wide);
  // Piece by piece, so that the widened values take little memory.
  enum { PIECE = 1 << 20 };
  int64_t count = ct_numel(values), piece = ag_tracks(&values, 1) ? count : PIECE;
  bool added = true;
  for (int64_t start = 0; added && start < count; start += piece) {
    ct_scope scope = ct_scope_open();
    ct_window part = {{1, {ct_min(piece, count - start)}}, {1}, start};
    ct_tensor *places = ct_strided(c->slots, &part);
    ct_selection slots = ct_selection_along(places ? places : c->slots, 0);
    added = places && ag_put(totals, &slots, ag_strided(values, &part), true);
    ct_scope_close(scope);
  }
  return added ? ct_eval(ag_cast(totals, values->dtype)) : NULL;
}
