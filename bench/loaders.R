# What a loader costs beside the training that it feeds.

# `count` JPEG files of 96 x 96 pixels. An item is a random crop of one, flipped half of the time.
jpeg_dataset <- function(count) {
  files <- tempfile(paste0("image", seq_len(count), "-"), fileext = ".jpg")
  for (file in files) {
    waves <- lapply(1:3, function(k) outer(sin(1:96 * runif(1)), cos(1:96 * runif(1))))
    jpeg::writeJPEG(simplify2array(waves) / 2 + 0.5, file, 0.9)
  }
  dataset(.length = function() count, .getitem = function(i) {
    columns <- sample(17, 1) + if (runif(1) < 0.5) 0:79 else 79:0
    pixels <- jpeg::readJPEG(files[i])[sample(17, 1) + 0:79, columns, ]
    list(x = tensor(pixels)$permute(c(3, 1, 2)), y = i %% 10L + 1L)
  })()
}

image_step <- function() {
  block <- function(from, to) {
    list(nn_conv2d(from, to, 3, padding = 1), nn_batch_norm2d(to), nn_relu(), nn_max_pool2d(2))
  }
  layers <- c(block(3, 32), block(32, 64), block(64, 128), nn_flatten(), nn_linear(12800, 10))
  model <- do.call(nn_sequential, layers)
  optimizer <- tch_adam(model$parameters)
  tch_compile(function(x, y) {
    optimizer$zero_grad()
    tch_cross_entropy(model(x), y)$backward()
    optimizer$step()
  })
}

loader_budgets <- list(
  budget("an epoch through a loader of tensors, against 1.2 times the tensors", "ms", function() {
    x <- tch_randn(32000, 20)
    y <- tch_randn(32000, 1)
    model <- nn_sequential(nn_linear(20, 32), nn_relu(), nn_linear(32, 1))
    loader <- dataloader(tensor_dataset(x, y), 32, shuffle = TRUE)
    fit <- function(...) nn_fit(model, ..., loss = tch_mse_loss, epochs = 1, verbose = FALSE)
    pair(fit(loader), fit(x, y, batch_size = 32)) * c(1000, 1200)
  }),
  # The worker has one core and the step the others. The worker's start counts.
  budget("time outside the step, in an epoch of 2048 JPEG files", "%", function() {
    loader <- dataloader(jpeg_dataset(2048), 32, shuffle = TRUE, num_workers = 1)
    threads <- tch_set_num_threads(max(1, tch_get_num_threads() - 1))
    on.exit(tch_set_num_threads(threads))
    step <- image_step()
    for (k in 1:3) step(tch_rand(32, 3, 80, 80), tensor(rep(1L, 32)))
    now <- function() as.double(Sys.time())
    busy <- 0
    start <- now()
    iter <- dataloader_make_iter(loader)
    while (!is.null(batch <- dataloader_next(iter))) {
      busy <- busy - now()
      step(batch$x, batch$y)
      busy <- busy + now()
    }
    c(100 * (1 - busy / (now() - start)), 10)
  })
)
