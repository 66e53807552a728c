# Members of lists and environments in lifted code. An active binding is a function, so its lifted
# copy is called.

member_forms <- function() {
  list(
    `$` = function(x, name) do.call(`$`, list(enquote(x), name)),
    `$<-` = function(x, name, value) do.call(`$<-`, list(enquote(x), name, enquote(value)))
  )
}

# `$` and `$<-` take a name that is not evaluated, and their methods get it as a string.
quoting_forms <- function(forms) {
  read_member <- forms[["$"]]
  write_member <- forms[["$<-"]]
  list(
    `$` = function(x, name) {
      name <- as.character(substitute(name))
      if (!is.object(x) || !.Call(C_has_method, x, "$", parent.frame())) {
        if (is.list(x)) return(.subset2(x, name, exact = FALSE))
        if (is.environment(x)) return(read_variable(x, name))
      }
      call_on(read_member, list(x, name), parent.frame())
    },
    `$<-` = function(x, name, value) {
      name <- as.character(substitute(name))
      if (!is.object(x) || !.Call(C_has_method, x, "$<-", parent.frame())) {
        if (is.environment(x)) return(write_variable(x, name, value))
        if (typeof(x) == "list" && !is.object(x)) return(`[[<-`(x, name, value))
      }
      call_on(write_member, list(x, name, value = value), parent.frame())
    }
  )
}

use_member <- function(name, values) {
  # A reference class makes a method when it is first asked for, and guards its fields.
  is_own <- isS4(values[[1]]) && is.null(active_function(values[[1]], values[[2]]))
  if (is_own) return(do.call(name, c(values[1:2], lapply(values[-(1:2)], enquote))))
  if (!endsWith(name, "<-")) return(read_variable(values[[1]], values[[2]]))
  write_variable(values[[1]], values[[2]], values[[3]])
}

# The lifted function of an active binding, or NULL.
active_function <- function(env, name) {
  is_active <- exists(name, env, inherits = FALSE) && bindingIsActive(name, env)
  if (is_active) lift_function(activeBindingFunction(name, as.environment(env)))
}

read_variable <- function(env, name) {
  refuse_noted_keys(list(name))
  active <- active_function(env, name)
  if (is.null(active)) .subset2(as.environment(env), name) else active()
}

make_get_form <- function(f) {
  function(x, ...) {
    refuse_noted_keys(list(x))
    env <- Find(is.environment, list(...))
    active <- if (!is.null(env) && is_string(x) && nzchar(x)) active_function(env, x)
    if (is.null(active)) call_on(f, list(x, ...), parent.frame()) else active()
  }
}

# `code` with calls in place of the active bindings that it reads in `env`.
with_active_calls <- function(code, env) {
  if (!is.environment(env) || any(assigning_names %in% all.names(code))) return(code)
  names <- setdiff(all.vars(code), "")
  actives <- Filter(length, stats::setNames(.Call(C_active_functions, names, env), names))
  if (length(actives) == 0) return(code)
  do.call(substitute, list(code, lapply(actives, function(f) as.call(list(calling_lifted(f))))))
}

write_variable <- function(env, name, value) {
  active <- active_function(env, name)
  if (is.null(active)) assign(name, value, env) else active(value)
  env
}
