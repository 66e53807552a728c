#' Datasets
#'
#' A *dataset* gives items, such as an image with its label, which [dataloader()] joins into
#' batches. `dataset()` and `iterable_dataset()` make a constructor of them, as [nn_module()] does
#' of modules. Methods see `self`, `private` and `super`.
#'
#' | Method | Gives |
#' |---|---|
#' | `initialize(...)` | nothing; it takes the constructor's arguments, and assigns the fields |
#' | `.getitem(i)` | item `i`: a tensor, an R value, or a list of those |
#' | `.getbatch(i)` | the items `i` as one batch, which keeps its first dimension for one item too |
#' | `.length()` | the number of items |
#' | `.iter()` | a function that gives the next item at each call, and then `coro::exhausted()` |
#'
#' A `dataset()` needs `.getitem` or `.getbatch`. A loader uses `.getbatch`, unless that is
#' inherited and `.getitem` is newer. An `iterable_dataset()` needs `.iter`, and its length is `NA`
#' without `.length`. Without the coro package, give `as.symbol(".__exhausted__.")` in place of
#' `coro::exhausted()`.
#'
#' `x[[i]]` is an item. So is `x[i]` for one number; for several it is their batch.
#'
#' `tensor_dataset()` has the rows of its tensors as items. `dataset_subset()` has some items of
#' another dataset, and copies none.
#'
#' @param name A name for `print()` and `inherits()`.
#' @param inherit A constructor of datasets, whose methods are the defaults.
#' @param ... Methods and fields, by name. In `tensor_dataset()`, tensors or R arrays with the same
#'   number of rows. A factor gives its codes.
#' @param private,active As in [nn_module()].
#' @param parent_env Where the methods look for variables. `NULL` is where each was written.
#' @param dataset A dataset.
#' @param indices The items to keep, as in a subscript of a vector.
#' @return `dataset()` and `iterable_dataset()` give a constructor, and the others a dataset.
#' @examples
#' squares <- dataset("squares",
#'   initialize = function(n) self$n <- n,
#'   .getitem = function(i) list(x = i, y = i^2),
#'   .length = function() self$n
#' )
#' squares(10)[2:4]
#'
#' flowers <- tensor_dataset(x = as.matrix(iris[1:4]), y = iris$Species)
#' dataset_subset(flowers, -(1:50))[[1]]
#' @export
dataset <- function(name = NULL, inherit = NULL, ..., private = NULL, active = NULL,
                    parent_env = NULL) {
  public <- list(...)
  # A loader must use a new `.getitem`, and not an inherited `.getbatch` that knows nothing of it.
  if (!is.null(inherit) && any(c(".getitem", ".getbatch") %in% names(public))) {
    public$.prefers_items <- !".getbatch" %in% names(public)
  }
  define_generator("dataset", name, inherit, public, private, active, parent_env)
}

#' @rdname dataset
#' @export
iterable_dataset <- function(name = NULL, inherit = NULL, ..., private = NULL, active = NULL,
                             parent_env = NULL) {
  define_generator("iterable_dataset", name, inherit, list(...), private, active, parent_env)
}

#' Samplers
#'
#' A *sampler* tells [dataloader()] which items to take, and in what order. `sampler()` makes a
#' constructor of them, as [dataset()] does of datasets.
#'
#' Its method `.iter()` is called for each epoch. That gives a function which gives the next item's
#' number at each call, and then `coro::exhausted()`. The function of a *batch sampler* gives all
#' numbers of a batch at once. `.iter()` may also give the whole vector, or list of batches.
#' `.length()` says how many there will be.
#'
#' @param inherit A constructor of samplers, whose methods are the defaults.
#' @param ... Methods and fields, by name.
#' @inheritParams dataset
#' @return A constructor.
#' @examples
#' weighted <- sampler("weighted",
#'   initialize = function(weights) self$weights <- weights,
#'   .iter = function() sample(length(self), replace = TRUE, prob = self$weights),
#'   .length = function() length(self$weights)
#' )
#' as.list(dataloader(tensor_dataset(1:4), batch_size = 4, sampler = weighted(c(1, 1, 1, 9))))
#' @export
sampler <- function(name = NULL, inherit = NULL, ..., private = NULL, active = NULL,
                    parent_env = NULL) {
  define_generator("sampler", name, inherit, list(...), private, active, parent_env)
}

# The classes of a dataset or sampler. The last is the one that R torch uses and has methods for, so
# the package's own classes must come before it.
sort_classes <- function(sort) c(paste0("ctensor_", sort), "ctensor_items", sort)

new_generator <- function(definition, sort) {
  new_constructor(definition, "construct_object", paste0(c("ctensor", sort), "_generator"))
}

define_generator <- function(sort, name, inherit, public, private, active, parent_env) {
  check_class_name(name, "name")
  if (!is.null(inherit) && !inherits(inherit, paste0(sort, "_generator"))) {
    abort(
      "argument", "`inherit` must come from `", sort, "()`, but is ", describe_value(inherit), "."
    )
  }
  parent <- if (is.null(inherit)) list(classes = sort_classes(sort))
  parent <- parent %||% environment(inherit)$.definition
  new_generator(define_class(name, parent, public, private, active, parent_env), sort)
}

#' @export
print.ctensor_generator <- function(x, ...) print_constructor(x)

# The package's own datasets. A saved one calls the functions that its methods use by name, so those
# must keep their names.

own_dataset <- function(name, ...) {
  public <- list(...)
  classes <- c(name, sort_classes("dataset"))
  definition <- list(classes = classes, public = public, arguments = formals(public$initialize))
  new_generator(definition, "dataset")
}

#' @rdname dataset
#' @export
tensor_dataset <- own_dataset("tensor_dataset",
  initialize = function(...) self$tensors <- check_case_tensors(list(...)),
  .getitem = function(index) drop_batch(gather_rows(self$tensors, index)),
  .getbatch = function(index) gather_rows(self$tensors, index),
  .length = function() self$tensors[[1]]$shape[1]
)

#' @rdname dataset
#' @export
dataset_subset <- own_dataset("dataset_subset",
  initialize = function(dataset, indices) {
    self$indices <- choose_items(check_dataset(dataset), indices, "indices")
    self$dataset <- dataset
  },
  .getitem = function(index) read_item(self$dataset, self$indices[index]),
  .getbatch = function(index) read_batch(self$dataset, self$indices[index]),
  .length = function() length(self$indices)
)

check_case_tensors <- function(values) {
  tensors <- lapply(values, function(x) as_tensor(if (is.factor(x)) as.integer(x) else x, "..."))
  counts <- vapply(tensors, function(x) as.double(shape_of(x)[1]), 0)
  if (length(counts) == 0 || anyNA(counts) || any(counts != counts[1])) {
    found <- toString(vapply(tensors, function(x) shape_text(shape_of(x)), ""))
    abort(
      "shape", "`tensor_dataset()` needs tensors with the same size in the first dimension, but ",
      "has ", if (nzchar(found)) found else "none", "."
    )
  }
  tensors
}

gather_rows <- function(tensors, rows) lapply(tensors, tch_index_select, 1, as_index(rows))

drop_batch <- function(batch) {
  if (is_tensor(batch)) return(tch_squeeze(batch, 1))
  if (is_plain_list(batch)) lapply(batch, drop_batch) else batch
}

# Whether `dataset` still has the methods of `constructor`, which is one of the package's own. It
# does not if a class that inherits from it has replaced any.
has_methods_of <- function(dataset, constructor) {
  own <- environment(constructor)$.definition$public
  all(vapply(c(".getitem", ".getbatch", ".length"), function(name) {
    is.function(dataset[[name]]) && identical(body(dataset[[name]]), body(own[[name]]))
  }, NA))
}

check_dataset <- function(x, classes = "ctensor_dataset") {
  if (inherits(x, classes)) return(x)
  abort(
    "argument", "`dataset` must be a dataset",
    if (inherits(x, "ctensor_generator")) {
      ", not its constructor. Call that first."
    } else if (inherits(x, "ctensor_iterable_dataset")) {
      " whose items have numbers, not an iterable one."
    } else {
      paste0(", not ", describe_value(x), ". See `dataset()` and `tensor_dataset()`.")
    }
  )
}

# Checks that `rows` are numbers of items, up to `count` unless that is NA. Strings are keys that
# only the dataset knows, so they are not checked.
check_items <- function(rows, count, arg) {
  if (is.list(rows)) rows <- unlist(lapply(rows, as_r_value))
  rows <- as_r_value(rows)
  if (is.atomic(rows)) rows <- as.vector(rows)
  if (is.character(rows)) return(rows)
  if (!is.numeric(rows)) {
    abort("index", "`", arg, "` must give numbers, not ", describe_value(rows), ".")
  }
  is_wrong <- is.na(rows) | rows < 1 | rows != trunc(rows) | rows > min(count, Inf, na.rm = TRUE)
  if (any(is_wrong)) {
    abort(
      "index", "`", arg, "` asks for item ", rows[is_wrong][1], ", but items count from 1",
      if (!is.na(count)) paste(" to", count_text(count)), "."
    )
  }
  rows
}

# The items that a subscript stands for.
choose_items <- function(dataset, i, arg) {
  i <- as_r_value(i)
  count <- length(dataset)
  if (is.factor(i)) abort("index", "`", arg, "` must give numbers, not a factor.")
  if (is.logical(i) && !isTRUE(length(i) == count && !anyNA(i))) {
    abort("index", "A logical `", arg, "` must have `TRUE` or `FALSE` for each item.")
  }
  if (is.logical(i)) return(which(i))
  excludes <- is.numeric(i) && length(i) > 0 && isTRUE(all(i < 0)) && !is.na(count)
  if (excludes) seq_len(count)[-check_items(-i, count, arg)] else check_items(i, count, arg)
}

#' @export
length.ctensor_items <- function(x) {
  count <- if (!is.null(x$.length)) as_r_value(x$.length())
  if (is.null(count) || identical(is.na(count), TRUE)) return(NA_integer_)
  count <- check_whole(count, ".length()", 0)
  if (count <= .Machine$integer.max) as.integer(count) else count
}

#' @export
`[.ctensor_dataset` <- function(x, i) {
  rows <- choose_items(x, if (missing(i)) rep(TRUE, known_length(x)) else i, "i")
  is_item <- !missing(i) && length(i) == 1 && !isTRUE(as_r_value(i) < 0) && !is.null(x$.getitem)
  if (is_item && length(rows) == 1) read_item(x, rows) else read_batch(x, rows)
}

#' @export
`[[.ctensor_dataset` <- function(x, i) {
  if (is.character(i)) return(.subset2(x, i))
  if (length(i) != 1) abort("index", "`[[` takes one item. For a batch, use `[`.")
  read_item(x, check_items(i, length(x), "i"))
}

known_length <- function(dataset) {
  count <- length(dataset)
  if (is.na(count)) abort("argument", "The dataset needs a method `.length` that counts its items.")
  count
}

#' @export
as.list.ctensor_dataset <- function(x, ...) lapply(seq_len(known_length(x)), read_item, dataset = x)

#' @export
print.ctensor_items <- function(x, ...) {
  count <- length(x)
  fields <- Filter(function(name) bindingIsActive(name, x) || !is.function(x[[name]]), ls(x))
  writeLines(c(
    paste0(
      "<", sub("^ctensor_", "", class(x)[1]),
      if (!is.na(count)) paste(" of", count_with_noun(count, "item")), ">"
    ),
    if (length(fields) > 0) paste("  fields:", toString(fields))
  ))
  invisible(x)
}
