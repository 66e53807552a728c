# Scripts and tests use names from files that they source and in code that they quote, which the
# usage linter cannot follow.
scripts <- Sys.glob(c(
  "bench/*.R", "tests/testthat/*.R", "examples/*/*/*.R", "vignettes/*.Rmd", "tools/check_models.R"
))
exclusions <- sapply(scripts, function(path) list(object_usage_linter = Inf), simplify = FALSE)
files <- system2("git", c("ls-files -co --exclude-standard", shQuote(c("*.R", "*.Rmd"))), TRUE)
lints <- parallel::mclapply(files, lintr::lint, exclusions = exclusions, mc.cores = 2)
for (found in unlist(lints, recursive = FALSE)) {
  cat(found$filename, ":", found$line_number, ": ", found$message, "\n", sep = "")
}
quit(status = as.integer(sum(lengths(lints)) > 0))
