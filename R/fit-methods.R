#' Use a trained network
#'
#' `predict()` runs the model in eval mode, a batch at a time. `plot()` draws the loss and each
#' metric against the epoch, with a dashed line for the validation data.
#'
#' @param object,x A fit from [nn_fit()].
#' @param newdata Inputs, in the form that `x` had in training.
#' @param type `"output"` is what the model gives. `"prob"` and `"class"` need the task, as under
#'   Tasks in [nn_fit()]. In a multiclass task they are the probability of each class, and the
#'   likeliest. Otherwise they are each output's own probability, and its 0 or 1; a binary task with
#'   one output gives a column for each of the two classes. `NULL` is `"class"` if `y` was a factor,
#'   else `"output"`.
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
  fit <- open_fit(object)
  if (missing(newdata)) abort("argument", "`newdata` is needed, since a fit keeps no data.")
  levels <- fit$coding$y$levels
  type <- type %||% if (is.null(levels)) "output" else "class"
  check_choice(type, c("output", "prob", "class"), "type")
  task <- task_of(fit)
  if (type != "output") check_has_classes(task, paste0("`type = \"", type, "\"`"))
  inputs <- coded_inputs(newdata, fit$coding$x, model_place(fit$model), "newdata")
  count <- case_count(inputs, "The inputs")
  output <- model_outputs(fit$model, inputs, count, check_count(batch_size, "batch_size"))
  labels <- levels %||% fit$coding$y$labels %||% names(fit$coding$y$columns)
  if (type == "output") {
    return(if (is.list(output)) map_tensors(output, as.array) else with_labels(output, labels))
  }
  check_classified(output)
  if (task == "multiclass") check_class_count(output, levels)
  if (task == "multiclass" && type == "class") {
    return(class_values(tch_argmax(output, 2), tch_any(tch_isnan(output), 2), levels))
  }
  rows <- rep_len(seq_len(count), max(2, min(count, batch_size, 32)))
  if (!gives_probabilities(fit, take_rows(inputs, rows))) {
    output <- widened(output)
    if (type == "class") return(predicted_answers(output, FALSE, task, levels, labels))
    if (task == "multiclass") return(with_labels(tch_softmax(output, 2), labels))
    return(answer_probabilities(tch_sigmoid(output), tch_sigmoid(-output), task, levels, labels))
  }
  if (!could_be_probabilities(output, task == "multiclass")) {
    abort("value", "The model's output is no probability. Use `type = \"output\"`.")
  }
  if (task == "multiclass") return(with_labels(output, labels))
  if (type == "class") return(predicted_answers(output, TRUE, task, levels, labels))
  answer_probabilities(output, 1 - widened(output), task, levels, labels)
}

with_labels <- function(values, labels) {
  if (is_tensor(values)) values <- as.array(values)
  if (is.matrix(values) && length(labels) == ncol(values)) colnames(values) <- labels
  values
}

# `first` is the code of the first level.
class_values <- function(codes, is_missing, levels, first = 1) {
  codes <- as.array(codes$int())
  codes[as.array(is_missing)] <- NA
  if (is.null(levels)) return(codes)
  structure(factor(levels[codes - first + 1], levels), dim = dim(codes))
}

predicted_answers <- function(output, is_probability, task, levels, labels) {
  if (task == "binary" && has_one_output(output)) output <- tch_flatten(output)
  answers <- class_values(says_yes(output, is_probability), tch_isnan(output), levels, 0)
  with_labels(answers, if (is.null(levels)) labels)
}

answer_probabilities <- function(yes, no, task, levels, labels) {
  if (task != "binary" || !has_one_output(yes)) {
    return(with_labels(yes, if (is.null(levels)) labels))
  }
  matrix(c(as.double(no), as.double(yes)), ncol = 2, dimnames = list(NULL, levels))
}

model_outputs <- function(model, inputs, count, batch_size) {
  batches <- split_rows(seq_len(count), batch_size, device_of(inputs[[1]]))
  join_outputs(in_eval_mode(model, with_no_grad(lapply(batches, function(rows) {
    # R's subscripts would drop the dimension of a single case.
    taken <- if (length(rows) == 1) c(rows, rows) else rows
    first_cases(run_model(model, take_rows(inputs, taken)), length(taken), length(rows))
  }))))
}

first_cases <- function(output, given, wanted) {
  if (is.list(output)) return(lapply(output, first_cases, given, wanted))
  if (!is_tensor(output) || !shape_of(output)[1] %in% given) {
    abort("shape", "For ", given, " cases, the model gave ", describe(output), ", not a row each.")
  }
  tch_narrow(output, 1, 1, wanted)
}

epoch_text <- function(history, epoch) {
  values <- vapply(history[epoch, -1, drop = FALSE], format, "", digits = 4)
  paste0("Epoch ", epoch, ": ", toString(paste(names(values), values)))
}

#' @rdname predict.ctensor_fit
#' @export
print.ctensor_fit <- function(x, ...) {
  epochs <- nrow(open_fit(x)$history)
  size <- sum(vapply(x$model$parameters, length, 0))
  is_restored <- is_at_best(x)
  shown <- if (is_restored) x$best$epoch else epochs - identical(x$stopped, "diverged")
  writeLines(c(
    paste0("<fit of ", counted(size, "parameter"), ", after ", counted(epochs, "epoch"), ">"),
    if (shown > 0) epoch_text(x$history, shown),
    switch(x$stopped %||% "",
      interrupted = "It was interrupted.",
      diverged = "It stopped because the loss or the weights were not finite.",
      early = "It stopped early."
    ),
    if (is_restored) paste0("The model is that of its best epoch, ", x$best$epoch, ".")
  ))
  invisible(x)
}

#' @rdname predict.ctensor_fit
#' @export
plot.ctensor_fit <- function(x, ...) {
  history <- open_fit(x)$history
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
