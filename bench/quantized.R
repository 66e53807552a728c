# SmolLM2 against llama.cpp, and MiniLM in 8 bits. bench/quantized.py has the peers' side.
# bench/networks.R must be loaded.

# The seconds that llama-bench takes for `prompt` tokens at once or for `count` one by one, after
# `depth` others. It prints no logits, so the check is that it has run a model of SmolLM2's size.
llama_bench <- function(type, prompt, count, depth) {
  file <- sprintf("build/llama/smollm-%s.gguf", type)
  if (!file.exists(file)) stopifnot(system2(arguments[1], c("bench/quantized.py", type, file)) == 0)
  settings <- c(m = file, p = prompt, n = count, d = depth, t = tch_get_num_threads(), r = 2)
  options <- c(rbind(paste0("-", names(settings)), settings), "-o", "json")
  result <- jsonlite::fromJSON(system2("build/llama/bin/llama-bench", options, TRUE, FALSE))
  stopifnot(result$model_n_params == 134515008)
  result$avg_ns / 1e9
}

llama_types <- list(
  float32 = list(type = "F32"), bfloat16 = list(type = "BF16", bfloat16 = TRUE),
  `8 bits` = list(type = "Q8_0", bits = 8), `4 bits` = list(type = "Q4_0", bits = 4)
)

# A function that reads `count` more tokens of a repeated alphabet, `size` at a time, after the
# first `depth`. It checks that the model foresees how the text goes on.
alphabet_reader <- function(weights, depth, count, size) {
  llama <- do.call(load_llama, llama_types[[weights]][-1])
  alphabet <- bpe_tokenizer(formals(load_llama)$model)$encode(paste0(" ", LETTERS, collapse = ""))
  text <- rep_len(alphabet, depth + count + 1)
  cache <- llama_cache(llama, depth + count)
  step <- function(ids, positions) llama_logits(llama, ids, positions, cache)$argmax(1)
  if (depth > 0) step(tensor(text[1:depth]), tensor(1:depth))
  step <- compiled(step)
  pieces <- split(depth + seq_len(count), (seq_len(count) - 1) %/% size)
  function() {
    for (positions in pieces) guess <- step(tensor(text[positions]), tensor(positions))$item()
    stopifnot(guess == text[depth + count + 1])
  }
}

llama_row <- function(name, weights, target, depth = 0, count = 64, size = 1) {
  type <- llama_types[[weights]]$type
  duel(paste0("SmolLM2 ", name, ", ", weights), paste("llama.cpp,", type), target, function() {
    read <- alphabet_reader(weights, depth, count, size)
    for (i in seq_len(if (size == 1) 1 else 2)) read()
    scope <- environment()
    race(rounds = if (max(depth, size) > 1) 1 else 3, list(
      function() measure(quote(read()), scope, 5 * seconds),
      function() c(llama_bench(type, count * (size > 1), count * (size == 1), depth), 1)
    ))
  })
}

# The peers round more coarsely, so all are compared with float32 by their cosines.
minilm_8_row <- function(peer, twin, target) {
  duel(paste("compiled MiniLM in 8 bits, 32 x 64 tokens, against", peer), peer, target, function() {
    inputs <- as.list(prepare(minilm_rows[[1]])$ctensor)
    exact <- as.array(inputs$step())
    bert <- load_bert(bits = 8)
    mask <- inputs$mask$to("bool")
    step <- warmed(compiled(function() bert_embed(bert, inputs$ids, mask)))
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
  llama_row("generating 64 tokens", "float32", 1.1),
  llama_row("generating 64 tokens", "bfloat16", 1.1),
  llama_row("generating 64 tokens", "8 bits", 1),
  llama_row("generating 64 tokens", "4 bits", 1),
  llama_row("generating 64 tokens after 2,000", "8 bits", 1, depth = 2000),
  llama_row("reading a prompt of 2,000 tokens", "8 bits", 1, count = 2000, size = 2000),
  minilm_8_row("ONNX Runtime, float32", "onnx_minilm", 2),
  minilm_8_row("eager PyTorch, float32", "minilm", 2),
  minilm_8_row("ONNX Runtime, int8", "onnx_minilm_int8", 1),
  minilm_8_row("eager PyTorch, int8", "torch_minilm_int8", 1)
)
