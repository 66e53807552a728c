long <- strrep("a cat ", 40)

test_that("embeddings are those of sentence-transformers", {
  for (name in c("bert", "roberta-dense")) {
    embeddings <- embed_text(c(texts, long), loaded(name), truncate = TRUE)
    expect_within(embeddings, recorded$models[[name]]$embeddings, label = name)
  }
})

test_that("a text's embedding does not depend on its batch, and plans are replayed", {
  set.seed(1)
  x <- replicate(300, paste(sample(letters, sample(40, 1), TRUE), collapse = " "))
  model <- loaded("bert")
  for (i in 1:3) embeddings <- embed_text(x, model)
  expect_output(print(model$notes()$compiled$`mean short`), "Plan 1: [1-9]")
  for (i in c(1, 150, which.min(nchar(x)), which.max(nchar(x)))) {
    expect_within(embeddings[i, ], embed_text(x[i], model))
  }
})

test_that("batches are full, hold each text once, and have few shapes", {
  set.seed(1)
  counts <- sample(0:256, 5000, TRUE)
  batches <- sort_into_batches(counts)
  expect_identical(sort(unlist(batches)), which(counts > 0))
  widths <- vapply(batches, function(rows) round_up(max(counts[rows]), 4), 0)
  expect_lte(length(unique(paste(widths, lengths(batches)))), 21)
  expect_lt(sum(widths * lengths(batches)) / sum(counts), 1.15)
})

test_that("NA gives NA, names are kept, and no text gives no rows", {
  embeddings <- embed_text(c(a = NA, b = texts[1], c = ""), loaded("bert"))
  expect_identical(rowSums(is.na(embeddings)), c(a = 16, b = 0, c = 0))
  expect_within(embeddings[2, ], recorded$models$bert$embeddings[1, ])
  expect_identical(embed_text(NA, loaded("roberta-dense")), matrix(NA_real_, 1, 5))
  expect_identical(dim(embed_text(character(), loaded("bert"))), c(0L, 16L))
})

test_that("a text that is too long is an error", {
  expect_error(embed_text(c("a", long), loaded("bert")), "Text 2 has 82 tokens.*takes 48")
  expect_error(classify_text(long, loaded("roberta")), "takes 50")
  expect_false(anyNA(classify_text(long, loaded("roberta"), truncate = TRUE)))
})

test_that("pooling is never guessed", {
  expect_error(embed_text("a", loaded("distilbert")), "no modules.json")
  expect_error(embed_text("a", loaded("bert"), pooling = "cls"), "pools by \"mean\"")
  last <- embed_text(texts, loaded("llama-bare"), pooling = "lasttoken")
  expect_within(last[2, ], recorded$models$`llama-bare`$last)
  expect_error(embed_text("", loaded("llama-bare"), pooling = "mean"), "has no tokens")
  folder <- copy_model("bert")
  modules <- file.path(folder, "modules.json")
  writeLines(sub("models.Normalize", "models.LSTM", readLines(modules)), modules)
  expect_error(embed_text("a", folder), "LSTM")
})

test_that("a model by name is loaded once, and again when its files change", {
  folder <- copy_model("bert")
  expect_identical(find_model(folder, NULL), find_model(folder, NULL))
  exact <- embed_text(texts, folder)
  cosines <- rowSums(embed_text(texts, folder, bits = 8) * exact)
  expect_true(all(cosines > 0.999 & cosines < 1 - 1e-7))
  change_json(folder, layer_norm_eps = 1)
  expect_gt(max(abs(embed_text(texts, folder) - exact)), 0.01)
})

test_that("a model in training mode embeds without dropout, and stays in that mode", {
  model <- load_model(loaded("bert"))$train()
  model$body$blocks[[1]]$eval()
  expect_within(embed_text(texts, model), recorded$models$bert$embeddings[1:5, ])
  expect_identical(vapply(model$body$blocks, function(block) block$training, NA), c(FALSE, TRUE))
})

test_that("a long job shows its progress", {
  withr::local_options(ctensor.progress = TRUE, ctensor.progress_delay = 0)
  shown <- capture.output(invisible(embed_text(rep("a", 300), loaded("bert"))), type = "message")
  expect_match(shown, "100%", all = FALSE)
})

test_that("a default prompt is lowered with its text", {
  plain <- change_json(copy_model("roberta-dense"),
    default_prompt_name = "q", prompts = list(q = "ask: "),
    file = "config_sentence_transformers.json"
  )
  lowering <- change_json(copy_model("roberta-dense"),
    default_prompt_name = "q", prompts = list(q = "ASK: "),
    file = "config_sentence_transformers.json"
  )
  change_json(lowering, do_lower_case = TRUE, file = "sentence_bert_config.json")
  expect_identical(embed_text(c("A Cat", NA), lowering), embed_text(c("a cat", NA), plain))
  expect_identical(nrow(embed_text(character(), lowering)), 0L)
})

test_that("settings that sentence-transformers passes on are errors that name them", {
  folder <- change_json(copy_model("bert"),
    tokenizer_args = list(do_lower_case = FALSE), file = "sentence_bert_config.json"
  )
  expect_error(embed_text("a", folder), "`tokenizer_args`")
})
