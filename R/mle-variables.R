# The variables that the user's functions read from outside themselves. A fit keeps tensors out of
# them while lifted code runs, and stores their values. R itself would save a function with the
# whole frame in which it was made, and with nothing of the global environment.

# Lists the homes of the code among `roots`. A *home* is one of the user's environments, `env`, with
# the `names` that code looks for in it, or NULL for all. With `enters`, an environment that is the
# value of a variable is a home too.
list_homes <- function(roots, enters = FALSE) {
  homes <- list()
  seen <- utils::hashtab("address")
  # Closures can lead to each other more deeply than R can recurse.
  waiting <- list(roots)
  put_off <- function(values) waiting[[length(waiting) + 1]] <<- values
  note <- function(env, names) {
    k <- find_home(homes, env)
    if (is.na(k)) homes[[k <- length(homes) + 1]] <<- new_home(env)
    names <- setdiff(names, homes[[k]]$names)
    homes[[k]]$names <<- c(homes[[k]]$names, names)
    if (identical(env, globalenv())) homes[[k]] <<- note_attached(homes[[k]], names)
    put_off(read_home(homes[[k]], names))
  }
  visit <- function(x) {
    if (typeof(x) == "list") {
      return(lapply(Filter(is.recursive, c(unclass(x), list(attr(x, "terms", TRUE)))), visit))
    }
    is_code <- typeof(x) == "closure" || inherits(x, "formula")
    if (!is_code && typeof(x) != "environment" || utils::gethash(seen, x, FALSE)) return()
    utils::sethash(seen, x, TRUE)
    if (is_code) return(follow_names(unwrap_function(x), note))
    if (!enters || !is_users(x) || identical(x, globalenv())) return()
    homes[[length(homes) + 1]] <<- list(env = x)
    put_off(read_variables(x, names(as.environment(x))))
  }
  done <- 0
  while (done < length(waiting)) visit(waiting[[done <- done + 1]])
  homes
}

# The home of the global environment also lists the `packages` that supply some of its names, and
# the names that are `attached` in other ways. The environment that stands for it in a restored
# model has those `packages` too.
new_home <- function(env) {
  packages <- if (identical(env, globalenv())) character() else attr(env, "packages", TRUE)
  list(env = env, names = character(), packages = packages)
}

# Notes which of `names` are found on the search path. R's own packages are left out, since they are
# attached in every process.
note_attached <- function(home, names) {
  names <- setdiff(names, c("...", names(globalenv())))
  usual <- c("stats", "graphics", "grDevices", "utils", "datasets", "methods", "base")
  for (place in setdiff(search()[-1], c(paste0("package:", usual), "Autoloads"))) {
    own <- names[vapply(names, exists, NA, envir = as.environment(place), inherits = FALSE)]
    names <- setdiff(names, own)
    if (startsWith(place, "package:")) {
      home$packages[own] <- substring(place, nchar("package:") + 1)
    } else {
      home$attached <- c(home$attached, own)
    }
  }
  home
}

read_home <- function(home, names = home$names) {
  values <- read_variables(home$env, names[!names %in% names(home$packages)])
  attached <- home$attached[home$attached %in% names]
  if (length(attached) > 0) values[attached] <- mget(attached, home$env, inherits = TRUE)
  values
}

find_home <- function(homes, env) {
  for (k in seq_along(homes)) {
    if (identical(homes[[k]]$env, env) && !is.null(homes[[k]]$names)) return(k)
  }
  NA_integer_
}

is_users <- function(env) {
  is.environment(env) && !identical(env, emptyenv()) &&
    (identical(env, globalenv()) || !identical(env, topenv(env, NULL)))
}

# These may look a variable up by a string.
looking_functions <- c("get", "get0", "mget", "exists", "match.fun", "do.call", "UseMethod")

# Calls `note(env, names)` for each of the user's environments in which the function or formula `x`
# looks for variables, with the names that it looks for there.
follow_names <- function(x, note) {
  env <- environment(x)
  if (!is_users(env)) return()
  scan <- if (is.function(x)) scan_of(formals(x), body(x)) else scan_of(NULL, as.call(as.list(x)))
  values <- c(scan$names[scan$uses %in% c("value", "passed")], scan$outer)
  if (any(looking_functions %in% scan$names)) values <- c(values, scan$strings)
  if ("reads dots" %in% scan$marks) values <- c(values, "...")
  values <- values[nchar(values, "bytes") %in% 1:255]
  called <- scan$names[!scan$uses %in% c("value", "passed")]
  generics <- paste0(c(called, scan$strings, "Ops", "Math", "Summary"), ".")
  while (is_users(env)) {
    bound <- names(as.environment(env))
    is_method <- function(name) any(startsWith(name, generics))
    methods <- Filter(is_method, bound[grepl(".", bound, fixed = TRUE)])
    found <- read_variables(env, intersect(c(called, methods), bound))
    is_function <- vapply(found, is.function, NA)
    note(env, c(values, setdiff(c(called, methods), names(found)[!is_function])))
    if (identical(env, globalenv()) || !is.null(attr(env, "packages", TRUE))) break
    values <- setdiff(values, bound)
    called <- setdiff(called, names(found)[is_function])
    env <- parent.env(env)
  }
}

# The values of those of `names` that exist in `env` and are no active bindings, as a list. `...` is
# given as a list too.
read_variables <- function(env, names) {
  names <- names[names %in% names(as.environment(env))]
  if (length(names) == 0) return(list())
  names <- names[!vapply(names, bindingIsActive, NA, env)]
  read_one <- function(name) if (name == "...") eval(quote(list(...)), env) else get(name, env)
  names(names) <- names
  # An argument of an enclosing function may be missing, and a default may fail.
  catch_failure(lapply(names, read_one), function(error) {
    values <- lapply(names, function(name) catch_failure(list(read_one(name)), function(...) NULL))
    lapply(values[lengths(values) > 0], `[[`, 1)
  })
}

# A function that keeps something for its next call, such as the start of an inner solver, would
# keep a tensor when it is lifted, and then fail on R's numbers. The guard evaluates code that runs
# it lifted, puts back each variable that has been given a tensor, and refuses the derivatives.
build_guard <- function(roots) {
  homes <- list_homes(roots, enters = TRUE)
  read_all <- function() {
    lapply(homes, function(home) {
      read_variables(home$env, home$names %||% names(as.environment(home$env)))
    })
  }
  function(code) {
    before <- read_all()
    outcome <- tryCatch(code, ctensor_error_gradient = identity)
    after <- read_all()
    spoilt <- if (!identical(before, after)) unlist(Map(restore_variables, homes, before, after))
    if (length(spoilt) > 0) {
      refuse_derivatives("`nll` keeps values that depend on the parameters in `", spoilt[1], "`.")
    }
    if (inherits(outcome, "error")) stop(outcome)
    outcome
  }
}

restore_variables <- function(home, before, after) {
  has_tensors <- function(x) holds_tensor(list(x))
  is_spoilt <- function(name) has_tensors(after[[name]]) && !has_tensors(before[[name]])
  spoilt <- Filter(is_spoilt, names(after))
  list2env(before[intersect(spoilt, names(before))], home$env)
  rm(list = setdiff(spoilt, names(before)), envir = home$env)
  spoilt
}
