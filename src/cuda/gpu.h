// What the files of the CUDA backend share. All work goes to a GPU's default stream, so it runs in
// order, and only a download or ct_device.finish waits for it.
#ifndef CT_CUDA_GPU_H
#define CT_CUDA_GPU_H

#include "core/collection.h"
#include "core/walk.h"
#include "cuda/api.h"
#include "cuda/cuda.h"
#include "cuda/kernels/arguments.h"

typedef struct ct_cached_block ct_cached_block;
typedef struct ct_cached_module ct_cached_module;

enum {
  CT_MODULE_BUCKETS = 1024,
  CT_WORKSPACE_BYTES = 4 << 20,
  CT_SEGMENTS = 8,
  CT_FOURIER_PLANS = 16
};

// A ring of pinned host memory. An event marks the end of the copies from each segment.
typedef struct {
  char *memory;
  ct_cu_event events[CT_SEGMENTS];
  int segment;
  int64_t left;
} ct_staging;

// It is unused while `n` is 0.
typedef struct {
  int64_t n, lines;
  ct_dtype dtype;
  int handle;
  size_t work_bytes;
} ct_fourier_plan;

// The descriptors are filled in anew for each call.
typedef struct {
  ct_cudnn_handle handle;
  ct_cudnn_image image, output;
  ct_cudnn_filter weight;
  ct_cudnn_sweep sweep;
  bool is_useless;
  int64_t calls; // that it has taken
} ct_cudnn_state;

// Optimizer steps that have not been launched yet.
typedef struct {
  ct_cuda_updates arguments;
  ct_dtype dtype;
  ct_cu_function function;
} ct_held_updates;

typedef struct {
  ct_device device; // first, so that a pointer to it is one to the whole
  char name[16], model[128];
  int handle, capability, processors;
  int architecture; // the one to compile for, or 0 if NVRTC has none that fits
  unsigned status;  // see CT_WITH_ROOM
  int64_t memory;
  ct_cu_context context;
  ct_cublas_handle cublas;
  ct_cusolver_handle cusolver;
  unsigned used_factorings; // a bit for each kind
  ct_cudnn_state cudnn;
  // For kernels that run a program, during which nothing may be allocated. A ct_cuda_complaint
  // follows it.
  void *workspace;
  bool is_complaint_blank, may_complain;
  ct_held_updates updates;
  ct_staging staging;
  ct_fourier_plan plans[CT_FOURIER_PLANS]; // the latest first
  ct_memory_stats stats;
  ct_collection_state collection;
  ct_cached_block *cached[CT_SIZE_CLASSES];
  ct_cached_module *modules[CT_MODULE_BUCKETS];
} ct_gpu;

static inline ct_gpu *ct_gpu_of(const ct_tensor *x) {
  return (ct_gpu *)ct_device_of(x);
}

// `x` may be NULL.
static inline void *ct_gpu_data(const ct_tensor *x) {
  return x ? ct_data(x) : NULL;
}

// Whether kernels may use those of kernels/ptx.cuh.
static inline bool ct_gpu_has_matrix_instructions(const ct_gpu *gpu) {
  return gpu->architecture >= 80;
}

// device.c

// Fails in a forked child.
bool ct_gpu_check_process(void);
// Must precede calls into CUDA, since other code may have chosen another GPU, and since work that
// has been held back must go first.
bool ct_gpu_enter(ct_gpu *gpu);

// memory.c

void *ct_gpu_alloc(const ct_device *device, int64_t bytes);
void ct_gpu_free(const ct_device *device, void *data, int64_t bytes);
bool ct_gpu_empty_cache(const ct_device *device);
// Device memory that belongs to the current scope.
void *ct_gpu_scratch(ct_gpu *gpu, int64_t count, ct_dtype dtype);
// How many elements of a large intermediate result a layer holds at a time.
static inline int64_t ct_gpu_budget(const ct_gpu *gpu, ct_dtype dtype) {
  return gpu->memory / 256 / ct_dtype_size(dtype);
}

// The status of `call`, which is made again after emptying the cache if it gave `lack`. NVIDIA's
// libraries load lazily, so the first use of anything can need memory.
#define CT_WITH_ROOM(gpu, lack, call) (ct_gpu_made_room(gpu, call, lack) ? (call) : (gpu)->status)
bool ct_gpu_made_room(ct_gpu *gpu, unsigned status, unsigned lack);

// transfer.c

bool ct_gpu_upload(const ct_device *device, void *to, const void *from, int64_t bytes);
bool ct_gpu_download(const ct_device *device, void *to, const void *from, int64_t bytes);

// Within the GPU.
bool ct_gpu_copy_bytes(ct_gpu *gpu, void *to, const void *from, int64_t bytes);
// Where a kernel reports a bad label. The next wait for the GPU looks there, and fails if it has.
ct_cuda_complaint *ct_gpu_await_complaint(ct_gpu *gpu);
bool ct_gpu_finish(const ct_device *device);

// compiler.c

// Loads the NVRTC that serves the most GPUs, and sets their architectures. Returns its major
// version, or 0 if it serves none.
int ct_gpu_choose_compiler(ct_gpu *gpus, int count, int newest);
bool ct_gpu_check_architecture(const ct_gpu *gpu);
bool ct_gpu_build(ct_gpu *gpu, const char *source, ct_cu_module *module);

// store.c: compiled kernels on disk. It never fails: a file that cannot be written is left out, and
// one that is damaged is not found.

uint64_t ct_hash_bytes(const void *bytes, size_t count);
void ct_open_kernel_store(void);
// The image belongs to the current scope.
const char *ct_stored_kernel(const char *key);
void ct_store_kernel(const char *key, const char *image, size_t size);

// launch.c

// The text of a kernel: definitions, then an #include from cuda/kernels.
typedef struct {
  size_t length;
  char text[32 << 10];
} ct_source;

void ct_source_start(ct_source *source);
void ct_source_add(ct_source *source, const char *format, ...) CT_PRINTF(2, 3);
// Ends it with cuda/kernels/<family>.cuh, with T as the type of `dtype`.
void ct_source_finish(ct_source *source, const char *family, ct_dtype dtype);
// The C type that holds an element.
const char *ct_c_type(ct_dtype dtype);

// Kernels loop, so fewer blocks may run than are asked for.
typedef struct {
  int64_t blocks;
  int threads, shared_bytes;
} ct_grid;

// How many threads share `items` items: a power of two up to a warp, or a whole block.
int64_t ct_gpu_team_for(int64_t items);

// The two halves of a launch. The first compiles `source` if it is new. The second gives the
// driver's status.
bool ct_gpu_find_function(ct_gpu *gpu, const ct_source *source, const char *name,
                          ct_cu_function *function);
unsigned ct_gpu_start_function(const ct_gpu *gpu, ct_cu_function function, ct_grid grid,
                               const void *arguments);
bool ct_gpu_launch_grid(ct_gpu *gpu, const ct_source *source, const char *name, ct_grid grid,
                        const void *arguments);
// The same on `threads` threads. Blocks are whole warps, and have CT_CUDA_BLOCK threads if that
// many run.
bool ct_gpu_launch(ct_gpu *gpu, const ct_source *source, const char *name, int64_t threads,
                   const void *arguments);
// The same for a source that needs only ct_source_finish().
bool ct_gpu_run(ct_gpu *gpu, const char *family, ct_dtype dtype, const char *name, int64_t threads,
                const void *arguments);

// program.c

// Adds evaluate() for `program` to `source`, and fills in its arguments. Array 0 is `out`, which
// may be NULL. Kernels take positions in runs of `width`, each starting at a multiple of `period`.
// The source depends on the layout of the arrays, but not on their sizes or addresses.
void ct_gpu_translate(const ct_program *program, ct_order order, const ct_tensor *out, int width,
                      int64_t period, ct_source *source, ct_cuda_program *arguments);
// The most bytes in an element that it reads or gives.
int ct_gpu_widest_access(const ct_program *program);
void ct_gpu_copy_walk(const ct_walk *walk, int arrays, ct_cuda_walk *to);
// Fills `out` from device memory with those strides, or with zeros if `data` is NULL.
bool ct_gpu_copy(ct_tensor *out, const void *data, const int64_t *strides);
// Copies between tensors of one shape. If their dtypes differ, one of them is float32.
bool ct_gpu_convert(ct_tensor *out, const ct_tensor *x);
// Such a copy, in the order of `x`.
ct_tensor *ct_gpu_clone(const ct_tensor *x, ct_dtype dtype);
// `x` itself if it is dense in that order, and else a copy.
ct_tensor *ct_gpu_dense(ct_tensor *x, ct_order order);

// matmul.c

// Float matrices, with the strides between them, their rows and their columns.
typedef struct {
  void *data;
  int64_t strides[3];
} ct_gpu_stack;

static inline ct_gpu_stack ct_gpu_turned(ct_gpu_stack x) {
  return (ct_gpu_stack){x.data, {x.strides[0], x.strides[2], x.strides[1]}};
}

typedef struct {
  ct_dtype dtype;
  int64_t batches, m, n, k;
  bool adds; // to what `out` holds
} ct_gpu_product;

// A number as NVIDIA's libraries take it beside values of `dtype`.
static inline ct_value ct_gpu_coefficient(ct_dtype dtype, float value) {
  return dtype == CT_FLOAT64 ? (ct_value){.f64 = value} : (ct_value){.f32 = value};
}

// Makes the GPU's handle if need be.
bool ct_gpu_start_cublas(ct_gpu *gpu);
bool ct_gpu_check_cublas(unsigned status);
// Each matrix has adjacent rows or columns, and those of `out` have adjacent columns.
bool ct_gpu_multiply(ct_gpu *gpu, ct_gpu_product p, ct_gpu_stack a, ct_gpu_stack b,
                     ct_gpu_stack out);

// cudnn.c

// The tensors of a convolution. Which of them is the result depends on the layer's kind.
typedef struct {
  ct_tensor *image, *weight, *output;
  bool adds; // to what the result holds
} ct_gpu_convolution;

// Sets `is_done` to false, and writes nothing, if cuDNN is missing or does not take this one.
bool ct_gpu_try_cudnn(const ct_layer *layer, ct_gpu_convolution c, bool *is_done);

// convolution.c, lines.c, attention.c, fourier.c, pointwise.c: the kinds of core/layer.h

bool ct_gpu_convolve(const ct_layer *layer, ct_tensor *const *x);
bool ct_gpu_pool(const ct_layer *layer, ct_tensor *const *x);
bool ct_gpu_normalize(const ct_layer *layer, ct_tensor *const *x);
bool ct_gpu_softmax_back(const ct_layer *layer, ct_tensor *const *x);
bool ct_gpu_attend(const ct_layer *layer, ct_tensor *const *x);
bool ct_gpu_fourier(const ct_layer *layer, ct_tensor *const *x);
bool ct_gpu_multiply_complex(const ct_layer *layer, ct_tensor *const *x);
// Those of cuFFT.
bool ct_gpu_forget_plans(ct_gpu *gpu);

// scan.c, sort.c: on dense device memory

bool ct_gpu_scan_memory(ct_gpu *gpu, ct_dtype dtype, ct_cuda_scan scan);
// Long rows are sorted by only the lowest `bytes` of their keys.
bool ct_gpu_sort_memory(ct_gpu *gpu, ct_dtype dtype, int bytes, ct_cuda_sort sort);

// optim.c

bool ct_gpu_flush_updates(ct_gpu *gpu);

// The table's functions. core/device.h says what each does.

bool ct_gpu_map(const ct_program *program, ct_tensor *out, bool in_place);
bool ct_gpu_reduce(const ct_program *program, const ct_reduction *reduction, ct_tensor *values,
                   ct_tensor *positions);
bool ct_gpu_softmax(const ct_tensor *x, int64_t length, int64_t stride, bool take_log,
                    ct_tensor *out);
bool ct_gpu_matmul(const ct_tensor *a, const ct_tensor *b, const ct_epilogue *epilogue,
                   ct_tensor *out);
bool ct_gpu_random(const ct_draw *draw, ct_tensor *out);
bool ct_gpu_take(const ct_access *access, ct_tensor *out);
bool ct_gpu_put(const ct_access *access, const ct_tensor *values, bool accumulate);
bool ct_gpu_nonzero(const ct_tensor *mask, ct_tensor *out);
bool ct_gpu_scan(const ct_tensor *x, int64_t length, int64_t stride, ct_reduce_kind kind,
                 ct_tensor *out);
bool ct_gpu_update(const ct_update *update, ct_tensor *const state[1 + CT_MOMENTS],
                   const ct_tensor *grad);
bool ct_gpu_factor(const ct_device *device, ct_factoring *f);

#endif
