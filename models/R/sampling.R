# How the next token is chosen.

read_generation <- function(source, config) {
  file <- "generation_config.json"
  given <- read_model_json(source, file, FALSE) %||% config
  require_settings(given, file = file, list(
    num_beams = 1, no_repeat_ngram_size = 0, min_length = 0, min_new_tokens = 0, min_p = 0,
    typical_p = 1, epsilon_cutoff = 0, eta_cutoff = 0, penalty_alpha = 0, bad_words_ids = list(),
    suppress_tokens = list(), begin_suppress_tokens = list(), sequence_bias = list(),
    forced_bos_token_id = list(), forced_eos_token_id = list(), stop_strings = list(),
    encoder_repetition_penalty = 1, encoder_no_repeat_ngram_size = 0, guidance_scale = 1,
    exponential_decay_length_penalty = list(), top_h = list(), force_words_ids = list(),
    dola_layers = list(), watermarking_config = list(), token_healing = FALSE
  ))
  settings <- read_settings(given, file = file, list(
    do_sample = FALSE, temperature = 1, top_k = 50, top_p = 1, repetition_penalty = 1
  ))
  if (settings$top_k == 0) settings$top_k <- Inf
  read_ids <- function(name) {
    ids <- unlist(given[[name]] %||% config[[name]])
    if (length(ids) > 0) as.integer(ids) + 1L
  }
  c(settings, list(end_ids = read_ids("eos_token_id"), start_id = read_ids("bos_token_id")))
}

check_sampling <- function(temperature, top_k, top_p) {
  is_within <- function(x, least, most) {
    is.null(x) || (is.numeric(x) && isTRUE(x >= least & x <= most))
  }
  if (!is_within(temperature, 0, 1e30)) {
    refuse("`temperature` must be a number from 0, not ", describe_value(temperature), ".")
  }
  if (!is_within(top_p, 0, 1)) {
    refuse("`top_p` must be a number from 0 to 1, not ", describe_value(top_p), ".")
  }
  if (!is.null(top_k)) check_limit(top_k, "top_k")
}

choose_sampling <- function(settings, temperature, top_k, top_p) {
  samples <- settings$do_sample || !is.null(c(top_k, top_p))
  settings$temperature <- temperature %||% if (samples) settings$temperature else 0
  settings$top_k <- top_k %||% settings$top_k
  settings$top_p <- top_p %||% settings$top_p
  settings
}

# What choose_token() needs, for a vocabulary of `size`. Its numbers are tensors, so that one plan
# serves all their values. `seen` marks the tokens so far, at first the prompt's `ids`.
new_sampler <- function(settings, ids, size, device) {
  number <- function(x) tensor(x, "float64", device = device)
  sampler <- list()
  if (settings$temperature > 0) {
    sampler <- lapply(settings[c("temperature", "top_p")], number)
    if (settings$top_k < size || settings$top_p < 1) sampler$top_k <- min(settings$top_k, size)
  }
  if (settings$repetition_penalty != 1) {
    sampler$penalty <- number(settings$repetition_penalty)
    sampler$seen <- tensor(seq_len(size) %in% ids, device = device)
  }
  sampler
}

# The random numbers for `count` tokens, or NULL if none are needed.
draw_numbers <- function(sampler, count) {
  if (is.null(sampler$temperature)) return(NULL)
  tensor(stats::runif(count), "float64", device = sampler$temperature$device)
}

# The id of the next token, as a tensor. It is negated if the `logits` are not finite.
choose_token <- function(logits, sampler, draw) {
  if (!is.null(sampler$seen)) {
    penalised <- tch_where(tch_lt(logits, 0), logits * sampler$penalty, logits / sampler$penalty)
    logits <- tch_where(sampler$seen, penalised, logits)
  }
  best <- tch_max(logits, 1, keepdim = TRUE)
  id <- if (is.null(draw)) best[[2]] else draw_token(logits - best[[1]], sampler, draw)
  if (!is.null(sampler$seen)) tch_index_fill_(sampler$seen, 1, id, TRUE)
  tch_where(tch_isfinite(best[[1]]), id, tch_neg(id))
}

# The token within whose share of the running total the number `draw` falls. `top_p` ends that total
# at the first token that reaches it.
draw_token <- function(logits, sampler, draw) {
  top <- if (!is.null(sampler$top_k)) tch_topk(logits, sampler$top_k)
  if (!is.null(top)) logits <- top[[1]]
  totals <- tch_cumsum(exp(logits$double() / sampler$temperature), 1)
  find_first <- function(total) tch_add(tch_sum(tch_lt(totals, total), 1, keepdim = TRUE), 1L)
  last <- find_first(sampler$top_p * tch_narrow(totals, 1, length(totals), 1))
  at <- find_first(draw * tch_index_select(totals, 1, last))
  if (is.null(top)) at else tch_index_select(top[[2]], 1, at)
}
