// Decompositions and determinants. In the rules, A' is the conjugate transpose of A, and G the
// gradient of the result.
#include <float.h>
#include <math.h>

#include "compute/complex.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/linalg.h"
#include "compute/reduce.h"
#include "core/launch.h"
#include "ops/described.h"
#include "ops/mapping.h"

#define T(x) ag_conj(ag_swap_last(x))
#define MM ag_matmul

typedef struct {
  bool upper, complete, full_matrices;
  double atol, rtol;
  int kind;
} options;

#define DECOMPOSITION(id, more_flags, ...)                                                    \
  CT_OPERATION(id, .argument_bytes = sizeof(options), .flags = CT_ON_HOST | (more_flags),     \
               .forward = id##_of, .backward = id##_backward, .sparsity = ag_matrix_sparsity, \
               .keeps = ag_keep_all, .batch = ag_batch_matrices, .parameters = __VA_ARGS__)

static const options *options_of(const ct_invocation *call) {
  return call->arguments;
}

// A vector for each matrix, as a row that scales columns.
static ct_tensor *as_row(ct_tensor *x) {
  return x ? ag_unsqueeze(x, x->shape.ndim - 1) : NULL;
}

// A number for each matrix.
static ct_tensor *as_factor(ct_tensor *x) {
  return x ? as_row(ag_unsqueeze(x, x->shape.ndim)) : NULL;
}

static ct_tensor *identity_for(const ct_tensor *a) {
  return a ? ct_eye(ct_device_of(a), ct_columns_of(a), ct_columns_of(a), CT_BOOL) : NULL;
}

// The symmetric matrix that has the lower triangle of `x`.
static ct_tensor *mirrored(ct_tensor *x) {
  return ag_add(ag_triangle(x, false, 0), T(ag_triangle(x, false, -1)));
}

// Gives the results that a node has kept. Results in half floats have too few digits, so then the
// matrix is decomposed again.
static bool get_results(const ag_pass *pass, ct_tensor **results) {
  ct_node *node = pass->node;
  if (ct_is_half(node->dtype))
    return ct_run_all(node->operation, pass->arguments, ag_input(node, 0), results);
  for (int k = 0; k < node->result_count; k++) {
    if (!(results[k] = ag_result(node, k)))
      return false;
  }
  return true;
}

// Returns the first `count` rows or columns of `grad`. The other vectors of a complete basis are
// arbitrary, so a gradient that reaches them is an error.
static ct_tensor *defined_part(const ct_node *node, ct_tensor *grad, int dim, int64_t count) {
  bool is_reached;
  if (!grad ||
      !ct_any_true(ag_narrow(grad, dim, count, grad->shape.size[dim] - count), &is_reached))
    return NULL;
  if (is_reached)
    return CT_FAIL_NULL(CT_ERROR_GRADIENT,
                        "`%s` has no gradient for the vectors that only complete a basis. Ask for "
                        "the reduced factors.",
                        node->operation->name);
  return ag_narrow(grad, dim, 0, count);
}

static ct_tensor *zeros_like(const ct_tensor *x) {
  return ag_to_device(ag_zeros(&x->shape, x->dtype), ct_device_of(x));
}

// `term`, added to what the other results have given so far.
static bool add_term(ag_pass *pass, ct_tensor *term) {
  ct_tensor *total = pass->gradients[0];
  return (pass->gradients[0] = total ? ag_add(total, term) : term) != NULL;
}

// Cholesky

static ct_tensor *cholesky_of(ct_invocation *call) {
  return ct_cholesky(call->inputs[0], options_of(call)->upper);
}

// The gradient is inv(L') mirrored(L' G) inv(L) / 2. It is symmetric, as the input is taken to be.
static void cholesky_backward(ag_pass *pass) {
  bool upper = ((const options *)pass->arguments)->upper;
  ct_tensor *u = upper ? ag_output(pass->node) : T(ag_output(pass->node));
  ct_tensor *lower = ag_triangle(upper ? T(pass->grad) : pass->grad, false, 0);
  ct_tensor *inner = ag_times(mirrored(MM(u, lower)), 0.5);
  pass->gradients[0] =
      ag_solve_triangular(u, T(ag_solve_triangular(u, inner, true, false)), true, false);
}

DECOMPOSITION(cholesky, 0, CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(FLAG, options, upper)));

// QR

static ct_tensor *qr_of(ct_invocation *call) {
  return ct_qr(call->inputs[0], options_of(call)->complete, call->results) ? call->results[0]
                                                                           : NULL;
}

// With A = [X Y] and R = [U V], where X and U have k = min(m, n) columns.
static void qr_backward(ag_pass *pass) {
  ct_tensor *qr[2] = {NULL}, *a = ag_input(pass->node, 0), *const *grads = pass->grads;
  if (!a || !get_results(pass, qr))
    return;
  int down = a->shape.ndim - 2, across = down + 1;
  int64_t k = ct_min(ct_rows_of(a), ct_columns_of(a)), rest = ct_columns_of(a) - k;
  ct_tensor *q = ag_narrow(qr[0], across, 0, k), *r = ag_narrow(qr[1], down, 0, k);
  if (!q || !r)
    return;
  ct_tensor *for_q = grads[0] ? defined_part(pass->node, grads[0], across, k) : zeros_like(q);
  ct_tensor *for_r =
      grads[1] ? ag_triangle(ag_narrow(grads[1], down, 0, k), true, 0) : zeros_like(r);
  ct_tensor *u = ag_narrow(r, across, 0, k), *for_v = ag_narrow(for_r, across, k, rest);
  for_q = ag_add(for_q, MM(ag_narrow(a, across, k, rest), T(for_v)));
  ct_tensor *inner = mirrored(ag_sub(MM(u, T(ag_narrow(for_r, across, 0, k))), MM(T(for_q), q)));
  ct_tensor *for_x = T(ag_solve_triangular(u, T(ag_add(for_q, MM(q, inner))), true, false));
  pass->gradients[0] = ag_cat((ct_tensor *[]){for_x, MM(q, for_v)}, 2, across);
}

DECOMPOSITION(qr, 0, CT_PARAMETERS(CT_INPUT(TENSOR, A), CT_FIELD(FLAG, options, complete)),
              .result_names = CT_NAMES("Q", "R"));

// Singular values and eigenvalues

// Which pairs of `values` are so close that a quotient by their `gaps` would have no digits left.
// A pair does not count if no gradient has reached its two `vectors` or its two values.
static ct_tensor *near_ties(const ct_node *node, ct_tensor *values, ct_tensor *gaps,
                            ct_tensor *for_vectors, ct_tensor *for_values) {
  if (!values || !for_vectors)
    return NULL;
  bool is_double = node->dtype == CT_FLOAT64 || node->dtype == CT_COMPLEX128;
  ct_dims along = ct_dim_bit(values->shape.ndim - 1);
  ct_tensor *sizes = ct_unary(CT_OP_abs, values);
  ct_tensor *noise =
      ct_binary(CT_OP_mul, ct_sum(sizes, along, true, CT_AUTO), ct_scalar(4 * DBL_EPSILON));
  ct_tensor *limits = ct_binary(
      CT_OP_add, ct_binary(CT_OP_mul, sizes, ct_scalar(is_double ? 1e-10 : 16 * FLT_EPSILON)),
      noise);
  ct_tensor *is_used = ct_any(for_vectors, along, false);
  if (for_values)
    is_used = ct_binary(CT_OP_logical_or, is_used, for_values);
  is_used = as_row(is_used);
  return ct_binary(CT_OP_logical_and,
                   ct_binary(CT_OP_le, ct_unary(CT_OP_abs, gaps), as_row(limits)),
                   ct_binary(CT_OP_logical_or, is_used, ag_swap_last(is_used)));
}

// values[k] - values[j] at [j, k], as a divisor: 1 on the diagonal, and NaN for values that are
// tied or nearly so. There 0 / 0 has a limit that the gradients of the vectors and values do not
// tell.
static ct_tensor *gaps_between(const ct_node *node, ct_tensor *values, ct_tensor *for_vectors,
                               ct_tensor *for_values) {
  ct_tensor *gaps = ag_sub(as_row(values), ag_swap_last(as_row(values)));
  ct_tensor *is_tied = ct_binary(CT_OP_logical_or, ct_binary(CT_OP_eq, gaps, ct_scalar(0)),
                                 near_ties(node, values, gaps, for_vectors, for_values));
  return ag_where(identity_for(gaps), ct_scalar(1), ag_where(is_tied, ct_scalar(NAN), gaps));
}

// (B'G - G'B) / gaps: how the basis B turns.
static ct_tensor *basis_rotation(ct_tensor *basis, ct_tensor *grad, ct_tensor *gaps) {
  ct_tensor *inner = MM(T(basis), grad);
  return ag_binary(CT_OP_div, ag_sub(inner, T(inner)), gaps);
}

// Returns the gradient of A = U S V' that comes from the gradient of U. The same rule, applied to
// the transposes, serves for V.
static ct_tensor *left_vectors_rule(const ag_pass *pass, ct_tensor *u, ct_tensor *s, ct_tensor *vh,
                                    ct_tensor *grad) {
  ct_tensor *row = as_row(s), *gaps = gaps_between(pass->node, s, grad, pass->grads[1]);
  if (!u)
    return NULL;
  ct_tensor *total =
      MM(u, ag_mul(basis_rotation(u, grad, gaps), ag_over(row, ag_add(row, T(row)))));
  if (ct_rows_of(u) > ct_columns_of(u))
    total = ag_add(total, ag_binary(CT_OP_div, ag_sub(grad, MM(u, MM(T(u), grad))), row));
  return MM(total, vh);
}

static ct_tensor *svd_of(ct_invocation *call) {
  return ct_svd(call->inputs[0], options_of(call)->full_matrices, call->results) ? call->results[0]
                                                                                 : NULL;
}

static void svd_backward(ag_pass *pass) {
  ct_tensor *usv[3] = {NULL}, *const *grads = pass->grads;
  const ct_node *node = pass->node;
  if (!get_results(pass, usv) || !usv[1])
    return;
  int down = node->edges[0]->shape.ndim - 2, across = down + 1;
  int64_t k = usv[1]->shape.size[down];
  ct_tensor *u = ag_narrow(usv[0], across, 0, k), *s = usv[1], *vh = ag_narrow(usv[2], down, 0, k);
  if (grads[0] &&
      !add_term(pass, left_vectors_rule(pass, u, s, vh, defined_part(node, grads[0], across, k))))
    return;
  if (grads[1] && !add_term(pass, MM(ag_chain(u, as_row(grads[1])), vh)))
    return;
  if (grads[2])
    add_term(pass,
             T(left_vectors_rule(pass, T(vh), s, T(u), T(defined_part(node, grads[2], down, k)))));
}

DECOMPOSITION(svd, 0, CT_PARAMETERS(CT_INPUT(TENSOR, A), CT_FIELD(FLAG, options, full_matrices)),
              .result_names = CT_NAMES("U", "S", "Vh"));

static ct_tensor *eigh_of(ct_invocation *call) {
  return ct_eigh(call->inputs[0], options_of(call)->upper, call->results) ? call->results[0] : NULL;
}

// A complex eigenvector times any number of size 1 is an eigenvector too. So this fails if `grad`
// shows that the output depends on that arbitrary factor.
static bool ignores_phases(ct_tensor *v, ct_tensor *grad) {
  if (!v || !ct_is_complex(v->dtype))
    return v != NULL;
  ct_note_look(grad);
  ct_dims down = ct_dim_bit(v->shape.ndim - 2);
  ct_tensor *turns = ct_sum(ct_im(ct_binary(CT_OP_mul, ct_conj(v), grad)), down, true, CT_AUTO);
  ct_tensor *limit =
      ct_binary(CT_OP_add, ct_sum(ct_unary(CT_OP_abs, grad), down, true, CT_AUTO), ct_scalar(1));
  bool depends;
  return ct_any_true(ct_binary(CT_OP_gt, ct_unary(CT_OP_abs, turns),
                               ct_binary(CT_OP_mul, limit, ct_scalar(1e-4))),
                     &depends) &&
         (!depends ||
          CT_FAIL(CT_ERROR_GRADIENT, "The output depends on the phase of a complex eigenvector, "
                                     "which is arbitrary, so it has no gradient."));
}

static void eigh_backward(ag_pass *pass) {
  ct_tensor *pair[2] = {NULL}, *const *grads = pass->grads;
  if (!get_results(pass, pair))
    return;
  ct_tensor *v = pair[1];
  if (grads[1] && !ignores_phases(v, grads[1]))
    return;
  if (grads[0] && !add_term(pass, MM(ag_chain(v, as_row(grads[0])), T(v))))
    return;
  if (!grads[1])
    return;
  ct_tensor *gaps = gaps_between(pass->node, pair[0], grads[1], grads[0]);
  add_term(pass, MM(MM(v, ag_times(basis_rotation(v, grads[1], gaps), 0.5)), T(v)));
}

DECOMPOSITION(eigh, CT_TAKES_COMPLEX,
              CT_PARAMETERS(CT_INPUT(TENSOR, A), CT_FIELD(FLAG, options, upper)),
              .result_names = CT_NAMES("eigenvalues", "eigenvectors"));

// Gives the eigenvectors of R's eigen(), without a gradient. Lifted code takes the signs of its own
// eigenvectors from them.
static ct_tensor *r_eigenvectors(ct_invocation *call) {
  return ct_r_eigenvectors(call->inputs[0]);
}

CT_OPERATION(r_eigenvectors, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, x)), .flags = CT_ON_HOST,
             .forward = r_eigenvectors);

static ct_tensor *eig_of(ct_invocation *call) {
  return ct_eig(call->inputs[0], call->results) ? call->results[0] : NULL;
}

// inv(V') M V'. M has the gradient of the values on its diagonal. Elsewhere it has V'G, less what
// only stretches the vectors, over the conjugate gaps between the values.
static void eig_backward(ag_pass *pass) {
  ct_tensor *values = ag_result(pass->node, 0),
            *v = ag_result(pass->node, 1), *const *grads = pass->grads;
  if (!v || (grads[1] && !ignores_phases(v, grads[1])))
    return;
  ct_tensor *zero = ct_scalar_bool(false), *is_diagonal = identity_for(v), *middle = zero;
  if (grads[1]) {
    ct_tensor *inner = MM(T(v), grads[1]);
    ct_tensor *stretches =
        ag_sum(ag_only(is_diagonal, ag_re(inner)), ct_dim_bit(v->shape.ndim - 2), true, CT_AUTO);
    middle = ag_binary(CT_OP_div, ag_sub(inner, ag_mul(MM(T(v), v), stretches)),
                       gaps_between(pass->node, ag_conj(values), grads[1], grads[0]));
  }
  middle = ag_where(is_diagonal, grads[0] ? as_row(grads[0]) : zero, middle);
  // A solve would refuse the NaN of a tie on its right side.
  pass->gradients[0] = MM(ag_solve(T(v), is_diagonal, 0), MM(middle, T(v)));
}

DECOMPOSITION(eig, CT_TAKES_COMPLEX, CT_PARAMETERS(CT_INPUT(TENSOR, A)),
              .result_names = CT_NAMES("eigenvalues", "eigenvectors"));

static ct_tensor *spectrum(ct_invocation *call) {
  return ct_spectrum((ct_spectrum_kind)options_of(call)->kind, call->inputs[0]);
}

// This gives the values without the vectors, and is used when no gradient is wanted.
CT_OPERATION(spectrum,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, A),
                                         CT_ONE_OF(CT_NAMES("singular", "any", "L", "U"), options,
                                                   kind)),
             .argument_bytes = sizeof(options), .flags = CT_ON_HOST | CT_TAKES_COMPLEX,
             .forward = spectrum);

// The pseudoinverse

static ct_tensor *pinv_of(ct_invocation *call) {
  const options *o = call->arguments;
  return ct_pinv(call->inputs[0], o->atol, o->rtol, call->results) ? call->results[0] : NULL;
}

// At constant rank, with P the result: -P'GP' + (I - AP) G'PP' + P'PG' (I - PA).
static void pinv_backward(ag_pass *pass) {
  ct_tensor *a = ag_input(pass->node, 0), *p = ag_output(pass->node), *grad = pass->grad;
  if (pass->grads[1])
    ct_set_error(CT_ERROR_GRADIENT, "`singular_values` of `tch_lstsq()` has no gradient rule. Use "
                                    "`$detach()` to treat its result as a constant.");
  if (!a || pass->grads[1])
    return;
  // The formula holds for the transposes too, and a tall A keeps every product small.
  bool is_wide = ct_rows_of(a) < ct_columns_of(a);
  if (is_wide) {
    a = T(a);
    p = T(p);
    grad = T(grad);
  }
  ct_tensor *left = MM(T(grad), MM(p, T(p))), *right = MM(T(p), MM(p, T(grad)));
  ct_tensor *total = ag_add(ag_sub(left, MM(a, MM(p, left))), ag_sub(right, MM(right, MM(p, a))));
  total = ag_sub(total, MM(T(p), MM(grad, T(p))));
  pass->gradients[0] = is_wide ? T(total) : total;
}

DECOMPOSITION(pinv, 0,
              CT_PARAMETERS(CT_INPUT(TENSOR, A), CT_FIELD(NUMBER, options, atol),
                            CT_FIELD(NUMBER, options, rtol)),
              .result_names = CT_NAMES("inverse", "singular_values", "rank"));

// Determinants

static const ct_parameter one_input[] = {CT_INPUT(TENSOR, input), {0}};

static ct_tensor *slogdet_of(ct_invocation *call) {
  ct_tensor *parts[3];
  if (!ct_determinant(call->inputs[0], parts))
    return NULL;
  call->results[1] = parts[2];
  return parts[1];
}

static void slogdet_backward(ag_pass *pass) {
  ct_tensor *a = ag_input(pass->node, 0), *inverse = ag_invert(T(a), identity_for(a), 0);
  if (!inverse && ct_last_status() == CT_ERROR_VALUE)
    ct_set_error(CT_ERROR_GRADIENT,
                 "The log determinant has no gradient at a singular matrix. `det()` has one.");
  pass->gradients[0] = ag_chain(as_factor(pass->grads[1]), inverse);
}

DECOMPOSITION(slogdet, 0, one_input, .result_names = CT_NAMES("sign", "logabsdet"),
              .constant_results = 1);

static ct_tensor *det_of(ct_invocation *call) {
  ct_tensor *parts[3];
  return ct_determinant(call->inputs[0], parts) ? parts[0] : NULL;
}

// det(A) inv(A)', from the singular values, so that it exists for a singular matrix.
static ct_tensor *cofactors(ct_tensor *a) {
  ct_tensor *usv[3], *orientation[2];
  if (!ct_run_all(&svd_operation, &(options){0}, a, usv) ||
      !ct_run_all(&slogdet_operation, &(options){0}, MM(usv[0], usv[2]), orientation))
    return NULL;
  ct_tensor *others = ag_product_of_others(usv[1], usv[1]->shape.ndim - 1);
  return ag_chain(as_factor(orientation[0]), MM(ag_chain(usv[0], as_row(others)), usv[2]));
}

// The derivative of det(A) inv(A)' loses as many digits as the condition number has.
static void det_backward(ag_pass *pass) {
  ct_tensor *a = ag_input(pass->node, 0);
  ct_tensor *inverse = ag_invert(T(a), identity_for(a), ag_is_recording() ? 1e-10 : DBL_EPSILON);
  if (!inverse && ct_last_status() == CT_ERROR_VALUE)
    pass->gradients[0] = ag_chain(as_factor(pass->grad), cofactors(a));
  else
    pass->gradients[0] = ag_chain(as_factor(ag_chain(pass->grad, ag_output(pass->node))), inverse);
}

DECOMPOSITION(det, 0, one_input);

bool ag_describe_decomposition(const ct_operation *operation, const void *arguments,
                               ag_factoring *how) {
  if (operation == &cholesky_operation)
    *how = (ag_factoring){CT_FACTOR_CHOLESKY, .upper = ((const options *)arguments)->upper};
  else if (operation == &det_operation || operation == &slogdet_operation)
    *how = (ag_factoring){CT_FACTOR_LU, .first_result = operation == &slogdet_operation};
  else
    return false;
  return true;
}
