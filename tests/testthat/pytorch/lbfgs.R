minimise(d, 2, lr = 0.3, max_iter = 4) ~ "minimise(d, 2, lr=0.3, max_iter=4)"
minimise(d, 3, max_iter = 4, history_size = 2, line_search_fn = "strong_wolfe") ~
  "minimise(d, 3, max_iter=4, history_size=2, line_search_fn='strong_wolfe')"
minimise(sides, 1, lr = 30, max_iter = 8, max_eval = 50, line_search_fn = "strong_wolfe") ~
  "minimise(sides, 1, lr=30, max_iter=8, max_eval=50, line_search_fn='strong_wolfe')"
minimise(square, 2, lr = 0.01, max_iter = 6, line_search_fn = "strong_wolfe") ~
  "minimise(square, 2, lr=0.01, max_iter=6, line_search_fn='strong_wolfe')"
minimise(d, 2, tolerance_change = 0.05, line_search_fn = "strong_wolfe") ~
  "minimise(d, 2, tolerance_change=0.05, line_search_fn='strong_wolfe')"
minimise(d, 2, tolerance_grad = 10) ~ "minimise(d, 2, tolerance_grad=10)"
