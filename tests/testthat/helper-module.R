# Modules are made on the CPU.
placed <- function(module, dtype = NULL) module$to(dtype, test_device)

values_of <- function(module) lapply(module$state_dict(), as.array)

small_network <- function() {
  placed(nn_sequential(
    nn_linear(4, 8), nn_batch_norm1d(8), nn_gelu(), nn_dropout(0.2), nn_linear(8, 3)
  ))
}

fit_iris <- function(model = small_network(), ...) {
  nn_fit(model, iris[1:4], iris$Species, ..., verbose = FALSE)
}

# These two have twins in tools/record_modules.py. Their hooks are saved, so they live apart from
# the variables of the tests.

on_packed <- function(module, lengths) {
  module$register_forward_pre_hook(function(module, args) {
    first <- module$batch_first
    c(list(nn_utils_rnn_pack_padded_sequence(args[[1]], lengths, first, FALSE)), args[-1])
  })
  module$register_forward_hook(function(module, args, output) {
    list(nn_utils_rnn_pad_packed_sequence(output[[1]], module$batch_first)[[1]], output[[2]])
  })
  module
}

on_logits <- function(module) {
  module$register_forward_pre_hook(function(module, args) {
    c(list(tch_log_softmax(args[[1]], -1)), args[-1])
  })
  module
}

environment(on_packed) <- environment(on_logits) <- asNamespace("ctensor")
