library(testthat)
library(ctensor)

test_check("ctensor")
