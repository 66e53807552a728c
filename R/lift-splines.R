# Tensor forms of the routines behind spline() and splinefun(). `method` is 1 for a periodic spline,
# 2 for a natural one, and 3 for that of Forsythe, Malcolm and Moler.

drop_first <- function(x) tch_narrow(x, 1, 2, length(x) - 1)

drop_last <- function(x) tch_narrow(x, 1, 1, length(x) - 1)

take_at <- function(x, positions) tch_index_select(x, 1, positions)

steps_of <- function(x) drop_first(x) - drop_last(x)

# After each knot the spline is y + b t + c t^2 + d t^3.
spline_coefficients <- function(method, x, y) {
  n <- length(x)
  device <- device_among(list(x, y))
  # R takes the first value for the last, wherever the two differ.
  if (method == 1) y <- gather_by_model(list(y), c(seq_len(n - 1), 1))
  spline <- list(method = as.integer(method), n = n, x = x, y = y)
  if (n == 1) return(c(spline, b = 0, c = 0, d = 0))
  on_host <- function(x) as_vector(cast_tensor(without_names(x), "float64", "cpu"))
  widths <- steps_of(on_host(x))
  slopes <- steps_of(on_host(y)) / widths
  curvatures <- find_curvatures(method, widths, slopes)
  left <- drop_last(curvatures)
  right <- drop_first(curvatures)
  final_slope <- take_at(slopes + widths * (left + 2 * right) / 6, n - 1)
  cubics <- (right - left) / (6 * widths)
  final_cubic <- take_at(cubics, if (method == 1) 1 else n - 1) * (method != 2)
  parts <- list(
    b = tch_cat(list(slopes - widths * (2 * left + right) / 6, final_slope)), c = curvatures / 2,
    d = tch_cat(list(cubics, final_cubic))
  )
  c(spline, lapply(parts, cast_tensor, NULL, device))
}

# The second derivatives at the knots, which make the first ones continuous.
find_curvatures <- function(method, widths, slopes) {
  count <- length(widths)
  if (count == 1) return(full_beside(widths, 2, 0))
  if (method == 1) {
    before <- c(count, seq_len(count - 1))
    diagonal <- 2 * (take_at(widths, before) + widths)
    inner <- solve_chain(diagonal, widths, 6 * (slopes - take_at(slopes, before)))
    return(take_at(inner, c(seq_len(count), 1)))
  }
  spans <- drop_last(widths) + drop_first(widths)
  links <- drop_last(drop_first(widths))
  sides <- 6 * steps_of(slopes)
  if (method == 2) return(tch_pad(solve_chain(2 * spans, links, sides), c(1, 1)))
  # At each end, the third derivative is that of the cubic through the four nearest points.
  ends <- c(1, count - 1)
  outer <- take_at(widths, c(1, count))
  changes <- 0 * outer
  if (count > 2) {
    thirds <- steps_of(sides / spans) / (drop_last(spans) + drop_first(drop_first(widths)))
    changes <- take_at(thirds, c(1, count - 2)) * outer * c(-1, 1)
  }
  diagonal <- tch_index_add(2 * spans, 1, ends, outer)
  inner <- solve_chain(diagonal, links, tch_index_add(sides, 1, ends, -outer * changes))
  outside <- take_at(inner, ends) + changes
  tch_cat(list(take_at(outside, 1), inner, take_at(outside, 2)))
}

# Solves a symmetric system in which `links` join each row to the next, and perhaps the last to the
# first.
solve_chain <- function(diagonal, links, sides) {
  n <- length(diagonal)
  from <- seq_len(length(links))
  places <- rbind(c(seq_len(n), from, from %% n + 1), c(seq_len(n), from %% n + 1, from))
  chain <- tch_sparse_coo_tensor(places, tch_cat(list(diagonal, links, links)), c(n, n))
  solve.ctensor(chain, sides, tol = 0)
}

spline_values <- function(at, spline) {
  device <- device_among(c(list(at), spline[c("x", "y", "b")]))
  as_values <- function(x) as_vector(as_dtype(x, "float64", device))
  parts <- lapply(spline[c("x", "y", "b", "c", "d")], as_values)
  points <- as_values(at)
  start <- take_at(parts$x, 1)
  if (spline$method == 1 && spline$n > 1) {
    period <- take_at(parts$x, spline$n) - start
    points <- tch_remainder(points - start, period) + start
  }
  pieces <- tch_clamp(tch_searchsorted(parts$x, points, right = TRUE) - 1L, min = 1L)
  if (!has_tensor(at, spline$x)) {
    pieces <- keep_pieces(read_as_r(pieces), read_as_r(points), spline$x)
  }
  parts <- lapply(parts, take_at, pieces)
  # A natural spline is a line before its first knot too.
  if (spline$method == 2) parts$d <- tch_where(tch_lt(points, start), 0, parts$d)
  t <- points - parts$x
  shaped_as(parts$y + t * (parts$b + t * (parts$c + t * parts$d)), seq_len(length(at)))
}

# For a point on a knot, R stays in the piece of the previous point if that piece ends there. This
# does the same, since a derivative that jumps at the knot shows which piece was used.
keep_pieces <- function(pieces, points, knots) {
  pieces <- c(1, pieces)
  for (k in which(points == knots[pieces[-1]])) {
    if (pieces[k + 1] == pieces[k] + 1) pieces[k + 1] <- pieces[k]
  }
  pieces[-1]
}

# Fritsch and Carlson's rule, piece by piece: where the `tangents` at its ends would make a piece
# turn back, they are scaled to a circle on which it cannot.
limit_tangents <- function(tangents, slopes) {
  tangents <- tch_unbind(as_vector(as_dtype(tangents)))
  slopes <- tch_unbind(as_vector(as_dtype(slopes)))
  for (k in seq_along(slopes)) {
    is_flat <- tch_eq(slopes[[k]], 0)
    ratios <- lapply(tangents[k + 0:1], `/`, tch_where(is_flat, 1, slopes[[k]]))
    excess <- list(2 * ratios[[1]] + ratios[[2]] - 3, ratios[[1]] + 2 * ratios[[2]] - 3)
    turns <- tch_logical_and(
      tch_gt(tch_minimum(excess[[1]], excess[[2]]), 0),
      tch_lt(ratios[[1]] * (excess[[1]] + excess[[2]]), excess[[1]]^2)
    )
    scale <- 3 / sqrt(tch_where(turns, ratios[[1]]^2 + ratios[[2]]^2, 9))
    tangents[k + 0:1] <- lapply(tangents[k + 0:1], `*`, tch_where(is_flat, 0, scale))
  }
  tch_stack(tangents)
}
