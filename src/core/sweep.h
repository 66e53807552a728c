// Windows along one dimension of an image, for the engine and for CUDA kernels.
#ifndef CT_SWEEP_H
#define CT_SWEEP_H

#include <stdint.h>

// A window with a size of 0 is adaptive: the windows share the pixels out evenly.
typedef struct {
  int64_t size, stride, padding, dilation;
} ct_sweep;

typedef struct {
  int64_t first, end, step;
} ct_span;

// Returns the pixels that lie under window number `at`, where there are `from` pixels and `to`
// windows.
static inline ct_span ct_window_at(ct_sweep s, int64_t at, int64_t from, int64_t to) {
  int64_t first = at * s.stride - s.padding, end = first + (s.size - 1) * s.dilation + 1;
  if (s.size == 0) {
    ct_span share = {at * from / to, ((at + 1) * from + to - 1) / to, 1};
    return share;
  }
  first += first < 0 ? (s.dilation - 1 - first) / s.dilation * s.dilation : 0;
  ct_span inside = {first, end < from ? end : from, s.dilation};
  return inside;
}

// Returns the windows whose reach includes `pixel`, where there are `from` pixels and `to` windows.
static inline ct_span ct_windows_over(ct_sweep s, int64_t pixel, int64_t from, int64_t to) {
  const int64_t at = pixel + s.padding, reach = (s.size - 1) * s.dilation + 1;
  if (s.size == 0) {
    ct_span share = {pixel * to / from, ((pixel + 1) * to + from - 1) / from, 1};
    return share;
  }
  const int64_t end = at / s.stride + 1;
  ct_span over = {at < reach ? 0 : (at - reach) / s.stride + 1, end < to ? end : to, 1};
  return over;
}

// How many pixels a window without dilation has, with or without those of the padding.
static inline int64_t ct_window_length(ct_sweep s, int64_t at, int64_t from, int64_t to,
                                       int64_t counts_padding) {
  if (counts_padding && s.size > 0) {
    const int64_t room = from + 2 * s.padding - at * s.stride;
    return room < s.size ? room : s.size;
  }
  const ct_span inside = ct_window_at(s, at, from, to);
  return inside.end - inside.first;
}

#endif
