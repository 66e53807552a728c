// Functions with a backward in R. Their nodes hold R closures, which R's collector has to be shown.
#include "entries/entries.h"

#include <string.h>

#include "compute/copy.h"

// The arguments of such a node.
typedef struct {
  // A preserved cell. It holds an external pointer whose tag is the closure, or a weak reference to
  // that.
  SEXP cell;
  ct_tensor *output; // for the forward function only
} r_function;

static int64_t function_count, count_after_collection;

static SEXP state_in(SEXP cell) {
  return TYPEOF(CAR(cell)) == WEAKREFSXP ? R_WeakRefKey(CAR(cell)) : CAR(cell);
}

static SEXP ask_r(void *data) {
  ag_pass *pass = data;
  SEXP state = PROTECT(state_in(((const r_function *)pass->arguments)->cell));
  if (state == R_NilValue)
    CTR_FAIL(CT_ERROR_GRADIENT,
             "This `backward` was garbage collected before a finalizer used it.");
  ct_dtype dtype = pass->node->dtype;
  SEXP grad = PROTECT(ctr_wrap(ag_cast(ct_hold(pass->grad), dtype)));
  SEXP output = PROTECT(ctr_wrap(ag_cast(ct_hold(ag_output(pass->node)), dtype)));
  SEXP call = PROTECT(Rf_lang3(R_ExternalPtrTag(state), grad, output));
  SEXP gradients = PROTECT(Rf_eval(call, R_BaseEnv));
  for (int i = 0; i < pass->node->count; i++)
    pass->gradients[i] = ctr_unwrap(VECTOR_ELT(gradients, i), "backward");
  UNPROTECT(5);
  return R_NilValue;
}

static void backward_in_r(ag_pass *pass) {
  if (!ctr_run_shielded(ask_r, pass))
    memset(pass->gradients, 0, (size_t)pass->node->count * sizeof(ct_tensor *));
}

static ct_tensor *take_output(ct_invocation *call) {
  return ct_independent(ct_snapshot(((const r_function *)call->arguments)->output));
}

static void release_function(void *data) {
  R_ReleaseObject(((r_function *)data)->cell);
  count_after_collection = ct_min(count_after_collection, --function_count);
}

static const ct_operation function_operation = {
    "tch_function",           .argument_bytes = sizeof(r_function),
    .forward = take_output,   .backward = backward_in_r,
    .keeps = ag_keep_results, .release = release_function};

// `backward(grad, output)` returns a list with a tensor for each of `inputs`, which are tracked.
SEXP call_custom(SEXP output, SEXP inputs, SEXP backward) {
  if (function_count > 2 * count_after_collection + 1000)
    ctr_collect_fully();
  r_function function = {PROTECT(Rf_list1(R_MakeExternalPtr(NULL, backward, R_NilValue))),
                         ctr_unwrap(output, "output")};
  ct_tensor *out =
      ct_run(&function_operation, &function, Rf_length(inputs), ctr_tensors_in(inputs, "inputs"));
  if (ag_requires_grad(ctr_checked(out))) {
    R_PreserveObject(function.cell);
    function_count++;
  }
  UNPROTECT(1);
  return ctr_wrap(out);
}

// Cycles
//
// A closure's environment often holds the function's own result, whose node holds the closure. So
// for one collection the graphs are mirrored in R lists that hang from the tensors' R objects, and
// the nodes hold their closures weakly.

typedef struct {
  uint64_t round;
  ct_node *unfilled; // linked through `next_in_line`
} mirroring;

// A list with the mirror of each input, then the state. The caller must attach it to something.
static SEXP mirror_of(ct_node *node, mirroring *m) {
  if (node && node->mirror_round != m->round) {
    node->mirror = Rf_allocVector(VECSXP, node->count + 1);
    node->mirror_round = m->round;
    node->next_in_line = m->unfilled;
    m->unfilled = node;
  }
  return node ? node->mirror : R_NilValue;
}

static SEXP mirrors_behind(const ct_tensor *x, SEXP list, void *m) {
  if (!x)
    return list;
  PROTECT(list);
  list = x->history.node ? Rf_cons(mirror_of(x->history.node, m), list) : list;
  UNPROTECT(1);
  return mirrors_behind(x->history.grad, mirrors_behind(x->view ? x->view->base : NULL, list, m),
                        m);
}

// Returns a list of the cells that it came to.
static SEXP fill_mirrors(mirroring *m) {
  SEXP cells = PROTECT(Rf_list1(R_NilValue));
  while (m->unfilled) {
    ct_node *node = m->unfilled;
    m->unfilled = node->next_in_line;
    for (int i = 0; i < node->count; i++)
      SET_VECTOR_ELT(node->mirror, i, mirror_of(node->edges[i], m));
    if (node->must_release && node->operation == &function_operation) {
      SEXP cell = ((r_function *)node->arguments)->cell;
      SET_VECTOR_ELT(node->mirror, node->count, state_in(cell));
      SETCDR(cells, Rf_cons(cell, CDR(cells)));
    }
  }
  UNPROTECT(1);
  return CDR(cells);
}

static SEXP collect_loosely(void *cells) {
  for (SEXP rest = cells; rest != R_NilValue; rest = CDR(rest))
    SETCAR(CAR(rest), R_MakeWeakRef(state_in(CAR(rest)), R_NilValue, R_NilValue, FALSE));
  R_gc();
  return R_NilValue;
}

static void tighten(void *cells) {
  for (SEXP rest = cells; rest != R_NilValue; rest = CDR(rest))
    SETCAR(CAR(rest), state_in(CAR(rest)));
  ctr_hang_on_handles(NULL, NULL);
  count_after_collection = function_count;
}

void ctr_collect_fully(void) {
  static uint64_t rounds;
  mirroring m = {++rounds, NULL};
  if (function_count > 0)
    ctr_hang_on_handles(mirrors_behind, &m);
  SEXP cells = PROTECT(fill_mirrors(&m));
  R_ExecWithCleanup(collect_loosely, cells, tighten, cells);
  UNPROTECT(1);
}
