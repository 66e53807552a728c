# Hessians of crossed effects, from a history that is cut at its gathers and sparse products.
# src/autograd/cuts.h has the method.

# Cuts gain nothing for a Hessian that takes up to this many passes.
most_uncut_passes <- 6
# A pass takes as long over this many elements as one term of J' H J does.
elements_per_term <- 10

# Finds the way to fill the `sparsity` of the Hessian of `y` by cuts, or gives NULL if its own
# passes are less work. The way has the `sizes` of all candidates for a cut, those that are
# `chosen`, the sparsities of H and J, and the terms of src/sparse/congruence.h. The sparsity of H
# reads one value for each term.
find_cuts <- function(sparsity, y, inputs) {
  if (sparsity$passes[1] <= most_uncut_passes) return()
  candidates <- .Call(C_cut_candidates, y, unname(inputs))
  if (length(candidates) == 0) return()
  chosen <- which(.Call(C_rate_candidates, y, unname(inputs), candidates))
  if (length(chosen) == 0) return()
  cuts <- candidates[chosen]
  variables <- c(inputs, cuts)
  slope <- relay_slope(y, inputs, cuts)
  inner <- with_cut_mode("stop", colour_pattern(slope, variables, "lower"))
  jacobian <- colour_pattern(join_elements(variables), inputs, "both")
  saved <- sparsity$passes[1] - sum(inner$passes, jacobian$passes, 1)
  terms <- .Call(
    C_list_terms, inner$keys, jacobian$keys, sparsity$keys,
    c(length(slope), length(sparsity$row_passes), saved * sparsity$work / elements_per_term)
  )
  if (is.null(terms)) return()
  inner$places <- tch_index_select(inner$places, 1, terms$middle)
  inner$keys <- jacobian$keys <- terms$middle <- NULL
  c(terms, list(
    sizes = lengths(candidates), chosen = chosen,
    inner = group_reads(inner), jacobian = group_reads(jacobian)
  ))
}

# Gives the values of the Hessian's `count` entries, or NULL if `y` has other candidates for a cut
# than the `way` was found for.
fill_by_cuts <- function(way, count, y, inputs, create_graph) {
  candidates <- .Call(C_cut_candidates, y, unname(inputs))
  if (!identical(lengths(candidates), way$sizes)) return()
  cuts <- candidates[way$chosen]
  variables <- c(inputs, cuts)
  slope <- relay_slope(y, inputs, cuts)
  middle <- with_cut_mode("stop", fill_sparsity(way$inner, slope, variables, create_graph))
  jacobian <- fill_sparsity(way$jacobian, join_elements(variables), inputs, create_graph)
  sides <- lapply(way[c("left", "right")], function(at) tch_index_select(jacobian, 1, at))
  terms <- times_or_zero(middle, times_or_zero(sides$left, sides$right))
  tch_index_add(full_beside(terms, count, 0), 1, way$targets, terms)
}

# The gradient of the Lagrangian by the inputs and the cuts, which stay set for the passes over it.
relay_slope <- function(y, inputs, cuts) {
  with_cut_mode("relay", join_slopes(y, c(inputs, cuts)), cuts)
}

with_cut_mode <- function(mode, code, cuts = NULL) {
  before <- .Call(C_set_cuts, match(mode, c("open", "relay", "stop")) - 1L, cuts)
  on.exit(.Call(C_set_cuts, before, NULL))
  code
}

# Whether the `values` from cuts are those of the Hessian. A pass takes all corners from one side
# only if its seed reaches all of them. Cuts can separate corners that together make a smooth
# function, such as those of `pmax(x[i], 0) + log1p(exp(-abs(x[i])))` at 0. So this compares the
# product of the Hessian and one direction with a pass that has no cuts.
is_true_hessian <- function(keys, values, slope, inputs) {
  size <- length(slope)
  direction <- cast_tensor(sin(cast_tensor(number_elements(slope), "float32")), dtype_of(slope))
  expected <- cast_tensor(
    join_elements(compute_gradients(slope, inputs, direction, FALSE)), NULL, "cpu"
  )
  values <- cast_tensor(tch_detach(values), NULL, "cpu")
  multiply <- function(values, x) {
    tch_mv(new_sparse(keys, values, c(size, size)), cast_tensor(x, NULL, "cpu"))
  }
  share <- if (all(vapply(inputs, dtype_of, "") == "float64")) 1e-10 else 1e-4
  slack <- share * multiply(abs(values), abs(direction))
  as.logical(all(tch_le(abs(multiply(values, direction) - expected), slack)))
}
