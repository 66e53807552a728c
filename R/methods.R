# The `$methods` of a tensor. Each elementwise function is one too.

# `x$name()` calls `tch_name(x)`.
function_methods <- c(
  "addbmm", "addmm", "addmv", "addr", "all", "allclose", "amax", "amin", "any", "argmax", "argmin",
  "argsort", "as_strided", "backward", "baddbmm", "batch_norm", "bernoulli", "bernoulli_",
  "binary_cross_entropy", "binary_cross_entropy_with_logits", "bincount", "binomial", "bmm",
  "broadcast_to", "bucketize", "cauchy_", "cdist", "celu", "celu_", "cholesky", "cholesky_inverse",
  "cholesky_solve", "chunk", "clone", "coalesce", "cond", "contrib_sparsemax", "copy_", "corrcoef",
  "cosine_similarity", "count_nonzero", "cov", "cross", "cross_entropy", "ctc_loss", "cummax",
  "cummin", "cumprod", "cumsum", "det", "detach", "diag", "diag_embed", "diagflat", "diagonal",
  "diff", "dist", "dot", "dropout", "eig", "eigh", "eigvals", "eigvalsh", "embedding",
  "embedding_bag", "empty_like", "equal", "eval", "expand", "exponential_", "fftshift", "fill_",
  "flatten", "flip", "full_like", "gather", "geometric_", "glu", "group_norm", "gru",
  "gumbel_softmax", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_", "histc",
  "histogram", "huber_loss", "ifftshift", "index_add", "index_add_", "index_copy", "index_copy_",
  "index_fill", "index_fill_", "index_put", "index_put_", "index_select", "indices", "interpolate",
  "inverse", "is_tensor", "isin", "kl_div", "kron", "kthvalue", "l1_loss", "layer_norm", "linear",
  "log_softmax", "logcumsumexp", "logdet", "logsigmoid", "logsumexp", "lstm", "lstsq", "lu_factor",
  "lu_solve", "masked_fill", "masked_fill_", "masked_scatter", "masked_scatter_", "masked_select",
  "matmul", "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "max", "mean", "median",
  "min", "mish", "mm", "mode", "movedim", "mse_loss", "multinomial", "mv", "nanmean", "nanmedian",
  "nanquantile", "nansum", "narrow", "nll_loss", "nnz", "nonzero", "norm", "normal_", "normalize",
  "numel", "one_hot", "ones_like", "outer", "pad", "pairwise_distance", "permute", "pinv",
  "poisson", "poisson_nll_loss", "prelu", "prod", "qr", "quantile", "rand_like", "randint_like",
  "randn_like", "register_hook", "relu6", "repeat_interleave", "requires_grad_", "reshape",
  "retain_grad", "rms_norm", "roll", "rot90", "rrelu", "rrelu_", "scaled_dot_product_attention",
  "scatter", "scatter_", "scatter_add", "scatter_add_", "scatter_reduce", "scatter_reduce_",
  "searchsorted", "select", "selu", "selu_", "slogdet", "smooth_l1_loss", "softmax", "softmin",
  "softshrink", "softsign", "solve", "solve_triangular", "sort", "split", "squeeze", "std", "stft",
  "sum", "svd", "svdvals", "t", "take", "take_along_dim", "tanhshrink", "tensor", "tensordot",
  "threshold", "threshold_", "tile", "to_dense", "to_dgcmatrix", "to_sparse", "topk", "trace",
  "transpose", "trapezoid", "tril", "triplet_margin_loss", "triplet_margin_with_distance_loss",
  "triu", "unbind", "unflatten", "unfold", "uniform_", "unique", "unique_consecutive", "unsqueeze",
  "values", "var", "view", "write_csv", "write_npy", "zero_", "zeros_like",
  outer(c("fft", "ifft", "rfft", "irfft"), c("", "2", "n"), paste0),
  paste0("conv", 1:3, "d"), paste0("conv_transpose", 1:2, "d"),
  outer(c("max", "avg", "adaptive_max", "adaptive_avg"), paste0("_pool", 1:3, "d"), paste0)
)

# `x$name()` calls `method_name(x)`, which is not exported.
own_methods <- c(
  "bfloat16", "bool", "byte", "char", "contiguous", "cpu", "cuda", "detach_", "dim", "double",
  "element_size", "expand_as", "float", "half", "int", "is_coalesced", "is_contiguous",
  "is_floating_point", "is_logical", "item", "long", "polygamma", "repeat", "short", "size",
  "squeeze_", "storage_offset", "stride", "to", "type", "type_as", "unsqueeze_", "view_as"
)

method_names <- function() c(function_methods, own_methods, elementwise_methods)

# The methods that have been used so far. To look them all up at the start would slow the loading of
# the package.
known_methods <- new.env(parent = emptyenv())

find_method <- function(name, package = topenv()) {
  if (!name %in% method_names()) {
    abort("argument", "A tensor has no field or method `", name, "`. See ?`ctensor-object`.")
  }
  known_methods[[name]] <- package[[paste0(if (name %in% own_methods) "method_" else "tch_", name)]]
}
