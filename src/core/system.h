// What the engine needs from the operating system.
#ifndef CT_SYSTEM_H
#define CT_SYSTEM_H

#include "core/status.h"

// Bytes this process may use at most, and bytes it could take now without being killed.
int64_t ct_system_memory(void);
int64_t ct_system_memory_available(void);
// The machine's cores, or as many as its CPU quota pays for.
int ct_system_cores(void);
// Those of them that this process may run on.
int ct_system_usable_cores(void);
// Whether this process was made by fork() and has not run a new program since. Linux only.
bool ct_system_is_forked(void);

// On a clock that never goes back.
int64_t ct_nanoseconds(void);
// The processor time that the calling thread has used.
int64_t ct_thread_nanoseconds(void);

// Pages straight from the system, which takes them back when they are freed, also in parts.
void *ct_pages_alloc(size_t bytes);
void ct_pages_free(void *pages, size_t bytes);
// Asks for huge pages under memory that is about to be written for the first time.
void ct_pages_prefer_huge(void *start, size_t bytes);

#endif
