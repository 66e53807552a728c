# The loss of a batch, with case weights and with several targets.
#
# A *head* is one target of a fit, with its loss, its task and its coding. If the fit has several,
# each also has its `place` among their `keys`, and the model gives a list with an output for each.

# Lists a loss with its kind, its task and its settings. The package's losses have their default
# settings unless they are modules.
describe_loss <- function(loss, task = NULL) {
  kind <- loss_kind(loss)
  settings <- if (kind != "own" && is_module(loss)) module_state(loss)
  list(
    loss = loss, kind = kind, task = find_task(loss, task), weight = settings$weight,
    reduction = settings$reduction %||% "mean", ignore_index = settings$ignore_index %||% -100
  )
}

# Gives the heads of a fit. A loss of the user's without a task gets a list of targets as it is, so
# that fit has just one head.
heads_of <- function(fit) {
  codings <- fit$coding$y$inputs
  is_list <- is.list(fit$loss)
  if (is.null(codings) || !is_list && loss_kind(fit$loss) == "own" && is.null(fit$task)) {
    if (is_list || length(fit$task) > 1) {
      abort("argument", "Several losses or tasks need a list as `y`, with a target for each.")
    }
    return(list(c(describe_loss(fit$loss, fit$task), list(coding = fit$coding$y))))
  }
  keys <- names(codings) %||% as.character(seq_along(codings))
  losses <- if (is_list) order_like(fit$loss, keys, "`loss`") else list(fit$loss)
  tasks <- list(fit$task)
  if (length(fit$task) > 1) tasks <- order_like(as.list(fit$task), keys, "`task`")
  stats::setNames(nm = keys, Map(losses, tasks, seq_along(keys), f = function(loss, task, place) {
    c(describe_loss(loss, task), list(coding = codings[[place]], place = place, keys = keys))
  }))
}

tasks_of <- function(heads) vapply(heads, `[[`, "", "task")

# The elements of `x` in the order of the targets: by name if it has any of theirs, else by place.
order_like <- function(x, keys, what) {
  is_named <- any(keys %in% names(x))
  if (!is.list(x) || length(x) != length(keys) || is_named && !setequal(names(x), keys)) {
    abort(
      "shape", what, " must have one element for each target (", toString(keys, width = 200),
      "), but is ", describe_value(x),
      if (is_named) paste(" with", toString(names(x), width = 200)), "."
    )
  }
  if (is_named) x[keys] else x
}

# The part of an output or a target that belongs to a head.
part_for <- function(head, x) {
  if (is.null(head$place)) x else order_like(x, head$keys, "The model's output")[[head$place]]
}

# Gives the parts of a fit that scoring a batch needs. `whole` describes the loss of all heads
# together. `is_summed` says that this is the sum of their losses, which it is for several heads
# unless one function of the user's takes them all.
scoring_of <- function(fit) {
  heads <- heads_of(fit)
  is_summed <- !is.null(heads[[1]]$place) && (is.list(fit$loss) || heads[[1]]$kind != "own")
  list(
    heads = heads, is_summed = is_summed, counts_hits = any(is_accuracy(fit$metrics)),
    whole = if (is_summed) describe_loss(NULL) else heads[[1]]
  )
}

# Gives the `loss` of an output, and the `output`, `target` and `weights` as a metric gets them.
score_batch <- function(output, batch, scoring) {
  target <- lapply(scoring$heads, function(head) {
    match_target(part_for(head, output), part_for(head, batch$y), head$coding$levels, head$task)
  })
  is_one <- is.null(scoring$heads[[1]]$place)
  target <- if (is_one) target[[1]] else stats::setNames(target, names(batch$y))
  loss <- total_loss(scoring, output, target, batch$weights)
  c(list(loss = loss, output = output, target = target), batch[names(batch) == "weights"])
}

total_loss <- function(scoring, output, target, weights) {
  if (!scoring$is_summed) return(head_loss(scoring$whole, output, target, weights))
  Reduce(tch_add, lapply(scoring$heads, function(head) {
    head_loss(head, part_for(head, output), part_for(head, target), weights)
  }))
}

# A loss or metric gets the weights if it has an argument for them.
call_scorer <- function(f, output, target, weights) {
  if (is.null(weights) || !has_argument(f, "weights")) return(f(output, target))
  f(output, target, weights = weights)
}

head_loss <- function(head, output, target, weights) {
  loss <- stored_function(head$loss)
  if (is.null(weights) || has_argument(loss, "weights")) {
    return(check_one_value(call_scorer(loss, output, target, weights), "loss"))
  }
  losses <- if (head$kind == "own") loss(output, target) else unreduced_loss(loss, output, target)
  if (!is_tensor(losses) || !isTRUE(shape_of(losses)[1] == length(weights))) {
    abort(
      "shape", "With weights, `loss` must give a value for each case, not ", describe_value(losses),
      ".\nLeave out its `mean()`, or give it an argument `weights` and take the weighted mean."
    )
  }
  if (head$kind == "own") losses <- tch_mean(tch_reshape(losses, c(length(weights), -1)), 2)
  total <- weighted_sum(losses, weights)
  divisor <- cast_tensor(
    loss_divisor(head, output, target, weights), dtype_of(total), device_of(total)
  )
  tch_div(total, tch_where(tch_eq(divisor, 0), 1, divisor))
}

# Applies one of the package's losses without its reduction, which gives a loss for each element. A
# loss module keeps its other settings.
unreduced_loss <- function(loss, output, target) {
  if (!is_module(loss)) return(loss(output, target, reduction = "none"))
  state <- module_state(loss)
  layer_forward(state$.kind)(replace(as.list(state), "reduction", "none"), output, target)
}

# The sum of `x`, in which each case counts as much as its weight, if there are any.
weighted_sum <- function(x, weights) {
  if (is.null(weights)) return(tch_sum(x, dtype = "float64"))
  by_case <- tch_sum(tch_reshape(x, c(length(weights), -1)), 2, dtype = dtype_of(weights))
  tch_sum(tch_mul(by_case, weights))
}

# What a loss has divided its sum by. A user's loss is a mean over the cases.
loss_divisor <- function(head, output, target, weights) {
  if (head$reduction == "sum") return(1)
  count <- count_cases(target)
  cases <- if (is.null(weights)) count else tch_sum(weights)
  if (head$kind == "own" || head$reduction == "batchmean") return(cases)
  size <- length(target) / count
  if (head$task != "multiclass" || head$kind == "kl_div") return(cases * size)
  if (identical(shape_of(target), shape_of(output))) return(cases * (size / shape_of(target)[2]))
  counts <- tch_ne(target, head$ignore_index)
  if (is.null(head$weight)) return(weighted_sum(counts, weights))
  labels <- tch_flatten(tch_where(counts, cast_tensor(target, "int64"), 1L))
  class_weights <- tch_index_select(cast_tensor(head$weight, "float64"), 1, labels)
  weighted_sum(class_weights * tch_flatten(counts), weights)
}
