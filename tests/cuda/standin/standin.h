// A stand-in for NVIDIA's driver and libraries, for tests. One library has them all, under their
// names. It compiles kernels with the host's C++ compiler and runs them on the CPU.
//
//   STANDIN_FAIL        names of entry points that fail, read at each call
//   STANDIN_SHORT       names of entry points that lack memory at every other call
//   STANDIN_MEMORY      the bytes that a device has, read at each call
//   STANDIN_VERSION     the driver's version, such as 12040
//   STANDIN_CUDNN       the version of CUDA that cuDNN says it was built for
//   STANDIN_CAPABILITY  the first device's major compute capability; cuDNN then declines it
//   STANDIN_LIST        a file to which the path of each kernel's source is added
#ifndef STANDIN_H
#define STANDIN_H

#include <cstddef>
#include <string>

// Ends the process: the caller has done what a real GPU would not forgive.
[[noreturn]] void refuse(const std::string &what);
bool is_told_to_fail(const char *entry);
bool is_short_of_memory(const char *entry);
void require_context();

// Device memory cannot be touched, but for the allocations that an Access has opened.
class Access {
public:
  // [start, start + bytes) must lie in one allocation of the current device.
  void open(const void *start, size_t bytes);
  // Opens whatever a kernel's arguments point to, and refuses pointers to host memory.
  void open_all_in(const void *arguments, size_t bytes);
  ~Access();
};

// What a compiled kernel exports under its name.
struct Kernel {
  void (*run)(const void *arguments);
  size_t argument_bytes;
};

void run_grid(const Kernel &kernel, unsigned blocks, unsigned threads, const void *arguments);

#endif
