each(way = c("nearest", "nearest-exact", "linear", "area"), each(n = c(1, 3, 4, 14), {
  tch_interpolate(cube, size = n, mode = way)
}))
each(way = c("nearest", "nearest-exact"), each(a = c(tch_arange(0, 26), tch_arange(0, 42)), each(
  n = c(22, 46, 74), tch_interpolate(a$float()$unsqueeze(1)$unsqueeze(1), size = n, mode = way)
)))
each(way = c("nearest", "nearest-exact", "bilinear", "bicubic", "area"), each(
  by = c(2, 0.7, c(1.7, 2.3)),
  tch_interpolate(squares$unsqueeze(1), scale_factor = by, mode = way)
))
each(way = c("bilinear", "bicubic"), each(n = c(1, c(7, 3)), each(corners = c(TRUE, FALSE), each(
  smooth = c(TRUE, FALSE),
  tch_interpolate(squares$unsqueeze(2), n, mode = way, align_corners = corners, antialias = smooth)
))))
each(way = c("nearest", "nearest-exact", "trilinear", "area"), {
  tch_interpolate(cube$unsqueeze(1)$unsqueeze(1), size = c(3, 2, 9), mode = way)
})
each(way = c("nearest", "nearest-exact", "linear"), tch_interpolate(cube, NULL, 1.1, mode = way))
tch_interpolate(squares$unsqueeze(1), scale_factor = 1.1, mode = "bicubic")
tch_interpolate(cube, scale_factor = 1.7, mode = "linear", recompute_scale_factor = TRUE)
tch_interpolate(h$unsqueeze(1), size = 8, mode = "linear")
tch_interpolate(u$unsqueeze(1), size = 7)
tch_interpolate(none$unsqueeze(2), size = 7, mode = "linear")
grad(tch_interpolate(squares$unsqueeze(1), size = c(3, 7), mode = "bicubic"), squares)
