# Refits of one model to other data. The data that change become tensors, and so inputs of the
# plans. Where R needs the values of such a tensor, lifted code reads them back, and a plan checks
# that they are still the same. What cannot become a tensor, such as text and row names, keeps its
# old value. That is safe because no refit trusts its plans: it checks them against the user's
# function on the new data, as any fit does.

# After this many refits in a row that have failed or recorded again, the data stay constants for
# the rest of a round.
most_wasted_refits <- 6
refits_in_round <- 100

# Fits `code`, starting from the estimates of `fit`, or gives NULL if that ends in doubt. `kept` is
# the code as plain data, and `refits` is an environment that all refits of one fit share.
refit_model <- function(fit, code, kept, refits) {
  model <- fit$model
  model[c("nll", "arguments", "par")] <- list(code$nll, code$arguments, fit$working$par)
  wasted <- refits$wasted %||% 0
  takes_inputs <- fit$derivatives == "exact" && !any(model$is_random) && !is.null(model$scopes) &&
    wasted %% refits_in_round < most_wasted_refits
  objective <- if (takes_inputs) supply_inputs(refits, fit$model, kept)
  graph <- if (!is.null(objective)) cache_of(refits$notices)$graph
  search <- function() {
    problem <- build_problem(model, model$par, objective)
    problem$curvature <- unname(fit$hessian)
    if (!is.null(objective)) problem$review_failure <- stop
    fit_model(model, problem)
  }
  refit <- tryCatch(
    withCallingHandlers(search(), ctensor_message_compile = function(condition) {
      if (!is.null(objective)) invokeRestart("muffleMessage")
    }),
    ctensor_error = function(error) NULL, ctensor_warning_fit = function(warning) NULL
  )
  is_replayed <- !is.null(graph) && identical(graph, cache_of(refits$notices)$graph)
  refits$wasted <- if (is_replayed && !is.null(refit)) 0 else wasted + 1
  refit
}

# The compiled objective with the data of `kept` as its inputs, or NULL if they have another form
# than those of the `model`.
supply_inputs <- function(refits, model, kept) {
  first <- model[names(kept)]
  update <- function(sources, inputs) {
    catch_failure(update_inputs(sources, inputs, kept), function(error) NULL)
  }
  # Where data are a subscript of parameters with names, they must be read back into R to pick those
  # names, and a plan then holds for no other data. So if plans do not last, the names are dropped,
  # or put back if that has not helped.
  is_turn <- identical(refits$wasted %% refits_in_round, most_wasted_refits / 2)
  if (is_turn) refits$is_nameless <- !isTRUE(refits$is_nameless)
  if (isTRUE(refits$is_nameless)) model$start <- drop_names(model$start)
  form <- model[c("start", "blocks")]
  inputs <- if (identical(form, refits$form)) update(refits$sources, refits$inputs)
  if (!is.null(inputs)) {
    environment(refits$on_tensors)$arguments <- fill_scopes(inputs, refits$envs, TRUE)$arguments
  } else {
    inputs <- update(first, first)
    if (is.null(inputs)) return()
    code <- restore_code(inputs)
    refits$envs <- code$envs
    refits$on_tensors <- bind_arguments(tch_lift(code$nll), replace(model, names(code), code))
    refits$notices <- new.env(parent = emptyenv())
    refits$objective <- compile_terms(refits$on_tensors, code$nll, refits$notices)
    refits$sources <- first
    refits$form <- form
  }
  refits$inputs <- inputs
  c(refits$objective, on_tensors = refits$on_tensors)
}

drop_names <- function(start) {
  if (is.list(start)) return(lapply(start, drop_names))
  if (is.matrix(start)) `rownames<-`(start, NULL) else unname(start)
}

# Gives the `inputs`, which were first made of `sources`, the `new` values. They keep the attributes
# that they had, or a plan would not fit them.
update_inputs <- function(sources, inputs, new) {
  if (is_tensor(new)) return(new)
  if (identical(inputs, new)) return(inputs)
  if (!has_same_form(sources, new)) abort("shape", "The data have another form.")
  if (typeof(new) == "list") {
    parts <- unclass(inputs)
    sources <- unclass(sources)
    new <- unclass(new)
    for (k in seq_along(parts)) parts[k] <- list(update_inputs(sources[[k]], parts[[k]], new[[k]]))
    return(`oldClass<-`(parts, oldClass(inputs)))
  }
  dtype <- switch(typeof(new), double = "float64", integer = "int32", logical = "bool")
  if (is.null(dtype)) return(inputs)
  if (dtype != "float64" && anyNA(new)) dtype <- "float64"
  values <- cast_tensor(`attributes<-`(new, if (length(dim(new)) > 1) list(dim = dim(new))), dtype)
  if (length(new) > 1 && is.null(attributes(sources))) return(values)
  with_attributes(reshape_if_needed(values, size_of(sources)), attributes(sources))
}

has_same_form <- function(old, new) {
  if (inherits(old, "ctensor_detached")) return(FALSE)
  is_same <- is.list(old) == is.list(new) && length(old) == length(new) &&
    identical(oldClass(old), oldClass(new)) && !is.function(new) && !is.environment(new)
  if (is.list(old)) return(is_same && identical(names(old), names(new)))
  is_same && identical(dim(old), dim(new)) && identical(attr(old, "levels"), attr(new, "levels"))
}

# Whether two kept codes differ in nothing but data.
has_same_code <- function(one, other) {
  if (is.atomic(one) && is.atomic(other) || identical(one, other)) return(TRUE)
  if (typeof(one) != "list" || typeof(other) != "list" || inherits(one, "ctensor_detached")) {
    return(FALSE)
  }
  if (length(one) != length(other)) return(FALSE)
  for (k in seq_along(one)) if (!has_same_code(.subset2(one, k), .subset2(other, k))) return(FALSE)
  TRUE
}

has_same_lengths <- function(kept, model) {
  count <- function(x) {
    if (typeof(x) == "list") unlist(lapply(unname(unclass(x)), count)) else NROW(x)
  }
  identical(count(kept), count(model[names(kept)]))
}
