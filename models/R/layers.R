# Modules from the weights of a checkpoint.

# A module whose fields are `...`. Its `forward` is saved with it, so that only calls a function
# `run_*()`. Those keep their names, and a saved model runs the code of the release that loads it.
new_module <- function(class, forward, ...) {
  nn_module(class, function(...) set_fields(self, list(...)), forward)(...)
}

# One of ctensor's layers, whose fields are its arguments and parts. Its own constructor would draw
# random weights first, which takes time and moves R's random stream.
layer_with <- function(kind, ...) {
  session$layers[[kind]] <- session$layers[[kind]] %||% make_constructor(get(kind))
  session$layers[[kind]](list(...))
}

make_constructor <- function(layer) {
  defaults <- lapply(Filter(Negate(is.name), as.list(formals(layer))), eval)
  nn_module(inherit = layer, initialize = function(fields) {
    set_fields(self, utils::modifyList(defaults, fields))
  })
}

set_fields <- function(module, fields) for (name in names(fields)) module[[name]] <- fields[[name]]

# Layers are quantised one by one, so that the whole model is never held in floats.
quantize_layer <- function(layer, weights) {
  if (is.null(weights$bits)) layer else nn_quantize(layer, weights$bits)
}

# Several `names` give one layer whose output joins theirs, which is faster than one product each.
take_linear <- function(weights, names, from, to, bias = TRUE, is_transposed = FALSE) {
  to <- rep_len(to, length(names))
  weight <- take_parameter(weights, paste0(names, ".weight"), lapply(to, c, from), is_transposed)
  quantize_layer(layer_with("nn_linear",
    in_features = from, out_features = sum(to), weight = weight,
    bias = if (bias) take_parameter(weights, paste0(names, ".bias"), as.list(to))
  ), weights)
}

take_embedding <- function(weights, name, count, width) {
  weight <- take_parameter(weights, paste0(name, ".weight"), c(count, width))
  quantize_layer(layer_with("nn_embedding",
    num_embeddings = count, embedding_dim = width, weight = weight
  ), weights)
}

take_norm <- function(weights, name, width, eps, is_rms = FALSE) {
  layer <- if (is_rms) nn_rms_norm(width, eps) else nn_layer_norm(width, eps)
  layer$weight <- take_parameter(weights, paste0(name, ".weight"), width)
  if (!is_rms) layer$bias <- take_parameter(weights, paste0(name, ".bias"), width)
  layer
}
