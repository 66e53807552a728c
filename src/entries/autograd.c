// The entries for gradients.
#include "entries/entries.h"

#include <string.h>

#include "autograd/backward.h"
#include "autograd/walk.h"
#include "compute/transfer.h"
#include "core/scope.h"

SEXP call_recording(SEXP on) {
  return Rf_ScalarLogical(on == R_NilValue ? ag_is_recording()
                                           : ag_set_recording(ctr_flag(on, "on")));
}

SEXP call_requires_grad(SEXP x) {
  return Rf_ScalarLogical(ag_requires_grad(ctr_unwrap(x, "x")));
}

SEXP call_set_requires_grad(SEXP x, SEXP wanted) {
  ctr_check(ag_require_grad(ctr_unwrap(x, "input"), ctr_flag(wanted, "requires_grad")));
  return x;
}

SEXP call_grad_fn(SEXP input) {
  ct_tensor *x = ctr_unwrap(input, "x");
  if (ag_is_leaf(x))
    return R_NilValue;
  const ct_node *node = ag_node_of(x);
  ctr_check(node != NULL);
  return Rf_mkString(node->operation->name);
}

SEXP call_get_grad(SEXP x) {
  ct_tensor *grad = ctr_unwrap(x, "x")->history.grad;
  ct_refuse_graph();
  return grad ? ctr_wrap_alias(ct_hold(grad)) : R_NilValue;
}

SEXP call_set_grad(SEXP input, SEXP value) {
  ct_tensor *x = ctr_unwrap(input, "x"), *grad = NULL;
  if (value != R_NilValue) {
    grad = ct_is_inexact(x->dtype) ? ctr_values_for(value, x, "grad") : x;
    if (!ct_is_inexact(x->dtype) || !ct_shape_equal(&grad->shape, &x->shape))
      CTR_FAIL(CT_ERROR_SHAPE, "`$grad` must be NULL, or have the shape %s of a float tensor.",
               ct_shape_text(&x->shape).text);
    grad = ctr_checked(ag_independent(ct_snapshot(grad)));
  }
  ct_refuse_graph();
  ag_set_grad(x, grad);
  return input;
}

SEXP call_retain_grad(SEXP x) {
  ct_refuse_graph();
  ctr_check(ag_retain_grad(ctr_unwrap(x, "input")));
  return x;
}

// `outputs` and `seeds` are lists of one length, and `inputs` is a list or NULL.
SEXP call_backward(SEXP outputs, SEXP seeds, SEXP inputs, SEXP retain_graph, SEXP create_graph) {
  ct_tensor **grads = ctr_tensors_in(seeds, NULL);
  ag_request request = {Rf_length(outputs), ctr_tensors_in(outputs, "outputs"), grads,
                        Rf_length(inputs), .create_graph = ctr_flag(create_graph, "create_graph")};
  request.retain_graph =
      retain_graph == R_NilValue ? request.create_graph : ctr_flag(retain_graph, "retain_graph");
  for (int i = 0; i < request.count; i++) {
    if (!grads[i] && VECTOR_ELT(seeds, i) != R_NilValue)
      grads[i] = ctr_tensor_as(VECTOR_ELT(seeds, i), request.outputs[i]->dtype, "gradient");
    else if (grads[i])
      ctr_check(ct_check_same_device(ct_device_of(request.outputs[i]), ct_device_of(grads[i])));
  }
  request.inputs = inputs == R_NilValue ? NULL : ctr_tensors_in(inputs, "inputs");
  request.results = ctr_tensors_in(inputs, NULL);
  ctr_check(request.inputs ? ag_gradients(&request) : ag_backward(&request));
  SEXP results = PROTECT(Rf_allocVector(VECSXP, request.input_count));
  for (int i = 0; i < request.input_count; i++) {
    if (request.results[i])
      SET_VECTOR_ELT(results, i, ctr_wrap_alias(request.results[i]));
  }
  UNPROTECT(1);
  return results;
}

SEXP call_no_rule(SEXP x, SEXP name, SEXP inputs) {
  ct_tensor *copy = ct_snapshot(ctr_unwrap(x, "x"));
  return ctr_wrap(ag_without_rule(ctr_checked(copy), ctr_string(name, "name"),
                                  ctr_tensors_in(inputs, NULL), Rf_length(inputs)));
}

SEXP call_next_serial(void) {
  return Rf_ScalarReal((double)ag_next_serial());
}

// The first walk only counts the ends, and the second lists them.
typedef struct {
  SEXP passed;
  const ct_node **nodes;
  int64_t count;
} graph_ends;

static bool note_end(const ct_node *node, void *data) {
  graph_ends *ends = data;
  bool is_passed = node->operation && ends->passed == R_NilValue;
  for (int i = 0; node->operation && i < Rf_length(ends->passed); i++)
    is_passed |= strcmp(CHAR(STRING_ELT(ends->passed, i)), node->operation->name) == 0;
  if (!is_passed && ends->nodes)
    ends->nodes[ends->count] = node;
  ends->count += !is_passed;
  return is_passed;
}

// Goes back from each of a list of tensors through the operations that `passed` names, or through
// all if that is NULL. Gives the serial numbers of the nodes at which it stops, named by their
// operation or "leaf".
SEXP call_graph_ends(SEXP tensors, SEXP passed) {
  ct_tensor **x = ctr_tensors_in(tensors, "tensors");
  graph_ends ends = {.passed = passed};
  for (int lists = 0; lists < 2; lists++) {
    if (lists)
      ctr_check((ends.nodes = ct_workspace(ends.count + 1, sizeof(ct_node *))) != NULL);
    ends.count = 0;
    for (int i = 0; i < Rf_length(tensors); i++) {
      if (!ag_requires_grad(x[i]))
        continue;
      ct_node *node = ag_node_of(x[i]);
      ctr_check(node != NULL);
      ag_walk(node, note_end, &ends);
    }
  }
  SEXP serials = PROTECT(Rf_allocVector(REALSXP, (R_xlen_t)ends.count));
  SEXP names = PROTECT(Rf_allocVector(STRSXP, (R_xlen_t)ends.count));
  for (R_xlen_t k = 0; k < XLENGTH(serials); k++) {
    const ct_operation *operation = ends.nodes[k]->operation;
    REAL(serials)[k] = (double)ends.nodes[k]->serial;
    SET_STRING_ELT(names, k, Rf_mkChar(operation ? operation->name : "leaf"));
  }
  Rf_setAttrib(serials, R_NamesSymbol, names);
  UNPROTECT(2);
  return serials;
}

// Makes `input` require grad and marks it, so that call_watched() knows whatever is computed from
// it. Returns the mark, which is larger than all before.
SEXP call_watch(SEXP input) {
  static int64_t marks;
  ct_tensor *x = ctr_unwrap(input, "x");
  ct_node *node = ag_require_grad(x, true) ? ag_node_of(x) : NULL;
  ctr_check(node != NULL);
  node->narrowest = node->dtype;
  return Rf_ScalarReal((double)(node->watch = ++marks));
}

// Takes the marks off a list of tensors that stay in use after they have been watched.
SEXP call_unwatch(SEXP tensors) {
  ct_tensor **x = ctr_tensors_in(tensors, "tensors");
  for (int i = 0; i < Rf_length(tensors); i++) {
    if (x[i]->history.node)
      x[i]->history.node->watch = 0;
  }
  return R_NilValue;
}

// The latest mark that `input` depends on, or 0, and the narrowest dtype on the way from there.
SEXP call_watched(SEXP input) {
  ct_tensor *x = ctr_unwrap(input, "x");
  const ct_node *node = ag_requires_grad(x) ? ag_node_of(x) : &(ct_node){.narrowest = x->dtype};
  ctr_check(node != NULL);
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"mark", "narrowest", ""}));
  SET_VECTOR_ELT(result, 0, Rf_ScalarReal((double)node->watch));
  SET_VECTOR_ELT(result, 1, Rf_mkString(ct_dtype_name(node->narrowest)));
  UNPROTECT(1);
  return result;
}
