// Densities, distribution and quantile functions and R's special functions, of single numbers, with
// their partial derivatives. They allocate nothing and keep no state, so any thread may call them.
#ifndef CT_DISTRIBUTIONS_H
#define CT_DISTRIBUTIONS_H

#include <stdbool.h>

enum { CT_DISTRIBUTION_ARITY = 3, CT_HIGHEST_ORDER = 6 };

typedef struct {
  int function;                      // the row of distributions/table.h
  int orders[CT_DISTRIBUTION_ARITY]; // how often it is differentiated by each argument
  bool lower, log;                   // R's `lower.tail`, and its `log` or `log.p`
} ct_partial;

// Each of these serves the partial derivatives up to its order. The lower ones are faster.
double ct_partial_0(const ct_partial *partial, const double *at);
double ct_partial_1(const ct_partial *partial, const double *at);
double ct_partial_2(const ct_partial *partial, const double *at);
double ct_partial_3(const ct_partial *partial, const double *at);
double ct_partial_6(const ct_partial *partial, const double *at);

static inline int ct_order_of_partial(const ct_partial *partial) {
  return partial->orders[0] + partial->orders[1] + partial->orders[2];
}

// `at` holds the arguments, and then the function's value there if that is known, or else NaN.
// Invalid parameters give the value NaN. The derivatives are 0 there, and outside the support.
static inline double ct_evaluate_partial(const ct_partial *partial, const double *at) {
  switch (ct_order_of_partial(partial)) {
  case 0: return ct_partial_0(partial, at);
  case 1: return ct_partial_1(partial, at);
  case 2: return ct_partial_2(partial, at);
  case 3: return ct_partial_3(partial, at);
  default: return ct_partial_6(partial, at);
  }
}

#endif
