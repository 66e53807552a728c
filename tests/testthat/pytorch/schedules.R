scheduled(function(o) list(lr_step(o, 3))) ~ "scheduled(lambda o, s: [s.StepLR(o, 3)])"
scheduled(function(o) list(lr_cosine_annealing(o, 4, 0.01))) ~
  "scheduled(lambda o, s: [s.CosineAnnealingLR(o, 4, 0.01)])"
scheduled(function(o) list(lr_warmup(o))) ~ "scheduled(lambda o, s: [s.LinearLR(o)])"
scheduled(function(o) list(lr_warmup(o, 4, 0.1), lr_cosine_annealing(o, 20), lr_step(o, 5, 0.5))) ~
  "scheduled(lambda o, s: [s.LinearLR(o, .1, 1, 4), s.CosineAnnealingLR(o, 20), s.StepLR(o, 5, .5)])" # nolint
scheduled(function(o) list(lr_reduce_on_plateau(o, patience = 0)), c(3, 3, NaN, 1, rep(1, 9))) ~
  "scheduled(lambda o, s: [s.ReduceLROnPlateau(o, patience=0)], [3, 3, NaN, 1] + [1] * 9)"
scheduled(function(o) list(lr_reduce_on_plateau(o, "max", 0.5, 1, 4.5, "abs", 2, c(0, 0.008))), 1:20) ~ # nolint
  "scheduled(lambda o, s: [s.ReduceLROnPlateau(o, 'max', .5, 1, 4.5, 'abs', 2, [0, .008])], range(1, 21))" # nolint
scheduled(function(o) list(lr_reduce_on_plateau(o, "max", 0.5, 1, 0.4)), 1:20) ~
  "scheduled(lambda o, s: [s.ReduceLROnPlateau(o, 'max', 0.5, 1, 0.4)], range(1, 21))"
scheduled(function(o) list(lr_lambda(o, list(function(n) n %/% 3, function(n) 0.9^n)))) ~
  "scheduled(lambda o, s: [s.LambdaLR(o, [lambda n: n // 3, lambda n: 0.9**n])])"
scheduled(function(o) list(lr_warmup(o), lr_lambda(o, function(n) 1 / (n + 2)))) ~
  "scheduled(lambda o, s: [s.LinearLR(o), s.LambdaLR(o, lambda n: 1 / (n + 2))])"
scheduled(function(o) list(lr_multiplicative(o, function(n) 1 / n + 0.5))) ~
  "scheduled(lambda o, s: [s.MultiplicativeLR(o, lambda n: 1 / n + 0.5)])"
scheduled(function(o) list(lr_step(o, 99), lr_step(o, 3, last_epoch = 5))) ~
  "scheduled(lambda o, s: [s.StepLR(o, 99), s.StepLR(o, 3, last_epoch=5)])"
cycled(tch_sgd, function(o) lr_one_cycle(o, c(1, 0.1), 14)) ~
  "cycled('SGD', lambda o, s: s.OneCycleLR(o, [1, 0.1], 14))"
cycled(tch_adam, function(o) lr_one_cycle(o, 1, NULL, 3, 5, 0.5, "linear", TRUE, 6:7 / 10, 0.9)) ~
  "cycled('Adam', lambda o, s: s.OneCycleLR(o, 1, None, 3, 5, .5, 'linear', True, [.6, .7], .9))"
cycled(tch_rmsprop, function(o) lr_one_cycle(o, 1, 20, pct_start = 0, cycle_momentum = FALSE)) ~
  "cycled('RMSprop', lambda o, s: s.OneCycleLR(o, 1, 20, pct_start=0., cycle_momentum=False))"
