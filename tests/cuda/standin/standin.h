// A stand-in for NVIDIA's driver and libraries, for tests. One library has them all, under their
// names. It compiles kernels with the host's C++ compiler and runs them on the CPU.
//
//   STANDIN_FAIL        names of entry points that fail, read at each call
//   STANDIN_SHORT       names of entry points that lack memory at every other call
//   STANDIN_MEMORY      the bytes that a device has, read at each call
//   STANDIN_SPILLS      if set, allocations go on past those bytes, as on Windows
//   STANDIN_NEEDS       libraries that cuDNN and cuFFT need to find loaded, as if by bare names
//   STANDIN_VERSION     the driver's version, such as 12040
//   STANDIN_CUDNN       the version of CUDA that cuDNN says it was built for
//   STANDIN_CAPABILITY  the first device's major compute capability; cuDNN declines it if it is 8,
//                       and below that fails only at a convolution
//   STANDIN_LIST        a file to which the path of each kernel's source is added
#ifndef STANDIN_H
#define STANDIN_H

#include <cstddef>
#include <cstdint>
#include <string>

// Ends the process: the caller has done what a real GPU would not forgive.
[[noreturn]] void refuse(const std::string &what);
bool is_told_to_fail(const char *entry);
bool is_short_of_memory(const char *entry);
void require_context();
void require_loaded_libraries();
// The major compute capability of the current device.
int capability();

// What has happened since standin_take_counts(), which tests/testthat/test-cuda-counts.R calls. A
// call of a library is a launch too. A tensor core is used by such a call on half floats, or by a
// warp's instruction.
enum Count { LAUNCHES, WAITS, MODULES, TENSOR_CORE_USES, BARRIERS, PEAK_BYTES, COUNTS };
extern double counts[COUNTS];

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

struct Index {
  unsigned x;
};

extern Index threadIdx;

enum { MOST_SHARED_BYTES = 64 << 10 };

void run_grid(const Kernel &kernel, unsigned blocks, unsigned threads, unsigned shared_bytes,
              const void *arguments);
// Whether these bytes lie in the shared memory that the launch has asked for.
bool is_shared_memory(const void *start, size_t bytes);

struct Offer {
  uint32_t words[6];
};

// Waits for the warp, and gives what each of its lanes offered.
const Offer *exchange(const Offer &offer);

#endif
