// Scalar functions that the C library lacks. A NaN argument comes back as it is.
#ifndef CT_SPECIAL_H
#define CT_SPECIAL_H

#include <stdint.h>

double ct_sinpi(double x);
double ct_cospi(double x);
double ct_tanpi(double x);
double ct_digamma(double x);
double ct_trigamma(double x);
// The derivative of order n >= 2 of digamma. NaN below -1e6.
double ct_polygamma(double x, double n);
double ct_erfinv(double y);

// R's round() and signif().
double ct_round_digits(double x, double digits);
double ct_signif(double x, double digits);
int64_t ct_int_round(int64_t x, int64_t digits);
int64_t ct_int_signif(int64_t x, int64_t digits);

// Wraps on overflow. A negative exponent gives the quotient rounded towards 0.
int64_t ct_int_pow(int64_t base, int64_t exponent);

#endif
