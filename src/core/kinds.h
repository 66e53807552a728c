// The kinds of reduction, for the engine and for CUDA kernels.
#ifndef CT_KINDS_H
#define CT_KINDS_H

typedef enum {
  CT_REDUCE_SUM,
  CT_REDUCE_PROD,
  CT_REDUCE_MAX,
  CT_REDUCE_MIN,
  CT_REDUCE_ARGMAX,
  CT_REDUCE_ARGMIN,
  CT_REDUCE_COUNT
} ct_reduce_kind;

#endif
