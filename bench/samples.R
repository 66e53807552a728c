# tch_sample() against other samplers, with 4 chains of 1,000 + 1,000. The measure is the smallest
# bulk effective size for each second. Our recording counts, and the peers' compiling does not.

# Each sampler gives its `seconds`, and its `draws` as tch_sample() orders them.

sample_by_ctensor <- function(posterior, d, seed) {
  set.seed(seed)
  began <- Sys.time()
  sample <- suppressWarnings(tch_sample(
    posterior$nll, posterior$start, d = d, lower = posterior$lower, upper = posterior$upper,
    verbose = FALSE
  ))
  list(seconds = as.double(Sys.time() - began, units = "secs"), draws = as.array(sample))
}

# A process for each chain, from our start. The time does not include reading their files.
sample_by_stan <- function(posterior, data_file, seed) {
  outputs <- tempfile(rep("chain", 4), fileext = ".csv")
  commands <- sprintf(
    "build/stan-models/%s sample id=%d random seed=%d init=%s data file=%s output file=%s",
    posterior$program, 1:4, seed, write_json(posterior$start), data_file, outputs
  )
  began <- Sys.time()
  system(paste(c(paste(commands, ">/dev/null 2>&1 &"), "wait"), collapse = " "))
  seconds <- as.double(Sys.time() - began, units = "secs")
  chains <- lapply(outputs, function(path) {
    table <- read_stan(path)
    as.matrix(table[!endsWith(names(table), "__")])
  })
  list(seconds = seconds, draws = aperm(simplify2array(chains), c(1, 3, 2)))
}

sample_by_python <- function(python, sampler, posterior, data_file) {
  output <- tempfile()
  on.exit(unlink(output))
  arguments <- c("bench/samplers.py", sampler, posterior$program, data_file, output)
  seconds <- as.double(system2(python, arguments, stdout = TRUE))
  values <- readBin(output, "double", file.size(output) / 8)
  list(seconds = seconds, draws = array(values, c(1000, 4, length(values) / 4000)))
}

# Of thousands of parameters, only those whose draws follow each other most closely are measured.
summarise_run <- function(run) {
  figures <- apply(run$draws, 3, function(x) c(mean(x), sd(x), cor(x[-1], x[-length(x)])))
  stopifnot(is.finite(run$seconds), is.finite(figures))
  slowest <- utils::head(order(-figures[3, ]), 100)
  sizes <- suppressWarnings(apply(run$draws[, , slowest, drop = FALSE], 3, posterior::ess_bulk))
  list(seconds = run$seconds, size = min(sizes), means = figures[1, ], sds = figures[2, ])
}

# For each sampler, its mean `seconds` and effective `size` over the seeds.
compare_samplers <- function(posterior, peers, seeds, python) {
  set.seed(1)
  d <- posterior$simulate()
  data_file <- write_json(d)
  runs <- vapply(seeds, function(seed) {
    ours <- summarise_run(sample_by_ctensor(posterior, d, seed))
    others <- lapply(stats::setNames(nm = peers), function(peer) {
      theirs <- summarise_run(if (peer == "CmdStan") {
        sample_by_stan(posterior, data_file, seed)
      } else {
        sample_by_python(python, peer, posterior, data_file)
      })
      gaps <- abs(ours$means - theirs$means) / ours$sds
      if (max(gaps) > 5 * sqrt(1 / ours$size + 1 / theirs$size) + 0.05) {
        stop(posterior$title, ": ctensor and ", peer, " disagree.")
      }
      theirs
    })
    sapply(c(list(ctensor = ours), others), function(run) unlist(run[c("seconds", "size")]))
  }, matrix(0, 2, 1 + length(peers)))
  rowMeans(runs, dims = 2)
}

sample_row <- function(posterior, peers, seeds, target) {
  list(name = paste0(posterior$title, ", sampled"), target = target, run = function(python) {
    compare_samplers(posterior, peers, seeds, python)
  })
}

is_large <- names(posteriors) %in% c("logistic", "levels")
sample_rows <- c(
  lapply(posteriors[!is_large], sample_row, "CmdStan", 1:3, 1),
  lapply(posteriors[is_large], sample_row, c("CmdStan", "NumPyro", "nutpie"), 1, 2)
)

# nutpie is shown, but the targets are against the others.
run_sample_table <- function(rows, python) {
  samplers <- c("ctensor", "CmdStan", "NumPyro", "nutpie")
  table_header("Effective draws a second (seconds)", samplers, "Speed", "Target")
  speeds <- vapply(rows, function(row) {
    figures <- row$run(python)
    rates <- figures["size", ] / figures["seconds", ]
    cells <- paste0(three_digits(rates), " (", three_digits(figures["seconds", ]), ")")
    cells <- replace(character(4), match(names(rates), samplers), gsub("(^|\\() +", "\\1", cells))
    speed <- rates[[1]] / max(rates[samplers[2:3]], na.rm = TRUE)
    table_row(row$name, cells, verdict(speed, row$target))
    speed
  }, 0)
  small <- names(posteriors)[!is_large]
  if (all(small %in% names(rows))) {
    overall <- exp(mean(log(speeds[small])))
    table_row("geometric mean of the first eight", character(4), verdict(overall, 3))
  }
}
