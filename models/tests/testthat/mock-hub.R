# Usage: Rscript mock-hub.R FOLDER. A hub on a local port, which is written to FOLDER/port. Each
# request is logged, and answered by the function in FOLDER/answer.rds. That gives a list of
# `status`, `headers` and `body`, and perhaps `cut`, the number of bytes after which to hang up.
folder <- commandArgs(trailingOnly = TRUE)
server <- NULL
while (is.null(server)) {
  port <- sample(20000:40000, 1)
  server <- tryCatch(serverSocket(port), error = function(error) NULL)
}
writeLines(as.character(port), file.path(folder, "starting"))
invisible(file.rename(file.path(folder, "starting"), file.path(folder, "port")))

read_request <- function(client) {
  start <- strsplit(readLines(client, 1), " ")[[1]]
  request <- list(method = start[1], path = start[2])
  while (nzchar(line <- readLines(client, 1))) {
    request[[tolower(sub(":.*", "", line))]] <- sub("^[^:]*: ", "", line)
  }
  request
}

repeat {
  client <- socketAccept(server, blocking = TRUE, open = "r+b", timeout = 60)
  request <- read_request(client)
  if (request$path == "/stop") quit()
  cat(deparse1(request), "\n", file = file.path(folder, "log"), append = TRUE)
  response <- readRDS(file.path(folder, "answer.rds"))(request)
  headers <- c(response$headers, `Content-Length` = length(response$body), Connection = "close")
  lines <- c(paste("HTTP/1.1", response$status, "Mock"), paste0(names(headers), ": ", headers))
  body <- if (request$method == "GET") utils::head(response$body, min(response$cut, 1e9))
  try(writeBin(c(charToRaw(paste0(c(lines, ""), "\r\n", collapse = "")), body), client))
  close(client)
}
