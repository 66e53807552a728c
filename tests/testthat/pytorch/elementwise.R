each(
  f = c(
    tch_neg, tch_abs, tch_sign, tch_reciprocal, tch_square, tch_sqrt, tch_rsqrt, tch_exp,
    tch_expm1, tch_log, tch_log1p, tch_log2, tch_log10, tch_sin, tch_cos, tch_tan, tch_asin,
    tch_acos, tch_atan, tch_sinh, tch_cosh, tch_tanh, tch_asinh, tch_acosh, tch_atanh, tch_erf,
    tch_erfc, tch_erfinv, tch_lgamma, tch_digamma, tch_sigmoid, tch_logit, tch_relu, tch_floor,
    tch_ceil, tch_round, tch_trunc, tch_isnan, tch_isinf, tch_isfinite, tch_nan_to_num,
    tch_logical_not
  ),
  each(a = c(x, p, d, h, edges, edges64, i, none), f(a))
)
each(f = c(tch_softplus, tch_silu, tch_frac), each(a = c(x, d, h, edges, edges64), f(a)))
each(a = c(x, d, h), each(way = c("none", "tanh"), tch_gelu(a, approximate = way)))
each(
  f = c(
    tch_add, tch_sub, tch_mul, tch_div, tch_remainder, tch_fmod, tch_floor_divide, tch_atan2,
    tch_minimum, tch_maximum, tch_eq, tch_ne, tch_lt, tch_le, tch_gt, tch_ge, tch_logical_and,
    tch_logical_or, tch_logical_xor
  ),
  each(a = c(x, d, h, i, u, s8, s16, k), each(z = c(v, j, u, k), f(a, z)))
)
each(
  f = c(
    tch_add, tch_sub, tch_mul, tch_div, tch_pow, tch_atan2, tch_minimum, tch_maximum, tch_eq,
    tch_ne, tch_lt, tch_ge, tch_isclose
  ),
  f(column, edges)
)
each(
  f = c(tch_bitwise_and, tch_bitwise_or, tch_bitwise_xor),
  each(a = c(i, u, s8, b), each(z = c(k, u, b2), f(a, z)))
)
each(f = c(tch_bitwise_left_shift, tch_bitwise_right_shift), each(a = c(i, u, s8), f(a, k)))
each(a = c(i, u, s8, b), tch_bitwise_not(a))
each(a = c(p, d, h, edges), each(power = c(2, 3, 0.5, -1, -0.5, 0, 1.7), tch_pow(a, power)))
each(a = c(i, u, x), tch_pow(a, k))
each(a = c(x, h, i, u), each(number = c(3L, 2.5), tch_mul(a, number)))
each(mode = c("trunc", "floor"), each(a = c(x, i), tch_div(a, j, rounding_mode = mode)))
each(f = c(tch_add, tch_sub), each(a = c(x, i), f(a, j, alpha = 3)))
each(f = c(tch_addcmul, tch_addcdiv), f(x, y, v, value = 0.5))
each(weight = c(0.25, 0.75, p), tch_lerp(x, y, weight))
tch_clamp(edges, min = -1, max = 2)
tch_clamp(x, min = 1, max = -1)
tch_clamp(i, min = 0L)
tch_clamp(x, max = v)
tch_where(b, x, d)
tch_where(b, i, v)
tch_where(x > 0, x, 0.5)
tch_nan_to_num(edges, nan = 1, posinf = 2, neginf = 3)
tch_logit(edges, eps = 0.01)
tch_softplus(edges, beta = 2, threshold = 5)
tch_round(d, decimals = 2)
tch_isclose(edges, edges, equal_nan = TRUE)
tch_isclose(x, y, rtol = 0.5, atol = 0.1)
tch_add(cube, x)
tch_add(none, v)
tch_mul(x, tch_sum(d))
tch_mul(i, tch_sum(d))
tch_add(u, tch_sum(k))
x$add_(d)
x$mul_(v)
i$sub_(k)
h$div_(p)
p$sqrt_()
x$clamp_(min = 0)
x$lerp_(y, 0.5)
x$addcmul_(y, v, value = 2)
x$copy_(i) ~ "x.copy_(i)"
x$fill_(3)
i$zero_()
each(
  f = c(tch_exp2, tch_erfcx, tch_log_ndtr, tch_ndtri, tch_i1),
  each(a = c(x, p, d, d * 9, d * 30, p$double()^40, k, none), f(a))
)
each(f = c(tch_i0, tch_sinc), each(a = c(x, d, d * 20, i / 7), f(a)))
each(f = c(tch_exp2, tch_erfcx, tch_log_ndtr, tch_ndtri), f(edges64))
each(a = c(p, d), tch_ndtr(a))
each(order = c(0, 2, 5), tch_polygamma(order, p$double() * 9))
tch_polygamma(1, p)
each(
  f = c(
    tch_logaddexp, tch_xlogy, tch_xlog1py, tch_hypot, tch_copysign, tch_clamp_min, tch_clamp_max
  ),
  each(a = c(x, d * 300), f(a, p))
)
each(f = c(tch_logaddexp, tch_xlogy, tch_xlog1py, tch_hypot, tch_copysign), f(column, edges))
each(f = c(tch_eq_, tch_ne_, tch_lt_, tch_le_, tch_gt_, tch_ge_), each(a = c(ties, i), f(a, k)))
