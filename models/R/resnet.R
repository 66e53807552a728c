# ResNet, as transformers stores it and as timm does.

resnet_defaults <- list(
  num_channels = 3, embedding_size = 64, hidden_sizes = c(256, 512, 1024, 2048),
  depths = c(3, 4, 6, 3), layer_type = "bottleneck", downsample_in_first_stage = FALSE,
  downsample_in_bottleneck = FALSE
)

# A convolution and its batch normalisation, which have these two `names`.
take_convolution <- function(weights, names, from, to, size, stride = 1, groups = 1) {
  norm <- nn_batch_norm2d(to)
  part <- function(name) take_weight(weights, paste0(names[2], ".", name), to)
  for (name in c("weight", "bias")) norm[[name]] <- nn_parameter(part(name))
  for (name in c("running_mean", "running_var")) norm[[name]] <- nn_buffer(part(name))
  convolution <- layer_with("nn_conv2d",
    in_channels = from, out_channels = to, kernel_size = size, stride = stride,
    padding = size %/% 2, groups = groups, bias = NULL,
    weight = take_parameter(weights, paste0(names[1], ".weight"), c(to, from / groups, size, size))
  )
  nn_sequential(convolution = convolution, norm = norm$to(device = weights$device))
}

forward_residual_block <- function(x) run_residual_block(self, x)

run_residual_block <- function(self, x) {
  steps <- self$steps
  y <- steps[[1]](x)
  for (layer in steps[-1]) y <- layer(tch_relu(y))
  tch_relu(y + if (is.null(self$shortcut)) x else self$shortcut(x))
}

# `name(k)` gives the names of step k, and `name(0)` those of the shortcut. `widths` has the
# channels before the first step and after each. Step `strided` shrinks the image.
take_residual_block <- function(weights, name, widths, stride, strided, groups = 1) {
  last <- widths[length(widths)]
  sizes <- if (length(widths) == 3) c(3, 3) else c(1, 3, 1)
  new_module("residual_block", forward_residual_block,
    steps = lapply(seq_along(sizes), function(k) {
      take_convolution(
        weights, name(k), widths[k], widths[k + 1], sizes[k], if (k == strided) stride else 1,
        if (sizes[k] == 3) groups else 1
      )
    }),
    shortcut = if (stride > 1 || widths[1] != last) {
      take_convolution(weights, name(0), widths[1], last, 1, stride)
    }
  )
}

residual_network <- function(...) new_module("residual_network", forward_resnet, ...)

forward_resnet <- function(pixels) run_resnet(self, pixels)

run_resnet <- function(self, pixels) {
  x <- tch_max_pool2d(tch_relu(self$stem(pixels)), 3, stride = 2, padding = 1)
  for (stage in self$stages) for (block in stage) x <- block(x)
  x
}

resnet_body <- function(settings, weights) {
  both <- function(name) paste0(name, c(".convolution", ".normalization"))
  widths <- c(settings$embedding_size, settings$hidden_sizes)
  is_basic <- settings$layer_type == "basic"
  stages <- lapply(seq_along(settings$depths), function(stage) {
    lapply(seq_len(settings$depths[stage]), function(i) {
      at <- paste0("encoder.stages.", stage - 1, ".layers.", i - 1)
      to <- widths[stage + 1]
      name <- function(k) both(paste0(at, if (k == 0) ".shortcut" else paste0(".layer.", k - 1)))
      take_residual_block(
        weights, name,
        c(if (i == 1) widths[stage] else to, if (is_basic) to else rep(to %/% 4, 2), to),
        stride = if (i == 1 && (stage > 1 || settings$downsample_in_first_stage)) 2 else 1,
        strided = if (is_basic || settings$downsample_in_bottleneck) 1 else 2
      )
    })
  })
  channels <- settings$num_channels
  residual_network(
    stem = take_convolution(weights, both("embedder.embedder"), channels, widths[1], 7, 2),
    stages = stages, width = widths[length(widths)], channels = channels
  )
}

resnet_architecture <- function() {
  list(
    class = "ResNet", input = "image", prefix = "resnet.", defaults = resnet_defaults,
    implemented = list(hidden_act = "relu", layer_type = c("basic", "bottleneck")),
    heads = c(Model = "none", ForImageClassification = "classes"),
    body = resnet_body, pooling = "area", spare = "[.]num_batches_tracked$",
    classifier = function(settings, weights, count) {
      take_linear(weights, "classifier.1", utils::tail(settings$hidden_sizes, 1), count)
    }
  )
}
