# The draws of a function of the parameters are a sample too. Its `start` is the function's first
# result, which gives the form in which a further function gets them.

#' @export
derive_from.ctensor_sample <- function(fit, f) { # nolint: object_name_linter.
  draws <- check_sample(fit)$draws
  count <- nrow(draws) * ncol(draws)
  offsets <- count * (seq_len(dim(draws)[3]) - 1)
  fill <- build_filler(fit$start)
  name_draw <- function(k) {
    sprintf("draw %d of chain %d", (k - 1) %% nrow(draws) + 1, (k - 1) %/% nrow(draws) + 1)
  }
  k <- 1
  withCallingHandlers(
    for (k in seq_len(count)) {
      result <- f(fill(draws[k + offsets]))
      if (k == 1) {
        form <- simplify_result(result)
        size <- count_numbers(form)
        if (size == 0) abort("argument", "`f` must return at least one number.")
        # The engine refuses an array past the limit on memory, where R would be killed.
        values <- as.array(tensor(0, "float64")$expand(c(count, size)))
      }
      numbers <- read_numbers(result, form)
      if (is.null(numbers)) {
        abort(
          "shape", "`f` must give results of one form, but those at ", name_draw(1), " and ",
          name_draw(k), " differ in their lengths or their names."
        )
      }
      values[k, ] <- numbers
    },
    error = function(error) {
      if (inherits(error, "ctensor_error")) return()
      abort("value", "`f` fails at ", name_draw(k), ": ", conditionMessage(error), call = NULL)
    }
  )
  labels <- make.unique(label_result(form))
  dim(values) <- c(dim(draws)[1:2], length(labels))
  dimnames(values) <- list(iteration = NULL, chain = NULL, variable = labels)
  fixed <- stats::setNames(logical(length(labels)), labels)
  fit[c("draws", "start", "fixed", "is_derived")] <- list(values, form, fixed, TRUE)
  fit
}

# A function that puts numbers in the form of a vector, an array, or a list of any depth.
build_filler <- function(form) {
  if (!is.list(form)) return(function(numbers) shape_numbers(numbers, form))
  sizes <- vapply(form, count_numbers, 0)
  places <- Map(function(size, end) end - size + seq_len(size), sizes, cumsum(sizes))
  fillers <- lapply(form, build_filler)
  function(numbers) {
    for (k in seq_along(form)) form[[k]] <- fillers[[k]](numbers[places[[k]]])
    form
  }
}

# A result as doubles with only their names and shapes, in plain lists.
simplify_result <- function(result) {
  if (is_tensor(result)) result <- read_as_r(result)
  if (isS4(result)) result <- as.matrix(result)
  if (is.list(result)) return(lapply(result, simplify_result))
  kept <- intersect(c("dim", "dimnames", "names"), names(attributes(result)))
  `attributes<-`(flatten_result(result, "`f`"), attributes(result)[kept])
}

# The numbers of a result, or NULL if it is not of that form.
read_numbers <- function(result, form) {
  if (!is.list(form)) return(read_vector(result, form))
  if (length(result) != length(form) || !identical(names(result), names(form))) return()
  parts <- vector("list", length(form))
  for (k in seq_along(form)) parts[k] <- list(read_numbers(result[[k]], form[[k]]))
  numbers <- as.double(unlist(parts, use.names = FALSE))
  if (!any(vapply(parts, is.null, NA))) numbers
}

read_vector <- function(result, form) {
  numbers <- if (is.numeric(result) && !is.object(result)) result else simplify_result(result)
  if (is.list(numbers) || length(numbers) != length(form)) return()
  # Names that come and go, as through `ifelse()`, do no harm. But different names would mix up the
  # terms.
  has_names <- length(form) > 1 && !is.null(names(numbers)) && !is.null(names(form))
  if (!has_names || identical(names(numbers), names(form))) numbers
}
