#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/thread.h"

// The last error of each thread.
static struct {
  ct_status status;
  char message[CT_MESSAGE_SIZE];
} errors[CT_MAX_THREADS];

static ct_host the_host;

void ct_set_error(ct_status status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(errors[ct_thread_number()].message, CT_MESSAGE_SIZE, format, values);
  va_end(values);
  errors[ct_thread_number()].status = status;
}

ct_status ct_last_status(void) {
  return errors[ct_thread_number()].status;
}

const char *ct_last_message(void) {
  return errors[ct_thread_number()].message;
}

const char *ct_status_name(ct_status status) {
  static const char *const names[] = {"argument", "shape",       "dtype",      "value",
                                      "index",    "device",      "memory",     "file",
                                      "gradient", "unsupported", "interrupted"};
  return names[status];
}

void ct_set_host(ct_host host) {
  the_host = host;
}

void ct_host_collect(bool full) {
  if (the_host.collect)
    the_host.collect(full);
}

bool ct_keep_going(void) {
  if (!ct_engine_is_shared && the_host.interrupted && the_host.interrupted())
    return CT_FAIL(CT_INTERRUPTED, "The computation was interrupted.");
  return true;
}

bool ct_draw_key(uint64_t *key) {
  return the_host.draw_key(key);
}

bool ct_warn(const char *message) {
  return the_host.warn(message);
}
