// The engine belongs to the host's thread, except during ct_share_engine() (core/parallel.h). Then
// each thread has its own scopes, error status and depth of operations, memory bypasses the pools,
// kernels run serially, nothing is deferred or recorded, and the host is never called.
#ifndef CT_THREAD_H
#define CT_THREAD_H

#include <stdbool.h>

// State that threads write lies CT_APART bytes apart, so that they do not share a cache line.
enum { CT_MAX_THREADS = 256, CT_APART = 128 };

// Only the host's thread changes it, while no other is working.
extern bool ct_engine_is_shared;

void ct_set_thread_number(int number);
int ct_look_up_thread_number(void);

// The host's thread is 0. Thread-local storage costs a call in a shared library, which ordinary
// work is spared.
static inline int ct_thread_number(void) {
  return __builtin_expect(ct_engine_is_shared, 0) ? ct_look_up_thread_number() : 0;
}

#endif
