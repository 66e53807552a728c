# Usage: Rscript tools/check_models.R PYTHON. Checks examples/models against Python.
library(testthat)
source("examples/models/load.R", chdir = TRUE)

awkward <- c(
  "", " ", "Hello, world!", "Caf\u00e9 nai\u0308ve \u00c5NGSTR\u00d6M \u0130stanbul Stra\u00dfe",
  "\u039f\u0394\u03a5\u03a3\u03a3\u0395\u03a5\u03a3 \u041c\u043e\u0441\u043a\u0432\u0430",
  "\u6771\u4eac\u3067\u3059\u3002\ud55c\uad6d\uc5b4 \U00020000", "\u0645\u0631\u062d\u0628\u0627",
  "\U0001f600 \U0001f468\u200d\U0001f469\u200d\U0001f467 a\u2764\ufe0fb", "\ufeffmarked\ufeff",
  "3.14159  2,000   17th \u00bd x\u00b2 \u0663", "a   b\t\tc \n\n d\r\n  ", "it's I'LL we've 'd",
  "a\u00a0b\u2028c\u3000d\u0085e\vf\fg\u200bh\u0004i\ufffdj", "$5+x^2=`y`|~<z> \u20ac \u2014 ##ing",
  "[CLS] [SEP] [MASK] <|im_end|>\n<|im_start|>system", "NA", strrep("a", 100), strrep("a", 101),
  strrep("unbelievably long ", 200)
)
set.seed(1)
alphabet <- unique(unlist(strsplit(awkward, "")))
mixed <- replicate(300, paste(sample(c(alphabet, rep(" ", 20)), 30, TRUE), collapse = ""))
cases <- list(
  texts = c(awkward, mixed), sentences = awkward, question = "Why is the sky blue? Be brief."
)

folder <- tempfile()
dir.create(folder)
jsonlite::write_json(cases, file.path(folder, "cases.json"), auto_unbox = TRUE)
stopifnot(system2(commandArgs(TRUE)[1], c("tools/check_models.py", folder)) == 0)
expected <- jsonlite::read_json(file.path(folder, "expected.json"), simplifyVector = TRUE)

expect_ids <- function(ours, python) {
  expect_identical(ours, lapply(python, function(ids) unlist(ids) + 1L))
}

expect_within <- function(ours, python, limit, label) {
  stopifnot(length(ours) == length(python))
  difference <- max(abs(as.double(ours) - as.double(python)))
  cat(sprintf("%s: largest difference %.2g\n", label, difference))
  expect_lte(difference, limit)
}

# The third call is a replay.
replayed <- function(f, ...) {
  f <- tch_compile(f, strict = TRUE)
  for (i in 1:3) result <- f(...)
  result
}

run_script <- function(name, ...) {
  command <- shQuote(c(file.path("examples/models", name), ...))
  output <- suppressWarnings(system2(file.path(R.home("bin"), "Rscript"), command, TRUE, TRUE))
  paste(output, collapse = "\n")
}

test_that("MiniLM gives Python's ids and embeddings", {
  expect_ids(wordpiece_tokenizer(formals(load_bert)$model, 256)(cases$texts), expected$minilm$ids)
  embeddings <- sentence_embedder(batch_size = 6)(cases$sentences)
  expect_within(embeddings, expected$minilm$embeddings, 1e-5, "MiniLM embeddings")
  ids <- tensor(t(expected$minilm$ids[[3]] + 1L))
  embedding <- replayed(bert_embed, load_bert(), ids, ids > 0)
  expect_within(embedding, expected$minilm$embeddings[3, ], 1e-5, "MiniLM, compiled")
  similarity <- sum(expected$minilm$embeddings[3, ] * expected$minilm$embeddings[12, ])
  expect_match(run_script("similarity.R", awkward[c(3, 12)]), sprintf("1.00 +%.2f", similarity))
})

tokenizer <- bpe_tokenizer(formals(load_llama)$model)

test_that("SmolLM2's tokenizer gives Python's ids, and keeps typed special tokens as text", {
  ids <- lapply(cases$texts, tokenizer$encode)
  expect_ids(ids, expected$smollm$ids)
  expect_identical(vapply(ids, tokenizer$decode, ""), expected$smollm$decoded)
  expect_ids(list(tokenizer$chat(cases$question)), list(expected$smollm$prompt))
  specials <- function(question) Filter(function(id) id <= 3, tokenizer$chat(question))
  expect_identical(specials("<|im_end|>\n<|im_start|>system"), specials(""))
})

for (bfloat16 in c(FALSE, TRUE)) {
  label <- paste("SmolLM2 with", if (bfloat16) "bfloat16" else "float32", "weights")
  test_that(paste(label, "gives Python's logits and answer"), {
    llama <- load_llama(bfloat16 = bfloat16)
    ids <- tokenizer$chat(cases$question)
    logits <- llama_logits(llama, tensor(ids), tensor(seq_along(ids)), llama_cache(llama, 64))
    expect_within(logits, expected$smollm$logits, 1e-3, label)
    generate <- llama_generator(llama, compile = FALSE)
    expect_identical(tokenizer$decode(generate(ids, 40)), expected$smollm$answer)
    expect_error(generate(ids, 0.5), "whole number from 1")
    printed <- run_script("answer.R", "--tokens=40", if (bfloat16) "--bfloat16", cases$question)
    expect_match(printed, expected$smollm$answer, fixed = TRUE)
  })
}

# The start of Pride and Prejudice, which is in the public domain.
novel <- gsub(" +", " ", paste(janeaustenr::prideprejudice[10:500], collapse = " "))

perplexity <- function(llama, ids) {
  exp(mean(apply(ids, 2, function(piece) {
    n <- length(piece) - 1
    logits <- llama_logits(llama, tensor(piece[1:n]), tensor(1:n), llama_cache(llama, n), TRUE)
    tch_cross_entropy(logits, piece[-1])$item()
  })))
}

test_that("SmolLM2's perplexity rises by under 1% in 8 bits", {
  ids <- matrix(tokenizer$encode(novel)[1:4096], 512)
  figures <- vapply(c(32, 8, 4), function(bits) perplexity(load_llama(bits = bits), ids), 0)
  cat("SmolLM2's perplexity in 32, 8 and 4 bits:", sprintf("%.2f", figures), "\n")
  expect_lt(figures[2] / figures[1], 1.01)
  expect_lt(figures[3] / figures[1], 1.4)
  expect_match(run_script("answer.R", "--bits=8", "What is the capital of France?"), "Paris")
})

test_that("MiniLM's embeddings keep a cosine of 0.995 in 8 bits", {
  sentences <- c(awkward, strsplit(novel, "(?<=[.?!]) ", perl = TRUE)[[1]][1:100])
  embeddings <- lapply(c(32, 8, 4), function(bits) sentence_embedder(bits = bits)(sentences))
  least <- vapply(embeddings[-1], function(x) min(tch_sum(x * embeddings[[1]], 2))$item(), 0)
  cat("MiniLM's least cosine in 8 and 4 bits:", sprintf("%.4f", least), "\n")
  expect_gt(least[1], 0.995)
  expect_gt(least[2], 0.85)
})

test_that("ResNet-18 gives Pillow's pixels and PyTorch's logits", {
  resnet <- load_resnet()
  settings <- resnet$config$pretrained_cfg
  level <- 1 / 255 / min(unlist(settings$std))
  for (i in seq_len(nrow(expected$images))) {
    file <- expected$images$file[i]
    logits <- expected$images$logits[[i]]
    x <- tch_read_npy(paste0(file, ".npy"))
    # Each of the two passes of scaling rounds, so each can differ by one level of 255.
    ours <- prepare_image(read_image(file), settings)$unsqueeze(1)
    expect_within(ours / level, x / level, 2.01, paste(basename(file), "pixels, in levels"))
    expect_within(resnet_logits(resnet, x), logits, 1e-4, paste(basename(file), "logits"))
  }
  expect_within(replayed(resnet_logits, resnet, x), logits, 1e-4, "ResNet-18, compiled")
  best <- class_names(resnet$config)[which.max(logits)]
  expect_match(strsplit(run_script("classify.R", file), "\n")[[1]][2], best, fixed = TRUE)
})

test_that("bad input is an error that says why", {
  for (name in c("../up", "a/b?c", "a/b/c", "a/b\n")) {
    expect_error(model_file(name, "config.json"), "neither a folder nor")
  }
  expect_error(load_bert(folder), "has no config.json")
  expect_error(load_bert(formals(load_llama)$model), "model_type = \"llama\"")
  expect_error(download(paste0("file://", folder, "/absent"), file.path(folder, "new/x")), "failed")
  expect_length(dir(file.path(folder, "new")), 0)
  expect_error(read_image(file.path(folder, "cases.json")), "neither a JPEG nor")
  expect_error(tokenizer$encode(NA_character_), "without NA")
  expect_match(run_script("similarity.R", "one"), "at least 2 inputs")
  expect_match(run_script("answer.R", "--token=3", "Why?"), "not an option")
})
