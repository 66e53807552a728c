// A caching allocator. Freeing device memory waits for the GPU, so blocks are kept until memory is
// short. A block can be handed out again at once: whatever uses it next runs later on the stream.
#include <stdlib.h>

#include "cuda/gpu.h"

struct ct_cached_block {
  void *data;
  int64_t bytes;
  ct_cached_block *next;
};

enum { SMALLEST = 512 };

static int64_t rounded(int64_t bytes, int *size_class) {
  return ct_round_to_class(ct_max(bytes, SMALLEST), size_class);
}

static void *take_cached(ct_gpu *gpu, int size_class) {
  ct_cached_block *block = gpu->cached[size_class];
  if (!block)
    return NULL;
  void *data = block->data;
  gpu->cached[size_class] = block->next;
  gpu->stats.cached_bytes -= block->bytes;
  free(block);
  return data;
}

static bool release_cached(ct_gpu *gpu, int size_class) {
  return ct_cuda_check(ct_cu.cuMemFree_((uintptr_t)take_cached(gpu, size_class)), "free memory");
}

bool ct_gpu_empty_cache(const ct_device *device) {
  ct_gpu *gpu = (ct_gpu *)device;
  bool going = ct_gpu_enter(gpu);
  for (int size_class = 0; size_class < CT_SIZE_CLASSES; size_class++) {
    while (going && gpu->cached[size_class])
      going = release_cached(gpu, size_class);
  }
  return going;
}

bool ct_gpu_made_room(ct_gpu *gpu, unsigned status, unsigned lack) {
  gpu->status = status;
  return status == lack && ct_gpu_empty_cache(&gpu->device);
}

// On Windows and in WSL2 the driver never refuses memory: past the size of the card, it spills into
// the host's. So before a new block, the largest cached ones go until it fits with some to spare
// for NVIDIA's libraries. `room` is what is then free.
static bool trim_cache(ct_gpu *gpu, int64_t bytes, int64_t *room) {
  size_t free_bytes, total;
  if (!ct_cuda_check(ct_cu.cuMemGetInfo_(&free_bytes, &total), "measure its memory"))
    return false;
  *room =
      ct_min((int64_t)free_bytes, gpu->memory - gpu->stats.live_bytes - gpu->stats.cached_bytes);
  for (int size_class = CT_SIZE_CLASSES - 1; size_class >= 0; size_class--) {
    while (*room < bytes + gpu->memory / 16 && gpu->cached[size_class]) {
      *room += gpu->cached[size_class]->bytes;
      if (!release_cached(gpu, size_class))
        return false;
    }
  }
  return true;
}

// Unless it `insists`, it does not ask the driver for more than is free.
static void *cached_or_new(ct_gpu *gpu, int64_t bytes, int size_class, bool insists) {
  void *data = take_cached(gpu, size_class);
  ct_cu_address address = 0;
  int64_t room;
  if (data || !ct_gpu_enter(gpu) || !trim_cache(gpu, bytes, &room) ||
      !ct_cuda_check(room < bytes && !insists ? CT_CUDA_ERROR_OUT_OF_MEMORY
                                              : ct_cu.cuMemAlloc_(&address, (size_t)bytes),
                     "allocate memory"))
    return data;
  return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

void *ct_gpu_alloc(const ct_device *device, int64_t request) {
  ct_gpu *gpu = (ct_gpu *)device;
  int size_class;
  int64_t bytes = rounded(request, &size_class);
  if (!gpu->cached[size_class])
    ct_collect_if_due(&gpu->collection, &gpu->stats, bytes, gpu->memory / 64);
  void *data = cached_or_new(gpu, bytes, size_class, false);
  // A minor collection, a full one, and last the cache.
  for (int step = 0; step < 3 && !data && ct_last_status() == CT_ERROR_MEMORY; step++) {
    if (step < 2)
      ct_collect(&gpu->collection, &gpu->stats, step == 1);
    else if (!ct_gpu_empty_cache(device))
      return NULL;
    data = cached_or_new(gpu, bytes, size_class, step == 2);
  }
  if (!data && ct_last_status() == CT_ERROR_MEMORY)
    ct_set_error(CT_ERROR_MEMORY,
                 "Cannot allocate %s on %s: tensors hold %s of its %s.\nRemove "
                 "tensors you no longer need, or use a smaller size or dtype.",
                 ct_bytes_text(bytes).text, gpu->name, ct_bytes_text(gpu->stats.live_bytes).text,
                 ct_bytes_text(gpu->memory).text);
  gpu->stats.live_bytes += data ? bytes : 0;
  return data;
}

// Calls nothing of CUDA's, so it cannot fail, and is safe in a forked child.
void ct_gpu_free(const ct_device *device, void *data, int64_t request) {
  ct_gpu *gpu = (ct_gpu *)device;
  int size_class;
  int64_t bytes = rounded(request, &size_class);
  ct_cached_block *block = malloc(sizeof *block);
  if (!block)
    return; // it stays live
  *block = (ct_cached_block){data, bytes, gpu->cached[size_class]};
  gpu->cached[size_class] = block;
  gpu->stats.cached_bytes += bytes;
  gpu->stats.live_bytes -= bytes;
  ct_note_free(&gpu->collection, &gpu->stats);
}

void *ct_gpu_scratch(ct_gpu *gpu, int64_t count, ct_dtype dtype) {
  ct_tensor *x = ct_empty(&gpu->device, dtype, &(ct_shape){1, {count}}, ct_row_major());
  return x ? ct_data(x) : NULL;
}
