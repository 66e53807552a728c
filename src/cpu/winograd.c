// Winograd's F(4 x 4, 3 x 3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks". A tile of 6 x 6 pixels and the 3 x 3 taps are each transformed to 36 planes. One
// product of matrices in each plane sums over the channels, and the sums are transformed to 4 x 4
// results. That takes a quarter of the multiplications. Weights are transformed a block at a time,
// in cache, so they take no more memory.
//
// A tile's rounding errors, and any NaN, spread to all its results. So the method is refused if a
// result's own pixels are much smaller than others in its tile, or if a result is not finite. It
// is also refused for whole numbers, whose plain sums are exact.
#include "cpu/winograd.h"

#include <math.h>
#include <stdatomic.h>

#include "core/scope.h"
#include "cpu/cache.h"
#include "cpu/product.h"
#include "cpu/tasks.h"

#if defined(CT_HAVE_X86_KERNELS)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// The points of interpolation are 0, plus and minus these two numbers, and infinity. They give half
// the error of the usual 1 and 2.
#define INNER 0.625
#define OUTER 1.5

enum { SIDE = 4, SPAN = 6, PLANES = SPAN * SPAN, TAPS = 9 };
// A unit of work has up to TILES tiles and OUTPUTS channels, and takes INPUTS channels at a time.
enum { TILES = 42, OUTPUTS = 64, INPUTS = 64, TURNED_INPUTS = 16 };
// Planes are a cache line further apart than they need be, so that they fall in different sets.
enum {
  WEIGHT_PLANE = INPUTS * OUTPUTS + 16,
  INPUT_PLANE = TILES * INPUTS + 16,
  SUM_PLANE = TILES * OUTPUTS + 16
};
enum { FEWEST_CHANNELS = 16, FEWEST_TILES = 4 };
// The largest pixel of a tile may be 2 to this power times the largest in one of its windows.
enum { WIDEST_RANGE = 6 };

typedef struct {
  float weights[PLANES * WEIGHT_PLANE], inputs[PLANES * INPUT_PLANE], sums[PLANES * SUM_PLANE];
  float turned[TURNED_INPUTS * TAPS * OUTPUTS], bias[OUTPUTS], unwanted[OUTPUTS];
} workroom;

_Static_assert(sizeof(workroom) <= CT_THREAD_SCRATCH, "a unit of work must fit the scratch");

typedef struct {
  void (*weights)(float *to, const float *taps, int64_t step, int64_t count);
  void (*input)(float *to, const float *const pixels[PLANES], int64_t count);
  bool (*output)(float *const pixels[SIDE * SIDE], const float *sums, const float *bias,
                 int64_t count);
} transforms;

#define SIZE 4
#define BITS 128
#include "cpu/winograd_loops.h"
#undef BITS

#ifdef CT_HAVE_X86_KERNELS
CT_BEGIN_AVX2
#define BITS 256
#include "cpu/winograd_loops.h"
#undef BITS
CT_END_TARGET

CT_BEGIN_AVX512
#define BITS 512
#include "cpu/winograd_loops.h"
#undef BITS
CT_END_TARGET
#endif

static const transforms *choose_transforms(void) {
#ifdef CT_HAVE_X86_KERNELS
  if (ct_active_kernels != &ct_kernels_baseline)
    return ct_active_kernels == &ct_kernels_avx2 ? &transforms_256_4 : &transforms_512_4;
#endif
  return &transforms_128_4;
}

// The first tile of an image starts at pixel (top, left), which is outside it if there is padding.
typedef struct {
  float *data;
  int64_t channels, height, width, top, left;
} images;

typedef struct {
  const ct_panel_kernels *kernels;
  const transforms *transforms;
  images in, out;
  const float *weight, *bias;
  bool is_back; // the weight's first two dimensions are swapped, and its taps reversed
  int64_t down, across, tiles; // the tiles of one image, and of all
  int64_t group, groups;       // the tiles in a unit of work, and the units for each set of outputs
  int32_t *sizes;              // the bits of the largest absolute value in each pixel
  atomic_bool *is_refused;
  char *scratch;
} winograd;

// The numbers of a tile's `side` by `side` pixels among those of all images, or -1 outside its own.
CT_INLINE void find_pixels(const winograd *w, const images *x, int64_t tile, int side,
                           int64_t *pixels) {
  const int64_t image = tile / w->across / w->down;
  const int64_t top = tile / w->across % w->down * SIDE + x->top;
  const int64_t left = tile % w->across * SIDE + x->left;
  UNROLLED for (int i = 0; i < side; i++) {
    const int64_t row = top + i, first = (image * x->height + row) * x->width + left;
    const uint64_t width = (uint64_t)row < (uint64_t)x->height ? (uint64_t)x->width : 0;
    UNROLLED for (int j = 0; j < side; j++) {
      pixels[i * side + j] = (uint64_t)(left + j) < width ? first + j : -1;
    }
  }
}

CT_INLINE void measure_pixels(const void *data, int64_t begin, int64_t end) {
  const winograd *w = data;
  const int64_t channels = w->in.channels;
  for (int64_t pixel = begin; pixel < end; pixel++) {
    const float *x = w->in.data + pixel * channels;
    int32_t largest = 0;
    ct_prefetch(x, 4096, channels * SIZE);
    for (int64_t c = 0; c < channels; c++) {
      const int32_t size = (int32_t)(ct_bits_f32(x[c]) & INT32_MAX);
      largest = size > largest ? size : largest;
    }
    w->sizes[pixel] = largest;
  }
}

CT_VECTORISED_TASK(measure_pixels)

static void check_ranges(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const winograd *w = data;
  for (int64_t tile = begin; tile < end && !*w->is_refused; tile++) {
    int64_t sizes[PLANES], results[SIDE * SIDE], least = INT32_MAX, most = 0;
    find_pixels(w, &w->in, tile, SPAN, sizes);
    find_pixels(w, &w->out, tile, SIDE, results);
    for (int i = 0; i < PLANES; i++)
      sizes[i] = sizes[i] < 0 ? 0 : w->sizes[sizes[i]];
    for (int i = 0; i < PLANES - 2 * SPAN; i++)
      sizes[i] = ct_max(sizes[i], ct_max(sizes[i + SPAN], sizes[i + 2 * SPAN]));
    for (int i = 0; i < SIDE * SIDE; i++) {
      const int64_t *columns = &sizes[i / SIDE * SPAN + i % SIDE];
      const int64_t window = ct_max(columns[0], ct_max(columns[1], columns[2]));
      least = results[i] < 0 ? least : ct_min(least, window);
      most = ct_max(most, window);
    }
    if (most - least > WIDEST_RANGE << 23)
      *w->is_refused = true;
  }
}

// Some tiles, and some channels of their results and of their inputs.
typedef struct {
  int64_t tile, tiles, output, outputs, input, inputs;
} block;

static block block_at(const winograd *w, int64_t unit, int64_t input) {
  const int64_t tile = unit % w->groups * w->group, output = unit / w->groups * OUTPUTS;
  return (block){tile,   ct_min(w->group, w->tiles - tile),
                 output, ct_min(OUTPUTS, w->out.channels - output),
                 input,  ct_min(INPUTS, w->in.channels - input)};
}

// The taps from one input channel on, as a row for each tap and a column for each output.
static ct_matrix taps_at(const winograd *w, int64_t output, int64_t input) {
  const int64_t first =
      w->is_back ? input * w->out.channels + output : output * w->in.channels + input;
  return (ct_matrix){(float *)w->weight + first * TAPS, 1,
                     w->is_back ? TAPS : w->in.channels * TAPS, CT_FLOAT32};
}

static void transform_weights(const winograd *w, block b, workroom *room) {
  for (int64_t first = 0, count; first < b.inputs; first += count) {
    count = w->is_back ? 1 : ct_min(TURNED_INPUTS, b.inputs - first);
    w->kernels->copy(room->turned, OUTPUTS, taps_at(w, b.output, b.input + first), count * TAPS,
                     b.outputs);
    for (int64_t i = 0; i < count; i++)
      w->transforms->weights(room->weights + (first + i) * OUTPUTS,
                             room->turned + (i * TAPS + (w->is_back ? TAPS - 1 : 0)) * OUTPUTS,
                             w->is_back ? -OUTPUTS : OUTPUTS, b.outputs);
  }
}

static void transform_inputs(const winograd *w, block b, workroom *room) {
  static const float padding[INPUTS];
  for (int64_t t = 0; t < b.tiles; t++) {
    int64_t numbers[PLANES];
    const float *pixels[PLANES];
    find_pixels(w, &w->in, b.tile + t, SPAN, numbers);
    for (int i = 0; i < PLANES; i++)
      pixels[i] = numbers[i] < 0 ? padding : w->in.data + numbers[i] * w->in.channels + b.input;
    w->transforms->input(room->inputs + t * INPUTS, pixels, b.inputs);
  }
}

static void transform_outputs(const winograd *w, block b, workroom *room) {
  for (int64_t c = 0; c < OUTPUTS; c++)
    room->bias[c] = w->bias && c < b.outputs ? w->bias[b.output + c] : 0;
  for (int64_t t = 0; t < b.tiles; t++) {
    int64_t numbers[SIDE * SIDE];
    float *pixels[SIDE * SIDE];
    find_pixels(w, &w->out, b.tile + t, SIDE, numbers);
    for (int i = 0; i < SIDE * SIDE; i++)
      pixels[i] =
          numbers[i] < 0 ? room->unwanted : w->out.data + numbers[i] * w->out.channels + b.output;
    if (!w->transforms->output(pixels, room->sums + t * OUTPUTS, room->bias, b.outputs))
      *w->is_refused = true;
  }
}

// Some channels of the rows of pixels that a block's tiles touch.
static ct_upcoming upcoming_pixels(const winograd *w, const images *x, block b, int64_t channel,
                                   int64_t channels, ct_sizes during) {
  const int64_t first = b.tile / w->across, last = (b.tile + b.tiles - 1) / w->across;
  const int64_t top = first / w->down * x->height + ct_max(first % w->down * SIDE + x->top, 0);
  const int64_t bottom =
      last / w->down * x->height + ct_min((last % w->down + 1) * SIDE - x->top, x->height);
  const ct_matrix all = {x->data, x->channels, 1, CT_FLOAT32};
  return ct_upcoming_of(w->kernels, ct_matrix_from(all, top * x->width, channel),
                        (bottom - top) * x->width, channels, during);
}

// While they multiply, the register tiles prefetch the next block's weights and pixels, and the
// memory for finished results.
static void multiply_planes(const winograd *w, block b, block next, workroom *room) {
  const ct_panel_kernels *k = w->kernels;
  const int64_t whole = b.tiles - b.tiles % CT_TILE_ROWS;
  const ct_sizes all = {PLANES * whole, b.outputs, b.inputs}, half = {all.m / 2, all.n, all.k};
  ct_chores chores = {.adds = b.input > 0};
  if (next.outputs > 0) {
    ct_matrix taps = ct_transposed(taps_at(w, next.output, next.input));
    taps.row_stride = (w->is_back ? w->out.channels : w->in.channels) * TAPS;
    chores.upcoming[0] = ct_upcoming_of(k, taps, w->is_back ? next.inputs : next.outputs,
                                        (w->is_back ? next.outputs : next.inputs) * TAPS, all);
    chores.upcoming[1] = upcoming_pixels(w, &w->in, next, next.input, next.inputs, half);
  }
  for (int64_t plane = 0; plane < PLANES; plane++) {
    if (plane == PLANES / 2 && next.input == 0)
      chores.upcoming[1] = upcoming_pixels(w, &w->out, b, b.output, b.outputs, half);
    k->multiply_with_chores((ct_matrix){room->inputs + plane * INPUT_PLANE, INPUTS, 1, CT_FLOAT32},
                            (ct_panels){room->weights + plane * WEIGHT_PLANE, OUTPUTS, k->width},
                            (ct_matrix){room->sums + plane * SUM_PLANE, OUTPUTS, 1, CT_FLOAT32},
                            (ct_sizes){b.tiles, b.outputs, b.inputs}, &chores);
  }
}

static void convolve_units(const void *data, int64_t begin, int64_t end, int thread) {
  const winograd *w = data;
  workroom *room = (workroom *)ct_share_of(w->scratch, thread);
  for (int64_t unit = begin; unit < end && !*w->is_refused; unit++) {
    for (int64_t input = 0; input < w->in.channels; input += INPUTS) {
      const block b = block_at(w, unit, input);
      const bool is_last = input + INPUTS >= w->in.channels;
      transform_weights(w, b, room);
      transform_inputs(w, b, room);
      multiply_planes(w, b, block_at(w, unit + is_last, is_last ? 0 : input + INPUTS), room);
      if (is_last)
        transform_outputs(w, b, room);
    }
  }
}

static bool suits_layer(const ct_layer *layer, ct_tensor *const *x) {
  bool suits = x[0]->dtype == CT_FLOAT32 && layer->groups == 1 && x[0]->shape.size[2] == 1 &&
               x[1]->shape.size[2] == 1 && layer->sweeps[0].size == 1 &&
               layer->sweeps[0].padding == 0 &&
               ct_min(x[0]->shape.size[1], x[1]->shape.size[1]) >= FEWEST_CHANNELS;
  for (int d = 1; d < 3; d++) {
    const ct_sweep *s = &layer->sweeps[d];
    suits &= s->size == 3 && s->stride == 1 && s->dilation == 1 && s->padding <= 2 &&
             x[0]->shape.size[2 + d] >= 3;
  }
  return suits;
}

static bool has_fraction(const ct_tensor *x) {
  const float *values = ct_data(x);
  for (int64_t i = 0, count = ct_numel(x); i < count; i++) {
    if (values[i] != truncf(values[i]))
      return true;
  }
  return false;
}

static images images_of(const ct_tensor *x, int64_t top, int64_t left) {
  return (images){ct_data(x), x->shape.size[1], x->shape.size[3], x->shape.size[4], top, left};
}

bool ct_try_winograd(const ct_layer *layer, ct_tensor *const *x, bool *is_done) {
  *is_done = false;
  if (!suits_layer(layer, x))
    return true;
  const bool is_back = layer->kind == CT_CONVOLVE_BACK;
  const int64_t above = layer->sweeps[1].padding, before = layer->sweeps[2].padding;
  atomic_bool is_refused = false;
  winograd w = {ct_panels_for(CT_FLOAT32),
                choose_transforms(),
                images_of(x[1], is_back ? above - 2 : -above, is_back ? before - 2 : -before),
                images_of(x[0], 0, 0),
                ct_data(x[2]),
                x[3] ? ct_data(x[3]) : NULL,
                is_back,
                ct_ceil_div(x[0]->shape.size[3], SIDE),
                ct_ceil_div(x[0]->shape.size[4], SIDE),
                .is_refused = &is_refused};
  w.tiles = x[0]->shape.size[0] * w.down * w.across;
  if (w.tiles < FEWEST_TILES || !(has_fraction(x[2]) || has_fraction(x[1])))
    return true;
  const int64_t pixels = ct_numel(x[1]) / w.in.channels;
  if (!(w.sizes = ct_scratch(pixels, sizeof *w.sizes)) ||
      !ct_parallel(ct_work_of(pixels, w.in.channels + 8), measure_pixels_task(), &w) ||
      !ct_parallel(ct_work_of(w.tiles, 256), check_ranges, &w))
    return false;
  const int64_t sets = ct_ceil_div(w.out.channels, OUTPUTS);
  w.groups = ct_ceil_div(w.tiles, TILES);
  while (w.groups * sets % ct_get_threads() != 0 && w.tiles / w.groups >= TILES / 2)
    w.groups++;
  w.group = ct_ceil_div(w.tiles, w.groups * CT_TILE_ROWS) * CT_TILE_ROWS;
  w.groups = ct_ceil_div(w.tiles, w.group);
  const ct_work work = ct_work_of(w.groups * sets, (w.group + 8) * w.in.channels * 8 * PLANES);
  if (!(w.scratch = ct_thread_scratch(work.threads)) || !ct_parallel(work, convolve_units, &w))
    return false;
  *is_done = !is_refused;
  return true;
}
