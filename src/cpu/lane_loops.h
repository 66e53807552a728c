// The kernels of cpu/panels.h that work down the lanes of a tile, for the vectors of cpu/vector.h.

CT_INLINE vec OWN(chosen)(OWN(integers) condition, vec yes, vec no) {
  return (vec)((condition & (OWN(integers))yes) | (~condition & (OWN(integers))no));
}

#define WHERE(condition, yes, no) OWN(chosen)((OWN(integers))(condition), yes, no)

static void OWN(shift_scores)(const ct_scores *s, void *tops, void *falls) {
  const int64_t pitch = s->tile.row_stride, keys = s->keys, hidden = s->hidden;
  const ct_matrix mask = s->mask;
  const vec lowest = OWN(repeated)(-INFINITY), scale = OWN(repeated)((T)s->scale), zero = {0};
  for (int64_t lane = 0; lane < pitch; lane += LANES) {
    T *column = (T *)s->tile.data + lane;
    vec before = OWN(load)((T *)tops + lane), top = before, places = zero;
    UNROLLED for (int i = 0; i < LANES; i++) places[i] = (T)(lane + i);
    for (int64_t j = 0; j < keys; j++) {
      vec x = OWN(load)(column + j * pitch) * scale;
      if (mask.data) {
        const T *at = (const T *)mask.data + j * mask.row_stride;
        vec term = mask.column_stride == 0 ? OWN(repeated)(*at) : OWN(load)(at + lane);
        x = WHERE(term == lowest, lowest, x + term);
      }
      if (hidden + j > lane)
        x = WHERE(places < OWN(repeated)((T)(hidden + j)), lowest, x);
      top = OWN(larger)(x, top);
      OWN(store)(column + j * pitch, x);
    }
    top = falls ? top : before;
    vec shift = WHERE(top == lowest, zero, top);
    for (int64_t j = 0; j < keys; j++)
      OWN(store)(column + j * pitch, OWN(load)(column + j * pitch) - shift);
    if (falls) {
      OWN(store)((T *)tops + lane, top);
      OWN(store)((T *)falls + lane, before - shift);
    }
  }
}

static void OWN(scale_lanes)(ct_matrix tile, int64_t rows, const void *factors) {
  for (int64_t lane = 0; lane < tile.row_stride; lane += LANES) {
    const vec factor = OWN(load)((const T *)factors + lane);
    for (T *at = (T *)tile.data + lane, *end = at + rows * tile.row_stride; at < end;
         at += tile.row_stride)
      OWN(store)(at, OWN(load)(at) * factor);
  }
}

static void OWN(total_lanes)(ct_matrix tile, int64_t rows, void *totals, bool inverts) {
  for (int64_t lane = 0; lane < tile.row_stride; lane += LANES) {
    vec total = {0};
    for (int64_t i = 0; i < rows; i++)
      total += OWN(load)((const T *)tile.data + i * tile.row_stride + lane);
    total += OWN(load)((T *)totals + lane);
    OWN(store)((T *)totals + lane, inverts ? WHERE(total == (vec){0}, total, 1 / total) : total);
  }
}

static void OWN(score_slopes)(ct_matrix tile, int64_t rows, const void *weights, const void *means,
                              double scale) {
  for (int64_t lane = 0; lane < tile.row_stride; lane += LANES) {
    const vec mean = OWN(load)((const T *)means + lane);
    for (int64_t at = lane; at < rows * tile.row_stride; at += tile.row_stride) {
      vec weight = OWN(load)((const T *)weights + at);
      vec slope = weight * (OWN(load)((T *)tile.data + at) - mean) * (T)scale;
      OWN(store)((T *)tile.data + at, WHERE(weight == (vec){0}, weight, slope));
    }
  }
}

static void OWN(add_products)(ct_matrix sums, ct_matrix a, ct_matrix b, int64_t rows,
                              int64_t columns) {
  const T *x = a.data, *y = b.data;
  for (T *to = sums.data; rows > 0;
       rows--, to += sums.row_stride, x += a.row_stride, y += b.row_stride) {
    int64_t j = 0;
    for (; j + LANES <= columns; j += LANES)
      OWN(store)(to + j, OWN(mul_add)(OWN(load)(x + j), OWN(load)(y + j), OWN(load)(to + j)));
    if (j < columns) {
      const int rest = (int)(columns - j);
      vec own = OWN(load_part)(x + j, rest), other = OWN(load_part)(y + j, rest);
      OWN(store_part)(to + j, OWN(mul_add)(own, other, OWN(load_part)(to + j, rest)), rest);
    }
  }
}
