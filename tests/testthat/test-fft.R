relative_error <- function(x, expected) max(Mod(as.array(x) - expected)) / max(Mod(expected))

signals <- function(...) {
  array(complex(real = rnorm(prod(...)), imaginary = rnorm(prod(...))), c(...))
}

# R's transform along the second of three dimensions.
by_base <- function(z, ...) {
  turned <- aperm(z, c(2, 1, 3))
  aperm(array(mvfft(matrix(turned, ncol(z)), ...), dim(turned)), c(2, 1, 3))
}

test_that("transforms, frequencies and windows agree with PyTorch", {
  expect_pytorch("fft")
})

test_that("every way of transforming agrees with base R", {
  set.seed(4)
  long <- c(255, 256, 510, 1024, 61 * 59, 2 * 67, 1009, 4096, 4100, 8200, 2^14 + 2^13)
  for (n in c(1:70, long)) {
    for (dtype in complex_dtypes) {
      around <- sample(if (n > 2000) c(1, 1, 3) else c(1, 1, 3, 17), 2, TRUE)
      z <- signals(around[1], n, around[2])
      half <- seq_len(n %/% 2 + 1)
      x <- random_layout(z, dtype)
      of_real <- by_base(Re(z))
      errors <- c(
        relative_error(tch_fft(x, dim = 2), by_base(z)),
        relative_error(tch_ifft(x, dim = 2), by_base(z, inverse = TRUE) / n),
        relative_error(tch_fft(Re(x), dim = 2), of_real),
        relative_error(tch_rfft(Re(x), dim = 2), of_real[, half, , drop = FALSE]),
        relative_error(tch_irfft(random_layout(of_real, dtype), n, 2), Re(z))
      )
      limit <- if (dtype == "complex64") 1e-6 else 1e-12
      expect(all(errors < limit), paste(n, toString(around), dtype, toString(errors)))
    }
  }
})

test_that("long transforms, prime or not, find a pure tone to nearly the last digit", {
  for (n in c(100003, 2^18)) {
    turns <- ((seq_len(n) - 1) * 12345) %% n / n
    tone <- complex(real = cospi(2 * turns), imaginary = sinpi(2 * turns))
    spike <- replace(complex(n), 12346, n)
    expect_lt(relative_error(tch_fft(tensor(tone, "complex128")), spike), 1e-14)
    expect_lt(relative_error(tch_ifft(tensor(rbind(spike, spike))), rbind(tone, tone)), 3e-6)
  }
})

test_that("results do not depend on the threads, and a NaN stays in its own line", {
  set.seed(5)
  for (size in list(c(300, 512), c(1, 1e5), c(40, 1031))) {
    x <- tch_randn(size, dtype = "complex64")
    spectra <- lapply(c(1, 3), function(threads) {
      local_threads(threads)
      tch_fft(x)
    })
    expect_same_bits(spectra[[1]], spectra[[2]])
  }
  x <- tch_ones(4, 8)$index_put_(list(2, 3), NaN)
  expect_values(tch_any(is.na(tch_rfft(x)), 2), 1:4 == 2)
})

test_that("a compiled function replays transforms and their gradients", {
  filter <- function(x, gains) {
    x <- x$detach()$requires_grad_()
    y <- tch_irfft(tch_rfft(x) * exp(gains), 12)
    list(y$detach(), tch_grad(sum(y^2), x)[[1]])
  }
  compiled <- tch_compile(filter, strict = TRUE)
  for (round in 1:4) {
    inputs <- list(tch_randn(3, 12), tch_randn(7, dtype = "complex64"))
    Map(expect_same_bits, do.call(compiled, inputs), do.call(filter, inputs))
  }
})

test_that("arguments that make no transform are refused", {
  expect_fails(tch_rfft(1i), "dtype", "must be real")
  expect_fails(tch_fft(tch_ones(0)), "shape", "1 or more")
  expect_fails(tch_fftn(tch_ones(2, 2), 3, 1:2), "argument", "one length for each")
  expect_fails(tch_stft(tch_ones(9), 4, window = 1:3), "shape", "length 4")
  expect_identical(tch_fft(tch_ones(0, 3))$shape, c(0L, 3L))
})
