# R runs no code when it reads a module, an optimizer or a fit from a file. So each is checked, and
# brought to today's form, when it is first used. It is then marked with this environment. A saved
# object gets back only a copy of the environment, which is how it is known to be unchecked.
this_session <- new.env(parent = emptyenv())

refuse_damaged <- function(what) {
  abort("file", "This ", what, " is damaged, or needs a later version of ctensor.")
}

# `is_whole` is code that reads a stored object, so any error in it is a sign of damage too.
check_stored <- function(what, is_whole) {
  if (!isTRUE(tryCatch(is_whole, error = function(error) FALSE))) refuse_damaged(what)
}

is_flag <- function(x) isTRUE(x) || isFALSE(x)

# Attaches ctensor if `values` hold a function that was written at top level, since that finds the
# package's functions on the search path. The package goes at the end of the path, where it hides
# nothing that the user has attached.
attach_for_scripts <- function(values) {
  is_from_script <- function(f) {
    if (typeof(f) != "closure" || is_module(f)) return(FALSE)
    is.object(f) || identical(topenv(environment(f)), globalenv())
  }
  if (!"package:ctensor" %in% search() && any(rapply(list(values), is_from_script))) {
    suppressPackageStartupMessages(attachNamespace(topenv(), pos = length(search())))
  }
}
