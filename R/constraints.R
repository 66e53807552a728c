#' Constrained parameters
#'
#' Marks a part of `start` for [tch_mle()]. `nll` then gets only values that meet the constraint.
#' The search moves other numbers, the *working values*, of which there are as many as the part has
#' degrees of freedom. Estimates, standard errors and limits are those of the part's own elements.
#'
#' | `to` | The part is | Working values |
#' |---|---|---|
#' | `"simplex"` | weights from 0 to 1 that sum to 1; in a matrix, each row | `n - 1` |
#' | `"ordered"` | a vector that never falls; in a matrix, each row | `n` |
#' | `"correlation"` | a positive definite matrix with ones on its diagonal | `n * (n - 1) / 2` |
#' | `"covariance"` | a positive definite matrix | `n * (n + 1) / 2` |
#'
#' A fit may end with a weight of 0, or with a tie in an ordered part. One that heads for a singular
#' matrix has not converged.
#'
#' `fixed` can hold a constrained part only as a whole. An ordered part may have one lower and one
#' upper bound for all its elements. The others take only bounds that they meet in any case.
#'
#' @param x Numbers that meet the constraint.
#' @param to The constraint.
#' @return `x`, with `to` as its attribute `"constraint"`. It must be the whole of `start` or an
#'   element of that list, since `c()` drops the attribute. The `par` of a fit does not have it.
#' @examples
#' waiting <- faithful$waiting
#' mixture <- function(p) {
#'   -log(p$w[1] * dnorm(waiting, p$mean[1], p$sd) + p$w[2] * dnorm(waiting, p$mean[2], p$sd))
#' }
#' start <- list(
#'   w = tch_constrained(c(0.5, 0.5), "simplex"), mean = tch_constrained(c(50, 80), "ordered"),
#'   sd = 5
#' )
#' summary(tch_mle(mixture, start, lower = c(sd = 0)))
#' @export
tch_constrained <- function(x, to) {
  check_choice(to, names(constraint_kinds), "to")
  x <- read_as_r(x)
  check_constraint(x, to, "`x`")
  `attr<-`(x, "constraint", to)
}

check_constraint <- function(x, to, what) {
  if (!is.numeric(x) || length(x) == 0 || length(dim(x)) > 2) {
    abort(
      "argument", what, " must be a vector or a matrix of numbers, not ", describe_value(x), "."
    )
  }
  if (!all(is.finite(x))) abort("value", what, " must be finite.")
  kind <- constraint_kinds[[to]]
  if (kind$is_square && NROW(x) != NCOL(x)) abort("shape", what, " must be a square matrix.")
  is_met <- vapply(split_into_blocks(as.double(x), x, to), kind$is_met, NA)
  if (!all(is_met)) {
    where <- if (length(is_met) > 1) paste0(" in each row, and row ", which(!is_met)[1], " is not")
    abort("value", what, " must be ", kind$text, where, ".")
  }
}

# Cuts `values`, which has an element for each of the part `like`, into the blocks of the constraint
# `to`.
split_into_blocks <- function(values, like, to) {
  if (constraint_kinds[[to]]$is_square) return(list(matrix(values, NROW(like))))
  if (is.matrix(like)) unname(split(values, row(like))) else list(values)
}

# A *block* is one vector or matrix with a constraint `to`. It has the `places` of its elements in
# `unlist(start)`, in the order that its kind has chosen, and the `range` of the user's bounds. For
# a profile it has the place of a `lead`, an element that is itself one of the working values.
#
# A kind is a list of these functions, where `x` has the elements and `w` the working values:
#   arrange(x, lead)       the order of the elements, which favours the position `lead` if given
#   own(x)                 the positions of the elements that have a working value named after them
#   expand(w, block)       `x`; this and the next serve R's numbers and tensors alike
#   log_jacobian(w, block) of the map from `w` to the elements in `own`
#   reduce(x, block)       `w`
#   bound(block)           the lower and upper bounds of `w`, as two rows
#   span(x)                the same for what the constraint allows of `x`
#
# The working values for weights and for the steps of an ordered vector have bounds, so that a
# search can end at a weight of 0 or a tie.

# A simplex is a stick, of which each weight takes a share of what is left. Once nothing is left
# the later shares have no effect, so the largest weight comes last.
simplex_kind <- list(
  is_square = FALSE, text = "weights from 0 to 1 that sum to 1",
  is_met = function(x) all(x >= 0) && abs(sum(x) - 1) < 1e-8,
  arrange = function(x, lead) {
    last <- setdiff(order(x, seq_along(x), decreasing = TRUE), lead)[1]
    c(lead, setdiff(seq_along(x), c(lead, last)), last[!is.na(last)])
  },
  own = function(x) seq_len(length(x) - 1),
  expand = function(w, block) join_values(w, 1) * join_values(1, cumprod(1 - w)),
  log_jacobian = function(w, block) log_leftovers(w),
  reduce = function(x, block) divide_or_halve(x, rev(cumsum(rev(x))))[-length(x)],
  bound = function(block) matrix(0:1, 2, length(block$places))[, -1, drop = FALSE],
  span = function(x) matrix(0:1, 2, length(x))
)

log_leftovers <- function(shares) {
  count <- length(shares) - 1
  if (count < 1) 0 else sum(log1p(-shares[seq_len(count)]) * as.double(count:1))
}

divide_or_halve <- function(x, whole) ifelse(whole > 0, pmin(x / whole, 1), 0.5)

# The working values of an ordered vector are one element as it is, and the steps from there: first
# those down, and then those up. Towards a finite bound, a step is a share of the distance that is
# left.
ordered_kind <- list(
  is_square = FALSE, text = "in increasing order",
  is_met = function(x) !is.unsorted(x),
  arrange = function(x, lead) {
    lead <- lead %||% 1
    c(lead:1, seq_along(x)[-seq_len(lead)])
  },
  own = seq_along,
  expand = function(w, block) {
    walked <- lapply(list_walks(block), function(walk) {
      steps <- w[walk$steps]
      if (is.infinite(walk$end)) return(w[1] + sign(walk$end) * cumsum(steps))
      walk$end + (w[1] - walk$end) * cumprod(1 - steps)
    })
    do.call(join_values, c(list(w[1]), walked))
  },
  log_jacobian = function(w, block) {
    add_up(list_walks(block), function(walk) {
      if (is.infinite(walk$end)) return(0)
      length(walk$steps) * sum(log(abs(walk$end - w[1]))) + log_leftovers(w[walk$steps])
    })
  },
  reduce = function(x, block) {
    c(x[1], unlist(lapply(list_walks(block), function(walk) {
      before <- x[c(1, walk$steps[-length(walk$steps)])]
      steps <- abs(x[walk$steps] - before)
      if (is.infinite(walk$end)) steps else divide_or_halve(steps, abs(walk$end - before))
    })))
  },
  bound = function(block) {
    do.call(cbind, c(list(block$range), lapply(list_walks(block), function(walk) {
      matrix(c(0, if (is.infinite(walk$end)) Inf else 1), 2, length(walk$steps))
    })))
  },
  span = function(x) matrix(c(-Inf, Inf), 2, length(x))
)

list_walks <- function(block) {
  sides <- sign(block$places - block$places[1])
  walks <- list(
    list(steps = which(sides < 0), end = block$range[1]),
    list(steps = which(sides > 0), end = block$range[2])
  )
  walks[c(any(sides < 0), any(sides > 0))]
}

# A correlation matrix is made of the cosines between the rows of a lower triangle with ones on its
# diagonal. The elements below that diagonal are `sinh(w)`, which for a single correlation makes `w`
# Fisher's z.
correlation_kind <- list(
  is_square = TRUE, text = "symmetric and positive definite, with ones on its diagonal",
  is_met = function(x) is_positive_definite(x) && all(abs(diag(x) - 1) < 1e-8),
  arrange = function(x, lead) move_to_corner(x, lead),
  own = function(x) which(lower.tri(x)),
  expand = function(w, block) {
    if (has_lead_at(block, 2)) w <- set_first(w, atanh(w[1]))
    correlate_rows(w, block$places)$correlations
  },
  log_jacobian = function(w, block) log_correlation_jacobian(w, block$places),
  reduce = function(x, block) {
    w <- reduce_correlations(x)
    if (has_lead_at(block, 2)) set_first(w, x[2]) else w
  },
  bound = function(block) bound_lead(sum(lower.tri(block$places)), block, c(-1, 1)),
  span = function(x) matrix(c(-1, 1), 2, length(x))
)

is_positive_definite <- function(x) {
  sizes <- sqrt(abs(outer(diag(x), diag(x))))
  all(abs(x - t(x)) <= 1e-8 * sizes) && !inherits(tryCatch(chol(x), error = identity), "error")
}

# Reorders the rows and columns alike, so that `lead` is the first element or the one below it.
move_to_corner <- function(x, lead) {
  order <- unique(c(col(x)[lead], row(x)[lead], seq_len(nrow(x))))
  matrix(seq_along(x), nrow(x))[order, order, drop = FALSE]
}

bound_lead <- function(count, block, range) {
  bounds <- rbind(rep(-Inf, count), rep(Inf, count))
  if (!is.null(block$lead)) bounds[, 1] <- range
  bounds
}

# The `correlations` as a vector, and the `norms` of the triangle's rows.
correlate_rows <- function(w, like) {
  is_below <- lower.tri(like)
  is_diagonal <- row(like) == col(like)
  count <- sum(is_below)
  if (count == 0) return(list(correlations = 1, norms = 1))
  places <- replace(ifelse(is_diagonal, count + 1, count + 2), is_below, seq_len(count))
  triangle <- `dim<-`(join_values(sinh(w), c(1, 0))[c(places)], dim(like))
  products <- if (is_tensor(w)) tch_matmul(triangle, t(triangle)) else tcrossprod(triangle)
  norms <- sqrt(products[which(is_diagonal)])
  cosines <- products[which(is_below)] / (norms[row(like)[is_below]] * norms[col(like)[is_below]])
  list(correlations = join_values(cosines, 1)[c(pmin(places, t(places)))], norms = norms)
}

# Whether some variable of a matrix is a function of the others, to within rounding.
is_singular <- function(w, block) {
  angles <- utils::tail(w, sum(lower.tri(block$places)))
  !isTRUE(max(correlate_rows(angles, block$places)$norms) < 1e6)
}

log_correlation_jacobian <- function(w, like) {
  if (nrow(like) == 1) return(0)
  sum(log(cosh(w))) - (nrow(like) + 1) * sum(log(correlate_rows(w, like)$norms))
}

reduce_correlations <- function(x) {
  factor <- t(chol(x))
  asinh(factor / diag(factor))[lower.tri(x)]
}

# The working values of a covariance matrix are the logarithms of its standard deviations, and then
# those of its correlations. A lead off the diagonal takes the place of the first correlation. The
# second standard deviation is then the one given the first variable, so that every value of the
# lead is possible.
covariance_kind <- list(
  is_square = TRUE, text = "symmetric and positive definite",
  is_met = function(x) is_positive_definite(x),
  arrange = function(x, lead) move_to_corner(x, lead),
  own = function(x) c(which(row(x) == col(x)), which(lower.tri(x))),
  expand = function(w, block) {
    like <- block$places
    logs <- w[seq_len(nrow(like))]
    angles <- w[-seq_len(nrow(like))]
    if (has_lead_at(block, 1)) logs <- set_first(logs, log(logs[1]) / 2)
    if (has_lead_at(block, 2)) {
      angles <- set_first(angles, asinh(angles[1] / exp(logs[1] + logs[2])))
      logs <- join_values(logs[1], set_first(logs[-1], logs[2] + log(cosh(angles[1]))))
    }
    exp(logs[c(row(like))] + logs[c(col(like))]) * correlate_rows(angles, like)$correlations
  },
  log_jacobian = function(w, block) {
    size <- nrow(block$places)
    size * log(2) + (size + 1) * sum(w[seq_len(size)]) +
      log_correlation_jacobian(w[-seq_len(size)], block$places)
  },
  reduce = function(x, block) {
    w <- c(log(diag(x)) / 2, reduce_correlations(x))
    if (has_lead_at(block, 1)) w[1] <- x[1]
    if (has_lead_at(block, 2)) w[c(2, nrow(x) + 1)] <- c(log(chol(x)[2, 2]), x[2])
    w
  },
  bound = function(block) {
    count <- sum(lower.tri(block$places, diag = TRUE))
    bound_lead(count, block, c(if (has_lead_at(block, 1)) 0 else -Inf, Inf))
  },
  span = function(x) rbind(c(ifelse(row(x) == col(x), 0, -Inf)), Inf)
)

has_lead_at <- function(block, position) isTRUE(block$places[position] == block$lead)

constraint_kinds <- list(
  simplex = simplex_kind, ordered = ordered_kind, correlation = correlation_kind,
  covariance = covariance_kind
)

# Joins values as `c()` does, whether or not some of them are tensors.
join_values <- function(...) {
  pieces <- list(...)
  if (!holds_tensor(pieces)) return(c(...))
  tch_cat(lapply(pieces[lengths(pieces) > 0], function(x) as_vector(as_dtype(x))))
}

set_first <- function(x, value) join_values(value, x[-1])

add_up <- function(items, f) Reduce(`+`, lapply(items, f), 0)
