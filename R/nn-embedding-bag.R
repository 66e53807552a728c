#' Bags of embeddings
#'
#' These look up rows, as [tch_embedding()] does, and give the sum, mean or maximum of each *bag* of
#' them. An empty bag gives zeros. The module is called as
#' `layer(input, offsets = NULL, per_sample_weights = NULL)`.
#'
#' @param input Rows of `weight`, counted from 1: a matrix with a bag in each row, or a vector of
#'   all bags, one after another.
#' @param weight A matrix.
#' @param offsets For a vector, how many elements come before each bag. The first is 0.
#' @param mode `"mean"`, `"sum"` or `"max"`.
#' @param per_sample_weights For a sum, a factor for each element of `input`.
#' @param include_last_offset Whether `offsets` ends with the length of `input`.
#' @param padding_idx A row, counted from 1, that is left out of its bags.
#' @inheritParams nn_layers
#' @return A module, or a tensor with a row for each bag.
#' @examples
#' layer <- nn_embedding_bag(10, 3, mode = "sum")
#' layer(c(1L, 2L, 4L, 5L, 4L), offsets = c(0L, 2L))
#' @export
nn_embedding_bag <- function(num_embeddings, embedding_dim, max_norm = NULL, norm_type = 2,
                             scale_grad_by_freq = FALSE, mode = "mean", sparse = FALSE,
                             include_last_offset = FALSE, padding_idx = NULL, .weight = NULL) {
  check_choice(mode, bag_modes, "mode")
  new_embedding("nn_embedding_bag", "mode")
}

bag_modes <- c("mean", "sum", "max")

layer_forwards$nn_embedding_bag <- function(self, input, offsets = NULL,
                                            per_sample_weights = NULL) {
  tch_embedding_bag(
    input, self$weight, offsets, self$max_norm, self$norm_type, self$scale_grad_by_freq, self$mode,
    self$sparse, per_sample_weights, self$include_last_offset, self$padding_idx
  )
}

# The number of bags, and the bag of each element of `input`.
find_bags <- function(input, offsets, include_last_offset) {
  shape <- shape_of(input)
  if (length(shape) != 1 + is.null(offsets)) {
    abort(
      "shape", "`input` must be a vector with `offsets`, or a matrix without, but has shape ",
      shape_text(shape), "."
    )
  }
  if (is.null(offsets)) {
    return(list(count = shape[1], of = tch_flatten(tch_expand(counts_along(input, 1), shape))))
  }
  offsets <- check_ndim(as_index(offsets, "offsets"), 1, "offsets")
  count <- length(offsets) - include_last_offset
  before <- cast_tensor(offsets, "float64", device_of(input))
  sizes <- tch_diff(tch_cat(list(before, full_beside(before, 1, shape))))
  is_valid <- count > 0 && all(tch_ge(sizes, 0) & tch_eq(sizes, tch_round(sizes))) &&
    all(tch_eq(before[1], 0)) && (!include_last_offset || all(tch_eq(sizes[count + 1], 0)))
  if (!is_valid) {
    abort(
      "value", "`offsets` must count the elements before each bag: from 0, never falling, and ",
      if (include_last_offset) "ending with" else "up to", " the length of `input`, which is ",
      shape, "."
    )
  }
  places <- tch_arange(shape, dtype = "float64", device = device_of(input))
  list(count = count, of = tch_searchsorted(before, places, right = TRUE) - 1L)
}

#' @rdname nn_embedding_bag
#' @export
tch_embedding_bag <- function(input, weight, offsets = NULL, max_norm = NULL, norm_type = 2,
                              scale_grad_by_freq = FALSE, mode = "mean", sparse = FALSE,
                              per_sample_weights = NULL, include_last_offset = FALSE,
                              padding_idx = NULL) {
  refuse_unless(isFALSE(sparse), "sparse")
  check_choice(mode, bag_modes, "mode")
  check_flag(include_last_offset, "include_last_offset")
  input <- as_index(input, "input")
  found <- tch_embedding(tch_flatten(input), weight, NULL, max_norm, norm_type, scale_grad_by_freq)
  rows <- wide_float(found)
  input <- cast_tensor(input, NULL, device_of(rows))
  bags <- find_bags(input, offsets, include_last_offset)
  if (!is.null(per_sample_weights)) {
    if (mode != "sum") abort("argument", "`per_sample_weights` needs `mode = \"sum\"`.")
    check_shape_is(per_sample_weights, shape_of(input), "per_sample_weights")
    factors <- .Call(C_operands, list(rows, per_sample_weights), "weight, per_sample_weights")[[2]]
    rows <- tch_mul(rows, reshape_tensor(factors, c(length(input), 1)))
  }
  # Padding goes to one more bag, which is dropped.
  of <- bags$of
  if (!is.null(padding_idx)) {
    check_whole(padding_idx, "padding_idx", 1, input_shape(weight, "weight")[1])
    of <- tch_where(tch_eq(tch_flatten(input), padding_idx), as.integer(bags$count + 1), of)
  }
  result <- full_beside(rows, c(bags$count + 1, shape_of(rows)[2]), 0)
  if (mode == "max") {
    places <- tch_expand(tch_unsqueeze(of, 2), shape_of(rows))
    result <- tch_scatter_reduce(result, 1, places, rows, "amax", include_self = FALSE)
  } else {
    tch_index_add_(result, 1, of, rows)
  }
  if (mode == "mean") {
    counts <- tch_index_add_(full_beside(rows, c(bags$count + 1, 1), 0), 1, of, 1)
    result <- tch_div(result, tch_clamp_min(counts, 1))
  }
  rounded_like(tch_clone(tch_narrow(result, 1, 1, bags$count)), list(found))
}
