# Defines the examples' functions. Use source("path/to/load.R", chdir = TRUE).
library(ctensor, warn.conflicts = FALSE)
invisible(lapply(list.files("R", "[.]R$", full.names = TRUE), source))
