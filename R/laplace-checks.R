# The checks of a fit with random effects. The value of such a fit is made of the joint function's
# Hessian. So after a wrong derivative there is no numerical way to go on, and it is an error.

refuse_laplace <- function(...) {
  abort("unsupported", "`random` needs exact derivatives of `nll`.\n", ..., call = NULL)
}

# Compares the lifted function with plain R at a result of find_mode(): its value, and its slope and
# curvature in the random effects. `inner` has the functions of build_laplace().
confirm_mode <- function(joint, inner, mode, place) {
  hessian <- if (is.null(mode$failure)) mode else find_hessian_beside(inner, mode$point)
  if (!is.null(hessian)) {
    point <- hessian$point
    at <- list(par = inner$join(mode$par, as.double(point$u)), value = point$value)
    tryCatch(
      check_effects(joint, check_value(joint, at, place), hessian, inner$is_random, place),
      ctensor_error_gradient = function(error) refuse_laplace(conditionMessage(error))
    )
  }
  if (!is.null(mode$failure)) {
    text <- explain_inner_failure(mode, inner$label)
    abort("value", "The random effects have no mode at ", place, ": ", text, call = NULL)
  }
}

# The Hessian at a point beside that at which a search has failed, or NULL. The search may have
# failed because derivatives are wrong. But it may also have ended on a kink, where differences
# cannot check them.
find_hessian_beside <- function(inner, point) {
  if (is.null(point)) return()
  u <- as.double(point$u)
  moved <- u + 0.05 * pmax(abs(u), 1) * draw_shares(length(u), 0)
  point <- inner$locate(point$theta, tensor(moved, "float64"))
  if (!is.null(point)) find_hessian(point)
}

# Checks the slope and the Hessian in the random effects along two directions. Each effect has a
# similar share in those, so an entry that the Hessian lacks shows in either.
check_effects <- function(joint, at, hessian, is_random, place) {
  point <- hessian$point
  widths <- sqrt(abs(read_diagonal(hessian)))
  if (!all(is.finite(widths))) return()
  widths[widths == 0] <- 1
  unit <- choose_unit(joint, at$value)
  for (round in 1:2) {
    shares <- draw_shares(length(widths), round)
    # In the second direction all shares are positive, so that the entries off the diagonal add up.
    if (round == 2) shares <- abs(shares)
    way <- shares / widths * sqrt(unit / sum(shares^2)) / 8
    direction <- replace(numeric(length(is_random)), is_random, way)
    line <- list(lower = -Inf, upper = Inf, fn = function(t) joint$fn(at$par + t * direction))
    claim <- list(
      par = 0, value = at$value, gradient = sum(as.double(point$slope) * way),
      hessian = matrix(find_quadratic_form(hessian, way))
    )
    if (!all(is.finite(unlist(claim)))) return()
    check_line(line, claim, 1, 2, unit / 64, 12, place, is_strict = !is.null(hessian$factor))
  }
}

find_quadratic_form <- function(hessian, way) {
  at <- coordinates_of(list(keys = hessian$pattern$keys, size = rep(length(way), 2)))
  ends <- lapply(at, function(places) tch_index_select(tensor(way, "float64"), 1, places + 1L))
  2 * as.double(tch_sum(hessian$entries * ends[[1]] * ends[[2]])) -
    sum(read_diagonal(hessian) * way^2)
}

# Checks the `point` at which the search has ended. `par` has the parameters that are fixed too.
confirm_laplace <- function(problem, point, par) {
  is_clear <- is.null(point$failure) && !any(point$is_rough | point$is_flat)
  if (!is_clear && !any(point$is_runaway) && is.null(point$has_far)) problem$refuse_dead_end()
  problem$confirm(par, "the optimum")
}

# Raises an error if the inner search has failed right beside the best point of the outer one. That
# is then why the outer search cannot go on.
refuse_dead_end <- function(modes, labels, label_effects) {
  failed <- modes$failed()
  if (measure_gap(failed, modes$best()) > 0.01) return()
  where <- list_labels(paste(labels, "=", signif(failed$par, 4)), "")
  abort(
    "value", "The search has ended where the random effects have no mode, at ", where, ": ",
    explain_inner_failure(failed, label_effects),
    call = NULL
  )
}
