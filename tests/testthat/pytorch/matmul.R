each(a = c(x, v, cube, none), each(z = c(right, v, stack$sum(1)), tch_matmul(a, z)))
each(a = c(x, v, cube), tch_matmul(a, stack))
each(dtype = c("float16", "float64", "uint8", "int8", "int16", "int32", "int64"), {
  tch_mm((u %% 128L)$to(dtype), tch_abs(right * 2)$to(dtype))
})
tch_bmm(cube, stack)
tch_mv(x, v)
tch_dot(v, v)
tch_outer(v, w)
tch_addmm(w, x, t(y), beta = 2, alpha = 0.5) ~ "torch.addmm(w, x, y.T, beta=2, alpha=0.5)"
tch_addmm(gaps, x, square$float(), beta = 0)
tch_matmul(t(none), none) ~ "none.T @ none"
tch_addmv(w, x, v, beta = 0.5, alpha = 2)
tch_addr(x, w, v, beta = 0, alpha = 2)
each(f = c(tch_addbmm, tch_baddbmm), f(shifts, squares, spds, beta = 3, alpha = -1))
each(a = c(d, i), tch_cross(a, a * a))
tch_cross(signal$narrow(3, 1, 3), signal$narrow(3, 4, 3)$narrow(1, 1, 1), dim = 3)
