// The kernels that ops/cross_entropy.c describes.
#include <string.h>

#include "core/parallel.h"
#include "core/scope.h"
#include "core/walk.h"
#include "cpu/cpu.h"

typedef struct {
  const ct_tensor *logits;
  const int64_t *classes; // from 0, and -1 for a row that is ignored
  char *out, *scratch;
  const char *grad; // NULL for the losses
  int64_t grad_step;
} classifying;

static void store(void *element, double value, ct_dtype dtype) {
  ct_value converted = ct_convert(&value, CT_FLOAT64, dtype);
  memcpy(element, &converted, (size_t)ct_dtype_size(dtype));
}

// Turns a row of probabilities into the gradient of its logits.
static void finish_class_gradient(char *row, int64_t n, int64_t class, const void *grad,
                                  ct_dtype dtype) {
  const int64_t size = ct_dtype_size(dtype);
  ct_value repeated[CT_BLOCK];
  double gap = ct_load_double(row + class * size, dtype) - 1;
  // Near 1, a probability has lost the digits of that gap. The other probabilities have them.
  if (gap > -0.01) {
    ct_accumulator others = {0};
    store(row + class * size, 0, dtype);
    for (int64_t at = 0; at < n; at += CT_BLOCK)
      ct_active_kernels->folds[CT_REDUCE_SUM][dtype](
          &others, NULL, &(ct_rows){row + at * size, 1, ct_min(CT_BLOCK, n - at), .stride = n}, 0);
    gap = -others.real;
  }
  store(row + class * size, gap, dtype);
  ct_repeat(repeated, grad, (int)ct_min(n, CT_BLOCK), (int)size);
  for (int64_t at = 0; at < n; at += CT_BLOCK)
    ct_active_kernels->ops[CT_OP_chain_mul][dtype](row + at * size,
                                                   (const void *[]){row + at * size, repeated},
                                                   (int)ct_min(CT_BLOCK, n - at));
}

static void classify_rows(const void *data, int64_t begin, int64_t end, int thread) {
  const classifying *job = data;
  const ct_dtype dtype = job->logits->dtype;
  const int64_t n = job->logits->shape.size[1], size = ct_dtype_size(dtype);
  for (int64_t first = begin, count; first < end; first += count) {
    count = ct_min(CT_BLOCK / n + 1, end - first);
    char *values = job->grad ? job->out + first * n * size : ct_share_of(job->scratch, thread);
    ct_active_kernels->softmax_rows[dtype](values, (char *)ct_data(job->logits) + first * n * size,
                                           count, n, !job->grad);
    for (int64_t row = first; row < first + count; row++, values += n * size) {
      const int64_t class = job->classes[row];
      if (!job->grad)
        store(job->out + row * size, class < 0 ? 0 : -ct_load_double(values + class * size, dtype),
              dtype);
      else if (class < 0)
        memset(values, 0, (size_t)(n * size));
      else
        finish_class_gradient(values, n, class, job->grad + row * job->grad_step, dtype);
    }
  }
}

static bool classify(classifying *job, const ct_tensor *labels, int64_t ignored) {
  const int64_t rows = job->logits->shape.size[0], n = job->logits->shape.size[1];
  int64_t *classes = ct_workspace(rows, sizeof *classes);
  if (!(job->classes = classes))
    return false;
  for (int64_t row = 0; row < rows; row++) {
    const double label =
        ct_load_double((char *)ct_data(labels) + row * ct_dtype_size(labels->dtype), labels->dtype);
    const bool is_class = label >= 1 && label <= (double)n && label == (double)(int64_t)label;
    if (!is_class && label != (double)ignored)
      return CT_FAIL(CT_ERROR_INDEX, "`target` has a value that is not one of the classes.");
    classes[row] = label == (double)ignored ? -1 : (int64_t)label - 1;
  }
  const ct_work work = ct_work_of(rows, 6 * n + 32);
  return (job->scratch = ct_thread_scratch(work.threads)) && ct_parallel(work, classify_rows, job);
}

static bool class_loss(ct_tensor *const *x, const ct_value *options) {
  const ct_dtype dtype = x[0]->dtype;
  const int64_t rows = x[2]->shape.size[0], size = ct_dtype_size(dtype);
  const bool is_reduced = x[0]->shape.ndim == 0;
  classifying job = {x[2], .out = is_reduced ? ct_workspace(rows, (size_t)size) : ct_data(x[0])};
  if (!job.out || !classify(&job, x[3], options[0].i64))
    return false;
  double total = 0;
  int64_t count = 0;
  for (int64_t row = 0; is_reduced && row < rows; row++) {
    total += ct_load_double(job.out + row * size, dtype);
    count += job.classes[row] >= 0;
  }
  *(int64_t *)ct_data(x[1]) = count;
  if (is_reduced)
    store(ct_data(x[0]), options[1].i64 ? total / (double)count : total, dtype);
  return true;
}

static bool class_loss_back(ct_tensor *const *x, const ct_value *options) {
  const ct_dtype dtype = x[0]->dtype;
  classifying job = {x[2], .out = ct_data(x[0]), .grad = ct_data(x[4]),
                     .grad_step = x[4]->shape.ndim * (int64_t)ct_dtype_size(dtype)};
  ct_value share;
  if (options[1].i64) {
    store(&share, ct_load_double(job.grad, dtype) / (double)*(int64_t *)ct_data(x[1]), dtype);
    job.grad = (const char *)&share;
  }
  return classify(&job, x[3], options[0].i64);
}

CT_IMPLEMENT(class_loss, CPU, class_loss);
CT_IMPLEMENT(class_loss_back, CPU, class_loss_back);
