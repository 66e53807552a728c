// The BLAS that the package was built with: OpenBLAS (CT_HAVE_OPENBLAS), or R's
// (CT_HAVE_FORTRAN_BLAS), which serves only decompositions.
#ifndef CT_BLAS_H
#define CT_BLAS_H

#include "core/matrix.h"
#include "core/parallel.h"

void ct_blas_init(void);

// NULL if BLAS has no product for `dtype`. The operands must pass ct_blas_accepts().
ct_product ct_blas_product(ct_dtype dtype);
bool ct_blas_accepts(ct_matrix x, int64_t rows, int64_t columns);

// Between these calls BLAS starts no threads, so that it does not compete with the pool.
// `ct_blas_enter` returns what `ct_blas_leave` needs to restore the host's setting.
int ct_blas_enter(void);
void ct_blas_leave(int saved);
// Like ct_parallel(), for a task that calls BLAS. It uses no more threads than BLAS allows.
bool ct_parallel_in_blas(ct_work work, ct_task task, const void *job);

const char *ct_blas_name(void);
const char *ct_blas_kernel(void);

#endif
