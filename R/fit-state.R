# What a fit keeps of its model between epochs and between calls: the modes of its layers, and
# weights to go back to.

# Modes

modes_of <- function(model) vapply(model$modules, function(module) module$training, NA)

set_modes <- function(model, modes) {
  Map(assign, "training", unname(modes), envir = lapply(model$modules, module_state))
}

in_eval_mode <- function(model, code) {
  modes <- modes_of(model)
  on.exit(set_modes(model, modes))
  model$eval()
  code
}

is_frozen <- function(module) {
  parameters <- module_fields$parameters(module_state(module))
  length(parameters) > 0 && !any(vapply(parameters, requires_grad, NA))
}

# Finds the modules that the user has put in eval mode on purpose. An earlier fit leaves the whole
# model in eval mode, so that mode alone says nothing. It counts within a frozen part, and in a
# module that holds no trainable layers while its parent is in training mode.
find_resting <- function(module, is_chosen = FALSE) {
  children <- unname(children_of(module_state(module)))
  is_chosen <- is_chosen || is_frozen(module)
  c(if (is_chosen && !module$training) list(module), do.call(c, lapply(children, function(child) {
    is_plain <- length(child$children) == 0 || length(child$parameters) == 0
    find_resting(child, is_chosen || module$training && is_plain)
  })))
}

# Decides which modules stay in eval mode during training. A fit that resumes finds all in eval
# mode, so it keeps its choice for each module that has not been frozen or thawed since.
choose_modes <- function(fit) {
  modules <- unname(fit$model$modules)
  frozen <- do.call(c, lapply(Filter(is_frozen, modules), function(x) unname(x$modules)))
  resting <- find_resting(fit$model)
  if (!is.null(fit$frozen) && !fit$model$training) {
    resting <- Filter(x = modules, function(module) {
      is_same <- is_among(module, frozen) == is_among(module, fit$frozen)
      is_among(module, if (is_same) fit$resting else resting)
    })
  }
  fit$frozen <- as.list(frozen)
  fit$resting <- resting
}

start_training <- function(fit) {
  fit$model$train()
  for (module in fit$resting) module$training <- FALSE
}

# Weights

# All that training changes, by key. The optimizer may have parameters from outside the model.
trained_tensors <- function(fit) {
  own <- parts_of(module_state(fit$model), c("parameter", buffer_roles))
  others <- without_tensors(fit$optimizer$params, own)
  c(own, stats::setNames(others, sprintf(".optimizer.%d", seq_along(others))))
}

take_snapshot <- function(fit) lapply(trained_tensors(fit), snapshot_tensor)

restore_snapshot <- function(fit, snapshot) {
  own <- trained_tensors(fit)
  suspendInterrupts(with_no_grad(for (key in intersect(names(own), names(snapshot))) {
    tch_copy_(own[[key]], snapshot[[key]])
  }))
}

has_snapshot <- function(fit, snapshot) {
  own <- trained_tensors(fit)
  all(names(snapshot) %in% names(own)) && all(vapply(names(snapshot), function(key) {
    tch_equal(own[[key]], cast_tensor(snapshot[[key]], NULL, device_of(own[[key]])))
  }, NA))
}

# Whether any tensor that was finite in `before` is no longer so. A tensor that was not finite then
# does not count, since a mask may hold infinities all along.
has_overflowed <- function(snapshot, before) {
  is_finite <- function(x) method_item(tch_all(tch_isfinite(x)))
  any(vapply(intersect(names(snapshot), names(before)), function(key) {
    !is_finite(snapshot[[key]]) && is_finite(before[[key]])
  }, NA))
}

has_ended <- function(fit) isTRUE(fit$stopped %in% c("early", "diverged"))

is_at_best <- function(fit) !is.null(fit$best) && (!is.null(fit$last) || has_ended(fit))

# Gives the model the weights of its best epoch. A fit that can go on remembers its last weights, so
# that it resumes as if it had not stopped.
return_to_best <- function(fit) {
  if (is.null(fit$best)) return()
  fit$last <- if (!has_ended(fit)) take_snapshot(fit)
  if (has_ended(fit)) fit$waited <- 0
  restore_snapshot(fit, fit$best$state)
}

# Gives the model of a fit that resumes its last weights again. If the user has changed the weights
# since, or the data that the best loss came from, that loss is forgotten, and training starts from
# the model as it is.
return_to_last <- function(fit, sources) {
  if (fit$patience == Inf) return()
  cases <- (sources$validation %||% sources$training)$cases
  sums <- vapply(tensors_in(as.list(cases)), function(x) tch_sum(x, dtype = "float64")$item(), 0)
  is_same <- isTRUE(all.equal(fit$data_sums %||% sums, sums, 1e-10, check.names = FALSE)) &&
    (!is_at_best(fit) || has_snapshot(fit, fit$best$state))
  if (is_same) {
    restore_snapshot(fit, fit$last)
  } else {
    fit$best <- NULL
    fit$waited <- 0
  }
  fit$last <- NULL
  fit$data_sums <- sums
}
