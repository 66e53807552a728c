skip_if_not_installed("data.table")

one_of <- function(...) sample(list(...), 1)[[1]]

# Small whole numbers and gaps are the cells that most resemble headers and row names.
random_table <- function() {
  shape <- c(one_of(1, 2, 3, 3, 5, 8, 120), one_of(1, 2, 3, 3, 4, 6))
  count <- prod(shape)
  values <- one_of(sample(0:9, count, TRUE), sample(-999:999, count, TRUE) / 4, 1:count / 2)
  values <- matrix(as.double(values), shape[1])
  if (shape[2] > 1) {
    if (runif(1) < 0.25) values[, 1] <- seq_len(shape[1]) - one_of(0, 1)
    values[runif(count) < one_of(0, 0, 0.2) & row(values) < shape[1] & col(values) > 1] <- NA
    if (runif(1) < 0.2 && shape[1] > 1 && !is.na(values[1, 2])) values[1, 1] <- NA
  }
  values
}

# The `text` of a table as some program or person would save it, and the columns to `drop`.
random_layout <- function(values) {
  sep <- one_of(",", ",", ";", "\t", "|", " ")
  quoted <- function(cells) replace(cells, TRUE, paste0('"', cells, '"'))
  cells <- matrix(sprintf(one_of("%g", "%g", "%.2f", "%.4E"), values), nrow(values))
  if (sep %in% c(";", "\t") && ncol(values) > 1 && runif(1) < 0.5) cells <- chartr(".", ",", cells)
  cells[is.na(values)] <- if (sep == " ") "NA" else one_of("", "", "NA", "#N/A")
  if (runif(1) < 0.1) cells <- quoted(cells)
  names <- one_of(NULL, letters, LETTERS, quoted(paste("Mass, kg", 1:6)))[seq_len(ncol(cells))]
  labels <- one_of(
    paste0("site", seq_len(nrow(cells))), format(as.Date("2026-01-20") + seq_len(nrow(cells)), {
      one_of("%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y")
    })
  )
  first <- one_of("none", "none", "labels", if (!is.null(names)) one_of("R", "pandas", "table"))
  if (identical(first, "labels")) {
    cells <- cbind(labels, cells)
    names <- if (!is.null(names)) c("id", names)
  } else if (identical(first, "pandas") && sep != " ") {
    cells <- cbind(seq_len(nrow(cells)) - 1, cells)
    names <- c("", one_of(names, seq_along(names) - 1))
  } else if (identical(first, "R") || identical(first, "table")) {
    cells <- cbind(quoted(seq_len(nrow(cells))), cells)
    names <- c(if (first == "R") '""', quoted(gsub('"', "", names)))
  }
  joined <- function(cells) paste(cells, collapse = sep)
  lines <- c(if (!is.null(names)) joined(names), apply(cells, 1, joined))
  if (ncol(cells) > 1) {
    padded <- function(...) joined(c(..., character(max(ncol(cells) - ...length(), 0))))
    titles <- one_of(
      NULL, NULL, "Results", c("# Saved on 3 May", ""), c(padded("Results"), padded()),
      if (!is.null(names)) padded("Year:", 2026)
    )
    if (runif(1) < 0.2) lines <- append(lines, one_of("", "  "), sample(length(lines), 1))
    lines <- c(titles, lines, rep(padded(), one_of(0, 0, 2)))
  }
  ending <- one_of("\n", "\n", "\r\n", "\r")
  text <- paste0(one_of("", "", "\ufeff"), paste(lines, collapse = ending), one_of("", ending))
  list(text = text, drop = if (identical(first, "labels")) 1)
}

test_that("every layout of a table gives the table, or an error that says what to give", {
  set.seed(23)
  outcomes <- vapply(seq_len(300 * test_effort), function(round) {
    values <- random_table()
    layout <- random_layout(values)
    path <- file_with(layout$text)
    found <- tryCatch(
      as.array(suppressMessages(tch_read_csv(path, "float64", drop = layout$drop))),
      ctensor_error_file = conditionMessage
    )
    if (identical(found, values)) return("right")
    if (is.character(found) && grepl("[Gg]ive `(header|skip|sep|dec|drop)", found)) return("asked")
    paste(encodeString(substr(layout$text, 1, 200)), "gave", substr(deparse1(found), 1, 200))
  }, "")
  expect_identical(utils::head(setdiff(outcomes, c("right", "asked"))), character())
  expect_gt(mean(outcomes == "right"), 0.85)
})
