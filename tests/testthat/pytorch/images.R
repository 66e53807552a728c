each(a = c(signal, signal$select(1, 1)), tch_conv1d(a, taps, shifts, 2, 1, 2, 2))
each(way = c("same", "valid"), tch_conv2d(image, filters, padding = way, groups = 2))
each(
  to = c("float32", "float16", "bfloat16"),
  tch_conv2d(image$to(to), filters$to(to), shifts$to(to), c(2, 1), c(1, 2), groups = 2)
)
tch_conv3d(volume, blocks, shifts, c(1, 1, 2), 1, groups = 2)
tch_conv_transpose1d(signal, taps, shifts, 3, 1, 2, 2, 2)
tch_conv_transpose2d(image, filters, stride = c(2, 3), padding = c(1, 0), output_padding = 1)
each(a = c(image, filters, shifts), grad(tch_conv2d(image, filters, shifts, 2, 1, groups = 2), a))
each(a = c(image, filters), grad(tch_conv_transpose2d(image, filters, stride = 2, dilation = 2), a))
each(up = c(TRUE, FALSE), tch_max_pool1d(signal, 2, ceil_mode = up))
each(to = c("float64", "float16"), tch_max_pool2d(image$to(to), 3, 2, 1, c(1, 2), TRUE))
tch_max_pool3d(volume, c(2, 1, 3), 1)
tch_max_pool1d(gaps, 2)
tch_max_pool1d(ties, 3, 1, return_indices = TRUE)$indices ~
  "F.max_pool1d(ties, 3, 1, return_indices=True)[1] + 1"
tch_adaptive_max_pool2d(image, c(3, 4), TRUE)$indices ~
  "F.adaptive_max_pool2d(image, (3, 4), True)[1] + 1"
grad(tch_max_pool2d(image, 3, 2, 1), image)
each(up = c(TRUE, FALSE), each(all = c(TRUE, FALSE), tch_avg_pool2d(image, 3, 2, 1, up, all)))
tch_avg_pool1d(signal, 4, 3)
tch_avg_pool3d(volume, 2, divisor_override = 3)
each(f = c(tch_adaptive_avg_pool1d, tch_adaptive_max_pool1d), each(n = c(1, 3, 4, 13), f(signal, n)))
each(f = c(tch_adaptive_avg_pool2d, tch_adaptive_max_pool2d), grad(f(image, c(3, 4)), image))
each(f = c(tch_adaptive_avg_pool3d, tch_adaptive_max_pool3d), f(volume, 2))
each(a = c(image, d), tch_batch_norm(a, NULL, NULL, shifts, shifts * 2, TRUE))
tch_batch_norm(image, shifts, shifts^2, shifts, eps = 0.1)
each(a = c(image, shifts), grad(tch_batch_norm(image, NULL, NULL, shifts, shifts, TRUE), a))
each(n = c(1, 2, 4), tch_group_norm(image, n, shifts, shifts * 2))
each(a = c(image, shifts), grad(tch_group_norm(image, 2, shifts), a))
each(causal = c(TRUE, FALSE), grad(tch_scaled_dot_product_attention(
  image, image$narrow(2, 1, 2), image$narrow(2, 3, 2),
  is_causal = causal, enable_gqa = TRUE
), image))
