# CmdStan as a peer. `make bench` compiles the programs of bench/stan into build/stan-models.

write_json <- function(x) {
  path <- tempfile(fileext = ".json")
  jsonlite::write_json(x, path, auto_unbox = TRUE, digits = NA)
  path
}

# Returns the file of the output.
run_stan <- function(posterior, data_file, ...) {
  output <- tempfile(fileext = ".csv")
  program <- file.path("build/stan-models", posterior$program)
  arguments <- c(..., "data", paste0("file=", data_file), "output", paste0("file=", output))
  if (system2(program, arguments, FALSE, FALSE) != 0) stop(program, " has failed.")
  output
}

read_stan <- function(path) {
  on.exit(unlink(path))
  data.table::fread(cmd = paste("grep -v '^#'", shQuote(path)), data.table = FALSE)
}

# The gradient of the log density, with its Jacobians, on the unconstrained scale.
stan_gradient <- function(posterior, data_file, point) {
  points <- paste0("unconstrained_params=", write_json(list(params_r = point)))
  unlist(read_stan(run_stan(posterior, data_file, "log_prob", points))[-1], use.names = FALSE)
}

# The seconds that a chain spends after its warm-up, and its leapfrog steps in that time.
time_stan_steps <- function(posterior, data_file, draws) {
  settings <- c("sample", "num_warmup=500", paste0("num_samples=", draws), "random", "seed=1")
  path <- run_stan(posterior, data_file, settings)
  line <- grep("seconds (Sampling)", readLines(path), fixed = TRUE, value = TRUE)
  c(as.double(gsub("[^0-9.]", "", line)), sum(read_stan(path)$n_leapfrog__))
}
