#' Transformers
#'
#' PyTorch's encoder and decoder layers, stacks of them, and the whole model of an encoder and a
#' decoder. [nn_attention] describes the shapes and the masks. The modules are called as:
#'
#' ```
#' encoder_layer(src, src_mask = NULL, src_key_padding_mask = NULL, is_causal = FALSE)
#' encoder(src, mask = NULL, src_key_padding_mask = NULL, is_causal = FALSE)
#' decoder_layer(tgt, memory, tgt_mask = NULL, memory_mask = NULL,
#'               tgt_key_padding_mask = NULL, memory_key_padding_mask = NULL,
#'               tgt_is_causal = FALSE, memory_is_causal = FALSE)
#' transformer(src, tgt, src_mask = NULL, tgt_mask = NULL, memory_mask = NULL,
#'             src_key_padding_mask = NULL, tgt_key_padding_mask = NULL,
#'             memory_key_padding_mask = NULL, src_is_causal = FALSE,
#'             tgt_is_causal = FALSE, memory_is_causal = FALSE)
#' ```
#'
#' A decoder is called like its layers. The `$layers` of a stack are copies of the given one, so
#' they start from the same values; `$reset_parameters()` draws new values for each.
#' `transformer$generate_square_subsequent_mask(sz)` gives the mask that `tgt_is_causal` stands for.
#'
#' @param d_model The number of features.
#' @param nhead The number of heads, which share the features.
#' @param dim_feedforward The width of the hidden layer.
#' @inheritParams nn_attention
#' @param activation `"relu"`, `"gelu"` or a function.
#' @param layer_norm_eps The `eps` of the normalisations.
#' @param norm_first Whether those come before attention and the hidden layer, instead of after.
#' @param encoder_layer,decoder_layer A module to repeat.
#' @param num_layers,num_encoder_layers,num_decoder_layers The number of layers.
#' @param norm A module that follows the last layer, or `NULL`.
#' @param custom_encoder,custom_decoder A module to use in place of the stack, or `NULL`.
#' @return A module.
#' @examples
#' layer <- nn_transformer_encoder_layer(8, 2, dim_feedforward = 16, batch_first = TRUE)
#' nn_transformer_encoder(layer, 3)(tch_randn(3, 5, 8), is_causal = TRUE)$shape
#'
#' model <- nn_transformer(8, 2, 1, 1, dim_feedforward = 16)
#' model(tch_randn(5, 3, 8), tch_randn(4, 3, 8), tgt_is_causal = TRUE)$shape
#' @export
nn_transformer <- function(d_model = 512, nhead = 8, num_encoder_layers = 6, num_decoder_layers = 6,
                           dim_feedforward = 2048, dropout = 0.1, activation = "relu",
                           custom_encoder = NULL, custom_decoder = NULL, layer_norm_eps = 1e-5,
                           batch_first = FALSE, norm_first = FALSE, bias = TRUE) {
  encoder <- check_module(custom_encoder, "custom_encoder", TRUE)
  decoder <- check_module(custom_decoder, "custom_decoder", TRUE)
  activation <- check_activation(activation)
  settings <- mget(names(formals(nn_transformer_encoder_layer)), environment())
  make_stack <- function(stack, layer, count) {
    stack(do.call(layer, settings), count, nn_layer_norm(d_model, layer_norm_eps, bias = bias))
  }
  # If the activation is a module, each layer has its own copy, and the transformer itself keeps
  # none.
  if (is_module(activation)) activation <- NULL
  custom_encoder <- custom_decoder <- NULL
  self <- new_layer("nn_transformer", checked = "activation")
  self$encoder <- encoder %||%
    make_stack(nn_transformer_encoder, nn_transformer_encoder_layer, num_encoder_layers)
  self$decoder <- decoder %||%
    make_stack(nn_transformer_decoder, nn_transformer_decoder_layer, num_decoder_layers)
  draw_matrices(self)
  self
}

draw_matrices <- function(module) {
  for (x in module$parameters) if (ndim_of(x) > 1) nn_init_xavier_uniform_(x)
}

layer_resets$nn_transformer <- function(self) {
  for (child in children_of(self)) child$reset_parameters()
  draw_matrices(self$.self)
}

layer_forwards$nn_transformer <- function(self, src, tgt, src_mask = NULL, tgt_mask = NULL,
                                          memory_mask = NULL, src_key_padding_mask = NULL,
                                          tgt_key_padding_mask = NULL,
                                          memory_key_padding_mask = NULL, src_is_causal = FALSE,
                                          tgt_is_causal = FALSE, memory_is_causal = FALSE) {
  memory <- self$encoder(src, src_mask, src_key_padding_mask, src_is_causal)
  self$decoder(
    tgt, memory, tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask,
    tgt_is_causal, memory_is_causal
  )
}

layer_methods$nn_transformer <- list(
  generate_square_subsequent_mask = function(state, sz, device = "cpu", dtype = NULL) {
    tch_triu(tch_full(rep(check_count(sz, "sz"), 2), -Inf, dtype, device = device), 1)
  }
)

# tch_relu() and tch_gelu() are kept as their names, so that a saved layer holds no code.
check_activation <- function(activation) {
  if (identical(activation, tch_relu)) return("relu")
  if (identical(activation, tch_gelu)) return("gelu")
  if (is.function(activation)) return(activation)
  check_choice(activation, c("relu", "gelu"), "activation")
}

# `attentions` names the layer's attention modules. Each of them gets a normalisation layer, and so
# does the hidden layer.
new_transformer_layer <- function(kind, attentions, frame = parent.frame()) {
  frame$activation <- check_activation(frame$activation)
  self <- new_layer(kind, frame, "activation")
  check_divides(self, "nhead", "d_model")
  width <- self$d_model
  for (name in attentions) {
    self[[name]] <- nn_multihead_attention(width, self$nhead, self$dropout, self$bias,
      batch_first = self$batch_first
    )
  }
  self$linear1 <- nn_linear(width, self$dim_feedforward, self$bias)
  self$linear2 <- nn_linear(self$dim_feedforward, width, self$bias)
  for (name in paste0("norm", seq_len(length(attentions) + 1))) {
    self[[name]] <- nn_layer_norm(width, self$layer_norm_eps, bias = self$bias)
  }
  self
}

# Adds what `branch` makes of `x` to `x`.
add_residual <- function(self, x, norm, branch) {
  run <- function(x) tch_dropout(branch(x), self$dropout, self$training)
  if (self$norm_first) x + run(norm(x)) else norm(x + run(x))
}

# The keys and values are `memory`, or if that is NULL the queries.
add_attention <- function(self, x, norm, attention, memory, mask, padding_mask, is_causal) {
  add_residual(self, x, norm, function(x) {
    keys <- memory %||% x
    attention(x, keys, keys, padding_mask, FALSE, mask, is_causal = is_causal %||% FALSE)[[1]]
  })
}

add_hidden_layer <- function(self, x, norm) {
  activation <- self$activation
  if (is.character(activation)) activation <- if (activation == "gelu") tch_gelu else tch_relu
  add_residual(self, x, norm, function(x) {
    self$linear2(tch_dropout(activation(self$linear1(x)), self$dropout, self$training))
  })
}

#' @rdname nn_transformer
#' @export
nn_transformer_encoder_layer <- function(d_model, nhead, dim_feedforward = 2048, dropout = 0.1,
                                         activation = "relu", layer_norm_eps = 1e-5,
                                         batch_first = FALSE, norm_first = FALSE, bias = TRUE) {
  new_transformer_layer("nn_transformer_encoder_layer", "self_attn")
}

layer_forwards$nn_transformer_encoder_layer <- function(self, src, src_mask = NULL,
                                                        src_key_padding_mask = NULL,
                                                        is_causal = FALSE) {
  x <- add_attention(
    self, as_tensor(src, "src"), self$norm1, self$self_attn, NULL, src_mask, src_key_padding_mask,
    is_causal
  )
  add_hidden_layer(self, x, self$norm2)
}

#' @rdname nn_transformer
#' @export
nn_transformer_decoder_layer <- function(d_model, nhead, dim_feedforward = 2048, dropout = 0.1,
                                         activation = "relu", layer_norm_eps = 1e-5,
                                         batch_first = FALSE, norm_first = FALSE, bias = TRUE) {
  new_transformer_layer("nn_transformer_decoder_layer", c("self_attn", "multihead_attn"))
}

layer_forwards$nn_transformer_decoder_layer <- function(self, tgt, memory, tgt_mask = NULL,
                                                        memory_mask = NULL,
                                                        tgt_key_padding_mask = NULL,
                                                        memory_key_padding_mask = NULL,
                                                        tgt_is_causal = FALSE,
                                                        memory_is_causal = FALSE) {
  x <- add_attention(
    self, as_tensor(tgt, "tgt"), self$norm1, self$self_attn, NULL, tgt_mask, tgt_key_padding_mask,
    tgt_is_causal
  )
  x <- add_attention(
    self, x, self$norm2, self$multihead_attn, as_tensor(memory, "memory"), memory_mask,
    memory_key_padding_mask, memory_is_causal
  )
  add_hidden_layer(self, x, self$norm3)
}

# Makes a stack of copies of the layer in the argument `arg`. That layer itself is no part of the
# stack. `norm` is assigned last, so that its keys come after those of the copies.
new_layer_stack <- function(kind, arg, frame = parent.frame()) {
  layer <- check_module(get(arg, frame), arg)
  norm <- check_module(frame$norm, "norm", TRUE)
  frame[[arg]] <- frame$norm <- NULL
  self <- new_layer(kind, frame, arg)
  count <- check_whole(self$num_layers, "num_layers", 1, 1000)
  self$layers <- nn_module_list(lapply(seq_len(count), function(k) layer$clone()))
  self$norm <- norm
  self
}

run_layer_stack <- function(self, x, ...) {
  for (layer in as.list(self$layers)) x <- layer(x, ...)
  if (is.null(self$norm)) x else self$norm(x)
}

#' @rdname nn_transformer
#' @export
nn_transformer_encoder <- function(encoder_layer, num_layers, norm = NULL) {
  new_layer_stack("nn_transformer_encoder", "encoder_layer")
}

layer_forwards$nn_transformer_encoder <- function(self, src, mask = NULL,
                                                  src_key_padding_mask = NULL, is_causal = FALSE) {
  run_layer_stack(self, src, mask, src_key_padding_mask, is_causal)
}

#' @rdname nn_transformer
#' @export
nn_transformer_decoder <- function(decoder_layer, num_layers, norm = NULL) {
  new_layer_stack("nn_transformer_decoder", "decoder_layer")
}

layer_forwards$nn_transformer_decoder <- function(self, tgt, ...) run_layer_stack(self, tgt, ...)
