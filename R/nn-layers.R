#' Basic layers
#'
#' Modules for the functions of [tch_layers], with PyTorch's parameters and initial values.
#' `nn_dropout()` drops elements and `nn_dropout2d()` whole channels, only while `$training`.
#' `nn_flatten()` keeps the first dimension, `nn_unflatten()` splits one, and
#' `nn_identity()` returns its input.
#'
#' @param in_features,out_features The last size of the input and of the result.
#' @param bias Whether a bias is added.
#' @param num_embeddings,embedding_dim The number of rows and their length.
#' @param padding_idx A row, counted from 1, that starts at zero and gets no gradient.
#' @param max_norm,norm_type,scale_grad_by_freq As for [tch_embedding()].
#' @param sparse Only `FALSE` is supported.
#' @param .weight The rows to start from.
#' @param p The probability of dropping.
#' @param inplace Has no effect: the input is never changed.
#' @param start_dim,end_dim The first and last dimension to merge.
#' @param dim,unflattened_size The dimension to split, and its new sizes, of which one may be -1.
#' @param ... Ignored.
#' @return A module.
#' @seealso [nn_module()], [nn_convolution], [nn_pooling], [nn_normalization], [nn_activation],
#'   [nn_recurrent], [nn_attention], [nn_transformer()], [nn_embedding_bag()], [nn_losses].
#' @examples
#' model <- nn_sequential(nn_embedding(26, 4), nn_flatten(), nn_dropout(0.1), nn_linear(12, 2))
#' model(rbind(c(3L, 1L, 20L)))
#' @name nn_layers
NULL

#' @rdname nn_layers
#' @export
nn_linear <- function(in_features, out_features, bias = TRUE) {
  self <- new_layer("nn_linear")
  with_parameters(self, weight = c(out_features, in_features), bias = if (bias) out_features)
}

layer_forwards$nn_linear <- function(self, input) tch_linear(input, self$weight, self$bias)
layer_resets$nn_linear <- reset_affine

#' @rdname nn_layers
#' @export
nn_embedding <- function(num_embeddings, embedding_dim, padding_idx = NULL, max_norm = NULL,
                         norm_type = 2, scale_grad_by_freq = FALSE, sparse = FALSE,
                         .weight = NULL) {
  new_embedding("nn_embedding")
}

new_embedding <- function(kind, checked = NULL, frame = parent.frame()) {
  refuse_unless(isFALSE(frame$sparse), "sparse")
  rows <- frame$.weight
  frame$.weight <- NULL
  self <- new_layer(kind, frame, c(checked, "sparse"))
  shape <- c(self$num_embeddings, self$embedding_dim)
  if (!is.null(self$padding_idx)) check_whole(self$padding_idx, "padding_idx", 1, shape[1])
  if (is.null(rows)) return(with_parameters(self, weight = shape))
  check_shape_is(rows, shape, ".weight")
  self$weight <- nn_parameter(rows)
  self
}

layer_forwards$nn_embedding <- function(self, input) {
  tch_embedding(
    input, self$weight, self$padding_idx, self$max_norm, self$norm_type, self$scale_grad_by_freq
  )
}

layer_resets$nn_embedding <- layer_resets$nn_embedding_bag <- function(self) {
  nn_init_normal_(self$weight)
  row <- self$padding_idx
  if (!is.null(row)) with_no_grad(tch_fill_(tch_select(self$weight, 1, row), 0))
}

#' @rdname nn_layers
#' @export
nn_dropout <- function(p = 0.5, inplace = FALSE) new_layer("nn_dropout")

layer_forwards$nn_dropout <- function(self, input) tch_dropout(input, self$p, self$training)

#' @rdname nn_layers
#' @export
nn_dropout2d <- function(p = 0.5, inplace = FALSE) new_layer("nn_dropout2d")

layer_forwards$nn_dropout2d <- function(self, input) {
  input <- check_ndim(as_tensor(input), 4, "input")
  ones <- tch_ones(c(shape_of(input)[1:2], 1, 1), dtype = dtype_of(input), device = input$device)
  input * tch_dropout(ones, self$p, self$training)
}

#' @rdname nn_layers
#' @export
nn_flatten <- function(start_dim = 2, end_dim = -1) new_layer("nn_flatten")

layer_forwards$nn_flatten <- function(self, input) tch_flatten(input, self$start_dim, self$end_dim)

#' @rdname nn_layers
#' @export
nn_unflatten <- function(dim, unflattened_size) new_layer("nn_unflatten")

layer_forwards$nn_unflatten <- function(self, input) {
  tch_unflatten(input, self$dim, self$unflattened_size)
}

#' @rdname nn_layers
#' @export
nn_identity <- function(...) new_layer("nn_identity")

layer_forwards$nn_identity <- function(self, input) input
