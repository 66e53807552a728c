# Snapshots of an optimizer, in the form of PyTorch's `state_dict()`.

# The variables that hold the moments of each kind, by PyTorch's names for them.
moments_of_kind <- function(kind) {
  switch(kind,
    sgd = c(momentum_buffer = "first"),
    adam = ,
    adamw = c(exp_avg = "first", exp_avg_sq = "second", max_exp_avg_sq = "third"),
    rmsprop = c(square_avg = "second", momentum_buffer = "first", grad_avg = "third"),
    adagrad = c(sum = "second")
  )
}

copy_tensors <- function(x, copy = snapshot_tensor) {
  if (is.list(x)) lapply(x, copy_tensors, copy) else if (is_tensor(x)) copy(x) else x
}

snapshot_optimizer <- function(state) {
  s <- as.list.environment(.Call(C_use_settings, state))
  groups <- Map(s$settings, seq_along(s$settings), f = function(settings, k) {
    initial <- if (k <= length(s$initial_lr)) list(initial_lr = s$initial_lr[k])
    c(list(params = which(s$group == k)), settings, initial)
  })
  entries <- lapply(stats::setNames(nm = which(s$steps > 0)), function(i) {
    moments <- lapply(moments_of_kind(s$kind), function(name) s[[name]][[i]])
    c(list(step = s$steps[[i]]), Filter(Negate(is.null), moments))
  })
  # L-BFGS has one memory for all parameters.
  entries$memory <- s$memory
  list(param_groups = groups, state = copy_tensors(entries))
}

refuse_snapshot <- function(...) {
  abort("argument", "`state_dict` does not fit the optimizer, which is unchanged.\n", ..., ".")
}

# `s` is a list of an optimizer's variables, which comes back with the settings of `groups`.
restore_groups <- function(s, groups) {
  sizes <- tabulate(s$group, length(s$settings))
  found <- vapply(groups, function(group) length(group[["params"]]), 0)
  if (!identical(unname(found), as.double(sizes))) {
    refuse_snapshot("Its groups have ", toString(found), " parameters, not ", toString(sizes))
  }
  wanted <- names(s$defaults)
  s$settings <- lapply(groups, function(group) {
    given <- setdiff(names(group), c("params", "initial_lr"))
    if (!setequal(given, wanted)) {
      refuse_snapshot("It has the settings ", toString(given), ", not ", toString(wanted))
    }
    check_settings(group[wanted])
  })
  initial <- unlist(lapply(groups, `[[`, "initial_lr"))
  s["initial_lr"] <- list(if (!is.null(initial)) vapply(initial, check_tolerance, 0, "initial_lr"))
  s
}

# As restore_groups(), but `s` comes back with the step count and the moments of parameter `i`.
restore_entry <- function(s, i, entry) {
  x <- s$params[[i]]
  known <- moments_of_kind(s$kind)
  # A snapshot may lack the other moments, which are made when a setting first calls for them.
  needed <- c("step", intersect(names(known), c("exp_avg", "exp_avg_sq", "square_avg", "sum")))
  given <- if (is.list(entry)) names(entry)
  if (!all(needed %in% given, given %in% c("step", names(known)))) {
    refuse_snapshot("The state of parameter ", i, " must have ", toString(needed))
  }
  s$steps[i] <- check_whole(as_r_value(entry[["step"]]), "step", 0)
  for (name in setdiff(given, "step")) {
    value <- tensor(entry[[name]], compute_dtype(x), "strided", device_of(x))$contiguous()
    if (!identical(shape_of(value), shape_of(x))) {
      refuse_snapshot(
        "`", name, "` of parameter ", i, " has shape ", shape_text(shape_of(value)), ", not ",
        shape_text(shape_of(x))
      )
    }
    moments <- s[[known[[name]]]] %||% lapply(s$params, function(x) NULL)
    s[[known[[name]]]] <- replace(moments, i, list(value))
  }
  s
}

restore_optimizer <- function(state, snapshot) {
  groups <- if (is.list(snapshot)) snapshot[["param_groups"]]
  if (!is.list(groups) || !all(vapply(groups, is.list, NA)) || !is.list(snapshot[["state"]])) {
    refuse_snapshot("It must be a list of `param_groups` and `state`, as `$state_dict()` gives")
  }
  s <- restore_groups(as.list.environment(.Call(C_use_settings, state)), groups)
  s[c(moment_names, "memory")] <- list(NULL)
  s$steps[] <- 0
  entries <- check_members(snapshot[["state"]], "state_dict$state")
  keys <- as.character(unlist(lapply(groups, `[[`, "params")))
  for (key in setdiff(names(entries), if (s$kind == "lbfgs") "memory")) {
    if (!key %in% keys) refuse_snapshot("It has a state for `", key, "`, which is in no group")
    s <- restore_entry(s, match(key, keys), entries[[key]])
  }
  s["memory"] <- list(copy_tensors(entries[["memory"]], function(x) {
    tensor(x, device = device_of(s$params[[1]]))
  }))
  if (!isTRUE(tryCatch(is_whole_optimizer(list2env(s)), error = function(error) FALSE))) {
    refuse_snapshot("Its memory is not that of these parameters")
  }
  invisible(list2env(s, state))
}
