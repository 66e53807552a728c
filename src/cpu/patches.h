// The patches of an image that a convolution multiplies: a row for each pixel of a grid, with the
// channels of each tap of the window side by side. Only a band of them exists at a time.
#ifndef CT_PATCHES_H
#define CT_PATCHES_H

#include "cpu/product.h"

// Tap t of grid point i is element `origin + i * stride + t * dilation` of `size`.
typedef struct {
  int64_t size, grid, taps, origin, stride, dilation;
} ct_axis;

typedef struct {
  const ct_panel_kernels *kernels;
  const char *image;       // at the group's first channel
  int64_t channels, pitch; // of the group, and of a pixel
  ct_axis axes[3];
} ct_patches;

static inline int64_t ct_taps_of(const ct_patches *p) {
  return p->axes[0].taps * p->axes[1].taps * p->axes[2].taps;
}

typedef struct {
  int64_t at[3];
} ct_tap;

static inline ct_tap ct_tap_at(const ct_patches *p, int64_t number) {
  const int64_t across = p->axes[2].taps, down = p->axes[1].taps;
  return (ct_tap){{number / across / down, number / across % down, number % across}};
}

// Grid points that follow each other along the last axis.
typedef struct {
  int64_t image, at[3], count;
} ct_point_run;

// The one that starts at point `first`, counting through all images, and ends by `end`.
ct_point_run ct_point_run_at(const ct_patches *p, int64_t first, int64_t end);

// The points [*begin, *end) of a run have `tap` and the next `more` taps of its row inside the
// image. Returns the element of the first, in bytes from `image`, or CT_NO_ROW if that whole row of
// taps is padding.
#define CT_NO_ROW INT64_MIN
int64_t ct_find_tap(const ct_patches *p, const ct_point_run *s, const int64_t tap[3], int64_t more,
                    int64_t *begin, int64_t *end);

// Columns [left, left + columns) of the patches of points [top, top + rows). They may lie in
// `scratch`.
ct_matrix ct_gather_patches(const ct_patches *p, int64_t top, int64_t rows, int64_t left,
                            int64_t columns, char *scratch);

#endif
