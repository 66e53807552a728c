// An input in another memory order has each element of a block in a cache line of its own. A band
// holds some rows of the walk, turned so that they are consecutive.
#ifndef CT_BAND_H
#define CT_BAND_H

#include "core/walk.h"

enum { CT_MOST_BANDS = 2, CT_BAND_BYTES = 576 << 10 };

// The walk as [planes][height][between][width], where the inputs run along `height` in memory.
typedef struct {
  int dim; // of the height, or 0 if no input crosses the walk
  int64_t height, between, width;
  bool needs_tiles; // whole rows do not fit, so the caller must go down columns of blocks
} ct_crossing;

// Whether that array of the walk, with elements of `size` bytes, can have a band. The first that
// can sets the crossing.
bool ct_crosses(ct_crossing *crossing, const ct_walk *walk, int array, int size, bool has_tiles);

typedef struct {
  char *memory;
  int64_t stop; // no row past this position is turned before it is asked for
  int64_t first, rows, columns, pitch;
} ct_band;

// The `n` elements of `load` from position `start`, which is at `cursor`. NULL if they span planes.
const void *ct_read_band(ct_band *band, const ct_crossing *crossing, const ct_walk *walk, int array,
                         const ct_step *load, const ct_cursor *cursor, int64_t start, int n);

#endif
