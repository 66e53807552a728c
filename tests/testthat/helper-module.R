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
