# While a function runs that is going to be differentiated, its parameters are watched. R values
# have no gradient, so turning anything that depends on them into R values gets a warning.

watch <- new.env(parent = emptyenv())

# Evaluates `code`, which reads `inputs`. Those require grad, and are not used again.
with_watch <- function(inputs, code) {
  marks <- vapply(inputs, function(x) .Call(C_watch, trainable(x)), 0)
  outer <- watch$current
  on.exit(watch$current <- outer)
  # An inner watch leaves the parameters of the outer one watched.
  from <- min(marks, outer$from, Inf)
  watch$current <- list(from = from, frame = sys.nframe(), has_warned = FALSE)
  code
}

warn_gradient <- function(...) {
  warning(warningCondition(paste0(...), class = "ctensor_warning_gradient"))
}

# Whether the function in `frame`, or one that called it, only shows or compares its values.
is_inspecting <- function(frame, outermost = watch$current$frame) {
  harmless <- c(mget(setdiff(inspecting, "data.frame"), baseenv()), list(
    method_item, print.ctensor, format.ctensor, str.ctensor, summary.ctensor, plot.ctensor,
    image.ctensor, as.character.ctensor, xtfrm.ctensor, comparable, all.equal.ctensor,
    summarise_truth
  ))
  parents <- sys.parents()
  while (frame > outermost) {
    is_harmless <- any(vapply(harmless, identical, NA, sys.function(frame)))
    if (is_harmless || environmentName(home_of(frame)) == "graphics") return(TRUE)
    frame <- min(parents[frame], frame - 1)
  }
  FALSE
}

# For whatever reads the values of `x` without its gradient. The C code calls this too.
warn_if_watched <- function(x, action = "turned into R values") {
  if (!isFALSE(watch$current$has_warned) || !is_recording()) return()
  if (.Call(C_watched, trainable(x))$mark < watch$current$from) return()
  if (is_inspecting(sys.nframe())) return()
  watch$current$has_warned <- TRUE
  warn_gradient(
    "A tensor that depends on the parameters was ", action, ", so derivatives miss that part.\n",
    "Compute with tensors throughout, or use `$detach()` or `$item()` where a constant is meant."
  )
}

# `y` was computed from watched parameters of `dtype`.
warn_if_narrowed <- function(y, dtype) {
  path <- .Call(C_watched, trainable(y))
  if (path$mark > 0 && dtype_info$precision[[path$narrowest]] > dtype_info$precision[[dtype]]) {
    warn_gradient(
      "The parameters are ", dtype, ", but part of the function is computed in ", path$narrowest,
      ", which is too coarse for them.\nMake its data with `tensor(x, \"", dtype, "\")`."
    )
  }
  y
}
