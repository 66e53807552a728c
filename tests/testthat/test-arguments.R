# Every exported function and method is called in a way that works, and then with each argument
# replaced by each of many wrong values.

forged_handles <- function() {
  with_pointer <- function(pointer) `attr<-`(tch_ones(2, 2), "ctensor", pointer)
  list(
    structure(list(), class = "ctensor"), with_pointer(C_shape$address),
    with_pointer(methods::new("externalptr")), with_pointer(new.env())
  )
}

# No argument takes these.
never_right <- function() c(forged_handles(), emptyenv())

# Some arguments take some of these.
rarely_right <- function() {
  list(
    NULL, NA, NaN, Inf, -1, 0, 2.5, 1e18, "a", NA_character_, list(1), list(), numeric(), 1:3, 1i,
    sum, tch_ones(0, 2), tch_eye(2, layout = "sparse")
  )
}

# For arguments without a default: by their name, or else a matrix.
usual_arguments <- alist(
  ... = 1, dim = 1, dims = 1, dim0 = 1, dim1 = 2, dimension = 1, n = 2, k = 1, q = 0.5, start = 1,
  end = 3, length = 1, step = 1, high = 3, size = c(2, 2), fill_value = 1, num_samples = 1,
  chunks = 1, repeats = 1, shifts = 1, pad = c(1, 1), split_size_or_sections = 1, stride = 2:1,
  normalized_shape = 2, upper = TRUE, max_norm = 1, index = matrix(1, 2, 2), indices = list(1),
  mask = TRUE, condition = TRUE, file = "file", tensors = list(a = x), vec = 1:2, dtype = "float32",
  f = sum, forward = identity, backward = identity, params = leaf, parameters = leaf,
  outputs = sum(leaf), inputs = leaf, code = 1, batch1 = x$unsqueeze(1), batch2 = x$unsqueeze(1),
  vec1 = 1:2, vec2 = 1:2, boundaries = 1:2, pivots = 1:2, reduce = "sum", sizes = 1:2, p = 0.5
)

usual_arguments[c(
  "in_features", "out_features", "in_channels", "out_channels", "kernel_size", "output_size",
  "num_features", "num_groups", "num_channels", "num_embeddings", "embedding_dim", "input_size",
  "hidden_size", "embed_dim", "num_heads", "d_model", "nhead", "val", "window_length", "row", "col",
  "count"
)] <- 2

special_calls <- alist(
  tch_argmax(x, 1), tch_argmin(x, 1), tch_mle(function(p) sum(p^2), 1),
  tch_constrained(1:2, "ordered"), tch_derive(tch_mle(function(p) sum(p^2), 1), sum),
  tch_sample(function(p) sum(p^2), 1, chains = 1, draws = 5, warmup = 20, verbose = FALSE),
  nn_module(), nn_sequential(nn_relu()), nn_identity(), nn_upsample(2),
  nn_quantize(nn_linear(2, 2)),
  nn_init_calculate_gain("relu"), nn_transformer_encoder_layer(2, 2, 2),
  nn_fit(nn_linear(2, 2), x, x, tch_mse_loss, epochs = 1, verbose = FALSE),
  tch_lstm(x, NULL, list(tch_ones(4, 2), tch_ones(4, 1)), FALSE),
  nn_transformer_decoder_layer(2, 2, 2), nn_transformer(2, 2, 1, 1, 2), nn_unflatten(1, 1:2),
  nn_transformer_encoder(nn_relu(), 1), nn_transformer_decoder(nn_relu(), 1), nn_threshold(0, 1),
  tch_threshold(x, 0, 1), tch_threshold_(x, 0, 1), tch_prelu(x, 1),
  tch_embedding_bag(diag(2) + 1, x),
  tch_ctc_loss(x, 1, 2, 1), nn_init_dirac_(x$unsqueeze(3)), nn_init_sparse_(x, 0.5),
  nn_utils_clip_grad_value_(leaf, 1), nn_utils_rnn_pack_padded_sequence(x, 2:1),
  nn_utils_rnn_pad_sequence(list(x)), nn_utils_rnn_pack_sequence(list(x)),
  nn_utils_rnn_pad_packed_sequence(nn_utils_rnn_pack_sequence(list(x))),
  tch_gru(x, NULL, list(tch_ones(3, 2), tch_ones(3, 1)), FALSE),
  tch_backward(sum(leaf)), tch_retain_grad(leaf), tch_gradcheck(sum, x), tch_einsum("ij", x),
  tch_view(x, 4), tch_reshape(x, 4), tch_permute(x, 2:1), tch_expand(x, c(2, 2)),
  tch_movedim(x, 1, 2), tch_select(x, 1, 1), tch_unfold(x, 1, 1, 1), tch_index_select(x, 1, 1),
  tch_index_add(x, 1, 1:2, x), tch_index_add_(x, 1, 1:2, x), tch_masked_fill(x, TRUE, 0),
  tch_masked_fill_(x, TRUE, 0), tch_fill_(x, 0), tch_index_put(x, list(1), 0),
  tch_index_put_(x, list(1), 0), tch_clamp(x, 0), tch_clamp_(x, 0), tch_dot(1:2, 1:2),
  tch_outer(1:2, 1:2), tch_bmm(x$unsqueeze(1), x$unsqueeze(1)), tch_bincount(1:2), tch_one_hot(1:2),
  tch_embedding(1, x), tch_nll_loss(x, 1:2), tch_bernoulli(0.5), tch_read_csv("x.csv"),
  tch_read_npy("x.npy"), tch_read_safetensors("x.st"), tch_read_t7("x.t7"),
  tch_sparse_coo_tensor(1:2, 1:2), tch_coalesce(s), tch_indices(s), tch_values(s), tch_nnz(s),
  method_is_coalesced(s), method_item(sum(x)), `dim<-.ctensor`(x, 4),
  `names<-.ctensor`(x, NULL), `dimnames<-.ctensor`(x, NULL),
  `[<-.ctensor`(x, 1, value = 0), `[[<-.ctensor`(x, 1, value = 0), `[.ctensor`(x, 1),
  `[[.ctensor`(x, 1), c.ctensor(x, 1), cbind.ctensor(x, 1), rbind.ctensor(x, 1), rep.ctensor(x, 2),
  tch_interpolate(x$unsqueeze(1), 3), tch_register_hook(leaf, identity), lr_step(tch_sgd(leaf), 2),
  lr_cosine_annealing(tch_sgd(leaf), 2), lr_warmup(tch_sgd(leaf)),
  lr_reduce_on_plateau(tch_sgd(leaf)),
  tch_dt(x, 2), tch_pt(x, 2), tch_dnbinom(x, 2, 0.5), tch_dmultinom(x, prob = 1:2),
  tch_conv1d(x, x$unsqueeze(1)), tch_conv2d(tch_ones(1, 2, 2), tch_ones(1, 1, 2, 2)),
  tch_conv3d(tch_ones(1, 1, 2, 2), tch_ones(1, 1, 1, 2, 2)), tch_group_norm(x, 1),
  tch_conv_transpose1d(x, x$unsqueeze(2)), tch_batch_norm(x, x[1, ], x[1, ]),
  tch_conv_transpose2d(tch_ones(1, 2, 2), tch_ones(1, 1, 2, 2)),
  tch_index_copy(x, 1, 1:2, x), tch_index_copy_(x, 1, 1:2, x), tch_index_fill(x, 1, 1, 0),
  tch_index_fill_(x, 1, 1, 0), tch_addmv(1, x, 1:2),
  tch_cross(1:3, 1:3), tch_stft(x, 2, 1), tch_rgamma(2, 1),
  tch_rbeta(2, 1, 1), tch_read_npz("x.npz"), tch_take_along_dim(x, 1), method_repeat(x, 1:2),
  solve.ctensor(x, x), as.character.ctensor(x$long()), sum.ctensor(x),
  dataset(), iterable_dataset(), sampler(), dataset_subset(tensor_dataset(x), 1),
  dataloader(tensor_dataset(x)), dataloader_make_iter(dataloader(tensor_dataset(x))),
  dataloader_next(dataloader_make_iter(dataloader(tensor_dataset(x)))),
  enumerate(dataloader(tensor_dataset(x))), lr_lambda(tch_sgd(leaf), identity),
  lr_multiplicative(tch_sgd(leaf), identity), lr_one_cycle(tch_adam(leaf), 0.1, 10),
  distr_bernoulli(x), distr_categorical(x), distr_chi2(1), distr_gamma(1, 1), distr_normal(x, 1),
  distr_multivariate_normal(x, x),
  distr_mixture_same_family(distr_categorical(x), distr_normal(x, 1))
)

# These are no function, need a GPU, get their arguments from R's parser and dispatch, or are in
# the second test.
unswept <- paste0(
  "^(nn_utils_weight_norm|method_cuda|\\$|chooseOpsMethod|\\.DollarNames|",
  "Ops|Math|Complex|Summary|[-+*/^%]|t?crossprod)"
)

working_call <- function(name) {
  f <- get(name)
  call <- Find(function(call) identical(call[[1]], as.name(name)), special_calls)
  if (!is.null(call)) return(match.call(f, call))
  defaults <- formals(f)
  needed <- names(Filter(function(default) identical(as.character(default), ""), defaults))
  is_method <- endsWith(name, ".ctensor")
  needed <- setdiff(needed, if ("..." %in% needed) c("size", if (is_method) "..."))
  fallback <- if (grepl("bitwise", name)) quote(x$long()) else quote(x)
  if (grepl("^tch_.*pool[23]d", name)) fallback <- quote(x$expand(1, 2, 2, 2))
  values <- lapply(stats::setNames(nm = needed), function(arg) usual_arguments[[arg]] %||% fallback)
  as.call(c(as.name(name), stats::setNames(values, sub("...", "", needed, fixed = TRUE))))
}

# The error of `call`, or NULL.
error_of <- function(call, wrong = NULL) {
  x <- tensor(diag(2) / 2)
  delayedAssign("leaf", tensor(x, requires_grad = TRUE))
  delayedAssign("s", x$to_sparse())
  tryCatch(error = identity, {
    suppressWarnings(eval(call))
    NULL
  })
}

# Lines about the wrong values in that place that gave no ctensor error. `must_fail` and `may_fail`
# are lists of them.
sweep_place <- function(call, place, must_fail, may_fail) {
  call[[place]] <- quote(wrong)
  unlist(Map(function(wrong, is_optional) {
    error <- error_of(call, wrong)
    if (inherits(error, "ctensor_error") || is.null(error) && is_optional) return(NULL)
    value <- if (is.object(wrong)) "a tensor" else substr(deparse1(wrong), 1, 20)
    paste(deparse1(call), value, "->", if (is.null(error)) "no error" else conditionMessage(error))
  }, c(must_fail, may_fail), rep(c(FALSE, TRUE), c(length(must_fail), length(may_fail)))))
}

# They take anything, or ignore it as base R does.
takes_anything <- c(
  "with_enable_grad code", "is_nn_module x", "is_nn_parameter x", "is_nn_buffer x",
  "nn_module parent_env", "dataset parent_env", "iterable_dataset parent_env", "sampler parent_env",
  "dataloader_next completed",
  "tch_is_tensor x", "with_no_grad code", "anyNA.ctensor recursive", "quantile.ctensor names",
  "cbind.ctensor deparse.level", "rbind.ctensor deparse.level", "all.equal.ctensor current",
  "names.ctensor x", "dimnames.ctensor x"
)

test_that("a wrong argument in any place is a ctensor error", {
  skip_unless_large()
  withr::local_dir(withr::local_tempdir())
  withr::local_pdf(NULL)
  withr::local_output_sink(nullfile())
  local_threads(2)
  local_default_dtype("float32")
  tch_write_csv(diag(2), "x.csv")
  tch_write_npy(diag(2), "x.npy")
  tch_write_npz(list(x = 1), "x.npz")
  tch_write_safetensors(list(x = 1), "x.st")
  writeLines("4 1 3 V 1 18 torch.DoubleTensor 0 1", "x.t7")
  methods <- getNamespaceInfo("ctensor", "S3methods")
  names <- c(
    getNamespaceExports("ctensor"), ls(asNamespace("ctensor"), pattern = "^method_"),
    paste0(methods[methods[, 2] == "ctensor", 1], ".ctensor")
  )
  never <- never_right()
  rarely <- rarely_right()
  for (name in grep(unswept, sort(names), value = TRUE, invert = TRUE)) {
    call <- working_call(name)
    expect_null(error_of(call), label = deparse1(call))
    is_method <- grepl("^method_|\\.ctensor$", name)
    unnamed <- which((names(call) %||% character(length(call))) == "")[-1]
    places <- c(as.list(setdiff(names(formals(name)), "...")), unnamed)
    problems <- Map(place = places, is_first = seq_along(places) == 1, function(place, is_first) {
      if (paste(name, place) %in% takes_anything) return(sweep_place(call, place, NULL, rarely))
      # Dispatch gives a method nothing but tensors in the first place.
      if (is_method && is_first) return(sweep_place(call, place, forged_handles(), NULL))
      sweep_place(call, place, never, rarely)
    })
    expect_identical(as.character(unlist(problems)), character())
  }
})

test_that("`tch_*` functions and methods drop names, and give what they give without", {
  names <- c(getNamespaceExports("ctensor"), ls(asNamespace("ctensor"), pattern = "^method_"))
  # These return their argument, or no tensor.
  skipped <- "_$|^tch_(eval|read|write|set|retain|empty|memory|lift|compile|objective|function)"
  names <- grep(skipped, grep("^(tch|method)_", names, value = TRUE), value = TRUE, invert = TRUE)
  names <- setdiff(names, c("tch_rmsprop", "tch_adagrad", "tch_lbfgs", "tch_register_hook"))
  outcome <- function(call, is_named) {
    x <- tensor(matrix(c(2, 1, 1, 3) / 4, 2, dimnames = list(1:2, 3:4)), keep_names = is_named)
    leaf <- tensor(x, requires_grad = TRUE, keep_names = is_named)
    s <- x$to_sparse()
    set.seed(1)
    as_r_values(suppressWarnings(eval(call)))
  }
  for (name in setdiff(names, c("method_cuda", "tch_sgd", "tch_adam", "tch_adamw", "tch_mle"))) {
    call <- working_call(name)
    expect_identical(outcome(call, TRUE), outcome(call, FALSE), label = name)
  }
})

test_that("a wrong operand of an operator or a summary is a ctensor error", {
  operators <- c("+", "-", "*", "/", "^", "%%", "%/%", "%*%", "==", "<", "&")
  others <- c("sum", "max", "range", "all", "log", "round", "signif", "crossprod", "tcrossprod")
  for (name in c(operators, others)) {
    call <- call(name, quote(x), 2)
    expect_null(sweep_place(call, 2, forged_handles(), NULL))
    expect_null(sweep_place(call, 3, never_right(), rarely_right()))
  }
})
