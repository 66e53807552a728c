// The walk over a function's code. It follows the order of evaluation, so that a variable which is
// certain to have been assigned before it is read does not count as one from outside.
#include "bridge/survey.h"

#include <Rversion.h>
#include <stdio.h>
#include <string.h>

#if R_VERSION < R_Version(4, 5, 0)
#define R_ClosureEnv CLOENV
#define R_ClosureFormals FORMALS
#define R_ParentEnv ENCLOS
#endif

enum { MOST_LOCALS = 1024, MOST_VARIABLES = 10000, MOST_STRINGS = 1000 };

// How a variable is looked up. For NAMES, its value is the names in the environment.
typedef enum { ANY, FUNCTION, MEMBER, NAMES } lookup;
// The elements of the list for one variable. There is no pattern if it does not exist.
enum { SYMBOL, ENVIRONMENT, LOOKUP, VALUE };

// These reach variables, or the world, in ways that the code does not show. A name that ends in `.`
// or `_` stands for all that start so.
// clang-format off
static const char *const opaque[] = {
    "as.environment", "assign", "delayedAssign", "dynGet", "environment", "eval", "eval.", "eval_",
    "evalq", "exists", "get", "get0", "gethash", "globalenv", "glue", "mget", "parent.",
    "sys.frame", "topenv",
    "date", "getOption", "options", "proc.time", "Sys.Date", "Sys.getenv", "Sys.setenv", "Sys.time",
    "system", "system2",
    "file", "file.exists", "file.info", "file.size", "fread", "fwrite", "list.files", "load",
    "read.", "read_", "readBin", "readChar", "readLines", "readRDS", "readline", "save", "saveRDS",
    "scan", "source", "tch_read_", "write", "write.", "write_", "writeBin"};
// clang-format on

typedef struct {
  SEXP survey, visited; // the latter is a pairlist after its first cell
  SEXP home;            // the namespace, or global environment, of the function
  SEXP env;             // that of the code which is being scanned
  int variables, strings;
} walk;

// The code of one closure.
typedef struct {
  walk *w;
  SEXP env;
  int count, own; // of the locals; those from `own` on are the innermost function's
  struct {
    SEXP symbol;
    bool is_function;
  } locals[MOST_LOCALS];
} scan;

void ctr_init_surveys(void) {
  R_PreserveObject(ctr_placeholder = R_MakeExternalPtr(NULL, R_NilValue, R_NilValue));
}

static const char *name_of(SEXP symbol) {
  return CHAR(PRINTNAME(symbol));
}

static void note_obstacle(walk *w, const char *what, SEXP symbol) {
  if (VECTOR_ELT(w->survey, CTR_OBSTACLE) != R_NilValue)
    return;
  SEXP obstacle = SET_VECTOR_ELT(w->survey, CTR_OBSTACLE, Rf_allocVector(STRSXP, 2));
  SET_STRING_ELT(obstacle, 0, Rf_mkChar(what));
  SET_STRING_ELT(obstacle, 1, PRINTNAME(symbol));
}

static SEXP look_up(SEXP symbol, SEXP env, lookup way) {
  if (way == NAMES)
    return R_lsInternal3(env, TRUE, FALSE);
  SEXP value = ctr_variable(symbol, env, way != MEMBER);
  for (; way == FUNCTION && value && !Rf_isFunction(value); env = R_ParentEnv(env))
    value = ctr_variable(symbol, R_ParentEnv(env), true);
  return value;
}

SEXP ctr_compare_survey(SEXP survey, SEXP arguments, ctr_objects *found) {
  if (!ctr_matches(VECTOR_ELT(survey, CTR_PATTERN), arguments, found))
    return R_DotsSymbol;
  for (SEXP rest = VECTOR_ELT(survey, CTR_VARIABLES); rest != R_NilValue; rest = CDR(rest)) {
    SEXP variable = CAR(rest), symbol = VECTOR_ELT(variable, SYMBOL);
    SEXP value = look_up(symbol, VECTOR_ELT(variable, ENVIRONMENT),
                         (lookup)INTEGER(VECTOR_ELT(variable, LOOKUP))[0]);
    if ((value != NULL) != (XLENGTH(variable) > VALUE))
      return symbol;
    if (!value || value == VECTOR_ELT(variable, VALUE))
      continue;
    const int before = found->count;
    bool is_same = ctr_matches(VECTOR_ELT(variable, VALUE), PROTECT(value), found);
    if (found->count > before)
      SETCDR(found->holder, Rf_cons(value, CDR(found->holder)));
    UNPROTECT(1);
    if (!is_same)
      return symbol;
  }
  return NULL;
}

static void visit(walk *w, SEXP value, SEXP symbol);

static bool is_watched(const walk *w, SEXP symbol, SEXP env, lookup way) {
  for (SEXP rest = VECTOR_ELT(w->survey, CTR_VARIABLES); rest != R_NilValue; rest = CDR(rest)) {
    if (VECTOR_ELT(CAR(rest), SYMBOL) == symbol && VECTOR_ELT(CAR(rest), ENVIRONMENT) == env &&
        INTEGER(VECTOR_ELT(CAR(rest), LOOKUP))[0] == (int)way)
      return true;
  }
  return false;
}

static bool is_package(SEXP env) {
  return env == R_BaseEnv || env == R_EmptyEnv || R_IsNamespaceEnv(env) || R_IsPackageEnv(env);
}

static bool is_own(SEXP f) {
  return f && TYPEOF(f) == CLOSXP && !is_package(R_ClosureEnv(f));
}

static void check_opaque(walk *w, SEXP symbol) {
  for (size_t i = 0; i < sizeof opaque / sizeof *opaque; i++) {
    const size_t length = strlen(opaque[i]);
    if (strncmp(name_of(symbol), opaque[i], length + !strchr("._", opaque[i][length - 1])) == 0)
      note_obstacle(w, "function", symbol);
  }
}

// One of base R's may be held under another name.
static void check_renamed(walk *w, SEXP f, SEXP symbol) {
  if ((TYPEOF(f) == CLOSXP && R_ClosureEnv(f) != R_BaseNamespace) ||
      (symbol != R_DotsSymbol && ctr_variable(symbol, R_BaseEnv, false) == f))
    return;
  for (size_t i = 0; i < sizeof opaque / sizeof *opaque; i++) {
    if (ctr_variable(Rf_install(opaque[i]), R_BaseEnv, false) == f)
      note_obstacle(w, "function", Rf_install(opaque[i]));
  }
}

// `...`, `..1` and so on, and `...length`.
static bool is_of_dots(const char *name) {
  return strncmp(name, "..", 2) == 0 && name[2] && strchr(".123456789", name[2]);
}

// An argument of an enclosing function that was not given has no value, and never will.
static bool is_absent(SEXP symbol, SEXP env) {
  while (env != R_GlobalEnv && !is_package(env) && !R_existsVarInFrame(env, symbol))
    env = R_ParentEnv(env);
  if (env == R_GlobalEnv || is_package(env))
    return false;
  int has_failed;
  R_tryEvalSilent(symbol, env, &has_failed);
  return has_failed;
}

static void watch(walk *w, SEXP symbol, SEXP env, lookup way) {
  if (w->variables == MOST_VARIABLES)
    note_obstacle(w, "many", symbol);
  if (w->variables == MOST_VARIABLES || (way < MEMBER && is_watched(w, symbol, env, way)) ||
      (way != NAMES && is_absent(symbol, env)))
    return;
  w->variables++;
  SEXP found = look_up(symbol, env, way), value = PROTECT(found ? found : R_NilValue);
  SEXP variable = PROTECT(Rf_allocVector(VECSXP, VALUE + (found != NULL)));
  SET_VECTOR_ELT(variable, SYMBOL, symbol);
  SET_VECTOR_ELT(variable, ENVIRONMENT, env);
  SET_VECTOR_ELT(variable, LOOKUP, Rf_ScalarInteger((int)way));
  if (found)
    SET_VECTOR_ELT(variable, VALUE, ctr_pattern_of(value));
  SET_VECTOR_ELT(w->survey, CTR_VARIABLES, Rf_cons(variable, VECTOR_ELT(w->survey, CTR_VARIABLES)));
  if (way < MEMBER && Rf_isFunction(value) && !is_own(value))
    check_opaque(w, symbol);
  if (way != NAMES)
    visit(w, value, symbol);
  UNPROTECT(2);
}

// Locals

static int find_local(const scan *s, SEXP symbol, int end) {
  while (end > 0 && s->locals[end - 1].symbol != symbol)
    end--;
  return end - 1;
}

// One that there is no room for counts as a variable from outside, which is safe.
static void add_local(scan *s, SEXP symbol, bool is_function) {
  int place = find_local(s, symbol, s->count);
  if (s->count < MOST_LOCALS && (place < s->own || s->locals[place].is_function != is_function)) {
    s->locals[s->count].symbol = symbol;
    s->locals[s->count++].is_function = is_function;
  }
}

static void read_variable(scan *s, SEXP symbol, lookup way) {
  int place = find_local(s, symbol, s->count);
  if (symbol == R_MissingArg || (place >= 0 && (way == ANY || s->locals[place].is_function)))
    return;
  if (!is_of_dots(name_of(symbol))) {
    watch(s->w, symbol, s->env, way);
  } else if (find_local(s, R_DotsSymbol, s->count) < 0) {
    // The dots of an enclosing function cannot change, but what they refer to can.
    int has_failed;
    SEXP call = PROTECT(Rf_lang2(Rf_install("list"), R_DotsSymbol));
    SEXP dots = R_tryEvalSilent(call, s->env, &has_failed);
    SEXP holder = PROTECT(has_failed ? R_NilValue : dots);
    SEXP env = PROTECT(R_NewEnv(R_EmptyEnv, FALSE, 0));
    Rf_defineVar(Rf_install("dots"), holder, env);
    watch(s->w, Rf_install("dots"), env, MEMBER);
    UNPROTECT(3);
  }
}

// Code

static void scan_code(scan *s, SEXP code);

// Code that may not run, so that what it assigns is not certain.
static void scan_optional(scan *s, SEXP code) {
  int count = s->count;
  scan_code(s, code);
  s->count = count;
}

static void scan_function(scan *s, SEXP formals, SEXP body) {
  int count = s->count, own = s->own;
  s->own = count;
  for (SEXP rest = formals; rest != R_NilValue; rest = CDR(rest))
    add_local(s, TAG(rest), false);
  for (SEXP rest = formals; rest != R_NilValue; rest = CDR(rest))
    scan_optional(s, CAR(rest));
  scan_code(s, body);
  s->count = count;
  s->own = own;
}

static void scan_branches(scan *s, SEXP first, SEXP second) {
  int count = s->count;
  scan_code(s, first);
  int assigned = s->count - count;
  SEXP symbols = PROTECT(Rf_allocVector(VECSXP, assigned));
  for (int i = 0; i < assigned; i++)
    SET_VECTOR_ELT(symbols, i, s->locals[count + i].symbol);
  s->count = count;
  scan_code(s, second);
  int end = s->count;
  s->count = count;
  for (int k = count; k < end; k++) {
    int i = 0;
    while (i < assigned && VECTOR_ELT(symbols, i) != s->locals[k].symbol)
      i++;
    if (i < assigned)
      add_local(s, s->locals[k].symbol, false);
  }
  UNPROTECT(1);
}

static bool is_call_of(SEXP code, const char *name) {
  return TYPEOF(code) == LANGSXP && TYPEOF(CAR(code)) == SYMSXP &&
         strcmp(name_of(CAR(code)), name) == 0;
}

static bool is_name(SEXP code) {
  return Rf_isString(code) && XLENGTH(code) == 1 && LENGTH(STRING_ELT(code, 0)) > 0 &&
         LENGTH(STRING_ELT(code, 0)) < 256;
}

static void scan_assignment(scan *s, SEXP target, SEXP value, bool is_outer) {
  bool is_function = is_call_of(value, "function") && TYPEOF(target) == SYMSXP;
  if (is_function && !is_outer)
    add_local(s, target, true);
  scan_code(s, value);
  if (TYPEOF(target) == LANGSXP)
    scan_code(s, target);
  for (; TYPEOF(target) == LANGSXP; target = CADR(target)) {
    char name[256];
    if (TYPEOF(CAR(target)) == SYMSXP && snprintf(name, sizeof name, "%s<-", name_of(CAR(target))))
      read_variable(s, Rf_install(name), FUNCTION);
  }
  if (is_name(target))
    target = Rf_installTrChar(STRING_ELT(target, 0));
  if (TYPEOF(target) == SYMSXP && !is_outer)
    add_local(s, target, is_function);
  else if (TYPEOF(target) == SYMSXP && find_local(s, target, s->own) < 0)
    note_obstacle(s->w, "<<-", target);
}

// The user's functions in `env` whose names start, or end, with `part`.
static void watch_methods(walk *w, SEXP env, const char *part, bool is_start) {
  SEXP names = PROTECT(R_lsInternal3(env, TRUE, FALSE));
  size_t length = strlen(part);
  for (R_xlen_t i = 0; i < XLENGTH(names); i++) {
    const char *name = CHAR(STRING_ELT(names, i));
    size_t own = strlen(name), dot = is_start ? length : own - length - 1;
    if (own > length && name[dot] == '.' &&
        strncmp(is_start ? name : name + dot + 1, part, length) == 0)
      watch(w, Rf_install(name), env, FUNCTION);
  }
  UNPROTECT(1);
}

static bool is_new_in(walk *w, SEXP value, SEXP env) {
  for (SEXP rest = CDR(w->visited); rest != R_NilValue; rest = CDR(rest)) {
    if (CAR(rest) == value && TAG(rest) == env)
      return false;
  }
  SETCDR(w->visited, Rf_cons(value, CDR(w->visited)));
  SET_TAG(CDR(w->visited), env);
  return true;
}

static bool is_new(walk *w, SEXP value) {
  return is_new_in(w, value, R_NilValue);
}

static void watch_class(walk *w, SEXP name) {
  for (SEXP env = w->env;; env = R_ParentEnv(env)) {
    env = is_package(env) ? R_GlobalEnv : env;
    if (!is_new_in(w, name, env))
      return;
    watch_methods(w, env, CHAR(name), false);
    if (env == R_GlobalEnv)
      return;
  }
}

// A string may name a function for do.call() or lapply(), a generic for UseMethod(), or a class.
static void watch_named(walk *w, SEXP name, SEXP env) {
  if (LENGTH(name) == 0 || LENGTH(name) > 255 || Rf_getCharCE(name) == CE_BYTES)
    return;
  SEXP symbol = Rf_installTrChar(name);
  if (!is_of_dots(CHAR(name)) && !is_absent(symbol, env) && is_own(look_up(symbol, env, FUNCTION)))
    watch(w, symbol, env, FUNCTION);
  watch_class(w, name);
}

// The user's methods of the S4 generic whose environment is `env`.
static void watch_table(walk *w, SEXP env) {
  SEXP table = ctr_variable(Rf_install(".MTable"), env, false);
  if (!table || TYPEOF(table) != ENVSXP)
    return;
  SEXP names = PROTECT(R_lsInternal3(table, TRUE, FALSE));
  for (R_xlen_t i = 0; i < XLENGTH(names); i++) {
    SEXP symbol = Rf_installTrChar(STRING_ELT(names, i));
    if (is_own(ctr_variable(symbol, table, false)))
      watch(w, symbol, table, MEMBER);
  }
  UNPROTECT(1);
}

// False for a call that has no syntax of its own.
static bool scan_syntax(scan *s, SEXP code) {
  SEXP rest = CDR(code);
  if (is_call_of(code, "<-") || is_call_of(code, "=") || is_call_of(code, "<<-")) {
    scan_assignment(s, CAR(rest), CADR(rest), is_call_of(code, "<<-"));
  } else if (is_call_of(code, "{") || is_call_of(code, "(") || is_call_of(code, "with_no_grad")) {
    for (; rest != R_NilValue; rest = CDR(rest))
      scan_code(s, CAR(rest));
  } else if (is_call_of(code, "function")) {
    scan_function(s, CAR(rest), CADR(rest));
  } else if (is_call_of(code, "if")) {
    scan_code(s, CAR(rest));
    scan_branches(s, CADR(rest), CADDR(rest));
  } else if (is_call_of(code, "for")) {
    scan_code(s, CADR(rest));
    int count = s->count;
    add_local(s, CAR(rest), false);
    scan_code(s, CADDR(rest));
    s->count = count;
  } else if (is_call_of(code, "$") || is_call_of(code, "@")) {
    scan_code(s, CAR(rest));
  } else if (is_call_of(code, "::") || is_call_of(code, ":::")) {
    if (TYPEOF(CADR(rest)) == SYMSXP)
      check_opaque(s->w, CADR(rest));
  } else {
    return false;
  }
  return true;
}

static void scan_code(scan *s, SEXP code) {
  R_CheckStack();
  if (TYPEOF(code) == SYMSXP) {
    read_variable(s, code, ANY);
  } else if (is_name(code)) {
    watch_named(s->w, STRING_ELT(code, 0), s->env);
  } else if (TYPEOF(code) != LANGSXP) {
    visit(s->w, code, R_DotsSymbol);
  } else if (!scan_syntax(s, code)) {
    if (is_call_of(code, "UseMethod") && Rf_isString(CADR(code)) && !is_package(s->env))
      watch_methods(s->w, s->env, CHAR(Rf_asChar(CADR(code))), true);
    if (is_call_of(code, "standardGeneric"))
      watch_table(s->w, s->env);
    if (is_call_of(code, "do.call") && is_name(CADR(code)))
      check_opaque(s->w, Rf_installTrChar(STRING_ELT(CADR(code), 0)));
    if (TYPEOF(CAR(code)) == SYMSXP)
      read_variable(s, CAR(code), FUNCTION);
    else
      scan_code(s, CAR(code));
    for (SEXP rest = CDR(code); rest != R_NilValue; rest = CDR(rest))
      scan_optional(s, CAR(rest));
  }
}

// Values

static void scan_in(walk *w, SEXP env, SEXP formals, SEXP body) {
  scan *s = ct_workspace(1, sizeof *s);
  if (!s)
    ctr_raise();
  s->w = w;
  SEXP outer = w->env;
  w->env = s->env = env;
  s->count = s->own = 0;
  scan_function(s, formals, body);
  w->env = outer;
}

// The settings and step counts of an optimizer are read anew for each run.
static void visit_environment(walk *w, SEXP env, SEXP symbol) {
  bool is_optimizer = Rf_inherits(env, "ctensor_optimizer");
  if (is_optimizer)
    SET_VECTOR_ELT(w->survey, CTR_OPTIMIZERS, Rf_cons(env, VECTOR_ELT(w->survey, CTR_OPTIMIZERS)));
  else
    watch(w, symbol, env, NAMES);
  SEXP names = PROTECT(R_lsInternal3(env, TRUE, TRUE));
  for (R_xlen_t i = 0; i < XLENGTH(names); i++) {
    const char *name = CHAR(STRING_ELT(names, i));
    if (strcmp(name, "...") != 0 &&
        !(is_optimizer && (strcmp(name, "settings") == 0 || strcmp(name, "steps") == 0)))
      watch(w, Rf_installTrChar(STRING_ELT(names, i)), env, MEMBER);
  }
  UNPROTECT(1);
}

// An attribute can hold state, as that of a Reference Class object does.
static void visit_attributes(walk *w, SEXP value, SEXP symbol) {
  if (Rf_inherits(value, "srcref") || Rf_inherits(value, "refClassRepresentation"))
    return;
  SEXP all = PROTECT(Rf_eval(PROTECT(Rf_lang2(Rf_install("attributes"), value)), R_BaseEnv));
  for (R_xlen_t i = 0; i < Rf_xlength(all); i++) {
    if (!Rf_isVectorAtomic(VECTOR_ELT(all, i)))
      visit(w, VECTOR_ELT(all, i), symbol);
  }
  UNPROTECT(2);
}

// `symbol` is the variable that holds it.
static void visit(walk *w, SEXP value, SEXP symbol) {
  R_CheckStack();
  SEXP class =
      Rf_isObject(value) && !ctr_is_tensor(value) ? Rf_getAttrib(value, R_ClassSymbol) : R_NilValue;
  for (int i = 0; i < Rf_length(class); i++)
    watch_class(w, STRING_ELT(class, i));
  if (Rf_isFunction(value))
    check_renamed(w, value, symbol);
  if (!(Rf_isFunction(value) && Rf_isS4(value)) && !Rf_isLanguage(value) &&
      TYPEOF(value) != SYMSXP && !ctr_is_tensor(value) && R_getAttribCount(value) > 0)
    visit_attributes(w, value, symbol);
  if (Rf_inherits(value, "hashtab")) {
    note_obstacle(w, "function", Rf_install("gethash"));
  } else if (TYPEOF(value) == VECSXP) {
    for (R_xlen_t i = 0; i < XLENGTH(value); i++)
      visit(w, VECTOR_ELT(value, i), symbol);
  } else if (value == R_GlobalEnv) {
    note_obstacle(w, "global", symbol);
  } else if (TYPEOF(value) == ENVSXP && !is_package(value) && is_new(w, value)) {
    visit_environment(w, value, symbol);
  } else if (Rf_inherits(value, "ctensor_module") && TYPEOF(value) == CLOSXP) {
    // Its environment holds its fields, and the user's methods.
    visit(w, R_ClosureEnv(value), symbol);
  } else if (Rf_inherits(value, "ctensor_compiled") && TYPEOF(value) == CLOSXP) {
    SEXP state = ctr_variable(Rf_install(".compiled"), R_ClosureEnv(value), false);
    if (state && TYPEOF(state) == ENVSXP && is_new(w, state))
      watch(w, Rf_install("f"), state, MEMBER);
  } else if (TYPEOF(value) == CLOSXP) {
    // Packages are taken not to change, but for the one that the function belongs to.
    SEXP env = R_ClosureEnv(value);
    if ((!is_package(env) || env == w->home) && is_new(w, value))
      scan_in(w, env, R_ClosureFormals(value), R_ClosureExpr(value));
  } else if (TYPEOF(value) == LANGSXP && Rf_inherits(value, "formula") && is_new(w, value)) {
    SEXP env = Rf_getAttrib(value, Rf_install(".Environment"));
    if (TYPEOF(env) == ENVSXP && !is_package(env))
      scan_in(w, env, R_NilValue, value);
  } else if (TYPEOF(value) == STRSXP && XLENGTH(value) <= 16) {
    // A few strings may be settings; many are data.
    for (R_xlen_t i = 0; i < XLENGTH(value) && w->strings < MOST_STRINGS; i++, w->strings++)
      watch_named(w, STRING_ELT(value, i), w->env);
  }
}

SEXP ctr_survey(SEXP f, SEXP arguments) {
  SEXP home = TYPEOF(f) == CLOSXP ? Rf_topenv(R_NilValue, R_ClosureEnv(f)) : R_NilValue;
  walk w = {PROTECT(Rf_allocVector(VECSXP, CTR_SURVEY_LENGTH)),
            PROTECT(Rf_list1(R_NilValue)),
            home == ctr_namespace || home == R_BaseNamespace ? R_NilValue : home,
            R_GlobalEnv,
            0,
            0};
  SET_VECTOR_ELT(w.survey, CTR_PATTERN, ctr_pattern_of(arguments));
  visit(&w, f, R_DotsSymbol);
  visit(&w, arguments, R_DotsSymbol);
  UNPROTECT(2);
  return w.survey;
}
