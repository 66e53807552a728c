# The figures of an epoch. The package's losses and accuracy are ratios of sums, which the step adds
# up in a tensor of *totals*. Nothing is known of a user's function, so the outputs and targets are
# kept, and it is called once on all of them.

total_names <- c("weight", "loss", "targets", "hits", "strays")

# The most elements that are kept for the sake of a loss alone.
most_kept <- 2^26

new_totals <- function(fit) {
  tch_zeros(length(total_names), dtype = "float64", device = model_place(fit$model)$device)
}

stored_function <- function(f) if (is.character(f)) get(f, topenv()) else f

is_accuracy <- function(metrics) vapply(metrics, identical, NA, "accuracy")

has_own_metrics <- function(fit) !all(is_accuracy(fit$metrics))

check_one_value <- function(value, name) {
  if (!is_tensor(value) && !is.numeric(value) || length(value) != 1) {
    abort("shape", "`", name, "` must give one number, not ", describe(value), ".")
  }
  value
}

# What a loss has divided its sum by. A user's loss is a mean over the cases.
loss_weight <- function(scoring, output, target) {
  if (scoring$reduction == "sum") return(1)
  if (scoring$kind == "own" || scoring$reduction == "batchmean") return(shape_of(target)[1])
  if (scoring$task != "multiclass" || scoring$kind == "kl_div") return(length(target))
  if (identical(shape_of(target), shape_of(output))) return(length(target) / shape_of(target)[2])
  counts <- tch_ne(target, scoring$ignore_index)
  if (is.null(scoring$weight)) return(tch_sum(counts, dtype = "float64"))
  labels <- tch_flatten(tch_where(counts, cast(target, "int64"), 1L))
  tch_sum(tch_index_select(cast(scoring$weight, "float64"), 1, labels) * tch_flatten(counts))
}

# `facts` is what is known of the data only once there is a batch: see with_facts().
add_to_totals <- function(totals, value, output, target, scoring, facts) {
  device <- device_of(totals)
  as_total <- function(x) reshaped(cast(x, "float64", device), 1)
  weight <- as_total(loss_weight(scoring, output, target))
  # The mean of a batch that is all padding is NaN.
  sums <- list(weight, tch_where(tch_eq(weight, 0), 0, tch_mul(as_total(value), weight)))
  if (scoring$counts_hits) {
    hits <- count_hits(output, target, scoring$task, scoring$ignore_index, facts$is_probability)
    sums <- c(sums, lapply(hits, as_total))
  }
  tch_add_(tch_narrow(totals, 1, 1, length(sums)), tch_cat(sums))
}

# The parts of a fit that scoring a batch needs. Of the package's losses, only a module can have
# other settings than the defaults.
scoring_of <- function(fit) {
  kind <- loss_kind(fit$loss)
  settings <- if (kind != "own" && is_module(fit$loss)) module_state(fit$loss)
  list(
    loss = fit$loss, kind = kind, task = task_of(fit), counts_hits = any(is_accuracy(fit$metrics)),
    reduction = settings$reduction %||% "mean", weight = settings$weight,
    ignore_index = settings$ignore_index %||% -100
  )
}

map_tensors <- function(x, f) if (is.list(x)) lapply(x, map_tensors, f) else if (is_tensor(x)) f(x)

tensors_in <- function(x) if (is.list(x)) do.call(c, lapply(unname(x), tensors_in)) else list(x)

# Whether kept batches, each a list of `output` and `target`, can be joined into one.
can_join <- function(batches) {
  forms <- lapply(batches, map_tensors, function(x) shape_of(x)[-1])
  all(vapply(forms, identical, NA, forms[[1]]))
}

# The outputs of several batches as one. Single numbers become a vector.
join_outputs <- function(outputs) {
  first <- outputs[[1]]
  if (is_tensor(first)) return(if (ndim_of(first) == 0) tch_stack(outputs) else tch_cat(outputs))
  if (!is.list(first)) return(first)
  lapply(stats::setNames(seq_along(first), names(first)), function(k) {
    join_outputs(lapply(outputs, `[[`, k))
  })
}

apply_figure <- function(f, name, batch) {
  as.double(check_one_value(with_no_grad(stored_function(f)(batch$output, batch$target)), name))
}

# `batches` is NULL where only some were kept.
epoch_figures <- function(fit, totals, batches) {
  totals <- as.list(stats::setNames(as.double(totals), total_names))
  if (totals$strays > 0) {
    abort(
      "value", "Accuracy needs targets of 0 and 1, or classes counted from 1, but ",
      count_text(totals$strays), " are none.\nRecode `y`, with -100 for what does not count."
    )
  }
  if (has_own_metrics(fit) && !is.null(batches) && !can_join(batches)) {
    abort(
      "shape", "A function in `metrics` is applied to all cases at once, but the outputs or ",
      "targets of the batches differ in shape.\nPad them to one shape."
    )
  }
  whole <- if (has_own_metrics(fit) && !is.null(batches)) join_outputs(batches)
  metrics <- Map(fit$metrics, names(fit$metrics), f = function(f, name) {
    if (identical(f, "accuracy")) totals$hits / totals$targets
    else if (is.null(whole)) NA_real_
    else apply_figure(f, name, whole)
  })
  is_sum <- is_module(fit$loss) && scoring_of(fit)$reduction == "sum"
  c(loss = totals$loss / if (is_sum) 1 else totals$weight, unlist(metrics))
}

# A user's loss of all `batches` at once, or NULL if it has no such value: when they cannot be
# joined, or when it reads what the model has left behind, and so gives another value than
# `first_loss` for the first of them.
whole_loss <- function(loss, batches, first_loss) {
  has_rows <- function(x) is.null(x) || isTRUE(shape_of(x)[1] == shape_of(batches[[1]]$target)[1])
  is_whole <- length(batches) > 1 && can_join(batches) &&
    all(vapply(tensors_in(batches[[1]]), has_rows, NA)) &&
    isTRUE(all.equal(apply_figure(loss, "loss", batches[[1]]), first_loss, tolerance = 1e-6))
  if (is_whole) apply_figure(loss, "loss", join_outputs(batches))
}

# A function that gives the figures of the validation data.
new_validator <- function(fit, source, compile) {
  totals <- new_totals(fit)
  has_own_loss <- loss_kind(fit$loss) == "own"
  step <- validation_step(fit, source, totals, has_own_loss || has_own_metrics(fit), compile)
  room <- if (has_own_metrics(fit)) Inf else if (has_own_loss) most_kept else -1
  function() {
    fit$model$eval()
    tch_zero_(totals)
    read <- batches_of(fit, source, source$rows)
    batches <- list()
    i <- size <- 0
    while (!is.null(given <- read(i + 1))) {
      i <- i + 1
      kept <- step(given)
      if (i == 1) first <- as.double(totals)
      if (!is.null(kept)) size <- size + sum(vapply(tensors_in(kept), length, 0))
      if (size <= room) batches[[i]] <- kept else batches <- NULL
    }
    if (i == 0) refuse_no_batches()
    figures <- epoch_figures(fit, totals, batches)
    loss <- if (has_own_loss) whole_loss(fit$loss, batches, first[2] / first[1])
    figures[["loss"]] <- loss %||% figures[["loss"]]
    stats::setNames(figures, paste0("val_", names(figures)))
  }
}

refuse_no_batches <- function() abort("value", "A function that gives batches has given none.")
