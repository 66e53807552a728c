// The limits that Linux's control groups put on this process, as under Docker or Slurm.
#ifndef CT_CGROUP_H
#define CT_CGROUP_H

#include "core/status.h"

// INT64_MAX where there is no limit.
typedef struct {
  int64_t bytes, spare_bytes, cores;
} ct_limits;

// The tightest of the process's own groups and all above them, in either version of the interface.
// `root` goes before every path, and is "" but in tests.
ct_limits ct_cgroup_limits(const char *root);

// What follows `label` on the first line of a file that starts with it, in `line`; or NULL.
char *ct_read_line(const char *path, const char *label, char *line, int size);
// The same as a number.
int64_t ct_read_figure(const char *path, const char *label, int64_t otherwise);

#endif
