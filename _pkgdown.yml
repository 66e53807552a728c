destination: build/site

template:
  bootstrap: 5

articles:
  - title: Guides
    navbar: ~
    contents:
      [tensors, indexing, likelihoods, random-effects, sampling, autograd, networks, compile, sparse,
       files, c-interface, differences]

reference:
  - title: Start here
    contents: [ctensor-package, ctensor-object, ctensor-limits]
  - title: Making, printing and converting tensors
    contents:
      [tensor, tch_factories, tch_sequences, tch_random, tch_poisson, print.ctensor,
       ctensor-conversion]
  - title: R's own functions on tensors
    contents:
      [ctensor-operators, ctensor-summaries, ctensor-indexing, ctensor-names, ctensor-arranging,
       ctensor-statistics, ctensor-algebra, plot.ctensor]
  - title: Elementwise functions
    contents:
      [tch_arithmetic, tch_exponential, tch_trigonometric, tch_special, tch_rounding, tch_selection,
       tch_comparison, tch_equal, tch_logic, tch_fill_]
  - title: Reductions and order
    contents:
      [tch_sum, tch_max, tch_var, tch_softmax, tch_nansum, tch_cumsum, tch_sort, tch_unique,
       tch_histogram]
  - title: Shapes and elements
    contents: [tch_views, tch_joining, tch_indexing, tch_take, tch_tril]
  - title: Linear algebra
    contents:
      [tch_matmul, tch_einsum, tch_solve, tch_decompositions, tch_lu_factor, tch_matrix_exp,
       tch_cdist, tch_normalize]
  - title: Complex numbers and spectra
    contents: [ctensor-complex, tch_fft, tch_stft]
  - title: Sparse tensors
    contents: [tch_sparse]
  - title: Gradients
    contents: [tch_autograd, tch_jacobian, tch_jvp, tch_function, tch_register_hook, tch_gradcheck]
  - title: Compiling and vectorising
    contents: [tch_compile, tch_vmap]
  - title: Derivatives of plain R functions
    contents: [tch_lift, tch_objective]
  - title: Maximum likelihood and mixed models
    contents:
      [tch_mle, tch_constrained, confint.ctensor_mle, profile.ctensor_mle, anova.ctensor_mle,
       update.ctensor_mle, tch_derive, tidy.ctensor_mle]
  - title: Posterior samples
    contents: [tch_sample, summary.ctensor_sample, as_draws.ctensor_sample]
  - title: Distributions
    contents: [tch_densities, tch_probabilities, tch_lbeta, tch_dgmrf, distr]
  - title: Training a network
    contents: [nn_fit, predict.ctensor_fit]
  - title: Modules
    contents: [nn_module, ctensor-module, nn_sequential, nn_init, nn_utils, nn_quantize]
  - title: Layers as modules
    contents:
      [nn_layers, nn_activation, nn_convolution, nn_pooling, nn_normalization, nn_recurrent,
       nn_utils_rnn, nn_attention, nn_transformer, nn_embedding_bag, nn_losses]
  - title: Layers as functions
    contents:
      [tch_layers, tch_activation, tch_more_activations, tch_convolution, tch_pooling,
       tch_interpolate, tch_lstm, tch_losses, tch_more_losses]
  - title: Optimizers and schedules
    contents: [tch_optimizers, tch_lbfgs, lr_schedules]
  - title: Data in batches
    contents: [dataset, dataloader, sampler]
  - title: Files
    contents: [tch_read_csv, tch_write_csv, tch_npy, tch_safetensors, tch_read_t7]
  - title: GPUs and settings
    contents: [ctensor-cuda, tch_settings]
