// Just enough of CUDA to run this project's kernels as C++, one block after another.
#include <algorithm>
#include <barrier>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <thread>
#include <utility>
#include <vector>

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
static thread_local Index threadIdx;
static Index blockIdx, blockDim;
static std::deque<std::barrier<>> barriers;  // one for each warp, then one for the block

inline void __syncthreads() { barriers.back().arrive_and_wait(); }

inline float __shfl_xor_sync(unsigned, float value, int lanes) {
  static float offered[1024];
  offered[threadIdx.x] = value;
  barriers[threadIdx.x / 32].arrive_and_wait();
  value = offered[threadIdx.x ^ lanes];
  barriers[threadIdx.x / 32].arrive_and_wait();
  return value;
}

// Arguments arrive as bytes, as they do in CUDA. Returns false if their sizes are not the kernel's.
template <typename... A>
bool launch(void (*kernel)(A...), unsigned grid, unsigned block, bool cooperative, char** bytes,
            size_t* sizes, size_t count) {
  size_t expected[] = {sizeof(A)...};
  if (count != sizeof...(A) || !std::equal(sizes, sizes + count, expected)) return false;
  auto run = [&](unsigned thread) {
    threadIdx.x = thread;
    [&]<size_t... I>(std::index_sequence<I...>) {
      kernel(*reinterpret_cast<A*>(bytes[I])...);
    }(std::index_sequence_for<A...>{});
  };
  blockDim.x = block;
  barriers.clear();
  for (unsigned warp = 0; warp < block / 32; ++warp) barriers.emplace_back(32);
  barriers.emplace_back(block);
  for (blockIdx.x = 0; blockIdx.x < grid; ++blockIdx.x) {
    std::vector<std::jthread> threads;
    for (unsigned thread = 0; thread < block; ++thread)
      cooperative ? void(threads.emplace_back(run, thread)) : run(thread);
  }
  return true;
}
