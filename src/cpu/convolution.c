// Convolution, as products of patches and weights. Its transpose is one convolution for each phase
// of the stride, with the taps that reach that phase. Where each channel is a group of its own, the
// products would have one column, so the channels fill the vectors instead.
#include <string.h>

#include "core/parallel.h"
#include "core/scope.h"
#include "cpu/cpu.h"
#include "cpu/patches.h"
#include "cpu/winograd.h"

// A unit of work has up to TALLEST points and WIDEST channels, and takes a band of points at a
// time.
enum { TALLEST = 384, WIDEST = 256, DEEPEST_BYTES = 1536 };
enum { SUMS_AT = CT_THREAD_SCRATCH / 2 };

typedef struct {
  ct_patches patches;
  const ct_tensor *out, *weight, *bias;
  int64_t groups, width, taps; // the channels that a group gives, and all taps of the weight
  int64_t from_stride, to_stride, group_stride; // in the weight
  int64_t *places;                              // for each tap, where it is packed
  int64_t first_tap;                            // among those, of this phase
  int64_t start[3], step[3];                    // where the grid lies in `out`
  int64_t points, height, down, across;
  bool is_depthwise, is_spread;
  char *packed, *scratch;
} convolution;

static int64_t panels_of(const convolution *c) {
  return ct_ceil_div(c->width, c->patches.kernels->width);
}

static char *packed_at(const convolution *c, int64_t panel, int64_t row) {
  const ct_panel_kernels *k = c->patches.kernels;
  return c->packed +
         (panel * c->taps * c->patches.channels + row) * k->width * ct_dtype_size(k->dtype);
}

// A unit is a panel of a group. Its rows go by tap and then by channel.
static void pack_weights(const void *data, int64_t begin, int64_t end, int thread) {
  enum { TAPS = 256 };
  const convolution *c = data;
  const ct_panel_kernels *k = c->patches.kernels;
  const int64_t channels = c->patches.channels, bytes = k->width * (int64_t)ct_dtype_size(k->dtype);
  char *turned = ct_share_of(c->scratch, thread);
  for (int64_t panel = begin; panel < end; panel++) {
    int64_t left = panel % panels_of(c) * k->width, columns = ct_min(k->width, c->width - left);
    ct_matrix w = {ct_data(c->weight), 1, c->to_stride, k->dtype};
    w = ct_matrix_from(w, panel / panels_of(c) * c->group_stride, left);
    // Where the taps of one channel are followed in memory by the next one's, they are transposed
    // together.
    int64_t run = c->from_stride == c->taps ? channels * c->taps : c->taps;
    for (int64_t row = 0, count, channel = 0, tap = 0; row < channels * c->taps; row += count) {
      count = ct_min(TAPS, run - row % run);
      k->copy(turned, k->width, ct_matrix_from(w, channel * c->from_stride + tap, 0), count,
              columns);
      for (int64_t i = 0; i < count; i++) {
        memcpy(packed_at(c, panel, c->places[tap] * channels + channel), turned + i * bytes,
               (size_t)bytes);
        tap = tap + 1 < c->taps ? tap + 1 : 0;
        channel += tap == 0;
      }
    }
  }
}

static ct_matrix pixels_at(const convolution *c, const ct_point_run *s) {
  const int64_t *size = c->out->shape.size;
  int64_t pixel = s->image;
  for (int d = 0; d < 3; d++)
    pixel = pixel * size[2 + d] + c->start[d] + s->at[d] * c->step[d];
  ct_matrix pixels =
      ct_matrix_from((ct_matrix){ct_data(c->out), size[1], 1, c->out->dtype}, pixel, 0);
  pixels.row_stride *= c->step[2];
  return pixels;
}

static ct_finish bias_from(const convolution *c, int64_t channel) {
  ct_finish finish = {{c->bias ? ct_data(c->bias) : NULL, 0, 1, c->out->dtype}, NULL};
  return ct_finish_from(finish, 0, channel);
}

static void convolve_tiles(const void *data, int64_t begin, int64_t end, int thread) {
  const convolution *c = data;
  const ct_panel_kernels *k = c->patches.kernels;
  const int64_t size = ct_dtype_size(k->dtype),
                length = ct_taps_of(&c->patches) * c->patches.channels;
  const int64_t depth =
      length > 0 ? ct_ceil_div(length, ct_ceil_div(length, DEEPEST_BYTES / size)) : 0;
  char *scratch = ct_share_of(c->scratch, thread);
  for (int64_t unit = begin; unit < end; unit++) {
    int64_t top = unit % c->down * c->height, rows = ct_min(c->height, c->points - top);
    int64_t left = unit / c->down % c->across * WIDEST, columns = ct_min(WIDEST, c->width - left);
    int64_t group = unit / c->down / c->across, channel = group * c->width + left;
    ct_patches patches = c->patches;
    patches.image += group * patches.channels * size;
    ct_point_run s = ct_point_run_at(&patches, top, top + rows);
    ct_matrix sums = c->is_spread ? (ct_matrix){scratch + SUMS_AT, columns, 1, k->dtype}
                                  : ct_matrix_from(pixels_at(c, &s), 0, channel);
    ct_clear_rows(sums, length == 0 ? rows : 0, columns);
    for (int64_t p = 0; p < length; p += depth) {
      int64_t deep = ct_min(depth, length - p);
      ct_panels weights = {
          packed_at(c, group * panels_of(c) + left / k->width, c->first_tap * patches.channels + p),
          k->width, c->taps * patches.channels * k->width};
      ct_chores chores = {
          p > 0, p + deep == length ? bias_from(c, channel).addend.data : NULL, {{0}}};
      const ct_matrix following = {(char *)weights.data + deep * k->width * size, weights.step, 1,
                                   k->dtype};
      if (p + deep < length)
        chores.upcoming[0] = ct_upcoming_of(k, following, ct_ceil_div(columns, k->width),
                                            deep * k->width, (ct_sizes){rows, columns, deep});
      for (int64_t i = 0, band; i < rows; i += band) {
        band = ct_min(CT_BAND, rows - i);
        k->multiply_with_chores(ct_gather_patches(&patches, top + i, band, p, deep, scratch),
                                weights, ct_matrix_from(sums, i, 0),
                                (ct_sizes){band, columns, deep}, &chores);
      }
    }
    if (length == 0)
      ct_apply_finish(bias_from(c, channel), sums, rows, columns);
    for (int64_t i = 0; c->is_spread && i < rows; i += s.count) {
      s = ct_point_run_at(&patches, top + i, top + rows);
      ct_matrix to = ct_matrix_from(pixels_at(c, &s), 0, channel);
      k->copy(to.data, to.row_stride, ct_matrix_from(sums, i, 0), s.count, columns);
    }
  }
}

// For each tap, adds the products of its pixels and a row of `other` to a row of `sums`. One of
// these has a row for each point of the run, and the other for each tap.
static void add_depthwise(const ct_patches *p, const ct_point_run *s, ct_matrix sums,
                          ct_matrix other, bool sums_by_tap) {
  for (int64_t t = 0, begin, end; t < ct_taps_of(p); t++) {
    int64_t offset = ct_find_tap(p, s, ct_tap_at(p, t).at, 0, &begin, &end);
    ct_matrix to = ct_matrix_from(sums, sums_by_tap ? t : begin, 0);
    ct_matrix factors = ct_matrix_from(other, sums_by_tap ? begin : t, 0);
    (sums_by_tap ? &to : &factors)->row_stride = 0;
    if (begin < end)
      p->kernels->add_products(
          to, (ct_matrix){(char *)p->image + offset, p->axes[2].stride * p->pitch, 1, to.dtype},
          factors, end - begin, p->pitch);
  }
}

static void convolve_depthwise(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const convolution *c = data;
  const ct_matrix weights = {c->packed, c->groups, 1, c->out->dtype};
  for (int64_t point = begin; point < end;) {
    ct_point_run s = ct_point_run_at(&c->patches, point, ct_min(end, point + 4096 / c->groups + 4));
    ct_matrix sums = pixels_at(c, &s);
    ct_clear_rows(sums, s.count, c->groups);
    add_depthwise(&c->patches, &s, sums, ct_matrix_from(weights, c->first_tap, 0), false);
    ct_apply_finish(bias_from(c, 0), sums, s.count, c->groups);
    point += s.count;
  }
}

// An interrupt handler can change the number of threads, so each piece of work asks for scratch.
static bool run_with_scratch(ct_work work, ct_task task, convolution *c) {
  return (c->scratch = ct_thread_scratch(work.threads)) && ct_parallel(work, task, c);
}

static bool pack(convolution *c) {
  const ct_panel_kernels *k = c->patches.kernels;
  const int64_t panels = c->groups * panels_of(c), each = c->taps * c->patches.channels * k->width;
  c->packed = ct_scratch(c->is_depthwise ? c->taps * c->groups : panels * each,
                         (size_t)ct_dtype_size(k->dtype));
  if (!c->packed)
    return false;
  const ct_matrix rows = {c->packed, c->groups, 1, k->dtype},
                  w = {ct_data(c->weight), 1, c->taps, k->dtype};
  for (int64_t t = 0; c->is_depthwise && t < c->taps; t++)
    k->copy(ct_matrix_from(rows, c->places[t], 0).data, 0, ct_matrix_from(w, t, 0), 1, c->groups);
  return c->is_depthwise || run_with_scratch(ct_work_of(panels, 2 * each), pack_weights, c);
}

static bool run_phase(convolution *c) {
  const ct_axis *axes = c->patches.axes;
  const int64_t length = ct_taps_of(&c->patches) * c->patches.channels + 8;
  c->points = c->out->shape.size[0] * axes[0].grid * axes[1].grid * axes[2].grid;
  if (c->points == 0 || c->is_depthwise)
    return ct_parallel(ct_work_of(c->points, length * c->groups), convolve_depthwise, c);
  c->across = ct_ceil_div(c->width, WIDEST);
  c->down = ct_ceil_div(c->points, TALLEST);
  while (c->down * c->across * c->groups % ct_get_threads() != 0 && c->points / c->down > CT_BAND &&
         c->down < 64)
    c->down++;
  c->height = ct_ceil_div(c->points, c->down * CT_TILE_ROWS) * CT_TILE_ROWS;
  c->down = ct_ceil_div(c->points, c->height);
  int64_t cost = c->height * length * (ct_min(c->width, WIDEST) / 8 + 2);
  return run_with_scratch(ct_work_of(c->groups * c->across * c->down, cost), convolve_tiles, c);
}

static ct_patches patches_of(const ct_layer *layer, const ct_tensor *image, const ct_tensor *grid) {
  const int64_t channels = image->shape.size[1];
  ct_patches p = {ct_panels_for(image->dtype), ct_data(image), channels / layer->groups,
                  .pitch = channels};
  for (int d = 0; d < 3; d++) {
    const ct_sweep *s = &layer->sweeps[d];
    p.axes[d] = (ct_axis){image->shape.size[2 + d],
                          grid->shape.size[2 + d],
                          s->size,
                          -s->padding,
                          s->stride,
                          s->dilation};
  }
  return p;
}

// Sets the grid and the taps of a phase of the transpose, and gives those taps the next places.
static void choose_phase(convolution *c, const ct_layer *layer, int64_t phase) {
  int64_t last[3] = {0}, apart[3] = {0};
  ct_axis *axes = c->patches.axes;
  for (int d = 2; d >= 0; d--) {
    const ct_sweep *s = &layer->sweeps[d];
    const int64_t size = c->out->shape.size[2 + d], phases = ct_min(s->stride, size);
    c->start[d] = phase % phases;
    c->step[d] = s->stride;
    phase /= phases;
    axes[d] = (ct_axis){axes[d].size, ct_ceil_div(size - c->start[d], s->stride), .stride = 1,
                        .dilation = 1};
    for (int64_t t = s->size - 1; t >= 0; t--) {
      int64_t reach = c->start[d] + s->padding - t * s->dilation;
      if (reach % s->stride != 0)
        continue;
      if (axes[d].taps == 0) {
        last[d] = t;
        axes[d].origin = reach / s->stride;
      } else if (axes[d].taps == 1) {
        apart[d] = last[d] - t;
        axes[d].dilation = reach / s->stride - axes[d].origin;
      }
      axes[d].taps++;
    }
  }
  for (int64_t t = 0; t < ct_taps_of(&c->patches); t++) {
    const ct_tap own = ct_tap_at(&c->patches, t);
    int64_t tap = 0;
    for (int d = 0; d < 3; d++)
      tap = tap * layer->sweeps[d].size + last[d] - own.at[d] * apart[d];
    c->places[tap] = c->first_tap + t;
  }
}

static bool run_transposed(convolution *c, const ct_layer *layer) {
  int64_t phases = 1;
  for (int d = 0; d < 3; d++) {
    phases *= ct_min(layer->sweeps[d].stride, c->out->shape.size[2 + d]);
    c->is_spread |= layer->sweeps[d].stride > 1;
  }
  for (int64_t t = 0; t < c->taps; t++)
    c->places[t] = -1;
  for (int64_t phase = 0; phase < phases; phase++, c->first_tap += ct_taps_of(&c->patches))
    choose_phase(c, layer, phase);
  for (int64_t t = 0; t < c->taps; t++)
    c->places[t] = c->places[t] < 0 ? c->first_tap++ : c->places[t];
  bool succeeded = pack(c);
  c->first_tap = 0;
  for (int64_t phase = 0; succeeded && phase < phases;
       phase++, c->first_tap += ct_taps_of(&c->patches)) {
    choose_phase(c, layer, phase);
    succeeded = run_phase(c);
  }
  return succeeded;
}

bool ct_cpu_convolve(const ct_layer *layer, ct_tensor *const *x) {
  bool is_done;
  if (!ct_try_winograd(layer, x, &is_done))
    return false;
  if (is_done)
    return true;
  const int64_t *size = x[2]->shape.size, taps = size[2] * size[3] * size[4];
  const bool is_back = layer->kind == CT_CONVOLVE_BACK;
  convolution c = {patches_of(layer, x[1], x[0]),
                   x[0],
                   x[2],
                   x[3],
                   layer->groups,
                   x[0]->shape.size[1] / layer->groups,
                   taps,
                   is_back ? size[1] * taps : taps,
                   is_back ? taps : size[1] * taps,
                   ct_numel(x[2]) / layer->groups,
                   ct_workspace(taps, sizeof(int64_t)),
                   .step = {1, 1, 1}};
  c.is_depthwise = c.patches.channels == 1 && c.width == 1;
  if (!c.places || is_back)
    return c.places && run_transposed(&c, layer);
  for (int64_t t = 0; t < taps; t++)
    c.places[t] = t;
  return pack(&c) && run_phase(&c);
}

// The gradient of the weight: transposed patches times the output's gradient. The points are cut
// into parts by their number alone, and each part has its own sums.

enum { TAP_ROWS = 96, POINTS = 128, SHORTEST_PART = 1024, MOST_PARTS = 16, MOST_SUMS = 1 << 21 };

typedef struct {
  ct_patches patches;
  ct_matrix grad, sums, recent; // `sums` and `recent` have rows for all parts
  int64_t groups, width, length, points, part, down, across;
  char *scratch;
} weight_job;

static void sum_weight_tiles(const void *data, int64_t begin, int64_t end, int thread) {
  const weight_job *w = data;
  const ct_panel_kernels *k = w->patches.kernels;
  char *scratch = ct_share_of(w->scratch, thread);
  for (int64_t unit = begin; unit < end; unit++) {
    int64_t top = unit % w->down * TAP_ROWS, rows = ct_min(TAP_ROWS, w->length - top);
    int64_t left = unit / w->down % w->across * WIDEST, columns = ct_min(WIDEST, w->width - left);
    int64_t group = unit / w->down / w->across % w->groups,
            part = unit / w->down / w->across / w->groups;
    ct_patches patches = w->patches;
    patches.image += group * patches.channels * ct_dtype_size(k->dtype);
    ct_matrix sums = ct_matrix_from(w->sums, part * w->length + top, group * w->width + left);
    for (int64_t first = part * w->part, p = first, last = ct_min(p + w->part, w->points); p < last;
         p += POINTS) {
      int64_t count = ct_min(POINTS, last - p);
      ct_matrix grad = ct_matrix_from(w->grad, p, group * w->width + left);
      ct_panels panels = grad.row_stride <= k->width
                             ? (ct_panels){grad.data, grad.row_stride, k->width}
                             : ct_pack(k, scratch + SUMS_AT, grad, count, columns);
      k->multiply(ct_transposed(ct_gather_patches(&patches, p, count, top, rows, scratch)), panels,
                  sums, (ct_sizes){rows, columns, count}, p > first);
    }
  }
}

// A long sum would lose the digits of each term, so recent points are summed apart first.
static void sum_depthwise_weights(const void *data, int64_t begin, int64_t end, int thread) {
  enum { RECENT = 512 };
  (void)thread;
  const weight_job *w = data;
  for (int64_t part = begin; part < end; part++) {
    const ct_matrix sums = ct_matrix_from(w->sums, part * w->length, 0),
                    recent = ct_matrix_from(w->recent, part * w->length, 0);
    ct_clear_rows(sums, w->length, w->groups);
    for (int64_t point = part * w->part, last = ct_min(point + w->part, w->points); point < last;) {
      ct_clear_rows(recent, w->length, w->groups);
      for (const int64_t stop = ct_min(point + RECENT, last); point < stop;) {
        ct_point_run s = ct_point_run_at(&w->patches, point, stop);
        add_depthwise(&w->patches, &s, recent, ct_matrix_from(w->grad, point, 0), true);
        point += s.count;
      }
      ct_apply_finish((ct_finish){recent, NULL}, sums, 1, w->length * w->groups);
    }
  }
}

bool ct_cpu_convolve_weight(const ct_layer *layer, ct_tensor *const *x) {
  const int64_t channels = x[2]->shape.size[1], numel = ct_numel(x[0]);
  const ct_dtype dtype = x[0]->dtype;
  weight_job w = {patches_of(layer, x[1], x[2]),
                  {ct_data(x[2]), channels, 1, dtype},
                  {ct_data(x[0]), channels, 1, dtype},
                  {NULL, channels, 1, dtype},
                  layer->groups,
                  channels / layer->groups,
                  numel / channels,
                  .points = ct_numel(x[2]) / channels};
  int64_t parts = ct_min(ct_min(w.points / SHORTEST_PART, MOST_SUMS / numel), MOST_PARTS);
  w.part = ct_ceil_div(w.points, ct_max(parts - parts % 2, 1));
  parts = ct_ceil_div(w.points, w.part);
  w.down = ct_ceil_div(w.length, TAP_ROWS);
  w.across = ct_ceil_div(w.width, WIDEST);
  const bool is_depthwise = w.patches.channels == 1 && w.width == 1;
  const size_t size = (size_t)ct_dtype_size(dtype);
  if ((parts > 1 && !(w.sums.data = ct_scratch(parts * numel, size))) ||
      (is_depthwise && !(w.recent.data = ct_scratch(parts * numel, size))))
    return false;
  const int64_t units = parts * (is_depthwise ? 1 : w.groups * w.down * w.across);
  const ct_work work = ct_work_of(units, w.points * (numel / 4 + 8) / units);
  if (!(w.scratch = ct_thread_scratch(work.threads)) ||
      !ct_parallel(work, is_depthwise ? sum_depthwise_weights : sum_weight_tiles, &w))
    return false;
  for (int64_t part = 1; part < parts; part++)
    ct_apply_finish((ct_finish){ct_matrix_from(w.sums, part * w.length, 0), NULL}, w.sums, 1,
                    numel);
  if (parts > 1)
    memcpy(ct_data(x[0]), w.sums.data, (size_t)numel * size);
  return true;
}
