# Usage: Rscript tools/check_models.R PYTHON [PATTERN]. Checks published models against Python, and
# their quality in 8 and 4 bits. PATTERN keeps to the models whose names match.
library(testthat)
library(ctensor, warn.conflicts = FALSE)
library(ctensor.models)

minilm <- "sentence-transformers/all-MiniLM-L6-v2"
smollm <- "HuggingFaceTB/SmolLM2-135M-Instruct"
published <- list(
  embed = c(minilm, "intfloat/e5-small-v2"),
  encode = c("google-bert/bert-base-uncased", "FacebookAI/roberta-base"),
  classify = c(formals(classify_text)$model, "cross-encoder/ms-marco-MiniLM-L6-v2"),
  generate = c(smollm, "distilbert/distilgpt2"),
  see = c("microsoft/resnet-50", "timm/resnet18.a1_in1k", "google/vit-base-patch16-224")
)
arguments <- commandArgs(trailingOnly = TRUE)
kinds <- setNames(rep(names(published), lengths(published)), unlist(published))
kinds <- kinds[grepl(c(arguments[-1], "")[1], names(kinds))]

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
prompts <- c("Why is the sky blue? Be brief.", "It was a dull film, and")

folder <- tempfile()
dir.create(folder)
cases <- list(models = as.list(kinds), sentences = awkward, prompts = prompts, folder = folder)
jsonlite::write_json(cases, file.path(folder, "cases.json"), auto_unbox = TRUE)
stopifnot(system2(arguments[1], c("tools/check_models.py", folder)) == 0)
expected <- jsonlite::read_json(file.path(folder, "expected.json"), simplifyVector = TRUE)

expect_within <- function(ours, python, label) {
  stopifnot(length(ours) == length(python))
  difference <- max(abs(as.double(ours) - as.double(python)))
  cat(sprintf("%s: largest difference %.2g\n", label, difference))
  expect_lte(difference, 1e-4)
}

checks <- list(
  embed = function(name, python) {
    expect_within(embed_text(awkward, name, truncate = TRUE), python, name)
  },
  encode = function(name, python) {
    model <- load_model(name)
    expect_within(do.call(model, model$prepare(prompts[1])), python, name)
  },
  classify = function(name, python) {
    found <- classify_text(prompts, name)
    expect_identical(found$label, python$label)
    expect_within(found$score, python$score, name)
  },
  generate = function(name, python) {
    # SmolLM2 is published in bfloat16, so that loses nothing.
    for (dtype in c("float32", if (name == smollm) "bfloat16")) {
      model <- load_model(name, dtype)
      logits <- with_no_grad(model(model$prepare(prompts[1])$ids))
      log_chances <- tch_log_softmax(logits[1, ncol(logits), ], 1)
      expect_within(log_chances, python$log_chances, paste(name, "in", dtype))
      expect_identical(generate_text(prompts, model, 24), python$texts)
    }
  },
  see = function(name, python) {
    model <- load_model(name)
    expect_within(with_no_grad(model(model$prepare(python$files))), python$logits, name)
    found <- classify_image(python$files, model)
    expect_identical(found$label, model$labels[max.col(python$logits)])
    expect_no_match(found$label, "^LABEL")
  }
)

for (name in names(kinds)) {
  test_that(paste(name, "agrees with Python"), {
    checks[[kinds[[name]]]](name, expected[[name]])
  })
}

# The start of Pride and Prejudice, which is in the public domain.
novel <- gsub(" +", " ", paste(janeaustenr::prideprejudice[10:500], collapse = " "))

perplexity <- function(model, ids) {
  exp(mean(apply(ids, 2, function(piece) {
    logits <- with_no_grad(model(t(piece[-length(piece)])))
    tch_cross_entropy(logits$select(1, 1), piece[-1])$item()
  })))
}

if (smollm %in% names(kinds)) test_that("SmolLM2's perplexity rises by under 1% in 8 bits", {
  ids <- matrix(load_tokenizer(smollm)$encode(novel)[[1]][1:4096], 512)
  figures <- vapply(list(NULL, 8, 4), function(b) perplexity(load_model(smollm, bits = b), ids), 0)
  cat("SmolLM2's perplexity in 32, 8 and 4 bits:", sprintf("%.2f", figures), "\n")
  expect_lt(figures[2] / figures[1], 1.01)
  expect_lt(figures[3] / figures[1], 1.4)
  expect_match(generate_text("What is the capital of France?", bits = 8), "Paris")
})

if (minilm %in% names(kinds)) test_that("MiniLM's embeddings keep a cosine of 0.995 in 8 bits", {
  sentences <- c(awkward, strsplit(novel, "(?<=[.?!]) ", perl = TRUE)[[1]][1:100])
  embed <- function(bits) embed_text(sentences, bits = bits, truncate = TRUE)
  least <- vapply(c(8, 4), function(bits) min(rowSums(embed(bits) * embed(NULL))), 0)
  cat("MiniLM's least cosine in 8 and 4 bits:", sprintf("%.4f", least), "\n")
  expect_gt(least[1], 0.995)
  expect_gt(least[2], 0.85)
})

if (minilm %in% names(kinds)) test_that("the vignette runs, and its classifier learns", {
  lines <- readLines("models/vignettes/ctensor.models.Rmd")
  is_fence <- startsWith(lines, "```")
  code <- parse(text = lines[cumsum(is_fence) %% 2 == 1 & !is_fence])
  source(exprs = code, local = TRUE, print.eval = TRUE)
  expect_gt(mean(found$label == data$kind[is_test]), 0.9)
})
