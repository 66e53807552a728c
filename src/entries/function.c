// Hooks, and functions with a backward in R. Their nodes hold R closures, which R's collector has
// to be shown.
#include "entries/entries.h"

#include <string.h>

#include "autograd/hooks.h"
#include "compute/copy.h"

// The arguments of such a node.
typedef struct {
  // The cell is preserved from R's collector. It holds the *state*, an external pointer whose tag
  // is the closure. During a full collection it holds a weak reference to the state instead.
  SEXP cell;
  ct_tensor *output; // for the forward function only
} r_function;

static int64_t function_count, count_after_collection;

static SEXP state_in(SEXP cell) {
  return TYPEOF(CAR(cell)) == WEAKREFSXP ? R_WeakRefKey(CAR(cell)) : CAR(cell);
}

static SEXP call_r_backward(void *data) {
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
  if (!ctr_run_shielded(call_r_backward, pass))
    memset(pass->gradients, 0, (size_t)pass->node->count * sizeof(ct_tensor *));
}

static ct_tensor *take_output(ct_invocation *call) {
  return ct_independent(ct_snapshot(((const r_function *)call->arguments)->output));
}

static void collect_if_many(void) {
  if (function_count > 2 * count_after_collection + 1000)
    ctr_collect_fully();
}

static void preserve_cell(SEXP cell) {
  R_PreserveObject(cell);
  function_count++;
}

static void release_cell(void *cell) {
  R_ReleaseObject(cell);
  count_after_collection = ct_min(count_after_collection, --function_count);
}

static void release_function(void *data) {
  release_cell(((r_function *)data)->cell);
}

static const ct_operation function_operation = {"tch_function",
                                                .argument_bytes = sizeof(r_function),
                                                .flags = CT_TAKES_COMPLEX,
                                                .forward = take_output,
                                                .backward = backward_in_r,
                                                .keeps = ag_keep_results,
                                                .release = release_function};

// `backward(grad, output)` returns a list with a tensor for each of `inputs`, which are tracked.
SEXP call_custom(SEXP output, SEXP inputs, SEXP backward) {
  collect_if_many();
  r_function function = {PROTECT(Rf_list1(R_MakeExternalPtr(NULL, backward, R_NilValue))),
                         ctr_unwrap(output, "output")};
  ct_tensor *out =
      ct_run(&function_operation, &function, Rf_length(inputs), ctr_tensors_in(inputs, "inputs"));
  if (ag_requires_grad(ctr_checked(out)))
    preserve_cell(function.cell);
  UNPROTECT(1);
  return ctr_wrap(out);
}

// Hooks
//
// A node's hooks are a preserved cell like that of an r_function. Its tag is an environment with
// one variable for each hook.

static SEXP hooks_in(SEXP cell) {
  return state_in(cell) == R_NilValue ? R_NilValue : R_ExternalPtrTag(state_in(cell));
}

static bool are_hooks_set(void *cell) {
  return Rf_length(hooks_in(cell)) > 0;
}

typedef struct {
  SEXP cell;
  ct_tensor *grad;
} hook_call;

static SEXP call_r_hooks(void *data) {
  hook_call *own = data;
  SEXP hooks = PROTECT(hooks_in(own->cell)), grad = PROTECT(ctr_wrap(own->grad));
  SEXP call = PROTECT(Rf_lang3(Rf_install("run_hooks"), hooks, grad));
  own->grad = ctr_unwrap(PROTECT(Rf_eval(call, ctr_namespace)), "hook");
  UNPROTECT(4);
  return R_NilValue;
}

static ct_tensor *run_hooks(void *cell, ct_tensor *grad) {
  hook_call call = {cell, grad};
  return ctr_run_shielded(call_r_hooks, &call) ? call.grad : NULL;
}

// Returns the environment with the hooks of `input`. If there is none yet, the environment `empty`
// is used from now on.
SEXP call_hooks(SEXP input, SEXP empty) {
  static const ag_hook_functions in_r = {are_hooks_set, run_hooks, release_cell};
  ag_hook_host = &in_r;
  collect_if_many();
  SEXP cell = PROTECT(Rf_list1(R_MakeExternalPtr(NULL, empty, R_NilValue)));
  ct_tensor *x = ctr_unwrap(input, "input");
  if (!ag_requires_grad(x))
    CTR_FAIL(CT_ERROR_GRADIENT, "This tensor does not require grad, so a hook would never run.");
  ct_node *node = ag_node_of(x);
  ctr_check(node != NULL);
  ct_refuse_replay(CT_USES_HOOK);
  if (!node->hooks) {
    preserve_cell(cell);
    node->hooks = cell;
  }
  UNPROTECT(1);
  return hooks_in(node->hooks);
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

// Returns the mirror of a node: a list with the mirror of each input, and then the states of the
// node's function and of its hooks. fill_mirrors() fills it. It is not protected, so the caller
// must attach it to something.
static SEXP mirror_of(ct_node *node, mirroring *m) {
  if (node && node->mirror_round != m->round) {
    node->mirror = Rf_allocVector(VECSXP, node->count + 2);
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

// Fills all mirrors that are still empty, and returns a list of the cells of their nodes.
static SEXP fill_mirrors(mirroring *m) {
  SEXP cells = PROTECT(Rf_list1(R_NilValue));
  while (m->unfilled) {
    ct_node *node = m->unfilled;
    m->unfilled = node->next_in_line;
    for (int i = 0; i < node->count; i++)
      SET_VECTOR_ELT(node->mirror, i, mirror_of(node->edges[i], m));
    bool is_function = node->must_release && node->operation == &function_operation;
    SEXP own[] = {is_function ? ((r_function *)node->arguments)->cell : NULL, node->hooks};
    for (int k = 0; k < 2; k++) {
      if (!own[k])
        continue;
      SET_VECTOR_ELT(node->mirror, node->count + k, state_in(own[k]));
      SETCDR(cells, Rf_cons(own[k], CDR(cells)));
    }
  }
  UNPROTECT(1);
  return CDR(cells);
}

static SEXP collect_with_weak_cells(void *cells) {
  for (SEXP rest = cells; rest != R_NilValue; rest = CDR(rest))
    SETCAR(CAR(rest), R_MakeWeakRef(state_in(CAR(rest)), R_NilValue, R_NilValue, FALSE));
  R_gc();
  return R_NilValue;
}

static void restore_cells(void *cells) {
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
  R_ExecWithCleanup(collect_with_weak_cells, cells, restore_cells, cells);
  UNPROTECT(1);
}
