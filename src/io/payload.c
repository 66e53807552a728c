#include "io/payload.h"

#include <string.h>

#include "compute/copy.h"
#include "compute/layout.h"
#include "compute/missing.h"
#include "core/bits.h"
#include "core/device.h"
#include "core/expr.h"
#include "core/scope.h"

// STRETCH bytes are moved between two reports of progress. Elements that must be rearranged are
// moved in pieces of PIECE bytes, which should stay in cache.
enum { STRETCH = 64 << 20, PIECE = 4 << 20 };

// Doubles the width of each element in place. It starts at the end, so that it overwrites none that
// is still to be read.
static void widen(char *elements, int64_t count, ct_dtype dtype) {
  if (dtype == CT_INT64) {
    for (int64_t i = count - 1; i >= 0; i--) {
      uint32_t half;
      memcpy(&half, elements + 4 * i, sizeof half);
      memcpy(elements + 8 * i, &(int64_t){half}, sizeof(int64_t));
    }
    return;
  }
  for (int64_t i = count - 1; i >= 0; i--) {
    uint16_t half;
    memcpy(&half, elements + 2 * i, sizeof half);
    if (dtype == CT_INT32)
      memcpy(elements + 4 * i, &(int32_t){half}, sizeof(int32_t));
    else
      memcpy(elements + 4 * i, &(float){ct_bfloat_to_float(half)}, sizeof(float));
  }
}

static bool can_be_mapped(const ct_payload *payload, const ct_tensor *x) {
  enum { SMALLEST = 1 << 16 };
  return payload->may_map && !payload->is_narrow && payload->is_big_endian == ct_is_big_endian() &&
         x->dtype != CT_BOOL && payload->offset % ct_dtype_size(x->dtype) == 0 &&
         ct_buffer_of(x)->bytes >= SMALLEST;
}

ct_tensor *ct_payload_read(ct_file *file, const ct_payload *payload, ct_progress progress) {
  ct_order order = payload->is_column_major ? ct_column_major(payload->shape.ndim) : ct_row_major();
  ct_tensor *x = file ? ct_unallocated(&ct_cpu, payload->dtype, &payload->shape, order) : NULL;
  if (x && can_be_mapped(payload, x) && ct_file_map(file, payload->offset, ct_buffer_of(x))) {
    // The buffer is taken to hold NA, since looking for one would read the whole file.
    ct_buffer_of(x)->may_hold_na = true;
    return x;
  }
  if (!x || !ct_buffer_allocate(ct_buffer_of(x)))
    return NULL;
  int size = ct_dtype_size(x->dtype), stored = payload->is_narrow ? size / 2 : size;
  const int parts = 1 + ct_is_complex(x->dtype);
  const bool is_swapped = payload->is_big_endian != ct_is_big_endian();
  const ct_dtype read_as = payload->is_narrow ? CT_BFLOAT16 : ct_real_of(x->dtype);
  bool may_hold_na = is_swapped;
  for (int64_t done = 0, count; done < ct_numel(x); done += count) {
    char *elements = (char *)ct_data(x) + done * size;
    count = ct_min(STRETCH / size, ct_numel(x) - done);
    if (!ct_file_read_floats(file, payload->offset + done * stored, elements, count * stored,
                             read_as, ct_is_inexact(x->dtype) ? &may_hold_na : NULL) ||
        !ct_progress_to(progress, done + count))
      return NULL;
    if (is_swapped)
      ct_swap_bytes(elements, count * parts, stored / parts);
    if (payload->is_narrow)
      widen(elements, count, x->dtype);
    for (int64_t i = 0; payload->dtype == CT_BOOL && i < count; i++)
      elements[i] = elements[i] != 0;
  }
  return may_hold_na ? ct_look_for_na(x) : x;
}

// Returns the largest slice of `x` with at most `limit` elements that starts at the row-major
// position `first`. That must be 0, or the end of an earlier such slice.
static ct_tensor *block_at(ct_tensor *x, int64_t first, int64_t limit) {
  int64_t inner = ct_numel(x);
  for (int d = 0; x && inner > limit; d++) {
    inner /= x->shape.size[d];
    int64_t start = first / inner % x->shape.size[d];
    x = ct_slice(x, d, start, ct_min(ct_max(limit / inner, 1), x->shape.size[d] - start), 1);
  }
  return x;
}

static bool is_row_major_on_cpu(const ct_tensor *x) {
  return ct_device_of(x) == &ct_cpu && ct_is_dense_in(x, ct_row_major());
}

bool ct_each_piece(ct_tensor *x, int64_t limit, ct_visitor visit, void *context,
                   ct_progress progress) {
  // The pieces come from a snapshot, since the visitor may run code that changes `x`.
  x = ct_eval(ct_snapshot(x));
  void *spare = x ? ct_scratch(is_row_major_on_cpu(x) ? 0 : ct_min(limit, ct_numel(x)),
                               (size_t)ct_dtype_size(x->dtype))
                  : NULL;
  bool going = spare != NULL;
  for (int64_t first = 0; going && first < ct_numel(x);) {
    ct_scope scope = ct_scope_open();
    ct_tensor *block = block_at(x, first, limit);
    int64_t count = block ? ct_numel(block) : 0;
    going = block &&
            (is_row_major_on_cpu(x) ||
             ct_store(ct_borrow(spare, x->dtype, &block->shape, ct_row_major()), block)) &&
            visit(context, is_row_major_on_cpu(x) ? ct_data(block) : spare, first, count) &&
            ct_progress_to(progress, first += count);
    ct_scope_close(scope);
  }
  return going;
}

typedef struct {
  ct_sink sink;
  int size, parts;
} writer;

static bool write_piece(void *context, const void *elements, int64_t first, int64_t count) {
  (void)first;
  const writer *to = context;
  if (ct_is_big_endian()) {
    void *swapped = ct_scratch(count, (size_t)to->size);
    if (!swapped)
      return false;
    ct_swap_bytes(memcpy(swapped, elements, (size_t)(count * to->size)), count * to->parts,
                  to->size / to->parts);
    elements = swapped;
  }
  return to->sink.write(to->sink.context, elements, count * to->size);
}

bool ct_payload_write(ct_tensor *x, ct_sink sink, ct_progress progress) {
  writer to = {sink, ct_dtype_size(x->dtype), 1 + ct_is_complex(x->dtype)};
  return ct_each_piece(x, (is_row_major_on_cpu(x) ? STRETCH : PIECE) / to.size, write_piece, &to,
                       progress);
}
