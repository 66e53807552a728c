# From an image file to a network's input, as timm prepares it with Pillow.

# A JPEG or PNG file as a tensor of 3 x height x width, from 0 to 255. Transparency is ignored.
read_image <- function(file) {
  if (!utils::file_test("-f", file)) stop("There is no file \"", file, "\".", call. = FALSE)
  bytes <- readBin(normalizePath(file), "raw", file.size(file))
  format <- switch(paste(bytes[1:2], collapse = ""), ffd8 = "JPEG", `8950` = "PNG")
  if (is.null(format)) stop("\"", file, "\" is neither a JPEG nor a PNG file.", call. = FALSE)
  pixels <- if (format == "JPEG") jpeg::readJPEG(bytes) else png::readPNG(bytes)
  x <- tensor(pixels)$reshape(c(dim(pixels)[1:2], -1))$permute(c(3, 1, 2))
  if (nrow(x) < 3) x <- x[c(1, 1, 1), , ]
  # A JPEG's four channels are CMYK, stored inverted.
  if (format == "JPEG" && nrow(x) == 4) x <- x * x[4, , ]
  round(255 * x[1:3, , ])
}

# The matrix that scales `from` pixels to `to` and keeps the middle `kept` of them. Its bicubic
# filter widens when the image shrinks.
resampling <- function(from, to, kept) {
  centres <- (round((to - kept) / 2) + seq_len(kept) - 0.5) * from / to
  d <- abs(outer(centres, seq_len(from) - 0.5, "-")) / max(from / to, 1)
  weights <- ifelse(d < 1, (1.5 * d - 2.5) * d^2 + 1, (d < 2) * (((2.5 - 0.5 * d) * d - 4) * d + 2))
  tensor(proportions(weights, 1))
}

# Scales, crops and standardises an image by `settings`, the pretrained_cfg of a config.json.
prepare_image <- function(x, settings) {
  kept <- settings$input_size[[2]]
  sides <- dim(x)[2:3]
  scaled <- floor(floor(kept / settings$crop_pct) * sides / min(sides))
  to_bytes <- function(x) floor(x + 0.5)$clamp(0, 255)
  x <- to_bytes(tch_linear(x, resampling(sides[2], scaled[2], kept)))
  x <- to_bytes(tch_matmul(resampling(sides[1], scaled[1], kept), x))
  by_channel <- function(values) tensor(unlist(values))$view(c(3, 1, 1))
  (x / 255 - by_channel(settings$mean)) / by_channel(settings$std)
}
