// What the files of the CUDA backend share. All work goes to a GPU's default stream, so it runs in
// order, and only a download or ct_device.finish waits for it.
#ifndef CT_CUDA_GPU_H
#define CT_CUDA_GPU_H

#include "core/memory.h"
#include "core/walk.h"
#include "cuda/api.h"
#include "cuda/cuda.h"
#include "cuda/kernels/arguments.h"

typedef struct ct_cached_block ct_cached_block;
typedef struct ct_cached_module ct_cached_module;

enum { CT_MODULE_BUCKETS = 1024, CT_WORKSPACE_BYTES = 4 << 20 };

typedef struct {
  ct_device device; // first, so that a pointer to it is one to the whole
  char name[16], model[128];
  int handle, capability, processors;
  int64_t memory;
  ct_cu_context context;
  ct_cublas_handle cublas;
  // For kernels that run a program, during which nothing may be allocated.
  void *workspace;
  ct_memory_stats stats;
  ct_collection_state collection;
  ct_cached_block *cached[CT_SIZE_CLASSES];
  ct_cached_module *modules[CT_MODULE_BUCKETS];
} ct_gpu;

static inline ct_gpu *ct_gpu_of(const ct_tensor *x) {
  return (ct_gpu *)ct_device_of(x);
}

// device.c

// Must precede calls into CUDA, since other code may have chosen another GPU.
bool ct_gpu_enter(const ct_gpu *gpu);

// memory.c

void *ct_gpu_alloc(const ct_device *device, int64_t bytes);
void ct_gpu_free(const ct_device *device, void *data, int64_t bytes);
bool ct_gpu_empty_cache(const ct_device *device);
// Device memory that belongs to the current scope.
void *ct_gpu_scratch(ct_gpu *gpu, int64_t count, ct_dtype dtype);

// launch.c

// The text of a kernel: definitions, then an #include from cuda/kernels.
typedef struct {
  size_t length;
  char text[32 << 10];
} ct_source;

void ct_source_start(ct_source *source);
void ct_source_add(ct_source *source, const char *format, ...) CT_PRINTF(2, 3);
// The C type that holds an element.
const char *ct_c_type(ct_dtype dtype);

// Compiles `source` if it is new, and starts its kernel `name` on `threads` threads or, since
// kernels loop, on fewer. Blocks are whole warps, and have CT_CUDA_BLOCK threads if that many run.
bool ct_gpu_launch(ct_gpu *gpu, const ct_source *source, const char *name, int64_t threads,
                   const void *arguments);
// The same for cuda/kernels/<family>.cuh, with T as the type of `dtype`.
bool ct_gpu_run(ct_gpu *gpu, const char *family, ct_dtype dtype, const char *name, int64_t threads,
                const void *arguments);

// program.c

// Adds evaluate() for `program` to `source`, and fills in its arguments. Array 0 is `out`, which
// may be NULL. Kernels take positions in runs of `width`, each starting at a multiple of `period`.
// Returns whether such runs can be read at once.
bool ct_gpu_translate(const ct_program *program, ct_order order, const ct_tensor *out, int width,
                      int64_t period, ct_source *source, ct_cuda_program *arguments);
void ct_gpu_copy_walk(const ct_walk *walk, int arrays, ct_cuda_walk *to);

// scan.c, sort.c: on dense device memory

bool ct_gpu_scan_memory(ct_gpu *gpu, ct_dtype dtype, ct_cuda_scan scan);
bool ct_gpu_sort_memory(ct_gpu *gpu, ct_dtype dtype, ct_cuda_sort sort);

// The table's functions. core/device.h says what each does.

bool ct_gpu_map(const ct_program *program, ct_tensor *out, bool in_place);
bool ct_gpu_reduce(const ct_program *program, const ct_reduction *reduction, ct_tensor *values,
                   ct_tensor *positions);
bool ct_gpu_matmul(const ct_tensor *a, const ct_tensor *b, const ct_epilogue *epilogue,
                   ct_tensor *out);
bool ct_gpu_random(const ct_draw *draw, ct_tensor *out);
bool ct_gpu_take(const ct_access *access, ct_tensor *out);
bool ct_gpu_put(const ct_access *access, const ct_tensor *values, bool accumulate);
bool ct_gpu_nonzero(const ct_tensor *mask, ct_tensor *out);
bool ct_gpu_argsort(const ct_tensor *x, bool descending, ct_tensor *out);
bool ct_gpu_search(const ct_tensor *sorted, const ct_tensor *values, bool right, ct_tensor *out);
bool ct_gpu_scan(const ct_tensor *x, int64_t length, int64_t stride, ct_reduce_kind kind,
                 ct_tensor *out);
bool ct_gpu_distances(const ct_tensor *a, const ct_tensor *b, const ct_tensor *const thresholds[2],
                      ct_tensor *out);
bool ct_gpu_update(const ct_update *update, ct_tensor *const state[1 + CT_MOMENTS],
                   const ct_tensor *grad);

#endif
