# A model of which a part has been cloned or loaded may run copies of an optimizer's parameters. The
# copies then get the gradients, and nothing trains them. A part that is frozen, unused or left to
# another optimizer is no such mistake, so only all of these signs together are an error:
# - a parameter of the optimizer has no gradient,
# - one that has been copied, or is a copy, has a gradient and no optimizer,
# - and the two have the same values, since neither has been trained.

# This holds weak references to the `parameters` that have been copied or are copies, and to all
# `optimizers`.
remembered <- new.env(parent = emptyenv())

recall_values <- function(kind) lapply(remembered[[kind]], function(weak) .Call(C_referred, weak))

# Each of `values` is forgotten once its key has been collected.
remember_weakly <- function(kind, values, keys = values) {
  old <- remembered[[kind]]
  # Dead references are dropped whenever the length of the list passes a power of two.
  if (floor(log2(length(old) + length(values))) > floor(log2(length(old)))) {
    old <- old[!vapply(recall_values(kind), is.null, NA)]
  }
  added <- Map(function(value, key) .Call(C_weak_reference, key, value), values, keys)
  remembered[[kind]] <- c(old, added)
}

note_copies <- function(parameters) {
  remember_weakly("parameters", parameters, parameter_ids(parameters))
}

note_optimizer <- function(state) remember_weakly("optimizers", list(state))

# The C code calls this before a step in which some of `params` have no gradient.
refuse_stray_copies <- function(params) {
  if (length(remembered$parameters) > 0) without_recording({
    has_gradient <- function(x) !is.null(.Call(C_get_grad, x))
    # A tensor that is being collected may be freed at any moment, and then is of no concern.
    held <- do.call(c, lapply(recall_values("optimizers"), .subset2, "params"))
    for (stray in without_tensors(Filter(Negate(is.null), recall_values("parameters")), held)) {
      if (!tryCatch(has_gradient(stray), ctensor_error = function(error) FALSE)) next
      is_copy <- function(x) requires_grad(x) && !has_gradient(x) && are_copies(x, stray)
      k <- tryCatch(Position(is_copy, params), ctensor_error = function(error) NA)
      if (is.na(k)) next
      abort(
        "gradient", parameter_name(params, k), " of this optimizer has no gradient, while a copy ",
        "of it has one and is in no optimizer.\nMake the optimizer after cloning or loading a ",
        "part of the model. If the copy is to stay, freeze it with `$requires_grad_(FALSE)`.",
        call = NULL
      )
    }
  })
}

# Whether two parameters have equal values. Values that are all zeros or all ones do not count,
# since many parameters start so without being copies.
are_copies <- function(x, y) {
  if (!identical(shape_of(x), shape_of(y))) return(FALSE)
  x <- tch_detach(x)
  tch_equal(x, cast_tensor(tch_detach(y), dtype_of(x), device_of(x))) &&
    !method_item(tch_all(tch_eq(x, 0))) && !method_item(tch_all(tch_eq(x, 1)))
}
