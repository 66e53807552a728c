# Base R reads objects that it does not know through a few generics. Where that would give a wrong
# answer, the method looks at who called it.

# Which of these base functions has called the method in `frame`, or NULL.
base_caller <- function(names, frame = sys.parent()) {
  caller <- sys.parents()[frame]
  for (name in if (caller > 0) names) {
    if (identical(sys.function(caller), baseenv()[[name]])) return(name)
  }
}

refuse_callers <- function(names, advice) {
  name <- base_caller(names, sys.parent())
  if (!is.null(name)) abort("unsupported", "`", name, "()` does not work on tensors. ", advice)
}

# The functions in `passing_on` only run the user's own code. The results of those in `inspecting`
# can have no gradient. So both may convert a tensor to R values.
passing_on <- c("do.call", "lapply", "vapply", "mapply", "Reduce")
inspecting <- c(
  "sprintf", "paste", "paste0", "toString.default", "data.frame", "factor", "as.factor", "table",
  "order", "rank", "findInterval", "max.col"
)

# A method that converts `x` to R values calls this, which refuses where a gradient would be lost
# unseen.
check_conversion <- function(x, exempt = passing_on) {
  if (!is_sparse(x) && (!requires_grad(x) || !is_recording())) return()
  if (is_lifting() && !is_sparse(x) && !is_inspecting(sys.nframe(), lifting$frame)) refuse_form()
  refuse_hidden_conversion(x, exempt, sys.parent())
  refuse_if_watched(x)
}

# If a function of base or stats, such as sd(), converts a tensor that requires grad, its result
# would enter the user's loss as a constant. Nor may it make a sparse tensor dense.
refuse_hidden_conversion <- function(x, exempt, frame) {
  force(frame)
  parents <- sys.parents()
  # This generic dispatches from inside a frame of its own.
  if (!is.null(base_caller("as.vector", frame))) frame <- parents[frame]
  if (!is.null(base_caller(exempt, frame))) return()
  entry <- NULL
  while (parents[frame] %in% seq_len(frame - 1)) {
    if (!is.null(base_caller(inspecting, frame))) return()
    frame <- parents[frame]
    home <- home_of(frame)
    if (identical(home, topenv()) || environmentName(home) %in% c("graphics", "utils")) return()
    if (!environmentName(home) %in% c("base", "stats")) break
    entry <- sys.call(frame)
  }
  if (is.null(entry)) return()
  if (is_sparse(x)) refuse_sparse(why = "This function would make the sparse tensor dense.")
  refuse_past_handlers(
    "gradient", "This would turn a tensor that requires grad into R values, and lose its gradient.",
    "\nUse the function that `vignette(\"differences\")` names instead, or `$detach()` the tensor.",
    call = entry
  )
}
