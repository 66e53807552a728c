each(
  f = c(tch_relu6, tch_hardtanh, tch_hardsigmoid, tch_softsign, tch_celu, tch_selu),
  each(a = c(edges, edges64, h), f(a))
)
each(
  f = c(tch_hardshrink, tch_softshrink, tch_hardswish, tch_mish, tch_glu), each(a = c(x, d), f(a))
)
each(f = c(tch_relu6, tch_hardtanh, tch_hardshrink, tch_softshrink), grad(f(ties / 2), ties))
tch_relu6(i)
tch_threshold(ties, 1, 7.5)
tch_softmin(x, 2, "float64")
tch_prelu(cube, w)
tch_prelu(v, w[1]$unsqueeze(1)) ~ "F.prelu(v, w[:1])"
grad(tch_prelu(cube, w), w)
tch_rrelu(x) ~ "F.rrelu(x)"
