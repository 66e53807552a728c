each(a = c(x, v, cube, none), tch_linear(a, y, w))
tch_linear(x, v)
tch_embedding(k, x) ~ "F.embedding(k - 1, x)"
grad(tch_embedding(k, x, padding_idx = 2), x) ~ "grad(lambda: F.embedding(k - 1, x, 1), x)"
tch_layer_norm(cube, c(3, 4), x, y)
tch_rms_norm(cube, c(3, 4), x, eps = 0.5)
each(a = c(x, d, h, none), tch_rms_norm(a, c(4)))
each(a = c(x, d, none), tch_layer_norm(a, c(4)))
each(a = c(x, d, h, edges), each(f = c(tch_leaky_relu, tch_elu), f(a)))
tch_leaky_relu(x, negative_slope = 0.3)
tch_elu(x, alpha = 2)
each(causal = c(TRUE, FALSE), tch_scaled_dot_product_attention(cube, x, y, is_causal = causal))
each(mask = c(tch_outer(w, w) > 0, tch_outer(w, w), tch_unsqueeze(w > 0, 2)), {
  tch_scaled_dot_product_attention(x, y, p, attn_mask = mask, scale = 0.3)
})
each(
  f = c(tch_mse_loss, tch_l1_loss, tch_huber_loss, tch_binary_cross_entropy_with_logits),
  each(way = c("mean", "sum", "none"), f(x * 3, p, reduction = way))
)
tch_huber_loss(x, y, delta = 0.4)
tch_binary_cross_entropy_with_logits(x * 1000, b$float(), reduction = "none")
tch_binary_cross_entropy_with_logits(x, p, weight = tch_abs(y), pos_weight = tch_abs(v))
tch_cross_entropy(right * 100, picks) ~ "F.cross_entropy(right * 100, picks - 1)"
tch_cross_entropy(right, picks, abs(right[1, ]), 3, label_smoothing = 0.2) ~
  "F.cross_entropy(right, picks - 1, right[0].abs(), ignore_index=2, label_smoothing=0.2)"
tch_cross_entropy(cube, k[1:2, ], reduction = "none") ~
  "F.cross_entropy(cube, k[:2] - 1, reduction='none')"
tch_cross_entropy(v, picks[1]) ~ "F.cross_entropy(v, picks[0] - 1)"
tch_cross_entropy(x, p, weight = tch_abs(v), label_smoothing = 0.1)
tch_nll_loss(right, picks, abs(right[1, ])) ~ "F.nll_loss(right, picks - 1, right[0].abs())"
tch_nll_loss(right, picks, ignore_index = 1, reduction = "sum") ~
  "F.nll_loss(right, picks - 1, ignore_index=0, reduction='sum')"
list(tch_embedding(picks, x, max_norm = 1.5, norm_type = 3), x) ~
  "[F.embedding(picks - 1, x, max_norm=1.5, norm_type=3), x]"
