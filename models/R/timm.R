# The ResNets of timm. Their config.json has only a name, so the sizes come from the weights.

timm_names <- "^(wide_|tv_)?resne(x)?t[0-9]+(_2|_[0-9]+x[0-9]+d)?$"

take_timm_block <- function(weights, at, from, stride) {
  name <- function(k) {
    paste0(at, if (k == 0) paste0("downsample.", 0:1) else paste0(c("conv", "bn"), k))
  }
  is_basic <- !has_weight(weights, paste0(at, "conv3.weight"))
  shapes <- lapply(seq_len(3 - is_basic), function(k) {
    dim(find_weight(weights, paste0(name(k)[1], ".weight")))
  })
  widths <- c(from, vapply(shapes, `[`, 0, 1))
  take_residual_block(weights, name, widths, stride, 2 - is_basic, widths[2] / shapes[[2]][2])
}

timm_body <- function(settings, weights) {
  shape <- dim(find_weight(weights, "conv1.weight"))
  stem <- take_convolution(weights, c("conv1", "bn1"), shape[2], shape[1], 7, 2)
  width <- shape[1]
  stages <- list()
  for (stage in 1:4) {
    blocks <- list()
    repeat {
      at <- paste0("layer", stage, ".", length(blocks), ".")
      is_first <- length(blocks) == 0
      if (!is_first && !has_weight(weights, paste0(at, "conv1.weight"))) break
      block <- take_timm_block(weights, at, width, if (is_first && stage > 1) 2 else 1)
      width <- block$steps[[length(block$steps)]]$norm$num_features
      blocks <- c(blocks, block)
    }
    stages[[stage]] <- blocks
  }
  residual_network(stem = stem, stages = stages, width = width, channels = shape[2])
}

timm_architecture <- function() {
  utils::modifyList(resnet_architecture(), list(
    implemented = list(model_args = list(), global_pool = "avg"), body = timm_body,
    classifier = function(settings, weights, count) {
      take_linear(weights, "fc", ncol(find_weight(weights, "fc.weight")), count)
    }
  ))
}

# The config.json of timm with the fields that transformers would have.
translate_timm_config <- function(config) {
  name <- config[["architecture"]]
  if (!isTRUE(grepl(timm_names, name))) refuse_setting("architecture", name)
  count <- config[["num_classes"]] %||% config[["pretrained_cfg"]][["num_classes"]] %||% 0
  labels <- config[["label_names"]]
  if (length(labels) > 0 && is.null(names(labels))) names(labels) <- seq_along(labels) - 1
  config$model_type <- "timm"
  config$architectures <- if (count > 0) "ResNetForImageClassification" else "ResNetModel"
  config$num_labels <- count
  config$id2label <- labels
  config
}

# timm leaves out the names of ImageNet's classes, so those of another model are used.
name_imagenet_classes <- function(model) {
  is_imagenet <- model$notes()$config[["model_type"]] == "timm" &&
    identical(model$labels, paste0("LABEL_", 0:999))
  if (!is_imagenet) return()
  model$labels <- read_labels(read_model_json("microsoft/resnet-50", "config.json"))
}
