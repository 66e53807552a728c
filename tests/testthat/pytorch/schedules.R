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
