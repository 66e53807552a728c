# The length of one turn. A shorter one gives a quick look.
seconds <- as.double(Sys.getenv("CTENSOR_BENCH_SECONDS", "0.2"))

# Works until the memory pool has stopped growing, since the first touch of a page is slow.
settle <- function(work) {
  held <- 0
  for (round in 1:10) {
    work(0.4)
    before <- held
    held <- sum(tch_memory()[c("live", "cached")])
    if (held < 1.02 * before) break
  }
}

# Runs `code` for about `seconds`. Each result is held until the next one exists, and garbage
# collection is part of the time. Returns the seconds spent and the number of runs.
measure <- function(code, scope, seconds) {
  repeated <- compiler::cmpfun(eval(bquote(function(times) {
    for (.round in seq_len(times)) .result <- .(code)
  }), scope))
  run <- function(times) {
    start <- Sys.time()
    repeated(times)
    c(as.double(Sys.time() - start, units = "secs"), times)
  }
  warm_up <- run(1)
  if (warm_up[1] > seconds) return(warm_up)
  while (warm_up[1] < seconds / 5) warm_up <- run(2 * warm_up[2])
  run(ceiling(seconds / warm_up[1] * warm_up[2]))
}

# The mean seconds per run of each contestant, a function that returns what measure() does. They
# take turns, so that a slow spell of the machine falls on all of them.
race <- function(contestants, rounds = 3) {
  totals <- replicate(rounds, vapply(contestants, function(contestant) {
    Sys.sleep(0.15) # lets the last contestant's threads stop spinning
    contestant()
  }, c(0, 0)))
  totals <- rowSums(totals, dims = 2)
  totals[1, ] / totals[2, ]
}

table_row <- function(...) cat("|", paste(c(...), collapse = " | "), "|\n")

table_header <- function(...) {
  cat("\n")
  table_row(...)
  table_row(rep("---", length(c(...))))
}

three_digits <- function(x) ifelse(is.na(x), "", formatC(signif(x, 3), format = "fg", digits = 3))

verdict <- function(speed, target) {
  c(sprintf("%.2fx", speed), paste0(target, "x", if (speed < target) ", missed"))
}

within_limit <- function(figures, limit = 1) {
  ratio <- figures[1] / figures[2]
  sprintf("%.2f%s", ratio, if (ratio > limit) ", missed" else "")
}
