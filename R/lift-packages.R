# Tensor forms of the functions of other packages, which need not be installed or loaded.

# For each package, a function that gives the form of the package's function `f`, or NULL.
# `find_copy()` gives what lifted code would call without a form.
package_forms <- list(
  Matrix = function(f, name, find_copy) {
    name <- sub("\\.Matrix$", "", name)
    if (is.null(matrix_form(name)) && !isS4(f)) return()
    choosing_form(name, find_copy, function(values) choose_matrix_form(f, name, values))
  },
  deSolve = function(f, name, find_copy) {
    if (!name %in% ode_solver_names) return()
    choosing_form(name, find_copy, function(values) {
      # A model in compiled code has no function among the arguments.
      is_ours <- isTRUE(lifting$has_tensors) && any(vapply(values, is.function, NA))
      if (is_ours) function(...) lifted_ode(f, name, values)
    })
  },
  methods = function(f, name, find_copy) {
    if (!name %in% c("as", "new")) return()
    choosing_form(name, find_copy, function(values) {
      class <- values[["Class"]] %||% values[1 + (name == "as")][[1]]
      if (holds_tensor(values) && (is_sparse(values[[1]]) || is_matrix_class(class))) {
        if (name == "as") lifted_as else lifted_new
      }
    })
  },
  expm = function(f, name, find_copy) {
    # The methods of `expm()` differ only in their rounding errors, so `method` is ignored.
    if (name == "expm") function(x, ...) if (is_tensor(x)) lifted_expm(x) else f(x, ...)
  },
  matrixStats = function(f, name, find_copy) {
    if (name %in% pure_package_functions$matrixStats) summing_exponentials(f, name)
  }
)

is_matrix_class <- function(name) {
  is_string(name) && identical(attr(methods::getClass(name)@className, "package"), "Matrix")
}

# `choose(values)` gives the form for a call with these arguments, or NULL.
choosing_form <- function(name, find_copy, choose) {
  function(...) {
    form <- choose(dot_values(environment()))
    if (!is.null(form)) return(form(...))
    call_with_dots(find_copy(), name, environment(), parent.frame())
  }
}

# What lifted code calls in place of the closure `f`.
lift_closure <- function(f) {
  copy <- NULL
  find_copy <- function() copy <<- copy %||% if (isS4(f)) lifted_s4(f) else lifted_copy(f)
  own <- identify_function(f, names(package_forms))
  (if (!is.null(own)) package_forms[[own$package]](f, own$name, find_copy)) %||% find_copy()
}

# The `package` and the `name` of `f`, if one of `packages` exports it or registers it as a method.
identify_function <- function(f, packages) {
  if (isS4(f)) {
    # Matrix adds its methods to generics that other packages have made too.
    is_ours <- inherits(f, "genericFunction") && isNamespaceLoaded("Matrix") &&
      f@package %in% c(core_packages, "methods", "Matrix") &&
      f@generic %in% getNamespaceExports("Matrix")
    return(if (is_ours) list(package = "Matrix", name = c(f@generic)))
  }
  home <- environment(f)
  package <- if (isNamespace(home)) environmentName(home) else ""
  if (!package %in% packages) return()
  if (!identical(pure_tables[[package]]$home, home)) {
    names <- c(getNamespaceExports(home), unlist(getNamespaceInfo(home, "S3methods")[, 3]))
    table <- by_address(names[!startsWith(names, ".__")], function(name) home[[name]])
    pure_tables[[package]] <- list(home = home, names = table)
  }
  name <- utils::gethash(pure_tables[[package]]$names, f)
  if (!is.null(name)) list(package = package, name = name)
}
