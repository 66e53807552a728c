// NOLINTNEXTLINE(bugprone-reserved-identifier)
#define _GNU_SOURCE // RTLD_DEFAULT under -std=c11
#include "linalg/blas.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// A matrix as BLAS wants it: row-major with a leading dimension, or the transpose of such a one.
typedef struct {
  bool transposed;
  int64_t leading;
} blas_layout;

static blas_layout layout_of(ct_matrix x, int64_t rows, int64_t columns) {
  if ((x.column_stride == 1 || columns == 1) && (x.row_stride >= columns || rows == 1))
    return (blas_layout){false, rows == 1 ? columns : x.row_stride};
  if ((x.row_stride == 1 || rows == 1) && (x.column_stride >= rows || columns == 1))
    return (blas_layout){true, columns == 1 ? rows : x.column_stride};
  return (blas_layout){false, 0};
}

bool ct_blas_accepts(ct_matrix x, int64_t rows, int64_t columns) {
  int64_t leading = layout_of(x, rows, columns).leading;
  return leading > 0 && ct_max(leading, ct_max(rows, columns)) <= INT_MAX;
}

// These functions are NULL unless the BLAS in use is OpenBLAS.
static struct {
  int (*get_num_threads)(void), (*get_parallel)(void);
  void (*set_num_threads)(int);
  char *(*get_config)(void);
} openblas;

// The number of callers that an OpenBLAS is taken to allow if its build does not state a limit.
enum { FEWEST_BUFFERS = 16 };

static int callers = 1;

#if defined(CT_HAVE_OPENBLAS)
#include <cblas.h>

static enum CBLAS_TRANSPOSE flag(bool transposed) {
  return transposed ? CblasTrans : CblasNoTrans;
}

#define PRODUCT(name, gemm)                                                                        \
  static void name(ct_matrix a, ct_matrix b, ct_matrix c, ct_sizes s) {                            \
    blas_layout la = layout_of(a, s.m, s.k), lb = layout_of(b, s.k, s.n);                          \
    gemm(CblasRowMajor, flag(la.transposed), flag(lb.transposed), (int)s.m, (int)s.n, (int)s.k, 1, \
         a.data, (int)la.leading, b.data, (int)lb.leading, 0, c.data, (int)c.row_stride);          \
  }

PRODUCT(product_f32, cblas_sgemm)
PRODUCT(product_f64, cblas_dgemm)

ct_product ct_blas_product(ct_dtype dtype) {
  return dtype == CT_FLOAT32 ? product_f32 : dtype == CT_FLOAT64 ? product_f64 : NULL;
}

static void find_openblas(void) {
  openblas.get_num_threads = openblas_get_num_threads;
  openblas.get_parallel = openblas_get_parallel;
  openblas.set_num_threads = openblas_set_num_threads;
  openblas.get_config = openblas_get_config;
}

const char *ct_blas_name(void) {
  return openblas_get_config();
}

const char *ct_blas_kernel(void) {
  return openblas_get_corename();
}

#else
ct_product ct_blas_product(ct_dtype dtype) {
  (void)dtype;
  return NULL;
}

const char *ct_blas_name(void) {
  return "R's BLAS";
}

#if defined(CT_HAVE_FORTRAN_BLAS) && !defined(_WIN32)
#include <dlfcn.h>

#define FIND(name) \
  memcpy(&openblas.name, &(void *){dlsym(RTLD_DEFAULT, "openblas_" #name)}, sizeof(void *))

// R often runs on OpenBLAS even where the headers of that are not installed, so its functions are
// looked up by name.
static void find_openblas(void) {
  FIND(get_num_threads);
  FIND(get_parallel);
  FIND(set_num_threads);
  FIND(get_config);
}
#else
static void find_openblas(void) {}
#endif

const char *ct_blas_kernel(void) {
  return "unknown";
}
#endif

// Decides how many threads may call BLAS at once. An unknown BLAS gets only one, because it may
// have threads of its own, or may have no locks. An OpenBLAS that was built without threads may
// have no locks either. One with threads has buffers for MAX_THREADS callers, and may end the
// process if there are more.
void ct_blas_init(void) {
  find_openblas();
  if (!openblas.get_parallel || !openblas.get_config || !openblas.set_num_threads ||
      openblas.get_parallel() == 0)
    return;
  const char *label = "MAX_THREADS=", *limit = strstr(openblas.get_config(), label);
  callers = limit ? (int)ct_max(strtol(limit + strlen(label), NULL, 10), 1) : FEWEST_BUFFERS;
}

static int threads_of_blas(void) {
  return openblas.get_num_threads && openblas.set_num_threads ? openblas.get_num_threads() : 1;
}

// An OpenBLAS that is built on OpenMP has a setting for each thread.
static bool is_on_openmp(void) {
  return openblas.get_parallel && openblas.get_parallel() == 2;
}

// While the engine is shared, at most `callers` threads are inside BLAS. The first to come saves
// the host's setting, and the last to go restores it.
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER;
static int threads_inside, host_setting, depths[CT_MAX_THREADS];

static void pass_gate_in(void) {
  pthread_mutex_lock(&gate);
  while (threads_inside == callers)
    pthread_cond_wait(&has_room, &gate);
  if (threads_inside++ == 0)
    host_setting = threads_of_blas();
  if (host_setting > 1 && (threads_inside == 1 || is_on_openmp()))
    openblas.set_num_threads(1);
  pthread_mutex_unlock(&gate);
}

static void pass_gate_out(void) {
  pthread_mutex_lock(&gate);
  if ((--threads_inside == 0 || is_on_openmp()) && host_setting > 1)
    openblas.set_num_threads(host_setting);
  pthread_cond_signal(&has_room);
  pthread_mutex_unlock(&gate);
}

int ct_blas_enter(void) {
  if (ct_engine_is_shared && depths[ct_thread_number()]++ == 0)
    pass_gate_in();
  int saved = ct_engine_is_shared ? 1 : threads_of_blas();
  if (saved > 1)
    openblas.set_num_threads(1);
  return saved;
}

void ct_blas_leave(int saved) {
  if (ct_engine_is_shared && --depths[ct_thread_number()] == 0)
    pass_gate_out();
  if (saved > 1)
    openblas.set_num_threads(saved);
}

typedef struct {
  ct_task task;
  const void *job;
} blas_task;

static void run_without_blas_threads(const void *data, int64_t begin, int64_t end, int thread) {
  const blas_task *own = data;
  if (thread > 0 && is_on_openmp())
    openblas.set_num_threads(1);
  own->task(own->job, begin, end, thread);
}

bool ct_parallel_in_blas(ct_work work, ct_task task, const void *job) {
  work.threads = (int)ct_min(work.threads, callers);
  int saved = ct_blas_enter();
  bool finished = ct_parallel(work, run_without_blas_threads, &(blas_task){task, job});
  ct_blas_leave(saved);
  return finished;
}
