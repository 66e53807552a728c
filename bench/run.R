# Usage: Rscript bench/run.R PYTHON [PATTERN]. Prints the figures and targets of the rows whose
# names match PATTERN. docs/benchmarks.md has a choice of them.
library(ctensor, warn.conflicts = FALSE)
source("bench/timing.R")
source("bench/rows.R")
source("bench/products.R")
source("bench/transforms.R")
source("bench/jobs.R")
source("bench/awkward.R")
source("bench/budgets.R")
source("bench/calls.R")
source("bench/models.R")
source("bench/networks.R")
source("bench/loaders.R")
source("bench/quantized.R")
source("bench/lifted.R")
source("bench/graphs.R")
source("bench/stan.R")
source("bench/posteriors.R")
source("bench/scalars.R")
source("bench/samples.R")
source("bench/laplace.R")
source("bench/files.R")
source("bench/sparse.R")
source("bench/cholesky.R")
source("bench/growth.R")

arguments <- commandArgs(trailingOnly = TRUE)
chosen <- function(rows) Filter(function(row) grepl(c(arguments[-1], "")[1], row$name), rows)
exchange <- tempfile()

reply_path <- tempfile()
close(fifo(reply_path, "w+"))
requests <- pipe(paste(shQuote(arguments[1]), "bench/peers.py", reply_path), "w")
replies <- fifo(reply_path, "r", blocking = TRUE)

ask <- function(...) {
  writeLines(paste(c(...), collapse = "\t"), requests)
  flush(requests)
  reply <- readLines(replies, 1)
  if (length(reply) == 0) stop("The Python side has failed.")
  strsplit(reply, "\t")[[1]]
}

# Hands a row's inputs to the peers. Returns the scopes for ctensor and base R.
prepare <- function(row) {
  set.seed(1)
  arrays <- eval(row$inputs)
  tensors <- Map(function(name, values) {
    dtype <- if (is.integer(values)) "int64" else row$dtype
    writeBin(as.double(values) - is.integer(values), exchange) # the peers count from 0
    shape <- if (is.array(values)) dim(values) else length(values)
    ask("load", name, exchange, dtype, format(shape, scientific = FALSE))
    x <- tensor(values, dtype)
    if (row$row_major) x$contiguous() else x
  }, names(arrays), arrays)
  if (!is.null(row$set_up)) {
    for (library in peers_of(row)) ask("set_up", library, set_up_of(row, library))
  } else if (!is.null(row$jax)) {
    ask("jit", row$jax, names(arrays))
  }
  step <- if (!is.null(row$set_up)) eval(str2lang(row$set_up), tensors)
  list(
    ctensor = list2env(c(tensors, step = step)), base = list2env(lapply(tensors, as.array)),
    tmb = list2env(list(step = eval(row$tmb, arrays)))
  )
}

libraries <- c(`eager PyTorch` = "torch", NumPy = "numpy", `jax.jit` = "jax")
peers_of <- function(row) {
  c(libraries[lengths(row[libraries]) > 0], setNames(nm = as.character(names(row$others))))
}
set_up_of <- function(row, library) if (library %in% libraries) row$set_up else row$others[library]
code_of <- function(row, library) if (library %in% c("torch", "numpy")) row[[library]] else "step()"

check_agreement <- function(row, scopes) {
  ours <- as.vector(eval(row$ctensor, scopes$ctensor))
  ours <- row$compare(as.double(if (is.complex(ours)) c(Re(ours), Im(ours)) else ours))
  others <- lapply(peers_of(row), function(library) {
    ask("save", library, code_of(row, library), exchange)
    readBin(exchange, "double", file.size(exchange) / 8)
  })
  if (!is.null(row$base)) others$`base R` <- as.double(eval(row$base, scopes$base))
  if (!is.null(row$tmb)) others$TMB <- scopes$tmb$step()
  tolerance <- if (row$dtype == "float32") 1e-4 else 1e-9
  for (name in names(others)) {
    verdict <- all.equal(ours, row$compare(others[[name]]), tolerance = tolerance)
    if (!isTRUE(verdict)) stop(row$name, ": ctensor and ", name, " disagree. ", verdict)
  }
}

# Only a result whose work was put off needs tch_eval(), which then asks for its memory.
is_pending <- function(x) {
  force(x)
  before <- .Call(ctensor:::C_allocated)
  tch_eval(x)
  .Call(ctensor:::C_allocated) > before
}

run_row <- function(row, columns, scale) {
  scopes <- prepare(row)
  check_agreement(row, scopes)
  base <- if (is.null(row$base)) c(NA, 1) else measure(row$base, scopes$base, seconds)
  scopes$base <- NULL
  tch_empty_cache()
  is_put_off <- is.null(row$tmb) && is_pending(eval(row$ctensor, scopes$ctensor))
  code <- if (is_put_off) call("tch_eval", row$ctensor) else row$ctensor
  ours <- function(seconds) measure(code, scopes$ctensor, seconds)
  settle(ours)
  peers <- lapply(peers_of(row), function(library) {
    function() as.double(ask("measure", library, code_of(row, library), seconds))
  })
  if (!is.null(row$tmb)) peers$TMB <- function() measure(quote(step()), scopes$tmb, seconds)
  times <- race(c(function() ours(seconds), peers))
  shown <- c(times[1], c(times, `base R` = base[1] / base[2])[columns])
  theirs <- if (is.null(row$rival)) min(times[-1]) else times[[row$rival]]
  table_row(row$name, three_digits(scale * shown), verdict(theirs / times[1], row$target))
}

run_table <- function(title, rows, columns = c(names(libraries), "base R"), unit = "ms") {
  table_header(title, paste("ctensor,", unit), columns, "Speed", "Target")
  for (row in chosen(rows)) run_row(row, columns, c(ms = 1e3, us = 1e6)[[unit]])
}

run_duels <- function(title, rows, unit = "ms") {
  table_header(title, paste("ctensor,", unit), "Peer", "Its time", "Speed", "Target")
  for (row in chosen(rows)) {
    times <- row$run()
    shown <- three_digits(c(ms = 1e3, us = 1e6)[[unit]] * times)
    table_row(row$name, shown[1], row$peer, shown[2], verdict(times[2] / times[1], row$target))
  }
}

print(tch_info())
cat(R.version.string, "\n", ask("threads", tch_get_num_threads()), "\n", sep = "")
run_table("Work", c(rows, job_rows))
run_table("Products", product_rows)
run_table("Transforms", transform_rows, c("eager PyTorch", "NumPy"))
run_table("Awkward work", awkward_rows)
run_table(
  "Networks", network_rows,
  c("eager PyTorch", "eager PyTorch, bfloat16", "torch.compile", "ONNX Runtime")
)
run_table("Compiled work", model_rows, c("jax.jit", "TMB", "eager PyTorch"), "us")

duels <- c(
  epoch_rows, list(hessian_row, chain_row), lifted_rows, scalar_rows, file_rows, sparse_rows,
  cholesky_rows
)
run_duels("Work", duels)
run_duels("Published models", quantized_rows)
run_duels("Random effects", laplace_rows)
run_duels("Gradients", gradient_rows, "us")
invisible(close(requests))
close(replies)

run_sample_table(chosen(sample_rows), arguments[1])

table_header("Peak memory", "ctensor, MB", "eager PyTorch", "Ratio", "Limit")
for (row in chosen(network_rows)) {
  figures <- peak_growths(row, arguments[1])
  limit <- if (startsWith(row$name, "compiled")) 1.1 else 1.5
  table_row(row$name, three_digits(figures), within_limit(figures, limit), limit)
}

all_budgets <- c(
  call_budgets, model_budgets, lifted_budgets, laplace_budgets, loader_budgets, budgets
)
table_header("Budget", "Measured", "Limit", "Ratio")
for (budget in chosen(all_budgets)) {
  figures <- budget$run()
  table_row(budget$name, paste(three_digits(figures), budget$unit), within_limit(figures))
}

table_header("Growth", "Time, ms", "At ten times", "Ratio", "Memory, MB", "At ten times", "Ratio")
for (row in chosen(growth_rows)) {
  figures <- row$run() * c(1000, 1)
  table_row(row$name, apply(figures, 1, function(pair) three_digits(c(pair, pair[2] / pair[1]))))
}
