# The workers of a loader. They take tasks in turn, and each has up to two waiting. A worker writes
# its result to a file and sends only a short note, so it never waits for this process to listen,
# and this process never waits for half a message.
#
# A *pool* is an environment with the `cluster`, the `processes` of its workers, the `folder` for
# their files, and how many notes each one `owes`.

# The running pools, by folder. They are held here because R would close the connections of a pool
# that nothing refers to.
pools <- new.env(parent = emptyenv())

# In a worker, this holds the `read` function of its epoch. In the user's process, it holds the
# `spare` pools while with_workers_kept() runs.
loading <- new.env(parent = emptyenv())

write_value <- function(value, path) {
  connection <- file(path, "wb")
  on.exit(close(connection))
  serialize(value, connection, xdr = FALSE)
}

read_value <- function(path) {
  connection <- file(path, "rb")
  on.exit(close(connection))
  unserialize(connection)
}

# In a worker

# Writes to `path` the `value` of `f(...)` or its `error`, and the warnings and messages as `said`.
# An interrupt from a terminal reaches the workers too. It is dropped here, since an interrupted
# worker would never answer.
answer_in_file <- function(path, f, ...) {
  said <- list()
  keep <- function(condition) {
    said[[length(said) + 1]] <<- condition
    tryInvokeRestart(if (inherits(condition, "warning")) "muffleWarning" else "muffleMessage")
  }
  holding_interrupt(is_dropped = TRUE, {
    result <- tryCatch(
      list(value = withCallingHandlers(f(...), warning = keep, message = keep)),
      error = function(error) list(error = error)
    )
    write_value(c(result, list(said = said)), path)
  })
}

begin_job <- function(path, number) {
  job <- read_value(path)
  setwd(job$directory)
  options(job$options)
  set_random_seed(job$seed)
  tch_set_num_threads(1)
  tch_set_default_dtype(job$dtype)
  for (name in job$packages) suppressPackageStartupMessages(library(name, character.only = TRUE))
  list2env(job$globals, globalenv())
  if (!is.null(job$loader$worker_init_fn)) job$loader$worker_init_fn(number)
  loading$read <- new_reader(job$loader)
  NULL
}

# Reads the batch of a task. `spent` is the file of an earlier batch. Deleting that takes a while,
# so the worker does it and not the user's process.
read_task <- function(task, spent) {
  unlink(spent, expand = FALSE)
  loading$read(task)
}

# In the user's process

# Lists all that a worker needs, which includes the global variables that the user's code reads. R
# copies a function without those, and an object of R's own with the same name would then take the
# place of one in silence.
describe_job <- function(loader) {
  code <- mget(c("dataset", "collate_fn", "worker_init_fn", "worker_globals"), loader)
  homes <- list_homes(code, enters = TRUE)
  for (home in Filter(function(home) inherits(home$env, "ctensor_items"), homes)) {
    for (name in names(Filter(is_connection, read_variables(home$env, names(home$env))))) {
      abort(
        "argument", "The dataset's field `", name, "` is a connection, which workers cannot use.",
        "\nOpen it within `.getitem` or `.iter`, or set `num_workers = 0`."
      )
    }
  }
  k <- find_home(homes, globalenv())
  globals <- if (is.na(k)) list() else Filter(Negate(is_connection), read_home(homes[[k]]))
  globals[names(loader$worker_globals)] <- loader$worker_globals
  attached <- intersect(rev(.packages()), if (!is.na(k)) homes[[k]]$packages)
  list(
    loader = loader, globals = globals, packages = c("ctensor", attached, loader$worker_packages),
    directory = getwd(), seed = random_seed(), dtype = tch_get_default_dtype(),
    options = Filter(is.atomic, options())
  )
}

is_connection <- function(x) inherits(x, "connection")

start_pool <- function(count) {
  need_package("parallel", "`num_workers`")
  # A garbage collection ends the workers of iterators that were left unfinished.
  if (length(pools) > 0) gc()
  pool <- list2env(list(folder = tempfile("loader"), owes = integer(count), owner = Sys.getpid()))
  dir.create(pool$folder, recursive = TRUE)
  # Without this option, a socket may hold a short message back for 40 ms.
  before <- options(socketOptions = "no-delay")
  on.exit(options(before))
  pool$cluster <- parallel::makePSOCKcluster(
    count, useXDR = FALSE, rscript_args = c("-e", shQuote("options(socketOptions='no-delay')"))
  )
  pools[[pool$folder]] <- pool
  libraries <- c(.libPaths(), dirname(getNamespaceInfo(topenv(), "path")))
  pool$processes <- parallel::clusterCall(pool$cluster, eval, bquote({
    .libPaths(.(libraries))
    list(id = Sys.getpid(), folder = tempdir())
  }))
  pool
}

# parallel exports no way to make a call without waiting for its result.
send_call <- function(pool, worker, path, f, ...) {
  pool$owes[worker] <- pool$owes[worker] + 1L
  send <- utils::getFromNamespace("sendCall", "parallel")
  # If the worker has died, the wait for its answer says so.
  try(send(pool$cluster[[worker]], answer_in_file, list(path, f, ...)), silent = TRUE)
}

# Waits for a worker's note. Gives TRUE if it comes, FALSE if it does not come within `timeout`
# seconds, and NA if the worker has died.
receive_note <- function(pool, worker, timeout) {
  node <- pool$cluster[[worker]]
  if (!socketSelect(list(node$con), timeout = timeout)) return(FALSE)
  receive <- utils::getFromNamespace("recvResult", "parallel")
  note <- tryCatch(list(receive(node)), error = function(error) NULL)
  pool$owes[worker] <- if (is.null(note)) 0L else pool$owes[worker] - 1L
  if (is.null(note)) NA else structure(TRUE, failure = note[[1]])
}

# `work` says in words what the worker has been asked to do.
receive_value <- function(pool, worker, path, work, timeout = -1) {
  has_come <- receive_note(pool, worker, if (timeout > 0 && timeout < Inf) timeout)
  fail <- function(...) abort("value", "Worker ", worker, " was to ", work, ", but ", ...)
  if (is.na(has_come)) {
    fail("has died.\nIt may have run out of memory. Try `num_workers = 0` to see the cause.")
  }
  if (!has_come) fail("timed out after ", count_with_noun(timeout, "second"), ". Raise `timeout`.")
  if (!is.null(attr(has_come, "failure"))) fail("failed: ", attr(has_come, "failure"))
  result <- read_value(path)
  for (said in result$said) if (inherits(said, "warning")) warning(said) else message(said)
  if (!is.null(result$error)) stop(result$error)
  result$value
}

end_pool <- function(pool) {
  # A forked child, or an iterator that was saved, has only a copy of the pool.
  if (!identical(pools[[pool$folder]], pool) || pool$owner != Sys.getpid()) return()
  rm(list = pool$folder, envir = pools)
  for (worker in seq_along(pool$cluster)) {
    while (pool$owes[worker] > 0 && isTRUE(c(receive_note(pool, worker, 0)))) next
    # A busy worker is killed, since it might not read a request to stop for a long time.
    is_busy <- pool$owes[worker] > 0
    if (is_busy) {
      tools::pskill(pool$processes[[worker]]$id)
      unlink(pool$processes[[worker]]$folder, recursive = TRUE, expand = FALSE)
    }
    is_open <- is_busy || !is.null(try(parallel::stopCluster(pool$cluster[worker]), silent = TRUE))
    if (is_open) try(close(pool$cluster[[worker]]$con), silent = TRUE)
  }
  unlink(pool$folder, recursive = TRUE, expand = FALSE)
}

# While `code` runs, the workers of an epoch that has ended serve the next one of their loader.
with_workers_kept <- function(code) {
  if (!is.null(loading$spare)) return(code)
  loading$spare <- utils::hashtab("address")
  on.exit({
    utils::maphash(loading$spare, function(loader, pool) end_pool(pool))
    loading$spare <- NULL
  })
  code
}

take_pool <- function(loader, count) {
  pool <- if (!is.null(loading$spare)) utils::gethash(loading$spare, loader)
  if (is.null(pool)) return(start_pool(count))
  utils::remhash(loading$spare, loader)
  if (length(pool$cluster) == count) return(pool)
  end_pool(pool)
  start_pool(count)
}

release_pool <- function(pool, loader) {
  is_wanted <- !is.null(loading$spare) && is.null(utils::gethash(loading$spare, loader))
  if (is_wanted) utils::sethash(loading$spare, loader, pool) else end_pool(pool)
}

start_epoch_on_workers <- function(loader, next_task) {
  # A stream can only be read in order, and a copy in each worker would repeat its items.
  count <- if (is_stream(loader$dataset)) 1L else as.integer(loader$num_workers)
  job <- describe_job(loader)
  pool <- take_pool(loader, count)
  # This frame lives as long as the iterator, so its finalizer ends the workers of an abandoned one.
  end <- function(...) if (!is.null(pool)) end_pool(pool)
  reg.finalizer(environment(), end, onexit = TRUE)
  on.exit(end())
  # Kept workers must never meet the files of an earlier epoch.
  unlink(list.files(pool$folder, full.names = TRUE), expand = FALSE)
  file_of <- function(name) file.path(pool$folder, name)
  write_value(job, file_of("job"))
  rm(job)
  for (k in seq_len(count)) send_call(pool, k, file_of(-k), begin_job, file_of("job"), k)
  waiting <- list()
  sent <- 0L
  send_tasks <- function() {
    while (length(waiting) < 2 * count && !is.null(task <- next_task())) {
      sent <<- sent + 1L
      task[c("number", "worker")] <- list(sent, (sent - 1) %% count + 1)
      spent <- if (sent > 2 * count) file_of(sent - 2L * count) else character()
      send_call(pool, task$worker, file_of(sent), read_task, task, spent)
      waiting[[length(waiting) + 1]] <<- task
    }
    # A sampler that has ended is not asked again.
    if (length(waiting) < 2 * count) next_task <<- function() NULL
  }
  send_tasks()
  for (k in seq_len(count)) receive_value(pool, k, file_of(-k), "start")
  on.exit()
  read <- function() {
    if (length(waiting) == 0) return(exhausted)
    if (!identical(pools[[pool$folder]], pool)) {
      abort("value", "An iterator with workers cannot be saved. Make a new one from the loader.")
    }
    task <- waiting[[1]]
    waiting[[1]] <<- NULL
    batch <- receive_value(pool, task$worker, file_of(task$number), timeout = loader$timeout,
      paste("read", if (length(task$rows) > 0) items_text(task$rows) else "the next batch")
    )
    if (is_exhausted(batch)) return(batch)
    send_tasks()
    if (length(waiting) == 0) {
      release_pool(pool, loader)
      pool <<- NULL
    }
    batch
  }
  list(read = read, end = end)
}
