#include "io/stored.h"

#include <string.h>

#include "autograd/graph.h"
#include "compute/copy.h"
#include "compute/missing.h"
#include "compute/transfer.h"
#include "io/file.h"

enum {
  VERSION = 3,
  WORD = 8,
  AT_VERSION = 8,
  AT_DTYPE,
  AT_NDIM,
  AT_REQUIRES_GRAD,
  AT_DEVICE,
  AT_RESERVED,
  HEADER = 16
};
static const char magic[WORD] = "ctensor";

// Turns items between the host's byte order and little-endian.
static void order_bytes(void *items, int64_t count, int size) {
  if (ct_is_big_endian())
    ct_swap_bytes(items, count, size);
}

static void order_elements(void *elements, const ct_tensor *x) {
  order_bytes(elements, ct_numel(x) << ct_is_complex(x->dtype),
              ct_dtype_size(ct_real_of(x->dtype)));
}

static uint64_t get_word(const uint8_t *bytes) {
  uint64_t word;
  memcpy(&word, bytes, WORD);
  order_bytes(&word, 1, WORD);
  return word;
}

static void put_word(uint8_t *bytes, uint64_t word) {
  order_bytes(&word, 1, WORD);
  memcpy(bytes, &word, WORD);
}

// Each step is one-to-one, so damage to a single word always shows.
static uint64_t checksum(const uint8_t *bytes, int64_t size) {
  uint64_t sum = 0;
  for (int64_t at = 0; at < size; at += WORD)
    sum = ((sum << 29 | sum >> 35) ^ get_word(bytes + at)) * 0x9E3779B97F4A7C15u;
  return sum;
}

static int64_t size_of(const ct_shape *shape, ct_dtype dtype) {
  int64_t words = ct_ceil_div(ct_shape_numel(shape) * ct_dtype_size(dtype), WORD);
  return HEADER + (shape->ndim + words + 1) * WORD;
}

int64_t ct_stored_size(const ct_tensor *x) {
  return size_of(&x->shape, x->dtype);
}

// Returns the oldest version of the format that can hold the tensor. That version is the one
// written, so that more releases can read it.
static uint8_t oldest_version(const uint8_t *header) {
  return header[AT_DTYPE] > ct_dtypes[CT_FLOAT64].code ? 3 : header[AT_DEVICE] ? 2 : 1;
}

bool ct_stored_write(ct_tensor *x, uint8_t *bytes) {
  int64_t checked = ct_stored_size(x) - WORD;
  memset(bytes + checked - WORD, 0, WORD);
  memset(bytes, 0, HEADER);
  memcpy(bytes, magic, WORD);
  bytes[AT_DEVICE] = (uint8_t)ct_device_of(x)->number;
  bytes[AT_DTYPE] = (uint8_t)ct_dtypes[x->dtype].code;
  bytes[AT_VERSION] = oldest_version(bytes);
  bytes[AT_NDIM] = (uint8_t)x->shape.ndim;
  bytes[AT_REQUIRES_GRAD] = ag_requires_grad(x);
  uint8_t *at = bytes + HEADER;
  for (int d = 0; d < x->shape.ndim; d++, at += WORD)
    put_word(at, (uint64_t)x->shape.size[d]);
  if (!ct_store(ct_borrow(at, x->dtype, &x->shape, ct_row_major()), x))
    return false;
  order_elements(at, x);
  put_word(bytes + checked, checksum(bytes, checked));
  return true;
}

static bool damaged(const char *cause) {
  return CT_FAIL(CT_ERROR_FILE, "This saved tensor is damaged: %s.", cause);
}

static bool read_header(const uint8_t *bytes, int64_t size, ct_shape *shape, ct_dtype *dtype) {
  static const uint8_t zeros[HEADER - AT_RESERVED];
  if (size < HEADER + WORD || memcmp(bytes, magic, WORD) != 0)
    return damaged("it does not start as a tensor does");
  if (bytes[AT_VERSION] > VERSION)
    return CT_FAIL(CT_ERROR_FILE,
                   "This saved tensor has format version %d, and this ctensor reads up to %d. "
                   "Update ctensor; if it is up to date, the tensor is damaged.",
                   bytes[AT_VERSION], VERSION);
  if (size % WORD != 0 || checksum(bytes, size - WORD) != get_word(bytes + size - WORD))
    return damaged("its checksum is wrong");
  shape->ndim = bytes[AT_NDIM];
  if (bytes[AT_VERSION] < oldest_version(bytes) || ct_dtype_with_code(bytes[AT_DTYPE]) == CT_AUTO ||
      shape->ndim > CT_MAX_DIMS ||
      bytes[AT_REQUIRES_GRAD] > ct_is_inexact(ct_dtype_with_code(bytes[AT_DTYPE])) ||
      memcmp(bytes + AT_RESERVED, zeros, sizeof zeros) != 0 ||
      size < HEADER + (shape->ndim + 1) * WORD)
    return damaged("its header is not valid");
  *dtype = ct_dtype_with_code(bytes[AT_DTYPE]);
  for (int64_t d = 0; d < shape->ndim; d++)
    shape->size[d] = (int64_t)get_word(bytes + HEADER + d * WORD);
  return (ct_shape_check(shape) && size_of(shape, *dtype) == size) ||
         damaged("its length does not match its shape");
}

ct_tensor *ct_stored_read(const uint8_t *bytes, int64_t size,
                          const ct_device *(*find_gpu)(int index)) {
  ct_shape shape;
  ct_dtype dtype = CT_UINT8;
  if (!read_header(bytes, size, &shape, &dtype))
    return NULL;
  // Logicals are read as bytes, so that the cast leaves nothing but 0 and 1.
  void *elements = (void *)(bytes + HEADER + (int64_t)shape.ndim * WORD);
  ct_tensor *stored =
      ct_borrow(elements, dtype == CT_BOOL ? CT_UINT8 : dtype, &shape, ct_row_major());
  ct_tensor *x = ct_clone(stored, dtype, ct_row_major());
  if (!x)
    return NULL;
  order_elements(ct_data(x), x);
  x = ct_look_for_na(x);
  if (bytes[AT_DEVICE])
    x = ct_to_device(x, find_gpu(bytes[AT_DEVICE] - 1));
  return x && ag_set_requires_grad(x, bytes[AT_REQUIRES_GRAD]) ? x : NULL;
}
