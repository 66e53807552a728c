test_that("greedy text is that of transformers, also as the cache grows", {
  for (name in c("gpt2", "llama", "llama-shards")) {
    expected <- recorded$models[[name]]
    found <- generate_text(texts[1:3], loaded(name), expected$count)
    expect_identical(found, expected$generated, label = name)
  }
  expect_output(print(loaded("llama")$notes()$compiled$step), "Plan 2: [1-9]")
})

test_that("prompts keep their names, NA gives NA, and a conversation is one prompt", {
  model <- loaded("llama")
  found <- generate_text(c(a = "Hi", b = NA), model, 8)
  expect_identical(is.na(found), c(a = FALSE, b = TRUE))
  expect_identical(generate_text(data.frame(role = "user", content = "Hi"), model, 8), found[[1]])
  expect_identical(generate_text(data.frame(role = "user", content = NA), model), NA_character_)
  expect_false(generate_text("Hi", model, 8, chat = FALSE) == found[[1]])
  expect_identical(generate_text(character(), model), character())
  expect_length(generate_text("", loaded("gpt2"), 2), 1)
  expect_error(generate_text("Hi", loaded("gpt2"), chat = TRUE), "no chat format")
})

test_that("samples follow set.seed()", {
  draw <- function(seed, ...) withr::with_seed(seed, generate_text("Hi", loaded("gpt2"), 10, ...))
  expect_identical(draw(1, temperature = 1), draw(1, temperature = 1))
  expect_false(draw(1, temperature = 1) == draw(2, temperature = 1))
  expect_false(draw(1, top_p = 0.9) == draw(1))
  expect_identical(draw(1, top_k = 1), draw(2))
  expect_identical(draw(1, top_p = 0, top_k = Inf), draw(2))
})

test_that("each token is drawn with the probability that the definitions give it", {
  set.seed(1)
  for (i in 1:40) {
    logits <- tch_randn(60) * 3
    settings <- list(
      temperature = runif(1, 0.2, 3), top_k = sample(c(1, 7, 60, Inf), 1),
      top_p = sample(c(1, runif(2)), 1), repetition_penalty = 1
    )
    ids <- utils::head(order(-as.double(logits)), settings$top_k)
    chances <- proportions(exp(as.double(logits)[ids] / settings$temperature))
    is_kept <- settings$top_p == 1 | cumsum(chances) - chances < settings$top_p
    chances <- replace(numeric(60), ids[is_kept], proportions(chances[is_kept]))
    sampler <- new_sampler(settings, 1, 60, "cpu")
    # Evenly spaced draws give each token its share, to within one.
    found <- vapply((1:20 - 0.5) / 20, function(x) choose_token(logits, sampler, x)$item(), 0)
    expect_within(tabulate(found, 60), 20 * chances, 1)
    expect_true(all(chances[found] > 0))
  }
})

test_that("a replayed step samples as a recorded one does, and notices NaN", {
  model <- load_model(loaded("llama-shards"))
  draw <- function() withr::with_seed(1, generate_text("Hi", model, 9, 2, top_p = 0.9))
  expect_identical(draw(), draw())
  expect_output(print(model$notes()$compiled$step), "Plan 1: 2 runs")
  with_no_grad(model$body$last_norm$weight$fill_(NaN))
  expect_error(draw(), "not finite")
  expect_error(generate_text("Hi", model), "not finite")
})

test_that("the pieces of a stream make up the text", {
  pieces <- character()
  text <- generate_text("Hi", loaded("llama"), 30, stream = function(x) pieces <<- c(pieces, x))
  expect_gt(length(pieces), 1)
  expect_identical(paste(pieces, collapse = ""), text)
  expect_output(expect_invisible(generate_text("Hi", loaded("llama"), 5, stream = TRUE)))
  pieces <- character()
  tokenizer <- load_tokenizer(loaded("llama"))
  show <- make_streamer(tokenizer, function(x) pieces <<- c(pieces, x))
  ids <- tokenizer$encode("a\u20acb")[[1]]
  for (i in seq_along(ids)) show(ids[1:i])
  expect_identical(pieces, c("a", "\u20ac", "b"))
})

test_that("nothing is cut in silence", {
  model <- loaded("gpt2")
  long <- strrep("abcdefgh", 8)
  expect_error(generate_text(long, model), "Prompt 1 has 64 tokens, but the model takes 64")
  expect_identical(
    generate_text(long, model, 4, truncate = TRUE), generate_text(substring(long, 5), model, 4)
  )
  expect_warning(generate_text(substring(long, 3), model, 4), "cut off, since the model takes 64")
  expect_message(report_cuts(c("model", "limit"), 64, TRUE), "Text 2 was cut off by `max_tokens`")
})

test_that("bad settings are errors", {
  model <- loaded("gpt2")
  expect_error(generate_text("a", model, 0), "`max_tokens` must be")
  expect_error(generate_text("a", model, temperature = -1), "`temperature` must be")
  expect_error(generate_text("a", model, top_p = c(0.5, 1)), "`top_p` must be")
  expect_error(generate_text("a", model, top_k = NA), "`top_k` must be")
  folder <- change_json(copy_model("gpt2"), num_beams = 4, file = "generation_config.json")
  expect_error(generate_text("a", folder), "`num_beams` = 4")
  folder <- change_json(copy_model("gpt2"), guidance_scale = 3, file = "generation_config.json")
  expect_error(generate_text("a", folder), "`guidance_scale` = 3")
})

test_that("a prompt that is cut keeps the token that opens it", {
  folder <- change_json(copy_model("gpt2"),
    post_processor = list(type = "BertProcessing", cls = list("<s>", 0), sep = list("</s>", 2)),
    file = "tokenizer.json"
  )
  long <- strrep("abcdefgh", 8)
  expect_identical(
    generate_text(c(long, NA), folder, 61, truncate = TRUE), generate_text(c("h", NA), folder, 61)
  )
})
