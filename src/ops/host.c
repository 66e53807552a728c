// Values on their way between tensors and the program that embeds the engine.
#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "ops/ops.h"

typedef struct {
  ct_dtype dtype;
  const char *name;
} importing;

static ct_tensor *import(ct_invocation *call) {
  const importing *to = call->arguments;
  ct_tensor *values = call->inputs[0], *missing = call->inputs[1];
  ct_order order = ct_column_major(values->shape.ndim);
  if (missing)
    values = ct_where(ct_binary(CT_OP_eq, values, ct_scalar_int(ct_dtypes[values->dtype].min)),
                      missing, ct_cast(values, to->dtype == CT_FLOAT32 ? CT_FLOAT32 : CT_FLOAT64));
  return ct_check_range(values, to->dtype, to->name) ? ct_clone(values, to->dtype, order) : NULL;
}

ct_tensor *ag_import(ct_tensor *values, ct_tensor *missing, ct_dtype dtype, const char *name) {
  static const ct_operation operation = {"import", .optional_from = 1, .forward = import};
  return ct_run(&operation, &(importing){dtype, name}, 2, (ct_tensor *[]){values, missing});
}

typedef struct {
  bool (*action)(void *data);
  void *data;
} host_work;

static ct_tensor *work_on_host(ct_invocation *call) {
  static ct_tensor done;
  const host_work *work = call->arguments;
  return work->action(work->data) ? &done : NULL;
}

bool ag_on_host(bool (*action)(void *data), void *data) {
  static const ct_operation operation = {"host", .flags = CT_ON_HOST, .forward = work_on_host};
  return ct_run(&operation, &(host_work){action, data}, 0, NULL) != NULL;
}

typedef struct {
  ct_tensor *x;
  ct_dtype dtype;
  void *value;
} item;

static bool read_item(void *data) {
  const item *wanted = data;
  return ct_item(wanted->x, wanted->dtype, wanted->value);
}

bool ag_item(ct_tensor *x, ct_dtype dtype, void *value) {
  return ag_on_host(read_item, &(item){x, dtype, value});
}
