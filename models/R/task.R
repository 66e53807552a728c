# What the tasks share: finding the model, compiled functions of it, batches and progress.

# The `models` that tasks have loaded by name, with the latest first, and the constructors of
# `layers`.
session <- new.env(parent = emptyenv())
most_kept_models <- 4

# A folder is read again once a file in it has changed.
find_model <- function(model, bits) {
  if (is_model(model)) return(quantize_model(model, check_bits(bits)))
  source <- check_source(model)
  files <- if (dir.exists(source)) list.files(source, full.names = TRUE, recursive = TRUE)
  stamp <- file.info(as.character(files), extra_cols = FALSE)[c("size", "mtime", "ctime")]
  key <- paste(source, check_bits(bits))
  kept <- session$models[[key]]
  if (!identical(kept$stamp, stamp)) {
    kept <- list(stamp = stamp, model = load_model(source, bits = bits))
  }
  others <- session$models[names(session$models) != key]
  session$models <- utils::head(c(stats::setNames(list(kept), key), others), most_kept_models)
  kept$model
}

refuse_task <- function(model, task, need) {
  refuse("`", task, "()` needs ", need, ", and ", quote_text(model$source), " is not one.")
}

# A model that was saved comes back with a copy of this, and not with the same one.
session_mark <- new.env(parent = emptyenv())

# The compiled form of `f`. It stays with the model, and so do its plans. One that was saved may be
# another release's, and is made anew.
find_compiled <- function(model, name, f) {
  notes <- model$notes()
  if (!identical(notes$compiled$mark, session_mark)) notes$compiled <- list(mark = session_mark)
  notes$compiled[[name]] <- notes$compiled[[name]] %||% tch_compile(f)
  notes$compiled[[name]]
}

# Runs `code` without gradients and in eval mode. A shape for which there is no plan is no news.
with_inference <- function(model, code) {
  if (model$training) {
    training <- Filter(function(module) module$training, model$modules)
    on.exit(for (module in training) module$training <- TRUE)
    model$eval()
  }
  withCallingHandlers(with_no_grad(code), ctensor_message_compile = function(condition) {
    invokeRestart("muffleMessage")
  })
}

# The next of four sizes in each doubling, which are `least_step` or more apart.
round_up <- function(n, least_step) {
  step <- max(least_step, 2^floor(log2(n)) / 4)
  step * ceiling(n / step)
}

# Calls `f` on each element of `x`. A bar shows the share of the `costs` that is done, once the work
# has taken two seconds.
map_with_progress <- function(x, f, costs = lengths(x), is_shown = TRUE) {
  is_wanted <- check_flag(getOption("ctensor.progress", interactive()), "ctensor.progress")
  is_shown <- is_shown && is_wanted
  start <- proc.time()[["elapsed"]] + getOption("ctensor.progress_delay", 2)
  done <- cumsum(as.double(costs))
  bar <- NULL
  on.exit(if (!is.null(bar)) close(bar))
  results <- vector("list", length(x))
  for (i in seq_along(x)) {
    results[[i]] <- f(x[[i]])
    if (is_shown && is.null(bar) && i < length(x) && proc.time()[["elapsed"]] >= start) {
      bar <- utils::txtProgressBar(0, done[length(done)], style = 3, file = stderr())
    }
    if (!is.null(bar)) utils::setTxtProgressBar(bar, done[i])
  }
  results
}

# A matrix with `count` rows. `f` gives those whose numbers are in each of `batches`, as a tensor
# that may have more. The others are NA.
fill_rows <- function(count, columns, batches, f, costs = lengths(batches)) {
  result <- matrix(NA_real_, count, columns)
  map_with_progress(batches, costs = costs, function(rows) {
    result[rows, ] <<- as.array(tch_narrow(f(rows), 1, 1, length(rows)))
    TRUE
  })
  result
}
