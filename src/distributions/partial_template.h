// Compiles every function for jets of one order. The includer defines ORDER, and PARTIAL as the
// name of the entry point.
#include "distributions/bessel.h"
#include "distributions/continuous.h"
#include "distributions/counts.h"
#include "distributions/distributions.h"
#include "distributions/quantiles.h"

enum { SEARCHED = 3 };

static jet (*const functions[])(const query *q) = {
#define ROW(name) name,
#include "distributions/table.h"
};

double PARTIAL(const ct_partial *partial, const double *at) {
  if (isnan(at[0]) || isnan(at[1]) || isnan(at[2]))
    return ORDER == 0 ? at[0] + at[1] + at[2] : 0;
  query q = {constant(at[0]), constant(at[1]), constant(at[2]),
             partial->lower,  partial->log,    at[3]};
  if (ORDER > 0 && partial->function < SEARCHED && isnan(q.result))
    q.result = ct_partial_0(partial, at);
  jet *arguments[] = {&q.x, &q.a, &q.b};
  int direction = 1;
  for (int i = 0; i < CT_DISTRIBUTION_ARITY; i++) {
    for (int k = 0; k < partial->orders[i] && direction < PARTS; k++, direction *= 2)
      arguments[i]->part[direction] = 1;
  }
  const jet result = functions[partial->function](&q);
  const double wanted = result.part[direction - 1];
  // A value that is not defined, or is a limit at infinity, must not spoil a shared gradient.
  const bool is_limit = isnan(wanted) && (isinf(at[0]) || isinf(at[1]) || isinf(at[2]));
  return ORDER > 0 && (isnan(VALUE(result)) || is_limit) ? 0 : wanted;
}
