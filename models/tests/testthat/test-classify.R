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
})
