#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>

// Only the host's thread calls the engine, and kernels on other threads cannot fail.
static ct_status last_status;
static char last_message[CT_MESSAGE_SIZE];
static ct_host the_host;

void ct_set_error(ct_status status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(last_message, sizeof last_message, format, values);
  va_end(values);
  last_status = status;
}

ct_status ct_last_status(void) {
  return last_status;
}

const char *ct_last_message(void) {
  return last_message;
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
  if (the_host.interrupted && the_host.interrupted())
    return CT_FAIL(CT_INTERRUPTED, "The computation was interrupted.");
  return true;
}

bool ct_draw_key(uint64_t *key) {
  return the_host.draw_key(key);
}

bool ct_warn(const char *message) {
  return the_host.warn(message);
}
