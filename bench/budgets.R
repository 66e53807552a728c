# Costs with a limit of their own. `run` returns the measured figure and the limit, in `unit`.

budget <- function(name, unit, run) list(name = name, unit = unit, run = run)

# Work with one peer. `run` returns the seconds of ctensor and of the peer.
duel <- function(name, peer, target, run) list(name = name, peer = peer, target = target, run = run)

# Seconds per run of two pieces of code that take turns.
pair <- function(ours, reference, scope = parent.frame()) {
  codes <- list(substitute(ours), substitute(reference))
  settle(function(seconds) measure(codes[[1]], scope, seconds))
  race(lapply(codes, function(code) function() measure(code, scope, seconds)))
}

# The number that `code` gives in a new R process.
in_new_process <- function(code) {
  script <- tempfile()
  writeLines(c("cat({", deparse(substitute(code)), "})"), script)
  as.double(system2(file.path(R.home("bin"), "Rscript"), script, stdout = TRUE))
}

# Ours on a tensor against `reference` on the matrix, with 10% to spare.
lapack_budget <- function(name, ours, reference) {
  codes <- list(substitute(ours), substitute(reference))
  budget(paste(name, "at 1000, float64, against 1.1 times base R"), "ms", function() {
    a <- crossprod(matrix(rnorm(1e6), 1000)) + diag(1000)
    scope <- list2env(list(a = a, b = rnorm(1000), x = tensor(a, "float64")))
    do.call(pair, c(codes, scope)) * c(1000, 1100)
  })
}

# The share of time spent collecting in 20,000 steps, and the growth of the process after the first
# 5,000. Measured once for both of its budgets.
training <- function(sizes, batch) {
  code <- bquote({
    library(ctensor, warn.conflicts = FALSE)
    source("bench/rows.R")
    inputs <- lapply(network_inputs(.(sizes), .(batch)), tensor)
    step <- do.call(network, inputs)
    peak <- function() .(peak_megabytes)
    gc.time(TRUE)
    before <- c(gc.time()[3], proc.time()[3])
    for (i in 1:5000) step()
    early <- peak()
    for (i in 1:15000) step()
    spent <- c(gc.time()[3], proc.time()[3]) - before
    paste0(100 * spent[1] / spent[2], "\n", 100 * (peak() / early - 1), "\n")
  })
  name <- paste0("20,000 steps of the ", paste(sizes, collapse = "-"), " network: ")
  delayedAssign("figures", do.call(in_new_process, list(code)))
  list(
    budget(paste0(name, "time in garbage collection"), "%", function() c(figures[1], 15)),
    budget(paste0(name, "growth of peak memory after step 5,000"), "%", function() c(figures[2], 5))
  )
}

# The seconds that a clean source takes to install with one job, and its megabytes once stripped.
delayedAssign("installation", local({
  folder <- tempfile()
  system2("tools/copy-source.sh", folder)
  installed <- file.path(folder, "lib")
  dir.create(installed)
  command <- c("CMD INSTALL --strip -l", installed, file.path(folder, "ctensor"))
  seconds <- system.time(stopifnot(
    system2(file.path(R.home("bin"), "R"), command, FALSE, FALSE, env = "MAKEFLAGS=-j1") == 0
  ))
  c(seconds[["elapsed"]], sum(file.size(dir(installed, recursive = TRUE, full.names = TRUE))) / 1e6)
}))

peak_megabytes <- quote(
  as.double(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE))) / 976.6
)

budgets <- list(
  lapack_budget("solve", tch_solve(x, b), solve(a, b)),
  lapack_budget("cholesky", chol(x), chol(a)),
  lapack_budget("svd", tch_svd(x), svd(a)),
  budget("`tensor()` of 1e7 doubles, against base R's `x + 0`", "ms", function() {
    1000 * pair(tensor(x), x + 0, list2env(list(x = rnorm(1e7))))
  }),
  budget("`as.array()` of 1e7 floats, against base R's `x + 0`", "ms", function() {
    1000 * pair(as.array(y), x + 0, list2env(list(x = rnorm(1e7), y = tch_randn(1e7))))
  }),
  budget("installing from source, with one job", "s", function() c(installation[1], 240)),
  budget("the installed package, stripped", "MB", function() c(installation[2], 5)),
  budget("`library(ctensor)`", "ms", function() {
    times <- replicate(10, in_new_process(
      system.time(library(ctensor, warn.conflicts = FALSE))[["elapsed"]]
    ))
    c(1000 * mean(times), 50)
  }),
  budget("printing a pending result of 1e8 elements, the first time", "ms", function() {
    c(1000 * in_new_process({
      x <- ctensor::tch_rand(1e4, 1e4)
      system.time(capture.output(print(exp(x) + 1)))[["elapsed"]]
    }), 50)
  }),
  budget("peak process memory in 1,000 rounds of `z <- tch_eval(x + y)`, 1e7", "MB", function() {
    c(do.call(in_new_process, list(bquote({
      x <- ctensor::tch_rand(1e7)
      y <- ctensor::tch_rand(1e7)
      for (i in 1:1000) z <- ctensor::tch_eval(x + y)
      .(peak_megabytes)
    }))), 1000)
  })
)

budgets <- c(budgets, training(c(784, 256, 10), 128), training(c(20, 32, 1), 32))
