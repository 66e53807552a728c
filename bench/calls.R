# What a call costs on tiny tensors, where the work is nothing.

# An S3 operator whose method is a .Call() that does nothing.
bare_dispatch <- function() {
  source_file <- tempfile(fileext = ".c")
  writeLines("void *bare(void *generic, void *a, void *b) { return a; }", source_file)
  system2(file.path(R.home("bin"), "R"), c("CMD SHLIB", source_file), stdout = FALSE)
  routine <- dyn.load(sub("\\.c$", .Platform$dynlib.ext, source_file))$bare$address
  method <- function(e1, e2) .Call(routine, .Generic, e1, e2) # nolint: object_usage_linter.
  registerS3method("Ops", "bare", compiler::cmpfun(method))
  structure(list(), class = "bare")
}

delayedAssign("tiny", list2env(list(
  a = tch_rand(2, 2), b = tch_rand(2, 2), x = tch_rand(4, 4), w = tch_rand(4), m = diag(2),
  i = tensor(c(3, 1), "int64"), labels = tensor(c(3, 1, 2, 4), "int64"), bare = bare_dispatch()
)))

call_budget <- function(code, times = 2.5, reference = quote(a + b), name = "`a + b`") {
  budget(paste0("`", deparse1(code), "`, against ", times, " times ", name), "us", function() {
    do.call(pair, list(code, reference, tiny)) * c(1, times) * 1e6
  })
}

# A compiled function writes one row, at a position that is a tensor, and reads it back.
row_writer <- function(rows, column_major) {
  cache <- if (column_major) t(tch_zeros(64, rows)) else tch_zeros(rows, 64)
  at <- tensor(17L, "int64")
  values <- tch_rand(1, 64)
  write_row <- tch_compile(function(cache, at, values) {
    cache$index_copy_(1, at, values)$index_select(1, at)
  })
  for (i in 1:4) stopifnot(tch_equal(write_row(cache, at, values), values))
  function() write_row(cache, at, values)
}

# The same by `[<-`, whose result replaces the argument.
row_assigner <- function(rows, column_major) {
  cache <- if (column_major) t(tch_zeros(64, rows))$clone() else tch_zeros(rows, 64)
  at <- tensor(17L, "int64")
  values <- tch_rand(64)
  assign_row <- tch_compile(function(cache, at, values) {
    cache[at, ] <- values
    cache
  })
  for (i in 1:4) stopifnot(tch_equal((cache <- assign_row(cache, at, values))[17, ], values))
  function() cache <<- assign_row(cache, at, values)
}

row_budget <- function(order, verb = "written", make = row_writer) {
  name <- paste("a row", verb, "to a compiled function's", order, "input of 32,768 rows")
  budget(paste0(name, ", against 2 times one of 32"), "us", function() {
    writers <- lapply(c(large = 32768, small = 32), make, order == "column-major")
    pair(large(), small(), list2env(writers)) * c(1e6, 2e6)
  })
}

call_budgets <- c(
  lapply(c("row-major", "column-major"), row_budget),
  lapply(c("row-major", "column-major"), row_budget, "assigned", row_assigner),
  list(
    call_budget(quote(a + b), 1.5, quote(bare + bare), "a bare S3 dispatch and `.Call`"),
    budget("`%*%` of plain 2 x 2 matrices, against 3 times base R's", "us", function() {
      scopes <- list(tiny, list2env(list(m = tiny$m), parent = baseenv()))
      race(lapply(scopes, function(scope) function() measure(quote(m %*% m), scope, seconds))) *
        c(1e6, 3e6)
    })
  ),
  lapply(FUN = call_budget, alist(
    x$view(2, 8), tch_transpose(x, 1, 2), x$narrow(1, 2, 2), x[2, ], tch_cat(list(x, x)),
    x$index_select(1, i), tch_layer_norm(x, 4, w, w), tch_cross_entropy(x, labels),
    tch_scaled_dot_product_attention(x, x, x)
  ))
)
