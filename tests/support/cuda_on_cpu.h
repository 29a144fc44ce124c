// Just enough of CUDA to run this project's kernels as C++, one block after another.
#include <algorithm>
#include <bit>
#include <cmath>
#include <csetjmp>
#include <functional>
#include <ucontext.h>
#include <utility>

#define __device__
#define __global__
#define __shared__ static

using std::isinf;
using std::isnan;
using std::max;

using __half = _Float16;

struct __nv_bfloat16 {
  unsigned short bits;
  __nv_bfloat16() = default;
  explicit __nv_bfloat16(float value) {
    unsigned wide = std::bit_cast<unsigned>(value);
    bits = isnan(value) ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;  // to nearest even
  }
  explicit operator float() const { return std::bit_cast<float>(unsigned(bits) << 16); }
};

inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim;

// Threads that cooperate take turns, each as far as its next barrier. So the kernel must bring
// every thread that is still running to the same barriers.
struct Thread {
  jmp_buf place;  // Unlike swapcontext, a jump makes no system call.
  bool has_started, is_done;
  char stack[1 << 16];
};
static Thread threads[1024];
static jmp_buf scheduler;
static std::function<void()> run_thread;

static void __syncthreads() {
  if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static float __shfl_xor_sync(unsigned, float value, int lanes) {
  static float offered[1024];
  offered[threadIdx.x] = value;
  __syncthreads();
  value = offered[threadIdx.x ^ lanes];
  __syncthreads();
  return value;
}

static void serve() {
  for (;; __syncthreads()) {
    run_thread();
    threads[threadIdx.x].is_done = true;
  }
}

static void resume(Thread& thread) {
  if (_setjmp(scheduler)) return;
  if (std::exchange(thread.has_started, true)) _longjmp(thread.place, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = thread.stack;
  context.uc_stack.ss_size = sizeof thread.stack;
  makecontext(&context, serve, 0);
  setcontext(&context);
}

static void run_in_turns() {
  for (unsigned i = 0; i < blockDim.x; ++i) threads[i].is_done = false;
  while (!std::all_of(threads, threads + blockDim.x, [](Thread& t) { return t.is_done; }))
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x)
      if (!threads[threadIdx.x].is_done) resume(threads[threadIdx.x]);
}

// Arguments arrive as bytes, as they do in CUDA. Returns false if their sizes are not the kernel's.
template <typename... A>
bool launch(void (*kernel)(A...), unsigned grid, unsigned block, bool cooperative, char** bytes,
            size_t* sizes, size_t count) {
  size_t expected[] = {sizeof(A)...};
  if (count != sizeof...(A) || !std::equal(sizes, sizes + count, expected)) return false;
  run_thread = [&] {
    [&]<size_t... I>(std::index_sequence<I...>) {
      kernel(*reinterpret_cast<A*>(bytes[I])...);
    }(std::index_sequence_for<A...>{});
  };
  blockDim.x = block;
  for (blockIdx.x = 0; blockIdx.x < grid; ++blockIdx.x) {
    if (cooperative) run_in_turns();
    else for (threadIdx.x = 0; threadIdx.x < block; ++threadIdx.x) run_thread();
  }
  return true;
}
