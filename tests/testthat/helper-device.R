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

# What the stand-in for CUDA has counted for `code`; tests/cuda/standin/standin.h says what each is.
# A tensor that `code` gives is computed.
count_gpu_work <- function(code) {
  folders <- strsplit(Sys.getenv("LD_LIBRARY_PATH"), ":")[[1]]
  if (!is.loaded("standin_take_counts")) dyn.load(Sys.glob(file.path(folders, "libcuda.so.1"))[1])
  names <- c("launches", "waits", "compiled", "tensor_core_uses", "barriers", "peak_bytes")
  take_counts <- function() stats::setNames(.C("standin_take_counts", numeric(6))[[1]], names)
  anchor <- tch_eval(tch_empty(0, device = "cuda"))
  take_counts()
  result <- code
  counts <- take_counts()
  tch_eval(if (tch_is_tensor(result)) result else anchor)
  later <- replace(take_counts(), "waits", 0)
  replace(counts + later, "peak_bytes", max(counts[["peak_bytes"]], later[["peak_bytes"]]))
}
