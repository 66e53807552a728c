values <- matrix(c(1 + 2i, -0.5 - 1i, 3, -2i, 0.25 + 4i, -3 + 0.5i), 2)
c128 <- function(x, ...) tensor(x, "complex128", ...)

test_that("operations and their gradients agree with PyTorch", {
  expect_pytorch("complex")
})

test_that("R's complex values go in and out", {
  special <- c(NA, 1i, complex(real = c(NaN, Inf, -0), imaginary = c(1, -Inf, NA)))
  for (dtype in complex_dtypes) {
    expect_values(z <- tensor(values, dtype), values, dtype)
    expect_true(identical(as.vector(tensor(special, dtype)), special, num.eq = FALSE))
    expect_same_tensor(unserialize(serialize(z, NULL)), z)
  }
  expect_identical(c(tensor(1i)$cpu()$type(), tch_zeros(1, dtype = "cdouble")$cpu()$type()), c(
    "ComplexFloatTensor", "ComplexDoubleTensor"
  ))
  expect_values(tch_eye(2, dtype = "complex64"), diag(2) + 0i)
  expect_values(tch_full(2, 1i), c(1i, 1i), "complex64")
  expect_warning(expect_identical(as.double(tensor(1 + 2i)), 1), "imaginary")
  local_default_dtype("float64")
  expect_identical(tensor(1i)$dtype, "complex128")
})

test_that("they print aligned", {
  expect_identical(capture.output(tensor(cbind(c(1.5 - 2i, NA), c(-10, 0.25i)))$cpu()), c(
    "tensor ", "  1.5000-2.0000i -10.0000+0.0000i", "              NA   0.0000+0.2500i",
    "[ Variable[CPUComplexFloatType]{2,2} ]"
  ))
  expect_identical(capture.output(sum(tensor(c(1, -0.5i))))[2], "1-0.5i")
  expect_output(str(tensor(1i)), "complex64 \\[1:1\\] 0\\+1i")
})

test_that("R's verbs give what they give on the array", {
  calls <- alist(
    z + 1i, 2 - z, z * z, 1 / z, z^2, z^-3, 2^z, z^z, -z, z == 3, z != z[1, 1], !z, z & TRUE,
    Re(z), Im(z), Mod(z), Arg(z), Conj(z), abs(z), log(z, 3), round(z / 3, 2), is.na(z), anyNA(z),
    is.finite(z), sum(z, 1i), prod(z), mean(z), mean(c(z, NA), na.rm = TRUE), cumsum(z), cumprod(z),
    z[2, ], z[c(5, 1)], z[Im(z) > 0], z[[3]], `[<-`(z, 1, 2:3, value = c(1i, 7)), t(z), rev(z),
    `[<-`(z, Re(z) > 0, value = 1), c(z, 1), cbind(z, 1i), rep(z, 2), diff(z), unique(c(z, z)),
    z %*% t(z), crossprod(z), 1:2 %*% z, solve(z[, 1:2]), solve(z[, 1:2], 1:2), is.numeric(z),
    as.character(z[, 1]), as.logical(z), as.complex(z), format(z), order(z), Arg(Re(z)), Im(Re(z))
  )
  for (call in calls) {
    expect_equal(
      as_r_value(eval(call, list(z = c128(values)))), eval(call, list(z = values)),
      tolerance = 1e-13, label = deparse(call)
    )
  }
})

test_that("R's functions take R's side of each cut", {
  points <- c(outer(c(-2, -0.5, 0.5, 2), c(1, 1i)), values)
  for (f in c(sqrt, log, asin, acos, atan, asinh, acosh, atanh, tanh)) {
    expect_near(f(c128(points)), f(points), 1e-14, label = deparse(f))
  }
})

test_that("assignments keep copies and views right", {
  z <- tch_zeros(1000, dtype = "complex128")
  before <- z
  for (i in 1:3) z[i] <- i * 1i
  expect_values(before[1:3], complex(3))
  real <- Re(z)
  z$narrow(1, 2, 2)$mul_(1i)
  expect_values(z[1:4], c(1i, -2, -3, 0))
  expect_values(real[1:4], numeric(4))
})

test_that("what has no complex form says so", {
  z <- tensor(values)
  calls <- alist(
    z < 1, z %% 2, max(z), sort(z), floor(z), gamma(z), cummax(z), median(z), z$relu(), z$var(),
    z$softmax(1), tch_svd(z), tch_svdvals(z), tch_det(z[, 1:2]), tch_mse_loss(z, z), z$float(),
    z$long(), tch_ones(1)$add_(1i), tch_ones(2)$copy_(1i), `[<-`(tch_ones(2), 1, value = 1i),
    z$nan_to_num(), tch_dnorm(z), tch_randint(2, size = 1, dtype = "complex64"),
    z$cpu()$to_sparse(),
    tch_write_csv(z, tempfile()), tch_jacobian(exp, z), tch_sum(z, dtype = "float32")
  )
  for (call in calls) expect_error(eval(call), "omplex", class = "ctensor_error_dtype")
  expect_fails(z[1i], "index")
  expect_fails(tch_zeros(rep(1, 16), dtype = "complex64"), "shape", "15")
  z$requires_grad_()
  expect_fails(sum(z)$backward(), "gradient", "complex output")
  expect_fails(sum(Re(tch_eig(z[, 1:2])$eigenvectors))$backward(), "gradient", "phase")
})

test_that("no export takes complex values for real ones", {
  exports <- getNamespaceExports("ctensor")
  names <- grep("^tch_(?!read|write|set_|.*_like)", exports, value = TRUE, perl = TRUE)
  square <- rbind(values, 1:3 * 1i) + diag(9, 3)
  outcome <- function(f, z, others) {
    arguments <- lapply(c(list(z), others), function(x) if (is.complex(x)) c128(x) else x)
    set.seed(1)
    tryCatch(
      rapply(list(do.call(f, arguments)), as.array, "ctensor"),
      ctensor_error = function(e) NULL
    )
  }
  blind <- Filter(x = names, function(name) {
    for (others in list(list(), list(1), list(square))) {
      both <- lapply(list(square, Re(square) + 0i), function(z) {
        tryCatch(outcome(get(name), z, others), error = function(error) NULL)
      })
      if (!identical(both[[1]], both[[2]])) return(FALSE)
      if (is.numeric(both[[1]]) || is.complex(both[[1]])) return(TRUE)
    }
    FALSE
  })
  # These overwrite the values, or do not read them.
  expect_setequal(blind, paste0("tch_", c(
    "fill_", "zero_", "copy_", "geometric_", "bernoulli_", "eq_", "ne_", "clip_grad_norm_"
  )))
})
