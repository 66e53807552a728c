# Usage: Rscript tools/record_pytorch.R PYTHON. Records PyTorch's result for each call in
# tests/testthat/pytorch/. Arguments go to Python by name, so their names are checked too.
library(ctensor, warn.conflicts = FALSE)
source("tests/testthat/helper-pytorch.R")

# The arguments that count from 1 here and from 0 there.
positions <- c(
  "dim", "dims", "dim0", "dim1", "dim2", "dimension", "start_dim", "end_dim", "source",
  "destination", "start", "index", "indices", "sorter"
)

arguments_of <- function(name, arguments) {
  ours <- get0(paste0("tch_", name)) %||% ctensor:::find_method(name)
  if (name == "permute") arguments[[2]] <- call("from_one", arguments[[2]])
  arguments <- as.list(match.call(ours, as.call(c(quote(f), arguments))))[-1]
  text <- vapply(arguments, python, "")
  is_position <- names(text) %in% positions & !(name == "tile" & names(text) == "dims") &
    !(grepl("^index_|^masked_", name) & names(text) == "source")
  text[is_position] <- sprintf("from_one(%s)", text[is_position])
  is_named <- nzchar(names(text)) & seq_along(text) > 1
  text[is_named] <- paste0(names(text), "=", text)[is_named]
  toString(text)
}

`%||%` <- function(x, default) if (is.null(x)) default else x

python <- function(code) {
  if (is.character(code)) return(sprintf('text("%s")', code))
  if (is.logical(code)) return(if (code) "True" else "False")
  if (is.complex(code)) return(sprintf("%gj", Im(code)))
  if (!is.call(code)) return(deparse(code))
  head <- code[[1]]
  rest <- as.list(code)[-1]
  if (is.call(head)) {
    name <- as.character(head[[3]])
    return(sprintf('method("%s", %s)', name, arguments_of(name, c(head[[2]], rest))))
  }
  name <- as.character(head)
  parts <- vapply(rest[name != "~"], python, "")
  special <- switch(name,
    "~" = rest[[2]],
    "$" = sprintf('%s["%s"]', parts[1], parts[2]),
    "(" = ,
    "{" = parts[1],
    c = ,
    list = sprintf("[%s]", toString(parts)),
    Re = ,
    Im = ,
    Mod = ,
    Arg = ,
    Conj = sprintf("PARTS['%s'](%s)", name, parts[1]),
    from_one = sprintf("from_one(%s)", parts[1]),
    grad = sprintf("grad(lambda: %s, %s)", parts[1], parts[2])
  )
  if (!is.null(special)) return(special)
  if (startsWith(name, "tch_")) {
    name <- sub("^tch_", "", name)
    return(sprintf('function("%s", %s)', name, arguments_of(name, rest)))
  }
  operands <- c(if (length(rest) == 1) "", parts)
  sprintf("(%s)", paste(operands, collapse = switch(name, "^" = "**", "%%" = "%", name)))
}

python_input <- function(name, input) {
  sprintf(
    "%s\t%s\t%s\t%s", name, input$dtype, toString(dim(input$values) %||% length(input$values)),
    toString(sprintf("%a", c(Re(input$values), if (is.complex(input$values)) Im(input$values))))
  )
}

inputs <- pytorch_inputs()
input_file <- tempfile()
writeLines(unlist(Map(python_input, names(inputs), inputs)), input_file)
for (path in Sys.glob("tests/testthat/pytorch/*.R")) {
  cases <- pytorch_cases(path)
  answers <- system2(commandArgs(TRUE)[1], c("tools/record_pytorch.py", input_file),
    input = gsub("(\\d)L\\b", "\\1", vapply(cases, python, "")), stdout = TRUE
  )
  if (length(answers) != length(cases)) {
    warning("Not recorded, since PyTorch refused a call: ", path)
    next
  }
  results <- lapply(answers, function(answer) eval(str2lang(answer)))
  saveRDS(stats::setNames(results, names(cases)), sub("R$", "rds", path), compress = "xz")
}
