// Matrix products. Logicals count as int32, and float16 accumulates in float32.
#ifndef CT_MATMUL_H
#define CT_MATMUL_H

#include "core/tensor.h"

// PyTorch's matmul: vectors lose their dimension, and batches broadcast.
ct_tensor *ct_matmul(ct_tensor *a, ct_tensor *b);
// R's `%*%`: a vector is a row or a column, whichever fits, and the result is a matrix.
ct_tensor *ct_matrix_product(ct_tensor *a, ct_tensor *b);

#endif
