// Numbers that carry their derivatives. A jet is a polynomial in ORDER infinitesimals whose squares
// are 0 (hyper-dual numbers; Fike and Alonso 2011). Part `s` is the mixed derivative along the
// directions that are the bits of `s`, so part 0 is the value. A formula, series or continued
// fraction that is run on jets gives its own exact derivatives. At order 0, a jet is one double.
#ifndef CT_JET_H
#define CT_JET_H

#include <math.h>
#include <stdbool.h>

enum { PARTS = 1 << ORDER };

typedef struct {
  double part[PARTS];
} jet;

// The Taylor coefficients of a function at a point.
typedef double series[ORDER + 1];

#define INLINED static inline __attribute__((always_inline))

#if ORDER < 2
#define ARITHMETIC INLINED
#else
#define ARITHMETIC static __attribute__((noinline))
#endif

#define PI 3.14159265358979323846
#define LOG_TWO 0.69314718055994530942
#define LOG_ROOT_TWO_PI 0.91893853320467274178

#define VALUE(x) ((x).part[0])

ARITHMETIC jet constant(double value) {
  return (jet){{value}};
}

// `x` with another value, and the same derivatives.
ARITHMETIC jet revalued(jet x, double value) {
  VALUE(x) = value;
  return x;
}

ARITHMETIC bool is_constant(jet x) {
  for (int s = 1; s < PARTS; s++) {
    if (x.part[s] != 0)
      return false;
  }
  return true;
}

// In derivatives, a factor of 0 gives 0 even beside an infinite one, as in the engine's chain rule.
static inline double chain(double a, double b) {
  const double result = a * b;
  return __builtin_expect(isnan(result), 0) && (a == 0 || b == 0) ? 0 : result;
}

INLINED jet add_jets(jet a, jet b) {
  for (int s = 0; s < PARTS; s++)
    a.part[s] += b.part[s];
  return a;
}

INLINED jet subtract_jets(jet a, jet b) {
  for (int s = 0; s < PARTS; s++)
    a.part[s] -= b.part[s];
  return a;
}

// Leibniz's rule: a sum over the subsets `t` of the directions `s`.
INLINED jet multiply_jets(jet a, jet b) {
  jet result = {{VALUE(a) * VALUE(b)}};
  for (int s = 1; s < PARTS; s++) {
    double sum = chain(VALUE(a), b.part[s]);
    for (int t = s; t > 0; t = (t - 1) & s)
      sum += chain(a.part[t], b.part[s ^ t]);
    result.part[s] = sum;
  }
  return result;
}

INLINED jet divide_jets(jet a, jet b) {
  VALUE(a) /= VALUE(b);
  for (int s = 1; s < PARTS; s++) {
    double rest = a.part[s];
    for (int t = s; t > 0; t = (t - 1) & s)
      rest -= chain(b.part[t], a.part[s ^ t]);
    a.part[s] = rest == 0 ? 0 : rest / VALUE(b);
  }
  return a;
}

// An operation in three forms: on two jets, and with a number on either side. Jets are passed by
// address, since the code that copied them for each call would be a third of the whole.
#define DEFINE_FORMS(name)                                      \
  ARITHMETIC jet name##_at(const jet *a, const jet *b) {        \
    return name##_jets(*a, *b);                                 \
  }                                                             \
  ARITHMETIC jet name##_at_and_number(const jet *a, double b) { \
    return name##_jets(*a, constant(b));                        \
  }                                                             \
  ARITHMETIC jet name##_number_and_at(double a, const jet *b) { \
    return name##_jets(constant(a), *b);                        \
  }                                                             \
  INLINED jet name##_both(jet a, jet b) {                       \
    return name##_at(&a, &b);                                   \
  }                                                             \
  INLINED jet name##_left(jet a, double b) {                    \
    return name##_at_and_number(&a, b);                         \
  }                                                             \
  INLINED jet name##_right(double a, jet b) {                   \
    return name##_number_and_at(a, &b);                         \
  }

DEFINE_FORMS(add)
DEFINE_FORMS(subtract)
DEFINE_FORMS(multiply)
DEFINE_FORMS(divide)

// One operand of these may be a number.
// clang-format off
#define FORM(name, a, b) \
  _Generic((a), jet: _Generic((b), jet: name##_both, default: name##_left), default: name##_right)
// clang-format on
#define ADD(a, b) FORM(add, a, b)(a, b)
#define SUB(a, b) FORM(subtract, a, b)(a, b)
#define MUL(a, b) FORM(multiply, a, b)(a, b)
#define DIV(a, b) FORM(divide, a, b)(a, b)

ARITHMETIC jet negated(jet x) {
  for (int s = 0; s < PARTS; s++)
    x.part[s] = -x.part[s];
  return x;
}

// The absolute value. At 0 it has the derivatives of `x`, which is right for a smooth, even
// function of `x`.
static jet magnitude(jet x) {
  return VALUE(x) < 0 ? negated(x) : x;
}

// Whether `term` would change neither the value of `sum` nor a derivative. NaN ends a sum too.
ARITHMETIC bool is_negligible(jet term, jet sum) {
  for (int s = 0; s < PARTS; s++) {
    if (fabs(term.part[s]) > 2e-17 * fabs(sum.part[s]))
      return false;
  }
  return true;
}

// The function of `x` that has these Taylor coefficients at the value of `x`.
ARITHMETIC jet compose(const series coefficients, jet x) {
  jet result = constant(coefficients[ORDER]);
  VALUE(x) = 0;
  for (int k = ORDER - 1; k >= 0; k--)
    result = revalued(MUL(result, x), coefficients[k]);
  return result;
}

ARITHMETIC jet exp_of(jet x) {
  series c = {exp(VALUE(x))};
  for (int k = 1; k <= ORDER; k++)
    c[k] = c[k - 1] / k;
  return compose(c, x);
}

static jet expm1_of(jet x) {
  return revalued(ORDER > 0 ? exp_of(x) : x, expm1(VALUE(x)));
}

// The logarithm of `x`, whose value the caller knows. The series is in the relative change of `x`,
// since powers of 1 / x could overflow.
ARITHMETIC jet log_with_value(jet x, double value) {
  series c = {value};
  for (int k = 1; k <= ORDER; k++)
    c[k] = (k % 2 == 1 ? 1.0 : -1.0) / k;
  return compose(c, DIV(x, fabs(VALUE(x))));
}

ARITHMETIC jet log_of(jet x) {
  return log_with_value(x, log(VALUE(x)));
}

ARITHMETIC jet log1p_of(jet x) {
  return log_with_value(ADD(x, 1), log1p(VALUE(x)));
}

// log(1 + t) - t. Near 0 it is a series in t / (2 + t), from that of the inverse tanh.
static jet log1p_less_linear(jet t) {
  const double at = VALUE(t), s = at / (2 + at);
  series c = {0};
  if (fabs(s) < 0.25) {
    double sum = 0, power = 2 * s * s * s;
    for (int k = 3; fabs(power) > 1e-17 * s * s; k += 2, power *= s * s)
      sum += power / k;
    c[0] = sum - at * s;
  } else {
    c[0] = log1p(at) - at;
  }
  for (int k = 1; k <= ORDER; k++)
    c[k] = k == 1 ? -at : (k % 2 == 1 ? 1.0 : -1.0) / k;
  return compose(c, DIV(t, 1 + at));
}

// x^power for x >= 0. A whole power has its true derivatives at and near 0, where those of
// exp(power * log(x)) cancel.
static jet power_of(jet x, jet power) {
  const double base = VALUE(x), p = VALUE(power);
  series c = {pow(base, p)};
  if (ORDER == 0)
    return constant(c[0]);
  const bool is_relative = isnormal(c[0]) && base > 0;
  double ways = 1;
  for (int k = 1; k <= ORDER; k++) {
    ways *= (p - (k - 1)) / k;
    c[k] = chain(ways, is_relative ? c[0] : pow(base, p - k));
  }
  jet by_power = exp_of(revalued(MUL(revalued(power, 0), log_of(x)), 0));
  return MUL(compose(c, is_relative ? DIV(x, base) : x), by_power);
}

// By the addition formula, atan(x) - atan(x0) is atan((x - x0) / (1 + x x0)), so the series at 0
// serves for any x0.
static jet atan_of(jet x) {
  series c = {atan(VALUE(x))};
  for (int k = 1; k <= ORDER; k += 2)
    c[k] = (k % 4 == 1 ? 1.0 : -1.0) / k;
  return compose(c, DIV(revalued(x, 0), ADD(MUL(x, VALUE(x)), 1)));
}

#endif
