// NOLINTNEXTLINE(bugprone-reserved-identifier)
#define _GNU_SOURCE // MAP_ANONYMOUS, madvise() and sched_getaffinity() under -std=c11
#include "core/system.h"

#include <pthread.h> // clock_gettime() on Windows
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/cgroup.h"
#include "core/shape.h"

int64_t ct_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t ct_thread_nanoseconds(void) {
  struct timespec used = {0};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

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

bool ct_system_is_forked(void) {
  return false;
}

void *ct_pages_alloc(size_t bytes) {
  return VirtualAlloc(NULL, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
}

void ct_pages_free(void *pages, size_t bytes) {
  MEMORY_BASIC_INFORMATION part, first, second = {0};
  VirtualFree(pages, bytes, MEM_DECOMMIT);
  // The addresses can be released only as a whole, once none of their pages is left.
  if (!VirtualQuery(pages, &part, sizeof part) ||
      !VirtualQuery(part.AllocationBase, &first, sizeof first) || first.State != MEM_RESERVE)
    return;
  VirtualQuery((char *)first.BaseAddress + first.RegionSize, &second, sizeof second);
  if (second.State == MEM_FREE || second.AllocationBase != part.AllocationBase)
    VirtualFree(part.AllocationBase, 0, MEM_RELEASE);
}

#else
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// Returns the limit on the address space, which `ulimit -v` sets.
static int64_t address_space(void) {
  struct rlimit limit;
  bool is_limited = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < INT64_MAX;
  return is_limited ? (int64_t)limit.rlim_cur : INT64_MAX;
}

int64_t ct_system_memory(void) {
  static int64_t total;
  if (!total) {
    total = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    total += 1024 * ct_read_figure("/proc/meminfo", "SwapTotal:", 0);
    total = ct_min(ct_min(total, ct_cgroup_limits("").bytes), address_space());
  }
  return total;
}

int64_t ct_system_memory_available(void) {
  int64_t spare =
      1024 * (ct_read_figure("/proc/meminfo", "MemAvailable:", ct_system_memory() / 1024) +
              ct_read_figure("/proc/meminfo", "SwapFree:", 0));
  spare = ct_min(spare, ct_cgroup_limits("").spare_bytes);
  return ct_max(
      ct_min(spare, address_space() - 1024 * ct_read_figure("/proc/self/status", "VmSize:", 0)), 0);
}

int ct_system_cores(void) {
  static int cores;
  if (!cores)
    cores = (int)ct_max(ct_min(sysconf(_SC_NPROCESSORS_ONLN), ct_cgroup_limits("").cores), 1);
  return cores;
}

// The kernel's flags are the seventh field after the program's name, which is in parentheses.
bool ct_system_is_forked(void) {
  enum { PF_FORKNOEXEC = 0x40 };
  char line[512];
  const char *field =
      ct_read_line("/proc/self/stat", "", line, sizeof line) ? strrchr(line, ')') : NULL;
  for (int i = 0; field && i < 7; i++)
    field = strchr(field + 1, ' ');
  return field && (strtoul(field, NULL, 10) & PF_FORKNOEXEC) != 0;
}

static char *map_pages(size_t bytes) {
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return NULL;
  ct_pages_prefer_huge(pages, bytes);
  return pages;
}

// A block of a few megabytes would get few huge pages or none, and reading a network's weights from
// small pages takes up to half as long again. So such blocks are cut in turn from a large mapping,
// whose rest takes no memory while it is untouched. A thread that finds another here does without.
void *ct_pages_alloc(size_t bytes) {
  enum { LARGEST_CUT = 8 << 20, MAPPING = 64 << 20 };
  static atomic_flag is_busy = ATOMIC_FLAG_INIT;
  static char *rest;
  static size_t rest_bytes;
  if (bytes > LARGEST_CUT || atomic_flag_test_and_set(&is_busy))
    return map_pages(bytes);
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), cut = (bytes + page - 1) / page * page;
  if (rest_bytes < cut) {
    if (rest_bytes > 0)
      munmap(rest, rest_bytes);
    rest = map_pages(MAPPING);
    rest_bytes = rest ? MAPPING : 0;
  }
  char *pages = rest;
  if (pages) {
    rest += cut;
    rest_bytes -= cut;
  }
  atomic_flag_clear(&is_busy);
  return pages ? pages : map_pages(bytes);
}

void ct_pages_free(void *pages, size_t bytes) {
  munmap(pages, bytes);
}
#endif

int ct_system_usable_cores(void) {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return (int)ct_min(CPU_COUNT(&allowed), ct_system_cores());
#endif
  return ct_system_cores();
}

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
