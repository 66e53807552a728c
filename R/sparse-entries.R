# An entry or operation that is given a sparse tensor comes here instead, with its arguments. So the
# functions that are built on those of the two tables below work, and all others fail alike.

sparse_entry <- function(name, arguments) {
  answer <- sparse_entries[[name]]
  if (is.null(answer) && is_sparse(arguments[1][[1]])) answer <- sparse_methods[[name]]
  do.call(answer %||% refuse_sparse, arguments, quote = TRUE)
}

refuse_sparse <- function(..., why = "This does not work on a sparse tensor.") {
  abort(
    "unsupported", why, "\nUse `$to_dense()` first, or work on `$values()`. ?tch_sparse lists ",
    "what works."
  )
}

sparse_shape <- function(x) {
  state <- state_of(x)
  size <- if (state$transposed) rev(state$size) else state$size
  if (all(size <= .Machine$integer.max)) as.integer(size) else size
}

# Makes a sparse tensor dense only for a user who asks for R values. A function that happens to need
# them is refused.
as_dense_for_r <- function(x) {
  asked <- sub("^.*(::|\\$)|\\.ctensor$", "", deparse1(user_call()[[1]]))
  if (!grepl("^as\\.|^item$|^all\\.equal$", asked)) refuse_sparse()
  with_no_grad(tch_to_dense(x))
}

of_values <- function(f) function(x) f(state_of(x)$values)

no_shortcut <- function(...) NULL

# In these entries, any of the arguments may be the sparse one.
sparse_entries <- list(
  combine_simply = no_shortcut, compare_simply = no_shortcut,
  put_simply = no_shortcut, map_simply = no_shortcut,
  pointer = function(x) state_of(x),
  describe = function(x) paste("a sparse tensor of shape", shape_text(sparse_shape(x))),
  shape = sparse_shape,
  dim = function(x) if (length(sparse_shape(x)) >= 2) sparse_shape(x),
  numel = function(x) {
    count <- prod(state_of(x)$size)
    if (count <= .Machine$integer.max) as.integer(count) else count
  },
  dtype = of_values(dtype_of),
  device = of_values(device_of),
  eval = function(x) {
    lapply(mget(c("keys", "values"), entries_of(x)), tch_eval)
    x
  },
  to_array = function(x) .Call(C_to_array, as_dense_for_r(x)),
  to_vector = function(x, type) .Call(C_to_vector, as_dense_for_r(x), type),
  clone = function(x) with_values(x, tch_clone(state_of(x)$values)),
  tensor = function(device, dtype, x) {
    if (!is_sparse(x)) refuse_sparse()
    check_on_cpu(device)
    with_values(x, cast_tensor(state_of(x)$values, dtype))
  },
  requires_grad = of_values(requires_grad),
  grad_fn = of_values(function(values) values$grad_fn),
  set_requires_grad = function(x, wanted) {
    .Call(C_set_requires_grad, entries_of(x, TRUE)$values, wanted)
    x
  },
  retain_grad = function(x) tch_retain_grad(entries_of(x, TRUE)$values),
  get_grad = function(x) as_gradient_of(x, state_of(x)$values$grad),
  set_grad = function(x, value) {
    if (!is.null(value)) refuse_sparse(why = "Only NULL can be assigned to this `$grad`.")
    .Call(C_set_grad, state_of(x)$values, NULL)
    x
  },
  detach = function(x) {
    values <- tch_detach(entries_of(x, TRUE)$values)
    with_values(x, values)
  },
  operator = function(...) sparse_operator(...),
  apply = function(...) sparse_apply(...),
  matmul = function(x, y) sparse_product(x, y, FALSE),
  matrix_product = function(x, y) {
    product <- sparse_product(x, y, TRUE)
    if (is_inexact(product)) return(product)
    wide <- sparse_product(cast_to_widest(x), cast_to_widest(y), TRUE)
    values <- .External(C_operate, "unwrapped", trainable_values(product), trainable_values(wide))
    if (is_sparse(product)) with_values(product, values) else values
  },
  linear = function(input, weight, bias) {
    product <- tch_matmul(input, if (is.null(dim(weight))) weight else t(weight))
    if (is.null(bias)) return(product)
    product + tch_expand(as_operands(list(product, bias), "bias")[[2]], shape_of(product))
  },
  attention = function(query, key, value, attn_mask, ...) {
    if (is_sparse(attn_mask) || is_sparse(query) && is_sparse(key)) refuse_sparse()
    x <- lapply(list(query, key, value), ensure_dense)
    if (any(vapply(list(...), is_sparse, NA))) refuse_sparse()
    tch_scaled_dot_product_attention(x[[1]], x[[2]], x[[3]], attn_mask, ...)
  },
  solve = function(...) sparse_solve(...),
  solve_triangular = function(...) sparse_solve_triangular(...),
  cholesky = function(...) sparse_cholesky(...),
  slogdet = function(x) sparse_determinant(x, tch_slogdet, identity),
  det = function(x) {
    sparse_determinant(x, tch_det, function(parts) parts$sign * exp(parts$logabsdet))
  },
  mse_loss = function(...) sparse_loss(function(x) tch_square(as_float(x)), ...),
  l1_loss = function(...) sparse_loss(tch_abs, ...),
  huber_loss = function(input, target, reduction, delta) {
    delta <- check_tolerance(delta, "delta")
    sparse_loss(function(x) .External(C_apply, "huber", x, delta), input, target, reduction)
  }
)

# In these entries, the first argument is the sparse one.
sparse_methods <- list(
  sum = function(...) sparse_reduce("sum", ...),
  r_sum = function(x) sum(entries_of(x)$values),
  mean = function(...) sparse_reduce("mean", ...),
  any = function(...) sparse_reduce("any", ...),
  subset = function(...) sparse_subset(...),
  index_select = function(...) sparse_index_select(...),
  repeat_interleave = function(...) sparse_repeat(...),
  reshape = function(x, size) sparse_reshaped(x, .Call(C_complete_sizes, size, shape_of(x))),
  flatten = function(...) sparse_flatten(...),
  base_transpose = function(x) {
    if (ndim_of(x) > 2) abort("shape", "`x` must be a matrix or a vector. Use `aperm()`.")
    if (ndim_of(x) == 2) sparse_permuted(x, 2:1) else sparse_reshaped(x, c(1, length(x)))
  },
  t = function(...) sparse_reordered("t")(...),
  transpose = function(...) sparse_reordered("transpose")(...),
  permute = function(...) sparse_reordered("permute")(...),
  aperm = function(...) sparse_reordered("aperm")(...),
  movedim = function(...) sparse_reordered("movedim")(...),
  narrow = function(...) sparse_narrow(...),
  select = function(...) sparse_select(...),
  split = function(...) sparse_parts("split")(...),
  chunk = function(...) sparse_parts("chunk")(...),
  unbind = function(x, dim) {
    lapply(seq_along(slices_like(x, dim)), tch_select, input = x, dim = dim)
  },
  dropout = function(x, p, training) {
    p <- check_probabilities(check_number(p, "p"), "p")
    if (check_flag(training, "training") && p > 0) refuse_sparse()
    tch_clone(x)
  }
)

# What gradients and optimizers see of a tensor.
trainable_values <- function(x) if (is_sparse(x)) entries_of(x, TRUE)$values else x

as_gradient_of <- function(x, grad) {
  if (is_sparse(x) && !is.null(grad)) with_values(x, grad) else grad
}
