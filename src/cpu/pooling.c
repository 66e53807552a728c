// Mean pooling, and the gradients of both kinds of pooling. A unit is a row of pixels of the
// result, and each pixel gathers its own terms.
#include <string.h>

#include "core/bits.h"
#include "cpu/cpu.h"
#include "cpu/tasks.h"

typedef struct {
  const ct_layer *layer;
  const ct_tensor *out, *x, *positions;
  const int64_t *from, *to; // the sizes of the image, and the numbers of windows
} pooling;

static double divisor_at(const pooling *job, const int64_t place[3]) {
  const ct_layer *layer = job->layer;
  double count = 1;
  for (int d = 0; d < 3; d++)
    count *=
        (double)ct_window_length(layer->sweeps[d], place[d], job->from[d], job->to[d], layer->flag);
  return layer->number != 0 ? layer->number : count;
}

// Adds the channels of pixel `from` of the input to those of pixel `to` of the result. `pixel` is
// the number of the latter within its image, and `place` has the coordinates of the former.
#define ADD_CHANNELS(T)                                            \
  do {                                                             \
    T *restrict sums = (T *)ct_data(job->out) + to * channels;     \
    const T *terms = (const T *)ct_data(job->x) + from * channels; \
    const T divisor = is_spread ? (T)divisor_at(job, place) : 1;   \
    for (int64_t i = 0; positions && i < channels; i++) {          \
      const T term = terms[i];                                     \
      sums[i] += positions[i] == pixel ? term : 0;                 \
    }                                                              \
    for (int64_t i = 0; !positions && i < channels; i++)           \
      sums[i] += is_spread ? terms[i] / divisor : terms[i];        \
  } while (0)

CT_INLINE void add_channels(const pooling *job, int64_t to, int64_t pixel, int64_t from,
                            const int64_t place[3]) {
  const int64_t channels = job->out->shape.size[1];
  const bool is_spread = job->layer->kind == CT_MEAN_POOL_BACK;
  const int64_t *positions =
      job->positions ? (const int64_t *)ct_data(job->positions) + from * channels : NULL;
  if (job->out->dtype == CT_FLOAT32)
    ADD_CHANNELS(float);
  else
    ADD_CHANNELS(double);
}

CT_INLINE void divide_channels(const pooling *job, int64_t to, double divisor) {
  const int64_t channels = job->out->shape.size[1];
  void *sums = ct_data(job->out);
  for (int64_t i = 0; job->out->dtype == CT_FLOAT32 && i < channels; i++)
    ((float *)sums)[to * channels + i] /= (float)divisor;
  for (int64_t i = 0; job->out->dtype == CT_FLOAT64 && i < channels; i++)
    ((double *)sums)[to * channels + i] /= divisor;
}

CT_INLINE ct_span span_at(const pooling *job, int d, int64_t at) {
  return job->layer->kind == CT_MEAN_POOL
             ? ct_window_at(job->layer->sweeps[d], at, job->from[d], job->to[d])
             : ct_windows_over(job->layer->sweeps[d], at, job->from[d], job->to[d]);
}

CT_INLINE void gather_rows(const void *data, int64_t begin, int64_t end) {
  const pooling *job = data;
  const int64_t *own = job->out->shape.size + 2, *other = job->x->shape.size + 2;
  const int64_t bytes = own[2] * job->out->shape.size[1] * ct_dtype_size(job->out->dtype);
  for (int64_t row = begin; row < end; row++) {
    int64_t at[3] = {row / own[1] % own[0], row % own[1], 0}, place[3];
    const int64_t first = row / own[1] / own[0] * other[0] * other[1] * other[2];
    const ct_span deep = span_at(job, 0, at[0]), down = span_at(job, 1, at[1]);
    memset((char *)ct_data(job->out) + row * bytes, 0, (size_t)bytes);
    for (; at[2] < own[2]; at[2]++) {
      const ct_span across = span_at(job, 2, at[2]);
      const int64_t to = row * own[2] + at[2], pixel = (at[0] * own[1] + at[1]) * own[2] + at[2];
      for (place[0] = deep.first; place[0] < deep.end; place[0]++) {
        for (place[1] = down.first; place[1] < down.end; place[1]++) {
          const int64_t line = first + (place[0] * other[1] + place[1]) * other[2];
          for (place[2] = across.first; place[2] < across.end; place[2]++)
            add_channels(job, to, pixel, line + place[2], place);
        }
      }
      if (job->layer->kind == CT_MEAN_POOL)
        divide_channels(job, to, divisor_at(job, at));
    }
  }
}

CT_VECTORISED_TASK(gather_rows)

bool ct_cpu_gather_windows(const ct_layer *layer, ct_tensor *const *x) {
  const bool is_back = layer->kind != CT_MEAN_POOL;
  const pooling job = {
      layer, x[0], x[1], x[2], x[!is_back]->shape.size + 2, x[is_back]->shape.size + 2};
  const int64_t rows = ct_numel(x[0]) / x[0]->shape.size[1] / x[0]->shape.size[4];
  return ct_parallel(ct_work_of(rows, 4 * (ct_numel(x[0]) + ct_numel(x[1])) / rows),
                     gather_rows_task(), &job);
}
