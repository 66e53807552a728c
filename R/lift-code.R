# What lifting changes in code. A function that is called by its name is left to the environment
# of the copy, which holds it lifted. Other calls, loops and entries into C are rewritten.

syntax_names <- c(
  "{", "(", "<-", "=", "<<-", "if", "for", "while", "repeat", "break", "next", "function", "&&",
  "||", "return", "switch", "missing", "on.exit", "UseMethod", ".Internal", "::", ":::"
)
quoting_names <- c("quote", "bquote", "substitute", "expression", "alist", "~")
assigning_names <- c("<-", "=", "<<-")
pipe_names <- c("%>%", "%<>%", "%T>%", "%!>%")

# These internals evaluate their arguments in their own way, or only pass them on.
passive_internals <- c(
  "lapply", "vapply", "mapply", "eapply", "rapply", "cbind", "rbind", "eval", "do.call",
  "NextMethod", "Recall", "withVisible", "assign", "get", "get0", "mget", "exists"
)

# These internals do not look into the elements of a list, so those may be tensors.
list_internals <- c(
  "array", "matrix", "aperm", "t.default", "drop", "split", "rep_len", "rep.int", "list2env",
  "islistfactor", "inherits", "typeof", "is.vector", "copyDFattr", "shortRowNames", "as.vector",
  "as.function.default", "row", "col", "comment", "unlist", "lengths", "environment"
)

head_name <- function(code) {
  if (is.call(code) && is.symbol(code[[1]])) as.character(code[[1]]) else ""
}

own_call <- function(name, ...) as.call(list(call(":::", quote(ctensor), as.name(name)), ...))

is_own_call <- function(code) {
  is.call(code) && head_name(code[[1]]) == ":::" && identical(code[[1]][[2]], quote(ctensor))
}

# Lists the names that `code` calls, as `heads`; those that it calls in the target of an assignment,
# as `targets`; and those that it uses as `variables`. A local function that is only called does not
# count as a variable.
names_in <- function(code) {
  heads <- targets <- variables <- character()
  walk_all <- function(parts) for (k in seq_along(parts)) walk(parts[[k]])
  walk_target <- function(target) {
    while (is.call(target) && length(target) > 1) {
      targets <<- c(targets, paste0(head_name(target), c("", "<-")))
      walk_all(as.list(target)[-(1:2)])
      target <- target[[2]]
    }
    walk(target)
  }
  walk <- function(code) {
    if (missing(code)) return()
    if (is.symbol(code)) variables <<- c(variables, as.character(code))
    if (is.pairlist(code)) {
      variables <<- c(variables, names(code))
      walk_all(code)
    }
    if (!is.call(code)) return()
    name <- head_name(code)
    if (name %in% assigning_names && length(code) == 3) {
      if (name == "<<-" || head_name(code[[3]]) != "function" || is.call(code[[2]])) {
        walk_target(code[[2]])
      }
      return(walk(code[[3]]))
    }
    code <- with_plain_calls(code)
    name <- head_name(code)
    if (name == "") walk(code[[1]]) else heads <<- c(heads, name)
    if (name %in% c("$", "@")) walk(code[[2]]) else walk_all(as.list(code)[-1])
  }
  walk(code)
  ordinary <- function(names) setdiff(names, c(syntax_names, quoting_names, "", "<-"))
  list(heads = ordinary(heads), targets = ordinary(targets), variables = ordinary(variables))
}

# Rewrites `code` for a lifted copy. The names in `unbound` cannot be lifted ahead of time, so their
# calls look their function up as they run.
rewrite_code <- function(code, unbound) {
  if (!is.call(code) || head_name(code) %in% c(quoting_names, "::", ":::")) return(code)
  name <- head_name(code)
  if (name == "function") return(rewritten_function(code, unbound))
  if (name == ".Internal") return(rewritten_internal(code, unbound))
  if (name %in% assigning_names && length(code) == 3) return(rewritten_assignment(code, unbound))
  code <- with_selections(with_plain_calls(code))
  name <- head_name(code)
  code <- with_r_operands(rewritten_parts(code, unbound, -1), name)
  if (name %in% unbound) code[[1]] <- own_call("find_lifted_callee", name)
  if (name == "" && !is_own_call(code) && !is_own_call(code[[1]])) {
    code[[1]] <- own_call("lift_function", rewrite_code(code[[1]], unbound))
  }
  code
}

# Turns two kinds of call into plain calls by name, so that the environment of the copy supplies
# their function.
with_plain_calls <- function(code) {
  # The copy of a method has its own versions of these functions, which `::` would pass over.
  helpers <- c("NextMethod", "callNextMethod", "callGeneric")
  if (head_name(code[[1]]) == "::" && as.character(code[[1]][[3]]) %in% helpers) {
    code[[1]] <- code[[1]][[3]]
  }
  # magrittr's pipes turn a bare function on their right into a call. They do so in C, where lifting
  # would not see it.
  if (head_name(code) %in% pipe_names && length(code) == 3) {
    if (is.symbol(code[[3]])) code[[3]] <- as.call(list(code[[3]]))
    if (head_name(code[[3]]) == "(") code[[3]][[2]] <- own_call("lift_function", code[[3]][[2]])
  }
  code
}

# R's control flow takes no tensors, so its conditions and sequences are converted first.
with_r_operands <- function(code, name) {
  if (name == "for") code[[3]] <- own_call("singles_of", code[[3]])
  if (name == "switch" && length(code) > 1) code[[2]] <- own_call("read_whole", code[[2]])
  for (k in if (name %in% c("if", "while")) 2 else if (name %in% c("&&", "||")) 2:3) {
    if (!head_name(code[[k]]) %in% truthful_names) code[[k]] <- own_call("read_truth", code[[k]])
  }
  code
}

read_truth <- function(x) if (is_tensor(x)) read_as_r(as_truths(x)) else x

# These functions already give a single truth as an R value, which `if` can take.
truthful_names <- c("!", "&&", "||", "==", "!=", "<", ">", "<=", ">=", "is.null", "missing", "any")

rewritten_parts <- function(code, unbound, places) {
  # The lifted `$` is a closure, and R would give it what the dots hold.
  if (head_name(code) == "$" && identical(code[[3]], quote(...))) code[[3]] <- "..."
  for (k in seq_along(code)[places]) {
    if (is.call(code[[k]])) code[[k]] <- rewrite_code(code[[k]], unbound)
  }
  code
}

# Rewrites the code of a `function`. Its body gets a mark, which says that a closure that is made
# from this code needs no copy.
rewritten_function <- function(code, unbound) {
  if (!is.null(code[[2]])) code[[2]] <- rewritten_parts(code[[2]], unbound, TRUE)
  code[3] <- list(structure(call("{", rewrite_code(code[[3]], unbound)), ctensor_lifted = TRUE))
  code
}

rewritten_target <- function(target, unbound) {
  if (!is.call(target) || length(target) < 2) return(target)
  target[[2]] <- rewritten_target(target[[2]], unbound)
  rewritten_parts(target, unbound, -(1:2))
}

rewritten_assignment <- function(code, unbound) {
  code[[2]] <- rewritten_target(code[[2]], unbound)
  rewritten_parts(code, unbound, 3)
}

rewritten_internal <- function(code, unbound) {
  inner <- rewritten_parts(code[[2]], unbound, -1)
  name <- head_name(inner)
  guard <- if (name %in% list_internals) "read_or_refuse" else "guarded_within"
  for (k in if (!name %in% passive_internals) seq_along(inner)[-1]) {
    is_variable <- is.symbol(inner[[k]]) && !as.character(inner[[k]]) %in% c("", "...")
    if (is_variable || is.call(inner[[k]])) inner[[k]] <- own_call(guard, inner[[k]], name)
  }
  code[[2]] <- inner
  code
}

# Makes the calls of `UseMethod()` in `code` dispatch to lifted methods. `code` is in the body of a
# function whose first argument is `first`.
with_lifted_dispatch <- function(code, first) {
  if (head_name(code) == "UseMethod" && is_string(code[[2]])) {
    object <- if (length(code) > 2) {
      code[[3]]
    } else if (first == "...") {
      quote(if (!missing(..1)) ..1)
    } else {
      substitute(if (nargs() > 0) first, list(first = as.name(first)))
    }
    return(call("UseMethod", code[[2]], own_call("make_dispatch_object", code[[2]], object)))
  }
  for (k in if (head_name(code) != "function") seq_along(code)) {
    if (is.call(code[[k]])) code[[k]] <- with_lifted_dispatch(code[[k]], first)
  }
  code
}

# Rewrites the code that `eval()` is given, which may come from anywhere.
rewrite_for_eval <- function(code, envir, enclos) {
  if (is.expression(code)) return(as.expression(lapply(code, rewrite_for_eval, envir, enclos)))
  if (is.symbol(code)) return(with_active_calls(code, envir))
  if (!is.call(code)) return(code)
  if (!is.object(code)) code <- with_active_calls(code, envir)
  scope <- if (is.environment(envir)) envir else if (is.list(envir)) enclos
  is_unbound <- function(name) {
    f <- if (is.environment(scope)) get0(name, scope, mode = "function")
    is.null(f) || is.list(envir) && name %in% names(envir) || !identical(lift_function(f), f)
  }
  # Labels are made from code such as `data$x`, so that stays as it is.
  rewrite_code(code, Filter(is_unbound, setdiff(names_in(code)$heads, c("$", "@"))))
}
