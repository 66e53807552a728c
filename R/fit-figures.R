# The figures of an epoch. The package's losses and accuracy are ratios of sums, which the step adds
# up in a tensor of *totals*. Nothing is known of a user's function, so the outputs and targets are
# kept, and it is called once on all of them.

# The first two totals are the divisor of the loss and its sum. Then each head has the three below;
# see count_hits().
hit_names <- c("targets", "hits", "strays")

count_totals <- function(fit) 2 + length(hit_names) * length(heads_of(fit))

new_totals <- function(fit) {
  tch_zeros(count_totals(fit), dtype = "float64", device = model_place(fit$model)$device)
}

stored_function <- function(f) if (is.character(f)) get(f, topenv()) else f

is_accuracy <- function(metrics) vapply(metrics, identical, NA, "accuracy")

has_own_metrics <- function(fit) !all(is_accuracy(fit$metrics))

check_one_value <- function(value, name) {
  if (!is_tensor(value) && !is.numeric(value) || length(value) != 1) {
    abort("shape", "`", name, "` must give one number, not ", describe_value(value), ".")
  }
  value
}

add_to_totals <- function(totals, scored, scoring) {
  device <- device_of(totals)
  as_total <- function(x) reshape_tensor(cast_tensor(x, "float64", device), 1)
  weight <- as_total(loss_divisor(scoring$whole, scored$output, scored$target, scored$weights))
  # The mean of a batch that is all padding is NaN.
  sums <- list(weight, tch_where(tch_eq(weight, 0), 0, tch_mul(as_total(scored$loss), weight)))
  for (head in if (scoring$counts_hits) scoring$heads) {
    hits <- if (has_classes(head$task)) {
      count_hits(part_for(head, scored$output), part_for(head, scored$target), scored$weights, head)
    }
    sums <- c(sums, lapply(hits %||% numeric(length(hit_names)), as_total))
  }
  tch_add_(tch_narrow(totals, 1, 1, length(sums)), tch_cat(sums))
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
  value <- with_no_grad(call_scorer(stored_function(f), batch$output, batch$target, batch$weights))
  as.double(check_one_value(value, name))
}

# A user's function may fail on data in a form that it was not written for.
try_figure <- function(code) tryCatch(suppressWarnings(code), error = function(error) NULL)

is_close <- function(a, b, tolerance) isTRUE(all.equal(try_figure(a), b, tolerance = tolerance))

# Reshapes batches that differ in shape so that they can be joined. `xs` has the corresponding
# tensor, or list of tensors, from each batch. Each position along the dimensions in which they
# differ becomes a case of its own, such as each token of a sequence.
as_positions <- function(xs) {
  first <- xs[[1]]
  if (is.list(first)) {
    parts <- lapply(seq_along(first), function(k) as_positions(lapply(xs, `[[`, k)))
    return(lapply(seq_along(xs), function(i) stats::setNames(lapply(parts, `[[`, i), names(first))))
  }
  if (is.null(first)) return(xs)
  is_ragged <- Reduce(`|`, lapply(xs, function(x) shape_of(x) != shape_of(first)))
  is_ragged[1] <- TRUE
  shape <- c(-1, replace(shape_of(first), is_ragged, 1)[-1])
  lapply(xs, function(x) tch_reshape(tch_permute(x, order(!is_ragged)), shape))
}

# Applies the metric or loss `f` to all `batches` at once. Batches that differ in shape are first
# reshaped by as_positions(). If that changes the value of `f` for any of them, the result is NULL.
whole_figure <- function(f, name, batches) {
  if (can_join(batches)) return(apply_figure(f, name, join_outputs(batches)))
  positions <- try_figure(as_positions(batches))
  is_same <- function(batch, own) {
    is_close(apply_figure(f, name, own), apply_figure(f, name, batch), 1e-5)
  }
  if (!is.null(positions) && all(mapply(is_same, batches, positions))) {
    apply_figure(f, name, join_outputs(positions))
  }
}

# Gives the loss and the metrics of an epoch. `batches` is NULL if not all of them were kept, and
# the user's own metrics are then NA.
epoch_figures <- function(fit, totals, batches) {
  totals <- as.double(totals)
  scoring <- scoring_of(fit)
  metrics <- Map(fit$metrics, names(fit$metrics), f = function(f, name) {
    if (identical(f, "accuracy")) return(find_accuracy(totals[-(1:2)], scoring$heads))
    if (is.null(batches)) return(NA_real_)
    whole_figure(on_response_scale(f, fit$design$response), name, batches) %||% refuse_ragged(name)
  })
  c(loss = totals[2] / if (scoring$whole$reduction == "sum") 1 else totals[1], unlist(metrics))
}

# The accuracy of each head that has classes.
find_accuracy <- function(totals, heads) {
  counts <- matrix(totals, length(hit_names), dimnames = list(hit_names, NULL))
  if (sum(counts["strays", ]) > 0) {
    abort(
      "value", "Accuracy needs targets of 0 and 1, or classes counted from 1, but ",
      count_text(sum(counts["strays", ])), " are none.\nRecode `y`, with -100 for what does not ",
      "count."
    )
  }
  accuracy <- stats::setNames(c(counts["hits", ] / counts["targets", ]), names(heads))
  accuracy[has_classes(tasks_of(heads))]
}

refuse_ragged <- function(name) {
  abort(
    "shape", "The metric `", name, "` is applied to all cases at once, but the outputs or ",
    "targets of the batches differ in shape.\nPad them to one shape."
  )
}

refuse_no_batches <- function() abort("value", "The loader or function of batches has given none.")
