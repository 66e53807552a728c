// Reductions, in one launch or, where outputs are too few to occupy the GPU, in two. How the work
// is cut depends on the shape and dtype alone, so a result is the same on every run and every GPU.
#include "cuda/gpu.h"

// The threads to aim for, the most parts that the workspace holds, and a thread's least share.
enum { THREADS = 1 << 20, MAX_PARTIALS = CT_WORKSPACE_BYTES / 16, SHARE = 16 };
enum { SHORT_PROGRAM = 4 };

bool ct_gpu_reduce(const ct_program *program, const ct_reduction *reduction, ct_tensor *values,
                   ct_tensor *positions) {
  ct_gpu *gpu = ct_gpu_of(values);
  ct_split split = ct_split_dims(program->shape, reduction->order, reduction->dims);
  ct_dtype dtype = ct_program_dtype(program);
  // The runs set the order of a total, which matters only for floats. The program is repeated in
  // the kernel for each element that is in flight, so a long one has only one run at a time.
  int bytes = ct_is_float(dtype) ? ct_dtype_size(dtype) : ct_gpu_widest_access(program);
  int run = split.inner == 1 ? 16 / bytes : 1, in_flight = program->length <= SHORT_PROGRAM ? 4 : 1;
  int64_t outputs = split.outer * split.inner, items = ct_ceil_div(split.length, run);
  ct_cuda_reduce r = {.outer = split.outer,
                      .length = split.length,
                      .inner = split.inner,
                      .team = split.inner == 1 ? ct_gpu_team_for(items) : 1,
                      .divisor = reduction->divisor,
                      .values = ct_data(values),
                      .positions = positions ? ct_data(positions) : NULL,
                      .partials = gpu->workspace};
  r.parts = ct_min(ct_min(THREADS / r.team, MAX_PARTIALS) / outputs, items / (r.team * SHARE));
  r.parts = ct_max(r.parts, 1);

  ct_source source;
  ct_source_start(&source);
  ct_gpu_translate(program, split.order, NULL, run, split.length, &source, &r.program);
  ct_source_add(
      &source,
      "typedef %s Stored;\nenum { KIND = %d, RUN = %d, IN_FLIGHT = %d, IS_LOGICAL = %d };\n"
      "#include \"cuda/kernels/reduce.cuh\"\n",
      ct_c_type(values->dtype), reduction->kind, run, in_flight, values->dtype == CT_BOOL);
  if (!ct_gpu_launch(gpu, &source, "reduce", outputs * r.parts * r.team, &r))
    return false;
  if (r.parts == 1)
    return true;
  r.length = r.parts;
  r.parts = 1;
  r.team = ct_gpu_team_for(r.length);
  return ct_gpu_launch(gpu, &source, "combine", outputs * r.team, &r);
}
