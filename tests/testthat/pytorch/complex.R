each(
  f = c(
    tch_neg, tch_abs, tch_reciprocal, tch_square, tch_sqrt, tch_rsqrt, tch_exp, tch_expm1, tch_exp2,
    tch_log, tch_log1p, tch_log2, tch_log10, tch_sin, tch_cos, tch_tan, tch_asin, tch_acos,
    tch_atan, tch_sinh, tch_cosh, tch_tanh, tch_asinh, tch_acosh, tch_atanh, tch_sigmoid, Re, Im,
    Mod, Arg, Conj, tch_sum, tch_mean, tch_prod, tch_norm
  ),
  list(f(z64), f(z128), grad(f(z128), z128))
)
each(f = c(tch_expm1, tch_log1p), f(z128 / 1e9))
each(
  f = c(tch_add, tch_sub, tch_mul, tch_div, tch_pow),
  each(a = c(z64, zv, p, d, i, b2$int(), tch_sum(d), tch_sum(zv), 2, 3i), f(z64, a))
)
each(
  f = c(tch_add, tch_sub, tch_mul, tch_div, tch_pow),
  list(grad(f(z128, zv), z128), grad(f(z128, zv), zv), grad(f(d, zv), d), grad(f(zv, d), d))
)
each(a = c(x, d, i), a * 2i)
each(f = c(tch_eq, tch_ne, tch_isclose), f(z128, tch_where(b, z128, Conj(z128))))
each(f = c(tch_isnan, tch_isinf, tch_isfinite), f(edges + 1i))
list(tch_addcmul(z128, zv, d, value = 2), tch_add(z128, zv, alpha = 2), z128$mul_(zv), z64$add_(x))
each(f = c(tch_sum, tch_mean, tch_prod, tch_cumsum, tch_cumprod), each(along = c(1, -1), {
  list(f(zs, along), grad(f(zs, along), zs))
}))
each(
  y = c(
    tch_index_select(z128, 2, picks), tch_gather(z128, 1, k), tch_scatter_add(z128, 2, k, z128),
    tch_cat(list(z128, d)), tch_flip(z128, c(1, 2)), tch_tril(z128), tch_diagonal(z128),
    tch_masked_select(z128, b), tch_where(b, z128, d), tch_t(z128)$reshape(c(2, 6))
  ),
  list(tch_clone(y), grad(y, z128))
)
each(a = c(zs, zv), {
  list(tch_matmul(z128, a), grad(tch_matmul(z128, a), z128), grad(tch_matmul(z128, a), a))
})
grad(tch_matmul(d, zs), d) ~ "grad(lambda: (d + 0j) @ zs, d)"
grad(tch_matmul(zs, sides), zs) ~ "grad(lambda: zs @ (sides + 0j), zs)"
list(tch_solve(zs, zv), tch_inverse(zs), grad(tch_solve(zs, zv), zs))
each(up = c(TRUE, FALSE), each(unit = c(TRUE, FALSE), {
  grad(tch_solve_triangular(zs, spd * 1i, up, unitriangular = unit), zs)
}))
each(side = c("L", "U"), list(tch_eigvalsh(zs, side), Mod(tch_eigh(zs, side)$eigenvectors)))
list(grad(tch_eigh(zs)$eigenvalues, zs), grad(Mod(tch_eigh(zs)$eigenvectors), zs))
