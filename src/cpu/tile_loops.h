// The register tiles of a product, for the vectors of cpu/vector.h. The includer defines
// MULTIPLY_ADD(a, b, sums), which is one step of each sum.

// With 32 registers, a tile has 24 sums; with 16, it has 12.
#undef VECTORS
#if BITS == 512 || defined(__aarch64__)
#define VECTORS 4
#else
#define VECTORS 2
#endif
#define WIDTH (VECTORS * LANES)

typedef struct {
  const T *a, *b;
  T *c;
  int64_t down, along; // the strides of `a`
  int64_t b_pitch, b_step, c_pitch, k;
  int64_t ahead; // from a row of `b` to the one that is asked for beside it
  ct_chores *chores;
} OWN(tiling);

CT_INLINE void OWN(ask_for)(ct_upcoming *memory) {
  if (memory->rate == 0)
    return;
  uintptr_t start = memory->start;
  int64_t at = memory->at;
  for (int64_t lines = memory->rate; lines > 0; lines--) {
    __builtin_prefetch((const void *)(start + (uintptr_t)at), 0, 2); // NOLINT
    if (__builtin_expect((at += CT_CACHE_LINE) < memory->bytes, 1))
      continue;
    at = 0;
    memory->start = start += (uintptr_t)memory->pitch;
    if (--memory->runs == 0)
      lines = memory->rate = 0;
  }
  memory->at = at;
}

// Vector `j` of a row of a tile. The last one has `last` lanes, if that is not 0.
CT_INLINE vec OWN(load_vector)(const T *row, int j, int vectors, int last) {
  return last && j == vectors - 1 ? OWN(load_part)(row + j * LANES, last)
                                  : OWN(load)(row + j * LANES);
}

// `rows` and `vectors` are constants. `left` is the tile's first column. Only tiles of the full
// height, which do nearly all of a large product, pause to ask for memory.
CT_INLINE void OWN(tile)(const OWN(tiling) * t, const T *b, int64_t left, int rows, int vectors,
                         int last) {
  const int64_t down = t->down, along = t->along, pitch = t->b_pitch, c_pitch = t->c_pitch;
  const int64_t ahead = t->ahead * SIZE, bytes = vectors * (int64_t)sizeof(vec);
  const int64_t stretch = rows == CT_TILE_ROWS ? CT_STRETCH / CT_TILE_ROWS / VECTORS : t->k;
  const T *a = t->a;
  T *c = t->c + left;
  vec sums[CT_TILE_ROWS][VECTORS];
  UNROLLED for (int i = 0; i < rows; i++) {
    UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = (vec){0};
  }
  // The rows of the result are asked for one at a time if the tile takes long enough.
  int asked = rows < CT_TILE_ROWS || t->k < rows * stretch ? rows : 0;
  if (asked > 0) {
    UNROLLED for (int i = 0; i < rows; i++) ct_prefetch(c + i * c_pitch, 0, bytes);
  }
  for (int64_t rest = t->k; rest > 0; rest -= stretch) {
    if (rows == CT_TILE_ROWS) {
      if (asked < rows)
        ct_prefetch(c, asked++ * c_pitch * SIZE, bytes);
      OWN(ask_for)(&t->chores->upcoming[0]);
      OWN(ask_for)(&t->chores->upcoming[1]);
    }
    for (int64_t p = ct_min(rest, stretch); p > 0; p--, a += along, b += pitch) {
      vec row[VECTORS];
      ct_prefetch(b, ahead, bytes);
      UNROLLED for (int j = 0; j < vectors; j++) row[j] = OWN(load_vector)(b, j, vectors, last);
      UNROLLED for (int i = 0; i < rows; i++) {
        vec factor = OWN(repeated)(a[i * down]);
        UNROLLED for (int j = 0; j < vectors; j++) {
          sums[i][j] = MULTIPLY_ADD(factor, row[j], sums[i][j]);
        }
      }
    }
  }
  if (t->chores->adds) {
    UNROLLED for (int i = 0; i < rows; i++) {
      UNROLLED for (int j = 0; j < vectors; j++) {
        sums[i][j] = OWN(load_vector)(c + i * c_pitch, j, vectors, last) + sums[i][j];
      }
    }
  }
  if (t->chores->bias) {
    UNROLLED for (int j = 0; j < vectors; j++) {
      const vec bias = OWN(load_vector)((const T *)t->chores->bias + left, j, vectors, last);
      UNROLLED for (int i = 0; i < rows; i++) sums[i][j] += bias;
    }
  }
  UNROLLED for (int i = 0; i < rows; i++, c += c_pitch) {
    UNROLLED for (int j = 0; j < vectors; j++) {
      if (last && j == vectors - 1)
        OWN(store_part)(c + j * LANES, sums[i][j], last);
      else
        OWN(store)(c + j * LANES, sums[i][j]);
    }
  }
}

// `count` bands of `rows` rows each.
CT_INLINE void OWN(bands)(OWN(tiling) * t, int64_t count, int rows, int64_t n) {
  const int vectors = (int)(n % WIDTH + LANES - 1) / LANES, last = (int)((n - 1) % LANES) + 1;
  if (last < 1)
    __builtin_unreachable();
  for (; count > 0; count--, t->a += rows * t->down, t->c += rows * t->c_pitch) {
    const T *b = t->b;
    int64_t left = 0;
    for (; left + WIDTH <= n; left += WIDTH, b += t->b_step)
      OWN(tile)(t, b, left, rows, VECTORS, 0);
    UNROLLED for (int v = 1; v <= VECTORS; v++) {
      if (v == vectors)
        OWN(tile)(t, b, left, rows, v, last);
    }
  }
}

static void OWN(multiply_with_chores)(ct_matrix a, ct_panels b, ct_matrix c, ct_sizes sizes,
                                      ct_chores *chores) {
  int64_t ahead = b.step == WIDTH && sizes.n > WIDTH ? 512 / SIZE : 16 * b.pitch;
  OWN(tiling)
  t = {a.data, b.data,       c.data,  a.row_stride, a.column_stride, b.pitch,
       b.step, c.row_stride, sizes.k, ahead,        chores};
  int64_t whole = sizes.m / CT_TILE_ROWS, rest = sizes.m % CT_TILE_ROWS;
  // Two bands of 4 keep more sums going than one of 6 and one of 2.
  bool has_fours = whole > 0 && rest == 2;
  OWN(bands)(&t, whole - has_fours, CT_TILE_ROWS, sizes.n);
  switch (has_fours ? 4 : rest) {
  case 1: OWN(bands)(&t, 1, 1, sizes.n); break;
  case 2: OWN(bands)(&t, 1, 2, sizes.n); break;
  case 3: OWN(bands)(&t, 1, 3, sizes.n); break;
  case 4: OWN(bands)(&t, 1 + has_fours, 4, sizes.n); break;
  case 5: OWN(bands)(&t, 1, 5, sizes.n); break;
  default: break;
  }
}
