# Usage: Rscript tools/run_released_examples.R [PATTERN]. Takes the help pages, the README and the
# vignettes of each released commit from git, and runs their code with the installed package.
# It fails if a page stops that tests/released/breaks.tsv does not list, or if a listed one runs.

git <- function(...) {
  lines <- system2("git", shQuote(c(...)), stdout = TRUE)
  if (!is.null(attr(lines, "status"))) stop("This needs a clone with the released commits.")
  lines
}

# A README's R blocks, up to the section on installing.
readme_code <- function(lines) {
  lines <- lines[seq_len(grep("^## Install", lines)[1])]
  is_fence <- startsWith(lines, "```")
  opening <- c("", lines[is_fence])[cumsum(is_fence) + 1]
  lines[opening == "```r" & !is_fence]
}

# A script that runs a page, or NULL if the page has no code. A vignette is knitted, so that its
# chunk options hold: an error stops it unless the chunk shows that error.
page_script <- function(commit, page) {
  writeLines(lines <- git("show", paste0(commit, ":", page)), source <- tempfile())
  script <- tempfile()
  if (endsWith(page, ".Rd")) {
    tools::Rd2ex(source, script, encoding = "UTF-8")
  } else if (endsWith(page, ".Rmd")) {
    knit <- bquote(knitr::knit(.(source), tempfile(), quiet = TRUE))
    writeLines(c("knitr::opts_chunk$set(error = FALSE)", deparse(knit)), script)
  } else {
    writeLines(readme_code(lines), script)
  }
  if (file.exists(script)) script
}

# The message with which a script stops, or NA. Each runs in a fork, and so starts afresh.
failure_of <- function(script) {
  job <- parallel::mcparallel(silent = TRUE, {
    dir.create(folder <- tempfile())
    setwd(folder)
    set.seed(1)
    tryCatch(error = conditionMessage, suppressMessages(suppressWarnings({
      source(script, print.eval = TRUE)
      NA_character_
    })))
  })
  c(suppressWarnings(parallel::mccollect(job))[[1]], "R has crashed.")[1]
}

library(ctensor, warn.conflicts = FALSE)
invisible(loadNamespace("knitr"))
pins <- Sys.glob("tests/testthat/fixtures/release-*.tsv")
breaks <- read.delim("tests/released/breaks.tsv", quote = "", colClasses = "character")
news <- if (file.exists("NEWS.md")) paste(trimws(readLines("NEWS.md")), collapse = " ") else ""
is_explained <- vapply(breaks$reason, grepl, NA, news, fixed = TRUE)
problems <- sprintf("NEWS.md does not say \"%s\".", unique(breaks$reason[!is_explained]))

for (commit in sub(".*-(.*)\\.tsv$", "\\1", pins)) {
  pages <- git("ls-tree", "-r", "--name-only", commit, "README.md", "man", "vignettes")
  pages <- pages[grepl("\\.(Rd|R?md)$", pages) & grepl(c(commandArgs(TRUE), "")[1], pages)]
  scripts <- unlist(Map(page_script, page = pages, commit = commit))
  failures <- vapply(scripts, failure_of, "")
  for (page in names(failures)) {
    failure <- failures[[page]]
    known <- breaks[breaks$commit == commit & breaks$page == page, ]
    if (is.na(failure)) {
      if (nrow(known) > 0) problems <- c(problems, paste(commit, page, "runs, but is listed."))
    } else if (nrow(known) > 0 && grepl(known$error[1], failure, fixed = TRUE)) {
      cat(commit, page, "stops, as NEWS.md says:", known$reason[1], "\n")
    } else {
      problems <- c(problems, paste(commit, page, "stops:", failure))
    }
  }
  cat(commit, ": ", sum(is.na(failures)), " of ", length(failures), " pages run\n", sep = "")
}
writeLines(problems)
quit(status = as.integer(length(problems) > 0))
