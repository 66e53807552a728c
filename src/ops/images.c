#include "ops/images.h"

#include "ops/mapping.h"

// Each setting of a window is at most this, so that no product of two can overflow.
enum { LARGEST = INT32_MAX };

ct_tensor *ag_as_image(ct_tensor *x, int rank) {
  const int lead = x->shape.ndim - rank;
  if (lead != 1 && lead != 2)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`input` must have %d dimensions: the batch, the channels and %d more. The "
                        "batch may be left out. Its shape is %s.",
                        rank + 2, rank, ct_shape_text(&x->shape).text);
  ct_shape shape = lead == 1 ? ct_shape_with(x->shape, 0, 1) : x->shape;
  while (shape.ndim < 5)
    shape = ct_shape_with(shape, 2, 1);
  if (ct_shape_count(&shape, ct_all_dims(&shape) & ~1u) == 0)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "Only the batch of `input` may be empty. Its shape is %s.",
                        ct_shape_text(&x->shape).text);
  return ag_reshape(x, &shape);
}

ct_tensor *ag_from_image(ct_tensor *image, int rank, const ct_tensor *given) {
  if (!image)
    return NULL;
  ct_shape shape = image->shape;
  while (shape.ndim > rank + 2)
    shape = ct_shape_without(shape, 2);
  shape = given->shape.ndim == shape.ndim ? shape : ct_shape_without(shape, 0);
  return ag_reshape(image, &shape);
}

bool ag_per_size(const ct_shape *given, int rank, int64_t least, const char *name,
                 int64_t numbers[3]) {
  bool is_valid = given->ndim == 1 || given->ndim == rank;
  for (int d = 0; d < 3; d++) {
    numbers[d] =
        d < 3 - rank || !is_valid ? least : given->size[given->ndim > 1 ? d - 3 + rank : 0];
    is_valid &= numbers[d] >= least && numbers[d] <= LARGEST;
  }
  return is_valid || CT_FAIL(CT_ERROR_ARGUMENT,
                             "`%s` must be one whole number, or %d, from %d to 2^31 - 1, not %s.",
                             name, rank, (int)least, ct_shape_text(given).text);
}

bool ag_find_sweeps(const ct_shape *const given[4], int rank, ct_layer *layer) {
  static const char *const names[] = {"kernel_size", "stride", "padding", "dilation"};
  int64_t numbers[4][3];
  for (int i = 0; i < 4; i++) {
    if (!ag_per_size(given[i], rank, i != 2, names[i], numbers[i]))
      return false;
  }
  for (int d = 0; d < 3; d++)
    layer->sweeps[d] = (ct_sweep){numbers[0][d], numbers[1][d], numbers[2][d], numbers[3][d]};
  return true;
}

bool ag_count_places(const ct_tensor *image, const ct_layer *layer, bool rounds_up,
                     ct_shape *shape) {
  *shape = image->shape;
  for (int d = 0; d < 3; d++) {
    const ct_sweep *s = &layer->sweeps[d];
    const int64_t size = image->shape.size[2 + d], reach = (s->size - 1) * s->dilation + 1;
    const int64_t room = size + 2 * s->padding - reach + (rounds_up ? s->stride - 1 : 0);
    if (room < 0)
      return CT_FAIL(
          CT_ERROR_SHAPE,
          "The kernel spans %.0f elements along a size of `input` that has %.0f with its padding.",
          (double)reach, (double)(size + 2 * s->padding));
    shape->size[2 + d] = room / s->stride + 1;
    shape->size[2 + d] -= rounds_up && (shape->size[2 + d] - 1) * s->stride >= size + s->padding;
  }
  return true;
}

ct_tensor *ag_batch_images(ct_batch *batch, ct_shape *shape) {
  const ct_shape result = ct_shape_with(*shape, 0, batch->size);
  ct_shape images = ag_case_shape(batch, 0);
  shape->size[0] = images.size[0] *= batch->size;
  batch->inputs[0] = ag_reshape(batch->inputs[0], &images);
  return ag_reshape(ct_dispatch(&batch->call), &result);
}

static void list_windows(const void *sweep, ct_links *links) {
  for (int64_t row = 0; row < links->rows; row++) {
    ct_span span = ct_window_at(*(const ct_sweep *)sweep, row, links->columns, links->rows);
    for (int64_t pixel = span.first; pixel < span.end; pixel += span.step)
      ct_add_link(links, row, pixel);
  }
}

ct_tensor *ag_unite_windows(ag_flow *flow, ct_tensor *image, const ct_layer *layer) {
  const bool goes_back = layer->kind == CT_CONVOLVE_BACK || layer->kind == CT_MEAN_POOL_BACK;
  for (int d = 2; image && d < 5; d++) {
    const int64_t sizes[] = {flow->shape->size[d], image->shape.size[d]};
    ct_links links;
    if (!ct_make_links(sizes[goes_back], sizes[!goes_back], list_windows, &layer->sweeps[d - 2],
                       &links) ||
        (goes_back && !ct_transpose_links(&links, &links)))
      return NULL;
    image = ag_unite_linked(flow, image, d, &links);
  }
  return image;
}
