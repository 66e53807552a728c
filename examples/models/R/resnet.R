# A ResNet of basic blocks, as timm stores it.

load_resnet <- function(model = "timm/resnet18.a1_in1k") {
  config <- model_config(model, list(architecture = "resnet18"))
  weights <- model_weights(model)
  list(
    config = config, ends = weights[!startsWith(names(weights), "layer")],
    blocks = do.call(c, lapply(paste0("layer", 1:4), numbered_layers, weights = weights))
  )
}

# `x` is images x 3 x height x width. The result is images x classes.
resnet_logits <- function(resnet, x) {
  norm1 <- function(x, w) {
    tch_batch_norm(x, w$bn1.running_mean, w$bn1.running_var, w$bn1.weight, w$bn1.bias)
  }
  x <- tch_conv2d(x, resnet$ends$conv1.weight, stride = 2, padding = 3)
  x <- tch_max_pool2d(tch_relu(norm1(x, resnet$ends)), 3, stride = 2, padding = 1)
  for (w in resnet$blocks) {
    stride <- if (is.null(w$downsample.0.weight)) 1 else 2
    y <- tch_relu(norm1(tch_conv2d(x, w$conv1.weight, stride = stride, padding = 1), w))
    y <- tch_batch_norm(
      tch_conv2d(y, w$conv2.weight, padding = 1),
      w$bn2.running_mean, w$bn2.running_var, w$bn2.weight, w$bn2.bias
    )
    if (stride == 2) {
      x <- tch_batch_norm(
        tch_conv2d(x, w$downsample.0.weight, stride = 2), w$downsample.1.running_mean,
        w$downsample.1.running_var, w$downsample.1.weight, w$downsample.1.bias
      )
    }
    x <- tch_relu(x + y)
  }
  tch_linear(tch_adaptive_avg_pool2d(x, 1)$flatten(2), resnet$ends$fc.weight, resnet$ends$fc.bias)
}

# timm's ImageNet models come without the names of their classes, so another model's are used.
class_names <- function(config) {
  if (!is.null(config$label_names)) return(unlist(config$label_names))
  if (config$num_classes != 1000) return(paste("class", seq_len(config$num_classes)))
  labels <- model_json("microsoft/resnet-50", "config.json")$id2label
  unname(unlist(labels[as.character(0:999)]))
}
