// An operation that has one of R's own functions compute its values; see R/in-r.R. A plan repeats
// it as a whole.
#include "entries/entries.h"

#include <string.h>

#include "compute/layout.h"
#include "compute/transfer.h"

enum { OPERANDS = 4 };

typedef struct {
  int64_t number; // of the function
} choice;

typedef struct {
  int64_t number;
  ct_tensor *operands[OPERANDS], *out;
} request;

static SEXP evaluate(void *data) {
  const request *r = data;
  SEXP operands = PROTECT(Rf_allocVector(VECSXP, OPERANDS));
  for (int i = 0; i < OPERANDS; i++) {
    R_xlen_t length = (R_xlen_t)ct_numel(r->operands[i]);
    SEXP values = SET_VECTOR_ELT(operands, i, Rf_allocVector(REALSXP, length));
    memcpy(REAL(values), ct_data(r->operands[i]), (size_t)length * sizeof(double));
  }
  SEXP number = PROTECT(Rf_ScalarReal((double)r->number));
  SEXP call = PROTECT(Rf_lang3(Rf_install("evaluate_in_r"), number, operands));
  SEXP result = Rf_eval(call, ctr_namespace);
  if (TYPEOF(result) != REALSXP || XLENGTH(result) != ct_numel(r->out))
    Rf_error("The result does not have the length of its operands.");
  memcpy(ct_data(r->out), REAL(result), (size_t)XLENGTH(result) * sizeof(double));
  UNPROTECT(3);
  return R_NilValue;
}

// The operands are broadcast, but for single values, which R recycles.
static ct_tensor *in_r(ct_invocation *call) {
  request r = {((const choice *)call->arguments)->number, {NULL}, NULL};
  ct_shape shape = {0};
  for (int i = 0; i < OPERANDS; i++) {
    if (!ct_shape_broadcast(&shape, &call->inputs[i]->shape))
      return NULL;
  }
  ct_order order = ct_column_major(shape.ndim);
  if (!(r.out = ct_empty(&ct_cpu, CT_FLOAT64, &shape, order)))
    return NULL;
  for (int i = 0; i < OPERANDS; i++) {
    ct_tensor *x = call->inputs[i];
    x = ct_numel(x) == 1 ? ct_on_host(x, CT_FLOAT64, ct_row_major())
                         : ct_on_host(ct_expand(x, &shape), CT_FLOAT64, order);
    if (!(r.operands[i] = x))
      return NULL;
  }
  if (ct_numel(r.out) > 0 && !ctr_run_shielded(evaluate, &r))
    return NULL;
  return ct_to_device(r.out, ct_device_of(call->inputs[0]));
}

CT_OPERATION(in_r,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, x), CT_INPUT(NUMBERS, a),
                                         CT_INPUT(NUMBERS, b), CT_INPUT(NUMBERS, c),
                                         CT_FIELD(COUNT, choice, number)),
             .argument_bytes = sizeof(choice), .flags = CT_ON_HOST | CT_CALLS_HOST,
             .forward = in_r);
