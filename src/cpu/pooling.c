// Mean pooling, and the gradients of both kinds of pooling.
#include <string.h>

#include "core/bits.h"
#include "cpu/cpu.h"
#include "cpu/tasks.h"

typedef struct {
  const ct_layer *layer;
  ct_dtype dtype;
  char *image, *values; // the latter has a pixel for each window
  const int64_t *positions;
  const int64_t *from, *to; // the sizes of the image, and the numbers of windows
  int64_t channels, pixel_bytes;
} pooling;

CT_INLINE void add_channels(void *restrict sums, const void *restrict terms, double divisor,
                            int64_t channels, ct_dtype dtype) {
  for (int64_t i = 0; dtype == CT_FLOAT32 && i < channels; i++)
    ((float *)sums)[i] += ((const float *)terms)[i] / (float)divisor;
  for (int64_t i = 0; dtype == CT_FLOAT64 && i < channels; i++)
    ((double *)sums)[i] += ((const double *)terms)[i] / divisor;
}

CT_INLINE void divide_channels(void *sums, double divisor, int64_t channels, ct_dtype dtype) {
  for (int64_t i = 0; dtype == CT_FLOAT32 && i < channels; i++)
    ((float *)sums)[i] /= (float)divisor;
  for (int64_t i = 0; dtype == CT_FLOAT64 && i < channels; i++)
    ((double *)sums)[i] /= divisor;
}

// Takes the means of a row of windows or, if it `goes_back`, adds their shares to the image.
CT_INLINE void sweep_row(const pooling *job, int64_t row, bool goes_back) {
  const ct_layer *layer = job->layer;
  const int64_t *from = job->from, *to = job->to, at[] = {row / to[1] % to[0], row % to[1]};
  char *image = job->image + row / to[1] / to[0] * from[0] * from[1] * from[2] * job->pixel_bytes;
  char *value = job->values + row * to[2] * job->pixel_bytes;
  ct_span spans[3];
  double area = 1;
  for (int d = 0; d < 2; d++) {
    spans[d] = ct_window_at(layer->sweeps[d], at[d], from[d], to[d]);
    area *= (double)ct_window_length(layer->sweeps[d], at[d], from[d], to[d], layer->flag);
  }
  if (!goes_back)
    memset(value, 0, (size_t)(to[2] * job->pixel_bytes));
  for (int64_t column = 0; column < to[2]; column++, value += job->pixel_bytes) {
    spans[2] = ct_window_at(layer->sweeps[2], column, from[2], to[2]);
    const int64_t length = ct_window_length(layer->sweeps[2], column, from[2], to[2], layer->flag);
    const double divisor = layer->number != 0 ? layer->number : area * (double)length;
    for (int64_t z = spans[0].first; z < spans[0].end; z++) {
      for (int64_t y = spans[1].first; y < spans[1].end; y++) {
        char *line = image + (z * from[1] + y) * from[2] * job->pixel_bytes;
        for (int64_t x = spans[2].first; x < spans[2].end; x++) {
          if (goes_back)
            add_channels(line + x * job->pixel_bytes, value, divisor, job->channels, job->dtype);
          else
            add_channels(value, line + x * job->pixel_bytes, 1, job->channels, job->dtype);
        }
      }
    }
    if (!goes_back)
      divide_channels(value, divisor, job->channels, job->dtype);
  }
}

CT_INLINE void average_rows(const void *job, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; row++)
    sweep_row(job, row, false);
}

CT_VECTORISED_TASK(average_rows)

// Adds the gradients of the windows `first` to `end` where their largest values were.
CT_INLINE void scatter_largest(const pooling *job, void *image, int64_t first, int64_t end) {
  const int64_t channels = job->channels, *positions = job->positions;
  const void *values = job->values;
  for (int64_t at = first * channels; at < end * channels; at += channels) {
    for (int64_t i = 0; job->dtype == CT_FLOAT32 && i < channels; i++)
      ((float *)image)[positions[at + i] * channels + i] += ((const float *)values)[at + i];
    for (int64_t i = 0; job->dtype == CT_FLOAT64 && i < channels; i++)
      ((double *)image)[positions[at + i] * channels + i] += ((const double *)values)[at + i];
  }
}

// Windows may overlap, so a unit is a whole image.
CT_INLINE void spread_over_images(const void *data, int64_t begin, int64_t end) {
  const pooling *job = data;
  const int64_t bytes = job->from[0] * job->from[1] * job->from[2] * job->pixel_bytes;
  const int64_t rows = job->to[0] * job->to[1], windows = rows * job->to[2];
  for (int64_t number = begin; number < end; number++) {
    void *image = memset(job->image + number * bytes, 0, (size_t)bytes);
    if (job->positions)
      scatter_largest(job, image, number * windows, (number + 1) * windows);
    for (int64_t row = 0; !job->positions && row < rows; row++)
      sweep_row(job, number * rows + row, true);
  }
}

CT_VECTORISED_TASK(spread_over_images)

bool ct_cpu_gather_windows(const ct_layer *layer, ct_tensor *const *x) {
  const bool is_back = layer->kind != CT_MEAN_POOL;
  const ct_tensor *image = x[!is_back], *values = x[is_back];
  const int64_t channels = image->shape.size[1];
  const pooling job = {layer,
                       image->dtype,
                       ct_data(image),
                       ct_data(values),
                       x[2] ? ct_data(x[2]) : NULL,
                       image->shape.size + 2,
                       values->shape.size + 2,
                       channels,
                       channels * ct_dtype_size(image->dtype)};
  const int64_t units = image->shape.size[0] * (is_back ? 1 : job.to[0] * job.to[1]);
  return ct_parallel(ct_work_of(units, 4 * (ct_numel(image) + ct_numel(values)) / units),
                     is_back ? spread_over_images_task() : average_rows_task(), &job);
}
