# An environment whose factories have that default device.
on_device <- function(device, parent = parent.frame()) {
  names <- c("tensor", paste0("tch_", c(
    "zeros", "ones", "empty", "full", "eye", "arange", "linspace", "logspace", "rand", "randn",
    "randint", "randperm", "tril_indices", "triu_indices", "fftfreq", "rfftfreq",
    paste0(c("hann", "hamming", "blackman", "bartlett", "kaiser"), "_window")
  )))
  list2env(parent = parent, lapply(stats::setNames(nm = names), function(name) {
    factory <- getExportedValue("ctensor", name)
    formals(factory)$device <- device
    factory
  }))
}

# CTENSOR_TEST_DEVICE=cuda:0 runs the tests there.
test_device <- Sys.getenv("CTENSOR_TEST_DEVICE", "cpu")
if (test_device != "cpu") list2env(as.list(on_device(test_device)), environment())

live_bytes <- function(...) sum(tch_memory(...)$live)
