#' Contractions and Kronecker products
#'
#' `tch_einsum()` multiplies tensors and sums over the labels that the result lacks.
#' `tch_tensordot()` does so for two tensors and given dimensions. Both run as matrix products, and
#' of several operands the pair with the smallest product goes first.
#'
#' @param equation One letter for each dimension of each operand, as in `"ij,jk->ik"`. `...` stands
#'   for any number of dimensions, which broadcast. Without `->`, the result has the letters that
#'   occur once, capitals first and in alphabetical order.
#' @param ... The operands, or one list of them.
#' @param a,b,input,other Tensors or R values.
#' @param dims A count of the last dimensions of `a` and the first of `b`; or a list of the
#'   dimensions of each, counted from 1.
#' @return A tensor.
#' @examples
#' x <- tensor(matrix(1:6, 2))
#' tch_einsum("ij,kj->ik", x, x)
#' tch_tensordot(x, x, dims = 2)
#' tch_kron(tch_eye(2), tch_ones(1, 2))
#' @export
tch_einsum <- function(equation, ...) {
  operands <- operands_in(...)
  labels <- parse_equation(equation, vapply(operands, ndim_of, 0))
  contract_operands(operands, labels$inputs, labels$output)
}

parse_equation <- function(equation, ranks) {
  term <- "[A-Za-z]*(\\.{3})?[A-Za-z]*"
  text <- if (is.character(equation)) gsub(" ", "", equation)
  if (!isTRUE(grepl(sprintf("^%1$s(,%1$s)*(->%1$s)?$", term), text, perl = TRUE))) {
    abort(
      "argument", "`equation` must look like \"ij,jk->ik\", not ", describe_value(equation), "."
    )
  }
  text <- gsub("...", ".", text, fixed = TRUE)
  terms <- strsplit(strsplit(paste0(sub("->.*", "", text), ","), ",")[[1]], "")
  if (length(terms) != length(ranks)) {
    abort("argument", "`equation` has ", length(terms), " operands, not ", length(ranks), ".")
  }
  # The dimensions under `...` are labelled by their place from the end.
  spell_out <- function(letters, count) {
    as.character(unlist(lapply(letters, function(x) if (x == ".") rev(seq_len(count)) else x)))
  }
  hidden <- pmax(ranks - lengths(terms) + 1, 0) * vapply(terms, is.element, NA, el = ".")
  inputs <- Map(spell_out, terms, hidden)
  wrong <- which(lengths(inputs) != ranks)[1]
  if (!is.na(wrong)) {
    abort("shape", "Operand ", wrong, " needs a letter for its ", ranks[wrong], " dimensions.")
  }
  used <- unlist(terms)
  once <- c(LETTERS, letters)[tabulate(match(used, c(LETTERS, letters)), 52) == 1]
  output <- if (grepl("->", text)) strsplit(sub(".*->", "", text), "")[[1]] else c(".", once)
  if (anyDuplicated(output) || !all(output %in% c(".", used))) {
    abort("argument", "Each letter after `->` must occur there once, and in an operand.")
  }
  list(inputs = inputs, output = spell_out(output, max(hidden)))
}

# A term is a tensor `x` with distinct `labels`. Repeated labels give the diagonal, and dimensions
# that broadcast are left out.
new_term <- function(x, labels, sizes) {
  shape <- shape_of(x)
  kept <- unique(labels[shape == sizes[labels]])
  x <- tch_clone(x)
  strides <- x$stride() * (shape != 1)
  stride <- vapply(kept, function(label) sum(strides[labels == label]), 0)
  list(x = tch_as_strided(x, sizes[kept], stride), labels = kept)
}

# Gives the values of a term with one dimension for each of the `groups` of labels. It sums over the
# labels that are in no group.
arrange_term <- function(term, groups, sizes) {
  is_kept <- term$labels %in% unlist(groups)
  x <- if (all(is_kept)) term$x else tch_sum(term$x, which(!is_kept))
  x <- tch_permute(x, match(unlist(groups), term$labels[is_kept]))
  reshape_tensor(x, vapply(groups, function(group) prod(sizes[group]), 0))
}

multiply_terms <- function(a, b, needed, sizes) {
  shared <- intersect(a$labels, b$labels)
  batch <- intersect(shared, needed)
  inner <- setdiff(shared, needed)
  left <- setdiff(intersect(a$labels, needed), shared)
  right <- setdiff(intersect(b$labels, needed), shared)
  product <- (if (length(inner) > 0) tch_matmul else tch_mul)(
    arrange_term(a, list(batch, left, inner), sizes),
    arrange_term(b, list(batch, inner, right), sizes)
  )
  list(x = reshape_tensor(product, sizes[c(batch, left, right)]), labels = c(batch, left, right))
}

contract_operands <- function(operands, inputs, output) {
  by_label <- split(as.double(unlist(lapply(operands, shape_of))), as.character(unlist(inputs)))
  sizes <- vapply(names(by_label), function(label) {
    sizes <- setdiff(by_label[[label]], 1)
    if (length(sizes) > 1) {
      abort("shape", "Dimension `", label, "` has the sizes ", sizes[1], " and ", sizes[2], ".")
    }
    c(sizes, 1)[1]
  }, 0)
  dtype <- promoted_dtype(operands)
  terms <- Map(new_term, lapply(operands, upcast_half), inputs, list(sizes))
  labels_of <- function(terms) unlist(lapply(terms, `[[`, "labels"))
  while (length(terms) > 1) {
    pairs <- utils::combn(length(terms), 2, simplify = FALSE)
    needs <- lapply(pairs, function(pair) {
      intersect(labels_of(terms[pair]), c(output, labels_of(terms[-pair])))
    })
    best <- which.min(vapply(needs, function(labels) prod(sizes[labels]), 0))
    pair <- pairs[[best]]
    product <- multiply_terms(terms[[pair[1]]], terms[[pair[2]]], needs[[best]], sizes)
    terms <- c(list(product), terms[-pair])
  }
  result <- arrange_term(terms[[1]], as.list(output), sizes)
  # As in PyTorch, a plain sum of integers is int64.
  if (is_float_dtype(dtype)) cast_tensor(result, dtype) else result
}

#' @rdname tch_einsum
#' @export
tch_tensordot <- function(a, b, dims = 2) {
  operands <- as_operands(list(a, b), "a` and `b")
  ranks <- vapply(operands, ndim_of, 0)
  if (!is.list(dims)) {
    count <- check_whole(dims, "dims", 0, min(ranks))
    dims <- list(ranks[1] - count + seq_len(count), seq_len(count))
  }
  if (length(dims) != 2 || length(dims[[1]]) != length(dims[[2]])) {
    abort("argument", "`dims` must be a count, or a list of two vectors of one length.")
  }
  dims <- Map(check_dims, dims, ranks, "dims")
  left <- sprintf("a%d", seq_len(ranks[1]))
  right <- replace(sprintf("b%d", seq_len(ranks[2])), dims[[2]], left[dims[[1]]])
  contract_operands(operands, list(left, right), c(setdiff(left, right), setdiff(right, left)))
}

#' @rdname tch_einsum
#' @export
tch_kron <- function(input, other) {
  operands <- as_operands(list(input, other), "input` and `other")
  shapes <- lapply(operands, input_shape)
  shapes <- lapply(shapes, function(shape) c(rep(1, max(lengths(shapes)) - length(shape)), shape))
  ones <- shapes[[1]]^0
  product <- tch_mul(
    reshape_tensor(operands[[1]], c(rbind(shapes[[1]], ones))),
    reshape_tensor(operands[[2]], c(rbind(ones, shapes[[2]])))
  )
  reshape_tensor(product, shapes[[1]] * shapes[[2]])
}
