#' The L-BFGS optimizer
#'
#' A quasi-Newton method for smooth losses that are the same at each call. `$step(closure)` takes up
#' to `max_iter` iterations. `closure()` must clear the gradients, compute the loss, call
#' `$backward()` and return the loss; `$step()` gives its first result, invisibly.
#'
#' The line search backs away from a loss or gradient that is not finite. Elsewhere that is an
#' error. After an error or an interrupt, the parameters are those of the last finished iteration.
#' There is only one parameter group, and all else is as in [tch_optimizers]. `$step()` cannot be
#' compiled, but `closure` can.
#'
#' @param params,lr As in [tch_optimizers].
#' @param max_iter,max_eval The most iterations, and about the most calls of `closure`, in one step.
#'   `NULL` is `1.25 * max_iter`.
#' @param tolerance_grad A step ends once no element of the gradient is larger.
#' @param tolerance_change It also ends once the loss, or every parameter, changes less.
#' @param history_size How many past iterations shape the direction. Each keeps two copies' worth of
#'   the parameters.
#' @param line_search_fn `"strong_wolfe"`, or `NULL` for moves of `lr` times the direction.
#' @return An optimizer.
#' @examples
#' p <- tensor(c(-1.2, 1), "float64", requires_grad = TRUE)
#' optimizer <- tch_lbfgs(p, max_iter = 100, line_search_fn = "strong_wolfe")
#' optimizer$step(function() {
#'   optimizer$zero_grad()
#'   loss <- (1 - p[1])^2 + 100 * (p[2] - p[1]^2)^2
#'   loss$backward()
#'   loss
#' })
#' p
#' @export
tch_lbfgs <- function(params, lr = 1, max_iter = 20, max_eval = NULL, tolerance_grad = 1e-7,
                      tolerance_change = 1e-9, history_size = 100, line_search_fn = NULL) {
  max_eval <- max_eval %||% floor(1.25 * check_whole(max_iter, "max_iter", 1))
  optimizer <- new_optimizer("lbfgs", params, list(
    lr = lr, max_iter = max_iter, max_eval = max_eval, tolerance_grad = tolerance_grad,
    tolerance_change = tolerance_change, history_size = history_size,
    line_search_fn = line_search_fn
  ))
  if (length(group_settings(optimizer)) > 1) {
    abort("argument", "L-BFGS takes only one group of `params`.")
  }
  optimizer
}

# Below, all parameters are one vector. A point is a list of such a `position`, its `loss` and its
# `gradient`. On a line it also has its distance `t` and the `slope` there.

flat_vector <- function(tensors) {
  tch_cat(lapply(unname(tensors), function(x) reshape_tensor(upcast_half(x), length(x))))
}

move_to <- function(params, position) {
  parts <- tch_split(position, vapply(params, length, 0))
  for (k in seq_along(params)) {
    tch_copy_(params[[k]], reshape_tensor(parts[[k]], shape_of(params[[k]])))
  }
}

dot_value <- function(a, b) as.double(tch_dot(a, b))

largest_magnitude <- function(x) as.double(tch_norm(x, Inf))

closure_point <- function(closure, params, position) {
  result <- run_closure(closure, params)
  if (!is.numeric(result) || length(result) != 1) {
    abort(
      "argument", "`closure` must return the loss, one number, not ", describe_value(result), "."
    )
  }
  grads <- lapply(params, function(x) x$grad)
  is_absent <- vapply(grads, is.null, NA)
  if (any(is_absent)) .Call(C_check_not_lost, params)
  grads[is_absent] <- lapply(params[is_absent], tch_zeros_like)
  gradient <- flat_vector(grads)
  steepest <- largest_magnitude(gradient)
  loss <- as.double(result)
  list(
    position = position, loss = if (is.finite(loss + steepest)) loss else Inf, gradient = gradient,
    steepest = steepest, result = result
  )
}

check_finite_point <- function(point) {
  if (point$loss < Inf) return(point)
  abort(
    "value", "The loss or its gradient is not finite.\nStart where it is, and lower `lr` or use ",
    "`line_search_fn = \"strong_wolfe\"`."
  )
}

# Gives the remembered pairs of a move and the change of the gradient over it. The last move joins
# them only if its pair shows upward curvature.
remembered_pairs <- function(memory, gradient, history_size) {
  if (is.null(memory$move)) return(memory$pairs)
  change <- tch_sub(gradient, memory$gradient)
  product <- dot_value(change, memory$move)
  pair <- list(move = memory$move, change = change, product = product)
  utils::tail(c(memory$pairs, if (product > 1e-10) list(pair)), history_size)
}

# Finds the direction of the next move by the two-loop recursion of L-BFGS.
lbfgs_direction <- function(pairs, gradient) {
  q <- tch_neg(gradient)
  shares <- numeric(length(pairs))
  for (k in rev(seq_along(pairs))) {
    shares[k] <- dot_value(pairs[[k]]$move, q) / pairs[[k]]$product
    tch_sub_(q, pairs[[k]]$change, alpha = shares[k])
  }
  for (last in utils::tail(pairs, 1)) {
    tch_mul_(q, last$product / dot_value(last$change, last$change))
  }
  for (k in seq_along(pairs)) {
    excess <- dot_value(pairs[[k]]$change, q) / pairs[[k]]$product
    tch_add_(q, pairs[[k]]$move, alpha = shares[k] - excess)
  }
  q
}

lbfgs_step <- function(state, closure) {
  s <- group_settings(.Call(C_use_settings, state))[[1]]
  is_trained <- unname(vapply(state[["params"]], requires_grad, NA))
  params <- state[["params"]][is_trained]
  if (length(params) == 0) abort("gradient", "No parameter requires grad.")
  memory <- state[["memory"]]
  if (!identical(memory$is_trained, is_trained)) memory <- NULL
  before <- .Call(C_recording, FALSE)
  on.exit(.Call(C_recording, before))
  first <- here <- check_finite_point(closure_point(closure, params, flat_vector(params)))
  on.exit(move_to(params, here$position), add = TRUE, after = FALSE)
  calls <- 1
  for (iteration in seq_len(s$max_iter)) {
    if (here$steepest <= s$tolerance_grad) break
    pairs <- remembered_pairs(memory, here$gradient, s$history_size)
    direction <- lbfgs_direction(pairs, here$gradient)
    t <- s$lr * if (is.null(memory)) min(1, 1 / as.double(tch_norm(here$gradient, 1))) else 1
    memory <- list(is_trained = is_trained, pairs = pairs)
    start <- replace(here, c("t", "slope"), list(0, dot_value(here$gradient, direction)))
    if (!isTRUE(start$slope <= -s$tolerance_change)) {
      state[["memory"]] <- memory
      break
    }
    position_at <- function(t) tch_add(start$position, direction, alpha = t)
    point_at <- function(t) {
      move_to(params, position <- position_at(t))
      calls <<- calls + 1
      point <- closure_point(closure, params, position)
      c(point, t = t, slope = dot_value(point$gradient, direction))
    }
    budget <- s$max_eval - calls
    here <- if (!is.null(s$line_search_fn)) {
      wolfe_search(point_at, start, t, budget, 1e-9 / largest_magnitude(direction))
    } else if (iteration < s$max_iter) {
      check_finite_point(point_at(t))
    } else {
      list(position = position_at(t), t = t, loss = start$loss)
    }
    memory[c("gradient", "move")] <- list(start$gradient, tch_mul(direction, here[["t"]]))
    state[["memory"]] <- memory
    has_settled <- largest_magnitude(memory$move) <= s$tolerance_change ||
      abs(here$loss - start$loss) < s$tolerance_change
    if (has_settled || calls >= s$max_eval) break
  }
  invisible(first$result)
}

# The line search: algorithms 3.5 and 3.6 of the book Numerical Optimization, with PyTorch's limits.

falls_enough <- function(point, start) point$loss <= start$loss + 1e-4 * point$t * start$slope

is_flat_enough <- function(point, start) abs(point$slope) <= -0.9 * start$slope

# Fits a cubic to the losses and slopes of the points `a` and `b`, and gives the distance within
# `range` at which it is lowest. If it has no minimum, the result is the middle of `range`.
cubic_minimum <- function(a, b, range) {
  if (a$t > b$t) return(cubic_minimum(b, a, range))
  bend <- a$slope + b$slope - 3 * (b$loss - a$loss) / (b$t - a$t)
  square <- bend^2 - a$slope * b$slope
  root <- if (isTRUE(square >= 0)) sqrt(square) else NaN
  t <- b$t - (b$t - a$t) * (b$slope + root - bend) / (b$slope - a$slope + 2 * root)
  if (is.na(t)) mean(range) else min(max(t, range[1]), range[2])
}

# Goes further along the line until a point is good enough, or a good one must lie between the last
# two. It tries at most `budget` points after the first, and does not tell apart distances closer
# than `resolution`.
wolfe_search <- function(point_at, start, t, budget, resolution) {
  last <- start
  new <- point_at(t)
  for (tried in seq_len(max(budget, 0))) {
    has_passed <- !falls_enough(new, start) || (tried > 2 && new$loss >= last$loss)
    if (!has_passed && is_flat_enough(new, start)) return(new)
    if (has_passed || new$slope >= 0) {
      return(narrow_interval(point_at, start, list(last, new), budget - tried + 1, resolution))
    }
    t <- cubic_minimum(last, new, c(new$t + 0.01 * (new$t - last$t), 10 * new$t))
    last <- new
    new <- point_at(t)
  }
  if (new$loss < start$loss) new else start
}

# Narrows down the interval between the two points `ends`. The one with the lower loss is always
# kept as the first.
narrow_interval <- function(point_at, start, ends, budget, resolution) {
  if (ends[[2]]$loss < ends[[1]]$loss) ends <- rev(ends)
  was_near <- FALSE
  for (tried in seq_len(budget)) {
    range <- range(ends[[1]]$t, ends[[2]]$t)
    if (diff(range) < resolution) break
    t <- cubic_minimum(ends[[1]], ends[[2]], range)
    # A try near an end gains little, so it is allowed only once in a row.
    inner <- min(max(t, range[1] + 0.1 * diff(range)), range[2] - 0.1 * diff(range))
    was_near <- inner != t && !was_near && !t %in% range
    new <- point_at(if (was_near) t else inner)
    if (!falls_enough(new, start) || new$loss >= ends[[1]]$loss) {
      ends <- if (new$loss < ends[[1]]$loss) list(new, ends[[1]]) else list(ends[[1]], new)
    } else if (is_flat_enough(new, start)) {
      return(new)
    } else {
      ends <- list(new, ends[[if (new$slope * (ends[[2]]$t - ends[[1]]$t) >= 0) 1 else 2]])
    }
  }
  ends[[1]]
}
