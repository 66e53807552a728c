# From strings to batches of ids, and from a vector for each token to one for each text.

# A batch has about this many tokens, so that its temporaries stay in the processor's cache.
batch_tokens <- 512

# The ids of each string, or NULL for NA.
tokenize_inputs <- function(model, x, truncate, longest = NULL) {
  tokenizer <- find_note(model, "tokenizer")
  longest <- min(longest %||% tokenizer$max_length, model$body$longest)
  ids <- tokenizer$encode(x)
  ids[is.na(x)] <- list(NULL)
  long <- which(lengths(ids) > longest)
  if (length(long) > 0 && !truncate) {
    refuse(
      "Text ", long[1], " has ", length(ids[[long[1]]]), " tokens, but the model takes ",
      longest, if (length(long) > 1) paste0(". ", length(long), " texts are too long"),
      ".\nSplit long texts, or cut them with `truncate = TRUE`."
    )
  }
  ids[long] <- lapply(ids[long], tokenizer$truncate, longest)
  for (i in utils::head(which(lengths(ids) == 0 & !is.na(x)), 1)) {
    refuse("Text ", i, " has no tokens, and this model needs one. Use `NA` to skip it.")
  }
  ids
}

# The model's arguments for a list of ids. Padding is masked, so any id would do but in RoBERTa.
pad_ids <- function(model, ids, width) {
  mask <- outer(seq_len(width), lengths(ids), "<=")
  padded <- matrix(model$body$pad_id %||% 1L, width, length(ids))
  padded[mask] <- unlist(ids, use.names = FALSE)
  list(ids = t(padded), mask = t(mask))
}

# Batches of texts of similar length, the longest first. All but the last are full, so their shape
# follows from their rounded length.
sort_into_batches <- function(counts) {
  sorted <- order(counts, decreasing = TRUE)[seq_len(sum(counts > 0))]
  batches <- list()
  done <- 0
  while (done < length(sorted)) {
    size <- max(1, batch_tokens %/% round_up(counts[sorted[done + 1]], 4))
    rows <- sorted[seq(done + 1, min(done + size, length(sorted)))]
    batches[[length(batches) + 1]] <- rows
    done <- done + size
  }
  batches
}

# A matrix with the row that `f(ids, mask)` gives for each element of `ids`. A compiled function
# keeps 16 plans, which would not do for all lengths, so `f` is compiled twice under its `name`.
map_texts <- function(model, ids, columns, name, f) {
  batches <- sort_into_batches(lengths(ids))
  device <- find_sample_weight(model)$device
  run_batch <- function(rows) {
    width <- min(round_up(length(ids[[rows[1]]]), 4), model$body$longest)
    inputs <- pad_ids(model, ids[rows], width)
    run <- find_compiled(model, paste(name, if (width > 64) "long" else "short"), f)
    run(tensor(inputs$ids, device = device), tensor(inputs$mask, device = device))
  }
  costs <- vapply(batches, function(rows) sum(lengths(ids[rows])), 0)
  with_inference(model, fill_rows(length(ids), columns, batches, run_batch, costs))
}

pooling_modes <- c("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")

# `x` is texts x tokens x features, except that the mode "area" takes feature maps.
pool_outputs <- function(x, mask, mode) {
  if (mode == "area") return(tch_flatten(tch_adaptive_avg_pool2d(x, 1), 2))
  if (mode == "cls") return(tch_select(x, 2, 1))
  is_token <- if (is.null(mask)) tch_ones(dim(x)[1:2], device = x$device) else mask
  is_token <- tch_unsqueeze(tch_ne(is_token, 0), 3)
  if (mode == "max") return(tch_amax(tch_where(is_token, x, -Inf), 2))
  weights <- is_token$to(x)
  if (mode == "weightedmean") weights <- weights * tch_cumsum(weights, 2)
  if (mode == "lasttoken") {
    weights <- weights * tch_eq(tch_cumsum(is_token, 2), tch_sum(is_token, 2, keepdim = TRUE))
  }
  total <- tch_sum(weights, 2)
  tch_sum(x * weights, 2) / if (mode == "mean_sqrt_len_tokens") sqrt(total) else total
}
