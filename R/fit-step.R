# What nn_fit() does with one batch. A compiled step compares each variable that it can see at every
# call, so the steps here see the parts of a fit and never the fit itself.

# Calls the model with its inputs as expressions and not as values, so that an error shows a short
# call.
run_model <- function(model, inputs) {
  if (length(inputs) == 1 && is.null(names(inputs))) return(model(inputs[[1]]))
  arguments <- lapply(seq_along(inputs), function(k) call("[[", quote(inputs), k))
  do.call("model", stats::setNames(arguments, names(inputs)))
}

# The user's `trust = TRUE` covers the model but not the loss. So the model is compiled with it on
# its own, and the whole step is compiled without it.
model_to_run <- function(fit) {
  if (!isTRUE(fit$trust)) return(fit$model)
  compile_quietly(fit$model, trust = TRUE)
}

# Compiles `f` without the message about code that cannot be compiled. A fit gives that message only
# once, for its training step.
compile_quietly <- function(f, ...) {
  compiled <- tch_compile(f, ...)
  environment(compiled)$.compiled$notices$has_told <- TRUE
  compiled
}

# Evaluates `code`, which gives a tensor or a list of them that is about to be differentiated. Every
# leaf that would get a gradient from it must be among `params`, except those that `code` has made
# itself in order to differentiate by an input. A replayed step skips this check and its cost.
with_trained <- function(params, model, code) {
  start <- .Call(C_next_serial)
  value <- with_params_watched(params, code)
  leaves <- leaves_of(Filter(is_tensor, as_list(value)))
  is_made <- leaves >= start
  if (any(leaves[is_made] %in% newest_parameter$leaf)) {
    abort(
      "gradient", "A parameter or layer is made during the training step, so it has no optimizer.",
      "\nMake it in `initialize`, or before `nn_fit()`."
    )
  }
  strays <- setdiff(leaves[!is_made], leaves_of(params))
  if (length(strays) > 0) {
    is_stray <- function(x) any(leaves_of(list(x)) %in% strays)
    refuse_untrained(names(Filter(is_stray, unwrap_function(model)$parameters)))
  }
  value
}

refuse_untrained <- function(keys) {
  if (length(keys) > 0) {
    abort(
      "gradient", "These parameters get a gradient, but the optimizer does not have them: ",
      toString(keys, width = 200), ".\nFreeze them with `$requires_grad_(FALSE)`, or start a new ",
      "fit of the model, with an optimizer of all its `$parameters`."
    )
  }
  abort(
    "gradient", "A tensor that is no parameter of the model gets a gradient, but has no optimizer.",
    "\nTo train it, assign it to a field of the model with `nn_parameter()` as the last step, or ",
    "give an `optimizer` that has it. Otherwise freeze it with `$requires_grad_(FALSE)`."
  )
}

# Adds a scored batch to `totals`, and gives what is to be kept of it.
count_batch <- function(scored, totals, scoring, is_kept) {
  with_no_grad({
    add_to_totals(totals, scored, scoring)
    if (is_kept) map_tensors(scored[!names(scored) %in% c("loss", "objective")], tch_clone)
  })
}

# The targets, and what the model gives, are known only once there is a batch. So the step is made
# then, by `make(scoring)`.
start_on_first_batch <- function(fit, source, make) {
  step <- NULL
  function(given) {
    if (is.null(step)) {
      scoring <- scoring_of(fit)
      if (scoring$counts_hits) check_has_classes(tasks_of(scoring$heads), "Accuracy")
      for (k in which(scoring$counts_hits & is_yes_or_no(tasks_of(scoring$heads)))) {
        inputs <- batch_from(source$cases, given)$x
        is_probability <- gives_probabilities(fit$model, scoring$heads[[k]], inputs)
        scoring$heads[[k]]$is_probability <- is_probability
      }
      step <<- make(scoring)
    }
    step(given)
  }
}

# Adds the `objective`, which the optimizer minimises, to a scored batch. A weighted mean loss is
# scaled by the mean weight of its batch. Otherwise every batch would count the same, and heavy
# cases that share a batch would lose part of their weight.
add_objective <- function(scored, scoring) {
  is_mean <- !is.null(scored$weights) && scoring$whole$reduction != "sum"
  share <- if (is_mean) tch_div(tch_mean(scored$weights), scoring$mean_weight)
  c(scored, list(objective = if (is_mean) tch_mul(scored$loss, share) else scored$loss))
}

# Evaluates `code`, which gives a scored batch, and finds the gradients of its objective.
find_gradients <- function(model, params, code) {
  objective <- with_trained(params, model, code$objective)
  if (!requires_grad(objective)) {
    abort(
      "gradient", "The loss does not depend on any parameter that requires grad.\nCompute it from ",
      "the output with tensors, without `$item()`, `$detach()` or `with_no_grad()`."
    )
  }
  tch_backward(objective)
  code
}

training_step <- function(fit, source, compile, cluster) {
  start_on_first_batch(fit, source, function(scoring) {
    if (length(fit$totals) != count_totals(fit)) fit$totals <- new_totals(fit)
    scoring$mean_weight <- source$mean_weight %||% 1
    model <- model_to_run(fit)
    optimizer <- fit$optimizer
    cases <- source$cases
    totals <- fit$totals
    limit <- fit$clip_grad_norm
    is_kept <- has_own_metrics(fit)
    step <- function(given) {
      train_on_batch(
        batch_from(cases, given), model, optimizer, limit, cluster, totals, scoring, is_kept
      )
    }
    # L-BFGS searches along a line, so it asks for the loss many times and reads it into R.
    is_compiled <- compile && is.null(cluster) && optimizer[["kind"]] != "lbfgs"
    if (is_compiled) tch_compile(step) else step
  })
}

train_on_batch <- function(batch, model, optimizer, limit, cluster, totals, scoring, is_kept) {
  score <- function(output) add_objective(score_batch(output, batch, scoring), scoring)
  is_first <- TRUE
  kept <- NULL
  closure <- function() {
    optimizer$zero_grad()
    scored <- if (is.null(cluster)) {
      find_gradients(model, optimizer$params, score(run_model(model, batch$x)))
    } else {
      gradients_on_cluster(cluster, unwrap_function(model), optimizer$params, batch$x, score)
    }
    if (is_first) kept <<- count_batch(scored, totals, scoring, is_kept)
    is_first <<- FALSE
    scored$objective
  }
  if (optimizer[["kind"]] == "lbfgs") {
    optimizer$step(closure)
  } else {
    closure()
    if (!is.null(limit)) tch_clip_grad_norm_(optimizer$params, limit)
    optimizer$step()
  }
  kept
}

validation_step <- function(fit, source, totals, is_kept, compile) {
  model <- model_to_run(fit)
  cases <- source$cases
  force(list(totals, is_kept))
  start_on_first_batch(fit, source, function(scoring) {
    step <- function(given) {
      batch <- batch_from(cases, given)
      scored <- with_no_grad(score_batch(run_model(model, batch$x), batch, scoring))
      count_batch(scored, totals, scoring, is_kept)
    }
    if (compile) compile_quietly(step) else step
  })
}
