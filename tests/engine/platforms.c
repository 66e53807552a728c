// Compares one platform with another, through files.
//
//   platforms write FILE           writes the result of every case to FILE, which must be empty
//   platforms check FILE SCRATCH   compares with those results, and writes to the empty SCRATCH
//
// Each case runs on one thread and on three, which must agree bit for bit. Its result is then
// written as binary elements, in the stored form and as text, and each is compared.
#include <stdio.h>
#include <string.h>

#include "cases.h"
#include "compute/layout.h"
#include "core/device.h"
#include "core/parallel.h"
#include "core/scope.h"
#include "io/payload.h"
#include "io/stored.h"
#include "io/text.h"

enum { TEXT_ELEMENTS = 300, TEXT_BYTES = 32 * TEXT_ELEMENTS };

static const ct_progress silent;
static ct_file *written, *read_back, *reference;
static int64_t offset;

const ct_device *enter_side(int side) {
  ct_set_threads(side ? 3 : 1);
  return &ct_cpu;
}

static bool append_text(void *text, const void *bytes, int64_t count) {
  strncat(text, bytes, (size_t)count);
  return true;
}

// The text of the first elements of `x`, in a block of TEXT_BYTES.
static char *text_of(ct_tensor *x) {
  char *text = ct_scratch(TEXT_BYTES, 1);
  x = ct_slice(ct_flatten_columns(x), 0, 0, ct_min(ct_numel(x), TEXT_ELEMENTS), 1);
  if (!text || !x)
    return NULL;
  memset(text, 0, TEXT_BYTES);
  return ct_write_rows(x, ",", '.', (ct_sink){append_text, text}, silent) ? text : NULL;
}

static uint8_t *stored_form(ct_tensor *x) {
  uint8_t *bytes = ct_scratch(ct_stored_size(x), 1);
  return bytes && ct_stored_write(x, bytes) ? bytes : NULL;
}

static bool write_block(const void *bytes, int64_t count) {
  ct_sink sink = ct_file_sink(written);
  return bytes && sink.write(sink.context, bytes, count);
}

static void *read_block(int64_t at, int64_t count) {
  void *bytes = ct_scratch(count, 1);
  return bytes && ct_file_read(reference, at, bytes, count) ? bytes : NULL;
}

// The three forms of the reference, which start at `payload`, must hold one tensor that is near
// `x`.
static bool matches_reference(ct_tensor *x, const ct_payload *payload, double ulps) {
  ct_tensor *expected = ct_payload_read(reference, payload, silent);
  int64_t at = payload->offset + ct_numel(x) * ct_dtype_size(x->dtype), size = ct_stored_size(x);
  const uint8_t *stored = read_block(at, size);
  const char *text = read_block(at + size, TEXT_BYTES), *own = expected ? text_of(expected) : NULL;
  return agree(expected, x, ulps) && stored && text && own && strcmp(text, own) == 0 &&
         agree(expected, ct_stored_read(stored, size, NULL), 0);
}

bool judge(ct_tensor *const results[2], double ulps) {
  ct_tensor *x = results[1];
  if (!agree(results[0], x, 0))
    return false;
  ct_payload payload = {.offset = offset, .dtype = x->dtype, .shape = x->shape};
  offset += ct_numel(x) * ct_dtype_size(x->dtype) + ct_stored_size(x) + TEXT_BYTES;
  return ct_payload_write(x, ct_file_sink(written), silent) &&
         write_block(stored_form(x), ct_stored_size(x)) && write_block(text_of(x), TEXT_BYTES) &&
         agree(x, ct_payload_read(read_back, &payload, silent), 0) &&
         (!reference || matches_reference(x, &payload, ulps));
}

int main(int count, char **arguments) {
  bool checks = count == 4 && strcmp(arguments[1], "check") == 0;
  if (!checks && (count != 3 || strcmp(arguments[1], "write") != 0))
    return puts("Usage: platforms write FILE, or platforms check FILE SCRATCH"), 2;
  ct_cpu.start();
  ct_set_threads(3);
  if (ct_get_threads() != 3)
    return puts("This build has no threads."), 1;
  written = ct_file_open(arguments[count - 1], true);
  read_back = ct_file_open(arguments[count - 1], false);
  reference = checks ? ct_file_open(arguments[2], false) : NULL;
  if (!written || !read_back || (checks && !reference))
    return puts(ct_last_message()), 1;
  return run_cases(checks ? "against the native results" : "native", 1, 0, 1) > 0;
}
