# In lifted code, a sparse matrix of the Matrix package whose values depend on tensors is a sparse
# tensor. Its state (R/sparse.R) has three more variables:
#
#   model     a Matrix of the class, pattern and names that R would have. Its values mean nothing
#   places    the keys, as R's doubles
#   is_exact  whether the model stores the entries that R would, or may have more
#
# A sparse tensor without them counts as a dgCMatrix. R/lift-matrix.R has the tensor forms.

# Whether `x` is a sparse matrix, either as a tensor or from the Matrix package.
is_scattered <- function(x) {
  if (is_sparse(x)) return(ndim_of(x) == 2)
  is_sparse_matrix(x) && !inherits(x, "sparseVector")
}

# The `model` of a sparse tensor of lifted code, or NULL for any other value.
matrix_model_of <- function(x) if (is_sparse(x)) state_of(x)$model

# An object that has the class and the names of the matrix `x`: its model, or else `x` itself.
model_of_matrix <- function(x) matrix_model_of(x) %||% x

new_matrix <- function(model, places, values, is_exact = TRUE) {
  if (is_tensor(values) && is_cuda(values)) check_on_cpu(device_of(values))
  x <- new_sparse(cast_tensor(places, "int64"), as_vector(as_dtype(values)), dim(model))
  list2env(list(model = model, places = places, is_exact = is_exact), state_of(x))
  x
}

# The row-major places of the entries that a Matrix stores, in the order of its slots.
stored_places <- function(model) {
  size <- as.double(dim(model))
  if (prod(size) > 2^53) refuse_form(detail = " for a matrix of more than 2^53 elements")
  if (inherits(model, "diagonalMatrix")) return((seq_along(model@x) - 1) * (size[2] + 1))
  unpack <- function(count) rep.int(seq_len(count) - 1, diff(model@p))
  rows <- if (methods::.hasSlot(model, "i")) model@i else unpack(size[1])
  rows * size[2] + if (methods::.hasSlot(model, "j")) model@j else unpack(size[2])
}

# All `places` of a Matrix in ascending order, and for each the number of its `stored` entry. That
# number is 0 on a unit diagonal. Triplets can repeat a place.
list_places <- function(model) {
  n <- ncol(model)
  places <- stored_places(model)
  stored <- seq_along(places)
  if (inherits(model, "symmetricMatrix")) {
    mirrored <- places %% n * n + places %/% n
    stored <- c(stored, stored[mirrored != places])
    places <- c(places, mirrored[mirrored != places])
  } else if (methods::.hasSlot(model, "diag") && model@diag == "U") {
    stored <- c(stored, integer(n))
    places <- c(places, (seq_len(n) - 1) * (n + 1))
  }
  order <- order(places)
  list(places = places[order], stored = stored[order])
}

with_stored <- function(model, values) {
  model@x <- as.double(values)
  # Matrix keeps the factors that it has computed, and would use them for the new values too.
  if (methods::.hasSlot(model, "factors")) model@factors <- list()
  model
}

without_repeats <- function(x) {
  if (!inherits(x, "TsparseMatrix") || !anyDuplicated(stored_places(x))) return(x)
  methods::as(methods::as(x, "CsparseMatrix"), "TsparseMatrix")
}

# The `model`, `places`, `values` and `is_exact` of a sparse matrix of either kind.
unpack_matrix <- function(x) {
  if (!is.null(matrix_model_of(x))) return(state_of(x))
  if (is_sparse(x)) {
    entries <- entries_of(x)
    places <- as.double(entries$keys)
    n <- entries$size[2]
    make <- matrix_function("sparseMatrix")
    model <- make(places %/% n + 1, places %% n + 1, x = 1 + places, dims = dim(x))
    return(list(model = model, places = places, values = as_dtype(entries$values), is_exact = TRUE))
  }
  if (inherits(x, "indMatrix")) x <- methods::as(x, "CsparseMatrix")
  model <- methods::as(without_repeats(x), "dMatrix")
  all <- list_places(model)
  list(model = model, places = all$places, values = c(1, model@x)[all$stored + 1], is_exact = TRUE)
}

# The plain sparse tensor for a sparse matrix of either kind.
as_sparse_tensor <- function(x) {
  if (is_sparse(x)) return(with_values(x, state_of(x)$values))
  if (class(x)[1] == "dgCMatrix" && length(x) <= 2^53) {
    # Its columns are the rows of the transpose, in order.
    keys <- rep.int(seq_len(ncol(x)) - 1, diff(x@p)) * nrow(x) + x@i
    return(new_sparse(cast_tensor(keys, "int64"), cast_tensor(x@x, "float64"), rev(dim(x)), TRUE))
  }
  parts <- unpack_matrix(x)
  new_sparse(cast_tensor(parts$places, "int64"), cast_tensor(parts$values, "float64"), dim(x))
}

# Makes a sparse tensor dense, with the names of its model. Any other value stays as it is.
as_dense <- function(x) {
  if (!is_sparse(x)) return(x)
  labels <- dimnames(matrix_model_of(x))
  with_attributes(tch_to_dense(x), if (!is.null(unlist(labels))) list(dimnames = labels))
}

# For each entry that the model stores, the position of its value among `parts$values`.
number_stored <- function(parts) findInterval(stored_places(parts$model), parts$places)

# The Matrix that R would have.
read_matrix <- function(x) {
  parts <- state_of(x)
  with_stored(parts$model, read_as_r(parts$values)[number_stored(parts)])
}

# The elements of tensors or numbers at `positions`, or 0 at position 0.
take_values <- function(values, positions) {
  if (!is_tensor(values)) return(c(0, values)[positions + 1])
  as_vector(gather_by_model(list(values), positions))
}

# The elements at the `places` of a matrix of `size`. `x` is a result of `unpack_matrix()`, or a
# dense operand that R recycles.
values_at <- function(x, places, size) {
  if (!is_numbers(x)) {
    if (identical(places, x$places)) return(x$values)
    return(take_values(x$values, match(places, x$places, 0)))
  }
  if (length(x) == 1) {
    return(if (is_tensor(x)) reshape_if_needed(as_dtype(x), integer()) else c(unclass(x)))
  }
  take_values(x, (places %/% size[2] + places %% size[2] * size[1]) %% length(x) + 1)
}

# Stand-ins

# A stand-in for `x` from which Matrix computes every entry that the true values could give. Its
# values are not 0 or 1, and cannot cancel against those of another operand, which has another
# `number`.
generic_stand_in <- function(x, number) {
  draw <- function(count) 1 + (seq_len(count) * sqrt(2) + number * sqrt(3)) %% 1
  if (!is_tensor(x)) return(x)
  if (!is_sparse(x)) return(`attributes<-`(draw(length(x)), attributes_of(x)))
  model <- unpack_matrix(x)$model
  with_stored(model, draw(length(model@x)))
}

# Whether a sparse result from `x` stores just the entries that R's would. That is not so for a
# dense matrix of tensors: R leaves out its zeros, and stores half of it if it is symmetric, and
# neither would hold at other values.
keeps_exact <- function(x) {
  if (is_sparse(x)) !isFALSE(state_of(x)$is_exact) else !is_tensor(x) || sum(dim(x) > 1) < 2
}

# Does what `move_elements()` does, where sparse matrices are among `values` or the result. The
# position 1 stands for the ones of a unit diagonal, which are not stored.
trace_entries <- function(f, values) {
  pieces <- list(1)
  count <- 1
  is_exact <- TRUE
  swap <- function(x) {
    if (typeof(x) == "list" && !is.data.frame(x)) return(lapply(x, swap))
    if (is.null(x)) return()
    is_exact <<- is_exact && keeps_exact(x)
    parts <- if (is_scattered(x)) unpack_matrix(x)
    piece <- pieces[[length(pieces) + 1]] <<- parts$values %||% as_operand(x)
    offset <- count
    count <<- count + length(piece)
    if (!is.null(parts)) return(with_stored(parts$model, offset + number_stored(parts)))
    if (is_tensor(piece)) stand_in(piece, offset) else stand_in(piece, offset) * !piece %in% 0
  }
  stand_ins <- lapply(values, swap)
  # Matrix may look at values, as to see that a matrix is triangular. Then only the true ones show
  # whether R would fail too.
  model <- tryCatch(f(stand_ins), error = function(error) {
    f(read_as_r(values))
    refuse_lifting(package_names(sys.nframe(), NULL), "asks Matrix to check values", error)
  })
  if (is_scattered(model) && inherits(model, "dMatrix")) return(fill_model(model, pieces, is_exact))
  if (isS4(model)) model <- if (inherits(model, "Matrix")) as.matrix(model) else as.vector(model)
  # Truths, such as a pattern, depend on the values themselves.
  if (is.double(model)) gather_pieces(pieces, model) else f(read_as_r(values))
}

# The first of the `pieces` is the constant 1. It is left out where it is not used, since to join it
# to the others costs a copy.
gather_pieces <- function(pieces, model) {
  if (any(model == 1, na.rm = TRUE)) return(gather_by_model(pieces, model))
  gather_by_model(pieces[-1], model - (model > 0))
}

# `model` stores positions in `pieces`. The values of triplets that repeat a place are summed.
fill_model <- function(model, pieces, is_exact) {
  all <- list_places(model)
  values <- gather_pieces(pieces, c(1, model@x)[all$stored + 1])
  is_new <- diff(c(-1, all$places)) > 0
  if (all(is_new)) return(new_matrix(model, all$places, values, is_exact))
  totals <- tch_index_add(full_beside(values, sum(is_new), 0), 1, cumsum(is_new), values)
  new_matrix(without_repeats(model), all$places[is_new], totals, FALSE)
}

# Slots

read_slot <- function(object, name) {
  if (inherits(object, "ctensor_factor")) {
    if (!name %in% c("perm", "Dim")) refuse_slot(name, "a factor (use `as(L, \"sparseMatrix\")`)")
    object <- object$find_model()
  }
  if (!is_tensor(object)) return(methods::slot(object, name))
  if (!is_scattered(object)) return(read_dense_slot(object, name))
  parts <- unpack_matrix(object)
  if (!parts$is_exact && name %in% c("x", "i", "j", "p")) {
    refuse_slot(name, "a Matrix that was made from a dense one, or from repeated triplets")
  }
  if (name != "x") return(methods::slot(parts$model, name))
  gather_by_model(list(parts$values), number_stored(parts))
}

# A dense Matrix is a plain matrix in lifted code. One that is not square can only be a dgeMatrix.
read_dense_slot <- function(x, name) {
  if (ndim_of(x) != 2) return(methods::slot(model_of(x), name))
  if (name == "Dim") return(dim(x))
  if (name == "Dimnames") return(dimnames(x) %||% list(NULL, NULL))
  if (name == "x" && nrow(x) != ncol(x)) return(lifted_as_vector(x))
  refuse_slot(name, "a dense Matrix (use `as.vector()`)")
}

refuse_slot <- function(name, what) refuse_lifting(NULL, paste0("reads `@", name, "` of ", what))

write_matrix_slot <- function(object, name, value) {
  values <- if (name == "x") value else read_slot(object, "x")
  if (is_tensor(object)) {
    read_slot(object, "x") # for its refusals
    object <- if (is_scattered(object)) {
      unpack_matrix(object)$model
    } else {
      Matrix::Matrix(stand_in(object), sparse = FALSE, doDiag = FALSE)
    }
  }
  if (name != "x") methods::slot(object, name) <- read_as_r(value)
  if (!is_tensor(values)) return(with_stored(object, values))
  fill <- function(values) {
    model <- with_stored(object, values[[1]])
    is_valid <- inherits(model, "dMatrix") && isTRUE(methods::validObject(model, test = TRUE))
    if (!is_valid) refuse_lifting("@<-", "leaves a Matrix whose slots do not fit together")
    model
  }
  trace_entries(fill, list(lifted_as_vector(values)))
}
