test_that("contractions give what PyTorch gives", {
  expect_pytorch("einsum")
})

test_that("a wrong equation is an error that says why", {
  x <- tch_ones(2, 3)
  expect_fails(tch_einsum("ij,jk", x, x), "shape", "sizes 3 and 2")
  expect_fails(tch_einsum("i", x), "shape", "2 dimensions")
  expect_fails(tch_einsum("ij,jk", x), "argument", "2 operands")
  expect_fails(tch_einsum("ij->k", x), "argument")
  expect_fails(tch_einsum("ij=>i", x), "argument")
  expect_fails(tch_einsum("i.", x), "argument")
})
