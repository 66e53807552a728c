#ifndef CT_UPDATE_H
#define CT_UPDATE_H

#include <stdbool.h>

// An optimizer step. With g the gradient plus `penalty` times the parameter x, moment k becomes
// keep[k] times itself plus gain[k] times g, or g squared for the second. Then Adam, which has
// both, sets x to shrink x - rate first / (unbias sqrt(second) + epsilon). SGD subtracts `rate`
// times the first moment; or times g if it has none; or, with `nesterov`, times g + keep[0] first.
typedef struct {
  double rate, penalty, keep[2], gain[2], shrink, unbias, epsilon;
  bool nesterov;
} ct_update;

#endif
