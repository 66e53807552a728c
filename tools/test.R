# Runs the tests of the installed package once per instruction set with fusion on and off, and once
# with even the smallest operations fused. An argument keeps to the test files that match it.
# CTENSOR_TEST_MODES=one keeps to the first of those runs, and =few adds the last.

pattern <- commandArgs(trailingOnly = TRUE)
mode <- Sys.getenv("CTENSOR_TEST_FUSION")

if (nzchar(mode)) {
  counts <- local({
    results <- as.data.frame(testthat::test_dir(
      "tests/testthat", if (length(pattern) > 0) pattern,
      reporter = "check", package = "ctensor", load_package = "installed", stop_on_failure = FALSE
    ))
    c(sum(results$passed), sum(results$failed, results$error, results$warning))
  })
  live <- sum(ctensor::tch_memory(collect = TRUE)$live)
  if (live > 0) cat("Tensors still hold", live, "bytes after the tests.\n")
  cat(counts + c(live == 0, live > 0), "\n")
  quit()
}

sets <- rev(ctensor::tch_info()$instruction_sets)
runs <- rbind(
  expand.grid(fusion = c("on", "off"), set = sets, stringsAsFactors = FALSE), c("always", sets[1])
)
device <- Sys.getenv("CTENSOR_TEST_DEVICE", "cpu")
modes <- Sys.getenv("CTENSOR_TEST_MODES", if (device == "cpu") "all" else "one")
runs <- switch(modes, all = runs, few = runs[c(1, nrow(runs)), ], one = runs[1, ])

run <- function(i) {
  output <- system2(file.path(R.home("bin"), "Rscript"), c("tools/test.R", shQuote(pattern)),
    stdout = TRUE, stderr = TRUE, env = c(
      paste0("CTENSOR_TEST_FUSION=", runs$fusion[i]),
      paste0("CTENSOR_INSTRUCTION_SET=", runs$set[i]),
      "NOT_CRAN=true", "OMP_WAIT_POLICY=passive",
      if (i == 1 && device == "cpu" && modes != "one") "CTENSOR_TEST_LARGE=true"
    )
  )
  crashed <- !is.null(attr(output, "status"))
  counts <- if (crashed) c(0, 1) else scan(text = output[length(output)], quiet = TRUE)
  if (counts[2] > 0) writeLines(output)
  name <- if (device == "cpu") runs$set[i] else device
  cat(name, "with fusion", runs$fusion[i], "-", counts[1], "good,", counts[2], "bad\n")
  counts
}

totals <- rowSums(simplify2array(
  parallel::mclapply(seq_len(nrow(runs)), run, mc.cores = 2, mc.preschedule = FALSE)
))
cat(sprintf("%d passed, %d failed\n", totals[1], totals[2]))
quit(status = as.integer(totals[2] > 0))
