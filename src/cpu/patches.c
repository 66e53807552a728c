#include "cpu/patches.h"

#include <string.h>

ct_point_run ct_point_run_at(const ct_patches *p, int64_t first, int64_t end) {
  ct_point_run s = {.image = first};
  for (int d = 2; d >= 0; d--) {
    s.at[d] = s.image % p->axes[d].grid;
    s.image /= p->axes[d].grid;
  }
  s.count = ct_min(end - first, p->axes[2].grid - s.at[2]);
  return s;
}

// How many steps lead from `from` to `to` or beyond, at most `most`.
static int64_t steps_to(int64_t from, int64_t to, int64_t step, int64_t most) {
  return from >= to ? 0 : ct_min(step == 1 ? to - from : ct_ceil_div(to - from, step), most);
}

int64_t ct_find_tap(const ct_patches *p, const ct_point_run *s, const int64_t tap[3], int64_t more,
                    int64_t *begin, int64_t *end) {
  int64_t pixel = s->image, place = 0;
  *begin = *end = 0;
  for (int d = 0; d < 3; d++) {
    const ct_axis *axis = &p->axes[d];
    place = axis->origin + s->at[d] * axis->stride + tap[d] * axis->dilation;
    if (d < 2 && (place < 0 || place >= axis->size))
      return CT_NO_ROW;
    pixel = pixel * axis->size + place;
  }
  const ct_axis *last = &p->axes[2];
  *begin = steps_to(place, 0, last->stride, s->count);
  *end = ct_max(steps_to(place + more, last->size, last->stride, s->count), *begin);
  return (pixel + *begin * last->stride) * p->pitch * ct_dtype_size(p->kernels->dtype);
}

// Copies `count` columns of the patches, starting at `channel` of `tap`. In memory they run on into
// the next `more` taps.
static void gather_run(const ct_patches *p, ct_point_run s, const int64_t tap[3], int64_t channel,
                       int64_t count, int64_t more, ct_matrix to) {
  int64_t begin, end, size = ct_dtype_size(to.dtype);
  int64_t offset = ct_find_tap(p, &s, tap, more, &begin, &end);
  if (begin < end)
    p->kernels->copy(ct_matrix_from(to, begin, 0).data, to.row_stride,
                     (ct_matrix){(char *)p->image + offset + channel * size,
                                 p->axes[2].stride * p->pitch, 1, to.dtype},
                     end - begin, count);
  const ct_axis *last = &p->axes[2];
  for (int64_t i = begin > 0 ? 0 : end; i < s.count; i = i + 1 == begin ? end : i + 1) {
    char *row = memset(ct_matrix_from(to, i, 0).data, 0, (size_t)(count * size));
    // A point at the edge has only some taps of the run inside the image.
    const int64_t place = last->origin + (s.at[2] + i) * last->stride + tap[2];
    const int64_t first = ct_max(-place * p->channels - channel, 0);
    const int64_t stop = ct_min((last->size - place) * p->channels - channel, count);
    if (more > 0 && first < stop && offset != CT_NO_ROW)
      memcpy(row + first * size,
             p->image + (offset + ((i - begin) * last->stride * p->pitch + channel + first) * size),
             (size_t)((stop - first) * size));
  }
}

static bool is_pointwise(const ct_patches *p) {
  bool is_same = true;
  for (const ct_axis *a = p->axes; a < p->axes + 3; a++)
    is_same &= a->taps == 1 && a->origin == 0 && a->stride == 1 && a->grid == a->size;
  return is_same;
}

ct_matrix ct_gather_patches(const ct_patches *p, int64_t top, int64_t rows, int64_t left,
                            int64_t columns, char *scratch) {
  const ct_dtype dtype = p->kernels->dtype;
  if (is_pointwise(p))
    return ct_matrix_from((ct_matrix){(char *)p->image, p->pitch, 1, dtype}, top, left);
  const int64_t lanes = p->kernels->lanes, across = p->axes[2].taps;
  const bool taps_touch = p->channels == p->pitch && p->axes[2].dilation == 1;
  const ct_matrix band = {scratch, (ct_ceil_div(columns, lanes) | 1) * lanes, 1, dtype};
  for (int64_t row = 0; row < rows;) {
    ct_point_run s = ct_point_run_at(p, top + row, top + rows);
    for (int64_t done = 0, count; done < columns; done += count) {
      const int64_t channel = (left + done) % p->channels;
      const ct_tap tap = ct_tap_at(p, (left + done) / p->channels);
      count = ct_min((taps_touch ? across - tap.at[2] : 1) * p->channels - channel, columns - done);
      gather_run(p, s, tap.at, channel, count, (channel + count - 1) / p->channels,
                 ct_matrix_from(band, row, done));
    }
    row += s.count;
  }
  return band;
}
