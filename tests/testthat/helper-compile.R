# A function of the variables in `names` that runs `code`.
function_of <- function(names, code, env = parent.frame()) {
  as.function(c(stats::setNames(rep(list(NULL), length(names)), names), code), env)
}

plans_of <- function(compiled) cache_of(environment(compiled)$.compiled)$plans

replays_of <- function(compiled) count_replays(cache_of(environment(compiled)$.compiled))

reason_of <- function(compiled) cache_of(environment(compiled)$.compiled)$reason

# All that a user could see of a value.
seen <- function(x) {
  if (is.list(x)) return(lapply(x, seen))
  if (!is_tensor(x)) return(x)
  values <- if (dtype_of(x) %in% c("int32", "int64")) as.character(x) else as.array(x)
  list(values, dtype_of(x), x$shape, x$device, x$requires_grad, x$grad_fn, seen(x$grad))
}

# Calls `f` and its compiled form on what `arguments(round)` makes. Returns the compiled form, with
# the rounds in which they differed.
compare_compiled <- function(f, arguments, rounds = 5) {
  compiled <- tch_compile(f)
  outcome <- function(f, round) {
    set.seed(round)
    given <- arguments(round)
    result <- tryCatch(do.call(f, given), ctensor_error = conditionMessage)
    list(seen(result), seen(given), stats::runif(1))
  }
  is_same <- suppressMessages(vapply(seq_len(rounds), function(round) {
    identical(outcome(f, round), outcome(compiled, round), single.NA = FALSE)
  }, NA))
  structure(compiled, differs = which(!is_same))
}

# Runs `code` twice: with `compile` as the identity, and as tch_compile(). `replays` is the least
# number of calls that must have been replayed, and `says` the one message that there must be.
expect_as_plain <- function(code, replays = 1, says = NULL) {
  code <- substitute(code)
  parent <- parent.frame()
  made <- list()
  said <- character()
  run <- function(compile) {
    set.seed(1)
    seen(eval(code, list(compile = compile), parent))
  }
  compiled <- withCallingHandlers(
    run(function(f) made[[length(made) + 1]] <<- tch_compile(f)),
    ctensor_message_compile = function(message) {
      said <<- c(said, conditionMessage(message))
      invokeRestart("muffleMessage")
    }
  )
  expect_identical(compiled, run(identity))
  expect_gte(sum(vapply(made, replays_of, 0)), replays)
  if (is.null(says)) return(expect_identical(said, character()))
  expect_length(said, 1)
  expect_match(said[1], says, fixed = TRUE)
}

# What `code` gives each time, as it is then.
times <- function(n, code) {
  code <- substitute(code)
  frame <- parent.frame()
  lapply(seq_len(n), function(i) {
    frame$i <- i
    seen(eval(code, frame))
  })
}
