// The elements of tensors in binary files, moved in pieces so that no second copy is ever held.
#ifndef CT_PAYLOAD_H
#define CT_PAYLOAD_H

#include "core/tensor.h"
#include "io/file.h"

typedef struct {
  int64_t offset; // in the file
  ct_dtype dtype;
  ct_shape shape;
  bool is_column_major, is_big_endian;
  // The file has half the bytes of each element: bfloat16 for float32, or an unsigned integer.
  bool is_narrow;
  bool may_map;
} ct_payload;

// The caller has checked that the file is long enough.
ct_tensor *ct_payload_read(ct_file *file, const ct_payload *payload, ct_progress progress);
// Writes the elements in row-major order and little-endian.
bool ct_payload_write(ct_tensor *x, ct_sink sink, ct_progress progress);

// Calls `visit` with consecutive runs of at most `limit` elements in row-major order, in host
// memory.
typedef bool (*ct_visitor)(void *context, const void *elements, int64_t first, int64_t count);
bool ct_each_piece(ct_tensor *x, int64_t limit, ct_visitor visit, void *context,
                   ct_progress progress);

#endif
