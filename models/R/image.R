# From image files to a model's input, with the arithmetic of Pillow, so that each pixel agrees.

check_files <- function(files, argument) {
  if (is.factor(files) || is.logical(files) && all(is.na(files))) files <- as.character(files)
  if (!is.character(files)) {
    refuse("`", argument, "` must be paths, not ", describe_value(files), ".")
  }
  for (file in utils::head(files[!is.na(files) & !utils::file_test("-f", files)], 1)) {
    refuse("There is no file ", quote_text(file), ".")
  }
  files
}

# A tensor of images x channels x height x width.
read_images <- function(model, files) {
  settings <- find_note(model, "preprocessor")
  if (model$body$channels != 3) refuse_setting("num_channels", model$body$channels)
  images <- map_with_progress(files, function(file) prepare_image(read_image(file), settings))
  tch_stack(images)$to(find_sample_weight(model))
}

# A JPEG or PNG file as a uint8 tensor of 3 x height x width.
read_image <- function(file) {
  bytes <- readBin(normalizePath(file), "raw", file.size(file))
  format <- switch(paste(bytes[1:2], collapse = ""), ffd8 = "JPEG", `8950` = "PNG")
  if (is.null(format)) refuse(quote_text(file), " is neither a JPEG nor a PNG file.")
  pixels <- decode_image(bytes, format, file)
  x <- tensor(pixels, "float32")$reshape(c(dim(pixels)[1:2], -1))$permute(c(3, 1, 2))
  if (nrow(x) < 3) x <- x[c(1, 1, 1), , , drop = FALSE]
  # The four channels of a JPEG are CMYK, stored inverted.
  if (format == "JPEG" && nrow(x) == 4) x <- round(255 * x * tch_narrow(x, 1, 4, 1)) / 255
  # Of a sample of 16 bits this keeps the high byte.
  x <- floor((65535 * tch_narrow(x, 1, 1, 3) + 0.5) / 256)$to("uint8")
  turn_upright(x, read_exif_orientation(bytes, format) %||% read_xmp_orientation(bytes))
}

# The decoder of JPEG only prints a complaint about a file that is cut short, and fills it with
# grey.
decode_image <- function(bytes, format, file) {
  refuse_damage <- function(reason) refuse(quote_text(file), " is damaged: ", reason)
  complaints <- utils::capture.output(type = "message", {
    pixels <- tryCatch(
      if (format == "JPEG") jpeg::readJPEG(bytes) else suppressWarnings(png::readPNG(bytes)),
      error = identity
    )
  })
  if (inherits(pixels, "error")) refuse_damage(conditionMessage(pixels))
  for (complaint in grep("premature end", complaints, ignore.case = TRUE, value = TRUE)) {
    refuse_damage(complaint)
  }
  pixels
}

# The orientation in the EXIF data, from 1 to 8, or NULL. Those are a TIFF file, whose first
# directory has entries of 12 bytes.
read_exif_orientation <- function(bytes, format) {
  mark <- if (format == "JPEG") c(charToRaw("Exif"), raw(2)) else charToRaw("eXIf")
  start <- grepRaw(mark, bytes, fixed = TRUE) + length(mark)
  order <- paste(bytes[start + 0:3], collapse = "")
  if (!order %in% c("49492a00", "4d4d002a")) return(NULL)
  read_number <- function(offset, size) {
    digits <- as.integer(bytes[start + offset + seq_len(size) - 1])
    sum(256^(seq_len(size) - 1) * if (order == "49492a00") digits else rev(digits))
  }
  directory <- read_number(4, 4)
  for (entry in directory + 2 + 12 * (seq_len(read_number(directory, 2)) - 1)) {
    if (read_number(entry, 2) == 274) return(match(read_number(entry + 8, 2), 1:8, 1))
  }
  NULL
}

# XMP data are XML, with the orientation as an attribute or as an element.
read_xmp_orientation <- function(bytes) {
  marks <- c("tiff:Orientation=\"", "tiff:Orientation>")
  ends <- unlist(lapply(marks, function(mark) grepRaw(mark, bytes, fixed = TRUE) + nchar(mark)))
  if (length(ends) == 0) 1 else match(bytes[min(ends)], charToRaw("12345678"), 1)
}

turn_upright <- function(x, orientation) {
  if (orientation > 4) x <- tch_transpose(x, 2, 3)
  flipped <- list(NULL, 3, 2:3, 2)[[(orientation - 1) %% 4 + 1]]
  if (is.null(flipped)) x else tch_flip(x, flipped)
}

# Each filter is a function of the distance, in pixels, up to its reach.
filter_reaches <- c(bilinear = 1, bicubic = 2, lanczos = 3)

weigh_pixels <- function(d, filter) {
  sinc <- function(x) ifelse(x == 0, 1, sinpi(x) / (pi * x))
  (d < filter_reaches[[filter]]) * switch(filter,
    bilinear = 1 - d,
    bicubic = ifelse(d < 1, (1.5 * d - 2.5) * d^2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2),
    lanczos = sinc(d) * sinc(d / 3)
  )
}

# Scales the first dimension of `x` to `size`, and gives the rows `kept` of that. The filter widens
# when the image shrinks, and its weights have 22 binary places.
resample_rows <- function(x, size, kept, filter) {
  scale <- nrow(x) / size
  centres <- (kept - 0.5) * scale
  reach <- ceiling(filter_reaches[[filter]] * max(scale, 1)) + 1
  rows <- outer(round(centres), -reach:reach, "+")
  is_inside <- rows >= 1 & rows <= nrow(x)
  weights <- is_inside * weigh_pixels(abs(rows - 0.5 - centres) / max(scale, 1), filter)
  weights <- weights / rowSums(weights)
  weights <- trunc(weights * 2^22 + sign(weights) / 2) / 2^22
  sampler <- tch_sparse_coo_tensor(
    rbind(row(rows)[is_inside], as.integer(rows[is_inside])), weights[is_inside],
    c(length(kept), nrow(x)), "float64"
  )
  y <- tch_matmul(sampler, tch_flatten(x$contiguous(), 2)$to("float64"))
  tch_clamp(floor(y + 0.5), 0, 255)$to("uint8")$reshape(c(length(kept), dim(x)[-1]))
}

# With a `shortest` side the image keeps its proportions, and its middle is cut to `size`.
prepare_image <- function(x, settings) {
  sides <- dim(x)[2:3]
  size <- settings$size
  scaled <- if (is.null(settings$shortest)) size else floor(settings$shortest * sides / min(sides))
  margins <- match.fun(settings$rounding)((scaled - size) / 2)
  # Each pass rounds, so their order shows. Pillow 13 starts with the height if that loses more than
  # twice as many pixels as the width.
  lost <- sides - scaled
  for (k in if (lost[1] > max(0, 2 * lost[2])) 1:2 else 2:1) {
    kept <- margins[k] + seq_len(size[k])
    x <- resample_rows(tch_transpose(x, 1, k + 1), scaled[k], kept, settings$filter)
    x <- tch_transpose(x, 1, k + 1)
  }
  by_channel <- function(values) tensor(rep_len(values, 3), "float32")$view(c(3, 1, 1))
  (x$float() * settings$scale - by_channel(settings$mean)) / by_channel(settings$sd)
}

read_preprocessor <- function(source, config) {
  if (config[["model_type"]] == "timm") return(read_timm_preprocessor(config[["pretrained_cfg"]]))
  file <- "preprocessor_config.json"
  given <- read_model_json(source, file)
  kind <- given[["image_processor_type"]] %||% given[["feature_extractor_type"]] %||%
    if (config[["model_type"]] == "vit") "ViT" else "ConvNext"
  if (!grepl("^(ViT|ConvNext)((ImageProcessor|FeatureExtractor)(Fast|Pil)?)?$", kind)) {
    refuse_setting("image_processor_type", kind, file)
  }
  is_vit <- startsWith(kind, "ViT")
  implemented <- list(do_resize = TRUE, do_center_crop = FALSE, do_pad = FALSE, resample = 1:3)
  require_settings(given, implemented, file)
  settings <- read_settings(given, file = file, list(
    resample = if (is_vit) 2 else 3, crop_pct = 0.875, do_rescale = TRUE, rescale_factor = 1 / 255,
    do_normalize = TRUE, image_mean = rep(0.5, 3), image_std = rep(0.5, 3)
  ))
  if (!is_vit && settings$crop_pct > 1) refuse_setting("crop_pct", settings$crop_pct, file)
  size <- given[["size"]] %||% if (is_vit) 224 else 384
  if (is.list(size)) size <- unlist(size[if (is_vit) c("height", "width") else "shortest_edge"])
  if (!is.numeric(size)) refuse_setting("size", given[["size"]], file)
  list(
    size = rep_len(unname(size), 2), rounding = "floor",
    shortest = if (!is_vit && size < 384) floor(size / settings$crop_pct),
    filter = c("lanczos", "bilinear", "bicubic")[settings$resample],
    scale = if (settings$do_rescale) settings$rescale_factor else 1,
    mean = if (settings$do_normalize) settings$image_mean else 0,
    sd = if (settings$do_normalize) settings$image_std else 1
  )
}

read_timm_preprocessor <- function(given) {
  require_settings(given, list(crop_mode = "center", interpolation = names(filter_reaches)))
  settings <- read_settings(given, list(
    input_size = c(3, 224, 224), interpolation = "bicubic", crop_pct = 0.875,
    mean = c(0.485, 0.456, 0.406), std = c(0.229, 0.224, 0.225)
  ))
  size <- settings$input_size[2:3]
  if (size[1] != size[2]) refuse_setting("input_size", settings$input_size)
  if (settings$crop_pct > 1) refuse_setting("crop_pct", settings$crop_pct)
  list(
    size = size, rounding = "round", shortest = floor(size[1] / settings$crop_pct),
    filter = settings$interpolation, scale = 1 / 255, mean = settings$mean, sd = settings$std
  )
}
