# Usage: Rscript tools/check_tokenizers.R PYTHON. Compares published tokenizers with Hugging Face's,
# on thousands of strings in many scripts.
library(ctensor.models)
source("models/tests/testthat/helper-tokenizer.R")

published <- c(
  "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-cased",
  "google-bert/bert-base-multilingual-cased", "dslim/bert-base-NER", "FacebookAI/roberta-base",
  "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "openai-community/gpt2",
  "HuggingFaceTB/SmolLM2-135M-Instruct"
)
path <- tempfile()
python <- commandArgs(trailingOnly = TRUE)
stopifnot(system2(python, c("tools/record_tokenizers.py", path, published)) == 0)
recorded <- read_recorded_tokenizers(path)
strings <- unlist(recorded$strings)

for (name in published) {
  testthat::test_that(paste(name, "on", length(strings), "strings"), {
    tokenizer <- load_tokenizer(name)
    theirs <- recorded$tokenizers[[name]]
    ids <- lapply(theirs$ids, count_from_one)
    is_same <- mapply(identical, tokenizer$encode(strings), ids)
    testthat::expect_identical(strings[!is_same], character())
    testthat::expect_identical(tokenizer$decode(ids), unlist(theirs$decoded))
    for (chat in theirs$chats) {
      ours <- tokenizer$encode_chat(as_messages(chat$messages))
      testthat::expect_identical(ours, count_from_one(chat$ids))
    }
  })
}
