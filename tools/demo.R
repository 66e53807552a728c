# Runs the examples at the top of the README.
lines <- readLines("README.md")
lines <- lines[seq_len(match("## Install, run and test", lines))]
is_fence <- startsWith(lines, "```")
code <- lines[cumsum(is_fence) %% 2 == 1 & !is_fence & !startsWith(lines, "#>")]
library(ctensor, warn.conflicts = FALSE)
set.seed(1)
source(exprs = parse(text = code, keep.source = TRUE), echo = TRUE, max.deparse.length = Inf)
