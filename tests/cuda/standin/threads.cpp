// The threads of a block, as coroutines. A warp runs alone until it reaches a barrier, and warps
// and lanes go from last to first, so that a kernel which lacks a barrier reads stale values.
#undef _FORTIFY_SOURCE // it forbids a jump to another stack
#include <csetjmp>
#include <cstdint>

#include <ucontext.h>

#include "standin.h"

struct Index {
  unsigned x;
};

Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

enum State { DONE, AT_SHUFFLE, AT_BARRIER };
enum { WARP = 32, MAX_THREADS = 256, STACK_BYTES = 1 << 16 };

struct Thread {
  jmp_buf resume;
  State state;
  uint64_t offered;
  char *stack;
};

Thread threads[MAX_THREADS];
jmp_buf scheduler;
uint64_t exchanged[WARP];
const Kernel *running;
const void *running_arguments;

// swapcontext() makes a system call, so it only starts a thread.
void stop(State state) {
  Thread &own = threads[threadIdx.x];
  own.state = state;
  if (!_setjmp(own.resume))
    _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    running->run(running_arguments);
    stop(DONE);
  }
}

State step(unsigned index) {
  threadIdx.x = index;
  if (_setjmp(scheduler))
    return threads[threadIdx.x].state;
  Thread &thread = threads[index];
  if (thread.stack)
    _longjmp(thread.resume, 1);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {thread.stack = new char[STACK_BYTES], 0, STACK_BYTES};
  makecontext(&start, serve, 0);
  setcontext(&start);
  refuse("to start a thread");
}

State run_warp(unsigned first) {
  for (;;) {
    State state = step(first + WARP - 1);
    for (unsigned lane = WARP - 1; lane-- > 0;) {
      if (step(first + lane) != state)
        refuse("a shuffle or barrier that only part of a warp reaches");
    }
    if (state != AT_SHUFFLE)
      return state;
    for (unsigned lane = 0; lane < WARP; lane++)
      exchanged[lane] = threads[first + lane].offered;
  }
}

} // namespace

// Waits for the warp, and gives what each of its lanes offered.
extern "C" const uint64_t *standin_exchange(uint64_t offered) {
  threads[threadIdx.x].offered = offered;
  stop(AT_SHUFFLE);
  return exchanged;
}

extern "C" void __syncthreads() {
  stop(AT_BARRIER);
}

void run_grid(const Kernel &kernel, unsigned blocks, unsigned count, const void *arguments) {
  running = &kernel;
  running_arguments = arguments;
  gridDim.x = blocks;
  blockDim.x = count;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    for (State state = AT_BARRIER; state == AT_BARRIER;) {
      state = run_warp(count - WARP);
      for (unsigned warp = count / WARP - 1; warp-- > 0;) {
        if (run_warp(warp * WARP) != state)
          refuse("a barrier that only part of a block reaches");
      }
    }
  }
}
