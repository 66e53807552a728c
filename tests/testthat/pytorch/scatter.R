each(a = c(x, cube, b), tch_take(a, k))
tch_take_along_dim(x, k, 1)
tch_take_along_dim(x, tch_narrow(k, 1, 1, 1), 2)
tch_take_along_dim(tch_narrow(x, 1, 1, 1), k, 2)
tch_take_along_dim(x, k)
each(a = c(x, i), tch_index_copy(a, 2, tch_argsort(v), a * 2L))
each(a = c(x, i, cube), tch_index_fill(a, 2, picks, 7L))
each(a = c(x, v), tch_masked_scatter(a, b, cube))
each(
  way = c("sum", "prod", "mean", "amax", "amin"),
  each(own = c(TRUE, FALSE), each(a = c(d, i, gaps), {
    tch_scatter_reduce(a, 2, k, tch_flip(a, c(1, 2)), way, include_self = own)
  }))
)
each(way = c("prod", "mean", "amax", "amin"), {
  grad(tch_scatter_reduce(ties, 1, k, tch_flip(ties, c(1, 2)), way), ties)
})
each(way = c("add", "multiply"), tch_scatter(d, 1, k, d, reduce = way))
