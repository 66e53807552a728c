// How the engine reports failure. A function that fails records a status and a message and
// returns NULL or false. A function that is given a NULL tensor fails without replacing the
// message, so nested calls need one check, at the end.
#ifndef CT_STATUS_H
#define CT_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
  CT_ERROR_ARGUMENT,
  CT_ERROR_SHAPE,
  CT_ERROR_DTYPE,
  CT_ERROR_VALUE,
  CT_ERROR_INDEX,
  CT_ERROR_DEVICE,
  CT_ERROR_MEMORY,
  CT_ERROR_FILE,
  CT_ERROR_GRADIENT,
  CT_ERROR_UNSUPPORTED,
  CT_INTERRUPTED
} ct_status;

#if defined(__GNUC__) && !defined(_WIN32)
#define CT_PRINTF(format_at, values_at) __attribute__((format(printf, format_at, values_at)))
#else
#define CT_PRINTF(format_at, values_at)
#endif

enum { CT_MESSAGE_SIZE = 1024 };

void ct_set_error(ct_status status, const char *format, ...) CT_PRINTF(2, 3);

// Expressions that record an error and are false or NULL: `return CT_FAIL(...)`.
#define CT_FAIL(...) (ct_set_error(__VA_ARGS__), false)
#define CT_FAIL_NULL(...) (ct_set_error(__VA_ARGS__), NULL)

ct_status ct_last_status(void);
const char *ct_last_message(void);
const char *ct_status_name(ct_status status);

// What the engine asks of the program that embeds it, always from that program's thread.
typedef struct {
  void (*collect)(bool full); // release tensors that are no longer reachable
  bool (*interrupted)(void);
  // These are false if the host wants the work to stop.
  bool (*draw_key)(uint64_t *key); // from its random number generator
  bool (*warn)(const char *message);
} ct_host;

void ct_set_host(ct_host host);
void ct_host_collect(bool full);
// False, with CT_INTERRUPTED recorded, when the user wants the work to stop.
bool ct_keep_going(void);
bool ct_draw_key(uint64_t *key);
bool ct_warn(const char *message);

#endif
