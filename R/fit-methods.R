#' Use a trained network
#'
#' `predict()` runs the model in eval mode, a batch at a time. `plot()` draws the loss and each
#' metric against the epoch, with a dashed line for the validation data.
#'
#' @param object,x A fit from [nn_fit()].
#' @param newdata Inputs, in the form that `x` had in training.
#' @param type `"output"` is what the model gives. `"prob"` is its softmax over the classes or,
#'   after a binary loss, each output's own probability. `"class"` is the likeliest class. `NULL` is
#'   `"class"` if `y` was a factor, else `"output"`. A single output is a logit if the loss takes
#'   logits, and otherwise a probability. If the model ends in a softmax of its own, `"output"` has
#'   the probabilities.
#' @param batch_size The number of cases in a batch.
#' @param ... For `plot()`, arguments of [graphics::matplot()].
#' @return `predict()` gives R values with a row for each case: an array, or for classes a factor or
#'   their numbers. If the model gives a list, so does `type = "output"`.
#' @examples
#' fit <- nn_fit(nn_linear(4, 3), iris[1:4], iris$Species, tch_cross_entropy,
#'   lr = 0.1, verbose = FALSE
#' )
#' table(predict(fit, iris), iris$Species)
#' plot(fit)
#' @importFrom stats predict
#' @export
predict.ctensor_fit <- function(object, newdata, type = NULL, batch_size = 256, ...) {
  check_no_dots(...)
  fit <- check_fit(object)
  if (missing(newdata)) abort("argument", "`newdata` is needed, since a fit keeps no data.")
  levels <- fit$coding$y$levels
  type <- type %||% if (is.null(levels)) "output" else "class"
  check_choice(type, c("output", "prob", "class"), "type")
  output <- model_outputs(fit, newdata, check_count(batch_size, "batch_size"))
  if (is.list(output)) {
    if (type != "output") abort("argument", "The model gives a list. Use `type = \"output\"`.")
    return(lapply(output, as.array))
  }
  if (type != "output" && has_one_output(output)) {
    is_logit <- gives_logits(fit$loss)
    codes <- as.integer(is_second_class(output, is_logit))
    codes[as.vector(tch_isnan(output))] <- NA
    if (type == "class") return(if (is.null(levels)) codes else factor(levels[codes + 1], levels))
    p <- as.double(if (is_logit) tch_sigmoid(output) else output)
    if (any(p < 0 | p > 1, na.rm = TRUE)) {
      abort("value", "The model's output is no probability. Use `type = \"output\"`.")
    }
    return(matrix(c(1 - p, p), ncol = 2, dimnames = list(NULL, levels)))
  }
  if (type == "class") return(predicted_classes(output, levels))
  values <- as.array(if (type == "prob") class_probabilities(output, fit$loss) else output)
  labels <- levels %||% fit$coding$y$labels %||% names(fit$coding$y$columns)
  if (is.matrix(values) && length(labels) == ncol(values)) colnames(values) <- labels
  values
}

class_probabilities <- function(output, loss) {
  if (!grepl("binary|bce", loss_kind(loss))) return(tch_softmax(output, 2))
  if (gives_logits(loss)) tch_sigmoid(output) else output
}

predicted_classes <- function(output, levels) {
  codes <- as.array(tch_argmax(output, 2)$int())
  codes[as.array(tch_any(tch_isnan(output), 2))] <- NA
  if (is.null(levels)) codes else structure(factor(levels[codes], levels), dim = dim(codes))
}

model_outputs <- function(fit, newdata, batch_size) {
  place <- model_place(fit$model)
  inputs <- coded_inputs(newdata, fit$coding$x, place, "newdata")
  batches <- split_rows(seq_len(case_count(inputs, "The inputs")), batch_size, place$device)
  states <- lapply(module_fields$modules(environment(fit$model)), environment)
  modes <- lapply(states, `[[`, "training")
  on.exit(Map(assign, "training", modes, envir = states))
  fit$model$eval()
  joined_outputs(with_no_grad(lapply(batches, function(rows) {
    # R's subscripts would drop the dimension of a single case.
    taken <- if (length(rows) == 1) c(rows, rows) else rows
    first_cases(run_model(fit$model, take_rows(inputs, taken)), length(taken), length(rows))
  })))
}

first_cases <- function(output, given, wanted) {
  if (is.list(output)) return(lapply(output, first_cases, given, wanted))
  if (!is_tensor(output) || !shape_of(output)[1] %in% given) {
    abort("shape", "For ", given, " cases, the model gave ", describe(output), ", not a row each.")
  }
  tch_narrow(output, 1, 1, wanted)
}

# The outputs of several batches as one.
joined_outputs <- function(outputs) {
  first <- outputs[[1]]
  if (!is.list(first)) return(tch_cat(outputs))
  lapply(stats::setNames(seq_along(first), names(first)), function(k) {
    tch_cat(lapply(outputs, `[[`, k))
  })
}

epoch_text <- function(history, epoch) {
  values <- vapply(history[epoch, -1, drop = FALSE], format, "", digits = 4)
  paste0("Epoch ", epoch, ": ", toString(paste(names(values), values)))
}

#' @rdname predict.ctensor_fit
#' @export
print.ctensor_fit <- function(x, ...) {
  epochs <- nrow(check_fit(x)$history)
  size <- sum(vapply(module_fields$parameters(environment(x$model)), length, 0))
  is_restored <- isTRUE(x$stopped %in% c("early", "diverged")) && !is.null(x$best)
  writeLines(c(
    paste0("<fit of ", counted(size, "parameter"), ", after ", counted(epochs, "epoch"), ">"),
    if (epochs > 0) epoch_text(x$history, if (is_restored) x$best$epoch else epochs),
    switch(x$stopped %||% "",
      interrupted = "It was interrupted.",
      diverged = "It stopped because the loss was not finite.",
      early = "It stopped early."
    ),
    if (is_restored) paste0("The model is that of its best epoch, ", x$best$epoch, ".")
  ))
  invisible(x)
}

#' @rdname predict.ctensor_fit
#' @export
plot.ctensor_fit <- function(x, ...) {
  history <- check_fit(x)$history
  if (!any(is.finite(history$loss))) abort("value", "This fit has no epoch with a loss to plot.")
  names <- c("loss", names(x$metrics))
  if (length(names) > 1) {
    before <- graphics::par(mfrow = rev(grDevices::n2mfrow(length(names))))
    on.exit(graphics::par(before))
  }
  for (name in names) {
    values <- history[c(name, if (x$validates) paste0("val_", name))]
    style <- list(type = "o", pch = 20, lty = 1:2, col = 1:2, xlab = "epoch", ylab = name)
    style <- utils::modifyList(style, list(...))
    do.call(graphics::matplot, c(list(history$epoch, values), style))
    if (x$validates && name == "loss") {
      labels <- c("training", "validation")
      graphics::legend("topright", labels, lty = style$lty, col = style$col, bty = "n")
    }
  }
  invisible(x)
}
