# What programs can rely on: one row for each export, S3 method, `$` name and optimizer setting.
package_interface <- function() {
  namespace <- asNamespace("ctensor")
  arguments_of <- function(f, skipped = 0) {
    defaults <- vapply(if (is.function(f)) formals(f), deparse1, "")
    arguments <- paste0(names(defaults), ifelse(nzchar(defaults), " = ", ""), defaults)
    paste(arguments[seq_along(arguments) > skipped], collapse = "; ")
  }
  rows <- function(kind, names, arguments) {
    data.frame(kind = kind, name = names, arguments = vapply(names, arguments, ""))[order(names), ]
  }
  x <- ctensor::tch_zeros(1, 1, requires_grad = TRUE)
  s3 <- getNamespaceInfo(namespace, "S3methods")
  optimizers <- lapply(c("tch_sgd", "tch_adam", "tch_adamw"), function(name) {
    rows(name, utils::.DollarNames(namespace[[name]](x), ""), function(name) "")
  })
  rbind(
    rows("export", getNamespaceExports(namespace), function(name) arguments_of(namespace[[name]])),
    rows("S3", paste(s3[, 1], s3[, 2], sep = "."), function(name) arguments_of(namespace[[name]])),
    rows("$", utils::.DollarNames(x, ""), function(name) {
      value <- do.call(`$`, list(x, name))
      if (is.function(value)) arguments_of(environment(value)$method, 1) else "(field)"
    }),
    do.call(rbind, optimizers)
  )
}
