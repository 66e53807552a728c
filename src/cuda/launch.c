// Starting kernels. Modules are cached by their source, which holds no size, address or scalar.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/gpu.h"

enum { BLOCKS_PER_PROCESSOR = 64 };

struct ct_cached_module {
  ct_cached_module *next;
  ct_cu_module module;
  char source[];
};

void ct_source_start(ct_source *source) {
  source->length = 0;
  ct_source_add(source, "#include \"cuda/kernels/common.cuh\"\n");
}

// The buffer holds the longest program. Text that did not fit would not compile.
void ct_source_add(ct_source *source, const char *format, ...) {
  size_t room = sizeof source->text - source->length;
  va_list values;
  va_start(values, format);
  int added = vsnprintf(source->text + source->length, room, format, values);
  va_end(values);
  source->length += (size_t)ct_min(added, (int64_t)room - 1);
}

const char *ct_c_type(ct_dtype dtype) {
  static const char *const types[] = {"uint8_t", "uint8_t",  "int8_t", "int16_t", "int32_t",
                                      "int64_t", "uint16_t", "float",  "double",  "uint16_t"};
  return types[dtype];
}

static ct_cu_module module_for(ct_gpu *gpu, const ct_source *source) {
  uint64_t hash = ct_hash_bytes(source->text, source->length);
  ct_cached_module **bucket = &gpu->modules[hash % CT_MODULE_BUCKETS], *entry = *bucket;
  while (entry && strcmp(entry->source, source->text) != 0)
    entry = entry->next;
  if (entry)
    return entry->module;
  entry = ct_object_alloc(sizeof *entry + source->length + 1);
  if (!entry || !ct_gpu_build(gpu, source->text, &entry->module)) {
    free(entry);
    return NULL;
  }
  memcpy(entry->source, source->text, source->length + 1);
  entry->next = *bucket;
  *bucket = entry;
  return entry->module;
}

bool ct_gpu_launch(ct_gpu *gpu, const ct_source *source, const char *name, int64_t threads,
                   const void *arguments) {
  ct_cu_module module = ct_gpu_enter(gpu) ? module_for(gpu, source) : NULL;
  ct_cu_function function;
  int64_t block = ct_min(ct_ceil_div(threads, CT_CUDA_WARP) * CT_CUDA_WARP, CT_CUDA_BLOCK);
  int64_t grid = ct_min(ct_ceil_div(threads, block), gpu->processors * BLOCKS_PER_PROCESSOR);
  const unsigned lack = CT_CUDA_ERROR_OUT_OF_MEMORY;
  void *parameters[] = {(void *)arguments};
  return module &&
         ct_cuda_check(CT_WITH_ROOM(gpu, lack, ct_cu.cuModuleGetFunction_(&function, module, name)),
                       "find a kernel") &&
         ct_cuda_check(
             CT_WITH_ROOM(gpu, lack,
                          ct_cu.cuLaunchKernel_(function, (unsigned)grid, 1, 1, (unsigned)block, 1,
                                                1, 0, NULL, parameters, NULL)),
             "start a kernel");
}

bool ct_gpu_run(ct_gpu *gpu, const char *family, ct_dtype dtype, const char *name, int64_t threads,
                const void *arguments) {
  ct_source source;
  ct_source_start(&source);
  ct_source_add(&source, "typedef %s T;\n#include \"cuda/kernels/%s.cuh\"\n", ct_c_type(dtype),
                family);
  return ct_gpu_launch(gpu, &source, name, threads, arguments);
}
