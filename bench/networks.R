# Neural networks, against what a PyTorch user would run. Their twins are in bench/networks.py.
# A compiled row races eager PyTorch, torch.compile() and, unless it trains, ONNX Runtime.
# Each function returns a step. A model is loaded only when its row runs.
source("bench/budgets.R")
library(ctensor, warn.conflicts = FALSE)
library(ctensor.models)

minilm_name <- "sentence-transformers/all-MiniLM-L6-v2"
smollm_name <- "HuggingFaceTB/SmolLM2-135M-Instruct"

# Both sides take three steps first, so that the step whose result is compared is a replay.
warmed <- function(step) {
  for (i in 1:3) step()
  step
}

compiled <- function(step) tch_compile(step, strict = TRUE)

# Scaling to length 1 makes the sum over the tokens as good as their mean.
minilm <- function(ids, mask, bits = NULL) {
  model <- load_model(minilm_name, bits = bits)
  mask <- mask$to("bool")
  function() with_no_grad(tch_normalize(tch_sum(model(ids, mask) * mask$unsqueeze(3), 2)))
}

# generate_text() always compiles, so the plain rows give it its functions as they are.
smollm <- function(prompt, weights, mode) {
  model <- load_model(smollm_name, weights)
  notes <- model$notes()
  if (mode == "plain") {
    notes$compiled <- list(
      mark = ctensor.models:::session_mark, step = ctensor.models:::make_step(model),
      prompt = ctensor.models:::make_prompt_reader(model)
    )
  }
  tokenizer <- load_tokenizer(model)
  prompt <- tokenizer$decode(as.integer(prompt))
  step <- function() {
    tensor(tokenizer$encode(generate_text(prompt, model, 16, chat = FALSE))[[1]] - 1L)
  }
  if (mode == "compiled") warmed(step) else step
}

resnet <- function(x) {
  model <- load_model("timm/resnet18.a1_in1k")
  function() with_no_grad(model(x))
}

attention <- function(q, k, v) {
  function() tch_scaled_dot_product_attention(q, k, v, is_causal = TRUE)
}

# A GPT of 4 layers, width 128, 4 heads and 256 tokens. Its matrices are cut from `noise` in turn.
gpt_training <- function(ids, targets, noise) {
  parameters <- list()
  keep <- function(x) parameters[[length(parameters) + 1]] <<- x$requires_grad_()
  used <- 0
  draw <- function(rows, columns) {
    used <<- used + rows * columns
    keep(noise$narrow(1, used - rows * columns + 1, rows * columns)$reshape(c(rows, columns)))
  }
  linear <- function(from, to) {
    weight <- draw(to, from)
    bias <- keep(tch_zeros(to))
    function(x) tch_linear(x, weight, bias)
  }
  norm <- function() {
    weight <- keep(tch_ones(128))
    bias <- keep(tch_zeros(128))
    function(x) tch_layer_norm(x, 128, weight, bias)
  }
  tokens <- draw(256, 128)
  positions <- draw(ncol(ids), 128)
  layers <- lapply(1:4, function(i) {
    list(
      first = norm(), qkv = linear(128, 384), out = linear(128, 128),
      second = norm(), up = linear(128, 512), down = linear(512, 128)
    )
  })
  last <- norm()
  optimizer <- tch_adamw(parameters, lr = 1e-3)
  function() {
    optimizer$zero_grad()
    x <- tch_embedding(ids, tokens) + positions
    for (layer in layers) {
      qkv <- layer$qkv(layer$first(x))$view(c(dim(ids), 3, 4, 32))$transpose(2, 4)$unbind(3)
      y <- tch_scaled_dot_product_attention(qkv[[1]], qkv[[2]], qkv[[3]], is_causal = TRUE)
      x <- x + layer$out(y$transpose(2, 3)$flatten(3))
      x <- x + layer$down(tch_gelu(layer$up(layer$second(x))))
    }
    loss <- tch_cross_entropy(tch_linear(last(x), tokens)$view(c(-1, 256)), targets)
    loss$backward()
    optimizer$step()
    loss
  }
}

# Each call takes the next of the batches in `x`, whose sequences have the `lengths` of a row. The
# weights are cut from `noise` in turn.
lstm_training <- function(x, lengths, noise) {
  model <- nn_lstm(dim(x)[4], 128, batch_first = TRUE, bidirectional = TRUE)
  used <- 0
  with_no_grad(for (p in model$parameters) {
    p$copy_(noise$narrow(1, used + 1, length(p))$reshape(p$shape))
    used <- used + length(p)
  })
  lengths <- as.array(lengths)
  turn <- 0
  function() {
    turn <<- turn %% nrow(lengths) + 1
    model$zero_grad()
    packed <- nn_utils_rnn_pack_padded_sequence(x$select(1, turn), lengths[turn, ], TRUE, FALSE)
    output <- nn_utils_rnn_pad_packed_sequence(model(packed)$output, TRUE)$output
    mean(output^2)$backward()
    1000 * model$weight_hh_l0_reverse$grad
  }
}

random_ids <- function(n, m, count) matrix(sample.int(count, n * m, TRUE), n)
normal_array <- function(...) array(rnorm(prod(...)), c(...))

# A row for `set_up` as it is, and one for it compiled if there is a second target. `onnx` sets up
# ONNX Runtime.
step_rows <- function(name, targets, inputs, set_up, onnx = NULL) {
  plain <- do.call(row, list(
    name, targets[1], substitute(inputs), quote(step()), "step()",
    row_major = TRUE, set_up = sprintf("warmed(%s)", set_up)
  ))
  if (length(targets) == 1) return(list(plain))
  list(plain, modifyList(plain, list(
    name = paste("compiled", name), target = targets[2],
    set_up = sprintf("warmed(compiled(%s))", set_up),
    others = c(
      torch.compile = sprintf("warmed(%s)", sub(")$", ", inductor)", set_up)), `ONNX Runtime` = onnx
    )
  )))
}

# The model is so sure of how this prompt goes on that rounding to bfloat16 changes no token.
generating_row <- function(weights, mode, target) {
  row(
    paste0(if (mode == "compiled") "compiled ", "SmolLM2 generating 16 tokens, ", weights), target,
    list(prompt = load_tokenizer(smollm_name)$encode("A B C D E F G H")[[1]]),
    step(), "step()",
    set_up = sprintf("smollm(prompt, '%s', '%s')", weights, mode),
    others = if (weights == "bfloat16") {
      c(`eager PyTorch, bfloat16` = "generating(prompt, 'bfloat16')")
    }
  )
}

minilm_rows <- step_rows(
  "MiniLM, 32 x 64 tokens", c(1, 1.4),
  list(ids = random_ids(32, 64, 30522), mask = matrix(1, 32, 64)), "minilm(ids, mask)",
  "onnx_minilm(ids, mask)"
)

network_rows <- c(
  minilm_rows,
  list(
    generating_row("float32", "plain", 1.2), generating_row("float32", "compiled", 1.2),
    generating_row("bfloat16", "plain", 2), generating_row("bfloat16", "compiled", 2)
  ),
  step_rows(
    "ResNet-18, batch 4", c(1, 1.4), list(x = normal_array(4, 3, 224, 224)), "resnet(x)",
    "onnx_resnet(x)"
  ),
  step_rows(
    "causal attention, 8 x 2048 x 64", 1,
    lapply(c(q = 1, k = 1, v = 1), normal_array, 8, 2048, 64), "attention(q, k, v)"
  ),
  step_rows(
    "packed bidirectional LSTM, 32 x 10 to 60 steps, width 128, forward and backward", 1,
    list(
      x = normal_array(8, 32, 60, 64), lengths = random_ids(8, 32, 51) + 9,
      noise = runif(2^18, -0.09, 0.09)
    ),
    "lstm_training(x, lengths, noise)"
  ),
  step_rows(
    "AdamW step of a 4-layer GPT, width 128, batch 16 x 128", c(1, 1.4),
    list(
      ids = random_ids(16, 128, 256), targets = sample.int(256, 2048, TRUE),
      noise = rnorm(2^20, 0, 0.02)
    ),
    "gpt_training(ids, targets, noise)"
  )
)

# The megabytes by which a row's set-up and one more step raise the peak of a new process that holds
# the libraries and the inputs: ctensor's, and the least of eager PyTorch's.
peak_growths <- function(row, python) {
  file <- tempfile()
  on.exit(unlink(file))
  set.seed(1)
  inputs <- lapply(eval(row$inputs), function(x) tensor(x, if (is.integer(x)) "int64"))
  tch_write_safetensors(inputs, file)
  ours <- do.call(in_new_process, list(bquote({
    source("bench/rows.R")
    source("bench/networks.R")
    inputs <- tch_read_safetensors(.(file))
    writeLines("5", "/proc/self/clear_refs") # lowers the peak to the present size
    before <- .(peak_megabytes)
    tch_eval(eval(str2lang(.(row$set_up)), inputs)())
    .(peak_megabytes) - before
  })))
  eager <- row$others[grepl("^eager", names(row$others))]
  theirs <- vapply(c(row$set_up, eager), function(set_up) {
    command <- c("bench/networks.py", file, set_up, tch_get_num_threads())
    as.double(system2(python, shQuote(command), stdout = TRUE))
  }, 0)
  c(ours, min(theirs))
}

# Both sides start from the same weights, and take the batches in order. Adam magnifies rounding
# at each step. So the outputs are compared after four batches, and a whole epoch by its mean loss.
check_epochs <- function(name, model, x, y) {
  compare <- function(count, tolerances) {
    inputs <- tensor(x)$narrow(1, 1, count)
    fit <- nn_fit(model, inputs, y[seq_len(count)], tch_cross_entropy, tch_adam, 1, 128,
      shuffle = FALSE, verbose = FALSE
    )
    ours <- list(fit$history$loss, as.vector(t(with_no_grad(model(inputs$narrow(1, 1, 128))))))
    ask("save", "torch", sprintf("step.checked(%d)", count), exchange)
    theirs <- readBin(exchange, "double", file.size(exchange) / 8)
    verdicts <- Map(all.equal, ours, list(theirs[1], theirs[-1]), tolerance = tolerances)
    for (verdict in Filter(is.character, verdicts)) {
      stop("An epoch of ", name, ": ctensor and PyTorch disagree. ", verdict)
    }
  }
  compare(512, c(1e-4, 0.05))
  compare(length(y), c(0.01, Inf))
}

# An epoch through nn_fit(), which compiles its step and starts from R's values each time. PyTorch
# runs eagerly, has its tensors ready, and takes its batches by index, which is faster than a
# DataLoader.
epoch_row <- function(name, target, shape, model, twin) {
  model <- substitute(model)
  duel(paste("an epoch of", name), "eager PyTorch", target, function() {
    set.seed(1)
    x <- array(runif(prod(shape)), shape)
    # The class follows from the first ten values, so that a side that does not learn disagrees.
    y <- factor(max.col(matrix(x[seq_len(10 * shape[1])], shape[1])), 1:10)
    model <- eval(model)
    targets <- tensor(as.integer(y) - 1L, "int64")
    tch_write_safetensors(list(x = tensor(x), y = targets, model = model$state_dict()), exchange)
    ask("set_up", "torch", sprintf("epoch(%s(), '%s')", twin, exchange))
    check_epochs(name, model, x, y)
    code <- quote(nn_fit(model, x, y, tch_cross_entropy, tch_adam, 1, 128, verbose = FALSE))
    scope <- environment()
    race(rounds = 3, list(
      function() measure(code, scope, seconds),
      function() as.double(ask("measure", "torch", "step()", seconds))
    ))
  })
}

# The target is a time within 1.2 times that of the same epoch on the tensors.
loader_row <- function(sizes, count, batch_size) {
  name <- sprintf("a %s network, batch %d", paste(sizes, collapse = "-"), batch_size)
  duel(paste("an epoch through a loader,", name), "`nn_fit()` on tensors", 0.83, function() {
    set.seed(1)
    x <- tch_randn(count, sizes[1])
    y <- tensor(sample.int(sizes[3], count, TRUE))
    loader <- dataloader(tensor_dataset(x, y), batch_size, shuffle = TRUE)
    train <- function(...) {
      set.seed(2)
      layers <- list(nn_linear(sizes[1], sizes[2]), nn_relu(), nn_linear(sizes[2], sizes[3]))
      model <- do.call(nn_sequential, layers)
      nn_fit(model, ..., loss = tch_cross_entropy, epochs = 1, verbose = FALSE)$history
    }
    stopifnot(identical(train(loader), train(x, y, batch_size = batch_size)))
    pair(train(loader), train(x, y, batch_size = batch_size))
  })
}

epoch_rows <- list(
  loader_row(c(784, 256, 10), 60000, 128), loader_row(c(20, 32, 3), 32000, 32),
  epoch_row(
    "the Fashion-MNIST network, 6400 images", 1.2, c(6400, 1, 28, 28),
    nn_sequential(
      nn_conv2d(1, 16, 3, padding = 1), nn_batch_norm2d(16), nn_relu(), nn_max_pool2d(2),
      nn_conv2d(16, 32, 3, padding = 1), nn_batch_norm2d(32), nn_relu(), nn_max_pool2d(2),
      nn_flatten(), nn_linear(32 * 7 * 7, 128), nn_relu(), nn_linear(128, 10)
    ), "fashion_network"
  ),
  epoch_row(
    "a 784-256-10 network, 60000 rows of an R matrix", 1.5, c(60000, 784),
    nn_sequential(nn_linear(784, 256), nn_relu(), nn_linear(256, 10)), "dense_network"
  )
)
