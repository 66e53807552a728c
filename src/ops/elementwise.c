// A descriptor and a derivative for each row of core/op_table.h. Conventions at kinks and ties are
// PyTorch's.
#include <math.h>

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/elementwise.h"
#include "ops/mapping.h"

#define PI 3.14159265358979323846
#define ROOT_PI 1.77245385090551602730

// The operands and the result. An operand that was an R number stays a scalar, which has no dtype
// of its own, so in a formula it must meet a tensor before it meets a function.
#define A operand(node, 0)
#define B operand(node, 1)
#define C operand(node, 2)
#define D operand(node, 3)
#define WIDE(x) ag_cast(ct_typed(x), ag_gradient_dtype(node))
#define Y ag_output(node)
#define F(name, x) ag_unary(CT_OP_##name, x)
#define IS(name, a, b) ct_binary(CT_OP_##name, a, b)
#define N ct_scalar

static const ct_operation operations[CT_OP_COUNT];

static ct_tensor *operand(ct_node *node, int i) {
  ct_tensor *x = ag_input(node, i);
  return x && x->is_scalar ? x : WIDE(x);
}

static ct_tensor *one_minus(ct_tensor *x) {
  return ag_sub(N(1), x);
}

static ct_tensor *one_plus(ct_tensor *x) {
  return ag_add(x, N(1));
}

// exp(-factor x^2)
static ct_tensor *bell(ct_tensor *x, double factor) {
  return F(exp, ag_times(F(square, x), -factor));
}

static ct_tensor *normal_density(ct_tensor *x) {
  return ag_times(bell(x, 0.5), sqrt(0.5) / ROOT_PI);
}

static bool is_complex(const ct_tensor *x) {
  return x && ct_is_complex(x->dtype);
}

// Computes 1 - x^2. Near 1 the square would round the difference away, so there it is (1 - x) (1 +
// x). Near 0 the derivative of that product would cancel.
static ct_tensor *one_minus_square(ct_tensor *x) {
  return ag_where(IS(lt, F(abs, x), N(0.5)), one_minus(F(square, x)),
                  ag_mul(one_minus(x), one_plus(x)));
}

static ct_tensor *normal_ratio(ct_tensor *x, double order) {
  return ag_binary(CT_OP_normal_ratio, x, N(order));
}

ct_tensor *ag_div_or_zero(ct_tensor *a, ct_tensor *b) {
  ct_tensor *is_nonzero = IS(ne, b, N(0));
  return ag_only(is_nonzero, ag_over(a, ag_where(is_nonzero, b, N(1))));
}

static ct_tensor *direction_of(ct_tensor *x) {
  return is_complex(x) ? ag_div_or_zero(x, F(abs, x)) : F(sign, x);
}

// Equal infinities share the gradient.
static ct_tensor *logaddexp_rule(ct_tensor *g, ct_tensor *mine, ct_tensor *other) {
  ct_tensor *is_tie = IS(logical_and, F(isinf, mine), IS(eq, mine, other));
  return ag_chain(g, F(sigmoid, ag_where(is_tie, N(0), ag_sub(mine, other))));
}

// For x log(y), which is 0 where x is.
static ct_tensor *xlogy_rule(ct_tensor *g, int i, ct_tensor *x, ct_tensor *y, ct_tensor *log_y) {
  if (i == 1)
    return ag_over(ag_chain(g, x), y);
  return ag_chain(ag_where(IS(logical_and, IS(eq, x, N(0)), IS(le, y, N(0))), N(0), g), log_y);
}

// The derivative of sinc(). Near 0 its quotient cancels, so there it comes from a series.
static ct_tensor *sinc_slope(ct_tensor *x) {
  ct_tensor *is_near = IS(lt, F(abs, x), N(0.03)), *square = F(square, ag_times(x, PI));
  ct_tensor *series = ag_add(ag_times(square, -1.0 / 840), N(1.0 / 30));
  series = ag_chain(ag_times(x, PI * PI), ag_sub(ag_chain(square, series), N(1.0 / 3)));
  return ag_where(is_near, series, ag_over(ag_sub(F(cospi, x), F(sinc, x)), x));
}

// The derivative of the Bessel function i1(), which also comes from a series near 0.
static ct_tensor *i1_slope(ct_tensor *x) {
  ct_tensor *square = F(square, x);
  ct_tensor *series = ag_chain(square, ag_add(ag_times(square, 5.0 / 384), N(3.0 / 16)));
  return ag_where(IS(lt, F(abs, x), N(0.003)), ag_add(series, N(0.5)),
                  ag_sub(F(i0, x), ag_over(F(i1, x), x)));
}

// The product and the quotient for a slope that is infinite at 0. If every element is used, a zero
// in `g` is a slope too, as that of the square in sqrt(x)^2, and their product is not known.
static ct_tensor *steep_times(const ag_pass *pass, ct_tensor *g, ct_tensor *slope) {
  return pass->is_all_used ? ag_mul(g, slope) : ag_chain(g, slope);
}

static ct_tensor *steep_over(const ag_pass *pass, ct_tensor *g, ct_tensor *x) {
  return pass->is_all_used ? ag_binary(CT_OP_div, g, x) : ag_over(g, x);
}

static ct_tensor *power_rule(const ag_pass *pass, ct_tensor *g, int i) {
  ct_node *node = pass->node;
  ct_tensor *a = WIDE(A), *b = B;
  if (!a || !b)
    return NULL;
  if (b->is_scalar) {
    double power = ct_load_double(ct_data(b), b->dtype);
    if (power == 0)
      return ag_zeros(&node->shape, node->dtype);
    ct_tensor *slope = power == 2 ? a : ag_binary(CT_OP_pow, a, N(power - 1));
    g = ag_times(g, power);
    return power < 1 ? steep_times(pass, g, slope) : ag_chain(g, slope);
  }
  // At a base of 0, the derivative by the base is 0 if the exponent is 0, and the derivative by the
  // exponent is 0 if the exponent is not negative. The base is replaced by 1 there, so that no
  // infinity reaches a higher derivative.
  ct_tensor *at_limit =
      IS(logical_and, IS(eq, a, N(0)), i ? IS(ge, ct_re(b), N(0)) : IS(eq, b, N(0)));
  a = ag_where(at_limit, N(1), a);
  if (i == 0)
    return ag_chain(g, ag_chain(b, ag_binary(CT_OP_pow, a, ag_sub(b, N(1)))));
  return ag_chain(g, ag_chain(ag_binary(CT_OP_pow, a, b), F(log, a)));
}

// Where `mine` and `other` tie, each gets half of the gradient.
static ct_tensor *extreme_rule(ct_tensor *g, ct_tensor *mine, ct_tensor *other, ct_op loses) {
  ct_tensor *shared = ag_where(IS(eq, mine, other), ag_times(g, 0.5), g);
  return ag_where(ct_binary(loses, mine, other), N(0), shared);
}

static ct_tensor *clamp_rule(ct_node *node, ct_tensor *g, int i) {
  ct_tensor *masks[] = {IS(logical_and, IS(ge, A, B), IS(le, A, C)),
                        IS(logical_and, IS(lt, A, B), IS(le, B, C)),
                        IS(logical_or, IS(gt, A, C), IS(gt, B, C))};
  return ag_only(masks[i], g);
}

static ct_tensor *softplus_rule(ct_node *node, ct_tensor *g, int i) {
  if (i == 2)
    return ag_zeros(&node->shape, node->dtype);
  ct_tensor *scaled = ag_chain(A, B), *is_linear = IS(gt, scaled, C);
  if (i == 0)
    return ag_chain(g, ag_where(is_linear, N(1), F(sigmoid, scaled)));
  // u sigmoid(u) - softplus(u) is even, and does not cancel for a negative u.
  ct_tensor *u = ag_where(IS(gt, scaled, N(0)), F(neg, scaled), scaled);
  ct_tensor *slope = ag_sub(ag_chain(u, F(sigmoid, u)), F(log1p, F(exp, u)));
  return ag_over(ag_chain(ag_where(is_linear, N(0), g), slope), F(square, WIDE(B)));
}

// sigmoid(x) - target, by the smaller tail of the sigmoid.
static ct_tensor *logistic_residual(ct_tensor *x, ct_tensor *target) {
  ct_tensor *is_high = IS(gt, x, N(0)), *tail = F(sigmoid, ag_where(is_high, F(neg, x), x));
  return ag_where(is_high, ag_sub(one_minus(target), tail), ag_sub(tail, target));
}

static ct_tensor *gelu_tanh_slope(ct_tensor *x) {
  const double linear = 1.5957691216057308, cubic = linear * 0.044715;
  ct_tensor *square = F(square, x);
  ct_tensor *u = ag_chain(x, ag_add(ag_times(square, cubic), N(linear)));
  ct_tensor *inner = ag_chain(x, ag_add(ag_times(square, 3 * cubic), N(linear)));
  return ag_add(F(sigmoid, u), ag_chain(F(sigmoid_slope, u), inner));
}

static ct_tensor *nan_to_num_rule(ct_node *node, ct_tensor *g, int i) {
  ct_tensor *masks[] = {F(isfinite, A), F(isnan, A), IS(eq, A, N(INFINITY)),
                        IS(eq, A, N(-INFINITY))};
  return ag_only(masks[i], g);
}

// g times the operands other than `i`, among those from `first` on.
static ct_tensor *times_others(ct_node *node, ct_tensor *g, int i, int first) {
  for (int k = first; i >= first && k < node->count; k++)
    g = k == i ? g : ag_chain(g, operand(node, k));
  return g;
}

static ct_tensor *negated_unless(bool keep, ct_tensor *g) {
  return keep ? g : F(neg, g);
}

// Values that share one standard deviation share the division by it, which is the slowest step.
static ct_tensor *normal_rule(ct_node *node, ct_tensor *g, int i) {
  ct_tensor *gap = ag_sub(A, B), *sd = C;
  const bool is_shared = gap && sd && ct_numel(sd) == 1 && node->dtype == CT_FLOAT64;
  ct_tensor *z = is_shared ? ag_binary(CT_OP_mul, gap, F(reciprocal, WIDE(sd)))
                           : ag_binary(CT_OP_div, gap, sd);
  ct_tensor *scaled = ag_over(g, sd), *by_mean = ag_chain(scaled, z);
  return i == 2 ? ag_sub(ag_chain(by_mean, z), scaled) : negated_unless(i == 1, by_mean);
}

static ct_tensor *rule(const ag_pass *pass, int i) {
  ct_node *node = pass->node;
  ct_tensor *g = pass->grad;
  ct_op op = (ct_op)(node->operation - operations);
  // clang-format off
  switch (op) {
  case CT_OP_add: case CT_OP_frac: return g;
  case CT_OP_revalued: return i == 0 ? g : ag_zeros(&node->shape, node->dtype);
  case CT_OP_sub: return negated_unless(i == 0, g);
  case CT_OP_neg: return F(neg, g);
  case CT_OP_mul: case CT_OP_chain_mul: return times_others(node, g, i, 0);
  case CT_OP_add_scaled: case CT_OP_addcmul: return times_others(node, g, i, 1);
  case CT_OP_sub_scaled: return negated_unless(i == 0, times_others(node, g, i, 1));
  case CT_OP_div: case CT_OP_chain_div:
    if (i == 0)
      return ag_over(g, B);
    return F(neg, ag_chain(op == CT_OP_div ? steep_over(pass, g, B) : ag_over(g, B), ag_over(A, B)));
  case CT_OP_addcdiv:
    if (i == 2)
      return F(neg, ag_chain(ag_over(ag_chain(g, D), C), ag_over(B, C)));
    return i == 0 ? g : ag_over(ag_chain(g, i == 1 ? D : B), C);
  case CT_OP_remainder: return i == 0 ? g : F(neg, ag_chain(g, ag_binary(CT_OP_floor_divide, A, B)));
  case CT_OP_fmod: return i == 0 ? g : F(neg, ag_chain(g, ag_binary(CT_OP_trunc_divide, A, B)));
  case CT_OP_pow: case CT_OP_r_pow: return power_rule(pass, g, i);
  case CT_OP_abs: return ag_chain(g, direction_of(ag_input(node, 0)));
  case CT_OP_reciprocal: return F(neg, steep_times(pass, steep_times(pass, g, Y), Y));
  case CT_OP_square: return ag_chain(ag_times(g, 2), A);
  case CT_OP_lerp:
    return ag_chain(g, i == 0 ? one_minus(WIDE(C)) : i == 1 ? C : ag_sub(WIDE(B), A));

  case CT_OP_sqrt: return steep_over(pass, g, ag_times(Y, 2));
  case CT_OP_rsqrt: return steep_times(pass, ag_times(g, -0.5), ag_binary(CT_OP_pow, Y, N(3)));
  case CT_OP_exp: return ag_chain(g, Y);
  case CT_OP_expm1: return ag_chain(g, F(exp, A));
  case CT_OP_log: return steep_over(pass, g, A);
  case CT_OP_log1p: return steep_over(pass, g, one_plus(A));
  case CT_OP_log2: return steep_over(pass, g, ag_times(A, log(2)));
  case CT_OP_log10: return steep_over(pass, g, ag_times(A, log(10)));

  case CT_OP_exp2: return ag_chain(ag_times(g, log(2)), F(exp2, A));
  case CT_OP_logaddexp: return logaddexp_rule(g, WIDE(operand(node, i)), operand(node, 1 - i));
  case CT_OP_xlogy: return xlogy_rule(g, i, A, B, F(log, WIDE(B)));
  case CT_OP_xlog1py: return xlogy_rule(g, i, A, one_plus(WIDE(B)), F(log1p, WIDE(B)));

  case CT_OP_hypot: {
    ct_tensor *x = operand(node, i), *y = ag_binary(CT_OP_hypot, A, B);
    return ag_with_tip(ag_chain(g, ag_div_or_zero(x, y)), g, y, x);
  }
  case CT_OP_copysign:
    return i ? ag_zeros(&node->shape, node->dtype) : ag_chain(g, ag_mul(F(sign, A), IS(copysign, N(1), WIDE(B))));
  case CT_OP_sinc: return ag_chain(g, sinc_slope(A));
  case CT_OP_sin: return ag_chain(g, F(cos, A));
  case CT_OP_cos: return F(neg, ag_chain(g, F(sin, A)));
  case CT_OP_tan: return ag_chain(g, one_plus(F(square, Y)));
  case CT_OP_asin: case CT_OP_acos:
    return negated_unless(op == CT_OP_asin, steep_times(pass, g, F(rsqrt, one_minus_square(A))));
  case CT_OP_atan: return ag_over(g, one_plus(F(square, A)));
  case CT_OP_atan2: {
    ct_tensor *radius = ag_binary(CT_OP_hypot, A, B);
    ct_tensor *share = ag_div_or_zero(operand(node, 1 - i), radius);
    return negated_unless(i == 0, ag_div_or_zero(ag_chain(g, share), radius));
  }
  case CT_OP_sinh: return ag_chain(g, F(cosh, A));
  case CT_OP_cosh: return ag_chain(g, F(sinh, A));
  case CT_OP_tanh: return ag_chain(g, F(tanh_slope, A));
  case CT_OP_tanh_slope: return ag_chain(ag_times(g, -2), ag_chain(F(tanh_slope, A), F(tanh, A)));
  case CT_OP_asinh:
    return ag_over(g, is_complex(g) ? F(sqrt, one_plus(F(square, A))) : ag_binary(CT_OP_hypot, A, N(1)));
  case CT_OP_acosh:
    return steep_times(pass, g, ag_mul(F(rsqrt, ag_sub(A, N(1))), F(rsqrt, one_plus(A))));
  case CT_OP_atanh: return steep_over(pass, g, one_minus_square(A));
  case CT_OP_sinpi: return ag_chain(ag_times(g, PI), F(cospi, A));
  case CT_OP_cospi: return ag_chain(ag_times(g, -PI), F(sinpi, A));
  case CT_OP_tanpi: return ag_chain(ag_times(g, PI), one_plus(F(square, Y)));

  case CT_OP_erf: return ag_chain(ag_times(g, 2 / ROOT_PI), bell(A, 1));
  case CT_OP_erfc: return ag_chain(ag_times(g, -2 / ROOT_PI), bell(A, 1));
  case CT_OP_erfinv: return ag_chain(ag_times(g, ROOT_PI / 2), bell(Y, -1));
  case CT_OP_erfcx:
    return ag_chain(ag_times(g, -sqrt(2)), ag_chain(F(erfcx, A), normal_ratio(ag_times(A, sqrt(2)), 1)));
  case CT_OP_ndtri: return ag_over(g, normal_density(F(ndtri, A)));
  case CT_OP_log_ndtr: return ag_chain(g, normal_ratio(F(neg, A), 0));
  case CT_OP_normal_ratio: {
    // The order is a scalar.
    double order = ct_load_double(ct_data(B), B->dtype);
    ct_tensor *y = normal_ratio(A, order), *next = normal_ratio(A, order + 1);
    return ag_chain(g, ag_chain(y, order == 0 ? next : ag_sub(y, next)));
  }
  case CT_OP_i0: return ag_chain(g, F(i1, A));
  case CT_OP_i1: return ag_chain(g, i1_slope(A));
  case CT_OP_ndtr: return ag_chain(g, normal_density(A));
  case CT_OP_normal_log_density: return normal_rule(node, g, i);
  case CT_OP_gamma: return ag_chain(g, ag_chain(F(gamma, A), F(digamma, A)));
  case CT_OP_lgamma: return ag_chain(g, F(digamma, A));
  case CT_OP_digamma: case CT_OP_r_digamma: return ag_chain(g, F(trigamma, A));
  case CT_OP_trigamma: return ag_chain(g, ag_binary(CT_OP_polygamma, A, N(2)));
  case CT_OP_polygamma: return ag_chain(g, ag_binary(CT_OP_polygamma, A, one_plus(WIDE(B))));

  case CT_OP_sigmoid: return ag_chain(g, F(sigmoid_slope, A));
  case CT_OP_sigmoid_slope:
    return ag_chain(g, ag_chain(F(sigmoid_slope, A), F(tanh, ag_times(A, -0.5))));
  case CT_OP_logit: return steep_over(pass, g, ag_chain(A, one_minus(A)));
  case CT_OP_clamped_logit:
    return ag_div_or_zero(g, ag_only(IS(logical_and, IS(ge, A, B), IS(ge, one_minus(A), B)), ag_chain(A, one_minus(A))));
  case CT_OP_relu: return ag_where(IS(le, Y, N(0)), N(0), g);
  case CT_OP_leaky_relu:
    return i == 0 ? ag_where(IS(gt, A, N(0)), g, ag_chain(g, B)) : ag_only(IS(le, A, N(0)), ag_chain(g, A));
  case CT_OP_elu: {
    ct_tensor *below = ag_binary(CT_OP_clamp_max, A, N(0));
    return i ? ag_chain(g, F(expm1, below)) : ag_where(IS(gt, A, N(0)), g, ag_chain(ag_chain(g, B), F(exp, below)));
  }
  case CT_OP_softplus: return softplus_rule(node, g, i);
  case CT_OP_gelu: return ag_chain(g, F(gelu_slope, A));
  case CT_OP_gelu_slope: return ag_chain(g, ag_chain(normal_density(A), ag_sub(N(2), F(square, A))));
  case CT_OP_gelu_tanh: return ag_chain(g, gelu_tanh_slope(A));
  case CT_OP_silu: return ag_chain(g, ag_add(F(sigmoid, A), ag_chain(A, F(sigmoid_slope, A))));
  case CT_OP_huber: return ag_chain(g, ag_apply(CT_OP_clamp, (ct_tensor *[CT_MAX_ARITY]){A, F(neg, WIDE(B)), B}));
  case CT_OP_logistic_loss:
    return i == 0 ? ag_chain(g, logistic_residual(WIDE(A), WIDE(B))) : F(neg, ag_chain(g, A));

  case CT_OP_minimum: return extreme_rule(g, operand(node, i), operand(node, 1 - i), CT_OP_gt);
  case CT_OP_maximum: return extreme_rule(g, operand(node, i), operand(node, 1 - i), CT_OP_lt);
  case CT_OP_clamp_min: return ag_only(i == 0 ? IS(ge, A, B) : IS(lt, A, B), g);
  case CT_OP_clamp_max: return ag_only(i == 0 ? IS(le, A, B) : IS(gt, A, B), g);
  case CT_OP_clamp: return clamp_rule(node, g, i);
  case CT_OP_where: return ag_where(ag_input(node, 0), i == 1 ? g : N(0), i == 1 ? N(0) : g);
  case CT_OP_nan_to_num: return nan_to_num_rule(node, g, i);

  default: return CT_FAIL_NULL(CT_ERROR_GRADIENT, "`%s` has no gradient rule.", node->operation->name);
  }
  // clang-format on
}

static bool is_step_function(ct_op op) {
  return op == CT_OP_trunc_divide || op == CT_OP_floor_divide || op == CT_OP_r_floor_divide ||
         op == CT_OP_sign || op == CT_OP_r_sign || op == CT_OP_floor || op == CT_OP_ceil ||
         op == CT_OP_trunc || op == CT_OP_round || op == CT_OP_round_decimals ||
         op == CT_OP_r_round || op == CT_OP_signif;
}

// Whether the result depends on every element of operand `i`. A constant factor may be a mask with
// zeros, so it does not count, unless the operand is one number and the factor has many.
static bool uses_all(const ct_node *node, ct_op op, int i) {
  if (op == CT_OP_mul) {
    const ct_tensor *other = node->kept[1 - i];
    if (other->is_scalar)
      return ct_load_double(ct_data(other), other->dtype) != 0;
    return node->edges[1 - i] ||
           (ct_shape_numel(&node->edges[i]->shape) == 1 && ct_numel(other) > 1);
  }
  return op == CT_OP_add || op == CT_OP_sub || op == CT_OP_div || op == CT_OP_pow ||
         op == CT_OP_r_pow || op == CT_OP_revalued || op == CT_OP_logaddexp ||
         op == CT_OP_normal_log_density ||
         (node->count == 1 && op != CT_OP_relu && !is_step_function(op));
}

static ct_tensor *corner_excess(ct_node *node, ct_tensor *const *tangents) {
  ct_op op = (ct_op)(node->operation - operations);
  if (op == CT_OP_abs)
    return ag_only(IS(eq, ag_input(node, 0), N(0)), F(abs, tangents[0]));
  if (op == CT_OP_hypot)
    return ag_only(IS(eq, IS(hypot, A, B), N(0)), ag_binary(op, tangents[0], tangents[1]));
  ct_tensor *gap = ag_only(IS(eq, A, B), F(abs, ag_sub(tangents[0], tangents[1])));
  return ag_times(gap, op == CT_OP_maximum ? 0.5 : -0.5);
}

static void backward(ag_pass *pass) {
  ct_node *node = pass->node;
  ct_op op = (ct_op)(node->operation - operations);
  for (int i = node->count - 1; i >= 0; i--) {
    if (!ag_wants(pass, i))
      continue;
    pass->gradients[i] =
        is_step_function(op) ? ag_zeros(&node->edges[i]->shape, node->dtype) : rule(pass, i);
    if (!pass->gradients[i])
      return;
    if (uses_all(node, op, i))
      ag_note_all_used(pass, i);
  }
  if (op == CT_OP_abs || op == CT_OP_hypot || op == CT_OP_maximum || op == CT_OP_minimum)
    ag_turn_corners(pass, corner_excess);
}

static ct_tensor *sparsity(ag_flow *flow) {
  ct_op op = (ct_op)(flow->node->operation - operations);
  if (op == CT_OP_revalued)
    return flow->inputs[0];
  return is_step_function(op) ? flow->none : ag_elementwise_sparsity(flow);
}

// Whether the rule reads input `i`, or the result. Keeping every input is always enough for a rule
// that does not read Y.
static bool keeps(const ct_invocation *call, int i) {
  ct_op op = (ct_op)(call->operation - operations);
  // clang-format off
  switch (op) {
  case CT_OP_add: case CT_OP_sub: case CT_OP_neg: case CT_OP_frac: case CT_OP_revalued:
    return false;
  case CT_OP_reciprocal: case CT_OP_sqrt: case CT_OP_rsqrt: case CT_OP_exp: case CT_OP_tan:
  case CT_OP_tanpi: case CT_OP_erfinv: case CT_OP_relu:
    return i == CT_RESULTS;
  case CT_OP_mul: case CT_OP_chain_mul: return ag_keep_factors(call, i);
  case CT_OP_div: case CT_OP_chain_div: return i == 1 || ag_keep_factors(call, i);
  case CT_OP_where: return i == 0;
  default: return i != CT_RESULTS && !is_step_function(op);
  }
  // clang-format on
}

// The one argument says whether the result is going to be written to the first operand.
static ct_tensor *forward(ct_invocation *call) {
  ct_op op = (ct_op)(call->operation - operations);
  return *(const bool *)call->arguments ? ct_in_place_result(op, call->inputs)
                                        : ct_apply(op, call->inputs);
}

// Every row lets complex operands in, and compute/complex.c refuses those that have no complex
// form.
#define IS_LINEAR(op) ((op) == CT_OP_add || (op) == CT_OP_sub || (op) == CT_OP_where)

static const ct_operation operations[CT_OP_COUNT] = {
#define REAL(row, ...)                                                  \
  {#row,                                                                \
   .flags = IS_LINEAR(CT_OP_##row) ? CT_TAKES_COMPLEX : CT_HOLOMORPHIC, \
   .forward = forward,                                                  \
   .backward = backward,                                                \
   .sparsity = sparsity,                                                \
   .keeps = keeps,                                                      \
   .argument_bytes = sizeof(bool),                                      \
   .batch = ag_batch_by_broadcasting},
#define WHOLE REAL
#define BOTH REAL
#include "core/op_table.h"
};

bool ag_is_elementwise(const ct_operation *operation) {
  return operation->forward == forward;
}

ct_tensor *ag_apply(ct_op op, ct_tensor *const *operands) {
  return ct_run(&operations[op], &(bool){false}, ct_ops[op].arity, operands);
}

bool ag_apply_in_place(ct_op op, ct_tensor *const *operands) {
  bool is_temporary = !ag_tracks(operands, ct_ops[op].arity);
  ct_tensor *result = ct_run(&operations[op], &(bool){true}, ct_ops[op].arity, operands);
  return ag_assign(operands[0], result, is_temporary);
}
