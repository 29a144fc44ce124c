// One pass over memory, 16 bytes to a thread: narrower loads leave bandwidth unused.
// Every array is contiguous and 16-byte aligned, and consists of whole chunks.

constexpr int WIDTH = 16 / sizeof(T);
using Chunk = Pack<T, WIDTH>;

template <typename F>
__device__ void map(const Chunk* x, Chunk* y, unsigned chunks, F f) {
  unsigned i = thread_index();
  if (i >= chunks) return;
  Chunk v = x[i];
#pragma unroll
  for (int k = 0; k < WIDTH; ++k) v.at[k] = T(f(float(v.at[k])));
  y[i] = v;
}

#define UNARY(name, expression)                                                 \
  extern "C" __global__ void name(const Chunk* x, Chunk* y, long long chunks) { \
    map(x, y, chunks, [](float v) { return expression; });                      \
  }

UNARY(relu, v < 0.f ? 0.f : v)  // A NaN fails the comparison, and so passes through.
UNARY(error_function, erff(v))
UNARY(sigmoid, (v < 0.f ? expf(v) : 1.f) / (1.f + expf(-fabsf(v))))
UNARY(gelu_none, 0.5f * v * (1.f + erff(v * 0.70710678f)))
UNARY(gelu_tanh, 0.5f * v * (1.f + tanhf(0.79788456f * v * (1.f + 0.044715f * v * v))))

// `b` has `period` chunks, and repeats along `a`.
template <typename F>
__device__ void combine(const Chunk* a, const Chunk* b, Chunk* y, unsigned chunks, unsigned period,
                        F f) {
  unsigned i = thread_index();
  if (i >= chunks) return;
  Chunk u = a[i], v = b[period == chunks ? i : i % period];
#pragma unroll
  for (int k = 0; k < WIDTH; ++k) u.at[k] = T(f(float(u.at[k]), float(v.at[k])));
  y[i] = u;
}

#define BINARY(name, op)                                                                      \
  extern "C" __global__ void name(const Chunk* a, const Chunk* b, Chunk* y, long long chunks, \
                                  long long period) {                                         \
    combine(a, b, y, chunks, period, [](float u, float v) { return u op v; });                \
  }

BINARY(add, +)
BINARY(multiply, *)

// The elements of a chunk may lie in different channels.
extern "C" __global__ void batch_norm(const Chunk* x, const T* scale, const T* bias, const T* mean,
                                      const T* variance, Chunk* y, long long chunks,
                                      long long channels, long long pixels, float epsilon) {
  unsigned i = thread_index();
  if (i >= chunks) return;
  unsigned first = WIDTH * i, plane = first / (unsigned)pixels;
  unsigned pixel = first - plane * (unsigned)pixels, channel = plane % (unsigned)channels;
  auto gain_of = [=](unsigned c) { return float(scale[c]) / sqrtf(float(variance[c]) + epsilon); };
  float gain = gain_of(channel);
  Chunk v = x[i];
#pragma unroll
  for (int k = 0; k < WIDTH; ++k, ++pixel) {
    if (pixel == pixels) {
      pixel = 0;
      channel = channel + 1 == channels ? 0 : channel + 1;
      gain = gain_of(channel);
    }
    v.at[k] = T((float(v.at[k]) - float(mean[channel])) * gain + float(bias[channel]));
  }
  y[i] = v;
}
