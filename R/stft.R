#' Short-time Fourier transforms, and windows
#'
#' `tch_stft()` cuts a signal into frames, multiplies each by a window and transforms it. The other
#' functions make windows.
#'
#' @param input A signal, or a matrix with one in each row.
#' @param n_fft The length of a frame.
#' @param hop_length The distance between frames. `NULL` is a quarter of `n_fft`.
#' @param win_length The length of the window, which lies in the middle of a frame. `NULL` is
#'   `n_fft`.
#' @param window A vector of that length. `NULL` is ones.
#' @param center Whether to pad the signal, so that the first frame is centred on its first value.
#' @param pad_mode The `mode` of [tch_pad()].
#' @param normalized Whether to divide by the square root of `n_fft`.
#' @param onesided Whether to give only `n_fft %/% 2 + 1` frequencies. `NULL` does for real values.
#' @param return_complex `FALSE` gives the two parts along a last dimension.
#' @param window_length The number of values.
#' @param periodic Whether it is the symmetric window of one more value, without its last.
#' @param alpha,beta Hamming's window is `alpha - beta * cos()`. A larger `beta` makes Kaiser's
#'   narrower.
#' @inheritParams tensor
#' @return A tensor. That of `tch_stft()` has a row for each frequency and a column for each frame.
#' @examples
#' chirp <- sin(tch_linspace(0, 30, 2000)^2)
#' image(t(Mod(tch_stft(chirp, 64, window = tch_hann_window(64)))))
#' @export
tch_stft <- function(input, n_fft, hop_length = NULL, win_length = NULL, window = NULL,
                     center = TRUE, pad_mode = "reflect", normalized = FALSE, onesided = NULL,
                     return_complex = TRUE) {
  x <- as_tensor(input)
  if (!ndim_of(x) %in% 1:2) abort("shape", "`input` must be a vector or a matrix of signals.")
  n_fft <- check_whole(n_fft, "n_fft", 1)
  margin <- check_flag(center, "center") * n_fft %/% 2
  length <- method_size(x, -1)
  if (n_fft > length + 2 * margin || identical(pad_mode, "reflect") && margin >= length) {
    abort("shape", "`n_fft` is too large for a signal of length ", length, ".")
  }
  if (center) x <- tch_pad(x, c(margin, margin), pad_mode)
  frames <- tch_unfold(x, -1, n_fft, check_whole(hop_length %||% (n_fft %/% 4), "hop_length", 1))
  frames <- tch_mul(upcast_half(frames), frame_window(x, window, win_length %||% n_fft, n_fft))
  is_half <- check_flag(onesided %||% !is_complex(frames), "onesided")
  norm <- if (check_flag(normalized, "normalized")) "ortho"
  spectra <- tch_clone(swap_last(along_one(frames, NULL, -1, norm, FALSE, is_half)))
  if (check_flag(return_complex, "return_complex")) spectra else as_pairs(spectra)
}

frame_window <- function(x, window, length, n_fft) {
  length <- check_whole(length, "win_length", 1, n_fft)
  window <- as_operands(list(x, window %||% full_beside(x, length, TRUE, "bool")), "window")[[2]]
  if (!identical(input_shape(window), length)) {
    abort(
      "shape", "`window` must be a vector of length ", length, ", not ", describe_value(window), "."
    )
  }
  before <- (n_fft - length) %/% 2
  tch_pad(window, c(before, n_fft - length - before))
}

# `shape` is a function of places from -1 to 1.
window_of <- function(shape, length, periodic, ...) {
  length <- check_whole(length, "window_length", 0)
  gaps <- length - !check_flag(periodic, "periodic")
  places <- (2 * tch_arange(length, dtype = "float64") - gaps) / max(gaps, 1)
  as_float_sequence(if (length == 1) tch_ones(1) else shape(places), ...)
}

#' @rdname tch_stft
#' @export
tch_hann_window <- function(window_length, periodic = TRUE, dtype = NULL, layout = NULL,
                            device = NULL, requires_grad = FALSE) {
  tch_hamming_window(window_length, periodic, 0.5, 0.5, dtype, layout, device, requires_grad)
}

#' @rdname tch_stft
#' @export
tch_hamming_window <- function(window_length, periodic = TRUE, alpha = 0.54, beta = 0.46,
                               dtype = NULL, layout = NULL, device = NULL, requires_grad = FALSE) {
  alpha <- check_number(alpha, "alpha")
  beta <- check_number(beta, "beta")
  shape <- function(x) alpha + beta * cospi(x)
  window_of(shape, window_length, periodic, dtype, layout, device, requires_grad)
}

#' @rdname tch_stft
#' @export
tch_blackman_window <- function(window_length, periodic = TRUE, dtype = NULL, layout = NULL,
                                device = NULL, requires_grad = FALSE) {
  shape <- function(x) (21 + 25 * cospi(x) + 4 * cospi(2 * x)) / 50
  window_of(shape, window_length, periodic, dtype, layout, device, requires_grad)
}

#' @rdname tch_stft
#' @export
tch_bartlett_window <- function(window_length, periodic = TRUE, dtype = NULL, layout = NULL,
                                device = NULL, requires_grad = FALSE) {
  window_of(function(x) 1 - abs(x), window_length, periodic, dtype, layout, device, requires_grad)
}

#' @rdname tch_stft
#' @export
tch_kaiser_window <- function(window_length, periodic = TRUE, beta = 12, dtype = NULL,
                              layout = NULL, device = NULL, requires_grad = FALSE) {
  beta <- check_number(beta, "beta")
  if (abs(beta) > 700) abort("value", "`beta` must be from -700 to 700.")
  shape <- function(x) tch_i0(beta * sqrt(1 - x^2)) / tch_i0(as_double(beta))
  window_of(shape, window_length, periodic, dtype, layout, device, requires_grad)
}
