// Each node gets an upper bound on its degree as a polynomial in the variables. An operation that
// is not in the table below has a HIGH one.
//
// A value that moves but has no history may depend on the variables in any way, and so may whatever
// is computed from it. Its degree is HIDDEN: it can be added to the result, but a product with a
// variable is HIGH.
#include "autograd/degree.h"

#include <string.h>

#include "autograd/walk.h"

enum { HIDDEN = 2, HIGH = 3, ANY = -1 };

// The form of an operation says how its result depends on its inputs. The result is a sum of
// `terms`, each of which has a digit for every input that is a factor of it: {"01", "2"} stands for
// input 0 times input 1, plus input 2. An input that is in no term must be a constant. Without
// terms, the result is linear in its first `linear` inputs.
typedef struct {
  const char *name;
  int linear;
  const char *terms[3];
} form;

static const form forms[] = {
    {"add", .linear = 2},
    {"sub", .linear = 2},
    {"neg", .linear = 1},
    {"div", .linear = 1},
    {"view", .linear = 1},
    {"copy", .linear = 1},
    {"index", .linear = 1},
    {"index_put", .linear = 2},
    {"write", .linear = 2},
    {"cat", .linear = ANY},
    {"sum", .linear = 1},
    {"mean", .linear = 1},
    {"mean_pool", .linear = 1},
    {"cumsum", .linear = 1},
    {"revalued", .terms = {"0", "1"}},
    {"where", .terms = {"1", "2"}},
    {"solve", .terms = {"1"}},
    {"solve_triangular", .terms = {"1"}},
    {"mul", .terms = {"01"}},
    {"chain_mul", .terms = {"01"}},
    {"sparse_product", .terms = {"01"}},
    {"convolution", .terms = {"01", "2"}},
    {"matmul", .terms = {"01", "2"}},
    {"add_scaled", .terms = {"0", "12"}},
    {"sub_scaled", .terms = {"0", "12"}},
    {"square", .terms = {"00"}},
    {"normal_log_density", .terms = {"00", "11"}},
};

typedef struct {
  const ag_history *history;
  int *degrees;
} analysis;

static int degree_of_input(const analysis *a, const ct_node *node, int i) {
  if (i >= node->count)
    return 0;
  if (!node->edges[i])
    return ag_is_fixed(node, i) ? 0 : HIDDEN;
  const int64_t place = ag_place_in(a->history, node->edges[i]);
  return place < 0 ? 0 : a->degrees[place];
}

// Returns the name under which `forms` lists the node's operation. x^2 is listed as "square".
static const char *name_of(const ct_node *node) {
  const char *name = node->operation->name;
  const bool is_power = (!strcmp(name, "pow") || !strcmp(name, "r_pow")) && !node->is_spent;
  const ct_tensor *power = is_power ? node->kept[1] : NULL;
  return power && power->is_scalar && ct_load_double(ct_data(power), power->dtype) == 2 ? "square"
                                                                                        : name;
}

static int apply_form(const analysis *a, const ct_node *node, const form *f) {
  int degree = 0;
  unsigned used = 0;
  for (const char *const *term = f->terms; *term; term++) {
    int product = 0;
    for (const char *digit = *term; *digit; digit++) {
      product += degree_of_input(a, node, *digit - '0');
      used |= 1u << (*digit - '0');
    }
    degree = (int)ct_max(degree, product);
  }
  for (int i = 0; i < node->count; i++) {
    const int own = degree_of_input(a, node, i);
    if (f->linear == ANY || i < f->linear)
      degree = (int)ct_max(degree, own);
    else if (own > 0 && !(used >> i & 1))
      return HIGH;
  }
  return (int)ct_min(degree, HIGH);
}

static int degree_of(const analysis *a, const ct_node *node, bool depends) {
  if (!depends) {
    for (int i = 0; i < node->count; i++) {
      if (degree_of_input(a, node, i) > 0)
        return HIDDEN;
    }
    return 0;
  }
  for (size_t k = 0; !ag_calls_host(node) && k < sizeof forms / sizeof *forms; k++) {
    if (!strcmp(forms[k].name, name_of(node)))
      return apply_form(a, node, &forms[k]);
  }
  return HIGH;
}

bool ag_is_quadratic(ct_tensor *output, ct_tensor *const *inputs, int count, bool *is_quadratic) {
  ag_history h;
  if (!ag_list_history(output, inputs, count, &h))
    return false;
  const analysis a = {&h, ct_workspace(h.count + 1, sizeof(int))};
  if (!a.degrees)
    return false;
  for (int64_t place = 0; place < h.count; place++) {
    const ct_node *node = h.nodes[place];
    bool is_input = false;
    for (int i = 0; i < count; i++)
      is_input |= inputs[i]->history.node == node;
    a.degrees[place] =
        is_input ? (ag_calls_host(node) ? HIGH : 1) : degree_of(&a, node, h.depends[place]);
  }
  *is_quadratic = h.count == 0 || a.degrees[h.count - 1] < HIGH;
  return true;
}
