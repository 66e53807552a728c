// Decompositions and solves of stacks of matrices, computed in float64: by the host, or by the
// device if they are large. Results have the promoted float dtype. Solves and eigenvalues also take
// complex matrices. A value that is not finite, among those that are read, is an error.
#ifndef CT_LINALG_H
#define CT_LINALG_H

#include "core/tensor.h"

// `b` is a stack of matrices, and batches broadcast. A reciprocal condition number below
// `tolerance` counts as singular.
ct_tensor *ct_solve(ct_tensor *a, ct_tensor *b, double tolerance);
ct_tensor *ct_solve_triangular(ct_tensor *a, ct_tensor *b, bool upper, bool unit);
// Reads that triangle of `a`.
ct_tensor *ct_cholesky(ct_tensor *a, bool upper);

// Takes the pivots of ct_lu(), of which there are at most `rows`. Returns for each row of L times U
// which row of the matrix it is, counted from 0.
ct_tensor *ct_row_order(ct_tensor *pivots, int64_t rows);

// Singular values, or the eigenvalues of any matrix or of a symmetric one, without the vectors.
typedef enum { CT_SINGULAR, CT_OF_ANY, CT_OF_LOWER, CT_OF_UPPER } ct_spectrum_kind;
ct_tensor *ct_spectrum(ct_spectrum_kind kind, ct_tensor *a);

// These give several results, in the order listed.

// The determinant, its sign, and the logarithm of its absolute value.
bool ct_determinant(ct_tensor *a, ct_tensor *results[3]);
// Q and R.
bool ct_qr(ct_tensor *a, bool complete, ct_tensor *results[2]);
// U, the singular values, and the transpose of V.
bool ct_svd(ct_tensor *a, bool full, ct_tensor *results[3]);
// The eigenvalues, ascending, and the eigenvectors.
bool ct_eigh(ct_tensor *a, bool upper, ct_tensor *results[2]);
// The eigenvectors of a real symmetric matrix, with the signs that R's eigen() gives them, but in
// the order of ascending eigenvalues.
ct_tensor *ct_r_eigenvectors(ct_tensor *a);
// The eigenvalues and eigenvectors of any square matrix. They are complex, and in no order.
bool ct_eig(ct_tensor *a, ct_tensor *results[2]);
// L and U in one matrix, and the row, from 1, that each row in turn was exchanged with.
bool ct_lu(ct_tensor *a, ct_tensor *results[2]);
// The pseudoinverse, the singular values, and the rank: how many are above both tolerances.
bool ct_pinv(ct_tensor *a, double absolute, double relative, ct_tensor *results[3]);

#endif
