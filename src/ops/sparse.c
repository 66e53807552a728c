// What R/sparse*.R builds on. Keys, values and sizes are kept in R, so nothing about them is taken
// on trust. Sparse tensors are differentiated through their values, and the rules of the two
// products are each other.
#include "sparse/sparse.h"

#include "compute/cast.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "core/expr.h"
#include "ops/mapping.h"

static bool check_on_cpu(const ct_tensor *x) {
  return ct_device_of(x) == &ct_cpu ||
         CT_FAIL(CT_ERROR_DEVICE,
                 "Sparse tensors work on the cpu only, not on %s. Move the others with `$cpu()`, "
                 "or use `$to_dense()`.",
                 ct_device_of(x)->name);
}

static bool check_entries(const ct_tensor *keys, const ct_tensor *values) {
  if (!check_on_cpu(keys) || !check_on_cpu(values))
    return false;
  return (keys->shape.ndim == 1 && ct_shape_equal(&keys->shape, &values->shape)) ||
         CT_FAIL(CT_ERROR_FILE,
                 "This sparse tensor is damaged: its indices and values do not match.");
}

// Keys

typedef struct {
  ct_shape size;
  bool transposed;
} layout;

// A size of -1 is to be found.
static ct_tensor *sparse_keys(ct_invocation *call) {
  ct_shape shape = ((const layout *)call->arguments)->size;
  ct_tensor *indices = call->inputs[0];
  if (!check_on_cpu(indices))
    return NULL;
  if (indices->shape.ndim != 2 || indices->shape.size[0] != shape.ndim)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`indices` must have a row for each of the %d dimensions and a column for "
                        "each value, not shape %s. For a row for each value, use `t()`.",
                        shape.ndim, ct_shape_text(&indices->shape).text);
  ct_tensor *keys = ct_sparse_keys(indices, &shape);
  ct_tensor *size = ct_empty(&ct_cpu, CT_FLOAT64, &(ct_shape){1, {shape.ndim}}, ct_row_major());
  for (int d = 0; size && d < shape.ndim; d++)
    ((double *)ct_data(size))[d] = (double)shape.size[d];
  call->results[1] = size;
  return keys;
}

CT_OPERATION(sparse_keys,
             .parameters = CT_PARAMETERS(CT_INPUT(BORROWED, indices),
                                         CT_FIELD(SIZES, layout, size)),
             .argument_bytes = sizeof(layout), .flags = CT_SHAPED_BY_VALUES | CT_ON_HOST,
             .result_names = CT_NAMES("keys", "size"), .forward = sparse_keys);

// One value for each of the coalesced keys, from one for each of the given keys.
static ct_tensor *coalesced_values(const ct_coalesced *c, ct_tensor *values) {
  if (c->order) {
    ct_selection in_order = ct_selection_along(c->order, 0);
    values = ag_take(values, &in_order);
  }
  if (!values || !c->slots)
    return values;
  ct_dtype wide = ct_is_float(values->dtype) ? CT_FLOAT64 : values->dtype;
  ct_tensor *totals = ct_full(&ct_cpu, &c->keys->shape, ct_row_major(), ct_scalar_int(0), wide);
  // The values are added piece by piece, so that their widened copies take little memory.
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

// A tape and a graph keep the order of the keys as a constant, and repeat only the work on values.
static ct_tensor *coalesce(ct_invocation *call) {
  ct_coalesced c;
  if (!check_entries(call->inputs[0], call->inputs[1]) || !ct_coalesce(call->inputs[0], &c))
    return NULL;
  call->results[1] = coalesced_values(&c, call->inputs[1]);
  return ag_clone(c.keys);
}

CT_OPERATION(coalesce,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, keys), CT_INPUT(TARGET, values)),
             .result_names = CT_NAMES("keys", "values"), .forward = coalesce, .moved = 1 << 1);

// Products. Their inputs are the two factors, then the keys.

static const ct_operation sparse_product_operation, sampled_operation;

static ct_pattern pattern_of(const ct_invocation *call) {
  const ct_shape *size = &((const layout *)call->arguments)->size;
  return (ct_pattern){call->inputs[2], size->size[0], size->size[1]};
}

// A product with the pattern of the one that is being differentiated.
static ct_tensor *product(const ct_operation *operation, const ag_pass *pass, bool transposed,
                          ct_tensor *a, ct_tensor *b) {
  layout arguments = {((const layout *)pass->arguments)->size, transposed};
  return ct_run(operation, &arguments, 3, (ct_tensor *[]){a, b, pass->node->kept[2]});
}

static ct_tensor *sparse_product(ct_invocation *call) {
  const layout *a = call->arguments;
  ct_tensor *values = call->inputs[0], *dense = call->inputs[1];
  if (!check_on_cpu(dense) || !check_entries(call->inputs[2], values))
    return NULL;
  if (a->size.ndim != 2 || ct_min(a->size.size[0], a->size.size[1]) < 0 || dense->shape.ndim != 2 ||
      dense->shape.size[0] != a->size.size[!a->transposed])
    return CT_FAIL_NULL(CT_ERROR_FILE, "This sparse tensor is damaged: its size is not valid.");
  return ct_sparse_product(pattern_of(call), values, a->transposed, dense);
}

static ct_tensor *product_rule(ag_pass *pass, int i) {
  bool transposed = ((const layout *)pass->arguments)->transposed;
  ct_tensor *other = ag_input(pass->node, 1 - i), *grad = pass->grad;
  if (i == 1)
    return product(&sparse_product_operation, pass, !transposed, other, grad);
  return product(&sampled_operation, pass, false, transposed ? other : grad,
                 transposed ? grad : other);
}

static void product_backward(ag_pass *pass) {
  ag_each_input(pass, product_rule);
}

// Returns the row or the column of each entry. Products skip a key that is outside the matrix, but
// here it gets a valid row or column too.
static ct_tensor *coordinates_of(const ag_flow *flow, bool of_columns) {
  const ct_shape *size = &((const layout *)flow->arguments)->size;
  ct_tensor *keys = ct_cast(flow->node->kept[2], CT_INT64);
  if (!of_columns)
    keys = ct_binary(CT_OP_floor_divide, keys, ct_scalar_int(size->size[1]));
  return ct_binary(CT_OP_remainder, keys, ct_scalar_int(size->size[of_columns]));
}

static ct_tensor *product_sparsity(ag_flow *flow) {
  const layout *a = flow->arguments;
  ct_links links;
  if (!ct_links_of_keys(flow->node->kept[2], a->size.size[0], a->size.size[1], &links) ||
      (a->transposed && !ct_transpose_links(&links, &links)))
    return NULL;
  ct_tensor *sets = ag_unite_linked(flow, flow->inputs[1], 0, &links);
  if (flow->inputs[0] == flow->none || ct_link_count(&links) == 0)
    return sets;
  return ag_unite(flow, sets,
                  ag_unite_at(flow, flow->none, &(ct_shape){2, {links.rows, 1}},
                              coordinates_of(flow, a->transposed), flow->inputs[0], false));
}

// The dense matrices of all cases stand side by side in one product.
static ct_tensor *product_batch(ct_batch *batch) {
  if (batch->is_batched[0] || batch->is_batched[2])
    return NULL;
  const ct_shape each = ag_case_shape(batch, 1);
  ct_tensor *dense = ag_permute(batch->inputs[1], (ct_order){{1, 0, 2}});
  batch->inputs[1] = ag_reshape(dense, &(ct_shape){2, {each.size[0], batch->size * each.size[1]}});
  ct_tensor *all = ct_run(&sparse_product_operation, batch->arguments, 3, batch->inputs);
  if (!all)
    return NULL;
  all = ag_reshape(all, &(ct_shape){3, {all->shape.size[0], batch->size, each.size[1]}});
  return ag_permute(all, (ct_order){{1, 0, 2}});
}

CT_OPERATION(sparse_product,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, values), CT_INPUT(TARGET, dense),
                                         CT_INPUT(TARGET, keys), CT_FIELD(SIZES, layout, size),
                                         CT_FIELD(FLAG, layout, transposed)),
             .argument_bytes = sizeof(layout), .forward = sparse_product, .batch = product_batch,
             .backward = product_backward, .sparsity = product_sparsity, .keeps = ag_keep_factors);

static ct_tensor *sampled_product(ct_invocation *call) {
  return ct_sampled_product(pattern_of(call), call->inputs[0], call->inputs[1]);
}

static ct_tensor *sampled_rule(ag_pass *pass, int i) {
  return product(&sparse_product_operation, pass, i == 1, pass->grad, ag_input(pass->node, 1 - i));
}

static void sampled_backward(ag_pass *pass) {
  ag_each_input(pass, sampled_rule);
}

static ct_tensor *sampled_sparsity(ag_flow *flow) {
  ct_tensor *sets = flow->none;
  for (int i = 0; i < 2; i++) {
    if (flow->inputs[i] == flow->none)
      continue;
    ct_tensor *rows =
        ct_squeeze(ag_unite_over(flow, flow->inputs[i], ct_dim_bit(1)), ct_dim_bit(1));
    ct_tensor *positions = ct_eval(coordinates_of(flow, i == 1));
    if (!rows || !positions)
      return NULL;
    ct_selection selection = ct_selection_along(positions, 0);
    sets = ag_unite(flow, sets, ct_take(rows, &selection));
  }
  return sets;
}

static const ct_operation sampled_operation = {"sampled_product",
                                               .argument_bytes = sizeof(layout),
                                               .forward = sampled_product,
                                               .backward = sampled_backward,
                                               .sparsity = sampled_sparsity,
                                               .keeps = ag_keep_factors};

ct_tensor *ag_sampled_product(ct_tensor *keys, ct_tensor *left, ct_tensor *right) {
  if (!left || !right)
    return NULL;
  const layout arguments = {{2, {left->shape.size[0], right->shape.size[0]}}, false};
  return ct_run(&sampled_operation, &arguments, 3, (ct_tensor *[]){left, right, keys});
}
