// The largest or the mean value of each window of an image.
#include <math.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "ops/images.h"

typedef struct {
  int64_t rank;
  ct_shape kernel_size, stride, padding, dilation, output_size;
  bool ceil_mode, return_indices, count_include_pad;
  double divisor_override;
} pooling;

// Sets the windows, and the shape of the result.
static ct_tensor *prepare_windows(const ct_invocation *call, ct_layer *layer, ct_shape *shape) {
  const pooling *a = call->arguments;
  const ct_shape *dilation =
      a->dilation.ndim > 0 || layer->kind == CT_MAX_POOL ? &a->dilation : &(ct_shape){1, {1}};
  ct_tensor *image = ag_as_image(call->inputs[0], (int)a->rank);
  if (!image ||
      !ag_find_sweeps((const ct_shape *[]){&a->kernel_size, &a->stride, &a->padding, dilation},
                      (int)a->rank, layer) ||
      !ag_count_places(image, layer, a->ceil_mode, shape))
    return NULL;
  for (int d = 0; d < 3; d++) {
    const ct_sweep *s = &layer->sweeps[d];
    if (2 * s->padding > s->size)
      return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "`padding` must be at most half of `kernel_size`.");
    if (s->padding > 0 && s->dilation > image->shape.size[2 + d])
      return CT_FAIL_NULL(CT_ERROR_SHAPE,
                          "With this `dilation` and `padding`, a window could miss `input`.");
  }
  return image;
}

// The largest

typedef struct {
  ct_layer layer;
  ct_shape shape;
} sweeping;

static ct_tensor *find_largest(ct_invocation *call) {
  const sweeping *a = call->arguments;
  ct_tensor *image = call->inputs[0];
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {
      ct_empty(ct_device_of(image), image->dtype, &a->shape, ct_channels_last()), NULL,
      ct_dense(image, image->dtype, ct_channels_last())};
  if (call->result_count > 1 &&
      !(x[1] = call->results[1] =
            ct_empty(ct_device_of(image), CT_INT64, &a->shape, ct_channels_last())))
    return NULL;
  return x[0] && x[2] && (ct_numel(x[0]) == 0 || ct_run_layer(&a->layer, x)) ? x[0] : NULL;
}

static ct_shape flat_shape(const ct_shape *image) {
  return (ct_shape){
      3, {image->size[0], image->size[1], image->size[2] * image->size[3] * image->size[4]}};
}

// The result of a layer that reads `image` and perhaps `positions`.
static ct_tensor *gather_windows(const sweeping *a, ct_tensor *image, ct_tensor *positions) {
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {
      ct_empty(ct_device_of(image), image->dtype, &a->shape, ct_channels_last()),
      ct_dense(image, image->dtype, ct_channels_last()),
      positions ? ct_dense(positions, CT_INT64, ct_channels_last()) : NULL};
  return x[0] && x[1] && (x[2] || !positions) && (ct_numel(x[0]) == 0 || ct_run_layer(&a->layer, x))
             ? x[0]
             : NULL;
}

static sweeping reverse_windows(const ag_pass *pass, ct_layer_kind kind) {
  sweeping back = {((const sweeping *)pass->arguments)->layer, pass->node->edges[0]->shape};
  back.layer.kind = kind;
  return back;
}

// The kernel has no derivative, so a gradient that is to be differentiated is scattered instead.
static void largest_backward(ag_pass *pass) {
  ct_node *node = pass->node;
  if (!ag_is_recording()) {
    const sweeping back = reverse_windows(pass, CT_MAX_POOL_BACK);
    pass->gradients[0] = gather_windows(&back, pass->grad, node->kept[node->count + 1]);
    return;
  }
  const ct_shape *image = &node->edges[0]->shape, from = flat_shape(&node->shape),
                 to = flat_shape(image);
  ct_tensor *positions = ct_reshape(node->kept[node->count + 1], &from);
  ct_tensor *sums = ct_full(node->device, &to, ct_swapped(1, 2), ct_scalar(0), node->dtype);
  if (!positions)
    return;
  ct_selection selection = ct_selection_along(positions, 2);
  if (ag_put(sums, &selection, ag_reshape(pass->grad, &from), true))
    pass->gradients[0] = ag_reshape(sums, image);
}

static ct_tensor *window_sparsity(ag_flow *flow) {
  return ag_unite_windows(flow, flow->inputs[0], &((const sweeping *)flow->arguments)->layer);
}

static ct_tensor *largest(ct_invocation *call, ct_tensor *image, const sweeping *windows) {
  static const char *const names[] = {"values", "indices", NULL};
  static const ct_operation ways[] = {{"max_pool", .forward = find_largest},
                                      {"max_pool", .argument_bytes = sizeof(sweeping),
                                       .result_names = names, .forward = find_largest,
                                       .backward = largest_backward, .sparsity = window_sparsity,
                                       .keeps = ag_keep_results}};
  const pooling *a = call->arguments;
  // Integers are compared as floats that hold them.
  const ct_dtype dtype = image->dtype,
                 wide = ct_is_float(dtype) ? ct_dtypes[dtype].compute : CT_FLOAT64;
  ct_tensor *found[2] = {NULL};
  if (!ct_check_as_doubles(call->inputs[0], "`input`") ||
      !ct_run_all(&ways[a->return_indices || ag_tracks(&image, 1)], windows, ag_cast(image, wide),
                  found))
    return NULL;
  call->results[0] = ag_from_image(ag_cast(found[0], dtype), (int)a->rank, call->inputs[0]);
  call->result_count = 1 + a->return_indices;
  if (a->return_indices && !(call->results[1] = ag_from_image(ag_add(found[1], ct_scalar_int(1)),
                                                              (int)a->rank, call->inputs[0])))
    return NULL;
  return call->results[0];
}

static ct_tensor *max_pool(ct_invocation *call) {
  sweeping windows = {.layer = {.kind = CT_MAX_POOL}};
  ct_tensor *image = prepare_windows(call, &windows.layer, &windows.shape);
  return image ? largest(call, image, &windows) : NULL;
}

static ct_tensor *prepare_adaptive_windows(const ct_invocation *call, ct_shape *shape) {
  const pooling *a = call->arguments;
  ct_tensor *image = ag_as_image(call->inputs[0], (int)a->rank);
  if (image)
    *shape = image->shape;
  return image && ag_per_size(&a->output_size, (int)a->rank, 1, "output_size", shape->size + 2) &&
                 ct_shape_check(shape)
             ? image
             : NULL;
}

static ct_tensor *adaptive_max_pool(ct_invocation *call) {
  sweeping windows = {.layer = {.kind = CT_MAX_POOL}};
  ct_tensor *image = prepare_adaptive_windows(call, &windows.shape);
  return image ? largest(call, image, &windows) : NULL;
}

// The mean

static const ct_operation mean_operation;

static ct_tensor *find_means(ct_invocation *call) {
  return gather_windows(call->arguments, call->inputs[0], NULL);
}

// The means and their gradient are linear, and each is the other's gradient.
static void means_backward(ag_pass *pass) {
  const bool is_back = ((const sweeping *)pass->arguments)->layer.kind == CT_MEAN_POOL_BACK;
  const sweeping back = reverse_windows(pass, is_back ? CT_MEAN_POOL : CT_MEAN_POOL_BACK);
  pass->gradients[0] = ct_run(&mean_operation, &back, 1, &pass->grad);
}

static ct_tensor *batch_means(ct_batch *batch) {
  return ag_batch_images(batch, &((sweeping *)batch->arguments)->shape);
}

static const ct_operation mean_operation = {"mean_pool",
                                            .argument_bytes = sizeof(sweeping),
                                            .forward = find_means,
                                            .backward = means_backward,
                                            .sparsity = window_sparsity,
                                            .batch = batch_means};

// The kernel adds one term at a time, so large windows need float64.
static ct_tensor *average(const ct_invocation *call, ct_tensor *image, const sweeping *windows) {
  enum { LARGE_WINDOW = 1024 };
  double taps = 1;
  for (int d = 0; d < 3; d++) {
    const int64_t size = windows->layer.sweeps[d].size;
    taps *= (double)(size > 0 ? size
                              : ct_ceil_div(image->shape.size[2 + d], windows->shape.size[2 + d]));
  }
  ct_tensor *wide = taps > LARGE_WINDOW ? ag_cast(image, CT_FLOAT64) : image;
  return ag_from_image(ag_cast(ct_run(&mean_operation, windows, 1, &wide), image->dtype),
                       (int)((const pooling *)call->arguments)->rank, call->inputs[0]);
}

static ct_tensor *avg_pool(ct_invocation *call) {
  const pooling *a = call->arguments;
  sweeping windows = {.layer = {CT_MEAN_POOL, a->count_include_pad,
                                .number = isnan(a->divisor_override) ? 0 : a->divisor_override}};
  ct_tensor *image = prepare_windows(call, &windows.layer, &windows.shape);
  if (image && a->divisor_override == 0)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "`divisor_override` cannot be 0.");
  return image ? average(call, image, &windows) : NULL;
}

// If one window covers the whole image, this uses a reduction, which takes any memory order and
// many threads.
static ct_tensor *adaptive_avg_pool(ct_invocation *call) {
  sweeping windows = {.layer = {.kind = CT_MEAN_POOL}};
  ct_tensor *image = prepare_adaptive_windows(call, &windows.shape);
  const ct_dims sizes = ct_dim_bit(2) | ct_dim_bit(3) | ct_dim_bit(4);
  if (!image || ct_shape_count(&windows.shape, sizes) > 1)
    return image ? average(call, image, &windows) : NULL;
  return ag_from_image(ag_mean(image, sizes, true, CT_AUTO),
                       (int)((const pooling *)call->arguments)->rank, call->inputs[0]);
}

#define IMAGE CT_INPUT(TENSOR, input), CT_FIELD(COUNT, pooling, rank)
#define WINDOWS                                                                   \
  IMAGE, CT_FIELD(SIZES, pooling, kernel_size), CT_FIELD(SIZES, pooling, stride), \
      CT_FIELD(SIZES, pooling, padding), CT_FIELD(FLAG, pooling, ceil_mode)
#define ADAPTIVE IMAGE, CT_FIELD(SIZES, pooling, output_size)
#define INDICES CT_FIELD(FLAG, pooling, return_indices)

CT_OPERATION(max_pool,
             .parameters = CT_PARAMETERS(WINDOWS, CT_FIELD(SIZES, pooling, dilation), INDICES),
             .argument_bytes = sizeof(pooling), .flags = CT_GIVES_LIST, .forward = max_pool);

CT_OPERATION(adaptive_max_pool, .parameters = CT_PARAMETERS(ADAPTIVE, INDICES),
             .argument_bytes = sizeof(pooling), .flags = CT_GIVES_LIST,
             .forward = adaptive_max_pool);

CT_OPERATION(avg_pool,
             .parameters = CT_PARAMETERS(WINDOWS, CT_FIELD(FLAG, pooling, count_include_pad),
                                         CT_OPTIONAL(FINITE, pooling, divisor_override)),
             .argument_bytes = sizeof(pooling), .wide = 1, .forward = avg_pool);

CT_OPERATION(adaptive_avg_pool, .parameters = CT_PARAMETERS(ADAPTIVE),
             .argument_bytes = sizeof(pooling), .wide = 1, .forward = adaptive_avg_pool);
