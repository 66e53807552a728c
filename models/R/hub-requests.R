# Talks to the hub. Redirects are followed here and not by curl, so that the token stays with the
# hub, whichever version of libcurl is installed.

hub_endpoint <- function() {
  endpoint <- sub("/+$", "", trimws(Sys.getenv("HF_ENDPOINT")))
  if (!nzchar(endpoint)) return("https://huggingface.co")
  if (is.na(url_origin(endpoint))) refuse("HF_ENDPOINT must start with https:// or http://.")
  endpoint
}

# The scheme, host and port of a web address, or NA for any other kind of address.
url_origin <- function(url) {
  stringi::stri_extract_first_regex(tolower(url), "^https?://[^/?#\\\\\\s]+(?=[/?#]|\\z)")
}

make_handle <- function(url, ...) {
  handle <- curl::new_handle(
    url = url, followlocation = FALSE, accept_encoding = "identity", connecttimeout = 30,
    low_speed_limit = 1, low_speed_time = 120, useragent = "ctensor.models", ...
  )
  token <- trimws(Sys.getenv("HF_TOKEN"))
  if (nzchar(token) && url_origin(url) == url_origin(hub_endpoint())) {
    if (grepl("[^!-~]", token, perl = TRUE)) refuse("HF_TOKEN holds characters that no token has.")
    curl::handle_setheaders(handle, Authorization = paste("Bearer", token))
  }
  handle
}

# Calls `request` for `url`, and then for each address that it redirects to, until a response
# `is_enough`. Returns the last status, its headers, and the hub's own headers from the whole way.
follow_redirects <- function(url, request, is_enough = function(headers) FALSE) {
  from_hub <- list()
  for (hop in 1:10) {
    response <- request(url)
    headers <- curl::parse_headers_list(response$headers)
    from_hub <- c(from_hub, headers[startsWith(as.character(names(headers)), "x-")])
    location <- headers[["location"]]
    if (response$status_code %/% 100 != 3 || is.null(location) || is_enough(headers)) {
      return(list(status = response$status_code, headers = c(from_hub, headers)))
    }
    url <- resolve_location(location, url)
    if (is.na(url_origin(url))) refuse("The hub redirected to something that is no web address.")
  }
  refuse("The hub redirected more than ten times.")
}

resolve_location <- function(location, base) {
  if (grepl("^[[:alpha:]][[:alnum:]+.-]*:", location)) return(location)
  if (startsWith(location, "//")) return(paste0(sub("//.*", "", base), location))
  if (startsWith(location, "/")) return(paste0(url_origin(base), location))
  paste0(sub("[^/]*$", "", sub("[?#].*", "", base)), location)
}

# What the hub says of a file: whether it exists, its address, size and checksum (`etag`), and the
# model's revision.
describe_hub_file <- function(model, name, revision) {
  url <- paste(hub_endpoint(), model, "resolve", revision, name, sep = "/")
  label <- paste(name, "of", quote_text(model))
  ask <- function(url) {
    handle <- make_handle(url, nobody = TRUE)
    tryCatch(curl::curl_fetch_memory(url, handle), error = function(error) {
      refuse(label, " is not in the cache, and the hub does not answer: ", conditionMessage(error))
    })
  }
  # A large file is on another server, and the redirect to it has all that we need.
  response <- follow_redirects(url, ask, function(headers) "x-linked-size" %in% names(headers))
  header <- function(name) response$headers[[name]]
  is_absent <- response$status == 404 && (header("x-error-code") %||% "EntryNotFound") ==
    "EntryNotFound"
  if (!is_absent) check_status(response$status, label)
  revision <- header("x-repo-commit")
  list(
    exists = !is_absent, url = url, label = label,
    size = suppressWarnings(as.double(header("x-linked-size") %||% header("content-length")))[1],
    etag = gsub("^W/|\"", "", header("x-linked-etag") %||% header("etag") %||% ""),
    revision = if (isTRUE(grepl("^[0-9a-f]{40}$", revision))) revision
  )
}

check_status <- function(status, label) {
  if (status < 400) return(invisible())
  cure <- if (status %in% c(401, 403, 404)) {
    paste(
      "Check the name. A private or gated model needs HF_TOKEN, from an account that has",
      "accepted its terms."
    )
  } else {
    "Try again later."
  }
  refuse("The hub answered with status ", status, " for ", label, ". ", cure)
}
