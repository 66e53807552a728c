#include "io/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "compute/complex.h"
#include "core/device.h"
#include "core/parallel.h"
#include "core/scope.h"
#include "io/digits.h"
#include "io/payload.h"

// A piece is formatted in parts, each by one thread into a buffer of its own.
enum { PART = 1 << 13, PARTS = 32, CELL_ROOM = CT_FORMAT_ROOM + CT_LONGEST_SEPARATOR };

typedef struct {
  ct_dtype dtype;
  int64_t columns;
  char separator[CT_LONGEST_SEPARATOR], decimal_mark;
  size_t separator_length;
  ct_sink sink;
  char *buffers;
  // These describe the piece that is being written.
  const char *elements;
  int64_t first, count, *lengths;
} row_writer;

static void format_parts(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const row_writer w = *(const row_writer *)data;
  const int size = ct_dtype_size(w.dtype);
  for (int64_t part = begin; part < end; part++) {
    char *start = w.buffers + part * PART * CELL_ROOM, *to = start;
    int64_t column = (w.first + part * PART) % w.columns;
    for (int64_t i = part * PART; i < ct_min((part + 1) * PART, w.count); i++) {
      to = ct_format(to, w.elements + i * size, w.dtype, w.decimal_mark);
      if (++column == w.columns) {
        *to++ = '\n';
        column = 0;
      } else {
        memcpy(to, w.separator, sizeof w.separator);
        to += w.separator_length;
      }
    }
    w.lengths[part] = to - start;
  }
}

static bool write_piece(void *context, const void *elements, int64_t first, int64_t count) {
  int64_t lengths[PARTS], parts = ct_ceil_div(count, PART);
  row_writer w = *(const row_writer *)context;
  w.elements = elements;
  w.first = first;
  w.count = count;
  w.lengths = lengths;
  bool going = ct_parallel(ct_work_of(parts, 32 * PART), format_parts, &w);
  for (int64_t part = 0; going && part < parts; part++)
    going = w.sink.write(w.sink.context, w.buffers + part * PART * CELL_ROOM, lengths[part]);
  return going;
}

bool ct_write_rows(ct_tensor *x, const char *separator, char decimal_mark, ct_sink sink,
                   ct_progress progress) {
  if (ct_is_complex(x->dtype))
    return ct_refuse_complex();
  row_writer w = {.dtype = x->dtype,
                  .columns = x->shape.ndim == 2 ? x->shape.size[1] : 1,
                  .decimal_mark = decimal_mark,
                  .separator_length =
                      (size_t)ct_min((int64_t)strlen(separator), CT_LONGEST_SEPARATOR),
                  .sink = sink,
                  .buffers = ct_scratch(ct_min(ct_numel(x), PART * PARTS), CELL_ROOM)};
  memcpy(w.separator, separator, w.separator_length);
  ct_format_init();
  return w.buffers && ct_each_piece(x, PART * PARTS, write_piece, &w, progress);
}

enum { LONGEST_NUMBER = 400, BETWEEN_REPORTS = 1 << 20 };

// Copies the next word, which is empty at the end of the text.
static const char *next_word(const char *at, const char *end, char word[LONGEST_NUMBER + 1]) {
  int length = 0;
  while (at < end && (*at == ' ' || (*at >= '\t' && *at <= '\r')))
    at++;
  for (; at < end && *at != ' ' && (*at < '\t' || *at > '\r'); at++) {
    bool is_kept = *at > ' ' && *at < 127 && length < LONGEST_NUMBER - 1;
    if (length < LONGEST_NUMBER)
      word[length++] = is_kept ? *at : '?';
  }
  word[length] = 0;
  return at;
}

static bool parse_number(const char *word, ct_dtype dtype, ct_value *value) {
  char *rest;
  if (dtype == CT_FLOAT32) {
    value->f32 = strtof(word, &rest);
  } else if (ct_is_float(dtype)) {
    *value = ct_convert(&(double){strtod(word, &rest)}, CT_FLOAT64, dtype);
  } else {
    errno = 0;
    int64_t whole = strtoll(word, &rest, 10);
    if (errno != 0 || !ct_int_fits(whole, dtype))
      return false;
    *value = ct_convert(&whole, CT_INT64, dtype);
  }
  return *rest == 0;
}

ct_tensor *ct_parse_numbers(const char *text, int64_t size, int64_t count, ct_dtype dtype,
                            ct_progress progress) {
  if (count > (size + 1) / 2)
    return CT_FAIL_NULL(CT_ERROR_FILE, "The file is too short for its %.0f values.", (double)count);
  ct_tensor *x = ct_empty(&ct_cpu, dtype, &(ct_shape){1, {count}}, ct_row_major());
  const char *end = text + size;
  char word[LONGEST_NUMBER + 1];
  for (int64_t i = 0; x && i < count; i++) {
    ct_value value;
    text = next_word(text, end, word);
    if (!*word)
      return CT_FAIL_NULL(CT_ERROR_FILE, "The file ends after %.0f of its %.0f values.", (double)i,
                          (double)count);
    if (!parse_number(word, dtype, &value))
      return CT_FAIL_NULL(CT_ERROR_FILE, "Value %.0f of the file, \"%.40s\", is no %s.",
                          (double)i + 1, word, ct_dtype_name(dtype));
    memcpy((char *)ct_data(x) + i * ct_dtype_size(dtype), &value, (size_t)ct_dtype_size(dtype));
    if ((i + 1) % BETWEEN_REPORTS == 0 && !ct_progress_to(progress, i + 1))
      return NULL;
  }
  next_word(text, end, word);
  if (x && *word)
    return CT_FAIL_NULL(CT_ERROR_FILE, "The file goes on after its %.0f values.", (double)count);
  return x;
}
