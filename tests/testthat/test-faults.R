# Makes each chance of a fault in `call` fail in turn. Gives the faults and what went wrong.
try_faults <- function(call, n, is_interrupt) {
  parent <- parent.frame()
  run <- function(countdown) {
    scope <- tour_scope(n, parent)
    .Call(C_inject_fault, is_interrupt, countdown)
    result <- tryCatch(eval(call, scope), error = identity, interrupt = identity)
    left <- .Call(C_inject_fault, is_interrupt, 0)
    list(result = result, scope = scope, chances = countdown - left, state = tour_state(scope))
  }
  before <- tour_state(tour_scope(n, parent))
  clean <- run(1e9)
  countdowns <- seq_len(clean$chances)
  most <- 12 * test_effort
  if (clean$chances > most) {
    countdowns <- c(withr::with_seed(8, sample(clean$chances - 4, most - 4)), clean$chances - 3:0)
  }
  problems <- lapply(countdowns, function(countdown) {
    failed <- run(countdown)
    if (failed$chances < countdown) return(NULL) # small tensors do not always allocate
    is_as <- function(state) mapply(identical, failed$state, state)
    has_failed <- inherits(failed$result, if (is_interrupt) "interrupt" else "ctensor_error_memory")
    # Without memory for a plan, a function runs as it is; without it for a batch, case by case.
    has_recovered <- !is_interrupt && grepl("compile|vmap", deparse1(call)) &&
      identical(as_r_values(failed$result), as_r_values(clean$result))
    wrong <- c(
      if (!has_failed && !has_recovered) {
        paste("gave", toString(failed$result, 100))
      },
      if (!all(is_as(before)) && !all(is_as(clean$state))) {
        paste("changed only", toString(names(before)[!is_as(before)]))
      }
    )
    sprintf("%s, fault %d: %s", deparse1(call), countdown, wrong)
  })
  list(count = length(countdowns), problems = as.character(unlist(problems)))
}

expect_survives_faults <- function(n, is_interrupt) {
  before <- live_bytes(collect = TRUE)
  trials <- lapply(tour, try_faults, n, is_interrupt)
  expect_identical(unlist(lapply(trials, `[[`, "problems")), character())
  expect_gt(sum(vapply(trials, `[[`, 0, "count")), length(tour))
  expect_lte(live_bytes(collect = TRUE), before)
}

test_that("a failed allocation is a memory error, and changes all or nothing", {
  skip_unless_large()
  expect_survives_faults(40, FALSE)
})

test_that("an interrupt changes all or nothing", {
  skip_unless_large()
  skip_on_os("windows")
  expect_survives_faults(200, TRUE)
})

test_that("a signal stops work that would take hours", {
  skip_on_cran()
  skip_on_os("windows")
  x <- tch_ones(1, 1e4)
  endless <- x$expand(1e9, 1e4)
  system2("sh", c("-c", shQuote(paste("sleep 0.5; kill -INT", Sys.getpid()))), wait = FALSE)
  expect_s3_class(tryCatch(sum(endless), interrupt = identity), "interrupt")
  expect_values(sum(x), 1e4)
})
