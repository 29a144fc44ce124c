// Softmax and normalizations over the rows of a contiguous matrix. A team of threads takes a row:
// one warp when rows are short, and else the whole block. Later passes find the row in the cache.

struct Team {
  unsigned size, member;
  long long row;

  __device__ explicit Team(unsigned threads)
      : size(threads),
        member(threadIdx.x % threads),
        row((long long)blockIdx.x * (blockDim.x / threads) + threadIdx.x / threads) {}

  // Every member gets the result.
  template <typename F>
  __device__ float reduce(float value, F combine) const {
    for (int lanes = 16; lanes; lanes /= 2)
      value = combine(value, __shfl_xor_sync(0xffffffffu, value, lanes));
    if (size == 32) return value;
    __shared__ float of_warp[32];
    __syncthreads();  // The result of an earlier call may still be being read.
    if (member % 32 == 0) of_warp[member / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < size / 32; ++warp) value = combine(value, of_warp[warp]);
    return value;
  }

  template <typename F>
  __device__ float sum(unsigned width, F term) const {
    float total = 0.f;
    for (unsigned i = member; i < width; i += size) total += term(i);
    return reduce(total, [](float a, float b) { return a + b; });
  }
};

extern "C" __global__ void softmax(const float* __restrict__ x, float* __restrict__ y,
                                   long long rows, long long width, long long team_size) {
  Team team(team_size);
  if (team.row >= rows) return;
  x += team.row * width;
  y += team.row * width;
  // fmaxf skips a NaN, but the sum brings it to the whole row.
  float peak = x[0];
  for (unsigned i = team.member; i < width; i += team.size) peak = fmaxf(peak, x[i]);
  peak = team.reduce(peak, [](float a, float b) { return fmaxf(a, b); });
  float share = 1.f / team.sum(width, [=](unsigned i) { return expf(x[i] - peak); });
  for (unsigned i = team.member; i < width; i += team.size) y[i] = expf(x[i] - peak) * share;
}

// LayerNormalization when `centred`, and else RMSNormalization. `bias` may be null.
extern "C" __global__ void normalize(const float* __restrict__ x, float* __restrict__ y,
                                     long long rows, long long width, long long team_size,
                                     const float* scale, const float* bias, float epsilon,
                                     bool centred) {
  Team team(team_size);
  if (team.row >= rows) return;
  x += team.row * width;
  y += team.row * width;
  float mean = centred ? team.sum(width, [=](unsigned i) { return x[i]; }) / width : 0.f;
  float squares = team.sum(width, [=](unsigned i) { return (x[i] - mean) * (x[i] - mean); });
  float inverse = 1.f / sqrtf(squares / width + epsilon);
  for (unsigned i = team.member; i < width; i += team.size)
    y[i] = (x[i] - mean) * inverse * scale[i] + (bias ? bias[i] : 0.f);
}
