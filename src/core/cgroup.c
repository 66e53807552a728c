#include "core/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/shape.h"

enum { LINE = 1024, PATH = 4096 };

char *ct_read_line(const char *path, const char *label, char *line, int size) {
  FILE *file = fopen(path, "r");
  char *rest = NULL;
  while (file && !rest && fgets(line, size, file))
    rest = strncmp(line, label, strlen(label)) == 0 ? line + strlen(label) : NULL;
  if (file)
    fclose(file);
  return rest;
}

static int64_t figure_in(const char *text, int64_t otherwise) {
  char *end = NULL;
  long long value = text ? strtoll(text, &end, 10) : 0;
  return text && end > text ? value : otherwise;
}

int64_t ct_read_figure(const char *path, const char *label, int64_t otherwise) {
  char line[LINE];
  return figure_in(ct_read_line(path, label, line, sizeof line), otherwise);
}

// The names in version 1 of the interface, and in version 2.
typedef struct {
  const char *limit, *usage, *cache[2], *quota, *period;
} file_names;

static const file_names versions[] = {
    {"memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_inactive_file ", "total_active_file "},
     "cpu.cfs_quota_us",
     "cpu.cfs_period_us"},
    {"memory.max", "memory.current", {"inactive_file ", "active_file "}, "cpu.max", "cpu.max"}};

static char *line_of(const char *folder, const char *name, const char *label, char line[LINE]) {
  char path[PATH + 64];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return ct_read_line(path, label, line, LINE);
}

static void tighten(ct_limits *limits, const char *folder, const file_names *names) {
  char line[LINE];
  // Version 1 writes a huge number for no limit.
  int64_t bytes = figure_in(line_of(folder, names->limit, "", line), INT64_MAX);
  if (bytes < INT64_MAX / 2) {
    // Cached files count as used, but are dropped before a process is killed.
    int64_t used = figure_in(line_of(folder, names->usage, "", line), 0);
    for (int i = 0; i < 2; i++)
      used -= figure_in(line_of(folder, "memory.stat", names->cache[i], line), 0);
    limits->bytes = ct_min(limits->bytes, bytes);
    limits->spare_bytes = ct_min(limits->spare_bytes, bytes - ct_max(used, 0));
  }
  int64_t quota = figure_in(line_of(folder, names->quota, "", line), 0);
  const char *text = quota > 0 ? line_of(folder, names->period, "", line) : NULL;
  int64_t period = figure_in(text && strchr(text, ' ') ? strchr(text, ' ') : text, 0);
  if (period > 0)
    limits->cores = ct_min(limits->cores, ct_ceil_div(quota, period));
}

// Each line is "number:controllers:group", without controllers in version 2. Inside a container,
// the group's own folder may be missing, and the top folder stands for it.
ct_limits ct_cgroup_limits(const char *root) {
  ct_limits limits = {INT64_MAX, INT64_MAX, INT64_MAX};
  char folder[PATH], line[LINE];
  snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
  FILE *groups = fopen(folder, "r");
  while (groups && fgets(line, sizeof line, groups)) {
    char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group)
      continue;
    *group++ = '\0';
    group[strcspn(group, "\n")] = '\0';
    if (*controllers && !strstr(controllers, "memory") && !strstr(controllers, "cpu"))
      continue;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
      *end = '\0';
      snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
      tighten(&limits, folder, &versions[!*controllers]);
    }
  }
  if (groups)
    fclose(groups);
  return limits;
}
