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
train(function(p) tch_rmsprop(p),
  square, picks, d, w, y
) ~
  "train(lambda p: torch.optim.RMSprop(p), square, picks, d, w, y)"
train(function(p) tch_rmsprop(p, 0.02, 0.9, 1e-3, 0.1, 0.5),
  square, picks, d, w, y
) ~
  "train(lambda p: torch.optim.RMSprop(p, 0.02, 0.9, 1e-3, 0.1, 0.5), square, picks, d, w, y)"
train(function(p) tch_rmsprop(p, centered = TRUE),
  square, picks, d, w, y
) ~
  "train(lambda p: torch.optim.RMSprop(p, centered=True), square, picks, d, w, y)"
train(function(p) tch_rmsprop(p, 0.01, 0.9, 1e-8, 0, 0.5, TRUE),
  square, picks, d, w, y
) ~
  "train(lambda p: torch.optim.RMSprop(p, 0.01, 0.9, 1e-8, 0, 0.5, True), square, picks, d, w, y)"
train(function(p) tch_adagrad(p),
  square, picks, d, w, y
) ~
  "train(lambda p: torch.optim.Adagrad(p), square, picks, d, w, y)"
train(function(p) tch_adagrad(p, 0.1, 0.05, 0.1, 0.3, 1e-3),
  square, picks, d, w, y
) ~
  "train(lambda p: torch.optim.Adagrad(p, 0.1, 0.05, 0.1, 0.3, 1e-3), square, picks, d, w, y)"
train(function(p) tch_sgd(list(list(params = p[1:2], momentum = 0.9), list(params = p[3])), 0.01),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.SGD([dict(params=p[:2], momentum=0.9), dict(params=p[2:])], 0.01), square, picks, d, w, y)" # nolint
train(function(p) tch_adam(list(list(params = p[1:2], lr = 0.1), list(params = p[3])), 0.01),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.Adam([dict(params=p[:2], lr=0.1), dict(params=p[2:])], 0.01), square, picks, d, w, y)" # nolint
train(function(p) tch_adam(p, 0.3, c(0.8, 0.5), amsgrad = TRUE),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.Adam(p, 0.3, (0.8, 0.5), amsgrad=True), square, picks, d, w, y)"
train(function(p) tch_adamw(p, 0.3, c(0.8, 0.5), amsgrad = TRUE),
  square, picks, d, w, y
) ~ "train(lambda p: torch.optim.AdamW(p, 0.3, (0.8, 0.5), amsgrad=True), square, picks, d, w, y)"
