// One pass over memory, 16 bytes to a thread: narrower loads leave bandwidth unused.
// Every array is contiguous and 16-byte aligned, and its length is a multiple of four.

__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <typename F>
__device__ void map(const float4* x, float4* y, unsigned quads, F f) {
  unsigned i = thread_index();
  if (i >= quads) return;
  float4 v = x[i];
  y[i] = make_float4(f(v.x), f(v.y), f(v.z), f(v.w));
}

#define UNARY(name, expression)                                                 \
  extern "C" __global__ void name(const float4* x, float4* y, long long quads) { \
    map(x, y, quads, [](float v) { return expression; });                       \
  }

UNARY(relu, v < 0.f ? 0.f : v)  // A NaN fails the comparison, and so passes through.
UNARY(gelu_none, 0.5f * v * (1.f + erff(v * 0.70710678f)))
UNARY(gelu_tanh, 0.5f * v * (1.f + tanhf(0.79788456f * v * (1.f + 0.044715f * v * v))))

// `b` has `period` quads, and repeats along `a`.
#define BINARY(name, op)                                                                       \
  extern "C" __global__ void name(const float4* a, const float4* b, float4* y, long long quads, \
                                  long long period) {                                          \
    unsigned i = thread_index();                                                               \
    if (i >= quads) return;                                                                    \
    float4 u = a[i], v = b[period == quads ? i : i % (unsigned)period];                        \
    y[i] = make_float4(u.x op v.x, u.y op v.y, u.z op v.z, u.w op v.w);                        \
  }

BINARY(add, +)
BINARY(multiply, *)

// A thread takes four neighbours, which may lie in different channels.
extern "C" __global__ void batch_norm(const float4* x, const float* scale, const float* bias,
                                      const float* mean, const float* variance, float4* y,
                                      long long quads, long long channels, long long pixels,
                                      float epsilon) {
  unsigned first = 4 * thread_index(), plane = first / (unsigned)pixels;
  unsigned pixel = first - plane * (unsigned)pixels, channel = plane % (unsigned)channels;
  float gain = scale[channel] / sqrtf(variance[channel] + epsilon);
  if (first >= 4 * quads) return;
  float4 quad = x[first / 4];
  float values[4] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
  for (int k = 0; k < 4; ++k, ++pixel) {
    if (pixel == pixels) {
      pixel = 0;
      channel = channel + 1 == channels ? 0 : channel + 1;
      gain = scale[channel] / sqrtf(variance[channel] + epsilon);
    }
    values[k] = (values[k] - mean[channel]) * gain + bias[channel];
  }
  y[first / 4] = make_float4(values[0], values[1], values[2], values[3]);
}
