// Rows of a table, by position.
#include "compute/checks.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "ops/mapping.h"

typedef struct {
  int64_t padding_idx;
} lookup;

static ct_tensor *embedding(ct_invocation *call) {
  int64_t padding = ((const lookup *)call->arguments)->padding_idx;
  ct_tensor *index = call->inputs[0], *weight = call->inputs[1];
  if (!ct_check_ndim(&weight->shape, 2, "weight"))
    return NULL;
  int64_t rows = weight->shape.size[0];
  int last = index->shape.ndim;
  ct_tensor *positions = ct_unsqueeze(ag_positions(index, rows, "`input`"), last);
  if (!positions)
    return NULL;
  ct_selection selection = {ct_shape_with(index->shape, last, weight->shape.size[1]),
                            .subscripts = {{positions, 0, 0, 0}, {NULL, 0, 1, last}}};
  ct_tensor *out = ag_take(weight, &selection);
  if (!out || padding == CT_NO_WHOLE)
    return out;
  if (!ct_find_position(padding, rows, rows, "padding_idx", &padding))
    return NULL;
  if (!ag_tracks(&weight, 1))
    return out;
  // A snapshot has no history, so that row gets no gradient.
  ct_tensor *is_padding = ct_binary(CT_OP_eq, positions, ct_scalar_int(padding));
  return ag_where(ct_to_device(is_padding, ct_device_of(out)), ct_snapshot(out), out);
}

CT_OPERATION(embedding,
             .parameters = CT_PARAMETERS(CT_INPUT(INDEX, input), CT_INPUT(TENSOR, weight),
                                         CT_OPTIONAL(WHOLE, lookup, padding_idx)),
             .argument_bytes = sizeof(lookup), .forward = embedding, .batch = ag_batch_as_is,
             .moved = 2);
