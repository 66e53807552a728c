#' Load a published model
#'
#' Builds a module from a model's `config.json` and safetensors files. It can be called, compiled,
#' trained with [ctensor::nn_fit()] and saved with `saveRDS()`, which keeps its tokenizer too.
#'
#' @section Architectures:
#' | `model_type` | Heads |
#' |---|---|
#' | `bert`, `distilbert`, `roberta` | none, or sequence classification |
#' | `gpt2`, `llama` | none, next token, or sequence classification |
#' | `resnet`, `vit`, and timm's plain ResNets and ResNeXts | none, or image classification |
#'
#' A checkpoint for masked words, such as `google-bert/bert-base-uncased`, loads without its head.
#' Llama's positions may be scaled in the ways `linear`, `dynamic` and `llama3`. Any other
#' architecture, head or setting is an error, as are weights that are missing or left over.
#'
#' @section The module:
#' It is in eval mode, and is called as `model(ids, mask = NULL, types = NULL)` or `model(pixels)`.
#' `ids` has a row for each text, `mask` is true or 1 where that has no padding, and `types` are
#' BERT's segments. Ids and types count from 1.
#'
#' * `$prepare(x, truncate = FALSE)` turns strings into `list(ids, mask)`, or the paths of images
#'   into a tensor of pixels. `nn_fit()` and `predict()` take either as their data.
#' * `$body` is a module with the same arguments. It gives a vector for each token, or for a ResNet
#'   its last feature maps. `$body$width` is their size.
#' * `$head` turns those into the logits of the classes in `$labels`, or of each next token. Without
#'   one, the model gives what its body does.
#'
#' The keys of its parameters are not the checkpoint's, since queries, keys and values share a
#' layer.
#'
#' @param model A name on the Hugging Face hub or a folder. Given a loaded model, `load_model()`
#'   gives a copy, which `$to()` has converted as a whole if you give `dtype` or `device`.
#' @param dtype `"float32"` or `"float64"`. With `"bfloat16"` or `"float16"`, matrices take half the
#'   memory and the arithmetic stays float32.
#' @param bits `NULL`, or 8 or 4 for weights as [ctensor::nn_quantize()] makes them. Only a new head
#'   can then be trained.
#' @param device `"cpu"` or `"cuda"`.
#' @param classes The factor that you will train the model to predict. The model then gets a new
#'   head with random weights and an output for each level, whatever head the checkpoint has.
#' @return A module.
#' @seealso [embed_text()], [classify_text()], [generate_text()], `vignette("ctensor.models")`
#' @examples
#' # This BERT is tiny and random. A name such as "google-bert/bert-base-uncased" works too.
#' folder <- system.file("tiny", "bert", package = "ctensor.models")
#' texts <- c("the cat sleeps", "a dog runs", "the cat eats", "a dog barks")
#' animal <- factor(c("cat", "dog", "cat", "dog"))
#' model <- load_model(folder, classes = animal)
#' model
#' fit <- ctensor::nn_fit(model, model$prepare(texts), animal, ctensor::tch_cross_entropy,
#'   epochs = 20, lr = 0.01, verbose = FALSE
#' )
#' classify_text(texts, model)
#' @export
load_model <- function(model, dtype = "float32", bits = NULL, device = "cpu", classes = NULL) {
  place <- list(
    dtype = check_choice(dtype, c("float32", "float64", "bfloat16", "float16"), "dtype"),
    bits = check_bits(bits), device = tch_zeros(1, device = device)$device
  )
  if (!is.null(classes) && (!is.factor(classes) || nlevels(classes) < 2)) {
    refuse(
      "`classes` must be a factor with at least two levels, not ", describe_value(classes),
      ".\nGive the targets that you will train on, so that the outputs are in their order."
    )
  }
  if (is_model(model)) {
    model <- model$clone()$to(if (!missing(dtype)) dtype, if (!missing(device)) device)
    model <- quantize_model(model, place$bits)
  } else {
    model <- read_model(check_source(model), place, has_own_head = is.null(classes))
  }
  if (!is.null(classes)) add_head(model, levels(classes))
  model$eval()
  model
}

is_model <- function(x) inherits(x, "ctensor_model")

check_source <- function(model) {
  if (!is_string(model)) {
    refuse(
      "`model` must be a name on the hub, a folder or what `load_model()` gives, not ",
      describe_value(model), ".", if (inherits(model, "ctensor_fit")) "\nGive the fit's `$model`."
    )
  }
  if (dir.exists(model)) normalizePath(model, "/") else model
}

check_bits <- function(bits) {
  if (!is.null(bits) && !(is.numeric(bits) && isTRUE(bits %in% c(8, 4)))) {
    refuse("`bits` must be NULL, 8 or 4, not ", describe_value(bits), ".")
  }
  bits
}

quantize_model <- function(model, bits) {
  if (is.null(bits) || isTRUE(model$bits == bits)) return(model)
  model <- nn_quantize(model, bits)
  model$bits <- bits
  model
}

# An architecture is a list:
#   class        how the names of its classes in transformers start
#   heads        by the end of such a name, what it predicts: "none", "classes" or "tokens". The
#                first is for a config.json that names no class.
#   input        "text" or "image"
#   defaults     the settings that it reads
#   implemented  the values that a setting may have
#   prefix       what the names of its weights may start with
#   spare        patterns of the weights that it does not need
#   body         a function of the settings and the weights that makes the body
#   classifier   the same for the head, given also the number of classes
#   pooling      how the classifier's input comes from the body's output; see pool_outputs()
find_architecture <- function(type) {
  makers <- list(
    bert = bert_architecture, distilbert = distilbert_architecture, roberta = roberta_architecture,
    gpt2 = gpt2_architecture, llama = llama_architecture, resnet = resnet_architecture,
    vit = vit_architecture, timm = timm_architecture
  )
  if (!is_string(type) || !type %in% names(makers)) {
    refuse(
      "The model's config.json has `model_type` = ", describe_value(type),
      ", which is not implemented.\nThese are: ", toString(setdiff(names(makers), "timm")), "."
    )
  }
  makers[[type]]()
}

find_prediction <- function(architecture, config) {
  class <- unlist(config[["architectures"]])[1]
  known <- paste0(architecture$class, names(architecture$heads))
  if (!is.null(class) && !class %in% known) {
    refuse(
      "The model is a ", class, ", whose head is not implemented.\nThese are: ",
      toString(known), ". `load_model(classes = )` gives any of them a new head."
    )
  }
  architecture$heads[[match(class %||% known[1], known)]]
}

read_model <- function(source, place, has_own_head) {
  config <- read_model_json(source, "config.json")
  if (!is.list(config)) refuse("The config.json of ", quote_text(source), " is no JSON object.")
  if (!is.null(config[["pretrained_cfg"]])) config <- translate_timm_config(config)
  architecture <- find_architecture(config[["model_type"]])
  require_settings(config, c(architecture$implemented, list(
    auto_map = list(), quantization_config = list(), pruned_heads = list(),
    add_cross_attention = FALSE
  )))
  settings <- c(read_settings(config, architecture$defaults), list(config = config))
  predicts <- if (has_own_head) find_prediction(architecture, config) else "none"
  new_model <- do.call(nn_module, c("ctensor_model", model_methods))
  model <- new_model(source = source, input = architecture$input, bits = place$bits)
  read_notes(model, config)
  weights <- open_weights(source, place, architecture$prefix)
  model$body <- architecture$body(settings, weights)
  if (predicts == "classes") {
    model$labels <- read_labels(config)
    model$pooling <- architecture$pooling
    model$head <- architecture$classifier(settings, weights, length(model$labels))
  } else if (predicts == "tokens") {
    model$head <- take_token_head(weights, model$body$tokens, settings$tie_word_embeddings)
  }
  check_all_taken(weights, c(architecture$spare, if (has_own_head) "^lm_head[.]" else head_names))
  if (!is.null(place$bits)) model$requires_grad_(FALSE)
  # As with a note, a failure waits until `classify_image()` needs the names.
  tryCatch(name_imagenet_classes(model), error = function(error) NULL)
  model
}

head_names <- "^((pre_)?classifier|score|fc|qa_outputs|lm_head|multiple_choice_head|decoder)[.]"

# A checkpoint whose two matrices differ keeps them apart, even if its settings say to tie them.
take_token_head <- function(weights, tokens, is_tied) {
  from <- tokens$embedding_dim
  to <- tokens$num_embeddings
  if (!is_tied || has_weight(weights, "lm_head.weight")) {
    head <- take_linear(weights, "lm_head", from, to, bias = FALSE)
    matrix_of <- function(x) if (is.function(x)) x$packed else x
    if (!is_tied || !tch_equal(matrix_of(head$weight), matrix_of(tokens$weight))) return(head)
  }
  layer_with("nn_linear",
    in_features = from, out_features = to, weight = tokens$weight, bias = NULL
  )
}

# The mean over the tokens suits an encoder whose first token has not been trained to sum them up.
add_head <- function(model, labels) {
  config <- model$notes()$config
  is_encoder <- model$input == "text" && !model$body$is_causal
  model$pooling <- if (is_encoder) "mean" else find_architecture(config[["model_type"]])$pooling
  model$labels <- labels
  model$head <- nn_linear(model$body$width, length(labels))$to(find_sample_weight(model))
  notes <- model$notes()
  notes$config[["problem_type"]] <- NULL
}

# A tensor with the dtype and the device in which the model computes.
find_sample_weight <- function(model) {
  body <- model$body
  if (is.null(body$stem)) body$blocks[[1]]$attention_norm$weight else body$stem$norm$weight
}

# The notes are private, so that compiled functions need not compare them at each call.
model_methods <- list(
  initialize = function(...) {
    set_fields(self, list(...))
    private$notes <- new.env(parent = emptyenv())
  },
  forward = function(...) run_model(self, ...),
  prepare = function(x, truncate = FALSE) prepare_inputs(self, x, truncate),
  notes = function() private$notes
)

run_model <- function(self, ...) {
  if (self$input == "image") return(apply_head(self, self$body(...), NULL))
  run_text_model(self, ...)
}

run_text_model <- function(self, ids, mask = NULL, types = NULL) {
  apply_head(self, self$body(ids, mask, types), mask)
}

apply_head <- function(self, x, mask) {
  if (!is.null(self$pooling)) x <- pool_outputs(x, mask, self$pooling)
  if (is.null(self$head)) x else self$head(x)
}

# A *note* is what one of a model's other files says. Each is read with the model, so that it is
# saved with it. The model is of use without them, so a failure waits until the note is needed.
read_notes <- function(model, config) {
  notes <- model$notes()
  notes$config <- config
  is_generator <- config[["model_type"]] %in% c("gpt2", "llama")
  wanted <- c("tokenizer", "embedding", if (is_generator) "generation")
  for (name in if (model$input == "text") wanted else "preprocessor") {
    tryCatch(find_note(model, name), error = function(error) NULL)
  }
}

find_note <- function(model, name) {
  notes <- model$notes()
  notes[[name]] <- notes[[name]] %||% switch(name,
    tokenizer = load_tokenizer(model$source),
    embedding = read_embedding(model$source),
    generation = read_generation(model$source, notes$config),
    preprocessor = read_preprocessor(model$source, notes$config)
  )
  notes[[name]]
}

prepare_inputs <- function(model, x, truncate) {
  x <- if (model$input == "image") check_files(x, "x") else as_utf8(x)
  if (length(x) == 0 || anyNA(x)) refuse("`x` must have one or more strings, and no `NA`.")
  if (model$input == "image") return(read_images(model, x))
  ids <- tokenize_inputs(model, x, check_flag(truncate, "truncate"))
  pad_ids(model, ids, max(lengths(ids)))
}

#' @rdname load_model
#' @param x A loaded model.
#' @param ... Not used.
#' @export
print.ctensor_model <- function(x, ...) {
  count <- function(n) format(n, big.mark = ",", scientific = FALSE)
  output <- if (!is.null(x$labels)) {
    paste("the logits of", toString(x$labels, width = 60))
  } else if (is.null(x$head)) {
    paste("features of size", x$body$width)
  } else {
    "the logits of each next token"
  }
  writeLines(c(
    paste0("<", x$notes()$config[["model_type"]], " model from ", x$source, ">"),
    paste0("From ", if (x$input == "text") "text" else "images", " to ", output),
    paste0(
      count(sum(vapply(x$parameters, length, 0))), " parameters",
      if (!is.null(x$bits)) paste(", and weights in", x$bits, "bits"),
      if (!x$training) ", in eval mode"
    ),
    "Print `$body` and `$head` to see the layers."
  ))
  invisible(x)
}
