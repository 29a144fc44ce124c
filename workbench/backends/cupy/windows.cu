// Sliding windows over contiguous images. There are always three spatial axes; those that an
// image lacks have size 1. A thread takes one window of one plane, which is a channel of an image.

struct Windows {  // As workbench.ops.routines.Windows.
  int image[3], counts[3], kernel[3], strides[3], dilations[3], begins[3], ends[3];

  __device__ unsigned pixels() const { return image[0] * image[1] * image[2]; }
  __device__ unsigned count() const { return counts[0] * counts[1] * counts[2]; }
  __device__ unsigned taps() const { return kernel[0] * kernel[1] * kernel[2]; }

  __device__ bool inside(int axis, int position) const {
    return (unsigned)position < (unsigned)image[axis];
  }

  // Calls visit(tap, pixel, padded) for each tap. `pixel` is -1 outside the image, and `padded`
  // is false beyond even the padding, where ceil_mode reaches.
  template <typename F>
  __device__ void each_tap(unsigned window, F visit) const {
    unsigned line = window / counts[2], sheet = line / counts[1];
    int d0 = sheet * strides[0] - begins[0];
    int h0 = (line - sheet * counts[1]) * strides[1] - begins[1];
    int w0 = (window - line * counts[2]) * strides[2] - begins[2];
    int tap = 0;
    for (int i = 0, d = d0; i < kernel[0]; ++i, d += dilations[0])
      for (int j = 0, h = h0; j < kernel[1]; ++j, h += dilations[1])
        for (int k = 0, w = w0; k < kernel[2]; ++k, w += dilations[2]) {
          bool real = inside(0, d) && inside(1, h) && inside(2, w);
          bool padded = d < image[0] + ends[0] && h < image[1] + ends[1] && w < image[2] + ends[2];
          visit(tap++, real ? (d * image[1] + h) * image[2] + w : -1, padded);
        }
  }
};

// Which window of which plane this thread takes.
struct Place {
  unsigned index, plane, window;

  __device__ explicit Place(unsigned per_plane)
      : index(thread_index()),
        plane(index / per_plane),
        window(index - plane * per_plane) {}
};

// (batch, channels, pixels) to (channels, taps, batch, windows): one matrix for the whole batch.
extern "C" __global__ void im2col(const T* __restrict__ x, T* __restrict__ columns, long long batch,
                                  long long channels, const Windows windows) {
  Place at(windows.count());
  if (at.plane >= batch * channels) return;
  unsigned channel = at.plane / (unsigned)batch, item = at.plane - channel * batch;
  size_t row = batch * windows.count();
  x += (item * channels + channel) * windows.pixels();
  columns += channel * windows.taps() * row + item * windows.count() + at.window;
  windows.each_tap(at.window, [=](int tap, int pixel, bool) {
    columns[tap * row] = pixel < 0 ? T(0.f) : x[pixel];
  });
}

// (outer, inner, length) to (inner, outer, length), plus bias[outer] unless that is null.
template <typename Source, int N>
__device__ void swap_planes(const Pack<Source, N>* __restrict__ x, Pack<T, N>* __restrict__ y,
                            unsigned outer, unsigned inner, unsigned length, const T* bias) {
  Place at(length);
  if (at.plane >= outer * inner) return;
  unsigned i = at.plane / outer, o = at.plane - i * outer;
  Pack<Source, N> source = x[(o * inner + i) * length + at.window];
  Pack<T, N> result;
#pragma unroll
  for (int k = 0; k < N; ++k)
    result.at[k] = bias ? T(float(source.at[k]) + float(bias[o])) : T(source.at[k]);
  y[at.index] = result;
}

#define SWAP(name, Source, N)                                                              \
  extern "C" __global__ void name(const Pack<Source, N>* x, Pack<T, N>* y, long long outer, \
                                  long long inner, long long length, const T* bias) {      \
    swap_planes(x, y, outer, inner, length, bias);                                         \
  }

SWAP(swap_images_1, T, 1)
SWAP(swap_images_4, T, 4)
SWAP(swap_sums_1, float, 1)
SWAP(swap_sums_4, float, 4)

// Each filter reads one channel, so there is no matrix product worth forming.
extern "C" __global__ void depthwise(const T* __restrict__ x, const T* __restrict__ w,
                                     const T* bias, T* __restrict__ y, long long planes,
                                     long long features, long long per_channel,
                                     const Windows windows) {
  Place at(windows.count());
  if (at.plane >= planes) return;
  unsigned feature = at.plane % (unsigned)features;
  x += (size_t)(at.plane / (unsigned)per_channel) * windows.pixels();
  w += feature * windows.taps();
  float total = 0.f;
  windows.each_tap(at.window, [&](int tap, int pixel, bool) {
    total += float(w[tap]) * (pixel < 0 ? 0.f : float(x[pixel]));
  });
  y[at.index] = T(total + (bias ? float(bias[feature]) : 0.f));
}

extern "C" __global__ void max_pool(const T* __restrict__ x, T* __restrict__ y, long long planes,
                                    const Windows windows) {
  Place at(windows.count());
  if (at.plane >= planes) return;
  x += (size_t)at.plane * windows.pixels();
  float peak = -__int_as_float(0x7f800000);  // NVRTC has no INFINITY.
  windows.each_tap(at.window, [&](int, int pixel, bool) {
    float value = pixel < 0 ? peak : float(x[pixel]);
    if (value > peak || isnan(value)) peak = value;
  });
  y[at.index] = T(peak);
}

extern "C" __global__ void average_pool(const T* __restrict__ x, T* __restrict__ y,
                                        long long planes, const Windows windows,
                                        bool with_padding) {
  Place at(windows.count());
  if (at.plane >= planes) return;
  x += (size_t)at.plane * windows.pixels();
  float total = 0.f;
  int terms = 0;
  windows.each_tap(at.window, [&](int, int pixel, bool padded) {
    if (pixel >= 0) total += float(x[pixel]);
    terms += with_padding ? padded : pixel >= 0;
  });
  y[at.index] = T(total / max(terms, 1));
}
