# The loop that generates tokens.

# A replay first compares all the model's fields with those of its plan, which takes a fifth as long
# as a small model's token. So one compiled step makes several, and any past the end are dropped.
step_tokens <- 4

# Each token attends to the whole cache, so that grows with the text. It does so by this many tokens
# or more, since each size needs a plan.
cache_growth <- 128

# Up to `count` ids that follow `ids`, without the one that ends the text.
generate_ids <- function(model, ids, count, settings, show = NULL) {
  body <- model$body
  step <- find_compiled(model, "step", make_step(model))
  device <- find_sample_weight(model)$device
  capacity <- round_up(length(ids) + step_tokens, cache_growth)
  cache <- new_cache(body, capacity)
  logits <- read_prompt(model, ids, cache, device)
  sampler <- new_sampler(settings, ids, length(logits), device)
  chosen <- choose_token(logits, sampler, draw_numbers(sampler, 1))
  new <- integer()
  repeat {
    for (id in as.integer(chosen)) {
      if (id < 0) refuse("The model's output is not finite. It is damaged, or has overflowed.")
      if (any(id == settings$end_ids)) return(new)
      new[length(new) + 1] <- id
      if (!is.null(show)) show(new)
      if (length(new) == count) return(new)
    }
    positions <- length(ids) + length(new) + seq_len(min(step_tokens, count - length(new))) - 1L
    if (max(positions) > capacity) {
      capacity <- round_up(max(positions), cache_growth)
      cache <- new_cache(body, capacity, cache)
    }
    start <- tensor(c(id, positions), "int64", device = device)
    chosen <- step(start, cache, sampler, draw_numbers(sampler, length(positions)))
  }
}

# Fills the cache, and gives the logits of the next token. A short prompt is padded at its end, so
# that a plan fits it; later tokens overwrite the padding. A long one would gain little from a plan.
read_prompt <- function(model, ids, cache, device) {
  last <- length(ids)
  if (last > cache_growth) {
    read <- make_prompt_reader(model)
  } else {
    read <- find_compiled(model, "prompt", make_prompt_reader(model))
    ids <- rep_len(ids, min(round_up(last, 8), model$body$longest))
  }
  read(tensor(t(ids), "int64", device = device), tensor(last, device = device), cache)
}

make_prompt_reader <- function(model) {
  force(model)
  function(ids, last, cache) {
    tch_flatten(model$head(tch_index_select(model$body(ids, cache = cache), 2, last)))
  }
}

# `start` has the id of the last token, and then the positions at which it and its successors go.
make_step <- function(model) {
  force(model)
  function(start, cache, sampler, draws) {
    id <- tch_narrow(start, 1, 1, 1)
    chosen <- list()
    for (i in seq_len(length(start) - 1)) {
      position <- tch_narrow(start, 1, i + 1, 1)
      logits <- model$head(model$body(tch_view(id, c(1, 1)), cache = cache, position = position))
      draw <- if (!is.null(draws)) tch_narrow(draws, 1, i, 1)
      chosen[[i]] <- choose_token(tch_flatten(logits), sampler, draw)
      id <- tch_abs(chosen[[i]])
    }
    tch_cat(chosen)
  }
}
