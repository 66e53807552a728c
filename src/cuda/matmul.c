// Matrix products: floats through cuBLAS, and integers through a kernel of ours.
#include "cuda/gpu.h"

static bool check_cublas(unsigned status) {
  return status == 0 ||
         CT_FAIL(status == CT_CUBLAS_STATUS_ALLOC_FAILED ? CT_ERROR_MEMORY : CT_ERROR_DEVICE,
                 "cuBLAS failed: %s.", ct_cu.cublasGetStatusString_(status));
}

static bool start_cublas(ct_gpu *gpu) {
  ct_cublas_handle handle;
  // It needs memory of its own, which the cache may hold.
  if (!gpu->cublas) {
    if (!ct_gpu_empty_cache(&gpu->device) || !check_cublas(ct_cu.cublasCreate_(&handle)))
      return false;
    gpu->cublas = handle;
  }
  // No TF32, and no partial sum in float16.
  return check_cublas(ct_cu.cublasSetMathMode_(
      gpu->cublas, CT_CUBLAS_DEFAULT_MATH | CT_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
}

// To column-major cuBLAS, a row-major matrix is its own transpose.
typedef struct {
  unsigned operation;
  int64_t leading;
} layout;

static layout layout_of(const int64_t *strides, int64_t rows, int64_t columns) {
  if ((strides[1] == 1 || columns == 1) && (strides[0] >= columns || rows == 1))
    return (layout){CT_CUBLAS_OP_N, rows == 1 ? columns : strides[0]};
  return (layout){CT_CUBLAS_OP_T, columns == 1 ? rows : strides[1]};
}

// It computes out' = b' a'.
static bool call_cublas(const ct_gpu *gpu, ct_dtype dtype, const ct_cuda_product *p) {
  bool is_double = dtype == CT_FLOAT64;
  unsigned type = is_double ? CT_CUDA_R_64F : dtype == CT_FLOAT32 ? CT_CUDA_R_32F : CT_CUDA_R_16F;
  unsigned compute = is_double ? CT_CUBLAS_COMPUTE_64F : CT_CUBLAS_COMPUTE_32F;
  ct_value one = is_double ? (ct_value){.f64 = 1} : (ct_value){.f32 = 1}, zero = {.f64 = 0};
  layout a = layout_of(p->a_strides + 1, p->m, p->k), b = layout_of(p->b_strides + 1, p->k, p->n);
  if (p->batches == 1)
    return check_cublas(ct_cu.cublasGemmEx_64_(
        gpu->cublas, b.operation, a.operation, p->n, p->m, p->k, &one, p->b, type, b.leading, p->a,
        type, a.leading, &zero, p->out, type, p->n, compute, CT_CUBLAS_GEMM_DEFAULT));
  return check_cublas(ct_cu.cublasGemmStridedBatchedEx_64_(
      gpu->cublas, b.operation, a.operation, p->n, p->m, p->k, &one, p->b, type, b.leading,
      p->b_strides[0], p->a, type, a.leading, p->a_strides[0], &zero, p->out, type, p->n,
      p->m * p->n, p->batches, compute, CT_CUBLAS_GEMM_DEFAULT));
}

// One call takes as many batch dimensions as have one stride.
bool ct_gpu_matmul(const ct_tensor *a, const ct_tensor *b, const ct_epilogue *epilogue,
                   ct_tensor *out) {
  (void)epilogue;
  ct_gpu *gpu = ct_gpu_of(out);
  ct_shape batch = out->shape;
  int down = batch.ndim -= 2, across = down + 1, size = ct_dtype_size(out->dtype);
  ct_walk walk;
  ct_walk_init(&walk, &batch, ct_row_major(), 2, (const int64_t *[]){a->strides, b->strides});
  ct_cuda_product p = {.batches = walk.size[0],
                       .m = out->shape.size[down],
                       .n = out->shape.size[across],
                       .k = a->shape.size[across],
                       .a_strides = {walk.strides[0][0], a->strides[down], a->strides[across]},
                       .b_strides = {walk.strides[1][0], b->strides[down], b->strides[across]}};
  bool is_float = ct_is_float(out->dtype);
  bool going = !is_float || (ct_gpu_enter(gpu) && start_cublas(gpu));
  for (int64_t first = 0; going && first < ct_shape_numel(&batch); first += p.batches) {
    ct_cursor cursor;
    ct_walk_seek(&walk, first, &cursor);
    p.a = (char *)ct_data(a) + ct_walk_offset(&walk, 0, &cursor) * size;
    p.b = (char *)ct_data(b) + ct_walk_offset(&walk, 1, &cursor) * size;
    p.out = (char *)ct_data(out) + first * p.m * p.n * size;
    going = is_float ? call_cublas(gpu, out->dtype, &p)
                     : ct_gpu_run(gpu, "matmul", out->dtype, "multiply", p.batches * p.m * p.n, &p);
  }
  return going;
}
