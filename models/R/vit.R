# The vision transformer, which takes the patches of an image as its tokens.

vit_defaults <- list(
  hidden_size = 768, num_hidden_layers = 12, num_attention_heads = 12, intermediate_size = 3072,
  hidden_act = "gelu", hidden_dropout_prob = 0, attention_probs_dropout_prob = 0,
  layer_norm_eps = 1e-12, image_size = c(224, 224), patch_size = c(16, 16), num_channels = 3,
  qkv_bias = TRUE
)

forward_vit <- function(pixels) run_vit(self, pixels)

run_vit <- function(self, pixels) {
  size <- self$image_size
  if (length(dim(pixels)) != 4 || any(dim(pixels)[3:4] != size)) {
    stop("`pixels` must be images x channels x ", size[1], " x ", size[2], ".", call. = FALSE)
  }
  patches <- tch_transpose(tch_flatten(self$patches(pixels), 3), 2, 3)
  x <- tch_cat(list(tch_expand(self$first_token, c(nrow(pixels), 1, self$width)), patches), 2)
  x <- drop_out(x + self$positions, self$dropout * self$training)
  for (block in self$blocks) x <- block(x)
  self$last_norm(x)
}

vit_body <- function(settings, weights) {
  width <- settings$hidden_size
  size <- rep_len(settings$image_size, 2)
  patch <- rep_len(settings$patch_size, 2)
  norm <- function(name) take_norm(weights, name, width, settings$layer_norm_eps)
  blocks <- lapply(seq_len(settings$num_hidden_layers) - 1, function(i) {
    at <- function(...) paste0("encoder.layer.", i, ".", ...)
    projections <- at("attention.attention.", c("query", "key", "value"))
    transformer_block(
      attention_norm = norm(at("layernorm_before")),
      qkv = take_linear(weights, projections, width, width, settings$qkv_bias),
      out = take_linear(weights, at("attention.output.dense"), width, width),
      hidden_norm = norm(at("layernorm_after")),
      up = take_linear(weights, at("intermediate.dense"), width, settings$intermediate_size),
      down = take_linear(weights, at("output.dense"), settings$intermediate_size, width),
      heads = settings$num_attention_heads, activation = settings$hidden_act, is_norm_first = TRUE,
      dropout = c(settings$attention_probs_dropout_prob, rep(settings$hidden_dropout_prob, 2))
    )
  })
  part <- function(name, shape) take_parameter(weights, paste0("embeddings.", name), shape)
  channels <- settings$num_channels
  new_module("image_transformer", forward_vit,
    patches = layer_with("nn_conv2d",
      in_channels = channels, out_channels = width, kernel_size = patch, stride = patch,
      weight = part("patch_embeddings.projection.weight", c(width, channels, patch)),
      bias = part("patch_embeddings.projection.bias", width)
    ),
    first_token = part("cls_token", c(1, 1, width)),
    positions = part("position_embeddings", c(1, prod(size %/% patch) + 1, width)),
    blocks = blocks, last_norm = norm("layernorm"), width = width, channels = channels,
    image_size = size, dropout = settings$hidden_dropout_prob
  )
}

vit_architecture <- function() {
  list(
    class = "ViT", input = "image", prefix = "vit.", defaults = vit_defaults,
    implemented = list(hidden_act = activation_names, is_causal = FALSE),
    heads = c(Model = "none", ForImageClassification = "classes"),
    body = vit_body, pooling = "cls", spare = "^pooler[.]",
    classifier = function(settings, weights, count) {
      take_linear(weights, "classifier", settings$hidden_size, count)
    }
  )
}
