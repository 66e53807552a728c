// The entries for files. R reads and writes their headers, and the engine their elements.
#include "entries/entries.h"

#include <string.h>

#include "compute/copy.h"
#include "compute/layout.h"
#include "compute/missing.h"
#include "core/scope.h"
#include "io/payload.h"
#include "io/text.h"
#include "ops/ops.h"

// A call of an R function with one argument: the first `number` bytes of `text`, or `number` itself
// if `text` is NULL.
typedef struct {
  SEXP function;
  const char *text;
  int64_t number;
} message;

static SEXP call_r_function(void *data) {
  const message *m = data;
  SEXP value = PROTECT(m->text ? Rf_ScalarString(Rf_mkCharLen(m->text, (int)m->number))
                               : Rf_ScalarReal((double)m->number));
  Rf_eval(PROTECT(Rf_lang2(m->function, value)), R_BaseEnv);
  UNPROTECT(2);
  return R_NilValue;
}

static bool report_to_r(void *function, int64_t done) {
  return ctr_run_shielded(call_r_function, &(message){function, NULL, done});
}

static bool write_to_r(void *function, const void *bytes, int64_t count) {
  return ctr_run_shielded(call_r_function, &(message){function, bytes, count});
}

static ct_progress progress_of(SEXP function) {
  return (ct_progress){function == R_NilValue ? NULL : report_to_r, function};
}

static const char *path_of(SEXP path) {
  ctr_string(path, "file");
  return Rf_translateChar(STRING_ELT(path, 0));
}

static ct_file *open_file(SEXP path, bool append) {
  ct_file *file = ct_file_open(path_of(path), append);
  ctr_check(file != NULL);
  return file;
}

SEXP call_is_special_file(SEXP path) {
  return Rf_ScalarLogical(ct_path_is_special(path_of(path)));
}

SEXP call_sync_path(SEXP path) {
  ctr_check(ct_path_sync(path_of(path)));
  return R_NilValue;
}

// Whether the file has a `#`, with which each of Excel's error values starts.
SEXP call_has_excel_error(SEXP path, SEXP size) {
  enum { PIECE = 1 << 18 };
  ct_file *file = open_file(path, false);
  char *bytes = ct_scratch(PIECE, 1);
  for (int64_t at = 0, end = ctr_count(size, "size"); at < end; at += PIECE) {
    ctr_check(bytes && ct_file_read(file, at, bytes, ct_min(PIECE, end - at)) && ct_keep_going());
    if (memchr(bytes, '#', (size_t)ct_min(PIECE, end - at)))
      return Rf_ScalarLogical(TRUE);
  }
  return Rf_ScalarLogical(FALSE);
}

// `form` says whether the elements are column-major, big-endian and half as wide as `dtype`, and
// whether they may be mapped.
SEXP call_read_payload(SEXP path, SEXP offset, SEXP dtype, SEXP shape, SEXP form, SEXP progress) {
  ct_payload payload = {ctr_count(offset, "offset"),
                        ctr_dtype(dtype, CT_UINT8),
                        ctr_shape(shape, "shape"),
                        LOGICAL_ELT(form, 0),
                        LOGICAL_ELT(form, 1),
                        LOGICAL_ELT(form, 2),
                        XLENGTH(form) > 3 && LOGICAL_ELT(form, 3)};
  return ctr_wrap(ct_payload_read(open_file(path, false), &payload, progress_of(progress)));
}

// Progress through several tensors.
typedef struct {
  ct_progress whole;
  int64_t before;
} running_total;

static bool report_total(void *context, int64_t done) {
  const running_total *total = context;
  return ct_progress_to(total->whole, total->before + done);
}

// Appends a raw header and the elements of a list of tensors.
SEXP call_write_payloads(SEXP path, SEXP header, SEXP tensors, SEXP progress) {
  ct_file *file = open_file(path, true);
  ct_sink sink = ct_file_sink(file);
  int64_t bytes = XLENGTH(header);
  for (R_xlen_t i = 0; i < XLENGTH(tensors); i++) {
    const ct_tensor *x = ctr_unwrap(VECTOR_ELT(tensors, i), "tensors");
    bytes += ct_numel(x) * ct_dtype_size(x->dtype);
  }
  ct_file_expect(file, bytes);
  ctr_check(sink.write(file, RAW(header), XLENGTH(header)));
  running_total total = {progress_of(progress), 0};
  for (R_xlen_t i = 0; i < XLENGTH(tensors); i++) {
    ct_tensor *x = ctr_unwrap(VECTOR_ELT(tensors, i), "tensors");
    ctr_check(ct_payload_write(x, sink, (ct_progress){report_total, &total}));
    total.before += ct_numel(x);
  }
  ctr_check(ct_file_close(file));
  return R_NilValue;
}

// `to` is a path to append to, or a function that takes each piece of text.
SEXP call_write_rows(SEXP to, SEXP header, SEXP x, SEXP sep, SEXP dec, SEXP progress) {
  ct_file *file = Rf_isFunction(to) ? NULL : open_file(to, true);
  ct_sink sink = file ? ct_file_sink(file) : (ct_sink){write_to_r, to};
  const char *first = ctr_string(header, "header");
  ctr_check(sink.write(sink.context, first, (int64_t)strlen(first)) &&
            ct_write_rows(ctr_unwrap(x, "x"), ctr_string(sep, "sep"), ctr_string(dec, "dec")[0],
                          sink, progress_of(progress)) &&
            (!file || ct_file_close(file)));
  return R_NilValue;
}

SEXP call_parse_numbers(SEXP bytes, SEXP count, SEXP dtype, SEXP progress) {
  return ctr_wrap(ct_look_for_na(
      ct_parse_numbers((const char *)RAW(bytes), XLENGTH(bytes), ctr_count(count, "count"),
                       ctr_dtype(dtype, CT_FLOAT64), progress_of(progress))));
}

// Makes a matrix from a list of columns of one length, whose values `dtype` must hold. But if it is
// a float dtype that the user has asked for, so that `is_implied` is false, it may round any of
// them.
SEXP call_from_columns(SEXP columns, SEXP dtype, SEXP is_implied) {
  ct_dtype wanted = ctr_dtype(dtype, CT_FLOAT64);
  const bool is_narrowed = Rf_asLogical(is_implied) && ct_is_float(wanted);
  ct_tensor *out = NULL;
  for (R_xlen_t j = 0; j < XLENGTH(columns); j++) {
    SEXP column = VECTOR_ELT(columns, j);
    ct_shape shape = {2,
                      {ctr_is_tensor(column) ? ct_numel(ctr_unwrap(column, "x")) : XLENGTH(column),
                       XLENGTH(columns)}};
    out = out ? out : ctr_checked(ct_empty(&ct_cpu, wanted, &shape, ct_column_major(2)));
    ct_scope scope = ct_scope_open();
    ct_tensor *given = ctr_try_unwrap(column);
    ctr_check(!is_narrowed || !given || ag_check_narrowing(given, wanted, "file"));
    ct_tensor *values = (is_narrowed ? ctr_tensor_like : ctr_exact_tensor)(column, wanted, "file");
    ctr_check(ct_store(ct_squeeze(ct_slice(out, 1, j, 1, 1), ct_dim_bit(1)), values));
    ct_scope_close(scope);
  }
  return ctr_wrap(out);
}
