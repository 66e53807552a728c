# Scripts and tests use names from files that they source and in code that they quote, which the
# usage linter cannot follow.
scripts <- Sys.glob(c(
  "bench/*.R", "tests/testthat/*.R", "examples/*/*/*.R", "vignettes/*.Rmd", "tools/check_models.R",
  "tools/check_tokenizers.R", "models/tests/testthat/*.R", "models/vignettes/*.Rmd"
))
files <- system2("git", c("ls-files -co --exclude-standard", shQuote(c("*.R", "*.Rmd"))), TRUE)
all_linters <- eval(str2lang(read.dcf(".lintr")[, "linters"]), asNamespace("lintr"))

# Half of the time would go to measuring complexity, so that is kept to the package's own code.
lint_file <- function(path) {
  is_source <- grepl("^(models/)?R/", path) && !endsWith(path, "-generated.R")
  left_out <- c(if (path %in% scripts) "object_usage_linter", if (!is_source) "cyclocomp_linter")
  # lintr runs every linter on each line of help, where only a long or ragged one can fail.
  lines <- sub("^#'(.{0,97}[^ ])?$", "", readLines(path))
  lintr::lint(path, all_linters[!names(all_linters) %in% left_out], text = lines)
}

lints <- parallel::mclapply(files, lint_file, mc.cores = 2)
for (found in unlist(lints, recursive = FALSE)) {
  cat(found$filename, ":", found$line_number, ": ", found$message, "\n", sep = "")
}
quit(status = as.integer(sum(lengths(lints)) > 0))
