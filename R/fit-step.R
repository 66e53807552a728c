# What nn_fit() does with one batch. A compiled step compares each variable that it can see at every
# call, so the steps here see the parts of a fit and never the fit itself.

stored_function <- function(f) if (is.character(f)) get(f, topenv()) else f

# By name, so that an error shows a short call.
run_model <- function(model, inputs) {
  if (length(inputs) == 1 && is.null(names(inputs))) return(model(inputs[[1]]))
  arguments <- lapply(seq_along(inputs), function(k) call("[[", quote(inputs), k))
  do.call("model", stats::setNames(arguments, names(inputs)))
}

has_one_output <- function(output) ndim_of(output) <= 2 && all(shape_of(output)[-1] == 1)

# One number for each case takes the shape of an output that has one too.
matched_target <- function(output, target, levels) {
  if (!is_tensor(output) || !has_one_output(output) || length(output) != length(target)) {
    return(target)
  }
  if (!is.null(levels)) {
    if (length(levels) != 2) {
      abort("shape", "`y` has ", length(levels), " levels, but the model has one output.")
    }
    target <- target - 1L
  }
  reshaped(cast(target, dtype_of(output)), shape_of(output))
}

# The name of one of the package's losses, or NA.
loss_kind <- function(loss) {
  is_built_in <- is_module(loss) && is.null(environment(loss)$forward)
  kind <- if (is_built_in) environment(loss)$.kind else if (is.character(loss)) loss
  kind %||% NA
}

# Whether an output is a logit, as opposed to a probability; NA if the loss does not tell.
gives_logits <- function(loss) {
  if (is.na(loss_kind(loss))) NA else grepl("with_logits", loss_kind(loss))
}

is_second_class <- function(output, is_logit) {
  if (is.na(is_logit)) {
    abort(
      "unsupported", "With a `loss` of your own, one output could be a logit or a probability.\n",
      "Work from the output: by a metric of your own, or `predict(type = \"output\")`."
    )
  }
  tch_gt(output, if (is_logit) 0 else 0.5)
}

accuracy_metric <- function(is_logit) {
  force(is_logit)
  function(output, target) {
    hits <- if (has_one_output(output)) {
      tch_eq(is_second_class(output, is_logit), tch_gt(target, 0.5))
    } else {
      labels <- if (ndim_of(target) == ndim_of(output)) tch_argmax(target, 2) else target
      tch_eq(tch_argmax(output, 2), labels)
    }
    tch_mean(cast(hits, "float64"))
  }
}

check_one_value <- function(value, name) {
  if (!is_tensor(value) && !is.numeric(value) || length(value) != 1) {
    abort("shape", "`", name, "` must give one number for a batch, not ", describe(value), ".")
  }
  value
}

# A function that gives the loss of an output and, if `is_counted`, adds the batch to `totals`.
new_scorer <- function(fit, totals) {
  loss <- stored_function(fit$loss)
  metrics <- lapply(fit$metrics, function(f) {
    if (identical(f, "accuracy")) accuracy_metric(gives_logits(fit$loss)) else stored_function(f)
  })
  needs_classes <- grepl("^(tch|nn)_(cross_entropy|nll_loss)", loss_kind(fit$loss))
  force(totals)
  function(output, target, levels, is_counted = TRUE) {
    size <- shape_of(target)[1]
    if (needs_classes && is_tensor(output) && ndim_of(output) == 2 && has_one_output(output)) {
      abort(
        "shape", "This `loss` needs an output for each class, and the model has one.\n",
        "For two classes, use `tch_binary_cross_entropy_with_logits`."
      )
    }
    target <- matched_target(output, target, levels)
    value <- check_one_value(loss(output, target), "loss")
    if (is_counted) with_no_grad({
      values <- Map(check_one_value, lapply(metrics, function(f) f(output, target)), names(metrics))
      values <- lapply(c(list(1, value), values), function(x) {
        reshaped(cast(x, "float64", device_of(totals)), 1)
      })
      tch_add_(totals, tch_cat(values) * size)
    })
    value
  }
}

# The levels of the target are known only once a function has given its first batch.
with_levels <- function(fit, step, compile) {
  if (compile) step <- tch_compile(step)
  function(given) step(given, fit$coding$y$levels)
}

training_step <- function(fit, source, compile, cluster) {
  model <- fit$model
  optimizer <- fit$optimizer
  cases <- source$cases
  score <- new_scorer(fit, fit$totals)
  find_gradients <- if (is.null(cluster)) {
    function(inputs, loss_of) {
      loss <- loss_of(run_model(model, inputs))
      tch_backward(loss)
      loss
    }
  } else {
    function(inputs, loss_of) gradients_on_cluster(cluster, model, inputs, loss_of)
  }
  # This one searches along a line, so it asks for the loss many times and reads it into R.
  is_search <- identical(optimizer[["kind"]], "lbfgs")
  step <- function(given, levels) {
    batch <- batch_from(cases, given)
    is_first <- TRUE
    closure <- function() {
      optimizer$zero_grad()
      loss <- find_gradients(batch$x, function(output) score(output, batch$y, levels, is_first))
      is_first <<- FALSE
      loss
    }
    if (is_search) {
      optimizer$step(closure)
    } else {
      closure()
      optimizer$step()
    }
    NULL
  }
  with_levels(fit, step, compile && is.null(cluster) && !is_search)
}

validation_step <- function(fit, source, totals, compile) {
  model <- fit$model
  cases <- source$cases
  score <- new_scorer(fit, totals)
  with_levels(fit, compile = compile, function(given, levels) {
    batch <- batch_from(cases, given)
    with_no_grad(score(run_model(model, batch$x), batch$y, levels))
    NULL
  })
}
