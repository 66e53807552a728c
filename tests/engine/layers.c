// The cases for layers of networks, with their gradients, and for transforms.
#include <math.h>

#include "comparing.h"
#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/random.h"
#include "core/quantized.h"

// One vector: `out`, and the gradients of `count` inputs for that `seed`.
static ct_tensor *gradients_for(ct_tensor *out, ct_tensor *seed, ct_tensor *const *inputs,
                                int count) {
  ct_tensor *all[1 + MOST_WEIGHTS] = {out};
  if (!seed ||
      !ag_backward(&(ag_request){1, &out, &seed, count, inputs, all + 1, false, false, NULL}))
    return NULL;
  for (int i = 0; i <= count; i++) {
    if (!(all[i] = ct_reshape(ct_cast(all[i], out->dtype), SHAPE(ct_numel(all[i])))))
      return NULL;
  }
  return ct_cat(all, 1 + count, 0);
}

static ct_tensor *with_gradients(ct_tensor *out, ct_tensor *const *inputs, int count) {
  return gradients_for(out, out ? values(&out->shape, out->dtype) : NULL, inputs, count);
}

// The same for an operation, by its first `count` inputs.
static ct_tensor *differentiated(const char *name, int count, ct_tensor *const *inputs,
                                 const double *numbers) {
  for (int i = 0; i < count; i++) {
    if (!inputs[i] || !ag_set_requires_grad(inputs[i], true))
      return NULL;
  }
  return with_gradients(operate(name, inputs, numbers), inputs, count);
}

// Result `which` of a layer whose results have these shapes and that order.
static ct_tensor *layer_result(ct_layer layer, const ct_shape *const *shapes, ct_order order,
                               ct_tensor *const *inputs, int count, int which) {
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {NULL};
  const int results = ct_layer_results(&layer);
  for (int i = 0; i < results + count; i++) {
    const ct_dtype dtype = layer.kind == CT_MAX_POOL && i == 1 ? CT_INT64 : inputs[0]->dtype;
    x[i] = i < results ? ct_empty(device, dtype, shapes[i], order) : inputs[i - results];
  }
  return ct_run_layer(&layer, x) ? x[which] : NULL;
}

// Small whole numbers, whose sums do not depend on their order.
static ct_tensor *image_of(int place, const ct_shape *shape, ct_dtype dtype) {
  return ct_dense(integers_at(place, -2, 3, shape, dtype), dtype, ct_channels_last());
}

static ct_tensor *convolved(ct_layer layer, const ct_shape *image, int64_t outputs,
                            ct_dtype dtype) {
  ct_shape weight = {5, {outputs, image->size[1] / layer.groups}}, output = *image;
  output.size[1] = outputs;
  for (int d = 0; d < 3; d++) {
    const ct_sweep s = layer.sweeps[d];
    weight.size[2 + d] = s.size;
    output.size[2 + d] =
        (image->size[2 + d] + 2 * s.padding - (s.size - 1) * s.dilation - 1) / s.stride + 1;
  }
  ct_tensor *x = image_of(0, image, dtype), *y = image_of(1, &output, dtype);
  if (layer.kind == CT_CONVOLVE_WEIGHT)
    return layer_result(layer, (const ct_shape *[]){&weight}, ct_by_taps(), (ct_tensor *[]){x, y},
                        2, 0);
  if (layer.kind == CT_MAX_POOL)
    return layer_result(layer, (const ct_shape *[]){&output, &output}, ct_channels_last(), &x, 1,
                        layer.flag);
  const ct_shape *shape = layer.kind == CT_CONVOLVE ? &output : image;
  ct_tensor *inputs[] = {layer.kind == CT_CONVOLVE ? x : y, integers(-2, 3, &weight, dtype),
                         integers(-2, 3, SHAPE(shape->size[1]), dtype)};
  return layer_result(layer, &shape, ct_channels_last(), inputs, 2 + layer.flag, 0);
}

// Every sum is a whole number that a half float holds.
static ct_tensor *convolved_wholes(int rank, ct_dtype dtype) {
  const ct_shape image = {2 + rank, {2, 8, 3, 4, 3}}, weight = {2 + rank, {8, 8, 2, 2, 2}};
  ct_tensor *x[] = {integers(-1, 2, &image, dtype), integers(-1, 2, &weight, dtype),
                    integers(-1, 2, SHAPE(8), dtype)};
  for (int i = 0; i < 3; i++) {
    if (!x[i] || !ag_set_requires_grad(x[i], true))
      return NULL;
  }
  ct_tensor *out = operate("convolution", x, NUMBERS(rank, 1, 0, 1, 1, false));
  return gradients_for(out, out ? integers(-1, 2, &out->shape, dtype) : NULL, x, 3);
}

static void check_pooling(ct_dtype dtype, const char *name) {
#define IMAGE INPUTS(values(SHAPE(2, 3, 5, 9, 8), dtype))
  for (int flag = 0; flag < 2; flag++) {
    COMPARE(name, 4, differentiated("max_pool", 1, IMAGE, NUMBERS(3, 3, 2, 1, flag, 1 + flag, 0)));
    COMPARE(name, 4, differentiated("avg_pool", 1, IMAGE, NUMBERS(3, 3, 2, 1, true, flag, NAN)));
  }
  COMPARE(name, 4, differentiated("avg_pool", 1, IMAGE, NUMBERS(3, 2, 3, 0, false, true, 5)));
  COMPARE(name, 4, differentiated("adaptive_max_pool", 1, IMAGE, NUMBERS(3, 6, false)));
  COMPARE(name, 4, differentiated("adaptive_avg_pool", 1, IMAGE, NUMBERS(3, 6)));
#undef IMAGE
}

// The large cases take several bands on a GPU with 4 GB, or with 80 at a size factor of 8.
void check_images(ct_dtype dtype, const char *name) {
  const ct_sweep flat = {1, 1, 0, 1}, plain = {3, 1, 1, 1}, odd = {2, 3, 1, 2};
  const int64_t edge = dtype == CT_FLOAT32 ? 70 : scale > 1 ? 550 : 125;
  // cuDNN takes the first of these, and patches the second.
  for (int rank = 2; rank <= 3; rank++) {
    COMPARE(name, 0, convolved_wholes(rank, dtype));
  }
  if (ct_is_half(dtype))
    return;
  check_pooling(dtype, name);
  for (int kind = CT_CONVOLVE; kind <= CT_MAX_POOL; kind++) {
    // cuDNN takes the flat images.
    for (int flag = 0; flag < 2; flag++) {
      COMPARE(name, 0,
              convolved((ct_layer){kind, flag, 0, 1 + 2 * flag, {odd, plain, {3, 2, 0, 1}}},
                        SHAPE(2, 6, 7, 5, 10), 6, dtype));
      COMPARE(name, 0,
              convolved((ct_layer){kind, flag, 0, 1 + 2 * flag, {flat, {3, 2, 0, 1}, odd}},
                        SHAPE(2, 6, 1, 10, 7), kind == CT_MAX_POOL ? 6 : 9, dtype));
    }
    for (int groups = 1; groups <= 64; groups *= 64)
      COMPARE(name, 0,
              convolved((ct_layer){kind, 1, 0, groups, {flat, plain, plain}},
                        SHAPE(2, 64, 1, 16, 16), 64, dtype));
    COMPARE(name, 0,
            convolved((ct_layer){kind, 1, 0, 1, {plain, flat, plain}}, SHAPE(2, 8, edge, 1, edge),
                      kind == CT_MAX_POOL ? 8 : 2, dtype));
  }
  // Weights with fractions take Winograd's method on the CPU.
  const ct_shape *image = SHAPE(2, 19, 1, 9, 10), *weight = SHAPE(19, 19, 1, 3, 3);
  for (int kind = CT_CONVOLVE; kind <= CT_CONVOLVE_BACK; kind++)
    COMPARE(name, 4096,
            layer_result((ct_layer){kind, 0, 0, 1, {flat, plain, plain}}, &image,
                         ct_channels_last(),
                         (ct_tensor *[]){image_of(0, image, dtype), values(weight, dtype)}, 2, 0));
}

// Labels of 0 are ignored.
static ct_tensor *classified(const ct_shape *shape, ct_dtype dtype, int reduction) {
  static const ct_dtype kinds[] = {CT_INT64, CT_INT32, CT_FLOAT32};
  ct_tensor *labels = integers(0, shape->size[1] + 1, SHAPE(shape->size[0]),
                               dtype == CT_FLOAT64 ? dtype : kinds[reduction]);
  return differentiated("cross_entropy", 1, INPUTS(values(shape, dtype), labels),
                        NUMBERS(0, reduction, 0));
}

// Rows go to single threads, parts of warps, warps and blocks. The longest sums are over the rows,
// for the gradient of a norm's weight.
void check_rows(ct_dtype dtype, const char *name) {
  const ct_shape *shapes[] = {SHAPE(300, 1), SHAPE(350, 3), SHAPE(17, 70), SHAPE(5, 1100),
                              SHAPE(4200 * (scale - 1) + 1, 1030)};
  for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
    const ct_shape *shape = shapes[i], *row = SHAPE(shape->size[1]);
    const double length = (double)shape->size[1];
    const double ulps = ct_is_half(dtype) ? 1 : 64 + 64 * sqrt((double)shape->size[0]);
    COMPARE(name, ulps,
            differentiated("layer_norm", 3,
                           INPUTS(values(shape, dtype), values(row, dtype), values(row, dtype)),
                           NUMBERS(length, 0.1)));
    COMPARE(name, ulps,
            differentiated("rms_norm", 1, INPUTS(values(shape, dtype)), NUMBERS(length, 0.1)));
    if (ct_is_half(dtype))
      continue;
    COMPARE(name, 16, differentiated("softmax", 1, INPUTS(values(shape, dtype)), NUMBERS(1)));
    COMPARE(name, 256, differentiated("log_softmax", 1, INPUTS(values(shape, dtype)), NUMBERS(1)));
    for (int reduction = AG_MEAN; reduction <= AG_NONE; reduction++)
      COMPARE(name, 64, classified(shape, dtype, reduction));
  }
  // With so many rows, each partial sum takes several bands of them.
  if (dtype == CT_FLOAT64)
    COMPARE(name, 1 << 16,
            differentiated("rms_norm", 2,
                           INPUTS(values(SHAPE(132000, 2), dtype), values(SHAPE(2), dtype)),
                           NUMBERS(2, 0.1)));
  COMPARE(name, ct_is_half(dtype) ? 1 : 16,
          operate("softmax", INPUTS(values(SHAPE(3, 17000), dtype)), NUMBERS(0)));
}

typedef enum { UNMASKED, CAUSAL, MASKED, DROPPED } masking;

// Heads are interleaved, as models have them, and share their keys. The mask hides whole tiles, and
// all keys from the last queries.
static ct_tensor *attended(int64_t queries, int64_t keys, int64_t width, int64_t value_width,
                           masking way, ct_dtype dtype) {
  ct_tensor *x[4] = {
      ct_dense(values(SHAPE(scale, 2, queries, width), dtype), dtype, ct_swapped(1, 2)),
      values(SHAPE(scale, 1, keys, width), dtype),
      values(SHAPE(scale, 1, keys, value_width), dtype)};
  if (way == MASKED)
    x[3] = ct_where(ct_triangle(device, queries, keys, true, keys - queries + 5),
                    values(SHAPE(queries, keys), dtype), ct_scalar(-INFINITY));
  return differentiated("attention", 3, x, NUMBERS(way == DROPPED ? 0.3 : 0, way % 2, NAN, false));
}

// Tensor cores round the weights and their gradients to half floats.
void check_attention(ct_dtype dtype, const char *name) {
  const double ulps = ct_is_half(dtype) ? 8 : 256;
  COMPARE(name, ulps, attended(1, 130, 3, 5, UNMASKED, dtype));
  COMPARE(name, ulps, attended(70, 77, 8, 8, CAUSAL, dtype));
  COMPARE(name, ulps, attended(70, 140, 5, 16, MASKED, dtype));
  // A head that is cut into slices. Each of the next two takes seconds to compile for a dtype.
  if (dtype != CT_FLOAT16 || scale > 1)
    COMPARE(name, ulps, attended(9, 35, 144, 130, CAUSAL, dtype));
  if (dtype == CT_FLOAT32 || scale > 1)
    COMPARE(name, ulps, attended(67, 70, 8, 8, DROPPED, dtype));
  for (masking way = UNMASKED; scale > 1 && way <= DROPPED; way++) {
    for (int64_t width = 64; width <= 128; width *= 2)
      COMPARE(name, ulps, attended(700, 900, width, width, way, dtype));
  }
}

static ct_tensor *trained(bool is_transformer, ct_dtype dtype) {
  network net = {0};
  const ct_shape *shape = is_transformer ? SHAPE(2, 9 * scale, HEAD_WIDTH) : SHAPE(3, 8, 8, 8);
  ct_tensor *labels = integers(1, 11, SHAPE(is_transformer ? 18 * scale : 3), CT_INT64);
  ct_tensor *loss =
      (is_transformer ? transformer_loss : convnet_loss)(&net, values(shape, dtype), labels);
  return with_gradients(loss, net.weights, net.count);
}

void check_networks(void) {
  for (int is_transformer = 0; is_transformer < 2; is_transformer++) {
    COMPARE("float32", 256, trained(is_transformer, CT_FLOAT32));
    COMPARE("bfloat16", 8, trained(is_transformer, CT_BFLOAT16));
  }
}

static ct_tensor *transformed(ct_layer layer, const ct_shape *from, const ct_shape *to,
                              ct_dtype dtype) {
  return layer_result(layer, &to, ct_row_major(), (ct_tensor *[]){values(from, dtype)}, 1, 0);
}

void check_transforms(ct_dtype dtype, const char *name) {
  for (int flag = 0; flag < 2; flag++) {
    for (int64_t lanes = 1; lanes < 4; lanes += 2) {
      const ct_shape *whole = SHAPE(2, 30 + flag, lanes, 2), *real = SHAPE(2, 30 + flag, lanes),
                     *half = SHAPE(2, 16, lanes, 2);
      COMPARE(name, 128,
              transformed((ct_layer){CT_FOURIER, flag, .number = 1}, whole, whole, dtype));
      COMPARE(name, 128,
              transformed((ct_layer){CT_FOURIER, flag, .number = 0.5}, real, whole, dtype));
      COMPARE(name, 128,
              transformed((ct_layer){CT_FOURIER_OF_REAL, false, .number = 1}, real, half, dtype));
      COMPARE(name, 128,
              transformed((ct_layer){CT_FOURIER_TO_REAL, true, .number = 0.5}, half, real, dtype));
    }
  }
  COMPARE(name, 0,
          layer_result((ct_layer){CT_COMPLEX_FUNCTION, .flag = CT_OP_mul},
                       (const ct_shape *[]){SHAPE(301, 2)}, ct_row_major(),
                       (ct_tensor *[]){values(SHAPE(301, 2), dtype), values(SHAPE(301, 2), dtype)},
                       2, 0));
}

extern ct_kernel ct_quantize_kernel, ct_dequantize_kernel, ct_quantized_product_kernel;

// The packed bytes of a matrix, the matrix read back, or its product with `count` rows. The values
// are whole numbers, so that they are the same everywhere before they are rounded.
static ct_tensor *quantized(int64_t rows, int64_t columns, int bits, int64_t count, int which) {
  const ct_packing p = ct_packing_of(rows, columns, bits);
  const ct_value options[] = {{.i64 = rows}, {.i64 = columns}, {.i64 = bits}};
  ct_tensor *packed = ct_empty(device, CT_UINT8, SHAPE(p.panels, p.panel_bytes), ct_row_major());
  ct_tensor *packing[] = {packed, integers(-999, 999, SHAPE(rows, columns), CT_FLOAT32)};
  ct_tensor *reading[] = {ct_empty(device, CT_FLOAT32, SHAPE(rows, columns), ct_row_major()),
                          packed, NULL};
  ct_tensor *product[] = {
      ct_empty(device, CT_FLOAT32, SHAPE(count, rows), ct_row_major()),
      ct_empty(device, CT_UINT8, SHAPE(count, p.blocks, sizeof(ct_input_block)), ct_row_major()),
      integers(-99, 99, SHAPE(count, columns), CT_FLOAT32), packed,
      integers(4000000, 5000000, SHAPE(rows), CT_FLOAT32)};
  return ct_run_kernel(&ct_quantize_kernel, packing, options) &&
                 ct_run_kernel(&ct_dequantize_kernel, reading, options) &&
                 ct_run_kernel(&ct_quantized_product_kernel, product, options)
             ? (ct_tensor *[]){packed, reading[0], product[0]}[which]
             : NULL;
}

void check_quantized(void) {
  for (int bits = 4; bits <= 8; bits += 4) {
    for (int which = 0; which < 3; which++) {
      COMPARE("quantised", which == 2 ? 4 : 0, quantized(45, 77, bits, 1, which));
      COMPARE("quantised", which == 2 ? 4 : 0, quantized(130, 256, bits, 104, which));
    }
  }
}
