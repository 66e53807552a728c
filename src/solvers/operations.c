// The solvers as one operation on the host. Its gradient is the same operation with a derived
// callback, so there are derivatives of any order, and a plan replays each as one launch.
#include <math.h>

#include "compute/transfer.h"
#include "ops/ops.h"
#include "solvers/solvers.h"

// `FREE` has the inputs of the callback that the solver does not supply.
enum { HANDLE, FREE, GIVEN, WEIGHTS, INPUTS };

// | Kind         | GIVEN        | Result                                                     |
// |--------------|--------------|------------------------------------------------------------|
// | VALUES       | not read     | the callback's outputs, for each row of FREE               |
// | INTEGRAL     | not read     | their integrals; then 1 for each of FREE, or NaN if marked |
// | ROOT, LOWEST | the two ends | the place; its end; then 1, or NaN if it is not smooth     |
// | STATES       | the times    | a row for each time; FREE includes the first states        |
// | ODE_GRADIENT | the times    | the gradient by FREE of the states times the WEIGHTS       |
typedef enum { VALUES, INTEGRAL, ROOT, LOWEST, STATES, ODE_GRADIENT } kind;

enum { AT, END, MARK, LOCATION_FIELDS };

typedef struct {
  int kind;
  // If this is set, the result is instead the arguments at which a branch is missing. It is empty
  // if none is.
  bool explores;
  int64_t unbounded;
  double tolerance, negligible, longest_step;
  // `depth` derivations lead from the handle's callback to the one that is solved. `path` has a bit
  // for each, with the first in its lowest bit.
  int depth;
  uint64_t path;
} problem;

typedef struct {
  const problem *problem;
  ct_callback *f;
  ct_miss miss;
  const ct_tensor *inputs[INPUTS];
} job;

static const double *input_values(const job *j, int i) {
  return ct_data(j->inputs[i]);
}

static ct_tensor *new_result(ct_shape shape) {
  return ct_empty(&ct_cpu, CT_FLOAT64, &shape, ct_row_major());
}

static bool check_lengths(const job *j, int64_t free_inputs, int64_t given) {
  return (ct_numel(j->inputs[FREE]) == free_inputs && ct_numel(j->inputs[GIVEN]) >= given) ||
         CT_FAIL(CT_ERROR_SHAPE, "A solver's function has other inputs than these.");
}

static bool start_with_parameters(job *j, ct_caller *caller, ct_callback *f) {
  if (!ct_start_calls(caller, f, &j->miss))
    return false;
  ct_fill_doubles(caller->input, 1, f->inputs);
  ct_copy_doubles(caller->input + f->arguments, input_values(j, FREE), ct_numel(j->inputs[FREE]));
  return true;
}

static ct_tensor *find_values(job *j) {
  const int64_t n = j->f->inputs, m = j->f->outputs, rows = ct_numel(j->inputs[FREE]) / n;
  ct_caller caller;
  ct_tensor *result = new_result((ct_shape){2, {rows, m}});
  if (!result || !check_lengths(j, rows * n, 0) || !ct_start_calls(&caller, j->f, &j->miss))
    return NULL;
  for (int64_t row = 0; row < rows; row++) {
    ct_copy_doubles(caller.input, input_values(j, FREE) + row * n, n);
    if (!ct_call(&caller, (double *)ct_data(result) + row * m))
      return NULL;
  }
  return result;
}

static ct_tensor *find_integral(job *j) {
  ct_caller caller;
  const int64_t count = j->f->inputs - 1;
  ct_tensor *result = new_result((ct_shape){1, {j->f->outputs + count}});
  if (!result || !check_lengths(j, count, 0) || !start_with_parameters(j, &caller, j->f))
    return NULL;
  double *integrals = ct_data(result), *marks = integrals + j->f->outputs;
  ct_fill_doubles(marks, 1, count);
  return ct_integrate(&caller, (int)j->problem->unbounded, integrals, marks) ? result : NULL;
}

static ct_tensor *find_location(job *j) {
  ct_caller f, slope;
  ct_location found;
  ct_tensor *result = new_result((ct_shape){1, {LOCATION_FIELDS}});
  if (!result || !check_lengths(j, j->f->inputs - 1, 2) || !start_with_parameters(j, &f, j->f))
    return NULL;
  const double lower = input_values(j, GIVEN)[0], upper = input_values(j, GIVEN)[1];
  if (j->problem->kind == ROOT ? !ct_find_root(&f, lower, upper, &found)
                               : !start_with_parameters(j, &slope, ct_derive(j->f, CT_GRADIENT)) ||
                                     !ct_find_minimum(&f, &slope, lower, upper, &found))
    return NULL;
  ct_copy_doubles(ct_data(result), (double[]){found.at, found.end, found.is_smooth ? 1 : NAN},
                  LOCATION_FIELDS);
  return result;
}

static ct_tensor *find_states(job *j) {
  const problem *p = j->problem;
  const ct_ode ode = {j->f,
                      &j->miss,
                      input_values(j, FREE),
                      input_values(j, GIVEN),
                      ct_numel(j->inputs[GIVEN]),
                      p->tolerance,
                      p->negligible,
                      p->longest_step};
  if (!check_lengths(j, j->f->inputs - 1, 1))
    return NULL;
  ct_tensor *result = new_result(p->kind == STATES ? (ct_shape){2, {ode.time_count, j->f->outputs}}
                                                   : (ct_shape){1, {j->f->inputs - 1}});
  return result && (p->kind == STATES
                        ? ct_solve_ode(&ode, ct_data(result))
                        : ct_ode_gradient(&ode, input_values(j, WEIGHTS), ct_data(result)))
             ? result
             : NULL;
}

int64_t ct_solver_runs;

static ct_tensor *solver_forward(ct_invocation *call) {
  if (!ct_engine_is_shared)
    ct_solver_runs++;
  const problem *p = call->arguments;
  job j = {p, .f = ct_callback_of(call->inputs[HANDLE])};
  for (int k = 0; k < p->depth; k++)
    j.f = ct_derive(j.f, (ct_derivation)(p->path >> k & 1));
  if (!j.f || !(j.miss.arguments = ct_doubles(j.f->arguments)))
    return NULL;
  // If there is no input for WEIGHTS, GIVEN fills its place.
  for (int i = FREE; i < INPUTS; i++)
    j.inputs[i] = ct_on_host(call->inputs[ct_min(i, call->count - 1)], CT_FLOAT64, ct_row_major());
  if (!j.inputs[FREE] || !j.inputs[GIVEN] || !j.inputs[WEIGHTS])
    return NULL;
  ct_tensor *result = p->kind == VALUES     ? find_values(&j)
                      : p->kind == INTEGRAL ? find_integral(&j)
                      : p->kind <= LOWEST   ? find_location(&j)
                                            : find_states(&j);
  if (!p->explores || (!result && !j.miss.has_happened))
    return ct_to_device(result, ct_device_of(call->inputs[FREE]));
  if ((result = new_result((ct_shape){1, {result ? 0 : j.f->arguments}})))
    ct_copy_doubles(ct_data(result), j.miss.arguments, ct_numel(result));
  return result;
}

// Gradients

static problem derive_problem(problem p, kind what, ct_derivation derivation) {
  p.kind = what;
  p.path |= (uint64_t)derivation << p.depth++;
  return p;
}

static ct_tensor *solve_again(const ag_pass *pass, problem p, ct_tensor *free_inputs,
                              ct_tensor *weights) {
  ct_tensor *inputs[] = {pass->node->kept[HANDLE], free_inputs, pass->node->kept[GIVEN], weights};
  return ct_run(pass->node->operation, &p, p.kind == ODE_GRADIENT ? INPUTS : WEIGHTS, inputs);
}

// Joins two tensors along their last dimension.
static ct_tensor *join(ct_tensor *a, ct_tensor *b) {
  return a && b ? ag_cat((ct_tensor *[]){a, b}, 2, a->shape.ndim - 1) : NULL;
}

static ct_tensor *unit_vector(const ct_tensor *like, int64_t length) {
  ct_tensor *one = ag_to_device(ag_reshape(ct_scalar(1), &(ct_shape){1, {1}}), ct_device_of(like));
  return join(one, ag_zeros(&(ct_shape){1, {length - 1}}, CT_FLOAT64));
}

// The gradient of a root comes from the implicit function theorem. So does that of a minimum, which
// is a root of the callback's slope. A minimum on an end of the interval moves with that end alone.
static void location_backward(ag_pass *pass, problem p, ct_tensor *parameters) {
  ct_tensor *found = pass->node->kept[pass->node->count], *end = ag_narrow(found, 0, END, 1);
  ct_tensor *g = ag_narrow(pass->grad, 0, AT, 1);
  const int64_t count = ct_numel(parameters);
  if (ag_wants(pass, GIVEN))
    pass->gradients[GIVEN] = join(ag_only(ag_binary(CT_OP_lt, end, ct_scalar(0)), g),
                                  ag_only(ag_binary(CT_OP_gt, end, ct_scalar(0)), g));
  if (!ag_wants(pass, FREE))
    return;
  ct_tensor *input =
      join(join(ag_narrow(ag_output(pass->node), 0, AT, 1), parameters), unit_vector(found, 1));
  problem values = derive_problem(p, VALUES, CT_GRADIENT);
  if (p.kind == LOWEST) {
    input = join(input, unit_vector(found, 1 + count));
    values = derive_problem(values, VALUES, CT_GRADIENT);
  }
  ct_tensor *slopes = solve_again(pass, values, ag_unsqueeze(input, 0), NULL);
  ct_tensor *inner = ag_only(ag_binary(CT_OP_eq, end, ct_scalar(0)), g);
  ct_tensor *pull = ag_over(ag_times(inner, -1), ag_narrow(slopes, 1, 0, 1));
  ct_tensor *gradient =
      ag_reshape(ag_chain(pull, ag_narrow(slopes, 1, 1, count)), &parameters->shape);
  pass->gradients[FREE] = ag_mul(gradient, ag_narrow(found, 0, MARK, 1));
}

// Second derivatives are symmetric. So the gradient of a gradient, along `pass->grad`, is the
// gradient of the tangent along that.
static void ode_gradient_backward(ag_pass *pass, problem p, ct_tensor *start) {
  ct_tensor *weights = ag_input(pass->node, WEIGHTS);
  ct_tensor *both = join(start, pass->grad);
  if (!weights)
    return;
  const int64_t n = weights->shape.size[1];
  if (ag_wants(pass, WEIGHTS)) {
    ct_tensor *states = solve_again(pass, derive_problem(p, STATES, CT_TANGENT), both, NULL);
    pass->gradients[WEIGHTS] = ag_narrow(states, 1, n, n);
  }
  if (ag_wants(pass, FREE)) {
    weights = join(ag_zeros(&weights->shape, CT_FLOAT64), weights);
    ct_tensor *all = solve_again(pass, derive_problem(p, ODE_GRADIENT, CT_TANGENT), both, weights);
    pass->gradients[FREE] = ag_narrow(all, 0, 0, ct_numel(start));
  }
}

static ct_tensor *total_of(ct_tensor *x) {
  return x ? ag_sum(x, ct_dim_bit(x->shape.ndim) - 1, false, CT_AUTO) : NULL;
}

// Where a moving jump has made the gradient NaN, the gradient's own derivatives are not known
// either. This adds a term that makes them NaN too.
static ct_tensor *pass_marks_on(const ag_pass *pass, ct_tensor *gradient, ct_tensor *x) {
  if (!ag_is_recording())
    return gradient;
  ct_tensor *marks = ag_only(ag_unary(CT_OP_isnan, gradient), ct_scalar(NAN));
  return ag_add(gradient, ag_chain(marks, ag_add(total_of(x), total_of(pass->grad))));
}

static void solver_backward(ag_pass *pass) {
  ct_node *node = pass->node;
  problem p = *(const problem *)pass->arguments;
  ct_tensor *x = ag_input(node, FREE);
  if (!x)
    return;
  if (p.kind == ROOT || p.kind == LOWEST) {
    location_backward(pass, p, x);
  } else if (ag_wants(pass, GIVEN)) {
    ct_set_error(CT_ERROR_GRADIENT, "A solver's times have no gradient.");
  } else if (p.kind == ODE_GRADIENT) {
    ode_gradient_backward(pass, p, x);
  } else if (p.kind == STATES) {
    p.kind = ODE_GRADIENT;
    pass->gradients[FREE] = solve_again(pass, p, x, pass->grad);
  } else if (p.kind == VALUES) {
    pass->gradients[FREE] =
        solve_again(pass, derive_problem(p, VALUES, CT_GRADIENT), join(x, pass->grad), NULL);
  } else {
    const int64_t count = ct_numel(x), outputs = node->shape.size[0] - count;
    ct_tensor *weights = ag_narrow(pass->grad, 0, 0, outputs);
    ct_tensor *all =
        solve_again(pass, derive_problem(p, INTEGRAL, CT_GRADIENT), join(x, weights), NULL);
    pass->gradients[FREE] =
        ag_mul(ag_narrow(all, 0, 0, count), ag_narrow(node->kept[node->count], 0, outputs, count));
  }
  if (p.kind != VALUES && pass->gradients[FREE])
    pass->gradients[FREE] = pass_marks_on(pass, pass->gradients[FREE], x);
}

CT_OPERATION(solver,
             .parameters = CT_PARAMETERS(
                 CT_ONE_OF(CT_NAMES("values", "integral", "root", "lowest", "states"), problem,
                           kind),
                 CT_INPUT(TARGET, handle), CT_INPUT(TARGET, inputs), CT_INPUT(TARGET, given),
                 CT_FIELD(FLAG, problem, explores), CT_FIELD(COUNT, problem, unbounded),
                 CT_FIELD(TOLERANCE, problem, tolerance), CT_FIELD(TOLERANCE, problem, negligible),
                 CT_FIELD(NUMBER, problem, longest_step)),
             .argument_bytes = sizeof(problem), .flags = CT_ON_HOST, .forward = solver_forward,
             .backward = solver_backward, .keeps = ag_keep_all);
