# Simulation-based calibration of tch_sample(), for each kind of bound and constraint. The argument
# is the number of posteriors of each kind. tests/testthat/helper-calibration.R has the models.

suppressMessages(library(ctensor))
source("tests/testthat/helper-calibration.R")
count <- as.numeric(c(commandArgs(trailingOnly = TRUE), 2000)[1])
copies <- 10
set.seed(1)

cat(sprintf("%-16s %7s  %s\n", "Model", "p-value", "Percent of the ranks in each tenth"))
p_values <- vapply(names(calibration_models), function(name) {
  models <- rep(calibration_models[name], ceiling(count / copies))
  ranks <- do.call(rbind, lapply(models, rank_truths, copies))
  shares <- sprintf("%4.1f", 100 * tabulate(ceiling(10 * ranks), 10) / length(ranks))
  p_value <- test_uniformity(ranks)
  cat(sprintf("%-16s %7.4f  %s\n", name, p_value, paste(shares, collapse = " ")))
  p_value
}, 0)

# A right sampler fails this with one seed in 200.
is_wrong <- p_values < 0.005 / length(p_values)
if (any(is_wrong)) stop("The ranks are not uniform for ", toString(names(which(is_wrong))), ".")
