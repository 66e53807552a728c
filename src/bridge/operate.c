#include "bridge/operate.h"

#include <math.h>
#include <string.h>

#include "bridge/arguments.h"
#include "bridge/trace.h"
#include "compute/complex.h"
#include "compute/transfer.h"

enum { SLOTS = 512, MOST_PARAMETERS = 16, FEW_INPUTS = 2 + CT_MAX_DIMS };

// R keeps one copy of each string, so an address identifies a name.
static struct {
  SEXP name;
  const ct_operation *operation;
} table[SLOTS];

static size_t slot_of(SEXP name) {
  size_t slot = (uintptr_t)name / 56 % SLOTS;
  while (table[slot].name && table[slot].name != name)
    slot = (slot + 1) % SLOTS;
  return slot;
}

void ctr_init_operations(void) {
  for (const ct_registration *at = ct_registrations; at; at = at->next) {
    SEXP name = PRINTNAME(Rf_install(at->operation->name));
    size_t slot = slot_of(name);
    table[slot].name = name;
    table[slot].operation = at->operation;
  }
}

// An invocation while it is put together.
typedef struct {
  ct_invocation call;
  ct_tensor **inputs;
  char *arguments;
  ct_dtype dtype;  // the last among the arguments
  unsigned joined; // a bit for each input that must be on the device of the first
} parsing;

static bool is_optional_input(const parsing *p) {
  int from = p->call.operation->optional_from;
  return from != 0 && p->call.count >= from;
}

static ct_tensor *subscript_of(SEXP x, const char *arg) {
  if (TYPEOF(x) == SYMSXP)
    return NULL;
  if (x == R_NilValue)
    return ctr_checked(ct_empty(&ct_cpu, CT_FLOAT64, &(ct_shape){1, {0}}, ct_row_major()));
  return ctr_is_plain_number(x) && XLENGTH(x) == 1 ? ctr_checked(ct_scalar(Rf_asReal(x)))
                                                   : ctr_index(x, arg);
}

static void add_list(parsing *p, const ct_parameter *parameter, SEXP list) {
  int count = Rf_length(list);
  if (parameter->kind == CT_OPERANDS) {
    p->inputs = ctr_tensor_list(list, parameter->name);
    p->call.count = count;
    return;
  }
  if (p->call.count + count > FEW_INPUTS) {
    ct_tensor **longer = ct_workspace(p->call.count + count, sizeof(ct_tensor *));
    ctr_check(longer != NULL);
    p->inputs = memcpy(longer, p->inputs, (size_t)p->call.count * sizeof(ct_tensor *));
  }
  for (int i = 0; i < count; i++) {
    SEXP x = VECTOR_ELT(list, i);
    p->inputs[p->call.count++] = parameter->kind == CT_SUBSCRIPTS ? subscript_of(x, parameter->name)
                                 : x == R_NilValue                ? NULL
                                                                  : ctr_index(x, parameter->name);
  }
}

// Returns how many parameters it has taken.
static int add_operands(parsing *p, const ct_parameter *parameters, const SEXP *values) {
  const char *args[MOST_PARAMETERS];
  int first = p->call.count, count = 0, given = 0;
  for (; parameters[count].name && parameters[count].kind == parameters->kind; count++) {
    args[count] = parameters[count].name;
    given += values[count] != R_NilValue || !is_optional_input(p);
    p->inputs[p->call.count++] = NULL;
  }
  ctr_operands(given, values, args, parameters->kind == CT_OPERAND ? CTR_EXACT : CTR_COMPARE, false,
               p->inputs + first);
  return count;
}

// Other inputs can follow the dtype of the first, which is a tensor.
static ct_dtype first_dtype(const parsing *p) {
  return p->call.count > 0 && p->inputs[0] ? p->inputs[0]->dtype : CT_AUTO;
}

static ct_tensor *input_of(parsing *p, const ct_parameter *parameter, SEXP x) {
  const char *arg = parameter->name;
  if (x == R_NilValue && is_optional_input(p))
    return NULL;
  switch (parameter->kind) {
  case CT_TENSOR: return ctr_tensor(x, arg);
  case CT_TARGET: return ctr_unwrap(x, arg);
  case CT_LIKE: return ctr_tensor_like(x, first_dtype(p), arg);
  case CT_CONVERTED: return ctr_tensor_as(x, p->dtype, arg);
  case CT_BORROWED: return ctr_borrowed(x, arg);
  case CT_INDEX: return ctr_index(x, arg);
  default: break;
  }
  ct_tensor *tensor = ctr_try_unwrap(x);
  p->joined |= 1u << p->call.count;
  p->call.weak |= (unsigned)!tensor << p->call.count;
  if (tensor)
    return tensor;
  bool is_number = TYPEOF(x) == REALSXP && XLENGTH(x) == 1 && !Rf_isObject(x);
  if (parameter->kind == CT_VALUES && ct_is_float(first_dtype(p)) && !is_number)
    return ctr_values_for(x, p->inputs[0], arg);
  return ctr_unrounded(x, arg, parameter->kind != CT_UNROUNDED);
}

// R values go to the device of the tensors, which must have one.
static void join_devices(parsing *p) {
  const ct_device *device = NULL;
  unsigned joined = p->joined | 1;
  for (int i = 0; joined >> i; i++) {
    if ((joined >> i & 1) && !ct_is_weak(&p->call, i)) {
      ctr_check(!device || ct_check_same_device(device, ct_device_of(p->inputs[i])));
      device = ct_device_of(p->inputs[i]);
    }
  }
  for (int i = 0; device && device != &ct_cpu && joined >> i; i++) {
    if (ct_is_weak(&p->call, i) && !p->inputs[i]->is_scalar)
      p->inputs[i] = ctr_checked(ag_to_device(p->inputs[i], device));
  }
}

static void set_field(parsing *p, const ct_parameter *parameter, SEXP x) {
  const char *arg = parameter->name;
  void *field = p->arguments + parameter->offset;
  bool is_absent = x == R_NilValue && parameter->is_optional;
  int ndim = p->call.count > 0 && p->inputs[0] ? p->inputs[0]->shape.ndim : 0;
  // clang-format off
  switch (parameter->kind) {
  case CT_FLAG: *(bool *)field = ctr_flag(x, arg); break;
  case CT_CHOICE: *(int *)field = ctr_choice(x, parameter->choices, arg); break;
  case CT_NUMBER: *(double *)field = is_absent ? NAN : ctr_number(x, arg); break;
  case CT_FINITE: *(double *)field = is_absent ? NAN : ctr_finite(x, arg); break;
  case CT_TOLERANCE: *(double *)field = is_absent ? NAN : ctr_tolerance(x, arg); break;
  case CT_SHARE: *(double *)field = ctr_share(x, arg); break;
  case CT_WHOLE: *(int64_t *)field = is_absent ? CT_NO_WHOLE : ct_max(ctr_whole(x, arg), -INT64_MAX); break;
  case CT_COUNT: *(int64_t *)field = ctr_count(x, arg); break;
  case CT_WHOLES: *(ct_wholes *)field = ctr_wholes(x, arg); break;
  case CT_SIZES: *(ct_shape *)field = ctr_per_dim(x, arg); break;
  case CT_SHAPE: *(ct_shape *)field = is_absent ? (ct_shape){.ndim = -1} : ctr_shape(x, arg); break;
  case CT_DIM: *(int *)field = is_absent ? -1 : ctr_dim(x, ndim, arg); break;
  case CT_NEW_DIM: *(int *)field = ctr_dim(x, ndim + 1, arg); ctr_check(ct_rank_check(ndim + 1)); break;
  case CT_DIMS: *(ct_dims *)field = ctr_dims(x, ndim, arg); break;
  case CT_DIM_LIST: *(ct_shape *)field = is_absent ? (ct_shape){.ndim = -1} : ctr_dim_list(x, ndim, arg); break;
  case CT_DTYPE: *(ct_dtype *)field = p->dtype = ctr_dtype(x, CT_AUTO); break;
  default: *(const ct_device **)field = ctr_device(x, NULL); break;
  }
  // clang-format on
}

static void parse(parsing *p, const SEXP *values) {
  const ct_parameter *parameters = p->call.operation->parameters;
  for (int i = 0; parameters[i].name; i++) {
    ct_parameter_kind kind = parameters[i].kind;
    if (kind >= CT_FLAG) {
      set_field(p, parameters + i, values[i]);
    } else if (kind == CT_OPERAND || kind == CT_COMPARAND) {
      i += add_operands(p, parameters + i, values + i) - 1;
    } else if (kind == CT_OPERANDS || kind == CT_INDICES || kind == CT_SUBSCRIPTS) {
      add_list(p, parameters + i, values[i]);
    } else {
      ct_tensor *input = input_of(p, parameters + i, values[i]);
      p->inputs[p->call.count++] = input;
    }
  }
  if (p->joined)
    join_devices(p);
  p->call.inputs = p->inputs;
}

static SEXP results_of(const ct_invocation *call) {
  const ct_operation *operation = call->operation;
  SEXP (*wrap)(ct_tensor *) = operation->flags & CT_GIVES_VIEWS ? ctr_wrap_alias : ctr_wrap;
  if (operation->flags & CT_GIVES_SUBSCRIPT) {
    ct_tensor *copy = ctr_checked(ag_independent(call->results[0]));
    copy->is_subscript = true;
    return ctr_wrap_alias(copy);
  }
  if (!operation->result_names && !(operation->flags & CT_GIVES_LIST))
    return wrap(call->results[0]);
  SEXP list = PROTECT(Rf_allocVector(VECSXP, call->result_count));
  for (int k = 0; k < call->result_count; k++)
    SET_VECTOR_ELT(list, k, wrap(call->results[k]));
  if (operation->result_names) {
    SEXP names = PROTECT(Rf_allocVector(STRSXP, call->result_count));
    for (int k = 0; k < call->result_count; k++)
      SET_STRING_ELT(names, k, Rf_mkChar(operation->result_names[k]));
    Rf_setAttrib(list, R_NamesSymbol, names);
    UNPROTECT(1);
  }
  UNPROTECT(1);
  return list;
}

SEXP ctr_operate(SEXP arguments) {
  const char *name = ctr_string(CADR(arguments), "operation");
  const ct_operation *operation = table[slot_of(STRING_ELT(CADR(arguments), 0))].operation;
  SEXP values[MOST_PARAMETERS], rest = CDDR(arguments);
  int count = 0;
  bool has_sparse = false;
  for (; operation && operation->parameters[count].name && rest != R_NilValue; rest = CDR(rest)) {
    values[count] = CAR(rest);
    has_sparse |= ctr_is_sparse(values[count++]);
  }
  if (!operation || operation->parameters[count].name || rest != R_NilValue)
    CTR_FAIL(CT_ERROR_UNSUPPORTED, "There is no operation \"%.60s\" with these arguments.", name);
  ctr_trace(values, count);
  ctr_trace(&(SEXP){CADR(arguments)}, 1);
  if (has_sparse)
    return ctr_divert_to_sparse(name, count, values);
  _Alignas(16) char fields[CT_MAX_ARGUMENT_BYTES];
  ct_tensor *inputs[FEW_INPUTS] = {NULL};
  memset(fields, 0, operation->argument_bytes);
  parsing p = {{operation, fields, .count = 0}, inputs, fields, CT_AUTO, 0};
  parse(&p, values);
  ctr_check(!ct_is_complex(p.dtype) || ct_takes_complex(operation) || ct_refuse_complex());
  if (operation->flags & CT_WRITES)
    ctr_check_target(p.inputs[0]);
  ctr_checked(ct_dispatch(&p.call));
  return operation->flags & CT_WRITES ? CADDR(arguments) : results_of(&p.call);
}
