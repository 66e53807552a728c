test_that("labels and scores are those of the pipeline of transformers", {
  for (name in c("distilbert", "bert-legacy", "roberta", "gpt2-classes")) {
    found <- classify_text(texts, loaded(name))
    expect_equal(found, recorded$models[[name]]$best, tolerance = 1e-5, label = name)
  }
})

test_that("`top` ranks the classes of each input, and NA gives NA", {
  found <- classify_image(c(images[1], NA, images[2:6]), loaded("vit"), top = 2)
  scores <- softmax_rows(recorded$models$vit$logits[1:6, ])
  ranks <- apply(-scores, 1, order)[1:2, ]
  expect_identical(found$input, rep(1:7, each = 2))
  expect_identical(found$label, append(c("low", "middle", "high")[ranks], c(NA, NA), 2))
  expect_within(found$score[-(3:4)], scores[cbind(rep(1:6, each = 2), c(ranks))])
  missing <- data.frame(label = NA_character_, score = NA_real_)
  expect_identical(classify_text(NA, loaded("roberta")), missing)
  expect_identical(nrow(classify_image(character(), loaded("vit"))), 0L)
  expect_identical(nrow(classify_text("a", loaded("distilbert"), top = Inf)), 2L)
})

test_that("a model for another task is an error", {
  expect_error(classify_text("a", loaded("bert")), "a head for text classification")
  expect_error(classify_image(images[1], loaded("distilbert")), "a head for image")
  expect_error(embed_text("a", loaded("vit")), "a model of text")
  expect_error(generate_text("a", loaded("gpt2-classes")), "predicts the next token")
  model <- load_model(loaded("distilbert"))
  model$head <- nn_linear(16, 5)
  expect_error(classify_text("a", model), "an output for each of its")
})

test_that("a file that is no whole image is an error that names it", {
  model <- loaded("vit")
  file <- withr::local_tempfile()
  expect_error(classify_image(file, model), "There is no file")
  writeLines("text", file)
  expect_error(classify_image(file, model), "neither a JPEG nor a PNG")
  for (name in c("wide.jpg", "tall.png")) {
    bytes <- readBin(images[basename(images) == name], "raw", 1e5)
    writeBin(utils::head(bytes, -100), file)
    expect_error(classify_image(file, model), paste0(basename(file), "\" is damaged"))
  }
})

test_that("a preprocessor that is not implemented is an error that names it", {
  file <- "preprocessor_config.json"
  folder <- change_json(copy_model("vit"), image_processor_type = "DeiTImageProcessor", file = file)
  expect_error(classify_image(images[1], folder), "DeiTImageProcessor")
  folder <- change_json(copy_model("vit"), resample = 0, file = file)
  expect_error(classify_image(images[1], folder), "`resample` = 0")
  folder <- change_json(copy_model("resnet"), crop_pct = 1.15, file = file)
  expect_error(classify_image(images[1], folder), "`crop_pct` = 1.15")
})

test_that("a text is cut to the length, and at the side, that its tokenizer says", {
  text <- "a b c d e f g h"
  for (side in c("right", "left")) {
    folder <- change_json(copy_model("distilbert"),
      model_max_length = 5, truncation_side = side, file = "tokenizer_config.json"
    )
    expect_error(classify_text(text, folder), "takes 5")
    kept <- if (side == "right") "a b c" else "f g h"
    expect_identical(classify_text(text, folder, truncate = TRUE), classify_text(kept, folder))
  }
})

test_that("XMP data turn an image, unless EXIF data do", {
  file <- withr::local_tempfile()
  read_with_xmp <- function(path, xml) {
    bytes <- readBin(path, "raw", 1e5)
    xmp <- c(charToRaw("http://ns.adobe.com/xap/1.0/"), raw(1), charToRaw(xml))
    writeBin(append(bytes, c(as.raw(c(255, 225, 0, length(xmp) + 2)), xmp), 2), file)
    as.array(read_image(file))
  }
  plain <- images[basename(images) == "wide.jpg"]
  pixels <- as.array(read_image(plain))
  for (xml in c("<a tiff:Orientation=\"5\"/>", "<tiff:Orientation>5</tiff:Orientation>")) {
    expect_identical(read_with_xmp(plain, xml), aperm(pixels, c(1, 3, 2)))
  }
  turned <- images[basename(images) == "turned-3.jpg"]
  expect_identical(read_with_xmp(turned, xml), as.array(read_image(turned)))
})

test_that("a model of timm has the names of ImageNet's classes once it is loaded", {
  withr::local_envvar(R_USER_CACHE_DIR = withr::local_tempdir(), HF_HUB_OFFLINE = "1")
  folder <- change_json(copy_model("timm"), num_classes = 1000, label_names = NULL)
  change_weights(folder, function(weights) {
    weights$fc.weight <- tch_zeros(1000, ncol(weights$fc.weight))
    weights$fc.bias <- tch_zeros(1000)
    weights
  })
  expect_error(classify_image(images[1], folder), "microsoft/resnet-50")
  cache <- cache_folder("microsoft/resnet-50")
  make_folder(cache)
  change_json(cache, id2label = as.list(stats::setNames(paste("class", 1:1000), 0:999)))
  model <- load_model(folder)
  unlink(cache, recursive = TRUE)
  expect_identical(classify_image(images[1], model)$label, "class 1")
})
