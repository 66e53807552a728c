// Compiling kernels with NVRTC, and starting them. Modules are cached by their source, which holds
// no size, address or scalar.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/scope.h"
#include "cuda/gpu.h"

// The files that kernels include, which cuda/embed.sh lists: a name, its lines and a NULL for each.
static const char *const embedded[] = {
#include "cuda/embedded.inc"
    NULL};

enum { MAX_FILES = 40, BLOCKS_PER_PROCESSOR = 64 };

static const char *file_names[MAX_FILES], *file_texts[MAX_FILES];
static int file_count;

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

// Lines are stored apart because C promises no string of over 4,095 bytes.
static bool join_files(void) {
  if (file_count > 0)
    return true;
  size_t size = 0;
  for (size_t i = 0; i < sizeof embedded / sizeof *embedded; i++)
    size += 1 + (embedded[i] ? strlen(embedded[i]) : 0);
  char *to = ct_object_alloc(size);
  for (const char *const *line = embedded; to && *line && file_count < MAX_FILES; line++) {
    file_names[file_count] = *line++;
    file_texts[file_count++] = to;
    for (; *line; line++)
      to += snprintf(to, strlen(*line) + 2, "%s\n", *line);
    to++;
  }
  return to != NULL;
}

static bool check_nvrtc(unsigned status) {
  return status == 0 ||
         CT_FAIL(CT_ERROR_DEVICE, "NVRTC failed: %s.", ct_cu.nvrtcGetErrorString_(status));
}

// The latest that NVRTC knows and the GPU can run, or 0.
static int choose_architecture(const ct_gpu *gpu) {
  int count = 0, best = 0;
  int *known = check_nvrtc(ct_cu.nvrtcGetNumSupportedArchs_(&count))
                   ? ct_workspace(count + 1, sizeof *known)
                   : NULL;
  if (!known || !check_nvrtc(ct_cu.nvrtcGetSupportedArchs_(known)))
    return 0;
  for (int i = 0; i < count; i++)
    best = known[i] <= gpu->capability && known[i] > best && known[i] >= 70 ? known[i] : best;
  if (best == 0)
    ct_set_error(CT_ERROR_DEVICE,
                 "The %s has compute capability %.1f. ctensor needs 7.0 with CUDA 12, or 7.5.",
                 gpu->model, gpu->capability / 10.0);
  return best;
}

// Machine code, or for a GPU that is newer than NVRTC, PTX for the driver to finish.
static char *compile(ct_nvrtc_program program, int architecture, bool is_exact) {
  char target[48];
  snprintf(target, sizeof target, "--gpu-architecture=%s_%d", is_exact ? "sm" : "compute",
           architecture);
  // Without contraction, each step rounds as it does on the CPU.
  const char *options[] = {target, "--std=c++17", "--fmad=false",
                           "--device-as-default-execution-space"};
  unsigned status = ct_cu.nvrtcCompileProgram_(program, 4, options);
  size_t size;
  char *text = NULL;
  if (status != 0) {
    if (check_nvrtc(ct_cu.nvrtcGetProgramLogSize_(program, &size)) &&
        (text = ct_workspace((int64_t)size + 1, 1)) &&
        check_nvrtc(ct_cu.nvrtcGetProgramLog_(program, text)))
      ct_set_error(CT_ERROR_DEVICE, "NVRTC could not compile a kernel: %s.\n%.800s",
                   ct_cu.nvrtcGetErrorString_(status), text);
    return NULL;
  }
  bool is_read =
      check_nvrtc((is_exact ? ct_cu.nvrtcGetCUBINSize_ : ct_cu.nvrtcGetPTXSize_)(program, &size)) &&
      (text = ct_workspace((int64_t)size + 1, 1)) &&
      check_nvrtc((is_exact ? ct_cu.nvrtcGetCUBIN_ : ct_cu.nvrtcGetPTX_)(program, text));
  return is_read ? text : NULL;
}

static bool build(ct_gpu *gpu, const char *source, ct_cu_module *module) {
  ct_nvrtc_program program;
  int architecture = join_files() ? choose_architecture(gpu) : 0;
  if (architecture == 0 || !check_nvrtc(ct_cu.nvrtcCreateProgram_(
                               &program, source, "kernel.cu", file_count, file_texts, file_names)))
    return false;
  const char *image = compile(program, architecture, architecture == gpu->capability);
  if (!check_nvrtc(ct_cu.nvrtcDestroyProgram_(&program)) || !image)
    return false;
  unsigned status = ct_cu.cuModuleLoadData_(module, image);
  if (status == CT_CUDA_ERROR_OUT_OF_MEMORY && ct_gpu_empty_cache(&gpu->device))
    status = ct_cu.cuModuleLoadData_(module, image);
  return ct_cuda_check(status, "load a kernel");
}

static ct_cu_module module_for(ct_gpu *gpu, const ct_source *source) {
  uint32_t hash = 0;
  for (size_t i = 0; i < source->length; i++)
    hash = 33 * hash + (uint8_t)source->text[i];
  ct_cached_module **bucket = &gpu->modules[hash % CT_MODULE_BUCKETS], *entry = *bucket;
  while (entry && strcmp(entry->source, source->text) != 0)
    entry = entry->next;
  if (entry)
    return entry->module;
  entry = ct_object_alloc(sizeof *entry + source->length + 1);
  if (!entry || !build(gpu, source->text, &entry->module)) {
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
  return module &&
         ct_cuda_check(ct_cu.cuModuleGetFunction_(&function, module, name), "find a kernel") &&
         ct_cuda_check(ct_cu.cuLaunchKernel_(function, (unsigned)grid, 1, 1, (unsigned)block, 1, 1,
                                             0, NULL, (void *[]){(void *)arguments}, NULL),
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
