each(f = c(tch_fft, tch_ifft, tch_irfft), each(a = c(z64, zs, x, signal, i), f(a)))
each(a = c(x, signal, i), each(along = c(1, 2), tch_rfft(a, dim = along)))
each(f = c(tch_fft, tch_ifft, tch_rfft, tch_irfft), each(size = c(1, 6, 7, 67), {
  list(f(signal, size, 2), grad(f(signal, size), signal))
}))
each(f = c(tch_fft, tch_ifft, tch_irfft), each(size = c(5, 6), grad(f(zs, size), zs)))
each(
  f = c(tch_fft, tch_ifft, tch_rfft, tch_irfft), each(way = c("forward", "ortho"), f(d, norm = way))
)
each(
  f = c(tch_fft2, tch_ifft2, tch_rfft2, tch_irfft2, tch_fftn, tch_ifftn, tch_rfftn, tch_irfftn),
  list(
    f(signal), f(signal, c(3, 5)), f(signal, c(-1, 4), c(3, 1), "ortho"), grad(f(signal), signal)
  )
)
each(f = c(tch_fftshift, tch_ifftshift), list(f(signal), f(z64, 1)))
each(f = c(tch_fftfreq, tch_rfftfreq), list(f(5), f(6, 0.1, dtype = "float64")))
each(
  f = c(
    tch_hann_window, tch_hamming_window, tch_blackman_window, tch_bartlett_window, tch_kaiser_window
  ),
  each(size = c(0, 1, 6, 7), list(f(size, dtype = "float64"), f(size, FALSE, dtype = "float64")))
)
tch_hamming_window(5, TRUE, 0.6, 0.4)
tch_kaiser_window(5, FALSE, 3)
tch_stft(tch_flatten(signal), 16, return_complex = TRUE)
tch_stft(tch_flatten(signal, 2), 7, 3, 4, shifts, normalized = TRUE, return_complex = FALSE)
tch_stft(tch_flatten(zs), 8, center = FALSE, return_complex = TRUE)
tch_stft(d, 4, pad_mode = "constant", onesided = FALSE, return_complex = TRUE)
