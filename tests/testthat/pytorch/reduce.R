each(
  f = c(tch_sum, tch_prod, tch_all, tch_any, tch_count_nonzero),
  each(a = c(x, d, h, i, b, gaps, none), each(along = c(1, -1), f(a, dim = along)))
)
each(f = c(tch_sum, tch_prod, tch_all, tch_any, tch_max, tch_min), each(a = c(x, k, b, gaps), f(a)))
each(
  f = c(tch_sum, tch_mean, tch_amax, tch_amin, tch_var, tch_std, tch_logsumexp),
  each(along = c(1, 2, -1, c(1, 3), c(3, 2), c(1, 2, 3)), each(
    keep = c(TRUE, FALSE), f(cube, dim = along, keepdim = keep)
  ))
)
each(
  f = c(tch_max, tch_min, tch_argmax, tch_argmin),
  each(a = c(x, h, i, u, ties, gaps), each(along = c(1, 2), f(a, dim = along, keepdim = TRUE)))
)
each(f = c(tch_max, tch_min, tch_argmax, tch_argmin), f(cube, dim = 2))
each(f = c(tch_argmax, tch_argmin, tch_mean, tch_var, tch_std, tch_norm), f(v))
each(f = c(tch_mean, tch_var, tch_logsumexp, tch_norm), each(a = c(none, gaps), f(a, dim = 1)))
each(order = c(0, 1, 2, 3, 0.5, -1, Inf, -Inf), tch_norm(x, p = order, dim = 2))
each(along = c(2, c(1, 3), c(1, 2, 3)), tch_norm(cube, p = 2, dim = along, keepdim = TRUE))
tch_var(x, dim = 1, unbiased = FALSE)
tch_std(x, dim = 2, correction = 2)
tch_sum(i, dtype = "float64")
tch_logsumexp(column, dim = 2)
each(
  f = c(tch_softmax, tch_log_softmax),
  each(a = c(x, d, h, cube, gaps, column, none), each(along = c(1, 2), f(a, dim = along)))
)
each(f = c(tch_nansum, tch_nanmean, tch_nanmedian), each(a = c(gaps, x, none), f(a)))
each(f = c(tch_nansum, tch_nanmean, tch_nanmedian), each(along = c(1, 2), f(gaps, dim = along)))
tch_nansum(gaps, dim = 2, keepdim = TRUE, dtype = "float64")
tch_nanmean(column, dim = 2)
each(
  way = c("linear", "lower", "higher", "nearest", "midpoint"),
  tch_nanquantile(gaps, tch_narrow(tch_flatten(p), 1, 1, 3), dim = 2, interpolation = way)
)
tch_nanquantile(gaps, 0.3)
each(order = c(2, 1, Inf), tch_dist(x, v, p = order))
each(f = c(tch_softmax, tch_log_softmax), f(h, 2, dtype = "float64"))
