// NOLINTBEGIN(bugprone-reserved-identifier)
#define _GNU_SOURCE // fallocate() and pread() under -std=c11
#define _FILE_OFFSET_BITS 64
// NOLINTEND(bugprone-reserved-identifier)
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef _WIN32
#include <io.h>
#else
#include <sys/mman.h>
#endif

#include "core/device.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "core/scope.h"
#include "core/shape.h"

#ifndef O_BINARY
#define O_BINARY 0
#endif

// The most that one system call moves.
enum { SLICE = 1 << 20, END_OF_FILE = -1 };

struct ct_file {
  int descriptor;
};

bool ct_progress_to(ct_progress progress, int64_t done) {
  return ct_keep_going() && (!progress.report || progress.report(progress.context, done));
}

static bool fail(const char *action, int cause) {
  return CT_FAIL(CT_ERROR_FILE, "Cannot %s the file: %s.", action,
                 cause == END_OF_FILE ? "it ends too early" : strerror(cause));
}

static void release(void *object) {
  ct_file *file = object;
  if (file->descriptor >= 0)
    close(file->descriptor);
  free(file);
}

ct_file *ct_file_open(const char *path, bool append) {
  ct_file *file = ct_object_alloc(sizeof *file);
  if (!file)
    return NULL;
  file->descriptor = open(path, O_BINARY | (append ? O_WRONLY | O_APPEND : O_RDONLY));
  bool is_open = file->descriptor >= 0 || fail("open", errno);
  return ct_scope_own(file, release) && is_open ? file : NULL;
}

bool ct_file_close(ct_file *file) {
  int status = close(file->descriptor);
  file->descriptor = -1;
  return status == 0 || fail("write", errno);
}

typedef struct {
  int descriptor;
  int64_t offset, count;
  char *bytes;
  int *causes; // for each thread, 0 or the cause of its failure
  ct_dtype dtype;
  bool *saw_nonfinite; // or NULL
} read_job;

static int64_t read_at(int descriptor, char *bytes, int64_t count, int64_t offset) {
#ifdef _WIN32
  return _lseeki64(descriptor, offset, SEEK_SET) < 0 ? -1
                                                     : read(descriptor, bytes, (unsigned)count);
#else
  return pread(descriptor, bytes, (size_t)count, (off_t)offset);
#endif
}

static void read_slice(const read_job *job, int64_t at, int64_t last, int thread) {
  while (at < last && !job->causes[thread]) {
    int64_t got = read_at(job->descriptor, job->bytes + at, last - at, job->offset + at);
    if (got > 0)
      at += got;
    else if (got == 0 || errno != EINTR)
      job->causes[thread] = got == 0 ? END_OF_FILE : errno;
  }
}

static void read_slices(const void *data, int64_t begin, int64_t end, int thread) {
  const read_job *job = data;
  for (int64_t at = begin * SLICE; at < end * SLICE; at += SLICE) {
    int64_t count = ct_min(SLICE, job->count - at);
    read_slice(job, at, at + count, thread);
    if (job->saw_nonfinite && !job->causes[thread] &&
        ct_cpu.has_nonfinite(job->bytes + at, job->dtype, count / ct_dtype_size(job->dtype)))
      __atomic_store_n(job->saw_nonfinite, true, __ATOMIC_RELAXED);
  }
}

bool ct_file_read(ct_file *file, int64_t offset, void *bytes, int64_t count) {
  return ct_file_read_floats(file, offset, bytes, count, CT_AUTO, NULL);
}

bool ct_file_read_floats(ct_file *file, int64_t offset, void *bytes, int64_t count, ct_dtype dtype,
                         bool *saw_nonfinite) {
  int causes[CT_MAX_THREADS] = {0};
  ct_work work = ct_work_of(ct_ceil_div(count, SLICE), SLICE / 4);
#ifdef _WIN32
  work.threads = 1; // threads would share the file's one position
#endif
  if (!ct_parallel(
          work, read_slices,
          &(read_job){file->descriptor, offset, count, bytes, causes, dtype, saw_nonfinite}))
    return false;
  for (int thread = 0; thread < work.threads; thread++) {
    if (causes[thread])
      return fail("read", causes[thread]);
  }
  return true;
}

#ifdef _WIN32
// Nothing is mapped on Windows, where a file cannot be replaced while it is mapped.
bool ct_file_map(ct_file *file, int64_t offset, ct_buffer *buffer) {
  (void)file, (void)offset, (void)buffer;
  return false;
}
#else
static void unmap(void *context) {
  const ct_buffer *buffer = context;
  size_t skipped = (uintptr_t)buffer->data % (size_t)sysconf(_SC_PAGESIZE);
  munmap((char *)buffer->data - skipped, (size_t)buffer->bytes + skipped);
}

bool ct_file_map(ct_file *file, int64_t offset, ct_buffer *buffer) {
  int64_t skipped = offset % sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, (size_t)(buffer->bytes + skipped), PROT_READ | PROT_WRITE, MAP_PRIVATE,
                     file->descriptor, (off_t)(offset - skipped));
  if (pages == MAP_FAILED)
    return false;
  buffer->data = pages + skipped;
  buffer->lender = (ct_lender){unmap, buffer};
  return true;
}
#endif

// The file's blocks are reserved in advance. Otherwise ext4 would write the whole file to the disk
// before it lets a rename replace another file with it.
void ct_file_expect(ct_file *file, int64_t count) {
#ifdef FALLOC_FL_KEEP_SIZE
  fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, lseek(file->descriptor, 0, SEEK_END), count);
#endif
  (void)file, (void)count;
}

static bool write_all(void *context, const void *bytes, int64_t count) {
  const ct_file *file = context;
  for (int64_t at = 0; at < count;) {
    int64_t written =
        write(file->descriptor, (const char *)bytes + at, (unsigned)ct_min(count - at, 64 * SLICE));
    if (written < 0 && errno != EINTR)
      return fail("write", errno);
    at += ct_max(written, 0);
  }
  return true;
}

ct_sink ct_file_sink(ct_file *file) {
  return (ct_sink){write_all, file};
}

bool ct_path_is_special(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static int sync_descriptor(int descriptor) {
#ifdef _WIN32
  return _commit(descriptor);
#else
#ifdef F_FULLFSYNC
  // On macOS, fsync() leaves the bytes in the drive's cache. Network drives refuse this request.
  if (fcntl(descriptor, F_FULLFSYNC) == 0)
    return 0;
#endif
  return fsync(descriptor);
#endif
}

bool ct_path_sync(const char *path) {
  struct stat status;
  if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
    // Windows opens no folder, and other systems need not sync one, so a failure is no error.
    int folder = open(path, O_RDONLY);
    if (folder >= 0) {
      sync_descriptor(folder);
      close(folder);
    }
    return true;
  }
  ct_file *file = ct_file_open(path, true);
  if (!file)
    return false;
  int cause;
  do
    cause = sync_descriptor(file->descriptor) == 0 ? 0 : errno;
  while (cause == EINTR);
  // EINVAL and ENOTSUP come from a file system that cannot sync, which is no failure.
  bool is_done = cause == 0 || cause == EINVAL || cause == ENOTSUP;
  return is_done ? ct_file_close(file) : fail("write", cause);
}

void ct_swap_bytes(void *items, int64_t count, int size) {
  for (uint8_t *item = items; count > 0; count--, item += size) {
    for (int i = 0; i < size / 2; i++) {
      uint8_t byte = item[i];
      item[i] = item[size - 1 - i];
      item[size - 1 - i] = byte;
    }
  }
}
