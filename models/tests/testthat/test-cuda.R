# `make check-all` runs this through a stand-in for the driver.

skip_if_not(tch_cuda_is_available())

on_gpu <- function(name, ...) load_model(tiny(name), device = "cuda", ...)

test_that("models give on a GPU what transformers gives", {
  expected <- recorded$models$llama
  expect_identical(generate_text(texts[1], on_gpu("llama"), expected$count), expected$generated[1])
  found <- classify_text(texts, on_gpu("distilbert"))
  expect_equal(found, recorded$models$distilbert$best, tolerance = 1e-5)
  expect_equal(
    classify_image(images[1], on_gpu("resnet")), classify_image(images[1], loaded("resnet")),
    tolerance = 1e-5
  )
})

test_that("a quantised model samples on a GPU what it samples on the CPU", {
  draw <- function(model) withr::with_seed(1, generate_text("Hi", model, 5, top_p = 0.9))
  expect_identical(draw(on_gpu("gpt2", bits = 8)), draw(load_model(tiny("gpt2"), bits = 8)))
})
