# The functions that a compiled function may call. Any other closure is allowed if its own code
# calls only these, so the list needs only those that enter C or look at their caller.

split_words <- function(...) unlist(strsplit(c(...), " ", fixed = TRUE))

# Functions of base, stats and utils whose result depends only on their arguments, by what else
# R/survey.R must know of them. R's random numbers are here because a recording notices a draw.
pure_functions <- list(
  syntax = split_words(
    "{ ( <- = <<- if for while repeat break next function return switch && || missing on.exit",
    "invisible quote ~ ...length ...elt Recall NextMethod force identity withVisible"
  ),
  plain = split_words(
    "+ - * / ^ %% %/% %*% %o% %x% %in% %||% : == != < > <= >= ! & | xor isTRUE isFALSE",
    "[ [[ $ @ [<- [[<- $<- .subset .subset2 c list pairlist alist vector logical integer numeric",
    "@<-",
    "double complex character raw matrix array diag diag<- cbind rbind rep rep.int rep_len seq",
    "seq.int seq_len seq_along sequence length length<- lengths dim dim<- nrow ncol NROW NCOL row",
    "col names<- dimnames<- rownames<- colnames<- row.names<- levels<- unname setNames unclass",
    "storage.mode<- mode<- is.na<- drop t aperm rev append replace head tail unlist as.list",
    "simplify2array asplit arrayInd slice.index lower.tri upper.tri toeplitz embed nlevels",
    "abs sign sqrt floor ceiling trunc round signif zapsmall exp expm1 log log2 log10 log1p logb",
    "cos sin tan cospi sinpi tanpi acos asin atan atan2 cosh sinh tanh acosh asinh atanh gamma",
    "lgamma digamma trigamma psigamma beta lbeta choose lchoose factorial lfactorial besselI",
    "besselJ besselK besselY Re Im Mod Arg Conj polyroot bitwAnd bitwOr bitwXor bitwNot bitwShiftL",
    "bitwShiftR sum prod min max range all any cumsum cumprod cummin cummax pmin pmax pmin.int",
    "pmax.int mean median quantile var sd cov cor cov2cor weighted.mean mad diff scale rowSums",
    "colSums rowMeans colMeans .rowSums .colSums .rowMeans .colMeans prop.table proportions",
    "marginSums tabulate ifelse which which.min which.max max.col match unique duplicated",
    "anyDuplicated union intersect setdiff setequal is.element findInterval rle inverse.rle",
    "crossprod tcrossprod solve chol chol2inv backsolve forwardsolve det determinant norm rcond",
    "svd La.svd eigen isSymmetric qr qr.Q qr.R qr.coef qr.solve qr.qy qr.qty qr.resid qr.fitted",
    "dist filter convolve approx approxfun spline splinefun dmultinom poly make.link binomial",
    "gaussian poisson Gamma inverse.gaussian quasibinomial quasipoisson as.logical as.integer",
    "as.double as.numeric as.complex as.raw as.vector as.matrix as.array data.matrix is.null",
    "is.logical is.integer is.double is.numeric is.complex is.character is.factor is.list",
    "is.vector is.atomic is.matrix is.array is.data.frame is.function is.environment is.object",
    "is.na anyNA is.nan is.finite is.infinite inherits identical all.equal nzchar",
    "startsWith endsWith pmatch match.arg stopifnot stop warning suppressWarnings",
    "suppressMessages replicate modifyList new.env emptyenv list2env sample sample.int set.seed I",
    "na.omit complete.cases xtfrm mtfrm is.ts frequency tsp deriv is.raw is.symbol is.name is.call",
    "is.language is.expression is.pairlist is.recursive isS4 intToBits packBits rawToBits",
    "charToRaw strtoi charmatch pretty kappa contr.treatment contr.sum contr.helmert contr.poly",
    "density lowess runmed isoreg hclust dsignrank psignrank qsignrank dwilcox pwilcox qwilcox",
    "utf8ToInt interactive flush.console"
  ),
  # These may give text that is neither in the code nor among the strings of the data.
  text = split_words(
    "names dimnames rownames colnames row.names levels class oldClass attr attributes typeof mode",
    "storage.mode ...names conditionMessage substr substring strsplit strrep trimws sub gsub grepl",
    "data.frame as.data.frame expand.grid substr<- grep regexpr gregexpr regexec regmatches chartr",
    "intToUtf8 rawToChar make.unique basename file.path all.vars stack getElement"
  ),
  # These depend on the locale, or on the options of text_settings().
  localised = split_words(
    "as.character paste paste0 sprintf format formatC toString tolower toupper sort sort.int order",
    "rank is.unsorted factor as.factor ordered droplevels interaction gl cut table split rowsum",
    "tapply ave model.matrix deparse deparse1 sQuote dQuote make.names prettyNum strtrim merge",
    "sort.list ts as.ts time window cycle nchar"
  ),
  # These call a function, which may be given by its name.
  calling = split_words(
    "lapply sapply vapply mapply rapply Map Reduce Filter Find Position apply tapply ave outer",
    "kronecker sweep combn do.call match.fun Negate Vectorize optimize optimise uniroot",
    "integrate"
  ),
  # These call the functions among their arguments.
  `calls values` = split_words("optim optimHess nlminb"),
  catching = split_words("try tryCatch withCallingHandlers"),
  printing = split_words("print str cat writeLines message optim nlminb"),
  # These are pure only in some forms, which R/survey-forms.R knows.
  guarded = split_words(
    "cat writeLines environment assign local with within subset transform getOption structure",
    "class<- oldClass<- attr<- attributes<- UseMethod standardGeneric model.matrix"
  )
)

# The pure functions of other packages. Their generics may have methods of the user's, which are
# surveyed.
pure_package_functions <- list(
  Matrix = split_words(
    "Matrix sparseMatrix spMatrix sparseVector Diagonal .symDiagonal .trDiagonal .sparseDiagonal",
    "bandSparse bdiag .bdiag forceSymmetric symmpart skewpart tril triu band drop0 diagU2N pack",
    "unpack cbind2 rbind2 nnzero isDiagonal isTriangular det expm Cholesky update",
    ".updateCHMfactor isLDL expand colScale rowScale dimScale mat2triplet diagN2U KhatriRao"
  ),
  deSolve = c("ode", "ode.1D", "ode.2D", "ode.3D", "ode.band", "rkMethod", ode_solver_names),
  methods = split_words("as is slot slot<- .hasSlot"), expm = "expm",
  matrixStats = split_words("logSumExp rowLogSumExps colLogSumExps")
)

# The pipes of magrittr that R/survey-forms.R can read.
pipes <- c("%>%", "%T>%", "%<>%")

# These functions raise a condition, which ends a recording. So they are an obstacle only if a
# handler could catch it.
raising_functions <- list(rlang = c("abort", "warn"), cli = c("cli_abort", "cli_warn"))

# A recording cannot stand in for these, even with `trust = TRUE`.
writing_functions <- split_words(
  "cat writeLines write write.table write.csv write.csv2 writeBin writeChar dput dump save saveRDS",
  "sink fwrite tch_write_csv tch_write_npy tch_write_npz tch_write_safetensors"
)
call_reading_functions <- split_words("substitute match.call sys.call nargs parent.frame")

# The functions of ctensor that are not pure, besides those that write.
own_impure_functions <- split_words(
  "tch_read_csv tch_read_npy tch_read_npz tch_read_safetensors tch_read_t7 tch_memory tch_info",
  "tch_empty_cache tch_get_num_threads tch_set_num_threads nn_fit tch_mle tch_derive tch_sample",
  "dataloader_make_iter dataloader_next enumerate"
)

# The packages whose methods for the functions above are pure too: R's own, and those whose classes
# only hold data.
core_packages <- c("base", "stats", "utils")
container_packages <- split_words("methods Matrix tibble pillar vctrs data.table dplyr bit64 R6")

pure_tables <- new.env(parent = emptyenv())

# The kinds in `pure_functions` of each name.
pure_kinds <- function() {
  pure_tables$kinds <- pure_tables$kinds %||% list2env(split(
    rep(names(pure_functions), lengths(pure_functions)), unlist(pure_functions)
  ))
}

core_function <- function(name) {
  for (package in core_packages) {
    f <- asNamespace(package)[[name]]
    if (is.function(f)) return(f)
  }
}

is_listed_as <- function(f, name) {
  !is.null(pure_kinds()[[name]]) && identical(f, core_function(name))
}

# The name under which `f` is in `pure_functions`, or NULL. `name` is the one that the code uses.
pure_name <- function(f, name) {
  if (is_listed_as(f, name)) return(name)
  # To load all the listed functions takes a while, so that waits until a function is met under
  # another name than its own.
  if (identical(f, core_function(name))) return()
  pure_tables$names <- pure_tables$names %||% by_address(names(pure_kinds()), core_function)
  utils::gethash(pure_tables$names, f)
}

# The name of `f` if it is one of ctensor's functions that are not pure, or NULL.
own_impure_name <- function(f, package = topenv()) {
  if (is.null(pure_tables$impure)) {
    pure_tables$impure <- by_address(c(writing_functions, own_impure_functions), function(name) {
      package[[name]]
    })
  }
  utils::gethash(pure_tables$impure, f)
}

# A table from each function that `find(name)` gives to its name.
by_address <- function(names, find) {
  table <- utils::hashtab("address")
  for (name in names) utils::sethash(table, find(name), name)
  table
}

# The package that the code of a function belongs to, or "". A copy of a namespace is no package.
package_of <- function(f) {
  if (is.primitive(f)) return("base")
  top <- topenv(environment(f), NULL)
  name <- if (isNamespace(top)) getNamespaceName(top)
  if (!is.null(name) && isNamespaceLoaded(name) && identical(top, asNamespace(name))) name else ""
}

# The name that a package has for its function `f`, which the code knows as `name`.
name_in_package <- function(f, name) {
  if (!nzchar(package_of(f))) return(name)
  home <- asNamespace(package_of(f))
  Find(function(name) identical(home[[name]], f), c(name, getNamespaceExports(home))) %||% name
}
