// The entries for tch_sample(). They keep its chains, and evaluate the model for them by its plans.
// R/sample-chains.R evaluates it where those cannot.
#include <stdlib.h>
#include <string.h>

#include "entries/threads.h"
#include "sampler/turns.h"

// The results of a plan, and the elements of an evaluation in R.
enum { POTENTIAL, GRADIENT, VALUES, LOG_JACOBIAN, RESULT_COUNT };

typedef struct {
  ct_chain_settings settings;
  int count;
  ct_chain *chains[];
} chain_set;

static void free_chains(SEXP pointer) {
  chain_set *set = R_ExternalPtrAddr(pointer);
  for (int k = 0; set && k < set->count; k++)
    ct_free_chain(set->chains[k]);
  free(set);
  R_ClearExternalPtr(pointer);
}

static SEXP new_draw_array(const ct_chain_settings *settings, int chains, int64_t variables) {
  const double bytes = (double)settings->draws * chains * (double)variables * sizeof(double);
  ctr_check(ct_memory_check(bytes < 1e18 ? (int64_t)bytes : INT64_MAX / 2));
  return Rf_alloc3DArray(REALSXP, (int)settings->draws, chains, (int)variables);
}

// `starts` has a column for each chain, and `keys` has the two 32-bit halves of each chain's key.
// `numbers` are the members of ct_chain_settings after `size`, in order. The pointer keeps the
// arrays that the chains fill.
SEXP call_new_chains(SEXP starts, SEXP keys, SEXP numbers) {
  const double *x = REAL(numbers);
  const ct_chain_settings settings = {Rf_nrows(starts), (int64_t)x[0], (int64_t)x[1],
                                      (int64_t)x[2],    x[3],          (int)x[4]};
  const int count = Rf_ncols(starts);
  SEXP arrays = PROTECT(Rf_allocVector(VECSXP, 2));
  double *values =
      REAL(SET_VECTOR_ELT(arrays, 0, new_draw_array(&settings, count, settings.value_count)));
  double *diagnostics =
      REAL(SET_VECTOR_ELT(arrays, 1, new_draw_array(&settings, count, CT_DRAW_DIAGNOSTICS)));
  SEXP pointer = PROTECT(R_MakeExternalPtr(NULL, R_NilValue, arrays));
  R_RegisterCFinalizer(pointer, free_chains);
  chain_set *set = ct_object_alloc(sizeof *set + (size_t)count * sizeof(ct_chain *));
  ctr_check(set != NULL);
  *set = (chain_set){settings, 0};
  R_SetExternalPtrAddr(pointer, set);
  for (int64_t k = 0; k < count; k++, set->count++) {
    const uint64_t key = (uint64_t)REAL(keys)[2 * k] << 32 | (uint64_t)REAL(keys)[2 * k + 1];
    const ct_chain_output output = {values + k * settings.draws, diagnostics + k * settings.draws,
                                    settings.draws * count};
    set->chains[k] = ct_new_chain(&settings, key, REAL(starts) + k * settings.size, output);
    ctr_check(set->chains[k] != NULL);
  }
  UNPROTECT(2);
  return pointer;
}

// Frees the chains, and returns the arrays of their values and diagnostics with these `dimnames`.
// Nothing else refers to them, so R need not copy them.
SEXP call_end_chains(SEXP pointer, SEXP dimnames) {
  free_chains(pointer);
  SEXP arrays = PROTECT(R_ExternalPtrProtected(pointer));
  R_SetExternalPtrProtected(pointer, R_NilValue);
  for (int k = 0; k < Rf_length(arrays); k++)
    Rf_setAttrib(VECTOR_ELT(arrays, k), R_DimNamesSymbol, VECTOR_ELT(dimnames, k));
  UNPROTECT(1);
  return arrays;
}

// A column for each chain, with the members of ct_chain_progress.
SEXP call_chain_progress(SEXP pointer) {
  const chain_set *set = R_ExternalPtrAddr(pointer);
  SEXP table = Rf_allocMatrix(REALSXP, 4, set->count);
  double *next = REAL(table);
  for (int k = 0; k < set->count; k++) {
    const ct_chain_progress progress = ct_progress_of(set->chains[k]);
    *next++ = (double)progress.iterations;
    *next++ = (double)progress.warmup_steps;
    *next++ = (double)progress.warmup_rejections;
    *next++ = progress.step_size;
  }
  return table;
}

// Evaluations by R

static SEXP numbers_of(const double *x, int64_t count) {
  SEXP numbers = Rf_allocVector(REALSXP, (R_xlen_t)count);
  memcpy(REAL(numbers), x, (size_t)count * sizeof *x);
  return numbers;
}

SEXP call_chain_question(SEXP pointer, SEXP number) {
  const chain_set *set = R_ExternalPtrAddr(pointer);
  const ct_chain *chain = set->chains[Rf_asInteger(number) - 1];
  SEXP question =
      PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"position", "ceiling", "scales", ""}));
  SET_VECTOR_ELT(question, 0, numbers_of(ct_chain_position(chain), set->settings.size));
  SET_VECTOR_ELT(question, 1, Rf_ScalarReal(ct_chain_ceiling(chain)));
  SET_VECTOR_ELT(question, 2, numbers_of(ct_chain_scales(chain), set->settings.size));
  UNPROTECT(1);
  return question;
}

static int64_t result_length(const ct_chain_settings *settings, int k) {
  return k == GRADIENT ? settings->size : k == VALUES ? settings->value_count : 1;
}

static ct_evaluation evaluation_from(const double *const *results) {
  return (ct_evaluation){*results[POTENTIAL], *results[LOG_JACOBIAN], results[GRADIENT],
                         results[VALUES]};
}

SEXP call_answer_chain(SEXP pointer, SEXP number, SEXP answer) {
  const chain_set *set = R_ExternalPtrAddr(pointer);
  const double *results[RESULT_COUNT];
  for (int k = 0; k < RESULT_COUNT; k++) {
    if (XLENGTH(VECTOR_ELT(answer, k)) != result_length(&set->settings, k))
      CTR_FAIL(CT_ERROR_SHAPE, "An evaluation of `nll` has the wrong length.");
    results[k] = REAL(VECTOR_ELT(answer, k));
  }
  const ct_evaluation evaluation = evaluation_from(results);
  ctr_check(ct_advance_chain(set->chains[Rf_asInteger(number) - 1], &evaluation));
  return R_NilValue;
}

// Evaluations by plans

// A plan with one thread's memory.
typedef struct {
  const ct_replay_plan *plan;
  ct_plan_workspace *workspace;
  ct_binding binding;
  double *position;
  const double *results[RESULT_COUNT];
} bound_plan;

// Each plan serves one way through the branches of `nll`.
typedef struct {
  int64_t size;
  int count;
  bound_plan **by_thread;
} plan_set;

// The plan that holds moves to the front, since the next position is likely to be near this one and
// to take the same branches.
static bool evaluate_by_plans(void *model, int thread, const double *position,
                              ct_evaluation *evaluation) {
  const plan_set *set = model;
  bound_plan *plans = set->by_thread[thread];
  for (int k = 0; k < set->count; k++) {
    const bound_plan *own = &plans[k];
    memcpy(own->position, position, (size_t)set->size * sizeof *position);
    if (!ct_run_plan(own->plan, own->workspace, own->binding.inputs, own->binding.outputs))
      continue;
    *evaluation = evaluation_from(own->results);
    if (k > 0) {
      const bound_plan front = plans[0];
      plans[0] = *own;
      plans[k] = front;
    }
    return true;
  }
  return false;
}

// Binds a plan to one thread's memory. Returns false if the plan is not one that a chain can run
// without R.
static bool bind_to_thread(const ct_replay_plan *plan, SEXP survey, SEXP arguments,
                           const ct_chain_settings *settings, bound_plan *bound) {
  ct_tensor *position = ctr_tensor_as(VECTOR_ELT(arguments, 0), CT_FLOAT64, "position");
  if (!plan->runs_on_any_thread ||
      !ctr_bind_arguments(plan, survey, arguments, position, &bound->binding))
    return false;
  bound->plan = plan;
  bound->workspace = ctr_new_workspace(plan);
  bound->position = ct_data(position);
  for (int k = 0; k < RESULT_COUNT; k++) {
    const ct_tensor *x = ct_bound_result(bound->plan, &bound->binding, k);
    const int64_t length = result_length(settings, k);
    if (x->dtype != CT_FLOAT64 || ct_numel(x) != length || (length > 1 && x->strides[0] != 1))
      return false;
    bound->results[k] = ct_data(x);
  }
  return true;
}

// Runs the chains by the `plans`, which have these `surveys`. The first of `arguments` may be any
// position, since the chains put in their own. Returns whether each chain waits for R.
SEXP call_run_chains(SEXP pointer, SEXP plans, SEXP surveys, SEXP arguments, SEXP seconds) {
  const chain_set *set = R_ExternalPtrAddr(pointer);
  const int threads = ct_count_chain_threads(set->chains, set->count);
  plan_set bound = {set->settings.size, 0, ct_workspace(threads + 1, sizeof(bound_plan *))};
  bool *is_waiting = ct_workspace(set->count, sizeof *is_waiting);
  ctr_check(bound.by_thread && is_waiting);
  for (int t = 0; t < threads; t++) {
    ctr_check((bound.by_thread[t] = ct_workspace(Rf_length(plans) + 1, sizeof(bound_plan))));
    int count = 0;
    for (int k = 0; k < Rf_length(plans); k++)
      count += bind_to_thread(R_ExternalPtrAddr(VECTOR_ELT(plans, k)), VECTOR_ELT(surveys, k),
                              arguments, &set->settings, &bound.by_thread[t][count]);
    bound.count = t == 0 || count < bound.count ? count : bound.count;
  }
  for (int k = 0; k < set->count; k++)
    is_waiting[k] = !ct_chain_is_done(set->chains[k]);
  if (bound.count > 0)
    ctr_check(ct_run_chains(set->chains, set->count, evaluate_by_plans, &bound, Rf_asReal(seconds),
                            is_waiting));
  SEXP result = Rf_allocVector(LGLSXP, set->count);
  for (int k = 0; k < set->count; k++)
    LOGICAL(result)[k] = is_waiting[k];
  return result;
}
