#include "cpu/band.h"

#include "cpu/product.h"

// A band is two cache lines high or, if its rows are narrow, high enough to hold several blocks.
enum { COLUMN_BYTES = 128, FEWEST_ELEMENTS = 8 * CT_BLOCK, WIDEST = 4096, NARROWEST = 8 };

bool ct_crosses(ct_crossing *crossing, const ct_walk *walk, int array, int size, bool has_tiles) {
  const int64_t *strides = walk->strides[array];
  ct_crossing found = {1, .between = 1, .width = walk->size[0]};
  for (; found.dim < walk->ndim && strides[found.dim] != 1; found.dim++)
    found.between *= walk->size[found.dim];
  if (size < 4 || size > 8 || strides[0] <= 1 || found.dim == walk->ndim)
    return false;
  found.height = walk->size[found.dim];
  found.needs_tiles = found.dim > 1 || found.width > WIDEST;
  if (crossing->dim == 0 && found.height >= NARROWEST && (has_tiles || !found.needs_tiles) &&
      found.width >= (found.needs_tiles ? 2 : 1) * NARROWEST)
    *crossing = found;
  return crossing->dim == found.dim;
}

const void *ct_read_band(ct_band *band, const ct_crossing *crossing, const ct_walk *walk, int array,
                         const ct_step *load, const ct_cursor *cursor, int64_t start, int n) {
  int64_t size = ct_dtype_size(load->dtype), span = crossing->between * crossing->width;
  int64_t at = start - band->first, column = crossing->needs_tiles ? 0 : cursor->index[0];
  if (crossing->needs_tiles && at >= 0 && at % span == 0 && at / span < band->rows &&
      n <= band->columns)
    return band->memory + at / span * band->pitch * size;
  if (!crossing->needs_tiles && at >= 0 && at + n <= band->rows * span)
    return band->memory + at * size;
  band->first = start - column;
  band->columns = crossing->needs_tiles ? n : span;
  band->pitch = crossing->needs_tiles ? n + 16 : span;
  int64_t rows = ct_max(COLUMN_BYTES / size, crossing->needs_tiles ? 0 : FEWEST_ELEMENTS / span);
  rows = ct_min(rows, ct_ceil_div(ct_max(band->stop, start + n) - band->first, span));
  band->rows = ct_min(rows, crossing->height - cursor->index[crossing->dim]);
  if (column + n > band->rows * band->columns) {
    band->rows = 0;
    return NULL;
  }
  int64_t apart = walk->strides[array][0];
  char *from = (char *)load->data + (ct_walk_offset(walk, array, cursor) - column * apart) * size;
  ct_panels_for(load->dtype)
      ->copy(band->memory, band->pitch, (ct_matrix){from, 1, apart, load->dtype}, band->rows,
             band->columns);
  return band->memory + column * size;
}
