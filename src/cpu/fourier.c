// Short lines go straight through the kernel. A long one is a matrix, whose columns and then rows
// are transformed. The rest is staged as complex rows: lengths with a large prime factor become
// convolutions (Bluestein), and real lines that the kernel cannot pair up are written out.
#include "cpu/fourier.h"

#include <math.h>

#include "core/bits.h"
#include "core/parallel.h"
#include "cpu/cpu.h"
#include "cpu/product.h"

// The kernel takes lines up to LONGEST_ROW if they lie one after another, and up to LONGEST_COLUMN
// if they are interleaved. If there are too few lines to fill the lanes, those from SHORTEST_CUT on
// are cut up.
enum { LONGEST_ROW = 2048, LONGEST_COLUMN = 8192, SHORTEST_CUT = 256, FEW_LINES = 4 };
// CHUNK values go through all steps of a long or staged transform together, and PIECE values
// through one task.
enum { CHUNK = 1 << 17, PIECE = 4096 };

// False if a factor is too large. The first level, which is listed last, needs no roots, so it has
// the largest radix.
static bool factor(int64_t n, int *radices) {
  int count = 0, twos = __builtin_ctzll((unsigned long long)n);
  radices[0] = 1;
  n >>= twos;
  for (; twos % 3 != 0; twos -= twos == 1 ? 1 : 2)
    radices[count++] = twos == 1 ? 2 : 4;
  for (int radix = 3; radix <= CT_LARGEST_RADIX; radix += 2) {
    for (; n % radix == 0; n /= radix)
      radices[count++] = radix;
  }
  for (; twos > 0; twos -= 3)
    radices[count++] = 8;
  return n == 1;
}

static bool is_smooth(int64_t n) {
  int radices[64];
  return factor(n, radices);
}

typedef struct {
  const ct_fourier_pass *pass;
  const ct_panel_kernels *kernels;
  char *work;
  int64_t blocks;
} pass_job;

static void transform_blocks(const void *data, int64_t begin, int64_t end, int thread) {
  const pass_job *job = data;
  for (int64_t unit = begin; unit < end; unit++)
    job->kernels->fourier(job->pass, unit / job->blocks, unit % job->blocks,
                          job->work + thread * ct_fourier_work(job->pass->n));
}

static bool run_pass(ct_fourier_pass p, ct_dtype dtype) {
  const ct_panel_kernels *kernels = ct_panels_for(dtype);
  pass_job job = {&p, kernels, NULL, ct_ceil_div(p.lanes, kernels->lanes)};
  ct_work work = ct_work_of(p.groups * job.blocks, 128 * p.n);
  ct_scope scope = ct_scope_open();
  factor(p.n, p.radices);
  bool succeeded = (p.roots = ct_roots(p.kind == CT_FOURIER ? p.n : 2 * p.n, dtype)) &&
                   (job.work = ct_scratch(work.threads, (size_t)ct_fourier_work(p.n))) &&
                   ct_parallel(work, transform_blocks, &job);
  ct_scope_close(scope);
  return succeeded;
}

static ct_lines across_groups(ct_lines x) {
  return (ct_lines){x.data, x.lane, x.group, x.step, x.parts};
}

static bool transform_short(ct_fourier_pass p, ct_dtype dtype) {
  if (p.lanes < p.groups && 2 * p.lanes <= ct_panels_for(dtype)->lanes)
    p = (ct_fourier_pass){p.kind, across_groups(p.from), across_groups(p.to), p.lanes, p.groups,
                          p.n,    p.is_inverse,          .scale = p.scale};
  return run_pass(p, dtype);
}

// Transforms long lines as matrices. The results are complex, and the lines are not interleaved.
static bool transform_long(ct_fourier_pass p, ct_dtype dtype) {
  int64_t rows = (int64_t)sqrt((double)p.n), size = ct_dtype_size(dtype);
  while (p.n % rows != 0)
    rows--;
  const int64_t columns = p.n / rows, parts = p.from.parts, together = ct_max(CHUNK / p.n, 1);
  const void *twist = ct_twist(p.n, rows, ct_panels_for(dtype)->lanes, dtype);
  bool going = twist != NULL;
  for (int64_t first = 0; going && first < p.groups; first += together) {
    int64_t count = ct_min(together, p.groups - first);
    char *from = p.from.data + first * p.from.group * size;
    char *to = p.to.data + first * p.to.group * size;
    ct_lines turned = {to, p.to.group, 2, 2 * rows, 2};
    going = run_pass((ct_fourier_pass){CT_FOURIER,
                                       {from, p.from.group, parts, parts * columns, (int)parts},
                                       {to, p.to.group, 2 * rows, 2, 2},
                                       count,
                                       columns,
                                       rows,
                                       p.is_inverse,
                                       p.scale,
                                       .twist = twist},
                     dtype) &&
            run_pass((ct_fourier_pass){CT_FOURIER, turned, turned, count, rows, columns,
                                       p.is_inverse, .scale = 1},
                     dtype) &&
            (first + count == p.groups || ct_keep_going());
  }
  return going;
}

static bool is_short(int64_t n, int64_t groups, int64_t lanes) {
  return n < SHORTEST_CUT ||
         (groups * lanes >= FEW_LINES && n <= (lanes > 1 ? LONGEST_COLUMN : LONGEST_ROW));
}

static ct_lines complex_rows(const void *data, int64_t n) {
  return (ct_lines){(char *)data, 2 * n, 2, 2, 2};
}

static bool transform_rows(const void *from, void *to, int64_t rows, int64_t n, bool is_inverse,
                           double scale, ct_dtype dtype) {
  ct_fourier_pass p = {CT_FOURIER, complex_rows(from, n), complex_rows(to, n), rows, 1, n,
                       is_inverse, .scale = scale};
  return is_short(n, rows, 1) ? transform_short(p, dtype) : transform_long(p, dtype);
}

// Staging

// Row i is line `first + i`, counted through groups of `lanes`.
typedef struct {
  ct_lines lines;
  int64_t first, lanes;
  double sign; // of the imaginary parts
} side;

// Of the `length` values of a row, the first `direct` are copied. Those up to `n` are conjugates,
// counted back from `n`, and the rest are zeros. `factors` may be NULL.
typedef struct {
  side from, to;
  int64_t length, direct, n;
  const void *factors;
  ct_dtype dtype;
} move_job;

static char *row_of(side s, int64_t row, ct_dtype dtype) {
  int64_t line = s.first + row;
  return s.lines.data +
         (line / s.lanes * s.lines.group + line % s.lanes * s.lines.lane) * ct_dtype_size(dtype);
}

CT_INLINE double number_at(const void *x, int64_t i, bool is_double) {
  return is_double ? ((const double *)x)[i] : ((const float *)x)[i];
}

CT_INLINE void set_number(void *x, int64_t i, double value, bool is_double) {
  if (is_double)
    ((double *)x)[i] = value;
  else
    ((float *)x)[i] = (float)value;
}

CT_INLINE void move_piece(const move_job m, int64_t row, int64_t begin, bool is_double) {
  const char *from = row_of(m.from, row, m.dtype);
  char *to = row_of(m.to, row, m.dtype);
  for (int64_t j = begin, end = ct_min(begin + PIECE, m.length); j < end; j++) {
    int64_t at = (j < m.direct ? j : m.n - j) * m.from.lines.step;
    double re = j < m.n ? number_at(from, at, is_double) : 0, im = 0;
    if (j < m.n && m.from.lines.parts == 2)
      im = number_at(from, at + 1, is_double) * (j < m.direct ? m.from.sign : -m.from.sign);
    if (j < m.n && m.factors) {
      double c = number_at(m.factors, 2 * j, is_double),
             s = number_at(m.factors, 2 * j + 1, is_double);
      double real = re * c - im * s;
      im = re * s + im * c;
      re = real;
    }
    set_number(to, j * m.to.lines.step, re, is_double);
    if (m.to.lines.parts == 2)
      set_number(to, j * m.to.lines.step + 1, im * m.to.sign, is_double);
  }
}

static void move_pieces(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const move_job *m = data;
  for (int64_t unit = begin, pieces = ct_ceil_div(m->length, PIECE); unit < end; unit++) {
    if (m->dtype == CT_FLOAT64)
      move_piece(*m, unit / pieces, unit % pieces * PIECE, true);
    else
      move_piece(*m, unit / pieces, unit % pieces * PIECE, false);
  }
}

static bool move_rows(move_job m, int64_t rows) {
  return ct_parallel(ct_work_of(rows * ct_ceil_div(m.length, PIECE), 8 * ct_min(m.length, PIECE)),
                     move_pieces, &m);
}

static side staged(const void *data, int64_t n, double sign) {
  return (side){complex_rows(data, n), 0, 1, sign};
}

// The least 2^a 3^b 5^c with small odd powers that holds the convolution.
static int64_t convolution_length(int64_t n) {
  static const int odd[] = {1, 3, 5, 9, 15, 25};
  int64_t best = INT64_MAX;
  for (size_t i = 0; i < sizeof odd / sizeof *odd; i++) {
    int64_t length = odd[i];
    while (length < 2 * n - 1)
      length *= 2;
    best = ct_min(best, length);
  }
  return best;
}

// Completes the table of a chirp: after the chirp itself comes the transform of its conjugate,
// which is first laid around a circle.
static bool complete_chirp(void *table, int64_t n, ct_dtype dtype) {
  int64_t m = convolution_length(n), size = 2 * (int64_t)ct_dtype_size(dtype);
  char *circle = ct_scratch(m, (size_t)size);
  if (!circle ||
      !move_rows((move_job){staged(table, n, -1), staged(circle, m, 1), m, n, n, NULL, dtype}, 1))
    return false;
  for (int64_t j = 1; j < n; j++)
    memcpy(circle + (m - j) * size, circle + j * size, (size_t)size);
  return transform_rows(circle, (char *)table + n * size, 1, m, false, 1 / (double)m, dtype);
}

// Here `p.n` is the whole length. An inverse transform is a forward one between conjugates.
static bool transform_staged(ct_fourier_pass p, ct_dtype dtype) {
  const int64_t n = p.n, m = is_smooth(n) ? n : convolution_length(n), lines = p.groups * p.lanes;
  const int64_t size = 2 * (int64_t)ct_dtype_size(dtype), half = n / 2 + 1;
  const int64_t together = ct_min(ct_max(CHUNK / m, 1), lines);
  const int64_t read = p.kind == CT_FOURIER_TO_REAL ? half : n;
  const int64_t written = p.kind == CT_FOURIER_OF_REAL ? half : n;
  const double sign = p.is_inverse ? -1 : 1;
  const char *chirp = m > n ? ct_chirp(n, m, dtype, complete_chirp) : NULL;
  char *a = m == n || chirp ? ct_scratch(2 * together * m, (size_t)size) : NULL;
  bool going = a != NULL;
  for (int64_t first = 0; going && first < lines; first += together) {
    int64_t rows = ct_min(together, lines - first);
    char *b = a + together * m * size;
    side from = {p.from, first, p.lanes, sign}, to = {p.to, first, p.lanes, sign};
    going = move_rows((move_job){from, staged(a, m, 1), m, read, n, chirp, dtype}, rows) &&
            transform_rows(a, b, rows, m, false, p.scale, dtype);
    if (going && chirp)
      going =
          move_rows((move_job){staged(b, m, 1), staged(a, m, 1), m, m, m, chirp + n * size, dtype},
                    rows) &&
          transform_rows(a, b, rows, m, true, 1, dtype);
    going = going &&
            move_rows((move_job){staged(b, m, 1), to, written, n, n, chirp, dtype}, rows) &&
            (first + rows == lines || ct_keep_going());
  }
  return going;
}

static ct_lines lines_of(const ct_tensor *x) {
  int parts = x->shape.ndim - 2;
  int64_t step = x->shape.size[2] * parts;
  return (ct_lines){ct_data(x), x->shape.size[1] * step, parts, step, parts};
}

bool ct_cpu_fourier(const ct_layer *layer, ct_tensor *const *x) {
  const ct_dtype dtype = x[0]->dtype;
  const int64_t *size = x[layer->kind == CT_FOURIER_OF_REAL]->shape.size;
  ct_fourier_pass p = {(ct_layer_kind)layer->kind,
                       lines_of(x[1]),
                       lines_of(x[0]),
                       size[0],
                       size[2],
                       size[1],
                       layer->flag,
                       .scale = layer->number};
  int64_t paired = p.kind == CT_FOURIER ? p.n : p.n % 2 == 0 ? p.n / 2 : 0;
  if (is_smooth(p.n) && paired > 0 && is_short(paired, p.groups, p.lanes)) {
    p.n = paired;
    return transform_short(p, dtype);
  }
  return is_smooth(p.n) && p.kind == CT_FOURIER && p.lanes == 1 ? transform_long(p, dtype)
                                                                : transform_staged(p, dtype);
}
