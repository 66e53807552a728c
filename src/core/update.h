// The settings of an optimizer step, for the engine and for CUDA kernels.
#ifndef CT_UPDATE_H
#define CT_UPDATE_H

#include <stdbool.h>

enum { CT_MOMENTS = 3 };

// An optimizer step. With g the gradient plus `penalty` times the parameter x, moment k becomes
// keep[k] times itself plus gain[k] times g, or g squared for the second. Then Adam, which has
// both, sets x to shrink x - rate first / (unbias sqrt(second) + epsilon). SGD subtracts `rate`
// times the first moment; or times g if it has none; or, with `nesterov`, times g + keep[0] first.
//
// With `divides_first`, for RMSprop and Adagrad, g is divided by sqrt(second - third^2) + epsilon
// before it goes into the first moment, with a gain of 1. The third is the mean of g, at the rates
// of the second. Either may be absent.
typedef struct {
  double rate, penalty, keep[2], gain[2], shrink, unbias, epsilon;
  bool nesterov, divides_first;
} ct_update;

// The step for element `i`, in the float type T. Any moment may be NULL. A third one is AMSGrad's:
// the largest second moment so far, by which the step is then divided.
#define CT_UPDATE_ELEMENT(T, root, u, x, grad, first, second, third, i)                     \
  do {                                                                                      \
    T g = (grad)[i] + (T)(u).penalty * (x)[i], mean = g;                                    \
    if (first)                                                                              \
      mean = (first)[i] = (T)(u).keep[0] * (first)[i] + (T)(u).gain[0] * g;                 \
    if (second) {                                                                           \
      T square = (second)[i] = (T)(u).keep[1] * (second)[i] + (T)(u).gain[1] * g * g;       \
      if (third)                                                                            \
        square = (third)[i] = (third)[i] > square ? (third)[i] : square;                    \
      (x)[i] = (T)(u).shrink * (x)[i] -                                                     \
               (T)(u).rate * mean / ((T)(u).unbias * root(square) + (T)(u).epsilon);        \
    } else {                                                                                \
      (x)[i] -= (T)(u).rate * ((first) && (u).nesterov ? g + (T)(u).keep[0] * mean : mean); \
    }                                                                                       \
  } while (0)

// The same with `divides_first`. `first` and `third` may be NULL.
#define CT_DIVIDED_UPDATE_ELEMENT(T, root, u, x, grad, first, second, third, i)     \
  do {                                                                              \
    T g = (grad)[i] + (T)(u).penalty * (x)[i];                                      \
    T square = (second)[i] = (T)(u).keep[1] * (second)[i] + (T)(u).gain[1] * g * g; \
    if (third) {                                                                    \
      T mean = (third)[i] = (T)(u).keep[1] * (third)[i] + (T)(u).gain[1] * g;       \
      square -= mean * mean;                                                        \
    }                                                                               \
    g /= root(square) + (T)(u).epsilon;                                             \
    if (first)                                                                      \
      g = (first)[i] = (T)(u).keep[0] * (first)[i] + g;                             \
    (x)[i] -= (T)(u).rate * g;                                                      \
  } while (0)

#endif
