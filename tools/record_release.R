# Usage: Rscript tools/record_release.R COMMIT.
# Records the interface of the installed ctensor, which
# must be built from that commit, for tests/testthat/test-release.R.
source("tests/testthat/helper-release.R")
path <- file.path("tests/testthat/fixtures", paste0("release-", commandArgs(TRUE)[1], ".tsv"))
write.table(package_interface(), path, quote = FALSE, sep = "\t", row.names = FALSE)
