# Trains a small convolutional network on Fashion-MNIST, and reports its test accuracy.
#
# Usage: Rscript examples/fashion_mnist.R [FOLDER] [EPOCHS]
#
# FOLDER holds the four files of the data set. The default is where Debian's package
# dataset-fashion-mnist puts them.
library(ctensor, warn.conflicts = FALSE)

arguments <- commandArgs(TRUE)
folder <- c(arguments, "/usr/share/datasets/fashion-mnist")[1]
epochs <- as.integer(c(arguments[-1], 3)[1])

# An IDX file has its sizes, and then its bytes in row-major order.
read_idx <- function(name) {
  path <- file.path(folder, name)
  if (!file.exists(path)) stop(path, " is missing. Install dataset-fashion-mnist or give a folder.")
  connection <- gzfile(path, "rb")
  on.exit(close(connection))
  ndim <- as.integer(readBin(connection, "raw", 4)[4])
  shape <- readBin(connection, "integer", ndim, endian = "big")
  tensor(readBin(connection, "raw", prod(shape)))$reshape(shape)
}

classes <- c(
  "T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"
)

read_part <- function(part) {
  images <- read_idx(paste0(part, "-images-idx3-ubyte.gz"))
  labels <- read_idx(paste0(part, "-labels-idx1-ubyte.gz"))
  list(x = images$unsqueeze(2) / 255, y = factor(as.integer(labels), 0:9, classes))
}

training <- read_part("train")
test <- read_part("t10k")

set.seed(1)
model <- nn_sequential(
  nn_conv2d(1, 16, 3, padding = 1), nn_batch_norm2d(16), nn_relu(), nn_max_pool2d(2),
  nn_conv2d(16, 32, 3, padding = 1), nn_batch_norm2d(32), nn_relu(), nn_max_pool2d(2),
  nn_flatten(), nn_linear(32 * 7 * 7, 128), nn_relu(), nn_linear(128, 10)
)
print(model)

fit <- nn_fit(model, training$x, training$y, tch_cross_entropy,
  epochs = epochs, batch_size = 128, lr = 2e-3, metrics = "accuracy",
  schedule = function(optimizer) lr_cosine_annealing(optimizer, epochs)
)

predicted <- predict(fit, test$x)
print(round(tapply(predicted == test$y, test$y, mean), 3))
cat(sprintf("Test accuracy: %.2f%%\n", 100 * mean(predicted == test$y)))
