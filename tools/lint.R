# Scripts and tests use names from files that they source and in code that they quote, which the
# usage linter cannot follow.
scripts <- Sys.glob(c("bench/*.R", "tests/testthat/*.R", "examples/*/*/*.R"))
exclusions <- sapply(scripts, function(path) list(object_usage_linter = Inf), simplify = FALSE)
lints <- lintr::lint_dir(exclusions = exclusions)
print(lints)
quit(status = as.integer(length(lints) > 0))
