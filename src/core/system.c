// NOLINTNEXTLINE(bugprone-reserved-identifier)
#define _DEFAULT_SOURCE // MAP_ANONYMOUS and madvise() under -std=c11
#include "core/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/shape.h"

#ifdef _WIN32
#include <windows.h>

static MEMORYSTATUSEX memory_status(void) {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status;
}

int64_t ct_system_memory(void) {
  return (int64_t)memory_status().ullTotalPageFile;
}

int64_t ct_system_memory_available(void) {
  return (int64_t)memory_status().ullAvailPageFile;
}

int ct_system_cores(void) {
  return (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

void *ct_pages_alloc(size_t bytes) {
  return VirtualAlloc(NULL, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
}

void ct_pages_free(void *pages, size_t bytes) {
  (void)bytes;
  VirtualFree(pages, 0, MEM_RELEASE);
}

#else
#include <sys/mman.h>
#include <unistd.h>

// The number after `label` on the first line of a file that starts with it.
static int64_t read_figure(const char *path, const char *label, int64_t otherwise) {
  FILE *file = fopen(path, "r");
  if (!file)
    return otherwise;
  char line[256];
  int64_t figure = otherwise;
  while (fgets(line, sizeof line, file)) {
    if (strncmp(line, label, strlen(label)) == 0) {
      char *start = line + strlen(label), *end;
      long long value = strtoll(start, &end, 10);
      figure = end > start ? value : otherwise;
      break;
    }
  }
  fclose(file);
  return figure;
}

int64_t ct_system_memory(void) {
  static int64_t total;
  if (!total) {
    total = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    total += 1024 * read_figure("/proc/meminfo", "SwapTotal:", 0);
    total = ct_min(total, read_figure("/sys/fs/cgroup/memory.max", "", total));
    total = ct_min(total, read_figure("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", total));
  }
  return total;
}

int64_t ct_system_memory_available(void) {
  return 1024 * (read_figure("/proc/meminfo", "MemAvailable:", ct_system_memory() / 1024) +
                 read_figure("/proc/meminfo", "SwapFree:", 0));
}

int ct_system_cores(void) {
  static int cores;
  if (!cores)
    cores = (int)ct_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
  return cores;
}

void *ct_pages_alloc(size_t bytes) {
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return NULL;
  ct_pages_prefer_huge(pages, bytes);
  return pages;
}

void ct_pages_free(void *pages, size_t bytes) {
  munmap(pages, bytes);
}
#endif

void ct_pages_prefer_huge(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
  size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = (page - (uintptr_t)start % page) % page;
  if (bytes >= (size_t)2 << 20)
    madvise((char *)start + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
#else
  (void)start;
  (void)bytes;
#endif
}
