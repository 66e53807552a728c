skip_on_cran()
skip_if_not_installed("withr")

# The one server is the hub as 127.0.0.1, and a store of large files elsewhere as localhost.
server <- withr::local_tempdir()
system2(
  file.path(R.home("bin"), "Rscript"), shQuote(c("--vanilla", test_path("mock-hub.R"), server)),
  wait = FALSE, stdout = FALSE, stderr = FALSE
)
for (wait in 1:3000) if (file.exists(file.path(server, "port"))) break else Sys.sleep(0.02)
port <- readLines(file.path(server, "port"))
endpoint <- paste0("http://127.0.0.1:", port)
withr::local_envvar(no_proxy = "127.0.0.1,localhost")
withr::defer(try(curl::curl_fetch_memory(paste0(endpoint, "/stop")), silent = TRUE))

set.seed(1)
weights <- as.raw(sample(0:255, 50000, TRUE))
first <- strrep("a", 40)

# Sets up an empty cache, and a hub on which owner/model has a small file and a large one.
local_hub <- function(..., frame = parent.frame()) {
  withr::local_envvar(
    HF_ENDPOINT = endpoint, HF_TOKEN = "secret", HF_HUB_OFFLINE = NA,
    R_USER_CACHE_DIR = withr::local_tempdir(.local_envir = frame), .local_envir = frame
  )
  set_hub(...)
}

set_hub <- function(cut = NULL, resumes = TRUE, sent = weights, small = "{}\n", revision = first,
                    store = paste0("http://localhost:", port, "/store")) {
  answer <- function(request) {
    if (request$path == "/store") {
      from <- if (resumes) as.double(gsub("\\D", "", request$range))
      if (length(from) == 0) return(list(status = 200, body = sent, cut = cut))
      return(list(status = 206, body = sent[-seq_len(from)], cut = cut))
    }
    if (!startsWith(request$path, "/owner/model/")) return(list(status = 401))
    switch(basename(request$path),
      config.json = list(status = 307, headers = c(
        Location = "/owner/model/moved", `X-Repo-Commit` = revision,
        # This is what `git hash-object` gives for "{}" and a line break.
        `X-Linked-Etag` = "\"0967ef424bce6791893e9a57bb952f80fd536e93\""
      )),
      moved = list(status = 200, body = charToRaw(small)),
      weights = list(status = 302, headers = c(
        Location = store, `X-Linked-Size` = "50000", `X-Linked-Etag` = checksum,
        `X-Repo-Commit` = revision
      )),
      list(status = 404, headers = c(`X-Error-Code` = "EntryNotFound"))
    )
  }
  environment(answer) <- list2env(parent = baseenv(), list(
    cut = cut, resumes = resumes, sent = sent, small = small, revision = revision, store = store,
    checksum = digest::digest(weights, "sha256", serialize = FALSE)
  ))
  saveRDS(answer, file.path(server, "answer.rds"))
  file.create(file.path(server, "log"))
}

# One field of each request since the hub was last set.
read_log <- function(field) {
  requests <- lapply(parse(file.path(server, "log")), eval)
  vapply(requests, function(request) request[[field]] %||% "", "")
}

fetch <- function(name, ...) suppressMessages(model_file("owner/model", name, ...))
read_bytes <- function(path) readBin(path, "raw", 1e6)
list_cache <- function() list.files(cache_folder("owner/model"))

test_that("files are downloaded once, and then need no hub", {
  local_hub()
  expect_message(path <- model_file("owner/model", "weights"), "Downloading weights")
  expect_identical(read_bytes(path), weights)
  expect_true(startsWith(path, tools::R_user_dir("ctensor.models", "cache")))
  expect_identical(readLines(fetch("config.json")), "{}")
  expect_null(fetch("extra.json", required = FALSE))
  set_hub()
  expect_identical(fetch("weights"), path)
  expect_null(fetch("extra.json", required = FALSE))
  expect_error(fetch("extra.json"), "has no extra.json")
  withr::local_envvar(HF_HUB_OFFLINE = "1")
  expect_error(fetch("other.json", required = FALSE), "not in the cache")
  expect_length(read_log("path"), 0)
})

test_that("the token goes to the hub, and not along a redirect that leaves it", {
  local_hub()
  fetch("config.json")
  fetch("weights")
  is_store <- read_log("path") == "/store"
  expect_identical(read_log("authorization")[is_store], "")
  expect_identical(unique(read_log("authorization")[!is_store]), "Bearer secret")
  withr::local_envvar(HF_TOKEN = "a\r\nCookie: b")
  expect_error(fetch("other"), "HF_TOKEN holds")
})

test_that("a download that breaks off is resumed, and nothing lands before it is whole", {
  local_hub(cut = 5000)
  expect_error(fetch("weights"), "broke off")
  expect_length(list_cache(), 0)
  set_hub(cut = 20000)
  expect_identical(read_bytes(fetch("weights")), weights)
  expect_identical(setdiff(read_log("range"), ""), c("bytes=20000-", "bytes=40000-"))
  expect_length(list.files(file.path(cache_folder("owner/model"), ".partial")), 0)
})

test_that("a server that cannot resume sends the file again", {
  local_hub(cut = 5000)
  expect_error(fetch("weights"), "broke off")
  set_hub(resumes = FALSE)
  expect_identical(read_bytes(fetch("weights")), weights)
})

test_that("a damaged file is refused and forgotten", {
  local_hub(sent = rev(weights), small = "[]\n")
  expect_error(fetch("weights"), "checksum")
  expect_error(fetch("config.json"), "checksum")
  expect_length(list_cache(), 0)
  set_hub()
  expect_identical(read_bytes(fetch("weights")), weights)
})

test_that("later files come from the revision of the first", {
  local_hub()
  fetch("config.json")
  set_hub(revision = strrep("b", 40))
  fetch("weights")
  asked <- read_log("path")[read_log("method") == "GET"]
  expect_identical(asked[1], paste0("/owner/model/resolve/", first, "/weights"))
})

test_that("no name leads out of the cache, and no redirect to a local file", {
  local_hub(store = paste0("file://", file.path(server, "port")))
  for (model in c("../x", "a/../../x", "/no/x", "a/b/c", "a\\b", "a--b", "a/b?c", "a/b\n", "")) {
    expect_error(model_file(model, "weights"), "neither a folder nor")
  }
  for (name in c("../x", "/x", "a/../../x", "..\\x", ".revision/x", "C:x")) {
    expect_error(fetch(name), "not inside it")
    expect_error(model_file(server, name), "not inside it")
  }
  expect_length(read_log("path"), 0)
  expect_error(fetch("weights"), "no web address")
  expect_error(model_file(c("a/b", "a/c"), "weights"), "one string")
  expect_error(model_file("owner/private", "weights", FALSE), "status 401.*HF_TOKEN")
})

test_that("a web page from a server that is no hub does not stay in the cache", {
  local_hub()
  answer <- function(request) list(status = 200, body = charToRaw("<html>Sign in</html>"))
  saveRDS(`environment<-`(answer, baseenv()), file.path(server, "answer.rds"))
  read_config <- function() suppressMessages(read_model_json("owner/model", "config.json"))
  expect_error(read_config(), "not valid JSON")
  set_hub()
  expect_length(read_config(), 0)
})
