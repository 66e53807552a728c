# Fourier transforms of complex values, whose parts are `x` and `y`.

# Its twin is in bench/jobs.py.
transforms <- function(x, y, dims) {
  z <- x + 1i * y
  function() if (dims == 1) tch_fft(z) else tch_fft2(z)
}

transform_row <- function(name, target, rows, length, dims = 1, dtype = "float32") {
  eval(bquote(row(
    paste0("FFT, ", name, ", ", if (dtype == "float32") "complex64" else "complex128"), target,
    matrices(.(rows), .(length)), step(), "step()", "step()",
    dtype = dtype, row_major = TRUE, set_up = sprintf("transforms(x, y, %d)", dims)
  )))
}

transform_rows <- unlist(recursive = FALSE, lapply(c("float32", "float64"), function(dtype) {
  list(
    transform_row("1,000 of 1,024", 1, 1000, 1024, dtype = dtype),
    transform_row("1024 x 1024", 1, 1024, 1024, 2, dtype),
    transform_row("one of 2^20", 0.7, 1, 2^20, dtype = dtype),
    transform_row("one of 100,003", 0.7, 1, 100003, dtype = dtype)
  )
}))
