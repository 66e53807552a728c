# The Laplace approximation, as a problem in the outer parameters (see R/mle-differences.R). Its
# value is that of the joint function at the mode of the random effects, plus half the log
# determinant of their Hessian over 2 pi. The method is that of Kristensen et al. (2016), Journal of
# Statistical Software 70(5).

# `joint` is the problem in all working values of the `model`, which start at `par`.
build_laplace <- function(joint, model, par) {
  is_random <- model$is_random
  join <- function(theta, u) replace(replace(par, !is_random, theta), is_random, u)
  is_outside <- function(theta, u) joint$fn(join(as.double(theta), as.double(u))) == Inf
  locate <- build_joint(lift_joint(joint, model, is_outside), is_outside)
  inner <- list(
    is_random = is_random, join = join, locate = locate,
    label = function(places) label_parameters(model$start, model$owners[is_random][places])
  )
  modes <- track_modes(locate, par[is_random])
  problem <- list(
    fn = function(par) modes$find(par)$value, lower = joint$lower[!is_random],
    upper = joint$upper[!is_random], labels = joint$labels, control = joint$control, count = 1,
    unit = 1, guard = identity, hessian_error = outer_hessian_error, search = search_outer,
    has_horizons = TRUE,
    complete = function(par) join(par, as.double(modes$find(par)$point$u)),
    find_variances = function(par, vcov, rows) {
      find_joint_variances(locate, modes$find(par), vcov, rows, is_random)
    },
    confirm = function(par, place) confirm_mode(joint, inner, modes$find(par), place),
    refuse_dead_end = function() refuse_dead_end(modes, joint$labels, inner$label)
  )
  problem$exact <- list(fn = problem$fn, gr = modes$find_gradient, noise = modes$find_noise)
  problem$exact$he <- build_outer_hessian(problem)
  problem$review_failure <- function(error) {
    problem$refuse_dead_end()
    if (!inherits(error, "ctensor_error_doubt")) refuse_laplace(conditionMessage(error))
  }
  problem$confirm(par[!is_random], "the start")
  replace(problem, "value", problem$fn(par[!is_random]))
}

# Lifts the model's `nll` to a function of a list of `theta` and `u`. The two are kept apart, so
# that a backward pass for one does no work for the other. The function gives NULL after an error
# that plain R has too, and after the failure of a solver in any call but the first.
lift_joint <- function(joint, model, is_outside) {
  sources <- 1L + model$is_random
  ranks <- ifelse(model$is_random, cumsum(model$is_random), cumsum(!model$is_random))
  pick <- function(x, places) {
    own <- unique(sources[places])
    if (length(own) < 2) return(pick_values(x[[c(own, 1)[1]]], ranks[places]))
    tch_cat(x)[ranks[places] + length(x[[1]]) * model$is_random[places]]
  }
  on_tensors <- bind_arguments(tch_lift(model$nll), model, pick)
  calls <- 0
  function(x) {
    calls <<- calls + 1
    run <- sum_terms(function(u) with_watch(x, on_tensors(x)))
    catch_failure(joint$guard(objective_value(run, x[[2]])), function(error) {
      if (calls > 1 && inherits(error, "ctensor_error_solver")) return()
      if (!is_outside(x[[1]], x[[2]])) refuse_laplace(conditionMessage(error))
    })
  }
}

# `find(par)` gives the result of find_mode() with the `value` of the approximation, which is Inf
# after a failure. A search starts from the best mode so far, so that a poor step leaves no trace.
track_modes <- function(locate, start) {
  best <- list(point = list(u = tensor(start, "float64")), value = Inf)
  last <- failed <- NULL
  probes <- tensor(matrix(draw_shares(2 * length(start), 0), ncol = 2), "float64")
  find <- function(par) {
    if (identical(par, last$par)) return(last)
    if (identical(par, best$par)) return(best)
    last <<- NULL
    mode <- find_mode(locate, tensor(par, "float64"), best)
    if (is.null(mode$failure)) mode <- add_noise(mode, probes)
    mode$par <- par
    mode$value <- Inf
    if (is.null(mode$failure)) {
      mode$value <- mode$point$value + (mode$log_determinant - length(start) * log(2 * pi)) / 2
    }
    if (mode$value < best$value) best <<- mode
    if (mode$value == Inf && measure_gap(mode, best) <= measure_gap(failed, best)) {
      failed <<- mode[c("par", "failure", "shares")]
    }
    last <<- mode
  }
  find_gradient <- function(par) {
    mode <- find(par)
    if (mode$value == Inf) return(NA * par)
    if (is.null(mode$gradient)) {
      found <- mode$find_gradient(mode$point$theta, mode$point$u, mode$factor)
      mode$gradient <- if (is.null(found)) NA * par else as.double(found[[1]])
      if (identical(par, best$par)) best <<- mode
      if (identical(par, last$par)) last <<- mode
    }
    mode$gradient
  }
  list(
    find = find, find_gradient = find_gradient,
    find_noise = function(par) find(par)$noise %||% Inf,
    best = function() best, failed = function() failed
  )
}

# How far the outer parameters of one result are from those of another, or Inf.
measure_gap <- function(from, to) {
  if (is.null(from$par) || is.null(to$par)) return(Inf)
  max(abs(from$par - to$par) / pmax(abs(to$par), 1), 0)
}

# Adds the `noise` that rounding the Hessian's entries puts into the log determinant. The noise is
# large for effects whose variance is huge beside what it would be if the other effects were known.
# The sum of those ratios is a trace, which random `probes` estimate. Too much noise is a failure,
# since rounding may have given even a singular Hessian a factor.
add_noise <- function(mode, probes) {
  diagonal <- tch_index_select(mode$entries, 1, mode$pattern$diagonal)
  probes <- probes * tch_unsqueeze(tch_sqrt(diagonal), 2)
  shares <- probes * solve_hessian(mode, probes)
  mode$noise <- .Machine$double.eps / 4 * as.double(tch_sum(shares))
  if (isTRUE(mode$noise < 1e-4)) return(mode)
  list(failure = "flat", point = mode$point, shares = as.double(tch_sum(tch_abs(shares), 2)))
}

# Standard errors

# Whether the modes have no standard errors, because the outer parameters with which they move have
# no covariance. A parameter that is held, or has no effect, counts as a constant.
lacks_covariance <- function(working) {
  any(!working$is_fixed & !working$is_held) && all(is.na(working$vcov))
}

find_effect_errors <- function(problem, working, is_random) {
  if (lacks_covariance(working)) return(NA)
  sqrt(problem$find_variances(working$par[!is_random], zero_gaps(working$vcov), NULL)[is_random])
}

# The variances of all parameters, or of the linear functions of them that are the `rows` of a
# matrix. To the variance of the random effects at `mode` is added that of the mode itself, which
# moves with the outer parameters. `vcov` is their covariance, with zeros for those that are held.
find_joint_variances <- function(locate, mode, vcov, rows, is_random) {
  roots <- find_roots(vcov)
  point <- mode$point
  variances <- if (is.null(rows)) {
    replace(numeric(length(is_random)), is_random, find_inner_variances(mode))
  } else {
    columns <- tensor(t(rows[, is_random, drop = FALSE]), "float64")
    as.double(tch_sum(columns * solve_hessian(mode, columns), 1))
  }
  for (k in seq_len(ncol(roots))) {
    # Over so short a move, one Newton step finds the new mode to six digits.
    step <- 1e-6 * min(1, 1e3 * pmax(abs(mode$par), 1) / abs(roots[, k]))
    moved <- locate(point$theta + step * roots[, k], point$u)
    if (is.null(moved)) moved <- locate(point$theta + (step <- -step) * roots[, k], point$u)
    if (is.null(moved)) return(NA * variances)
    change <- replace(numeric(length(is_random)), !is_random, roots[, k])
    change[is_random] <- as.double(solve_hessian(mode, point$slope - moved$slope)) / step
    variances <- variances + c(if (is.null(rows)) change else rows %*% change)^2
  }
  variances
}

# A matrix whose product with its transpose is `vcov`.
find_roots <- function(vcov) {
  errors <- sqrt(diag(vcov))
  is_used <- errors > 0
  roots <- matrix(0, length(errors), sum(is_used))
  if (!any(is_used)) return(roots)
  parts <- eigen(stats::cov2cor(vcov[is_used, is_used, drop = FALSE]), symmetric = TRUE)
  roots[is_used, ] <- parts$vectors * outer(errors[is_used], sqrt(pmax(parts$values, 0)))
  roots
}
