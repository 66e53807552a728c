# Takes the tour of tests/testthat/helper-tour.R twice. The second time, R collects garbage at every
# allocation inside the bridge, which frees whatever the C code has failed to protect.
library(ctensor, warn.conflicts = FALSE)
namespace <- asNamespace("ctensor")
tests <- new.env()
sys.source("tests/testthat/helper-tour.R", tests)

# A copy of the package's R code whose calls of C go through `tortured`.
watched <- new.env(parent = namespace)
reached <- character()
is_watching <- FALSE

tortured <- function(interface) {
  function(entry, ...) {
    if (!is_watching) return(interface(entry, ...))
    reached <<- union(reached, if (entry$name == "operate") ..1 else entry$name)
    list(...)
    before <- gctorture(TRUE)
    on.exit(gctorture(before))
    interface(entry, ...)
  }
}

rehomed <- function(x) {
  if (is.list(x) && !is.object(x)) return(lapply(x, rehomed))
  is_ours <- is.function(x) && identical(environment(x), namespace)
  if (is_ours) as.function(as.list(x), watched) else x
}

invisible(compiler::enableJIT(0))
copies <- rehomed(as.list(namespace))
copies$dtype_info <- namespace$dtype_info
copies$known_methods <- new.env()
formals(copies$find_method)$package <- watched
calls <- list(.Call = tortured(.Call), .External = tortured(.External))
invisible(list2env(c(copies, calls), watched))

# The C code turns to these tables for a sparse tensor. A function that names the copies is not
# compiled, so the tour reaches the last one through the namespace.
for (name in c("sparse_entries", "sparse_methods", "compute_jacobians")) {
  assignInNamespace(name, copies[[name]], namespace)
}

# R code that C calls back has no need of the torture, once it has collected.
spared <- function(f) {
  body(f) <- bquote({
    was_on <- gctorture(FALSE)
    on.exit(gctorture(was_on))
    if (was_on) gc(FALSE, full = FALSE)
    .(body(f))
  })
  f
}
for (name in c("sparse_entry", "abort", "with_operand_names", "run_hooks")) {
  assignInNamespace(name, spared(namespace[[name]]), namespace)
}

outcome <- function(call, n, home) {
  scope <- tests$tour_scope(n, namespace)
  parent.env(scope) <- home
  is_watching <<- identical(home, watched)
  result <- eval(call, scope)
  is_watching <<- FALSE
  list(tests$as_r_values(result), tests$tour_state(scope))
}

# The entries that a call reaches. Small tensors are handled apart from large ones.
visit <- function(call) {
  for (n in c(3, 100)) {
    if (!identical(outcome(call, n, namespace), outcome(call, n, watched))) {
      stop("Under gctorture, ", deparse1(call), " gives another result.")
    }
  }
  reached
}

# A child that fails or crashes gives no names.
legs <- split(tests$tour, seq_along(tests$tour) %% 16)
visits <- parallel::mclapply(legs, function(leg) lapply(leg, visit),
  mc.cores = 2, mc.preschedule = FALSE
)
for (i in seq_along(visits)) {
  if (is.null(visits[[i]]) || is.object(visits[[i]])) {
    stop("One of these has failed: ", toString(legs[[i]]), ". ", visits[[i]])
  }
}
reached <- unique(unlist(visits))

for_tests <- c(
  "start", "dispatch_report", "defer_from", "inject_fault", "allocated", "cgroup_limits", "operate"
)
entries <- setdiff(sub("^C_", "", ls(namespace, pattern = "^C_")), "R_unload_ctensor") # R calls it
missed <- setdiff(entries, c(reached, for_tests))
if (length(missed) > 0) stop("The tour does not reach: ", toString(missed))
cat(length(reached), "entries survive gctorture\n")
