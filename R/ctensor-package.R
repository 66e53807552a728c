#' ctensor: fast tensors that behave like R arrays
#'
#' One rule decides what a function does. A base R verb on a tensor gives what base R gives on the
#' same array, or an error. A `tch_*` function or a `$method()` gives what PyTorch gives, except
#' that every dimension and position counts from 1.
#'
#' The main exception is that two tensors of different shapes broadcast, as in PyTorch: a vector
#' runs along each row of a matrix, where base R runs it down the columns. Also, doubles become
#' float32 unless you ask for float64. `vignette("differences", "ctensor")` lists the rest.
#'
#' @section Where to look:
#' * Making tensors: [tensor()], [tch_factories], [tch_sequences], [tch_random], [tch_poisson()].
#' * The object and its methods: [ctensor-object]. Back to R: [ctensor-conversion].
#' * Printing: [print.ctensor()]. Names: [ctensor-names].
#' * R's operators and mathematical functions: [ctensor-operators], [ctensor-summaries].
#' * Elementwise: [tch_arithmetic], [tch_exponential], [tch_trigonometric], [tch_special],
#'   [tch_activation], [tch_rounding], [tch_selection], [tch_comparison], [tch_logic],
#'   [tch_equal()], [tch_fill_()].
#' * Reductions: [tch_sum()], [tch_max()], [tch_var()], [tch_softmax()], [tch_nansum()].
#' * R's verbs: [ctensor-indexing], [ctensor-arranging], [ctensor-statistics], [ctensor-algebra],
#'   [plot.ctensor()]. For the others, see `vignette("differences", "ctensor")`.
#' * Shapes and elements: [tch_views], [tch_joining], [tch_indexing], [tch_take()], [tch_tril()].
#' * Order: [tch_sort()], [tch_unique()], [tch_histogram()], [tch_cumsum()].
#' * Linear algebra: [tch_matmul()], [tch_einsum()], [tch_solve()], [tch_decompositions],
#'   [tch_lu_factor()], [tch_matrix_exp()], [tch_cdist()].
#' * Complex numbers and spectra: [ctensor-complex], [tch_fft()], [tch_stft()].
#' * Gradients: [tch_autograd], [tch_jacobian()], [tch_function()], [tch_gradcheck()],
#'   [tch_objective()], [tch_jvp()]. A function of one case for many: [tch_vmap()].
#' * Functions written in plain R: [tch_lift()], [tch_mle()], [tch_constrained()],
#'   [confint.ctensor_mle()], [profile.ctensor_mle()], [anova.ctensor_mle()], [tch_derive()],
#'   [update.ctensor_mle()], [tidy.ctensor_mle()], [tch_sample()],
#'   [summary.ctensor_sample()], [as_draws.ctensor_sample()].
#' * Distributions: [tch_densities], [tch_probabilities], [tch_lbeta()], and as objects [distr].
#' * Speed for small tensors and whole steps: [tch_compile()].
#' * Images: [tch_convolution], [tch_pooling].
#' * Training: [tch_layers], [tch_losses], [tch_optimizers],
#'   [tch_lbfgs()], [lr_schedules], [tch_register_hook()], [tch_normalize()], [tch_interpolate()].
#' * Networks: [nn_fit()], [predict.ctensor_fit()], [nn_module()], [ctensor-module],
#'   [nn_sequential()], [nn_init], [nn_quantize()].
#' * Data in batches: [dataset()], [dataloader()], [sampler()].
#' * Layers as modules: [nn_layers], [nn_convolution], [nn_pooling], [nn_normalization],
#'   [nn_activation], [nn_recurrent] (with [tch_lstm()]), [nn_attention], [nn_losses],
#'   [nn_transformer()], [nn_embedding_bag()]. For those: [nn_utils_rnn], [nn_utils],
#'   [tch_more_activations], [tch_more_losses].
#' * Files: [tch_read_csv()], [tch_write_csv()], [tch_npy], [tch_safetensors], [tch_read_t7()].
#'   From C and C++: `vignette("c-interface", "ctensor")`.
#' * GPUs: [ctensor-cuda]. Sparse tensors: [tch_sparse], [tch_dgmrf()].
#' * Threads, memory and the default dtype: [tch_settings].
#' * Sizes, costs, failures and interrupts: [ctensor-limits].
#'
#' @section Errors:
#' Every error has the class `ctensor_error` and one of `ctensor_error_argument`, `_shape`,
#' `_dtype`, `_value`, `_index`, `_device`, `_memory`, `_file`, `_gradient` and `_unsupported`.
#' The exceptions are R's own errors for a missing or unknown argument.
#'
#' @section Options:
#' `ctensor.fuse`: by default, an elementwise operation on a large tensor is put off until its
#' values are needed, so that a chain of them makes one pass over memory. `FALSE` computes each at
#' once. The results are the same to the bit. [print.ctensor()], [tch_write_csv()] and [tch_mle()]
#' have the other options.
#'
#' @useDynLib ctensor, .registration = TRUE, .fixes = "C_"
#' @importFrom methods setOldClass
#' @keywords internal
"_PACKAGE"

# Unless the class is registered, deparse() fails on a tensor in R 4.2. The condition is for
# roxygen2, which runs this code outside a namespace.
if (isNamespace(topenv())) setOldClass("ctensor")

.onLoad <- function(libname, pkgname) {
  .Call(C_start, topenv())
  load_dtype_info()
  setHook(packageEvent("Matrix", "onLoad"), register_with_matrix)
  if (isNamespaceLoaded("Matrix")) register_with_matrix()
  wanted <- Sys.getenv("CTENSOR_INSTRUCTION_SET")
  if (nzchar(wanted)) .Call(C_instruction_set, list(wanted))
}
