// The functions of src/distributions as one elementwise operation, in float64 on the host. Its
// gradient is the same operation for the next partial derivative.
//
// A fourth input holds the values that are known already, from a formula that is faster but not
// right everywhere. They pass through, and only the elements where it is NaN are computed. First
// derivatives get the function's values as a fifth input, which can save them work.
#include <math.h>
#include <string.h>

#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "core/parallel.h"
#include "distributions/distributions.h"
#include "ops/described.h"
#include "ops/mapping.h"

enum { KNOWN = CT_DISTRIBUTION_ARITY, VALUES, INPUTS, ELEMENT_COST = 256 };

typedef double (*element_function)(const ct_partial *partial, const double *at);

typedef struct {
  const ct_partial *partial;
  element_function evaluate;
  const double *inputs[INPUTS];
  int64_t steps[INPUTS];
  double *out;
} job;

_Static_assert((int)INPUTS == (int)AG_DISTRIBUTION_INPUTS, "scalar code passes all inputs");

static double find_element(element_function evaluate, const ct_partial *partial,
                           const double x[INPUTS]) {
  return isnan(x[KNOWN]) ? evaluate(partial, (double[]){x[0], x[1], x[2], x[VALUES]}) : x[KNOWN];
}

static void run_elements(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const job *j = data;
  for (int64_t k = begin; k < end; k++) {
    double x[INPUTS];
    for (int i = 0; i < INPUTS; i++)
      x[i] = j->inputs[i] ? j->inputs[i][k * j->steps[i]] : NAN;
    j->out[k] = find_element(j->evaluate, j->partial, x);
  }
}

static ct_tensor *map_elements(ct_invocation *call, element_function evaluate) {
  const ct_device *device = ct_common_device(call->inputs, call->count);
  ct_shape shape = {0};
  for (int i = 0; i < call->count; i++) {
    if (!device || !ct_shape_broadcast(&shape, &call->inputs[i]->shape))
      return NULL;
  }
  const ct_order order = ct_column_major(shape.ndim);
  job j = {call->arguments, .evaluate = evaluate};
  for (int i = 0; i < call->count; i++) {
    ct_tensor *x = call->inputs[i];
    j.steps[i] = ct_numel(x) != 1;
    x = j.steps[i] ? ct_on_host(ct_expand(x, &shape), CT_FLOAT64, order)
                   : ct_on_host(x, CT_FLOAT64, ct_row_major());
    if (!x)
      return NULL;
    j.inputs[i] = ct_data(x);
  }
  ct_tensor *out = ct_empty(&ct_cpu, CT_FLOAT64, &shape, order);
  if (!out)
    return NULL;
  j.out = ct_data(out);
  const ct_work work =
      ct_work_of(ct_numel(out), ELEMENT_COST << 2 * ct_order_of_partial(j.partial));
  return ct_parallel(work, run_elements, &j) ? ct_to_device(out, device) : NULL;
}

static ct_tensor *partial_forward(ct_invocation *call) {
  return map_elements(call, ct_evaluate_partial);
}

// On the scale of logarithms, a mixture sends a gradient of 0 to a component whose density is 0,
// though it may still depend on that density. For the first derivative of such a logarithm, this
// returns NaN if the density has a slope or a curvature that the zero would hide, and otherwise 1.
static double hidden_slope(const ct_partial *partial, const double *at) {
  if (!isinf(ct_evaluate_partial(partial, at)))
    return 1;
  ct_partial plain = *partial;
  plain.log = false;
  const double slope = ct_evaluate_partial(&plain, at);
  for (int i = 0; i < CT_DISTRIBUTION_ARITY; i++)
    plain.orders[i] *= 2;
  return slope == 0 && ct_evaluate_partial(&plain, at) == 0 ? 1 : NAN;
}

static ct_tensor *hidden_slope_forward(ct_invocation *call) {
  return map_elements(call, hidden_slope);
}

static const ct_operation hidden_slope_operation = {
    "hidden_slope", .argument_bytes = sizeof(ct_partial), .flags = CT_ON_HOST,
    .forward = hidden_slope_forward, .batch = ag_batch_by_broadcasting};

// From its lowest bit up, a description has three flags, three bits for each order, and the
// function.
int32_t ag_describe_distribution(const ct_operation *operation, const void *arguments) {
  const bool is_hidden_slope = operation->forward == hidden_slope_forward;
  if (!is_hidden_slope && operation->forward != partial_forward)
    return -1;
  ct_partial p;
  memcpy(&p, arguments, sizeof p);
  return is_hidden_slope | p.lower << 1 | p.log << 2 | p.orders[0] << 3 | p.orders[1] << 6 |
         p.orders[2] << 9 | p.function << 12;
}

double ag_evaluate_distribution(int32_t description, const double x[AG_DISTRIBUTION_INPUTS]) {
  const int32_t d = description;
  const ct_partial partial = {
      d >> 12, {d >> 3 & 7, d >> 6 & 7, d >> 9 & 7}, .lower = d >> 1 & 1, .log = d >> 2 & 1};
  return find_element(d & 1 ? hidden_slope : ct_evaluate_partial, &partial, x);
}

static ct_tensor *partial_rule(ag_pass *pass, int i) {
  ct_node *node = pass->node;
  ct_tensor *g = pass->grad, *is_computed = ct_unary(CT_OP_isnan, node->kept[KNOWN]);
  if (i == KNOWN)
    return ag_where(is_computed, ct_scalar(0), g);
  ct_partial next;
  memcpy(&next, pass->arguments, sizeof next);
  next.orders[i]++;
  if (ct_order_of_partial(&next) > CT_HIGHEST_ORDER)
    return CT_FAIL_NULL(CT_ERROR_GRADIENT,
                        "Distributions and special functions have derivatives up to order %d.",
                        CT_HIGHEST_ORDER);
  const bool is_first = ct_order_of_partial(&next) == 1;
  ct_tensor *inputs[INPUTS] = {ag_input(node, 0), ag_input(node, 1), ag_input(node, 2),
                               ag_where(is_computed, node->kept[KNOWN], ct_scalar(0)),
                               node->kept[node->count]};
  ct_tensor *gradient =
      ag_chain(g, ct_run(node->operation, &next, is_first ? INPUTS : VALUES, inputs));
  if (!is_first || !next.log || !pass->is_all_used)
    return gradient;
  ct_tensor *has_no_weight = ct_binary(CT_OP_eq, g, ct_scalar(0));
  inputs[KNOWN] = ag_where(ct_binary(CT_OP_logical_and, is_computed, has_no_weight),
                           node->kept[KNOWN], ct_scalar(1));
  return ag_mul(gradient, ct_run(&hidden_slope_operation, &next, VALUES, inputs));
}

static void partial_backward(ag_pass *pass) {
  ag_each_input(pass, partial_rule);
}

static const char *const names[] = {
#define ROW(name) #name,
#include "distributions/table.h"
    NULL};

CT_OPERATION(distribution,
             .parameters = CT_PARAMETERS(CT_ONE_OF(names, ct_partial, function),
                                         CT_INPUT(TARGET, x), CT_INPUT(NUMBERS, a),
                                         CT_INPUT(NUMBERS, b), CT_INPUT(NUMBERS, known),
                                         CT_FIELD(FLAG, ct_partial, lower),
                                         CT_FIELD(FLAG, ct_partial, log)),
             .argument_bytes = sizeof(ct_partial), .flags = CT_ON_HOST, .forward = partial_forward,
             .backward = partial_backward, .sparsity = ag_elementwise_sparsity,
             .keeps = ag_keep_all, .batch = ag_batch_by_broadcasting);
