# Hooks around the call of a module. A module that has any keeps them in `.hooks`, as the lists
# `before` and `after`, where each hook has a number as its name. ?`ctensor-module` has the rules.

add_forward_hook <- function(state, when, hook, prepend) {
  hooks <- state$.hooks[[when]]
  name <- as.character(max(0L, as.integer(names(hooks))) + 1L)
  added <- named_list(name, check_function(hook, "hook"))
  set_hooks(state, when, if (check_flag(prepend, "prepend")) c(added, hooks) else c(hooks, added))
  invisible(forward_hook_handle(state, when, name))
}

set_hooks <- function(state, when, hooks) {
  all <- Filter(length, replace(as.list(state$.hooks), when, list(hooks)))
  if (length(all) > 0) state$.hooks <- all else rm(".hooks", envir = state)
  note_version(state)
}

# A later hook may get the name of one that has been removed, so a handle works only once.
forward_hook_handle <- function(state, when, name) {
  force(list(state, when, name))
  is_removed <- FALSE
  list(remove = function() {
    hooks <- state$.hooks[[when]]
    if (!is_removed) set_hooks(state, when, hooks[names(hooks) != name])
    is_removed <<- TRUE
    invisible()
  })
}

# Whether the last thing that `f` does is to assign a local variable, as in `y <- ...`. The value of
# that is invisible, but its author can only have meant to return it.
ends_in_local_assignment <- function(f) {
  code <- body(f)
  while (is.call(code) && length(code) > 1 && identical(code[[1]], quote(`{`))) {
    code <- code[[length(code)]]
  }
  is.call(code) && deparse1(code[[1]]) %in% c("<-", "=") && is.name(code[[2]])
}

# What a hook gives in place of the arguments or the output, or NULL.
hook_result <- function(hook, ...) {
  result <- withVisible(hook(...))
  if (result$visible || ends_in_local_assignment(hook)) result$value
}

call_with_hooks <- function(state, args) {
  hooks <- state$.hooks
  module <- state$.self
  for (hook in hooks$before) {
    new <- hook_result(hook, module, args)
    if (!is.null(new)) args <- if (is_plain_list(new)) new else list(new)
  }
  forward <- state$forward %||% function(...) layer_forward(state$.kind)(state, ...)
  output <- do.call(forward, args, quote = TRUE)
  for (hook in hooks$after) output <- hook_result(hook, module, args, output) %||% output
  output
}
