run_program <- function(program, fuse, threads) {
  withr::local_options(ctensor.fuse = fuse)
  local_threads(threads)
  scope <- new.env()
  for (line in program$code) eval(line, scope)
  grad <- as.array(scope$p$grad %||% tch_zeros_like(scope$p))
  list(values = lapply(mget(names(program$values), scope), as.array), grad = grad)
}

# NULL, or how the program went wrong.
program_fault <- function(program) {
  runs <- Map(run_program, list(program), c(TRUE, FALSE, TRUE, FALSE), c(2, 2, 1, 1))
  if (!all(vapply(runs, identical, NA, runs[[1]], num.eq = FALSE))) return("The runs differ.")
  is_near <- mapply(function(found, expected) {
    allowed <- 1e-3 * max(abs(expected), 1)
    identical(dim(found), dim(expected)) && max(abs(found - expected)) < allowed
  }, runs[[1]]$values, program$values)
  if (!all(is_near)) return(paste("The model differs in", toString(names(which(!is_near)))))
  gap <- sum(runs[[1]]$grad * program$direction) - sum(program$slopes)
  if (abs(gap) > 1e-3 * (1 + sqrt(sum(program$slopes^2)))) "The model has another gradient."
}

test_that("random programs agree with the model, and are the same in every mode", {
  count <- if (nzchar(Sys.getenv("CTENSOR_TEST_LARGE"))) 100 else 10
  for (seed in seq_len(count * test_effort)) {
    program <- random_program(seed)
    fault <- tryCatch(program_fault(program), ctensor_error = conditionMessage)
    lines <- c(paste("Seed", seed), fault, vapply(program$code, deparse1, ""))
    expect(is.null(fault), paste(lines, collapse = "\n"))
  }
})
