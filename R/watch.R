# While a function runs that is going to be differentiated, its parameters are watched. R values
# have no gradient, so it is an error to turn anything that depends on them into R values.

watch <- new.env(parent = emptyenv())

# Evaluates `code`, which reads the list `inputs`. Those are made to require grad.
with_watch <- function(inputs, code) {
  marks <- vapply(inputs, function(x) .Call(C_watch, trainable_values(x)), 0)
  outer <- watch$current
  on.exit(watch$current <- outer)
  # An inner watch leaves the parameters of the outer one watched.
  watch$current <- list(from = min(marks, outer$from, Inf), frame = sys.nframe())
  with_refusals(code)
}

# A refusal is an error that plain R would not raise. If a handler in `code` caught it, `code` would
# go on to a value that R does not give. So it is raised here, where none of those can see it.
with_refusals <- function(code) {
  outer <- watch$escape
  on.exit(watch$escape <- outer)
  refusal <- NULL
  run <- function() {
    frame <- environment()
    watch$escape <- function(error) {
      refusal <<- refusal %||% error
      # This returns from `run()`, at a fraction of what a restart costs.
      do.call("return", list(NULL), envir = frame)
    }
    code
  }
  value <- run()
  if (is.null(refusal)) return(value)
  watch$escape <- outer
  raise_refusal(refusal)
}

raise_refusal <- function(error) if (is.null(watch$escape)) stop(error) else watch$escape(error)

# Raises an error as `abort()` does, but past the handlers of the code that is watched or lifted.
refuse_past_handlers <- function(cause, ..., call = user_call()) {
  force(call)
  raise_refusal(tryCatch(abort(cause, ..., call = call), ctensor_error = identity))
}

# Whether the function in `frame`, or one that called it, only shows or compares its values.
is_inspecting <- function(frame, outermost = watch$current$frame) {
  harmless <- c(mget(setdiff(inspecting, "data.frame"), baseenv()), list(
    method_item, print.ctensor, format.ctensor, str.ctensor, summary.ctensor, plot.ctensor,
    image.ctensor, as.character.ctensor, xtfrm.ctensor, as_comparable_array, all.equal.ctensor,
    summarise_truth, as.logical.ctensor
  ))
  parents <- sys.parents()
  while (frame > outermost) {
    f <- sys.function(frame)
    is_harmless <- any(vapply(harmless, identical, NA, attr(f, "ctensor_method") %||% f))
    if (is_harmless || environmentName(home_of(frame)) == "graphics") return(TRUE)
    parent <- min(parents[frame], frame - 1)
    if (is_text_argument(frame, parent, parents)) return(TRUE)
    frame <- parent
  }
  FALSE
}

# Whether the call in `frame` is written inside a call that only makes text, as in
# `cat(as.numeric(x))`. R evaluates it within that call, on behalf of the same `parent`.
is_text_argument <- function(frame, parent, parents) {
  writers <- mget(c("cat", "message", "sprintf", "paste", "paste0", "format"), baseenv())
  for (k in setdiff(which(parents[seq_len(frame)] == parent), frame)) {
    is_writer <- any(vapply(writers, identical, NA, sys.function(k)))
    if (is_writer && !any(assigning_names %in% all.names(sys.call(k)))) return(TRUE)
  }
  FALSE
}

# Whatever reads the values of `x` without its gradient calls this, the C code too.
refuse_if_watched <- function(x, action = "turned into R values") {
  if (is.null(watch$current) || !is_recording()) return()
  if (.Call(C_watched, trainable_values(x))$mark < watch$current$from) return()
  if (is_inspecting(sys.nframe())) return()
  call <- user_call()
  refuse_past_handlers(
    "gradient", "A tensor that depends on the parameters was ", action,
    ", so derivatives would miss that part.\n",
    "Compute with tensors throughout, or use `$detach()` or `$item()` where a constant is meant.",
    # For `v[i] <- x`, R makes up a call that the user would not know.
    call = if (!"*tmp*" %in% all.names(call)) call
  )
}

# A function that remembers its last result compares its argument with the one that it kept. If they
# are equal it goes on with what it computed from that one, which has no gradient by this one.
refuse_if_remembered <- function(x, y) {
  if (is.null(watch$current) || !requires_grad(x) || !requires_grad(y)) return()
  marks <- range(.Call(C_watched, x)$mark, .Call(C_watched, y)$mark)
  is_kept <- marks[1] > 0 && marks[1] < watch$current$from && marks[2] >= watch$current$from
  if (is_kept && isTRUE(all.equal(read_as_r(x), read_as_r(y), check.attributes = FALSE))) {
    refuse_cache()
  }
}

refuse_cache <- function() {
  refuse_past_handlers(
    "unsupported", "The function looks for its parameters among those of earlier calls, and ",
    "what it has kept from then has no derivative now.\nTake the cache out of the function.",
    call = NULL
  )
}

# Refuses a result `y` of watched float64 parameters if part of it was computed in a narrower dtype.
# That happens easily, since data are float32 unless the user says otherwise, and their product with
# one float64 parameter is float32. Half precision is only used on purpose, so parameters whose
# `dtype` is float32 may pass through it.
refuse_if_narrowed <- function(y, dtype) {
  path <- .Call(C_watched, trainable_values(y))
  is_coarse <- dtype_info$precision[[path$narrowest]] > dtype_info$precision[["float64"]]
  if (path$mark > 0 && dtype == "float64" && is_coarse) {
    abort(
      "dtype", "The parameters are float64, but part of the function is computed in ",
      path$narrowest, ", which is too coarse for them.\nMake its data with ",
      "`tensor(x, \"float64\")`, or give `tch_objective()` the dtype \"float32\"."
    )
  }
  y
}
