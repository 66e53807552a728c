// The symbolic steps of R/sparse-factor.R. Each takes the keys of a lower triangle, and orders that
// count from 0.
#include "compute/transfer.h"
#include "ops/ops.h"
#include "sparse/supernodes.h"

typedef struct {
  int64_t n, dense;
  bool searches;
} analysing;

static ct_tensor *new_vector(ct_dtype dtype, int64_t count) {
  return ct_empty(&ct_cpu, dtype, &(ct_shape){1, {count}}, ct_row_major());
}

static bool read_pattern(const ct_invocation *call, ct_links *below) {
  return ct_links_below(call->inputs[0], ((const analysing *)call->arguments)->n, below);
}

static bool eliminate(const ct_invocation *call, ct_links *below, ct_elimination *tree) {
  const ct_tensor *order = ct_on_host(call->inputs[1], CT_INT32, ct_row_major());
  if (!order || !read_pattern(call, below))
    return false;
  return ct_numel(order) == below->rows ? ct_eliminate(below, ct_data(order), tree)
                                        : CT_FAIL(CT_ERROR_SHAPE, "The order must name each row.");
}

static ct_tensor *simple_order(ct_invocation *call) {
  const analysing *a = call->arguments;
  ct_links below;
  ct_tensor *order = read_pattern(call, &below) ? new_vector(CT_INT32, a->n) : NULL;
  return order && ct_simple_order(&below, a->dense, a->searches, ct_data(order)) ? order : NULL;
}

static ct_tensor *choose_sides(ct_invocation *call) {
  ct_links below;
  ct_tensor *sides = read_pattern(call, &below) ? new_vector(CT_BOOL, below.rows) : NULL;
  if (sides)
    ct_choose_sides(&below, ct_data(sides));
  return sides;
}

// The entries of the factor, and the work of making it.
static ct_tensor *factor_cost(ct_invocation *call) {
  ct_links below;
  ct_elimination tree;
  ct_tensor *cost = eliminate(call, &below, &tree) ? new_vector(CT_FLOAT64, 2) : NULL;
  if (cost) {
    ((double *)ct_data(cost))[0] = tree.entries;
    ((double *)ct_data(cost))[1] = tree.work;
  }
  return cost;
}

// The keys of the factor in the given order, not sorted.
static ct_tensor *factor_keys(ct_invocation *call) {
  ct_links below;
  ct_elimination tree;
  int32_t *order = read_pattern(call, &below) ? ct_scratch(below.rows + 1, sizeof *order) : NULL;
  for (int32_t row = 0; order && row < below.rows; row++)
    order[row] = row;
  ct_tensor *keys = order && ct_eliminate(&below, order, &tree)
                        ? new_vector(CT_INT64, (int64_t)tree.entries)
                        : NULL;
  return keys && ct_list_fill(&below, &tree, ct_data(keys)) ? keys : NULL;
}

// Gives the structure of the factor, the places of the matrix's entries in a triangle, and the
// places of its diagonal. The last count from 1.
static ct_tensor *analyse_pattern(ct_invocation *call) {
  ct_links below;
  ct_elimination tree;
  ct_tensor *structure = eliminate(call, &below, &tree) ? ct_find_supernodes(&below, &tree) : NULL;
  ct_tensor *places = structure ? new_vector(CT_INT64, ct_numel(call->inputs[0])) : NULL;
  ct_tensor *diagonal = places ? new_vector(CT_INT64, below.rows) : NULL;
  if (!diagonal)
    return NULL;
  const ct_supernodes s = ct_supernodes_in(structure);
  int64_t *place = ct_data(places);
  if (!ct_place_entries(&s, &below, place))
    return NULL;
  for (int64_t row = 0; row < s.n; row++)
    ((int64_t *)ct_data(diagonal))[row] = place[below.starts[row + 1] + row] + 1;
  call->results[1] = places;
  call->results[2] = diagonal;
  return structure;
}

#define SYMBOLIC(id, names, ...)                                                               \
  CT_OPERATION(id, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, keys), __VA_ARGS__),           \
               .argument_bytes = sizeof(analysing), .flags = CT_SHAPED_BY_VALUES | CT_ON_HOST, \
               .result_names = (names), .forward = (id))

SYMBOLIC(simple_order, NULL, CT_FIELD(COUNT, analysing, n), CT_FIELD(COUNT, analysing, dense),
         CT_FIELD(FLAG, analysing, searches));
SYMBOLIC(choose_sides, NULL, CT_FIELD(COUNT, analysing, n));
SYMBOLIC(factor_keys, NULL, CT_FIELD(COUNT, analysing, n));
SYMBOLIC(factor_cost, NULL, CT_INPUT(TARGET, order), CT_FIELD(COUNT, analysing, n));
SYMBOLIC(analyse_pattern, CT_NAMES("structure", "places", "diagonal"), CT_INPUT(TARGET, order),
         CT_FIELD(COUNT, analysing, n));
