// The loops of a product with quantised weights, included once for each instruction set. A tile is
// up to TILE_ROWS rows of the input by VECTORS vectors of LANES rows of weights. The includer
// defines those three, NAME(), and under NAME() these types and functions:
//
//   codes, sums, floats        vectors with 4 codes, an int32 and a float in each lane
//   load_codes(at, group, bits)     that group of the block which starts `at`
//   start_sums(start, bits)         see ct_input_block
//   add_dots(sums, codes, x, bits)  adds the products with the 4 codes in `x`
//   load_scales(at)
//   add_scaled(totals, sums, scales, x, bits)  adds the sums, times the scales and that of `x`

CT_INLINE void NAME(multiply_tile)(const strip *s, int64_t top, int rows, int bits) {
  const ct_packing *p = s->packing;
  const ct_input_block *x = s->inputs + top * p->blocks;
  const uint8_t *scales[VECTORS], *codes[VECTORS];
  NAME(floats) totals[TILE_ROWS][VECTORS];
  UNROLLED for (int v = 0; v < VECTORS; v++) {
    // A vector past the last panel repeats the first, and is not stored.
    const int64_t row = s->left + (s->left + (int64_t)v * LANES < p->rows ? v * LANES : 0);
    scales[v] = s->packed + ct_scale_place(p, row, 0);
    codes[v] = s->packed + ct_codes_place(p, row, 0);
    UNROLLED for (int r = 0; r < rows; r++) totals[r][v] = (NAME(floats)){0};
  }
  for (int64_t block = 0; block < p->blocks; block++, x++) {
    NAME(sums) sums[TILE_ROWS][VECTORS];
    if (top == 0)
      fetch_ahead(s, block, VECTORS * LANES / CT_PANEL_ROWS, bits);
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < VECTORS; v++) {
        sums[r][v] = NAME(start_sums)(x[r * p->blocks].start, bits);
      }
    }
    UNROLLED for (int group = 0; group < CT_BLOCK_GROUPS; group++) {
      NAME(codes) weights[VECTORS];
      UNROLLED for (int v = 0; v < VECTORS; v++) {
        weights[v] = NAME(load_codes)(codes[v] + block * bits * CT_GROUP_BYTES, group, bits);
      }
      UNROLLED for (int r = 0; r < rows; r++) {
        int32_t four;
        memcpy(&four, x[r * p->blocks].codes + (int64_t)group * CT_GROUP_COLUMNS, sizeof four);
        UNROLLED for (int v = 0; v < VECTORS; v++) {
          sums[r][v] = NAME(add_dots)(sums[r][v], weights[v], four, bits);
        }
      }
    }
    UNROLLED for (int v = 0; v < VECTORS; v++) {
      const NAME(floats) own = NAME(load_scales)(scales[v] + block * 2 * CT_PANEL_ROWS);
      UNROLLED for (int r = 0; r < rows; r++) {
        totals[r][v] = NAME(add_scaled)(totals[r][v], sums[r][v], own, x + r * p->blocks, bits);
      }
    }
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    float values[VECTORS * LANES];
    UNROLLED for (int v = 0; v < VECTORS; v++) {
      const NAME(floats) total = totals[r][v];
      memcpy(values + (int64_t)v * LANES, &total, sizeof total);
    }
    store_row(s, top + r, values, VECTORS * LANES);
  }
}

CT_INLINE void NAME(multiply_rows)(const strip *s, int bits) {
  int64_t top = 0;
  for (; top + TILE_ROWS <= s->count; top += TILE_ROWS)
    NAME(multiply_tile)(s, top, TILE_ROWS, bits);
  for (; top < s->count; top++)
    NAME(multiply_tile)(s, top, 1, bits);
}

static void NAME(multiply_strip)(const strip *s) {
  if (s->packing->bits == 8)
    NAME(multiply_rows)(s, 8);
  else
    NAME(multiply_rows)(s, 4);
}

static const strip_kernel NAME(kernel) = {NAME(multiply_strip), (int64_t)VECTORS *LANES};

#undef NAME
#undef LANES
#undef VECTORS
#undef TILE_ROWS
