# A comparison of single numbers gives an R value, as `if` needs, and a plan holds only while that
# stays the same. In a loop over data it seldom does. So where a comparison only selects between
# numbers, as in `ifelse(e < 0, a, b)` or `(e < 0) * a`, a recording keeps it as a tensor.

ordering_rows <- c("<" = "lt", "<=" = "le", ">" = "gt", ">=" = "ge")

# R evaluates only one side of a single `ifelse()`, and a selection between tensors needs both. So
# the sides may call only these functions, which do no harm if they are evaluated needlessly.
harmless_names <- c(
  "+", "-", "*", "/", "^", "[", "[[", "abs", "sqrt", "exp", "expm1", "log", "log1p", "tanh",
  "plogis", "dnorm", "pnorm", "ifelse", names(ordering_rows)
)

is_ordering <- function(code) head_name(code) %in% names(ordering_rows) && length(code) == 3

is_harmless <- function(code) {
  if (!is.call(code)) return(!identical(code, quote(...)))
  if (head_name(code) == "$") return(is_harmless(code[[2]]))
  head_name(code) %in% c("(", harmless_names) && all(vapply(as.list(code)[-1], is_harmless, NA))
}

strip_brackets <- function(code) if (head_name(code) == "(") strip_brackets(code[[2]]) else code

# Turns a selection in `code` into a call of `compare_singles()` or `select_single()`. The parts of
# `code` are yet to be rewritten.
with_selections <- function(code) {
  name <- head_name(code)
  if (!name %in% c("ifelse", "*", "as.numeric") || !is.null(names(code))) return(code)
  for (k in if (name == "ifelse") 2[length(code) == 4] else seq_along(code)[-1]) {
    test <- if (is.call(code[[k]])) strip_brackets(code[[k]])
    if (!is_ordering(test)) next
    if (name != "ifelse") {
      code[[k]] <- own_call("compare_singles", head_name(test), test[[2]], test[[3]])
    } else if (is_harmless(code[[3]]) && is_harmless(code[[4]])) {
      heads <- intersect(c("ifelse", all.names(code[3:4])), harmless_names)
      parts <- c(head_name(test), as.list(test)[2:3], as.list(code)[3:4], list(heads))
      return(do.call(own_call, c("select_single", unname(parts)), quote = TRUE))
    }
  }
  code
}

# Whether each of these names finds a tensor form in `frame`, and not a function of the user's.
are_forms <- function(names, frame) {
  all(
    vapply(
      names, function(name) !is.null(attr(find_lifted_callee(name, frame), "ctensor_form")), NA
    )
  )
}

is_plain_single <- function(x) {
  is_number <- if (is_tensor(x)) is_float(x) && !is_sparse(x) else is.double(x)
  is_number && is.null(classes_of(x)) && length(x) == 1
}

# Whether a comparison may stay a tensor. It does so only while a gradient is tracked, since
# otherwise a tensor could not pass to other code as R's value can.
can_keep_truth <- function(name, e1, e2, frame) {
  if (!isTRUE(lifting$is_tracked) || !is_tensor(e1) && !is_tensor(e2)) return(FALSE)
  is_known <- function(x) is_plain_single(x) && !anyNA(x)
  (is_taping() || is_graphing()) && is_known(e1) && is_known(e2) && are_forms(name, frame)
}

compare_singles <- function(name, e1, e2, frame = parent.frame(),
                            is_kept = can_keep_truth(name, e1, e2, frame)) {
  if (!is_kept) return(call_on(find_lifted_callee(name, frame), list(e1, e2), frame))
  pair <- pair_operands(`==`, e1, e2)
  truth <- .External(C_apply, ordering_rows[[name]], pair[[1]], pair[[2]])
  with_attributes(reshape_if_needed(truth, size_of(pair$model)), attributes(pair$model))
}

# Does `ifelse()` of a comparison. `heads` are the functions that `yes` and `no` call.
select_single <- function(name, e1, e2, yes, no, heads) {
  frame <- parent.frame()
  choose <- find_lifted_callee("ifelse", frame)
  if (is.null(lifting$warns) && can_keep_truth(name, e1, e2, frame) && are_forms(heads, frame)) {
    # A side may fail where it is not chosen. So copies of the code are evaluated here, and the
    # promises are left for R's way below.
    codes <- list(substitute(yes), substitute(no))
    sides <- catch_failure(lapply(codes, eval, frame), function(error) list(NULL))
    if (all(vapply(sides, is_plain_single, NA))) {
      return(choose(compare_singles(name, e1, e2, frame, TRUE), sides[[1]], sides[[2]]))
    }
  }
  choose(compare_singles(name, e1, e2, frame, FALSE), yes, no)
}
