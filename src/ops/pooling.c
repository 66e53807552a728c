// The largest or the mean value of each window of an image.
#include <math.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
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
static ct_tensor *pose(const ct_invocation *call, ct_layer *layer, ct_shape *shape) {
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

static void largest_backward(ag_pass *pass) {
  ct_node *node = pass->node;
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

static ct_tensor *largest_sparsity(ag_flow *flow) {
  return ag_unite_windows(flow, flow->inputs[0], &((const sweeping *)flow->arguments)->layer);
}

static ct_tensor *largest(ct_invocation *call, ct_tensor *image, const sweeping *windows) {
  static const char *const names[] = {"values", "indices", NULL};
  static const ct_operation ways[] = {{"max_pool", .forward = find_largest},
                                      {"max_pool", .argument_bytes = sizeof(sweeping),
                                       .result_names = names, .forward = find_largest,
                                       .backward = largest_backward, .sparsity = largest_sparsity,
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
  ct_tensor *image = pose(call, &windows.layer, &windows.shape);
  return image ? largest(call, image, &windows) : NULL;
}

static ct_tensor *pose_adaptive(const ct_invocation *call, ct_shape *shape) {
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
  ct_tensor *image = pose_adaptive(call, &windows.shape);
  return image ? largest(call, image, &windows) : NULL;
}

// The mean

// `start + step * i` for each i below `count`, followed by `after` dimensions of size 1.
static ct_tensor *ramp(const ct_device *device, int64_t count, int after, int64_t start,
                       int64_t step) {
  ct_tensor *terms[CT_MAX_ARITY] = {
      ct_scalar_int(start),
      ct_iota(device, &(ct_shape){1 + after, {count, 1, 1, 1}}, ct_row_major()),
      ct_scalar_int(step)};
  return ct_apply(CT_OP_add_scaled, terms);
}

// The sums are a convolution of each channel with ones. It adds one term at a time, so large
// windows need float64.
static ct_tensor *avg_pool(ct_invocation *call) {
  enum { LARGE_WINDOW = 1024 };
  const pooling *a = call->arguments;
  ct_layer layer = {.kind = CT_CONVOLVE};
  ct_shape shape;
  ct_tensor *image = pose(call, &layer, &shape), *counts = ct_scalar_int(1);
  if (!image)
    return NULL;
  if (a->divisor_override == 0)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "`divisor_override` cannot be 0.");
  ct_shape kernel = {5, {layer.groups = shape.size[1], 1}};
  for (int d = 0; d < 3; d++) {
    const ct_sweep *s = &layer.sweeps[d];
    const int64_t margin = a->count_include_pad ? s->padding : 0;
    ct_tensor *first = ramp(ct_device_of(image), shape.size[2 + d], 2 - d, -s->padding, s->stride);
    ct_tensor *end = ct_binary(CT_OP_minimum, ag_add(first, ct_scalar_int(s->size)),
                               ct_scalar_int(image->shape.size[2 + d] + margin));
    counts = ag_mul(counts, ag_sub(end, ct_binary(CT_OP_maximum, first, ct_scalar_int(-margin))));
    kernel.size[2 + d] = s->size;
  }
  const double taps = (double)kernel.size[2] * (double)kernel.size[3] * (double)kernel.size[4];
  const ct_dtype dtype = taps > LARGE_WINDOW ? CT_FLOAT64 : image->dtype;
  ct_tensor *ones = ct_full(ct_device_of(image), &kernel, ct_row_major(), ct_scalar(1), dtype);
  ct_tensor *sums = ag_convolve(&layer, &shape, ag_cast(image, dtype), ones, NULL);
  counts = isnan(a->divisor_override) ? ct_cast(counts, dtype) : ct_scalar(a->divisor_override);
  return ag_from_image(ag_cast(ag_binary(CT_OP_div, sums, counts), image->dtype), (int)a->rank,
                       call->inputs[0]);
}

// Windows of unequal length are gathered to the longest, and the surplus is masked.
static ct_tensor *shrink(ct_tensor *x, int dim, int64_t to) {
  const int64_t from = x->shape.size[dim], longest = from % to == 0 ? from / to : from / to + 2;
  ct_shape split = ct_shape_with(x->shape, dim, to);
  split.size[dim + 1] = longest;
  if (from % to == 0)
    return ag_mean(ag_reshape(x, &split), ct_dim_bit(dim + 1), false, CT_AUTO);
  const ct_device *device = ct_device_of(x);
  const int after = x->shape.ndim - dim;
  ct_tensor *first =
      ct_binary(CT_OP_floor_divide, ramp(device, to, after, 0, from), ct_scalar_int(to));
  ct_tensor *end = ct_binary(CT_OP_floor_divide, ramp(device, to, after, from + to - 1, from),
                             ct_scalar_int(to));
  ct_tensor *places = ag_add(first, ramp(device, longest, after - 1, 0, 1));
  ct_tensor *positions = ct_reshape(ct_binary(CT_OP_minimum, places, ct_scalar_int(from - 1)),
                                    &(ct_shape){1, {to * longest}});
  ct_tensor *windows = positions ? ag_reshape(ag_slices(x, dim, positions), &split) : NULL;
  ct_tensor *sums = ag_sum(ag_only(ct_binary(CT_OP_lt, places, end), windows), ct_dim_bit(dim + 1),
                           true, CT_AUTO);
  split = ct_shape_without(split, dim + 1);
  return ag_reshape(ag_binary(CT_OP_div, sums, ct_cast(ag_sub(end, first), x->dtype)), &split);
}

static ct_tensor *adaptive_avg_pool(ct_invocation *call) {
  ct_shape shape;
  ct_tensor *x = pose_adaptive(call, &shape);
  for (int d = 2; x && d < 5; d++)
    x = x->shape.size[d] == shape.size[d] ? x : shrink(x, d, shape.size[d]);
  return ag_from_image(x, (int)((const pooling *)call->arguments)->rank, call->inputs[0]);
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
