# Item `i` is what `getitem(i)` gives.
dataset_of <- function(count, getitem) {
  dataset(.getitem = getitem, .length = function() count)()
}

counting_stream <- iterable_dataset("counting",
  initialize = function(count) self$count <- count,
  .iter = function() {
    i <- 0
    function() if (i < self$count) (i <<- i + 1) else as.symbol(".__exhausted__.")
  }
)

# All batches of an epoch, with R values in place of tensors.
batch_values <- function(loader) {
  values <- function(x) if (is.list(x)) lapply(x, values) else as_r_value(x)
  values(as.list(loader))
}
