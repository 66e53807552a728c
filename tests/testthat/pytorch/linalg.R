each(a = c(square, squares), each(z = c(sides, tch_select(sides, 2, 1), spds), tch_solve(a, z)))
tch_solve(squares, tch_t(sides))
tch_solve(square, d, left = FALSE)
each(
  f = c(tch_inverse, tch_det, tch_slogdet, tch_pinv),
  each(a = c(square, squares, spd$float(), tch_narrow(squares, 1, 1, 0)), f(a))
)
each(f = c(tch_inverse, tch_det, tch_cholesky), f(tch_narrow(none, 2, 1, 0)))
each(a = c(spd, spds), each(up = c(TRUE, FALSE), tch_cholesky(a, upper = up)))
each(a = c(spd, spds), each(up = c(TRUE, FALSE), {
  tch_cholesky_solve(sides, tch_cholesky(a, upper = up), upper = up)
}))
each(up = c(TRUE, FALSE), each(side = c(TRUE, FALSE), each(unit = c(TRUE, FALSE), {
  tch_solve_triangular(squares, spd, upper = up, left = side, unitriangular = unit)
})))
each(a = c(d, sides, squares, none), each(way = c("reduced", "complete", "r"), tch_qr(a, way)))
each(a = c(d, sides, squares, none), tch_svd(a)$S)
each(a = c(d, sides, squares), tch_abs(tch_svd(a, full_matrices = FALSE)$U))
each(a = c(d, sides, squares), tch_abs(tch_svd(a, full_matrices = FALSE)$Vh))
each(a = c(square, spds), each(half = c("L", "U"), tch_eigh(a, half)$eigenvalues))
tch_abs(tch_eigh(spds)$eigenvectors)
each(a = c(d, sides, none, tch_tile(sides, c(1, 2))), tch_pinv(a))
tch_pinv(square, rtol = 0.5)
tch_lstsq(sides, spd) ~ "function('lstsq', sides, spd, driver='gelsd')"
tch_lstsq(d, d) ~ "function('lstsq', d, d, driver='gelsd')"
tch_lstsq(squares, spds)$solution ~ "torch.linalg.lstsq(squares, spds).solution"
tch_lstsq(sides, tch_select(spd, 1, 1))$solution ~ "torch.linalg.lstsq(sides, spd[0]).solution"
