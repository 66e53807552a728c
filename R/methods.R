# The `$methods` of a tensor. Each elementwise function is one too.

# `x$name()` calls `tch_name(x)`.
function_methods <- c(
  "addmm", "all", "allclose", "amax", "amin", "any", "argmax", "argmin", "argsort", "as_strided",
  "backward", "bernoulli", "binary_cross_entropy_with_logits", "bincount", "bmm", "broadcast_to",
  "cdist", "cholesky", "cholesky_solve", "chunk", "clone", "coalesce", "copy_", "corrcoef",
  "count_nonzero", "cov", "cross_entropy", "cumprod", "cumsum", "det", "detach", "diag", "diagonal",
  "dot", "dropout", "eigh", "embedding", "empty_like", "equal", "eval", "expand", "fill_",
  "flatten", "flip", "full_like", "gather", "huber_loss", "index_add", "index_add_", "index_put",
  "index_put_", "index_select", "indices", "inverse", "is_tensor", "kron", "kthvalue", "l1_loss",
  "layer_norm", "linear", "log_softmax", "logsumexp", "lstsq", "masked_fill", "masked_fill_",
  "masked_select", "matmul", "max", "mean", "median", "min", "mm", "movedim", "mse_loss",
  "multinomial", "mv", "narrow", "nll_loss", "nnz", "nonzero", "norm", "numel", "one_hot",
  "ones_like", "outer", "pad", "permute", "pinv", "prod", "qr", "quantile", "rand_like",
  "randint_like", "randn_like", "repeat_interleave", "requires_grad_", "reshape", "retain_grad",
  "rms_norm", "roll", "scaled_dot_product_attention", "scatter", "scatter_", "scatter_add",
  "scatter_add_", "searchsorted", "select", "slogdet", "softmax", "solve", "solve_triangular",
  "sort", "split", "squeeze", "std", "sum", "svd", "t", "tensor", "tensordot", "tile", "to_dense",
  "to_dgcmatrix", "to_sparse", "topk", "trace", "transpose", "tril", "triu", "unbind", "unfold",
  "unique", "unsqueeze", "values", "var", "view", "write_csv", "write_npy", "zero_", "zeros_like",
  "binary_cross_entropy", "cosine_similarity", "interpolate", "kl_div", "logsigmoid", "normal_",
  "normalize", "register_hook", "smooth_l1_loss", "uniform_",
  "batch_norm", "group_norm", paste0("conv", 1:3, "d"), paste0("conv_transpose", 1:2, "d"),
  outer(c("max", "avg", "adaptive_max", "adaptive_avg"), paste0("_pool", 1:3, "d"), paste0)
)

# `x$name()` calls `method_name(x)`, which is not exported.
own_methods <- c(
  "bfloat16", "contiguous", "cpu", "cuda", "dim", "double", "float", "half", "int", "is_coalesced",
  "is_contiguous", "is_floating_point", "is_logical", "item", "long", "size", "storage_offset",
  "stride", "to", "type"
)

method_names <- function() c(function_methods, own_methods, elementwise_methods)

# Those that have been used, since to look them all up would slow the loading of the package.
known_methods <- new.env(parent = emptyenv())

find_method <- function(name, package = topenv()) {
  if (!name %in% method_names()) {
    abort("argument", "A tensor has no field or method `", name, "`. See ?`ctensor-object`.")
  }
  known_methods[[name]] <- package[[paste0(if (name %in% own_methods) "method_" else "tch_", name)]]
}
