// Scalar functions that the C library lacks. A NaN argument comes back as it is.
#ifndef CT_SPECIAL_H
#define CT_SPECIAL_H

#include <stdint.h>

// CUDA kernels include the definitions, as static functions. None recurses, since a kernel's stack
// must have a known size.
#ifndef CT_SPECIAL
#define CT_SPECIAL
#endif

CT_SPECIAL double ct_sinpi(double x);
CT_SPECIAL double ct_cospi(double x);
CT_SPECIAL double ct_tanpi(double x);
CT_SPECIAL double ct_digamma(double x);
CT_SPECIAL double ct_trigamma(double x);
// The derivative of order n >= 2 of digamma. NaN below -1e6.
CT_SPECIAL double ct_polygamma(double x, double n);
CT_SPECIAL double ct_erfinv(double y);
CT_SPECIAL double ct_erfcx(double x);
CT_SPECIAL double ct_log_ndtr(double x);
CT_SPECIAL double ct_ndtri(double p);
// For a standard normal Z, E[(Z - x)^n; Z > x] over the same for n - 1. For n = 0, the hazard.
CT_SPECIAL double ct_normal_ratio(double x, double n);
// Of order 0 or 1.
CT_SPECIAL double ct_bessel_i(double x, int order);

// R's round() and signif().
CT_SPECIAL double ct_round_digits(double x, double digits);
CT_SPECIAL double ct_signif(double x, double digits);
CT_SPECIAL int64_t ct_int_round(int64_t x, int64_t digits);
CT_SPECIAL int64_t ct_int_signif(int64_t x, int64_t digits);

// Wraps on overflow. A negative exponent gives the quotient rounded towards 0.
CT_SPECIAL int64_t ct_int_pow(int64_t base, int64_t exponent);

#endif
