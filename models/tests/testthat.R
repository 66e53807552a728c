library(ctensor.models)

if (requireNamespace("testthat", quietly = TRUE)) testthat::test_check("ctensor.models")
