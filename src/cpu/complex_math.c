// Products of complex numbers, and their elementary functions, which are computed in double
// precision.
#include <complex.h>
#include <math.h>
#include <string.h>

#include "core/parallel.h"
#include "cpu/cpu.h"

// The parts are copied into place, since re + im * I would turn an infinite part into NaN.
static double complex from_parts(double re, double im) {
  double complex z;
  memcpy(&z, (double[]){re, im}, sizeof z);
  return z;
}

// Small whole powers are products, as in R, so that i^2 is exactly -1.
static double complex power(double complex base, double complex exponent) {
  double k = creal(exponent);
  if (base == 0 && k > 0)
    return 0;
  if (cimag(exponent) != 0 || k != trunc(k) || fabs(k) > 65536)
    return cpow(base, exponent);
  double complex result = 1;
  for (int rest = (int)fabs(k); rest > 0; rest >>= 1) {
    if (rest & 1)
      result *= base;
    base *= base;
  }
  return k < 0 ? 1 / result : result;
}

static double complex exp_less_one(double complex z) {
  double x = creal(z), y = cimag(z), half = sin(y / 2);
  return from_parts(expm1(x) * cos(y) - 2 * half * half, y == 0 ? y : exp(x) * sin(y));
}

static double complex log_of_one_plus(double complex z) {
  double x = creal(z), y = cimag(z);
  return cabs(z) < 0.5 ? from_parts(log1p(x * (2 + x) + y * y) / 2, atan2(y, 1 + x)) : clog(1 + z);
}

static double complex value_of(ct_op op, double complex a, double complex b) {
  switch (op) {
  case CT_OP_chain_div: return a == 0 ? 0 : a / b;
  case CT_OP_div: return a / b;
  case CT_OP_sqrt: return csqrt(a);
  case CT_OP_exp: return cexp(a);
  case CT_OP_exp2: return cexp(a * log(2));
  case CT_OP_expm1: return exp_less_one(a);
  case CT_OP_log: return clog(a);
  case CT_OP_log1p: return log_of_one_plus(a);
  case CT_OP_log2: return clog(a) / log(2);
  case CT_OP_log10: return clog(a) / log(10);
  case CT_OP_sin: return csin(a);
  case CT_OP_cos: return ccos(a);
  case CT_OP_tan: return ctan(a);
  case CT_OP_asin: return casin(a);
  case CT_OP_acos: return cacos(a);
  case CT_OP_atan: return catan(a);
  case CT_OP_sinh: return csinh(a);
  case CT_OP_cosh: return ccosh(a);
  case CT_OP_tanh: return ctanh(a);
  case CT_OP_asinh: return casinh(a);
  case CT_OP_acosh: return cacosh(a);
  case CT_OP_atanh: return catanh(a);
  default: return power(a, b);
  }
}

typedef struct {
  ct_op op;
  ct_tensor *const *x;
} function_job;

static double complex element(const ct_tensor *x, int64_t i) {
  int64_t size = ct_dtype_size(x->dtype);
  const char *pair = (const char *)ct_data(x) + 2 * i * size;
  return from_parts(ct_load_double(pair, x->dtype), ct_load_double(pair + size, x->dtype));
}

static void apply_to_range(const void *data, int64_t begin, int64_t end, int thread) {
  (void)thread;
  const function_job *job = data;
  ct_tensor *const *x = job->x;
  for (int64_t i = begin; i < end; i++) {
    double complex z = value_of(job->op, element(x[1], i), x[2] ? element(x[2], i) : 0);
    for (int k = 0; k < 2; k++) {
      double part = k == 0 ? creal(z) : cimag(z);
      if (x[0]->dtype == CT_FLOAT64)
        ((double *)ct_data(x[0]))[2 * i + k] = part;
      else
        ((float *)ct_data(x[0]))[2 * i + k] = ct_convert(&part, CT_FLOAT64, CT_FLOAT32).f32;
    }
  }
}

// A factor of zero gives zero in the chain rule, so there a product that is NaN is looked at again.
#define MULTIPLY(T)                                                                           \
  static void multiply_##T(const void *data, int64_t begin, int64_t end, int thread) {        \
    (void)thread;                                                                             \
    const function_job *job = data;                                                           \
    const T *a = ct_data(job->x[1]), *b = ct_data(job->x[2]);                                 \
    T *restrict out = ct_data(job->x[0]);                                                     \
    for (int64_t i = 2 * begin; i < 2 * end; i += 2) {                                        \
      out[i] = a[i] * b[i] - a[i + 1] * b[i + 1];                                             \
      out[i + 1] = a[i] * b[i + 1] + a[i + 1] * b[i];                                         \
    }                                                                                         \
    for (int64_t i = 2 * begin; job->op == CT_OP_chain_mul && i < 2 * end; i++) {             \
      if (out[i] != out[i] && ((a[i] == 0 && a[i ^ 1] == 0) || (b[i] == 0 && b[i ^ 1] == 0))) \
        out[i] = 0;                                                                           \
    }                                                                                         \
  }
MULTIPLY(float)
MULTIPLY(double)

bool ct_cpu_complex_function(const ct_layer *layer, ct_tensor *const *x) {
  bool multiplies = layer->flag == CT_OP_mul || layer->flag == CT_OP_chain_mul;
  ct_task multiply = x[0]->dtype == CT_FLOAT64 ? multiply_double : multiply_float;
  return ct_parallel(ct_work_of(ct_numel(x[0]) / 2, multiplies ? 4 : 64),
                     multiplies ? multiply : apply_to_range,
                     &(function_job){(ct_op)layer->flag, x});
}
