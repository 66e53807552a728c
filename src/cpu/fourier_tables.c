#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "core/thread.h"
#include "cpu/fourier.h"

enum { MOST_TABLES = 32, MOST_BYTES = 64 << 20 };
enum { ROOTS = -1, CHIRP = -2 };

typedef struct {
  int64_t refs, n, bytes;
  int kind; // for a twist, its lanes
  ct_dtype dtype;
  double values[];
} table;

// The latest first. While the engine is shared, threads only read these.
static table *kept[MOST_TABLES];

static void release(void *object) {
  table *t = object;
  if (t && --t->refs == 0)
    free(t);
}

void ct_forget_fourier_tables(void) {
  for (int i = 0; i < MOST_TABLES; i++) {
    release(kept[i]);
    kept[i] = NULL;
  }
}

static const void *keep(table *t) {
  if (t->bytes > MOST_BYTES || ct_engine_is_shared)
    return t->values;
  t->refs++;
  table *carried = t;
  int64_t bytes = 0;
  for (int i = 0; i < MOST_TABLES && carried; i++) {
    table *next = kept[i];
    if ((bytes += carried->bytes) > MOST_BYTES) {
      release(carried);
      carried = NULL;
    }
    kept[i] = carried;
    carried = next;
    if (next == t)
      break;
  }
  release(carried);
  return t->values;
}

// Returns a table that has been kept, or else a new one for `count` complex values. The scope holds
// either.
static table *find(int kind, int64_t n, int64_t count, ct_dtype dtype, bool *is_new) {
  table *t = NULL;
  for (int i = 0; i < MOST_TABLES && !t; i++) {
    if (kept[i] && kept[i]->kind == kind && kept[i]->n == n && kept[i]->dtype == dtype)
      t = kept[i];
  }
  int64_t bytes = 2 * count * ct_dtype_size(dtype);
  if ((*is_new = !t)) {
    if (!ct_memory_check(bytes) || !(t = ct_object_alloc(sizeof *t + (size_t)bytes)))
      return NULL;
    *t = (table){0, n, bytes, kind, dtype};
  } else if (ct_engine_is_shared) {
    return t;
  }
  t->refs++;
  return ct_scope_own(t, release);
}

// Writes w^j as two real numbers of the table. The angle is reduced in integers, and so exactly.
static void put_root(table *t, int64_t re, int64_t im, int64_t j, int64_t n) {
  int64_t quarters = (4 * j + n / 2) / n;
  double angle = 1.57079632679489661923 * (double)(4 * j - quarters * n) / (double)n;
  double c = cos(angle), s = sin(angle);
  const double turned[] = {c, -s, -c, s, c};
  const int64_t places[] = {re, im};
  for (int k = 0; k < 2; k++) {
    if (t->dtype == CT_FLOAT64)
      t->values[places[k]] = turned[quarters % 4 + k];
    else
      memcpy((float *)t->values + places[k], &(float){(float)turned[quarters % 4 + k]}, 4);
  }
}

const void *ct_roots(int64_t n, ct_dtype dtype) {
  bool is_new;
  table *t = find(ROOTS, n, n, dtype, &is_new);
  for (int64_t j = 0; t && is_new && j < n; j++)
    put_root(t, 2 * j, 2 * j + 1, j, n);
  return t ? keep(t) : NULL;
}

const void *ct_twist(int64_t n, int64_t rows, int lanes, ct_dtype dtype) {
  bool is_new;
  int64_t blocks = ct_ceil_div(n / rows, lanes);
  table *t = find(lanes, n, rows * (lanes + blocks), dtype, &is_new);
  for (int64_t k = 0; t && is_new && k < rows; k++) {
    for (int64_t j = 0; j < lanes; j++)
      put_root(t, 2 * k * lanes + j, (2 * k + 1) * lanes + j, k * j % n, n);
    for (int64_t block = 0; block < blocks; block++) {
      int64_t at = 2 * (rows * (lanes + block) + k);
      put_root(t, at, at + 1, k * block * lanes, n);
    }
  }
  return t ? keep(t) : NULL;
}

const void *ct_chirp(int64_t n, int64_t more, ct_dtype dtype,
                     bool (*complete)(void *table, int64_t n, ct_dtype dtype)) {
  bool is_new;
  table *t = find(CHIRP, n, n + more, dtype, &is_new);
  for (int64_t j = 0, square = 0; t && is_new && j < n; square = (square + 2 * j++ + 1) % (2 * n))
    put_root(t, 2 * j, 2 * j + 1, square, 2 * n);
  return t && (!is_new || complete(t->values, n, dtype)) ? keep(t) : NULL;
}
