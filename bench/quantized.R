# SmolLM2 against llama.cpp, and MiniLM against sentence-transformers and in 8 bits.
# bench/quantized.py has the peers' side. bench/networks.R must be loaded.

# The seconds that llama-bench takes for all the `tests` that its options name. It prints no logits,
# so the check is that it has run a model of SmolLM2's size.
llama_bench <- function(type, tests) {
  file <- sprintf("build/llama/smollm-%s.gguf", type)
  if (!file.exists(file)) stopifnot(system2(arguments[1], c("bench/quantized.py", type, file)) == 0)
  options <- c("-m", file, "-t", tch_get_num_threads(), "-r", 2, "-o", "json", tests)
  result <- jsonlite::fromJSON(system2("build/llama/bin/llama-bench", options, TRUE, FALSE))
  stopifnot(result$model_n_params == 134515008)
  sum(result$avg_ns) / 1e9
}

llama_types <- list(
  float32 = list(type = "F32"), bfloat16 = list(type = "BF16", dtype = "bfloat16"),
  `8 bits` = list(type = "Q8_0", bits = 8), `4 bits` = list(type = "Q4_0", bits = 4)
)

# Tokens `from` to `to` of a repeated alphabet, in which each letter is one.
alphabet <- function(from, to) paste0(" ", rep_len(LETTERS, to)[from:to], collapse = "")

# Our side continues alphabets of these `sizes` by `count` tokens, which are checked. The
# model runs once for the prompt, and once for each token but the last. With `is_after_prompt`, the
# time counts from the first token.
llama_row <- function(name, weights, target, sizes, count, tests, is_after_prompt = FALSE) {
  type <- llama_types[[weights]]$type
  duel(paste0("SmolLM2 ", name, ", ", weights), paste("llama.cpp,", type), target, function() {
    model <- do.call(load_model, c(smollm_name, llama_types[[weights]][-1]))
    time_prompt <- function(size) {
      prompt <- alphabet(1, size)
      start <- Sys.time()
      first <- NULL
      note_first <- function(piece) if (is.null(first)) first <<- Sys.time()
      stream <- if (is_after_prompt) note_first else FALSE
      text <- generate_text(prompt, model, count, chat = FALSE, stream = stream)
      taken <- Sys.time() - if (is_after_prompt) first else start
      # After 2,000 letters the model soon skips one, as it does in transformers.
      right <- if (size > 1000) 1 else count
      stopifnot(startsWith(text, alphabet(size + 1, size + right)), nchar(text) == 2 * count)
      as.double(taken, units = "secs")
    }
    ours <- function() c(sum(vapply(sizes, time_prompt, 0)), length(sizes))
    for (i in seq_len(if (max(sizes) > 1000) 1 else 2)) ours()
    theirs <- function() c(llama_bench(type, tests), length(sizes))
    race(list(ours, theirs), rounds = if (max(sizes) > 1000) 1 else 3)
  })
}

generation_row <- function(weights, target, sizes = c(30, 41, 57, 90)) {
  tests <- c("-p 0 -n 0", paste0("-pg ", sizes, ",63"))
  llama_row("generating 64 tokens from prompts of 30 to 90", weights, target, sizes, 64, tests)
}

# The sentences of Pride and Prejudice have from 4 tokens to 220. Both sides start from strings.
sentences_row <- function(bits, target) {
  name <- paste0("2,000 sentences through MiniLM", if (!is.null(bits)) paste(" in", bits, "bits"))
  duel(name, "sentence-transformers", target, function() {
    novel <- gsub(" +", " ", paste(janeaustenr::prideprejudice[-(1:9)], collapse = " "))
    sentences <- strsplit(novel, "(?<!Mr[.])(?<!Mrs[.])(?<=[.?!]) ", perl = TRUE)[[1]][1:2000]
    jsonlite::write_json(sentences, exchange)
    ask("set_up", "torch", sprintf("sentence_embeddings('%s')", exchange))
    ask("save", "torch", "step()", exchange)
    step <- function() embed_text(sentences, minilm_name, bits, truncate = TRUE)
    cosines <- rowSums(step() * readBin(exchange, "double", 2000 * 384))
    stopifnot(cosines > if (is.null(bits)) 1 - 1e-5 else 0.995)
    step()
    scope <- environment()
    race(list(
      function() measure(quote(step()), scope, seconds),
      function() as.double(ask("measure", "torch", "step()", seconds))
    ))
  })
}

# The peers round more coarsely, so all are compared with float32 by their cosines.
minilm_8_row <- function(peer, twin, target) {
  duel(paste("compiled MiniLM in 8 bits, 32 x 64 tokens, against", peer), peer, target, function() {
    inputs <- as.list(prepare(minilm_rows[[1]])$ctensor)
    exact <- as.array(inputs$step())
    step <- warmed(compiled(minilm(inputs$ids, inputs$mask, bits = 8)))
    ask("set_up", "torch", paste0(twin, "(ids, mask)"))
    ask("save", "torch", "step()", exchange)
    theirs <- readBin(exchange, "double", length(exact))
    stopifnot(rowSums(as.array(step()) * exact) > 0.995, mean(rowSums(theirs * exact)) > 0.8)
    scope <- environment()
    race(list(
      function() measure(quote(tch_eval(step())), scope, seconds),
      function() as.double(ask("measure", "torch", "step()", seconds))
    ))
  })
}

quantized_rows <- list(
  generation_row("float32", 1.1), generation_row("bfloat16", 1.1), generation_row("8 bits", 1),
  generation_row("4 bits", 1),
  llama_row(
    "generating 64 tokens after about 2,000", "8 bits", 1, c(1990, 2010), 65,
    "-p 0 -n 64 -d 1990,2010",
    is_after_prompt = TRUE
  ),
  llama_row("reading a prompt of about 2,000", "8 bits", 1, c(1990, 2010), 1, "-n 0 -p 1990,2010"),
  sentences_row(NULL, 1.3), sentences_row(8, 2),
  minilm_8_row("ONNX Runtime, float32", "onnx_minilm", 2),
  minilm_8_row("eager PyTorch, float32", "minilm", 2),
  minilm_8_row("ONNX Runtime, int8", "onnx_minilm_int8", 1),
  minilm_8_row("eager PyTorch, int8", "torch_minilm_int8", 1)
)
