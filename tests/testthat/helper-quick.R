# testthat prepares its report of differences before it compares, and that would take much of the
# suite's time. So it is asked only about values that are not identical.
unless_identical <- function(expectation) {
  function(object, expected, ..., label = deparse1(substitute(object))) {
    if (identical(object, expected)) return(succeed())
    expectation(object, expected, ..., label = label)
  }
}

expect_identical <- unless_identical(testthat::expect_identical)
expect_equal <- unless_identical(testthat::expect_equal)

expect_true <- function(object, ..., label = deparse1(substitute(object))) {
  if (identical(object, TRUE)) succeed() else testthat::expect_true(object, ..., label = label)
}
