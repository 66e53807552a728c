#include "cpu/cpu.h"

#include <string.h>

#include "core/memory.h"
#include "core/parallel.h"
#include "core/philox.h"
#include "cpu/kernels.h"
#include "linalg/blas.h"

static void start(void) {
  const ct_kernels *sets[CT_MAX_KERNEL_SETS];
  ct_active_kernels = sets[ct_usable_kernels(sets) - 1];
  ct_parallel_init();
  ct_blas_init();
}

static const char *instruction_set(void) {
  return ct_active_kernels->name;
}

static const char *usable_instruction_set(int i) {
  const ct_kernels *sets[CT_MAX_KERNEL_SETS];
  return i < ct_usable_kernels(sets) ? sets[i]->name : NULL;
}

// An enormous result is always written past the cache, since it would leave the cache before
// anything read it. A large one is if its memory is not in cache, where an ordinary write would
// first wait to read that memory.
bool ct_is_streamed(const ct_tensor *out, bool is_light) {
  enum { LARGE = 2 << 20, ENORMOUS = 16 << 20 };
  const ct_buffer *buffer = ct_buffer_of(out);
  int64_t bytes = buffer->bytes < LARGE ? 0 : ct_numel(out) * ct_dtype_size(out->dtype);
  return bytes >= ENORMOUS ||
         (is_light && bytes >= LARGE && ct_is_pooled(buffer) && ct_memory_is_cold(buffer->data));
}

typedef struct {
  const char *x;
  char *out;
  ct_dtype dtype;
  int64_t length, stride, width;
  bool take_log;
} softmax_job;

static void softmax_rows(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const softmax_job *job = data;
  int64_t skipped = begin * job->length * ct_dtype_size(job->dtype);
  ct_active_kernels->softmax_rows[job->dtype](job->out + skipped, job->x + skipped, end - begin,
                                              job->length, job->take_log);
}

static void softmax_panels(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const softmax_job *job = data;
  int64_t across = ct_ceil_div(job->stride, job->width);
  for (int64_t panel = begin; panel < end; panel++) {
    int64_t left = panel % across * job->width;
    int64_t skipped =
        (panel / across * job->length * job->stride + left) * ct_dtype_size(job->dtype);
    ct_active_kernels->softmax_columns[job->dtype](
        job->out + skipped, job->x + skipped, job->length, ct_min(job->width, job->stride - left),
        job->stride, job->take_log);
  }
}

static bool softmax(const ct_tensor *x, int64_t length, int64_t stride, bool take_log,
                    ct_tensor *out) {
  // A panel of this many columns is read three times, the last two from cache.
  enum { PANEL = 128 };
  softmax_job job = {ct_data(x), ct_data(out),          x->dtype, length,
                     stride,     ct_min(stride, PANEL), take_log};
  int64_t units = ct_numel(x) / length / stride * ct_ceil_div(stride, job.width);
  return ct_parallel(ct_work_of(units, 6 * length * job.width),
                     stride == 1 ? softmax_rows : softmax_panels, &job);
}

enum { GROUP_BYTES = CT_PHILOX_LANES * sizeof(ct_philox_block) };

typedef struct {
  const ct_draw *draw;
  ct_generator generate;
  char *out;
} random_job;

static void random_groups(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const random_job *job = data;
  job->generate(job->out + begin * GROUP_BYTES, job->draw, (uint64_t)begin, end - begin);
}

static bool draw_random(const ct_draw *draw, ct_tensor *out) {
  random_job job = {draw, ct_active_kernels->generators[draw->kind][out->dtype], ct_data(out)};
  int64_t bytes = ct_numel(out) * ct_dtype_size(out->dtype), groups = bytes / GROUP_BYTES;
  ct_value last[GROUP_BYTES / sizeof(ct_value)];
  job.generate(last, draw, (uint64_t)groups, 1);
  memcpy(job.out + groups * GROUP_BYTES, last, (size_t)(bytes % GROUP_BYTES));
  return ct_parallel(ct_work_of(groups, GROUP_BYTES), random_groups, &job);
}

typedef struct {
  const ct_update *update;
  ct_tensor *const *state;
  const ct_tensor *grad;
} update_job;

static void update_range(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const update_job *job = data;
  int64_t skipped = begin * ct_dtype_size(job->grad->dtype);
  void *state[1 + CT_MOMENTS];
  for (int i = 0; i <= CT_MOMENTS; i++)
    state[i] = job->state[i] ? (char *)ct_data(job->state[i]) + skipped : NULL;
  ct_active_kernels->updates[job->grad->dtype](job->update, state,
                                               (char *)ct_data(job->grad) + skipped, end - begin);
}

static bool apply_update(const ct_update *update, ct_tensor *const state[1 + CT_MOMENTS],
                         const ct_tensor *grad) {
  ct_work work = ct_work_of(ct_numel(grad), 4);
  work.interruptible = false;
  return ct_parallel(work, update_range, &(update_job){update, state, grad});
}

static void *allocate(const ct_device *device, int64_t bytes) {
  (void)device;
  return ct_memory_alloc(bytes);
}

static void release(const ct_device *device, void *data, int64_t bytes) {
  (void)device, (void)bytes;
  ct_memory_free(data);
}

static ct_memory_stats report(const ct_device *device) {
  (void)device;
  return ct_memory_report();
}

static bool empty_cache(const ct_device *device) {
  (void)device;
  ct_forget_fourier_tables();
  ct_memory_empty_cache();
  return true;
}

const ct_device ct_cpu = {
    .name = "cpu",
    .backend = CT_BACKEND_CPU,
    .multiplies_freely = true,
    .alloc = allocate,
    .free = release,
    .report = report,
    .empty_cache = empty_cache,
    .map = ct_cpu_map,
    .reduce = ct_cpu_reduce,
    .softmax = softmax,
    .matmul = ct_cpu_matmul,
    .random = draw_random,
    .take = ct_cpu_take,
    .put = ct_cpu_put,
    .nonzero = ct_cpu_nonzero,
    .scan = ct_cpu_scan,
    .kernel = ct_call_kernel,
    .update = apply_update,
    .layer = ct_cpu_layer,
    .start = start,
    .instruction_set = instruction_set,
    .usable_instruction_set = usable_instruction_set,
    .choose_instruction_set = ct_choose_kernels,
    .has_nonfinite = ct_has_nonfinite,
    .bounds_of = ct_bounds_of,
    .loops = &ct_cpu_loops,
};
