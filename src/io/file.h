// Open files, and where written bytes go. A file belongs to the current scope, which closes it.
#ifndef CT_FILE_H
#define CT_FILE_H

#include "core/tensor.h"

// `report` is told now and then how many elements are done, and stops the work by returning false.
// It may be NULL.
typedef struct {
  bool (*report)(void *context, int64_t done);
  void *context;
} ct_progress;

// Reports, and looks for an interrupt.
bool ct_progress_to(ct_progress progress, int64_t done);

typedef struct {
  bool (*write)(void *context, const void *bytes, int64_t count);
  void *context;
} ct_sink;

typedef struct ct_file ct_file;

// Opens a file for reading or, with `append`, for writing at its end.
ct_file *ct_file_open(const char *path, bool append);
// Reads on all threads. It is an error if the file ends first.
bool ct_file_read(ct_file *file, int64_t offset, void *bytes, int64_t count);
// The same for bytes that are floats of `dtype`. Sets `saw_nonfinite` if one is NaN or infinite,
// which costs least while they are in the cache.
bool ct_file_read_floats(ct_file *file, int64_t offset, void *bytes, int64_t count, ct_dtype dtype,
                         bool *saw_nonfinite);
// Gives a buffer without data a private mapping of the file, which the system copies page by page
// as it is written. Returns false, with no error, where that cannot be done.
bool ct_file_map(ct_file *file, int64_t offset, ct_buffer *buffer);
// A hint that this many bytes will be written.
void ct_file_expect(ct_file *file, int64_t count);
ct_sink ct_file_sink(ct_file *file);
// Some systems report a failed write only here.
bool ct_file_close(ct_file *file);

// Whether `path` is a device, a pipe or the like, which cannot be replaced by renaming.
bool ct_path_is_special(const char *path);
// Waits until the contents of a file, or the names in a folder, are on the disk.
bool ct_path_sync(const char *path);

// Reverses the bytes of each item.
void ct_swap_bytes(void *items, int64_t count, int size);

static inline bool ct_is_big_endian(void) {
  return *(const uint8_t *)&(const uint16_t){1} == 0;
}

#endif
