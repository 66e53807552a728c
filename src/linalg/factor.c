#include "linalg/factor.h"

#include <stdatomic.h>

#include "core/parallel.h"
#include "linalg/blas.h"
#include "linalg/fortran.h"

enum { BLOCK = 128 };

static const double ONE = 1, MINUS_ONE = -1;
static const int STEP = 1;

// One step of an algorithm, which `run` does for `count` columns or rows from `first`.
typedef struct step {
  void (*run)(const struct step *s, int first, int count);
  double *a, *b;
  int *pivots, *info;
  int n, done; // the order of `a`, and how many of its columns come before the current block
  bool upper, unit;
  int begin, end;
  atomic_int *taken;
} step;

static double *at(const step *s, int row, int column) {
  return s->a + (int64_t)column * s->n + row;
}

static int block_from(int first, int end) {
  return (int)ct_min(BLOCK, end - first);
}

// Blocks differ in cost, so each thread takes the next when it is free.
static void take_blocks(const void *job, int64_t begin, int64_t end, int thread) {
  (void)begin, (void)end, (void)thread;
  const step *s = job;
  for (int64_t first; (first = s->begin + (int64_t)BLOCK * atomic_fetch_add(s->taken, 1)) < s->end;)
    s->run(s, (int)first, block_from((int)first, s->end));
}

static void each_block(step s, void (*run)(const step *, int, int), int begin, int end) {
  atomic_int taken = 0;
  s.run = run;
  s.begin = begin;
  s.end = end;
  s.taken = &taken;
  ct_work work =
      ct_work_of(ct_ceil_div(end - begin, BLOCK), (int64_t)s.n * ct_min(s.n, BLOCK) * 16);
  work.interruptible = false;
  ct_parallel_in_blas(work, take_blocks, &s);
}

// LU

static void factor_panel(const step *s, int first, int count) {
  int rows = s->n - first, info;
  dgetrf_(&rows, &count, at(s, first, first), &s->n, s->pivots + first, &info);
  for (int i = first; i < first + count; i++)
    s->pivots[i] += first;
  *s->info |= info;
}

// The next panel is factored as soon as it is updated, while other threads update the rest.
static void update_lu(const step *s, int first, int count) {
  int top = s->done + 1, bottom = s->done + BLOCK, rows = s->n - bottom, width = BLOCK;
  dlaswp_(&count, at(s, 0, first), &s->n, &top, &bottom, s->pivots, &STEP);
  dtrsm_("L", "L", "N", "U", &width, &count, &ONE, at(s, s->done, s->done), &s->n,
         at(s, s->done, first), &s->n, 1, 1, 1, 1);
  dgemm_("N", "N", &rows, &count, &width, &MINUS_ONE, at(s, bottom, s->done), &s->n,
         at(s, s->done, first), &s->n, &ONE, at(s, bottom, first), &s->n, 1, 1);
  if (first == bottom)
    factor_panel(s, first, count);
}

static void swap_later_rows(const step *s, int first, int count) {
  int top = first + count + 1;
  if (top <= s->n)
    dlaswp_(&count, at(s, 0, first), &s->n, &top, &s->n, s->pivots, &STEP);
}

bool ct_factor_lu(double *a, int n, int *pivots) {
  int info = 0;
  step s = {.a = a, .pivots = pivots, .info = &info, .n = n};
  factor_panel(&s, 0, block_from(0, n));
  for (; n - s.done > BLOCK; s.done += BLOCK)
    each_block(s, update_lu, s.done + BLOCK, n);
  each_block(s, swap_later_rows, 0, n);
  return info == 0;
}

// Substitution

static void substitute(const step *s, int first, int count) {
  dtrsm_("L", s->upper ? "U" : "L", "N", s->unit ? "U" : "N", &s->n, &count, &ONE, s->a, &s->n,
         s->b + (int64_t)first * s->n, &s->n, 1, 1, 1, 1);
}

void ct_substitute(const double *a, double *b, int n, int columns, bool upper, bool unit) {
  step s = {.a = (double *)a, .b = b, .n = n, .upper = upper, .unit = unit};
  each_block(s, substitute, 0, columns);
}

static void solve_factored(const step *s, int first, int count) {
  dlaswp_(&count, s->b + (int64_t)first * s->n, &s->n, &STEP, &s->n, s->pivots, &STEP);
  substitute(&(step){.a = s->a, .b = s->b, .n = s->n, .unit = true}, first, count);
  substitute(&(step){.a = s->a, .b = s->b, .n = s->n, .upper = true}, first, count);
}

void ct_solve_factored(const double *a, const int *pivots, double *b, int n, int columns) {
  step s = {.a = (double *)a, .b = b, .pivots = (int *)pivots, .n = n};
  each_block(s, solve_factored, 0, columns);
}

// Cholesky, written for the lower triangle. The upper one is its mirror image.

static double *mirrored(const step *s, int row, int column) {
  return s->upper ? at(s, column, row) : at(s, row, column);
}

static void divide_panel(const step *s, int first, int count) {
  int width = BLOCK;
  dtrsm_(s->upper ? "L" : "R", s->upper ? "U" : "L", "T", "N", s->upper ? &width : &count,
         s->upper ? &count : &width, &ONE, at(s, s->done, s->done), &s->n,
         mirrored(s, first, s->done), &s->n, 1, 1, 1, 1);
}

static void update_cholesky(const step *s, int first, int count) {
  int width = BLOCK, next = first + count, rest = s->n - next;
  const double *own = mirrored(s, first, s->done);
  dsyrk_(s->upper ? "U" : "L", s->upper ? "T" : "N", &count, &width, &MINUS_ONE, own, &s->n, &ONE,
         at(s, first, first), &s->n, 1, 1);
  if (rest > 0 && s->upper)
    dgemm_("T", "N", &count, &rest, &width, &MINUS_ONE, own, &s->n, at(s, s->done, next), &s->n,
           &ONE, at(s, first, next), &s->n, 1, 1);
  else if (rest > 0)
    dgemm_("N", "T", &rest, &count, &width, &MINUS_ONE, at(s, next, s->done), &s->n, own, &s->n,
           &ONE, at(s, next, first), &s->n, 1, 1);
}

int ct_factor_cholesky(double *a, int n, bool upper) {
  for (step s = {.a = a, .n = n, .upper = upper};; s.done += BLOCK) {
    int count = block_from(s.done, n), info;
    dpotrf_(upper ? "U" : "L", &count, at(&s, s.done, s.done), &n, &info, 1);
    // OpenBLAS lets a NaN pass, which an overflow can make.
    for (int j = 0; info == 0 && j < count; j++)
      info = *at(&s, s.done + j, s.done + j) > 0 ? 0 : j + 1;
    if (info != 0 || s.done + count == n)
      return info != 0 ? s.done + info : 0;
    each_block(s, divide_panel, s.done + BLOCK, n);
    each_block(s, update_cholesky, s.done + BLOCK, n);
  }
}
