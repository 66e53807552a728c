# Whether the draws of a sample can be trusted. src/sampler/convergence.c computes the figures.

highest_rhat <- 1.01
least_size_per_chain <- 100
effects_advice <- "write random effects as `mean + sd * z` with a standard normal `z`"

# Gives a row of figures for each variable at `places`: the checks of convergence and, with `probs`,
# the figures of a summary. `marks` is 1 for some of the draws, and the figure `shift` is the mean
# normal score of those.
describe_draws <- function(draws, places = seq_len(dim(draws)[3]), probs = NULL, marks = NULL) {
  count <- 2 * (nrow(draws) %/% 2) * ncol(draws)
  ranks <- 1 + (seq_len(2 * count) - 1) / 2
  scores <- stats::qnorm((ranks - 3 / 8) / (count + 1 / 4))
  figures <- t(.Call(C_describe_draws, draws, as.integer(places), scores, marks, probs))
  colnames(figures) <- c(
    "rhat", "ess_bulk", "ess_tail", "shift",
    if (!is.null(probs)) c("mean", "sd", "mcse_mean", "mcse_sd", sprintf("q%s", 100 * probs))
  )
  replace(figures, is.nan(figures), NA)
}

warn_of_problems <- function(sample) {
  problems <- find_problems(sample)
  for (kind in names(problems)) {
    classes <- paste0("ctensor_warning_", c(kind, "convergence", "sample"))
    warning(warningCondition(problems[[kind]], class = classes))
  }
}

# The texts of the warnings, named by their kind.
find_problems <- function(sample) {
  divergent <- as.double(sample$diagnostics[, , "divergent"])
  figures <- describe_draws(sample$draws, marks = if (any(divergent > 0)) divergent)
  read_figure <- function(name) stats::setNames(figures[, name], dimnames(sample$draws)[[3]])
  sizes <- pmin(read_figure("ess_bulk"), read_figure("ess_tail"), na.rm = TRUE)
  # Constants have no effective size. If no variable has one, the chains are stuck or very short.
  if (all(is.na(sizes))) sizes[!sample$fixed] <- 0
  c(
    divergence = report_divergences(sample, divergent, read_figure("shift")),
    rhat = report_rhats(read_figure("rhat")), ess = report_sizes(sample, sizes)
  )
}

list_figures <- function(figures, texts) {
  list_labels(sprintf("`%s` (%s)", names(figures), texts), quote = "", most = 5)
}

report_divergences <- function(sample, divergent, shifts) {
  count <- sum(divergent)
  if (count == 0) return()
  shifts <- shifts[order(-abs(shifts), na.last = NA)]
  places <- sprintf("`%s` is %s", names(shifts), ifelse(shifts < 0, "low", "high"))
  # If divergences fell on draws at random, some variable would pass this test in one sample of 20.
  is_apart <- abs(shifts) * sqrt(count) > stats::qnorm(1 - 0.025 / max(length(shifts), 1))
  apart <- utils::head(places[is_apart & abs(shifts) > abs(shifts[1]) / 2], 3)
  where <- if (length(apart) > 0) {
    paste0(" Divergences gather where ", list_labels(apart, quote = ""), ".")
  } else if (length(places) > 0) {
    paste0(" They have no clear place, but lean most to where ", places[1], ".")
  }
  aim <- sample$settings$adapt_delta
  higher <- if (aim < 0.99) {
    paste0("Try `adapt_delta = ", if (aim < 0.95) 0.95 else 0.99, "`. If they remain, change")
  }
  paste0(
    count_text(count), " of ", count_with_noun(length(divergent), "iteration"),
    " diverged, so the draws may miss a part of the posterior.", where, "\n", higher %||% "Change",
    " the parameters: ", effects_advice, ", and give bounds where `nll` is infinite."
  )
}

report_rhats <- function(rhats) {
  high <- sort(rhats[which(rhats > highest_rhat)], decreasing = TRUE)
  if (length(high) == 0) return()
  is_slight <- high[1] < 1.02 && length(high) <= length(rhats) / 100
  paste0(
    "R-hat is above ", highest_rhat, " for ", list_figures(high, sprintf("%.3f", high)),
    if (is_slight) {
      paste0(
        ".\nAmong ", count_text(length(rhats)), " parameters, so slight an excess can be chance. ",
        "With more `draws` it should go."
      )
    } else {
      paste0(
        ", so the chains have not mixed.\nRaise `warmup` and `draws`. If `plot()` shows chains ",
        "that stay apart, the posterior has several modes or is improper: order or bound the ",
        "parameters, or give them firmer priors."
      )
    }
  )
}

report_sizes <- function(sample, sizes) {
  least <- least_size_per_chain * ncol(sample$draws)
  low <- sort(sizes[which(sizes < least)])
  if (length(low) == 0) return()
  needed <- signif(max(1.5 * nrow(sample$draws) * least / max(low[1], 1), 1000), 1)
  # A trajectory that `max_treedepth` cuts short biases nothing, so it is mentioned only as a cause
  # of few effective draws.
  depth <- sample$settings$max_treedepth
  share <- mean(sample$diagnostics[, , "treedepth"] >= depth)
  paste0(
    "There are fewer than ", count_text(least), " effective draws, in the bulk or the tails, of ",
    list_figures(low, pmin(round(low), least - 1)), ", so summaries are imprecise.\nRaise `draws`",
    if (low[1] >= least / 10) paste(" to about", count_text(needed)),
    ", or choose parameters that depend less on each other. For example, ", effects_advice, ".",
    if (share >= 0.05) {
      sprintf(" Raise `max_treedepth` too: %.0f%% of iterations reached %d.", 100 * share, depth)
    }
  )
}
