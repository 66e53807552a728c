// Copies between the host and a GPU. An upload from ordinary memory would wait for all queued work,
// so it goes through pinned memory, and waits only if the whole ring of that is still to be read.
#include <string.h>

#include "cuda/gpu.h"

enum { SEGMENT_BYTES = 2 << 20 };

static bool check(unsigned status) {
  return ct_cuda_check(status, "copy to the GPU");
}

static bool prepare(ct_staging *s) {
  for (int i = 0; i < CT_SEGMENTS; i++) {
    ct_cu_event event = s->events[i];
    if (!event && !check(ct_cu.cuEventCreate_(&event, CT_CU_EVENT_DISABLE_TIMING)))
      return false;
    s->events[i] = event;
  }
  void *memory;
  if (!check(ct_cu.cuMemHostAlloc_(&memory, (size_t)CT_SEGMENTS * SEGMENT_BYTES, 0)))
    return false;
  s->memory = memory;
  return true;
}

static bool enter_next_segment(ct_staging *s) {
  int next = (s->segment + 1) % CT_SEGMENTS;
  if (!check(ct_cu.cuEventRecord_(s->events[s->segment], NULL)) ||
      !check(ct_cu.cuEventSynchronize_(s->events[next])))
    return false;
  s->segment = next;
  s->left = SEGMENT_BYTES;
  return true;
}

bool ct_gpu_upload(const ct_device *device, void *to, const void *from, int64_t bytes) {
  ct_staging *s = &((ct_gpu *)device)->staging;
  if (!ct_gpu_enter((const ct_gpu *)device) || (!s->memory && !prepare(s)))
    return false;
  for (int64_t done = 0, count; done < bytes; done += count) {
    if (s->left == 0 && !enter_next_segment(s))
      return false;
    char *stage = s->memory + (int64_t)(s->segment + 1) * SEGMENT_BYTES - s->left;
    count = ct_min(bytes - done, s->left);
    s->left -= ct_ceil_div(count, 64) * 64;
    memcpy(stage, (const char *)from + done, (size_t)count);
    if (!check(
            ct_cu.cuMemcpyHtoDAsync_((uintptr_t)to + (uint64_t)done, stage, (size_t)count, NULL)))
      return false;
  }
  return true;
}

bool ct_gpu_download(const ct_device *device, void *to, const void *from, int64_t bytes) {
  return ct_gpu_enter((const ct_gpu *)device) &&
         ct_cuda_check(ct_cu.cuMemcpyDtoH_(to, (uintptr_t)from, (size_t)bytes),
                       "copy from the GPU");
}
