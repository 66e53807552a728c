# Turns the user's `nll` into a problem for the search (see R/mle-search.R).
#
# A *model* is what a fit keeps of its call: a layout (R/parameters.R), with `nll`, its further
# `arguments` and `control`. It holds none of the package's code.

# The problem in the working values that are no random effects, with the `count` and the `value` of
# the terms at `par`. What follows a fit sees random effects only through two more of its functions:
#   complete(par)                    all working values, with the modes filled in
#   find_variances(par, vcov, rows)  those of the linear functions of all working values in `rows`
build_problem <- function(model, par) {
  nll <- unwrapped(model$nll)
  on_tensors <- bind_arguments(tch_lift(model$nll), model)
  plain <- choose_reference(bind_arguments(nll, model), on_tensors, par)
  terms <- plain$first
  count <- length(read_terms(terms))
  fn <- function(par) {
    value <- catch_failure(sum(as.double(plain$evaluate(par))), function(error) Inf)
    if (is.finite(value)) value else Inf
  }
  problem <- list(
    fn = fn, lower = model$lower, upper = model$upper,
    labels = label_parameters(model$start, model$owners[!model$is_random]),
    control = model$control, count = count, guard = identity, complete = identity,
    find_variances = find_outer_variances, evaluate = plain$evaluate, on_tensors = on_tensors,
    exact = build_exact(on_tensors, fn, isTRUE(environment(model$nll)$.compiled$trust))
  )
  value <- problem$value <- sum(read_terms(terms))
  if (!is.finite(value)) refuse_start(problem, model, par, read_terms(terms))
  if (!plain$is_lifted) problem$guard <- build_guard(c(nll, model$arguments))
  # A function whose values are all small is no log likelihood, and 1 would be a large change.
  nearby <- par + turn_inward(problem, par, 0.1 * guess_sizes(par) * draw_shares(length(par), 0))
  size <- if (abs(value) < 1) max(abs(value), abs(fn(nearby))) else 1
  problem$unit <- if (size > 0) min(size, 1) else 1
  if (any(model$is_random)) build_laplace(problem, model, par) else problem
}

find_outer_variances <- function(par, vcov, rows) rowSums((rows %*% vcov) * rows)

# The function to `evaluate` for the values that are taken as right, whether it `is_lifted`, and its
# `first` result, at `par`.
choose_reference <- function(on_numbers, on_tensors, par) {
  plain <- function(par) {
    # Tensors that `nll` makes of R's numbers would otherwise have too few digits for differences.
    dtype <- tch_set_default_dtype("float64")
    on.exit(tch_set_default_dtype(dtype))
    on_numbers(par)
  }
  lifted <- function(par) {
    with_recording(TRUE, on_tensors(tensor(par, "float64", requires_grad = TRUE)))
  }
  first <- catch_failure(plain(par), identity)
  evaluate <- plain
  # Code that is written for tensors has no plain form. Its own values check its derivatives.
  if (inherits(first, "error") || holds_tensor(list(first))) {
    found <- catch_failure(lifted(par), identity)
    # Where both fail, a lack of a tensor form is not the cause.
    useless <- if (inherits(first, "error")) "ctensor_error_unsupported" else "error"
    if (!inherits(found, useless)) {
      first <- found
      evaluate <- lifted
    }
  }
  if (inherits(first, "error")) stop(first)
  list(evaluate = evaluate, first = first, is_lifted = identical(evaluate, lifted))
}

# The value of the user's `code` without its warnings, or `handle(error)`. R signals the end of a
# time limit as an error, but that is no failure of the code.
catch_failure <- function(code, handle) {
  tryCatch(suppressWarnings(code), error = function(error) {
    limits <- gettext(c("reached elapsed time limit", "reached CPU time limit"), domain = "R")
    if (any(vapply(limits, grepl, NA, conditionMessage(error)[1], fixed = TRUE))) stop(error)
    handle(error)
  })
}

# `nll` as a function of the working values.
bind_arguments <- function(nll, model, pick = pick_values) {
  expand <- build_expander(model, pick)
  bind <- function(...) function(x) nll(expand(x), ...)
  do.call(bind, model$arguments, quote = TRUE)
}

read_terms <- function(terms) {
  if (isS4(terms) && !is_tensor(terms)) terms <- as.matrix(terms)
  if (!(is_tensor(terms) || is.numeric(terms) || is.logical(terms)) || length(terms) == 0) {
    abort(
      "argument", "`nll` must return one number, or one for each observation, not ",
      describe(terms), "."
    )
  }
  as.double(terms)
}

# `fn` gives the right value, to tell a point outside the support from a failure of lifting.
build_exact <- function(on_tensors, fn, trust) {
  objective <- compiled_objective(sum_terms(on_tensors), "float64", is_alone = TRUE, trust = trust)
  attempt <- function(code, is_excused = FALSE) {
    catch_failure(code, function(error) {
      if (is_excused) Inf else refuse_derivatives(conditionMessage(error))
    })
  }
  # The search and the checks ask for the last Hessian in turn.
  last <- NULL
  list(
    fn = function(par) {
      value <- attempt(objective$fn(par), fn(par) == Inf)
      if (is.finite(value)) value else Inf
    },
    gr = function(par) attempt(objective$gr(par)),
    he = function(par) {
      if (!identical(last$par, par)) last <<- list(par = par, hessian = attempt(objective$he(par)))
      last$hessian
    }
  )
}

sum_terms <- function(f) {
  force(f)
  function(x) {
    terms <- depending_on(x, f(x))
    if (length(terms) > 1) tch_sum(terms) else terms
  }
}

# The problem in the parameters that are free, with the others as they are in `par`.
hold_parameters <- function(problem, par, is_free) {
  if (all(is_free)) return(problem)
  whole <- problem
  fill <- function(x) replace(par, is_free, x)
  for (name in c("lower", "upper", "labels")) problem[[name]] <- whole[[name]][is_free]
  problem$fn <- function(x) whole$fn(fill(x))
  problem$exact <- list(
    fn = function(x) whole$exact$fn(fill(x)),
    gr = function(x) whole$exact$gr(fill(x))[is_free],
    noise = function(x) whole$exact$noise(fill(x)),
    he = function(x) whole$exact$he(fill(x))[is_free, is_free, drop = FALSE]
  )
  problem
}

# A function that keeps something for its next call, such as the start of an inner solver, would
# keep a tensor when it is lifted, and then fail on R's numbers. The guard evaluates code that runs
# it lifted, puts back each variable that has been given a tensor, and refuses the derivatives.
build_guard <- function(roots) {
  places <- find_outer_variables(roots)
  read_all <- function() {
    lapply(places, function(place) read_variables(place$env, place$names %||% names(place$env)))
  }
  function(code) {
    before <- read_all()
    outcome <- tryCatch(code, ctensor_error_gradient = identity)
    spoilt <- unlist(Map(restore_variables, places, before, read_all()))
    if (length(spoilt) > 0) {
      refuse_derivatives("`nll` keeps values that depend on the parameters in `", spoilt[1], "`.")
    }
    if (inherits(outcome, "error")) stop(outcome)
    outcome
  }
}

read_variables <- function(env, names) {
  is_plain <- function(name) exists(name, env, inherits = FALSE) && !bindingIsActive(name, env)
  names <- Filter(is_plain, setdiff(names, "..."))
  # An argument of an enclosing function may be missing.
  read_one <- function(name) catch_failure(get(name, env), function(error) NULL)
  lapply(stats::setNames(nm = names), read_one)
}

restore_variables <- function(place, before, after) {
  has_tensors <- function(x) holds_tensor(list(x))
  is_spoilt <- function(name) has_tensors(after[[name]]) && !has_tensors(before[[name]])
  spoilt <- Filter(is_spoilt, names(after))
  list2env(before[intersect(spoilt, names(before))], place$env)
  rm(list = setdiff(spoilt, names(before)), envir = place$env)
  spoilt
}

# The environments that the user's functions among `roots` can write to, each with the `names` that
# their code mentions, or NULL for all.
find_outer_variables <- function(roots) {
  places <- list()
  seen <- utils::hashtab("address")
  is_users <- function(env) identical(env, globalenv()) || !nzchar(environmentName(env))
  note <- function(env, names) {
    places[[length(places) + 1]] <<- list(env = env, names = names)
    waiting[[length(waiting) + 1]] <<- read_variables(env, names %||% names(env))
  }
  visit <- function(x) {
    if (typeof(x) == "list") return(lapply(Filter(is.recursive, unclass(x)), visit))
    if (!typeof(x) %in% c("closure", "environment") || utils::gethash(seen, x, FALSE)) return()
    utils::sethash(seen, x, TRUE)
    if (is.environment(x)) return(if (!nzchar(environmentName(x))) note(x, NULL))
    env <- environment(x)
    while (is_users(env)) {
      note(env, unique(all.names(body(x))))
      env <- parent.env(env)
    }
  }
  # Closures can lead to each other more deeply than R can recurse.
  waiting <- list(roots)
  done <- 0
  while (done < length(waiting)) visit(waiting[[done <- done + 1]])
  places
}
