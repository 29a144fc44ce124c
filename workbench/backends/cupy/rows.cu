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

// When `stepwise`, the terms and their sum keep only the digits of T, as in the portable kernel.
extern "C" __global__ void softmax(const T* __restrict__ x, T* __restrict__ y, long long rows,
                                   long long width, long long team_size, bool stepwise) {
  Team team(team_size);
  if (team.row >= rows) return;
  x += team.row * width;
  y += team.row * width;
  // fmaxf skips a NaN, but the sum brings it to the whole row.
  float peak = float(x[0]);
  for (unsigned i = team.member; i < width; i += team.size) peak = fmaxf(peak, float(x[i]));
  peak = team.reduce(peak, [](float a, float b) { return fmaxf(a, b); });
  auto stored = [=](float v) { return stepwise && !isinf(float(T(v))) ? float(T(v)) : v; };
  auto term = [=](unsigned i) { return stored(expf(float(x[i]) - peak)); };
  float share = 1.f / stored(team.sum(width, term));
  for (unsigned i = team.member; i < width; i += team.size) y[i] = T(term(i) * share);
}

// LayerNormalization when `centred`, and else RMSNormalization. `bias` may be null.
extern "C" __global__ void normalize(const T* __restrict__ x, T* __restrict__ y, long long rows,
                                     long long width, long long team_size, const T* scale,
                                     const T* bias, float epsilon, bool centred) {
  Team team(team_size);
  if (team.row >= rows) return;
  x += team.row * width;
  y += team.row * width;
  float mean = centred ? team.sum(width, [=](unsigned i) { return float(x[i]); }) / width : 0.f;
  auto offset = [=](unsigned i) { return float(x[i]) - mean; };
  float squares = team.sum(width, [=](unsigned i) { return offset(i) * offset(i); });
  float inverse = 1.f / sqrtf(squares / width + epsilon);
  for (unsigned i = team.member; i < width; i += team.size)
    y[i] = T(offset(i) * inverse * float(scale[i]) + (bias ? float(bias[i]) : 0.f));
}
