# The parameter groups of an optimizer, and their settings.

holds_trained <- function(x) if (is.list(x)) any(vapply(x, holds_trained, NA)) else requires_grad(x)

# Whether `x` is a list of parameter groups. A nested list of parameters may have elements called
# `params` too. It is told apart by having other parameters beside such an element, or by being a
# named list in which no element has any settings.
are_groups <- function(x) {
  is_group <- function(group) {
    is.list(group) && "params" %in% names(group) && !holds_trained(group[names(group) != "params"])
  }
  is.list(x) && length(x) > 0 && all(vapply(x, is_group, NA)) &&
    (is.null(names(x)) || any(lengths(x) > 1))
}

# The settings of a group, with `defaults` for those that it leaves out.
settings_in <- function(group, defaults) {
  own <- group[names(group) != "params"]
  if (!has_distinct_names(group) || !all(names(own) %in% names(defaults))) {
    abort(
      "argument", "A parameter group has ", toString(names(group)), ", but can have only one each ",
      "of: params, ", toString(names(defaults)), "."
    )
  }
  check_settings(replace(defaults, names(own), own))
}

group_settings <- function(state) .subset2(state, "settings")

# Gives the setting `name` as one value if all groups agree. Otherwise it gives a vector with a
# value for each group, or a list of them for `betas`.
setting_of <- function(groups, name) {
  values <- lapply(groups, `[[`, name)
  if (length(unique(values)) == 1) values[[1]] else if (name == "betas") values else unlist(values)
}

# The reverse of setting_of(): gives a list with the value of each of `count` groups.
for_each_group <- function(value, count, name) {
  is_several <- count > 1 && length(value) > 1 && !is_tensor(value) &&
    (name != "betas" || is.list(value))
  if (!is_several) return(rep(list(value), count))
  if (length(value) != count) {
    abort("argument", "`", name, "` must have one value, or one for each of ", count, " groups.")
  }
  as.list(value)
}

parameter_groups <- function(state) {
  groups <- group_settings(.Call(C_use_settings, state))
  Map(groups, seq_along(groups), f = function(s, k) {
    c(list(params = state[["params"]][state[["group"]] == k]), s)
  })
}

# The settings in `new`, which the user has made from `$param_groups`.
changed_groups <- function(state, new) {
  members <- function(groups) {
    lapply(unname(groups), function(group) parameter_ids(parameter_list(group$params, "params")))
  }
  if (!are_groups(new) || !identical(members(new), members(parameter_groups(state)))) {
    abort("argument", "Only the settings of `$param_groups` can change, not the parameters.")
  }
  Map(function(s, group) settings_in(group, s), group_settings(state), new)
}

groups_with <- function(state, name) {
  groups <- group_settings(.Call(C_use_settings, state))
  if (name %in% names(groups[[1]])) groups else refuse_setting(state, name)
}

add_group <- function(state, group) {
  if (state[["kind"]] == "lbfgs") abort("argument", "L-BFGS takes only one group of `params`.")
  if (!is.list(group) || !"params" %in% names(group)) {
    abort("argument", "`param_group` must be a list of `params` and settings.")
  }
  added <- parameter_list(group[["params"]], "params")
  check_parameters(c(state[["params"]], added))
  .Call(C_use_settings, state)
  settings <- c(group_settings(state), list(settings_in(group, state[["defaults"]])))
  for (x in added) .External(C_operate, "make_row_major", x)
  state[["params"]] <- c(state[["params"]], added)
  state[["group"]] <- c(state[["group"]], rep(length(settings), length(added)))
  state[["steps"]] <- c(state[["steps"]], numeric(length(added)))
  state[["settings"]] <- settings
  for (name in moment_names) {
    if (!is.null(state[[name]])) state[[name]] <- c(state[[name]], lapply(added, function(x) NULL))
  }
  invisible(state)
}
