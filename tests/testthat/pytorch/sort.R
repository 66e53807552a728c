each(
  a = c(x, d, h, i, u, b, ties, gaps, cube, none, edges64),
  each(along = c(1, -1), each(down = c(TRUE, FALSE), {
    tch_sort(a, dim = along, descending = down, stable = TRUE)
  }))
)
each(a = c(x, v, tch_sum(x)), tch_argsort(a))
each(a = c(x, i, cube, none), each(top = c(TRUE, FALSE), tch_topk(a, 2, largest = top)))
tch_topk(x, 0, dim = 1)
each(a = c(x, i, cube, none), each(keep = c(TRUE, FALSE), tch_kthvalue(a, 2, keepdim = keep)))
each(a = c(x, i, v, gaps, none), tch_median(a))
each(a = c(x, i, cube, gaps), each(along = c(1, 2), tch_median(a, dim = along)))
tch_median(none, dim = 2, keepdim = TRUE)
each(
  way = c("linear", "lower", "higher", "nearest", "midpoint"),
  each(along = c(NULL, 1, 2), tch_quantile(x, tch_select(p, 1, 1), along, interpolation = way))
)
each(a = c(cube, gaps, d), each(along = c(NULL, 2), tch_quantile(a, 0.3, along, keepdim = TRUE)))
each(a = c(x, k, ties, b, none), tch_unique(a))
each(along = c(1, 2), tch_unique(tch_tile(k, c(2, 2)), dim = along))
tch_unique(k, return_inverse = TRUE, return_counts = TRUE)$inverse_indices ~
  "k.unique(return_inverse=True)[1] + 1"
tch_unique(ties, return_counts = TRUE)$counts ~ "ties.unique(return_counts=True)[1]"
tch_unique(b, return_inverse = TRUE, dim = 2)$inverse_indices ~
  "b.unique(return_inverse=True, dim=1)[1] + 1"
each(side = c(TRUE, FALSE), tch_searchsorted(tch_sort(ties)$values, k, right = side))
each(a = c(x, v, edges, none), tch_searchsorted(tch_sort(v)$values, a))
tch_searchsorted(tch_flatten(none), v)
tch_bincount(picks) ~ "(picks - 1).bincount()"
tch_bincount(picks, v, minlength = 5) ~ "(picks - 1).bincount(v, 5)"
tch_bincount(tch_flatten(none)$long()) ~ "none.flatten().long().bincount()"
each(f = c(tch_cumsum, tch_cumprod), each(
  a = c(x, d, i, b, gaps, cube, none),
  each(along = c(1, 2), f(a, dim = along))
))
tch_cumsum(i, dim = 1, dtype = "float64")
each(f = c(tch_median, tch_sort), f(tch_sum(x), dim = 1))
tch_median(tch_sum(x), -1, TRUE)
each(keep = c(TRUE, FALSE), tch_quantile(tch_sum(x), 0.3, 1, keep))
tch_kthvalue(tch_sum(x), 1, 1)
tch_topk(tch_sum(x), 1, 1)
