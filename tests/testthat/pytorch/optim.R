train(function(p) tch_adam(p, 0.05),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.Adam(p, 0.05), square, picks, d, w, y)"
train(function(p) tch_adam(p, 0.05, c(0.8, 0.9), 1e-3, 0.1),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.Adam(p, 0.05, (0.8, 0.9), 1e-3, 0.1), square, picks, d, w, y)"
train(function(p) tch_adamw(p, 0.05, weight_decay = 0.5),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.AdamW(p, 0.05, weight_decay=0.5), square, picks, d, w, y)"
train(function(p) tch_sgd(p, 0.1),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.SGD(p, 0.1), square, picks, d, w, y)"
train(function(p) tch_sgd(p, 0.1, 0.9, 0.2, 0.01),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.SGD(p, 0.1, 0.9, 0.2, 0.01), square, picks, d, w, y)"
train(function(p) tch_sgd(p, 0.1, 0.9, nesterov = TRUE),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.SGD(p, 0.1, 0.9, nesterov=True), square, picks, d, w, y)"
