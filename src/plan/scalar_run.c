// Runs scalar code, group by group.
#include <string.h>

#include "plan/scalar_graph.h"

// The inline rows multiply and add in separate steps, so they round alike on every processor.
#define CT_HAS_FMA 0
#include "core/formulas.h"

#define T float
#define FN(name) ct_##name##_f32
#define LIBM(name) name##f
#include "plan/scalar_rows.h"

#define T double
#define FN(name) ct_##name##_f64
#define LIBM(name) name
#include "plan/scalar_rows.h"

// clang-format off
enum {
#define REAL(name, arity, ...) ARITY_##name = (arity),
#define WHOLE REAL
#define BOTH REAL
#include "core/op_table.h"
};

// A node may read the result of the one before it.
#define INLINE_GROUP(name, T, suffix)                                                            \
  case CT_GROUP_##name##_##suffix:                                                               \
    for (int k = 0; k < group->count; k++, cells += ARITY_##name) {                              \
      const bool selects = CT_OP_##name == CT_OP_where;                                          \
      const char *a = origin + cells[0], *b = origin + cells[ARITY_##name > 1];                  \
      const char *c = origin + cells[ARITY_##name - 1];                                          \
      ((T *)(origin + group->out))[k] = ct_apply_##suffix(                                       \
          CT_OP_##name, selects && *a, selects ? 0 : *(const T *)a, *(const T *)b, *(const T *)c); \
    }                                                                                            \
    break;
// clang-format on

CT_INLINE void gather_sized(char *to, const char *origin, const int32_t *cells, int count,
                            size_t size) {
  for (int k = 0; k < count; k++)
    memcpy(to + (size_t)k * size, origin + cells[k], size);
}

CT_INLINE void *gather(void *to, const char *origin, const int32_t *cells, int count, int size) {
  if (size == 8)
    gather_sized(to, origin, cells, count, 8);
  else if (size == 4)
    gather_sized(to, origin, cells, count, 4);
  else if (size == 1)
    gather_sized(to, origin, cells, count, 1);
  else
    gather_sized(to, origin, cells, count, 2);
  return to;
}

static void run_loop(const ct_scalar_group *group, const ct_scalar_action *action, char *origin,
                     const int32_t *cells) {
  _Alignas(64) ct_value gathered[CT_MAX_ARITY][CT_WIDEST_GROUP];
  const void *arguments[CT_MAX_ARITY] = {NULL};
  const bool is_cast = action->kind == CT_ACTION_CAST;
  for (int a = 0; a < action->arity; a++) {
    if (group->consecutive >> a & 1) {
      arguments[a] = origin + *cells++;
      continue;
    }
    const bool is_condition = a == 0 && !is_cast && ct_op_takes_condition(action->option);
    arguments[a] = gather(gathered[a], origin, cells, group->count,
                          ct_dtype_size(is_condition ? CT_BOOL : action->from));
    cells += group->count;
  }
  const ct_loop loop = is_cast ? ct_cpu.loops->cast(action->from, action->to)
                               : ct_cpu.loops->operation(action->option, action->from);
  loop(origin + group->out, arguments, group->count);
}

// False if a value is not finite, which a plain call refuses.
CT_INLINE bool gather_finite(double *to, const char *origin, const int32_t *cells, int count) {
  bool are_finite = true;
  for (int k = 0; k < count; k++)
    are_finite &= fabs(to[k] = *(const double *)(origin + cells[k])) < INFINITY;
  return are_finite;
}

static bool factor(const ct_scalar_action *action, const char *origin, const int32_t *cells,
                   double *out) {
  const int n = action->rows, size = n * n, columns = action->results / n;
  const bool upper = action->option & CT_UPPER, unit = action->option & CT_UNIT;
  double a[CT_MOST_ELEMENTS];
  if (action->kind == CT_ACTION_CHOLESKY)
    return gather_finite(out, origin, cells, size) && ct_small_cholesky(out, n, upper);
  if (!gather_finite(a, origin, cells, size))
    return false;
  if (action->kind == CT_ACTION_DETERMINANT) {
    ct_small_determinant(a, n, out);
    return true;
  }
  if (!gather_finite(out, origin, cells + size, action->results))
    return false;
  return action->kind == CT_ACTION_SOLVE
             ? ct_small_solve(a, out, n, columns,
                              *(const double *)(origin + cells[action->arity - 1]))
             : ct_small_substitute(a, out, n, columns, upper, unit);
}

static void multiply(const ct_scalar_action *action, char *x, void *out) {
  const ct_dtype dtype = action->from;
  const ct_sizes s = {action->rows, action->results / action->rows, action->option};
  ct_cpu.loops->multiply((ct_matrix){x, s.k, 1, dtype},
                         (ct_matrix){x + s.m * s.k * ct_dtype_size(dtype), s.n, 1, dtype},
                         (ct_matrix){out, s.n, 1, dtype}, s);
}

static void run_kernel(const ct_scalar_action *action, const char *origin, const int32_t *cells,
                       void *out) {
  _Alignas(64) ct_value gathered[CT_MOST_ELEMENTS];
  const int dtype = action->from, option = action->option, n = action->arity;
  void *x = gather(gathered, origin, cells, n, ct_dtype_size(dtype));
  switch (action->kind) {
  case CT_ACTION_FOLD:
  case CT_ACTION_SWEEP:
    ct_cpu.loops->reduce(option, dtype, out, x, n, action->kind == CT_ACTION_SWEEP);
    break;
  case CT_ACTION_SOFTMAX_ROW:
  case CT_ACTION_SOFTMAX_COLUMN:
    ct_cpu.loops->softmax(option, dtype, out, x, n, action->kind == CT_ACTION_SOFTMAX_COLUMN);
    break;
  case CT_ACTION_DISTRIBUTION: *(double *)out = ag_evaluate_distribution(option, x); break;
  default: multiply(action, x, out); break;
  }
}

static bool run_routines(const ct_scalar_group *group, const ct_scalar_action *action, char *origin,
                         const int32_t *cells) {
  void *out = origin + group->out;
  for (int k = 0; k < group->count; k++, cells += action->arity) {
    if (action->kind < CT_ACTION_SOLVE)
      run_kernel(action, origin, cells, out);
    else if (!factor(action, origin, cells, out))
      return false;
    out = (char *)out + (ptrdiff_t)action->results * ct_dtype_size(action->to);
  }
  return true;
}

CT_INLINE void run_transfers(const ct_scalar_transfer *transfer, int count, char *origin,
                             char *const *slot_data, bool is_export) {
  for (; count > 0; count--, transfer++) {
    char *far = slot_data[transfer->slot] + transfer->offset, *near = origin + transfer->cell;
    if (transfer->bytes == 8)
      memcpy(is_export ? far : near, is_export ? near : far, 8);
    else
      memcpy(is_export ? far : near, is_export ? near : far, (size_t)transfer->bytes);
  }
}

static char *origin_of(const ct_scalars *code, char *workspace) {
  return workspace + code->constants.count * (int64_t)sizeof(ct_value);
}

void ct_prepare_scalars(const ct_scalars *code, char *workspace) {
  for (int64_t i = 0; i < code->constants.count; i++)
    ((ct_value *)origin_of(code, workspace))[-1 - i] = code->constants.at[i];
}

bool ct_run_scalars(const ct_scalars *code, int32_t first, char *workspace,
                    char *const *slot_data) {
  char *const origin = origin_of(code, workspace);
  for (const ct_scalar_group *group = code->groups.at + first;; group++) {
    const int32_t *cells = group->kind <= CT_GROUP_CHECK ? code->cells.at + group->first : NULL;
    switch ((ct_group_kind)group->kind) {
#define ROW(name) INLINE_GROUP(name, float, f32) INLINE_GROUP(name, double, f64)
      CT_INLINE_ROWS(ROW)
#undef ROW
    case CT_GROUP_LOOP: run_loop(group, &code->actions.at[group->action], origin, cells); break;
    case CT_GROUP_ROUTINE:
      if (!run_routines(group, &code->actions.at[group->action], origin, cells))
        return false;
      break;
    case CT_GROUP_CHECK:
      for (int k = 0; k < group->count; k++, cells += 2) {
        if ((uint8_t)origin[cells[0]] != cells[1])
          return false;
      }
      break;
    case CT_GROUP_MACHINE: {
      const uint8_t *start = code->machine_code + group->first;
      void (*function)(char *);
      memcpy(&function, &start, sizeof function);
      function(origin);
      break;
    }
    case CT_GROUP_IMPORT:
      run_transfers(code->transfers.at + group->first, group->count, origin, slot_data, false);
      break;
    case CT_GROUP_EXPORT:
      run_transfers(code->transfers.at + group->first, group->count, origin, slot_data, true);
      break;
    case CT_GROUP_END: return true;
    }
  }
}
