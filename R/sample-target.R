# The density that the chains of a sample follow.
#
# A *position* has the parameters on their scale without bounds (R/parameters.R). Its *potential* is
# `nll` less the log Jacobian. An *evaluation* is a list of the potential, its gradient, the
# elements of `unlist(start)` and the log Jacobian. A *target* is an environment:
#   model, labels      as for a fit; the names of the elements
#   start              a position
#   locate(position)   its `elements` and `log_jacobian`, for R's numbers or a tensor
#   problem            that of a fit, in the elements, whose `evaluate` gives the right terms
#   compiled           the state of the plans that give evaluations
#   failure            the first error of `nll`

build_target <- function(model) {
  unbounded <- remove_bounds(model)
  locate <- function(position) {
    point <- unbounded$expand(position)
    has_blocks <- length(model$blocks) > 0
    elements <- if (has_blocks) do.call(join_values, unname(list_parts(point$values)))
    list(elements = elements %||% point$working, log_jacobian = point$log_jacobian)
  }
  # A start on a bound is infinitely far out, and moves a little inside.
  start <- ifelse(is.finite(unbounded$par), unbounded$par, 3 * sign(unbounded$par))
  flat <- build_layout(in_form_of(model$start, locate(start)$elements))
  problem <- build_problem(c(flat, model[c("nll", "arguments")]), flat$par)
  list2env(parent = emptyenv(), list(
    model = model, labels = label_by_subscripts(model$start), start = start, locate = locate,
    position_labels = problem$labels[model$owners[unbounded$places]], problem = problem,
    # The usual message of a function that is not replayed is turned off, since `follow_chains()`
    # gives its own.
    compiled = new_compiled(
      sum_terms(problem$on_tensors), notices = list2env(list(has_told = TRUE)),
      trust = is_trusted(model$nll), is_alone = TRUE
    )
  ))
}

# Evaluates `nll` at the `elements` in plain R. An error gives NaN.
find_nll <- function(target, elements) {
  catch_failure(sum(as.double(target$problem$evaluate(elements))), function(error) {
    if (inherits(error, "ctensor_error_memory")) stop(error)
    target$failure <- target$failure %||% conditionMessage(error)
    NaN
  })
}

find_potential <- function(target, position) {
  point <- target$locate(position)
  find_nll(target, point$elements) - point$log_jacobian
}

# Gives a start for each column of `shares`, which are from -1 to 1. The units of a parameter are
# not known, so each start is moved towards the user's until their potentials are of the same order.
disperse_starts <- function(target, shares) {
  first <- find_potential(target, target$start)
  if (!is_same_value(find_potential(target, target$start), first)) {
    abort(
      "value", "`nll` gives different values for the same parameters, so it is no density.\n",
      "Draw its random numbers once, outside."
    )
  }
  highest <- first + abs(first) + 10 * length(target$start) + 100
  starts <- apply(shares, 2, function(shares) {
    for (radius in c(2^-(0:60), 0)) {
      position <- target$start + radius * shares * pmax(abs(target$start) / 10, 1)
      potential <- find_potential(target, position)
      if (is.finite(potential) && potential <= highest) break
    }
    position
  })
  # No step has been rejected yet.
  target$failure <- NULL
  matrix(starts, nrow(shares))
}

# Gives the evaluation at `position` by a plan if one fits, and otherwise by the lifted function,
# which is then recorded.
evaluate_exactly <- function(target, position) {
  state <- target$compiled
  result <- .Call(C_replay, state$reference, list(position), "float64")
  if (is.list(result)) return(result[1:4])
  x <- tensor(position, "float64")
  run <- function() {
    located <- NULL
    point <- evaluate_point(function(x) {
      located <<- target$locate(x)
      run_shared(state, state$f, located$elements) - located$log_jacobian
    }, x, "float64")
    results <- list(point$y, slope_at(point), located$elements, located$log_jacobian)
    lapply(results, function(x) tensor(x, "float64")$contiguous())
  }
  record <- function() if (is.null(result)) run_recorded(state, list(x), run) else run()
  result <- catch_failure(record(), function(error) {
    if (inherits(error, "ctensor_error_memory")) stop(error)
    refuse_derivatives(conditionMessage(error))
  })
  lapply(result, as.double)
}

# Central differences, or one-sided ones next to where the potential is not finite.
estimate_gradient <- function(target, position, potential, scales) {
  steps <- pmax(1e-3 * scales, 1e-12 * abs(position))
  ends <- c(position - steps, position + steps)
  places <- rep(seq_along(position), 2)
  evaluate_all <- function(evaluate) {
    vapply(seq_along(ends), function(k) {
      point <- target$locate(replace(position, places[k], ends[k]))
      sum(as.double(evaluate(point$elements))) - point$log_jacobian
    }, 0)
  }
  # Setting up a handler takes longer than many a call of `nll`. So the first try has one handler
  # for all calls, and only after an error does each call get its own.
  potentials <- catch_failure(evaluate_all(target$problem$evaluate), function(error) {
    evaluate_all(function(elements) find_nll(target, elements))
  })
  is_lost <- !is.finite(potentials)
  potentials[is_lost] <- potential
  ends[is_lost] <- position[places[is_lost]]
  below <- seq_along(position)
  (potentials[-below] - potentials[below]) / (ends[-below] - ends[below])
}

# The evaluation for a chain's `question` (src/entries/sample.c). Plain R goes first: it is much
# faster than a recording, which a position that the chain will leave at once does not need.
answer_question <- function(target, question, derivatives) {
  position <- question$position
  point <- suppressWarnings(target$locate(position))
  potential <- if (question$ceiling > -Inf) find_nll(target, point$elements) else Inf
  potential <- potential - point$log_jacobian
  is_wanted <- is.finite(potential) && potential < question$ceiling
  if (is_wanted && derivatives == "exact") return(evaluate_exactly(target, position))
  gradient <- if (is_wanted) estimate_gradient(target, position, potential, question$scales)
  list(potential, gradient %||% position, point$elements, as.double(point$log_jacobian))
}

# The checks fail with an error of class ctensor_error_gradient.

check_start_gradient <- function(target, position) {
  fn <- function(position) {
    potential <- find_potential(target, position)
    if (is.finite(potential)) potential else Inf
  }
  endless <- rep(Inf, length(position))
  problem <- list(
    fn = fn, lower = -endless, upper = endless, labels = target$position_labels,
    unit = target$problem$unit
  )
  found <- target$problem$guard(evaluate_exactly(target, position))
  point <- list(par = position, value = found[[1]], gradient = found[[2]])
  place <- "the start of the first chain"
  if (target$problem$vouch(list(par = found[[3]], value = found[[1]] + found[[4]]), place)) {
    problem$fn <- function(position) {
      located <- target$locate(position)
      target$problem$fn(located$elements) - located$log_jacobian
    }
  }
  check_gradient(problem, check_value(problem, point, place), place)
}

# Checks the values at some draws against plain R. Right values are all that the draws need, since a
# wrong gradient could only have slowed the chains. The draws that are checked are spread over the
# chains and over the range of `nll`.
check_draws <- function(target, draws, diagnostics) {
  values <- diagnostics[, , "log_jacobian"] - diagnostics[, , "log_density"]
  spread <- unique(round(seq(1, length(values), length.out = 8)))
  for (k in union(spread, order(values)[spread])) {
    elements <- draws[k + length(values) * (seq_len(dim(draws)[3]) - 1)]
    point <- list(par = elements, value = values[k])
    check_value(target$problem, point, "one of the draws")
  }
}
