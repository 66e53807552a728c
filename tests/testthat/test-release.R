test_that("every released function and method keeps its arguments, in order and with defaults", {
  current <- package_interface()
  paths <- Sys.glob(test_path("fixtures", "release-*.tsv"))
  expect_gt(length(paths), 0)
  for (path in paths) {
    released <- utils::read.delim(path, quote = "", colClasses = "character")
    # They were recorded on R 4.2. A later R dispatches these itself, so they are not masked there.
    dispatched <- c("%*%", "crossprod", "tcrossprod")[getRversion() >= c("4.3", "4.4", "4.4")]
    released <- released[!released$name %in% dispatched, ]
    keys <- paste(released$kind, released$name)
    arguments <- current$arguments[match(keys, paste(current$kind, current$name))]
    expect_identical(keys[is.na(arguments)], character())
    # New arguments go last, and need a default.
    is_kept <- unlist(Map(function(old, new) {
      identical(old, new[seq_along(old)]) && all(grepl("=|^\\.{3}$", setdiff(new, old)))
    }, strsplit(released$arguments, "; "), strsplit(arguments, "; ")))
    expect_identical(paste(keys, arguments)[!is_kept], character())
  }
})
